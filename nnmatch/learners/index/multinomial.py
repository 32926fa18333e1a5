"""The multinomial logit: an index for each arm but the first, whose own is 0."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from nnmatch.inputs.covariates import Covariates
from nnmatch.learners.gram import part_of_gram, totals_over
from nnmatch.learners.index.model import IndexFit, converged, mixing_of
from nnmatch.learners.index.newton import Iterate, iterates
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.blocks import add_up, dot, per_row, stored
from nnmatch.support.runtime import Runtime


def fit_multinomial(covariates: Covariates, members: Bools, weights: Floats) -> IndexFit:
    """Unpenalised maximum likelihood. `members` has shape (arms, rows)."""
    basis, mixing, n_rows = covariates.basis, mixing_of(covariates), covariates.n_rows
    totals = dot(members, weights)
    start = np.outer(np.log(totals[1:] / totals[0]), mixing[0])
    all_mixing = np.kron(np.eye(len(start)), mixing)

    def at(coefficients: Floats) -> Iterate:
        slopes = coefficients.reshape(start.shape) @ mixing.T
        loss, gradient, information = add_up(
            _loss_sums, basis, members, weights, slopes, covariates.runtime
        )
        information = all_mixing.T @ information.reshape(len(all_mixing), -1) @ all_mixing
        return Iterate.of(coefficients, loss, gradient.ravel() @ all_mixing, information)

    fit = converged(iterates(at, start.ravel(), n_rows), n_rows)
    coefficients = fit.coefficients.reshape(start.shape)
    chances = stored(per_row(chances_at, (basis @ (mixing @ coefficients.T)).T)[1:])
    gradient, curvature = weights * (chances - members[1:]), weights * chances * (1 - chances)
    return IndexFit(
        covariates,
        mixing,
        coefficients,
        gradient,
        curvature,
        fit.gradient / n_rows,
        fit.information,
    )


def _loss_sums(
    basis: Floats, members: Bools, weights: Floats, slopes: Floats, runtime: Runtime
) -> tuple[Any, ...]:
    def sums(rows: slice) -> tuple[float, Floats, Floats]:
        log_odds = _against_the_likeliest((basis[rows] @ slopes.T).T)
        odds, weight = np.exp(log_odds), weights[rows]
        total = odds.sum(axis=0)
        chances = odds[1:] / total
        information = np.empty(slopes.shape * 2)
        for j, k in combinations_with_replacement(range(len(slopes)), 2):
            # `part_of_gram` takes positive weights; two different indices have negative ones.
            curvature = weight * chances[j] * (1 - chances[j] if j == k else chances[k])
            block = part_of_gram(basis, rows, curvature)
            information[j, :, k] = information[k, :, j] = block if j == k else -block
        loss = float(weight @ (np.log(total) - (members[:, rows] * log_odds).sum(axis=0)))
        return loss, (weight * (chances - members[1:, rows])) @ basis[rows], information

    return tuple(totals_over(basis, sums, runtime))


def chances_at(indices: Floats) -> Floats:
    """Shape (arms, rows)."""
    odds = np.exp(_against_the_likeliest(indices))
    odds /= odds.sum(axis=0)
    return odds


def _against_the_likeliest(indices: Floats) -> Floats:
    """Each arm's log odds, which cannot overflow."""
    log_odds = np.zeros((1 + len(indices), indices.shape[1]))  # arm by arm, as sums over arms need
    log_odds[1:] = indices
    log_odds -= log_odds.max(axis=0)
    return log_odds
