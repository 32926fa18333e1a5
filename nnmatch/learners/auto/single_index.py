"""The one combination of the columns along which the outcome curves, as in exp(x'b)."""

import numpy as np

from nnmatch.learners.gram import gram_matrix
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.runtime import Runtime

_DEGREE, _ROWS_PER_COLUMN = 4, 15


def single_index(
    values: Floats, arm: Ints, target: Floats, weights: Floats, runtime: Runtime
) -> Floats:
    """A column of slopes whose index has variance 1; or no column, if there are too few rows.

    Least squares gives a start, and Gauss-Newton steps refine it under a polynomial link per arm.
    """
    n, p = values.shape
    if p < 3 or n < _ROWS_PER_COLUMN * p:
        return np.empty((p, 0))
    centred, arms = values - values.mean(axis=0), np.array([1 - arm, arm])

    def solve(basis: Floats) -> tuple[Floats, float]:
        gram = gram_matrix(basis.T, weights, runtime) + 0.01 * np.eye(len(basis))
        coefficients = np.linalg.solve(gram, basis @ (weights * target)).astype(np.float64)
        return coefficients, float(weights @ (target - coefficients @ basis) ** 2)

    slopes = best = solve(np.vstack([centred.T, arms]))[0][:p]
    least = np.inf
    for _ in range(6):
        if (spread := (centred @ slopes).std()) < 1e-6:
            return np.empty((p, 0))
        slopes = slopes / spread
        powers = np.ones((_DEGREE + 1, n))
        powers[1:] = (centred @ slopes).clip(-4, 4)
        for power in range(2, _DEGREE + 1):
            powers[power] *= powers[power - 1]
        link = (arms[:, None] * powers).reshape(-1, n)
        coefficients, error = solve(link)
        if error > least * (1 - 5 * p / n):  # no more than p free slopes would gain from noise
            break
        best, least = slopes, error
        derivative = coefficients.reshape(2, -1)[:, 1:] * np.arange(1, _DEGREE + 1)
        steepness = np.sum(arms * (derivative @ powers[:-1]), axis=0)
        slopes = slopes + solve(np.vstack([centred.T * steepness, link]))[0][:p]
    return best[:, None]
