"""Telling the default outcome model about exact strata that its predictors do not show.

Without that it would take differences between strata for slopes, or for noise, although exact
matching has already removed them.
"""

import numpy as np

from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.gram import gram_matrix
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import Floats, Ints, whitener
from nnmatch.support.runtime import Runtime


def has_unseen_strata(sample: Sample, outcome: Outcome) -> bool:
    predictors = {column.name for column in outcome.predictors.encoding.columns}
    return bool(sample.strata.any()) and not predictors.issuperset(sample.roles.exact)


def stratum_levels(sample: Sample, outcome: Outcome, runtime: Runtime) -> Floats:
    """Each row's stratum effect, from a linear regression within strata."""
    weights, strata = sample.survey * outcome.observed, sample.strata
    columns = np.vstack([outcome.predictors.standardized.T, sample.treated])
    within = np.array([column - _means(column, strata, weights) for column in columns]).T
    root = whitener(gram_matrix(within, weights, runtime) + np.eye(len(columns)))
    slopes = Projection(within, weights, root).slopes(outcome.values)
    levels = _means(outcome.values - slopes @ columns, strata, weights)
    # Rounded, so that strata with equal effects stay equal whatever the order of the rows.
    unit = outcome.values.std() or 1.0
    return unit * ((levels - levels.mean()) / unit).round(9)  # type: ignore[no-any-return]


def within_strata(residuals: Floats, sample: Sample, outcome: Outcome) -> Floats:
    """Residuals about their stratum's mean, enlarged for the degree of freedom that it takes."""
    strata, observed = sample.strata, outcome.observed
    sizes = np.bincount(strata, observed)[strata]
    centred = (residuals - _means(residuals, strata, sample.survey * observed)) * observed
    return centred * np.sqrt(sizes / np.maximum(sizes - 1, 1))


def _means(values: Floats, strata: Ints, weights: Floats) -> Floats:
    totals = np.bincount(strata, weights)
    return (np.bincount(strata, weights * values) / np.where(totals > 0, totals, 1))[strata]
