"""A log ratio that is linear in the columns. Where that holds, a network only adds noise."""

from dataclasses import dataclass

import numpy as np

from nnmatch.learners.index.logistic import log_loss, ridge_logit
from nnmatch.support.arrays import Floats, Ints, take_rows
from nnmatch.support.runtime import Runtime

_FARTHEST = 6.0  # standard deviations; farther values would dominate the fit
_ROWS_WORTH_SHRINKING = 500  # per column


@dataclass(frozen=True)
class Line:
    """A ridge logistic regression of the sample on the standardized columns."""

    center: Floats
    spread: Floats
    coefficients: Floats  # from all rows, with the intercept first
    held_out: Floats  # each row's logit, from the other folds

    @classmethod
    def fit(
        cls, values: Floats, label: Floats, survey: Floats, folds: Ints, runtime: Runtime
    ) -> Line:
        (n, p), center, spread = values.shape, values.mean(axis=0), values.std(axis=0)
        spread[spread == 0] = 1
        basis, lines = np.vstack([np.ones(n), _scaled(values, center, spread).T]).T, []
        for strength in (1.0, 1.0 + 2 * p) if n < _ROWS_WORTH_SHRINKING * p else (1.0,):
            penalty = np.append(0.01, np.full(p, strength))
            whole, held_out = ridge_logit(basis, label, penalty, runtime, None, survey), np.empty(n)
            for fold in range(folds.max() + 1):
                kept = folds != fold
                part = ridge_logit(
                    take_rows(basis, kept), label[kept], penalty, runtime, whole, survey[kept]
                )
                held_out[~kept] = take_rows(basis, ~kept) @ part
            lines.append(cls(center, spread, whole, held_out))
        return min(lines, key=lambda line: float(survey @ log_loss(label, line.held_out)))

    def predict(self, values: Floats) -> Floats:
        """Logits, column by column, so that a row's does not depend on the other rows."""
        logits = np.full(len(values), self.coefficients[0])
        for j, slope in enumerate(self.coefficients[1:]):
            logits += slope * _scaled(values[:, j], self.center[j], self.spread[j])
        return logits


def _scaled(values: Floats, center: Floats, spread: Floats) -> Floats:
    scaled = values - center
    scaled /= spread
    return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)
