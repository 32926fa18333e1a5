"""Columns that sum up all the covariates, so that one curve or step can follow many of them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nnmatch.learners.auto.additive import add_bends, add_lines
from nnmatch.learners.auto.ridge import GroupRidge
from nnmatch.learners.auto.scales import Scales
from nnmatch.learners.auto.term_search import Regression, grow
from nnmatch.learners.auto.terms import Features, Term, lines, rounded
from nnmatch.learners.folds import first_of_each_arm
from nnmatch.learners.gram import gram_matrix
from nnmatch.learners.trees.binning import Binning
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.runtime import Runtime

_LEADING_COLUMNS = 20
_FEWEST_IN_ARM, _MOST_IN_ARM, _ROUNDS = 20, 10_000, 3
_DEGREE, _ROWS_PER_COLUMN = 4, 15
_BINS, _CLEAR, _FEWEST_STEPS = 256, 16.0, 3  # a step is clear at four standard errors


@dataclass(frozen=True)
class Propensity:
    """A regression of the arm. Shrinking many slopes biases an effect along just this column.

    It is fitted in sample on purpose: least squares' own fit would remove all of that bias.
    """

    name: ClassVar[str] = "the propensity"
    terms: list[Term]
    coefficients: Floats

    @classmethod
    def learn(
        cls, scales: Scales, features: Features, arm: Ints, runtime: Runtime
    ) -> Propensity | None:
        if np.bincount(arm, minlength=2).min() < _FEWEST_IN_ARM:
            return None
        if not 0 < scales.n_covariates < len(arm) / 3:  # with more, it would copy the arm
            return None
        rows = first_of_each_arm(np.arange(len(arm)), arm, _MOST_IN_ARM)
        rows.sort()
        if len(rows) < len(arm):
            features = Features(features.curves, [column[rows] for column in features.columns])
        target = (arm[rows] - arm[rows].mean()) / arm[rows].std()
        regression = Regression(features, GroupRidge(target, np.ones(len(rows)), runtime))
        columns = add_lines(regression, scales, [()])
        add_bends(regression, columns, _LEADING_COLUMNS)
        grow(regression, columns[:_LEADING_COLUMNS], _ROUNDS)
        return cls(regression.terms, regression.ridge.coefficients)

    def __call__(self, features: Features) -> Floats:
        return features.combined(self.terms, self.coefficients)


@dataclass(frozen=True)
class Tally:
    """Points for passing thresholds, added up. A rule such as "three of five" is a step in it."""

    name: ClassVar[str] = "a tally of thresholds"
    steps: list[tuple[int, float, float]]  # column, threshold, points

    @classmethod
    def learn(cls, regression: Regression, columns: list[int]) -> Tally | None:
        """From each leading column's best step beyond its line, if that is clear."""
        residuals, steps = regression.ridge.residuals, []
        n, noise = len(residuals), regression.ridge.noise * regression.ridge.design_effect
        for j in columns[:_LEADING_COLUMNS]:
            if len(regression.features.curves[j]) < 2:
                continue
            column, line = regression.features.columns[j][:, None], regression.features.shapes(j, 1)
            binning = Binning.learn(column, _BINS)
            bins = binning.apply(column)[:, 0].astype(np.int64)
            count, along, left = (
                np.bincount(bins, values).cumsum() for values in (None, line[0], residuals)
            )
            novelty = count * (1 - count / n) - along**2 / n + 1
            evidence = rounded(left**2 / (novelty * noise))
            evidence[np.minimum(count, n - count) <= n / 50] = 0
            if evidence[best := evidence.argmax()] > _CLEAR:
                steps.append((j, binning.edges[0, best], -left[best] / novelty[best]))
        return cls(steps) if len(steps) >= _FEWEST_STEPS else None

    def __call__(self, features: Features) -> Floats:
        points = [worth * (features.columns[j] > edge) for j, edge, worth in self.steps]
        return np.sum(points, axis=0)


@dataclass(frozen=True)
class Index:
    """The one combination of the columns along which the outcome curves, as in exp(x'b)."""

    name: ClassVar[str] = "a linear index"
    columns: list[int]
    slopes: Floats

    @classmethod
    def learn(cls, regression: Regression, columns: list[int], arm: Ints) -> Index | None:
        if len(columns) < 3 or len(arm) < _ROWS_PER_COLUMN * len(columns):
            return None
        ridge, values = regression.ridge, regression.features.of(lines(columns)).T
        target, weights = ridge.target / ridge.root_weights, ridge.root_weights**2
        slopes = _index_slopes(values, arm, target, weights, ridge.runtime)
        return None if slopes is None else cls(columns, slopes)

    def __call__(self, features: Features) -> Floats:
        return features.combined(lines(self.columns), self.slopes)


Summary = Propensity | Tally | Index


def _index_slopes(
    centred: Floats, arm: Ints, target: Floats, weights: Floats, runtime: Runtime
) -> Floats | None:
    """Least squares, refined by Gauss-Newton steps under a polynomial link in each arm."""
    (n, p), arms = centred.shape, np.array([1 - arm, arm])

    def solve(basis: Floats) -> tuple[Floats, float]:
        gram = gram_matrix(basis.T, weights, runtime) + 0.01 * np.eye(len(basis))
        coefficients = np.linalg.solve(gram, basis @ (weights * target)).astype(np.float64)
        return coefficients, float(weights @ (target - coefficients @ basis) ** 2)

    slopes = best = solve(np.vstack([centred.T, arms]))[0][:p]
    least = np.inf
    for _ in range(6):
        if (spread := (centred @ slopes).std()) < 1e-6:
            return None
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
    return best
