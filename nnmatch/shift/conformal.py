"""Weighted conformal prediction (Tibshirani, Barber, Candès and Ramdas 2019)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnmatch.shift.training import Training, take
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime

_N_FOLDS = 10  # so that a fold's model is nearly the one that predicts
_ENOUGH_ROWS = 20_000  # held out; no further fold is fitted after so many


def weighted_radius(errors: Floats, weights: Floats, new_weights: Floats, alpha: float) -> Floats:
    """The 1 - alpha quantile of the errors, among which a new row's own counts as infinite."""
    rising = np.argsort(errors)
    mass = np.cumsum(weights[rising])
    needed = (1 - alpha) * (mass[-1] + new_weights) * (1 - 1e-12)
    radius: Floats = np.append(errors[rising], np.inf)[mass.searchsorted(needed)]
    return radius


@dataclass(frozen=True)
class Residuals:
    """Held-out errors of a fit. They cost further fits, so they are found on first use."""

    training: Training
    fitted_with: Floats | None  # the tempered ratio
    ratio: Floats
    runtime: Runtime

    def radius(self, new_ratio: Floats, alpha: float) -> Floats:
        errors, weights = self._held_out
        return weighted_radius(errors, weights, new_ratio, alpha)

    @cached_property
    def _held_out(self) -> tuple[Floats, Floats]:
        rows = self.training.shuffled(self.runtime)
        if len(rows) < _N_FOLDS:
            raise ValueError(
                f"Intervals need at least {_N_FOLDS} labelled rows, and the fit had {len(rows)}."
            )
        part, errors = self.training[rows], np.full(len(rows), np.nan)
        fitted_with = None if self.fitted_with is None else self.fitted_with[rows]
        for out, model in part.cross_fit(fitted_with, _N_FOLDS):
            errors[out] = np.abs(part.y[out] - np.ravel(model.predict(take(part.X, out))))
            if np.count_nonzero(found := ~np.isnan(errors)) >= _ENOUGH_ROWS:
                break
        # A new row counts as one of average sample weight.
        weights = part.combined(self.ratio[rows]) / part.combined(np.ones(len(rows))).mean()
        return errors[found], weights[found]
