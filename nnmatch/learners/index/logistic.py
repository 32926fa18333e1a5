"""The logistic loss, and a quick penalised fit under it."""

import numpy as np

from nnmatch.learners.index.newton import Loss, bounded_exp, descend
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime

_CLOSE = 1.0  # a step that gains half this in log likelihood is the last that is needed


def log_loss(label: Floats, logit: Floats) -> Floats:
    losses: Floats = np.log1p(np.exp(-np.abs(logit))) + np.maximum(logit, 0) - label * logit
    return losses


def logit_loss(label: Floats, weights: Floats) -> Loss:
    against = 1 - 2 * label
    pull = weights * against

    def loss(index: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        log_odds = against[rows] * index  # of the other label
        odds = bounded_exp(log_odds)
        hit = 1 / (1 + odds)
        miss = odds * hit
        value = weights[rows] * np.maximum(np.log1p(odds), log_odds)
        return value, pull[rows] * miss, weights[rows] * miss * hit

    return loss


def ridge_logit(
    basis: Floats,
    label: Floats,
    penalty: Floats,
    runtime: Runtime,
    start: Floats | None = None,
    weights: Floats | None = None,
) -> Floats:
    """Penalised coefficients, to well within their sampling error."""
    start = np.zeros(len(penalty)) if start is None else start
    loss = logit_loss(label, np.ones(len(label)) if weights is None else weights)
    for fit in descend(basis, loss, start, runtime, penalty=penalty):
        if -fit.gradient @ fit.step < _CLOSE:
            return fit.coefficients + fit.step
    return fit.coefficients
