"""Entropy balancing (Hainmueller 2012): the evenest weights that give an arm the target's means."""

import numpy as np

from nnmatch.designs.base import Estimated, Request, Weighting
from nnmatch.learners.index.model import IndexFit, fit_index
from nnmatch.learners.index.newton import Loss, bounded_exp
from nnmatch.support.arrays import Floats
from nnmatch.support.blocks import per_row, total
from nnmatch.support.errors import FitError
from nnmatch.support.spelling import option, some


def entropy(request: Request) -> Weighting:
    sample = request.sample
    target = sample.target(request.estimand)
    weights, estimated = target, []
    for arm in request.estimand.reweighted_arms:
        members = sample.arms.members[arm]
        base = sample.survey * members
        loss = per_row(dual_loss, base * (total(target) / total(base)), target)
        fit = solve_balance(request, loss)
        weights = per_row(np.where, members, fit.curvature, weights)
        estimated.append(Estimated(fit, 1.0 * members))
    return Weighting(weights, target, estimated=tuple(estimated))


def solve_balance(request: Request, loss: Loss, intercept: float = 0.0) -> IndexFit:
    """Minimise a loss whose gradient is the imbalance."""
    fit = fit_index(request.sample.covariates, loss, request.sample.runtime, intercept)
    if not np.abs(fit.imbalance).max() <= 1e-9 * total(fit.curvature) / fit.covariates.n_rows:
        raise FitError(
            "Balance is infeasible: no positive weights equalise the means of "
            f"{some(fit.names_along(fit.coefficients))}. Remove or coarsen those covariates, "
            f"choose another estimand, pass {option('trim')}, or use overlap weights."
        )
    return fit


def dual_loss(base: Floats, target: Floats) -> Loss:
    def loss(index: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        weights = base[rows] * bounded_exp(index)
        return weights - target[rows] * index, weights - target[rows], weights

    return loss
