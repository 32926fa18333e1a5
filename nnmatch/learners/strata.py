"""Telling an outcome model about exact strata that its predictors do not show.

Without that it would take differences between strata for slopes, or for noise, although exact
matching has already removed them.
"""

from typing import Any

import numpy as np

from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Groups, Sample
from nnmatch.learners.gram import gram_matrix
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import Floats, Ints, whitener
from nnmatch.support.blocks import add_up, look_up, per_row, total


def has_unseen_strata(sample: Sample, outcome: Outcome) -> bool:
    predictors = {column.name for column in outcome.predictors.encoding.columns}
    return sample.strata.count > 1 and not predictors.issuperset(sample.strata.columns)


def stratum_levels(sample: Sample, outcome: Outcome) -> Floats:
    """Each row's stratum effect, shared by the arms, from a linear regression within strata."""
    weights, strata, n = sample.survey * outcome.observed, sample.strata, len(sample)
    columns = per_row(np.append, outcome.predictors.standardized.T, sample.arms.members[1:], 0)
    within = (columns - stratum_means(columns, strata, weights)).T
    gram = add_up(gram_matrix, within, weights, sample.runtime)
    slopes = Projection(within, weights, whitener(gram + np.eye(len(gram)))).slopes(outcome.values)
    levels = stratum_means(outcome.values - slopes @ columns, strata, weights)
    # Rounded, so that strata with equal effects stay equal whatever the order of the rows.
    unit = np.sqrt(total((outcome.values - total(outcome.values) / n) ** 2) / n) or 1.0
    rounded: Any = per_row(np.round, (levels - total(levels) / n) / unit, 9)
    return unit * rounded  # type: ignore[no-any-return]


def within_strata(residuals: Floats, sample: Sample, outcome: Outcome) -> Floats:
    """Residuals about their stratum's mean, enlarged for the degree of freedom that it takes."""
    strata, observed = sample.strata, outcome.observed
    sizes = np.bincount(strata.codes, observed)[strata.codes]
    centred = (residuals - stratum_means(residuals, strata, sample.survey * observed)) * observed
    return centred * np.sqrt(sizes / np.maximum(sizes - 1, 1))


def stratum_means(values: Floats, strata: Groups, weights: Floats) -> Floats:
    """At each row, its stratum's weighted mean; the overall mean if the stratum has no weight."""
    sums, totals = add_up(_weighted_sums, values, weights, strata.codes, strata.count)
    overall = sums.sum(axis=-1, keepdims=True) / totals.sum()
    means = np.where(totals > 0, sums / np.where(totals > 0, totals, 1), overall)
    return look_up(means, strata.codes)  # type: ignore[no-any-return]


def _weighted_sums(
    values: Floats, weights: Floats, codes: Ints, count: int
) -> tuple[Floats, Floats]:
    sums = np.array([np.bincount(codes, weights * row, count) for row in np.atleast_2d(values)])
    return sums.reshape(*values.shape[:-1], count), np.bincount(codes, weights, count)
