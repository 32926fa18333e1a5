"""A correction for the far side of a shift, where the target has many rows and the source few.

A flexible model flattens out there, which biases the mean of an outcome that keeps rising. So at
the outermost rows a regression on terms that do keep rising takes its place. That regression is
linear: the weight that it moves is known, and the standard error allows for it.
"""

from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from nnmatch.estimation.covariance import Covariance, VarianceWeights
from nnmatch.learners.index.model import converged
from nnmatch.learners.index.newton import Loss, bounded_exp, descend
from nnmatch.learners.least_squares import Projection
from nnmatch.learners.outcome_fit import OutcomeFit
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.runtime import Runtime

FEWEST_ROWS = 200
_REACH = 2.0  # a term rises this far beyond the source, in standard deviations or logarithms
_MOVED, _MOST_MOVED = 0.2, 3  # columns whose mean moves this far get a polynomial
_INDEX_COLUMNS, _OUTLYING = 20, 5.5
_OUTER_SHARE = 0.002  # of the source, along any one column
_CLEAR, _LIKELY = 2.0, 1.0  # standard errors of a difference in held-out loss
_MOST_ADDED_VARIANCE = 3.0  # as a multiple of the variance before the step
_LEAST_DEGREES_OF_FREEDOM = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class _Blend(Projection):
    """The outcome model's own last step, with another regression in its place at some rows."""

    other: Projection
    share: Floats  # of the other, by row

    def moved(self, shortfall: Floats) -> Floats:
        elsewhere = shortfall * self.share
        return super().moved(shortfall - elsewhere) + self.other.moved(elsewhere)


class _Regression(NamedTuple):
    projection: Projection
    errors: Floats  # each row's, when it is left out

    @classmethod
    def of(cls, terms: Floats, weights: Floats, outcome: Floats, runtime: Runtime) -> _Regression:
        fit = Projection.onto(terms, weights, runtime)
        left = outcome - fit.predict(outcome)
        return cls(fit, left / np.maximum(1 - fit.leverage(runtime), 0.1))

    def unless_beaten(self, other: _Regression, margin: float) -> _Regression:
        return other if _gain(other.errors, self.errors, self.projection.weights) > margin else self


