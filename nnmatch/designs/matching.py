"""Nearest-neighbour matching as a weighting scheme: 1 + K/M, or K/M outside the target.

Each unit of the target population is matched into every arm but its own.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from nnmatch.designs.auto_metric import automatic_matching
from nnmatch.designs.base import Request, Weighting
from nnmatch.designs.inverse_propensity import separation_remedy
from nnmatch.designs.matches import Matches
from nnmatch.designs.pools import match_count
from nnmatch.learners.index.propensity import Propensity
from nnmatch.neighbors.metric import Metric
from nnmatch.neighbors.points import TIE_GROWTH, Points
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import setting

_RARE_SHARE = 0.1  # of the target, up to which a separated logit still ranks the other rows


def matching(request: Request) -> Weighting:
    if request.options.metric == "auto":
        return automatic_matching(request)
    sample, options, arms = request.sample, request.options, request.estimand.reweighted_arms
    n_matches, caliper = match_count(sample, request.estimand, options), options.caliper
    metric = options.metric
    target = sample.target(request.estimand)

    model: Propensity | None = None
    notes: Notes = ()
    find: Callable[..., Matches]
    limit = None if caliper is None else np.full(len(sample), caliper)
    if metric == "propensity":
        model, notes = _usable_propensity(request, target > 0)
        find = partial(Matches.find, sample, _on_the_score(model, sample.strata.codes))
        limit = None if caliper is None else _logit_caliper(model, caliper)
    else:
        find = partial(request.search, sample, Metric.learn(metric, sample.covariates))
    matches = find(arms, target > 0, n_matches, limit)

    n_unmatched = 0
    if caliper is not None and (unmatched := matches.unmatched()).any():
        target, n_unmatched = target * ~unmatched, int(unmatched.sum())
        if not target.any():
            raise ValueError(
                f"No unit has a match within {setting('caliper', caliper)}; use a wider caliper."
            )
        if len(sample.arms) > 2:  # a unit that lacks one arm gives up its matches in the others
            matches = find(arms, target > 0, n_matches, limit)
        kept = sample.arms.count(target > 0)
        text = (
            f"The caliper of {caliper:g} left {sample.arms.count(unmatched)} unmatched. "
            f"The effect is for the {kept} kept."
        )
        notes += (Note("unmatched", text, facts=kept),)
    return Weighting(
        target + matches.received,
        target,
        normalise=False,
        propensity=model,
        matches=matches,
        metric=metric,
        n_unmatched=n_unmatched,
        notes=notes,
    )


def _usable_propensity(request: Request, in_target: Bools) -> tuple[Propensity, Notes]:
    """A few rows of certain treatment, as rare levels give, just take the most extreme matches."""
    model = request.propensity()
    certain, cause = model.separation("treatment")
    must_match = in_target & (request.options.caliper is None and model.fit is not None)
    n_affected = np.count_nonzero(certain & must_match)
    if certain.all() or n_affected > _RARE_SHARE * np.count_nonzero(in_target):
        model.refuse_separation(must_match, "treatment", separation_remedy())
    if not n_affected:
        return model, ()
    text = (
        f"The treatment is certain for {request.sample.arms.count(certain)}, as {cause}. "
        "Their matches are the nearest scores in the other arm."
    )
    # The coefficients are not finite, so no variance can allow for their fit.
    return replace(model, fit=None), (Note("separation", text),)


def _on_the_score(model: Propensity, strata: Ints) -> Points:
    """With several arms, each arm's chance is a coordinate."""
    chances = model.chances[1:] if len(model.chances) == 2 else model.chances
    return Points(chances.T.copy(), TIE_GROWTH * chances.sum(axis=0), strata)


def _logit_caliper(model: Propensity, caliper: float) -> Floats:
    """How far below and above each score a caliper in standard deviations of the logit reaches."""
    logit = np.log(np.maximum(model.score, 1e-12) / np.maximum(model.complement, 1e-12))
    width = caliper * logit.std(ddof=1)
    below, above = model.score - expit(logit - width), expit(logit + width) - model.score
    return np.column_stack([below, above]).clip(0)
