"""The linear and quadratic outcome models: least squares in each arm."""

import numpy as np

from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.least_squares import Projection, polynomial
from nnmatch.learners.outcome_fit import OutcomeFit
from nnmatch.learners.strata import stratum_levels, stratum_means
from nnmatch.support.arrays import Floats
from nnmatch.support.blocks import group_sums, per_row, stacked, stored, weighted_mean
from nnmatch.support.spelling import setting


def fit_least_squares(
    model: str,
    sample: Sample,
    outcome: Outcome,
    needed: tuple[int, ...],
    within_strata: bool,
    weights: Floats,
) -> OutcomeFit:
    if model == "quadratic":
        basis = per_row(polynomial, outcome.predictors.standardized, 2)
    else:
        basis = outcome.predictors.regressors if within_strata else outcome.predictors.basis
    n_rows = sample.arms.count(weights > 0).by_arm
    means, projections = [], {}
    for arm in range(len(sample.arms)):
        own = weights * sample.arms.members[arm]
        if not n_rows[arm]:
            means.append(own)
            continue
        columns, y, level = basis, outcome.values, weighted_mean(own, outcome.values)
        if within_strata and _has_rows_per_stratum(sample, own):
            columns = per_row(_centred, basis, stratum_means(basis.T, sample.strata, own))
            level = stratum_means(y, sample.strata, own)
        elif within_strata:
            # An arm's own levels would fit its rows exactly, so the arms share them. They cancel
            # between matches, and need only be kept out of the slopes.
            y = y - stratum_levels(sample, outcome)
            level = weighted_mean(own, y)

        projection = Projection.onto(columns, own, sample.runtime)
        if n_rows[arm] <= projection.root.shape[1]:
            if arm in needed:
                raise ValueError(
                    f"{setting('outcome_model', model)} has {len(projection.root)} terms, too many "
                    f"for the {n_rows[arm]} {sample.arms.units(arm, 'rows')} it is fitted on; use "
                    f"{setting('outcome_model', 'auto')}, or adjust for fewer columns."
                )
            intercept = outcome.predictors.plain.regressors[:, :1]
            projection = Projection.onto(intercept, own, sample.runtime)
        projections[arm] = projection
        means.append(level + projection.predict(y - level))
    return OutcomeFit(model, stored(stacked(means)), projections)


def _has_rows_per_stratum(sample: Sample, weights: Floats) -> bool:
    counts = group_sums(sample.strata.codes, weights > 0, sample.strata.count)
    return bool(counts.sum() >= 3 * np.count_nonzero(counts))


def _centred(basis: Floats, means: Floats) -> Floats:
    """All columns but the intercept."""
    centred = basis.T - means
    centred[0] = 1
    return centred.T