@dataclass(frozen=True, eq=False)
class Tails:
    """All arrays hold the source's rows and the target's."""

    fit: OutcomeFit
    noise: Floats  # the modelled variance of the outcome
    in_source: Bools
    disagreement: float  # in the mean, between an exponential and a polynomial tail

    @classmethod
    def of(
        cls,
        fit: OutcomeFit,
        columns: Floats,
        outcome: Floats,
        survey: Floats,
        matched: Floats,
        target: Floats,
        runtime: Runtime,
    ) -> Tails:
        """`matched` are the source's weights and `target` the target's; each sums to 1."""
        assert fit.held_out is not None
        in_source, residuals, last_step = target == 0, fit.held_out, fit.projections[0]
        own = survey * in_source / survey[in_source].mean()
        columns = _within_reach(columns, in_source)
        moves = (target - own / own.sum()) @ columns
        # The outcome is turned and moved, so that its long tail points up from a floor near 0.
        level = _within_reach(fit.means[0][:, None], in_source, np.inf)[:, 0]
        sign = -1.0 if np.sum(level[in_source] ** 3) < 0 else 1.0
        turned = sign * fit.means[0]
        floor, unit = np.quantile(turned[in_source], 0.02), outcome[in_source].std()
        height, rise = (turned - floor) / unit, (sign * outcome - floor) / unit

        moved = _moved_columns(columns, moves, in_source)
        # A straight exponent falls short of a sum or a square, and a bent one overshoots it.
        straight, bent = (
            _growth(height, rise, some, own, runtime)
            for some in (columns, np.column_stack([columns, *_bends(moved, in_source)]))
        )
        growth = np.sqrt(straight * bent)
        along = _within_reach((columns @ moves)[:, None], in_source)[:, 0]
        # The model's own prediction would not do here: it follows each row's noise too closely.
        noise = _noise(residuals, np.log(growth + 0.3), along, own, runtime)
        closeness = own + matched * np.count_nonzero(in_source)
        precision = closeness * noise[in_source].mean() / noise

        def regression(*terms: Floats) -> _Regression:
            basis = np.vstack([np.ones(len(own)), growth, growth * moved, *terms])
            basis /= np.abs(basis[:, in_source]).max(axis=1, keepdims=True) + 1e-300
            return _Regression.of(basis.T, precision, rise, runtime)

        # More terms must earn their noise. A square of a quadratic or cubic error has these.
        products = _products(moved, 4)
        plain, quartic = regression(), regression(*products)
        best = plain.unless_beaten(quartic, _CLEAR)
        best = best.unless_beaten(regression(*products, moved**5, moved**6), _CLEAR)
        if len(moved):
            best = best.unless_beaten(regression(*_products(along[None], 4)), _LIKELY)
        rising, errors = best.projection, sign * unit * best.errors
        guess = sign * (floor + unit * rising.predict(rise))

        # Each is turned so that the target lies toward its high end.
        sides = np.vstack([growth, moved * np.sign(moved @ (target - own / own.sum()))[:, None]])
        edges = np.quantile(sides[:, in_source], 1 - _OUTER_SHARE, axis=1, keepdims=True)
        share = 1.0 * (sides > edges + 1e-9).any(axis=0)
        shortfall = target - matched
        gaps = unit * (quartic.projection.predict(rise) - plain.projection.predict(rise))
        disagreement = float((shortfall * share) @ gaps)
        if _gain(residuals, errors, precision) > _CLEAR:  # the model fits better
            return cls(fit, noise, in_source, disagreement)

        implied = matched + last_step.moved(shortfall)
        before = implied**2 @ noise + target**2 @ (fit.means[0] - target @ fit.means[0]) ** 2
        added = rising.moved(shortfall * share) ** 2 @ np.maximum(noise, residuals**2)
        if added > _MOST_ADDED_VARIANCE * before:  # the terms reach where no rows could check them
            share *= np.sqrt(_MOST_ADDED_VARIANCE * before / added)

        means = fit.means.copy()
        means[0] += share * (guess - means[0])
        held_out = in_source * (residuals + share * (errors - residuals))
        both_steps = _Blend(**vars(last_step), other=rising, share=share)
        refined = replace(fit, means=means, projections={0: both_steps}, held_out=held_out)
        return cls(refined, noise, in_source, disagreement)

    def allow_for_extrapolation(self, covariance: Covariance) -> Covariance:
        """The source cannot show which tail is right, so half their gap counts as error."""
        added = np.diag([(self.disagreement / 2) ** 2, 0])
        return replace(covariance, matrix=covariance.matrix + added)

    def allow_for_skew(
        self, covariance: Covariance, influence: Floats, implied: Floats
    ) -> Covariance:
        """Satterthwaite's degrees of freedom, for noise that is unequal and has heavy tails."""
        assert self.fit.held_out is not None
        squares = (self.fit.held_out**2 / self.noise)[self.in_source]
        kurtosis = np.mean(squares**2) / np.mean(squares) ** 2
        ours = (implied**2 * self.noise)[self.in_source]
        theirs = influence[~self.in_source] ** 2
        total = ours.sum() + theirs.sum()
        spread = (kurtosis - 1) * np.sum((ours / total) ** 2) + np.sum((theirs / total) ** 2)
        freedom = max(2 / spread, _LEAST_DEGREES_OF_FREEDOM)
        if covariance.weights is not None:
            freedom = min(freedom, covariance.weights.degrees_of_freedom(np.array([1.0, 0.0])))
        equal_terms = np.full((2, 2), freedom + 1)
        return replace(covariance, weights=VarianceWeights(equal_terms[0], equal_terms))


