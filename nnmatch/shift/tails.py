"""A correction for the far side of a shift, where the target has many rows and the source few.

A flexible model flattens out there, which biases the mean of an outcome that keeps rising. So its
residuals are regressed once more, on terms that do keep rising. That step is linear: the weight
that it moves to the outermost rows is known, and the standard error grows with it.
"""

from dataclasses import dataclass, replace

import numpy as np

from nnmatch.estimation.covariance import Covariance, VarianceWeights
from nnmatch.learners.gram import gram_matrix
from nnmatch.learners.index.model import converged
from nnmatch.learners.index.newton import Loss, bounded_exp, descend
from nnmatch.learners.least_squares import Projection
from nnmatch.learners.outcome import OutcomeFit
from nnmatch.support.arrays import Bools, Floats, whitener
from nnmatch.support.runtime import Runtime

FEWEST_ROWS = 200
_REACH = 2.0  # a term rises this far beyond the source, in standard deviations or logarithms
_MOVED, _MOST_MOVED, _DEGREE = 0.2, 3, 4  # columns whose mean moves this far get a polynomial
_INDEX_COLUMNS, _OUTLYING = 20, 5.5
_MOST_ADDED_VARIANCE = 3.0  # as a multiple of the variance before the step
_LEAST_DEGREES_OF_FREEDOM = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class _TwoSteps(Projection):
    """The outcome model's own last step, on what an earlier regression leaves."""

    earlier: Projection

    def moved(self, shortfall: Floats) -> Floats:
        own = super().moved(shortfall)
        return own + self.earlier.moved(shortfall - own)


@dataclass(frozen=True, eq=False)
class Tails:
    """All arrays hold the source's rows and the target's."""

    fit: OutcomeFit
    noise: Floats  # the modelled variance of the outcome
    in_source: Bools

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
    ) -> "Tails":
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

        noise = _noise(residuals, height, columns @ moves, own, runtime)
        terms = _rising_terms(height, rise, columns, moves, own, runtime)
        closeness = own + matched * np.count_nonzero(in_source)
        precision = closeness * noise[in_source].mean() / noise
        # A held-out prediction leans away from its row's own outcome. Unless its slope is held
        # to about 1, that lean would pass for a fit wherever the other terms span the model.
        gram = gram_matrix(terms, precision, runtime)
        gram[1, 1] += np.mean((precision * (residuals / unit) ** 2)[in_source])
        sizes = np.sqrt(np.diag(gram)) + 1e-100
        root = whitener(gram / np.outer(sizes, sizes)) / sizes[:, None]
        step = Projection(terms, precision, root)
        implied = matched + last_step.moved(target - matched)
        before = implied**2 @ noise + target**2 @ (fit.means[0] - target @ fit.means[0]) ** 2
        added = step.moved(target - implied) ** 2 @ np.maximum(noise, residuals**2)
        if added > _MOST_ADDED_VARIANCE * before:  # the terms reach where no rows could check them
            step = replace(step, root=step.root * (_MOST_ADDED_VARIANCE * before / added) ** 0.25)

        gain = step.predict(residuals)
        means = fit.means.copy()
        means[0] += gain - last_step.predict(gain)
        both_steps = _TwoSteps(**vars(last_step), earlier=step)
        held_out = in_source * (residuals - gain) / np.maximum(1 - step.leverage(runtime), 0.1)
        refined = replace(fit, means=means, projections={0: both_steps}, held_out=held_out)
        return cls(refined, noise, in_source)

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


def _within_reach(columns: Floats, in_source: Bools, reach: float = _REACH) -> Floats:
    """Standardized on the source, and held near its range."""
    known = columns[in_source]
    low, high, spread = known.min(axis=0), known.max(axis=0), known.std(axis=0)
    spread = np.where(high - low > 1e-9 * np.abs(high), spread, np.inf)
    center = known.mean(axis=0)
    scaled: Floats = (columns - center) / spread
    return scaled.clip((low - center) / spread - reach, (high - center) / spread + reach)


def _rising_terms(
    height: Floats, rise: Floats, columns: Floats, moves: Floats, own: Floats, runtime: Runtime
) -> Floats:
    """The model's prediction, an exponential fit, and powers of moved columns."""
    in_source = own > 0
    strongest = np.argsort(-np.abs((own * height) @ columns).round(6), kind="stable")
    rise = rise * own

    def poisson(index: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        mean = own[rows] * bounded_exp(index)
        return mean - rise[rows] * index, mean - rise[rows], mean

    terms = [np.ones(len(own)), height]
    if rise.sum() > 0:
        terms.append(_exponential(columns[:, strongest[:_INDEX_COLUMNS]], poisson, own, runtime))
    growth = terms[-1] if terms[2:] else terms[0]
    farthest = np.argsort(-np.abs(moves).round(9), kind="stable")
    moved = [j for j in farthest if abs(moves[j]) > _MOVED and _suits_powers(columns[in_source, j])]
    for j in moved[:_MOST_MOVED]:
        terms += [growth * columns[:, j], *(columns[:, j] ** (k + 1) for k in range(_DEGREE))]
    return np.array(terms).T


def _suits_powers(column: Floats) -> bool:
    """Not a 0/1 column, nor one whose outliers would decide a polynomial."""
    is_graded = np.any((column > column.min()) & (column < column.max()))
    return bool(is_graded and np.abs(column).max() < _OUTLYING)


def _noise(
    residuals: Floats, height: Floats, along_shift: Floats, own: Floats, runtime: Runtime
) -> Floats:
    """A variance that grows or falls with the prediction, and along the shift."""
    in_source = own > 0
    typical = np.average(residuals**2, weights=own)
    squares = own * residuals**2 / typical

    def gamma(index: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        relative = squares[rows] * bounded_exp(-index)
        return relative + own[rows] * index, own[rows] - relative, relative

    size = np.log(height.clip(0) + 0.3 * height[in_source].std() + 0.1)
    along = _within_reach(along_shift[:, None], in_source)
    columns = np.column_stack([size - size[in_source].mean(), along])
    return typical * _exponential(columns, gamma, own, runtime).clip(0.01)  # type: ignore[no-any-return]


def _exponential(columns: Floats, loss: Loss, own: Floats, runtime: Runtime) -> Floats:
    """The exponential of a linear index, fitted under a light penalty."""
    basis = np.vstack([np.ones(len(columns)), columns.T]).T
    penalty = np.append(0.0, np.ones(columns.shape[1]))
    steps = descend(basis, loss, np.zeros(len(penalty)), runtime, penalty=penalty)
    index = basis @ converged(steps, len(basis)).coefficients
    return bounded_exp(np.minimum(index, index[own > 0].max() + _REACH))
