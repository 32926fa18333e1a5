"""A quick, flexible classifier of the arms: a ridge logit, with boosted trees on top."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nnmatch.learners.folds import deal_folds
from nnmatch.learners.index.logistic import log_loss, ridge_logit
from nnmatch.learners.trees.boosting import Boosted, boost
from nnmatch.learners.units import Units, assigned_together, repeated_units
from nnmatch.support.arrays import Bools, Floats, Ints, take_rows
from nnmatch.support.runtime import SERIAL, Runtime

_N_FOLDS = 3
_CLEAR_GAIN = 10.0  # in held-out log likelihood
_CLIP = 6.0  # standard deviations; farther values would dominate the logit


@dataclass(frozen=True)
class Classifier:
    squared: Bools  # columns whose squares follow the linear terms
    coefficients: Floats  # the intercept first; the mean over folds
    trees: Boosted
    held_out: Floats  # out-of-fold logits of the training rows
    units: Units | None  # which the folds kept whole

    def predict(self, values: Floats) -> Floats:
        return self.smooth(values) + self.trees.predict(values)

    def smooth(self, values: Floats) -> Floats:
        """The logits without the trees."""
        return _basis(values, self.squared) @ self.coefficients


def fit_classifier(values: Floats, label: Ints, runtime: Runtime) -> Classifier:
    """`values` are standardized and column-major, and their rows are in a random order."""
    fit = _fit(values, label, assigned_together(values, label), runtime)
    if fit.units:
        return fit
    # Units that only several columns show take longer to find, and matter only if the trees gained.
    target = label.astype(np.float64)
    loss = log_loss(target, fit.held_out).sum()
    gain = log_loss(target, fit.held_out - fit.trees.held_out).sum() - loss
    if gain < _CLEAR_GAIN or not (units := repeated_units(values, label)):
        return fit
    blind = _fit(values, label, units, runtime)
    was_by_heart = log_loss(target, blind.held_out).sum() - loss > max(gain / 2, _CLEAR_GAIN)
    return blind if was_by_heart else fit


def _fit(values: Floats, label: Ints, units: Units | None, runtime: Runtime) -> Classifier:
    (n, p), target = values.shape, label.astype(np.float64)
    folds = deal_folds(np.arange(n), label, _N_FOLDS, units.of_row if units else None)
    squared = _differ_in_spread(values, label)
    basis = _basis(values, squared)
    penalties = (1.0, 1.0 + 2.0 * p) if n < 50 * p else (1.0,)
    fits = runtime.map(partial(_cross_fitted_logit, basis, target, folds), penalties, basis.size)
    coefficients, logits = min(fits, key=lambda fit: log_loss(target, fit[1]).sum())
    trees = boost(
        values, target, np.ones(n), folds, runtime,
        logistic=True, start=logits, depth=5, rate=0.4, max_rounds=60,
        patience=4 if n > 2000 else 8,
    )  # fmt: skip
    return Classifier(squared, coefficients, trees, logits + trees.held_out, units)


def _cross_fitted_logit(
    basis: Floats, target: Floats, folds: Ints, penalty: float
) -> tuple[Floats, Floats]:
    penalties = np.append(0.01, np.full(basis.shape[1] - 1, penalty))
    fits: list[Floats] = []
    for fold in range(folds.max() + 1):
        kept, start = folds != fold, fits[-1] if fits else None
        fits.append(ridge_logit(take_rows(basis, kept), target[kept], penalties, SERIAL, start))
    by_fold = np.array(fits)
    return by_fold.mean(axis=0), (by_fold @ basis.T)[folds, np.arange(len(folds))]


def _differ_in_spread(values: Floats, label: Ints) -> Bools:
    """Columns whose square, beyond the column itself, is clearly related to the label."""
    linear = values.T.clip(-_CLIP, _CLIP)
    linear -= linear.mean(axis=1, keepdims=True)
    squares = linear**2
    size = squares.sum(axis=1, keepdims=True)
    linear *= np.vecdot(squares, linear)[:, None] / (size + 1e-12)
    squares -= linear
    squares -= size / len(label)
    centred = label - label.mean()
    noise = np.sqrt(np.vecdot(squares, squares) * (centred @ centred) / len(label))
    return np.abs(squares @ centred) > 2.5 * noise + 1e-6  # type: ignore[no-any-return]


def _basis(values: Floats, squared: Bools) -> Floats:
    clipped = values.T.clip(-_CLIP, _CLIP)
    return np.vstack([np.ones(len(values)), clipped, clipped[squared] ** 2]).T