def _products(columns: Floats, degree: int) -> list[Floats]:
    """The terms of a polynomial, without its constant."""
    return [
        np.prod(factors, axis=0)
        for count in range(1, degree + 1)
        for factors in combinations_with_replacement(columns, count)
    ]


def _bends(moved: Floats, in_source: Bools) -> list[Floats]:
    """Hyperbolas along each column and diagonal: curved in the middle, and straight far out."""
    diagonals = [(a + turn * b) / np.sqrt(2) for a, b in combinations(moved, 2) for turn in (1, -1)]
    bends = (np.hypot(1, direction) for direction in (*moved, *diagonals))
    return [bend - bend[in_source].mean() for bend in bends]


def _gain(errors: Floats, others: Floats, weights: Floats) -> float:
    """The standard errors by which one fit's weighted squared error is below another's."""
    gains = weights * (others**2 - errors**2)
    if not (largest := np.abs(gains).max()):
        return 0.0
    return float(np.sum(gains / largest) / np.linalg.norm(gains / largest))


def _within_reach(columns: Floats, in_source: Bools, reach: float = _REACH) -> Floats:
    """Standardized on the source, and held near its range."""
    known = columns[in_source]
    low, high, spread = known.min(axis=0), known.max(axis=0), known.std(axis=0)
    spread = np.where(high - low > 1e-9 * np.abs(high), spread, np.inf)
    center = known.mean(axis=0)
    scaled: Floats = (columns - center) / spread
    return scaled.clip((low - center) / spread - reach, (high - center) / spread + reach)


def _growth(height: Floats, rise: Floats, columns: Floats, own: Floats, runtime: Runtime) -> Floats:
    """An exponential fit to the outcome, on the columns that matter most to the model."""
    strongest = np.argsort(-np.abs((own * height) @ columns).round(6), kind="stable")
    rise = rise * own

    def poisson(index: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        mean = own[rows] * bounded_exp(index)
        return mean - rise[rows] * index, mean - rise[rows], mean

    if rise.sum() <= 0:
        return np.ones(len(own))
    return _exponential(columns[:, strongest[:_INDEX_COLUMNS]], poisson, own, runtime)


def _moved_columns(columns: Floats, moves: Floats, in_source: Bools) -> Floats:
    """Those that moved most, as (columns, rows)."""
    farthest = np.argsort(-np.abs(moves).round(9), kind="stable")
    moved = [j for j in farthest if abs(moves[j]) > _MOVED and _suits_powers(columns[in_source, j])]
    return columns[:, moved[:_MOST_MOVED]].T


def _suits_powers(column: Floats) -> bool:
    """Not a 0/1 column, nor one whose outliers would decide a polynomial."""
    is_graded = np.any((column > column.min()) & (column < column.max()))
    return bool(is_graded and np.abs(column).max() < _OUTLYING)


def _noise(residuals: Floats, size: Floats, along: Floats, own: Floats, runtime: Runtime) -> Floats:
    """A variance that grows or falls with the outcome's size, and along the shift."""
    in_source = own > 0
    typical = np.average(residuals**2, weights=own)
    squares = own * residuals**2 / typical

    def gamma(index: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        relative = squares[rows] * bounded_exp(-index)
        return relative + own[rows] * index, own[rows] - relative, relative

    columns = np.column_stack([size - size[in_source].mean(), along])
    return typical * _exponential(columns, gamma, own, runtime).clip(0.01)  # type: ignore[no-any-return]


def _exponential(columns: Floats, loss: Loss, own: Floats, runtime: Runtime) -> Floats:
    """The exponential of a linear index, fitted under a light penalty."""
    basis = np.vstack([np.ones(len(columns)), columns.T]).T
    penalty = np.append(0.0, np.ones(columns.shape[1]))
    steps = descend(basis, loss, np.zeros(len(penalty)), runtime, penalty=penalty)
    index = basis @ converged(steps, len(basis)).coefficients
    return bounded_exp(np.minimum(index, index[own > 0].max() + _REACH))
