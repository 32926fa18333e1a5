"""Nearest-neighbour matching as a weighting scheme: 1 + K/M, or K/M outside the target."""

import numpy as np
from scipy.special import expit

from nnmatch.designs.base import Request, Weighting, reweighted_arms
from nnmatch.designs.inverse_propensity import SEPARATION_REMEDY
from nnmatch.designs.matches import Matches
from nnmatch.inputs.gaps import by_arm
from nnmatch.learners.index.propensity import Propensity, propensity
from nnmatch.neighbors.count import dimension, effect_matches, is_discrete, smallest_pool
from nnmatch.neighbors.metric import Metric
from nnmatch.neighbors.points import TIE_GROWTH, Points
from nnmatch.support.arrays import Floats
from nnmatch.support.spelling import some


def matching(
    request: Request, n_matches: int | str, metric: str, caliper: float | None
) -> Weighting:
    sample, arms = request.sample, reweighted_arms(request.estimand)
    count = _match_count(request, n_matches, strict=caliper is None)
    model, limit = None, None if caliper is None else np.full(len(sample), caliper)
    if metric == "propensity":
        model = propensity(sample, request.propensity_model, request.runtime)
        matters = (
            (sample.target(request.estimand) > 0) & (caliper is None) & (model.fit is not None)
        )
        model.refuse_separation(matters, "treatment", SEPARATION_REMEDY)
        points = Points(model.score[:, None].copy(), TIE_GROWTH * model.score, sample.strata)
        limit = None if caliper is None else _logit_caliper(model, caliper)
    else:
        distance = Metric.learn(metric, sample.covariates)
        points = distance.points(sample.covariates.values, sample.strata, request.runtime)
    matches = Matches.find(
        points, sample.treated, sample.given_survey, arms, count, metric, request.runtime, limit
    )

    matched, notes = matches.matched(), []
    if not matched.any():
        raise ValueError(f"No unit has a match within caliper={caliper:g}; use a wider caliper.")
    if (unmatched := (sample.target(request.estimand) > 0) & ~matched).any():
        notes.append(
            f"The caliper of {caliper:g} left {by_arm(unmatched, sample.treated)} unmatched. "
            f"The effect is for the {by_arm(matched, sample.treated)} kept."
        )
    target = sample.survey * matched
    return Weighting(
        target + matches.received,
        target,
        normalise=False,
        propensity=model,
        matches=matches,
        notes=tuple(notes),
    )


def _match_count(request: Request, wanted: int | str, strict: bool) -> int:
    """Choose M, or check the user's. With a caliper, short strata only leave units unmatched."""
    sample, least = request.sample, 1 if wanted == "auto" else int(wanted)

    def name(stratum: int) -> str:
        row = [int(np.argmax(sample.strata == stratum))]
        fields = sample.fields("exact", sample.roles.exact)
        return ", ".join(f"{field.name}={some(field.column.take(row))}" for field in fields)

    arms = reweighted_arms(request.estimand)
    pool = smallest_pool(sample.stratum_counts(), arms, least, name if strict else None)
    if wanted != "auto":
        return least
    return effect_matches(
        len(sample), dimension(sample.covariates), is_discrete(sample.covariates), pool
    )


def _logit_caliper(model: Propensity, caliper: float) -> Floats:
    """How far below and above each score a caliper in standard deviations of the logit reaches."""
    logit = np.log(np.maximum(model.score, 1e-12) / np.maximum(model.complement, 1e-12))
    width = caliper * logit.std(ddof=1)
    reach = np.column_stack(
        [model.score - expit(logit - width), expit(logit + width) - model.score]
    )
    return reach.clip(0)
