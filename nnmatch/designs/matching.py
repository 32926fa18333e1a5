"""Nearest-neighbour matching as a weighting scheme: 1 + K/M, or K/M outside the target.

Each unit of the target population is matched into every arm but its own.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from nnmatch.assignment.units import Units
from nnmatch.designs.auto_metric import automatic_matching
from nnmatch.designs.base import Request, Weighting
from nnmatch.designs.calipers import nobody_within
from nnmatch.designs.matches import MAX_PAIRS, Matches
from nnmatch.designs.options import SCORES
from nnmatch.designs.pools import match_count
from nnmatch.designs.space import Space
from nnmatch.neighbors.metric import Metric
from nnmatch.support.arrays import Floats
from nnmatch.support.notes import Note
from nnmatch.support.spelling import setting


def matching(request: Request) -> Weighting:
    sample, options, arms = request.sample, request.options, request.estimand.reweighted_arms
    metric, caliper, distance = options.metric, options.caliper, None
    target, space = sample.target(request.estimand), Space(request, options.metric)
    if metric == "auto":
        chosen = automatic_matching(request)
        if caliper is None:
            return chosen
        # Calipers per variable restrict the matches under the distance and M chosen without them.
        assert chosen.matches is not None
        metric, distance = chosen.metric or metric, chosen.distance
        space.points, n_matches = chosen.matches.points, chosen.matches.n_matches
    else:
        n_matches = match_count(sample, request.estimand, options)

    find: Callable[..., Matches]
    if metric in SCORES or isinstance(caliper, dict):
        find = partial(Matches.find, sample, space.points)
    else:
        find = partial(request.search, sample, Metric.learn(metric, sample.covariates, sample.arms))
    limit = _limit(space, n_matches)
    matches = find(arms, target > 0, n_matches, limit)

    n_unmatched, notes, model = 0, space.notes, space.used_propensity
    if caliper is not None and (unmatched := matches.unmatched()).any():
        target, n_unmatched = target * ~unmatched, int(unmatched.sum())
        if not target.any():
            raise nobody_within(caliper)
        if len(sample.arms) > 2:  # a unit that lacks one arm gives up its matches in the others
            matches = find(arms, target > 0, n_matches, limit)
        kept = sample.arms.count(target > 0)
        which = "The caliper" if isinstance(caliper, dict) else f"The caliper of {caliper:g}"
        text = (
            f"{which} left {sample.arms.count(unmatched)} unmatched. "
            f"The effect is for the {kept.total:,} with a match."
        )
        notes += (Note("unmatched", text, facts=kept),)
    if model is not None and metric not in SCORES:
        model = replace(model, fit=None)  # only matching on a score gains from its fit
    return Weighting(
        target + matches.received,
        target,
        normalise=False,
        propensity=model,
        matches=matches,
        metric=metric,
        distance=distance,
        n_unmatched=n_unmatched,
        notes=notes,
    )


def _limit(space: Space, n_matches: int) -> Floats | Units | None:
    caliper, n_rows = space.request.options.caliper, len(space.sample)
    if caliper is None:
        return None
    if isinstance(caliper, dict):
        if n_rows * n_matches > MAX_PAIRS:  # they are listed
            raise ValueError(
                f"Calipers per variable are limited to {MAX_PAIRS:,} rows times matches; use "
                f"{setting('n_matches', max(MAX_PAIRS // n_rows, 1))} or fewer."
            )
        return space.units
    if space.metric not in SCORES:
        return np.full(n_rows, caliper)
    width = space.logit_width(caliper)
    if space.metric == "logit":
        return np.full(n_rows, width)
    # How far below and above each score the caliper on the logit reaches.
    score, logit = space.propensity.score, space.logit
    return np.column_stack([score - expit(logit - width), expit(logit + width) - score]).clip(0)
