"""The multinomial logit: an index for each arm but the first, whose own is 0."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import log_softmax

from nnmatch.inputs.covariates import Covariates
from nnmatch.learners.gram import part_of_gram, totals_over
from nnmatch.learners.index.model import IndexFit, converged, mixing_of
from nnmatch.learners.index.newton import Iterate, iterates
from nnmatch.support.arrays import Bools, Floats


def fit_multinomial(covariates: Covariates, members: Bools, weights: Floats) -> IndexFit:
    """Unpenalised maximum likelihood. `members` has shape (arms, rows)."""
    basis, mixing, n_indices = covariates.basis, mixing_of(covariates), len(members) - 1
    all_mixing = np.kron(np.eye(n_indices), mixing)

    def at(coefficients: Floats) -> Iterate:
        slopes = coefficients.reshape(n_indices, -1) @ mixing.T

        def sums(rows: slice) -> tuple[float, Floats, Floats]:
            log_chances = _log_chances((basis[rows] @ slopes.T).T)
            chances, weight = np.exp(log_chances[1:]), weights[rows]
            information = np.empty((n_indices, basis.shape[1]) * 2)
            for j, k in combinations_with_replacement(range(n_indices), 2):
                # The Gram kernel takes positive weights; two different indices have negative ones.
                curvature = weight * chances[j] * (1 - chances[j] if j == k else chances[k])
                block = part_of_gram(basis, rows, curvature)
                information[j, :, k] = information[k, :, j] = block if j == k else -block
            loss = -np.sum(weight * members[:, rows] * log_chances)
            return loss, (weight * (chances - members[1:, rows])) @ basis[rows], information

        loss, gradient, information = totals_over(basis, sums, covariates.runtime)
        information = all_mixing.T @ information.reshape(len(all_mixing), -1) @ all_mixing
        return Iterate.of(coefficients, loss, gradient.ravel() @ all_mixing, information)

    totals = members @ weights
    start = np.outer(np.log(totals[1:] / totals[0]), mixing[0])
    fit = converged(iterates(at, start.ravel(), len(basis)), len(basis))
    coefficients = fit.coefficients.reshape(start.shape)
    chances = chances_at((basis @ (mixing @ coefficients.T)).T)[1:]
    gradient, curvature = weights * (chances - members[1:]), weights * chances * (1 - chances)
    imbalance = fit.gradient / len(basis)
    return IndexFit(
        covariates, mixing, coefficients, gradient, curvature, imbalance, fit.information
    )


def chances_at(indices: Floats) -> Floats:
    """Shape (arms, rows)."""
    return np.exp(_log_chances(indices))


def _log_chances(indices: Floats) -> Floats:
    return log_softmax(np.vstack([np.zeros(indices.shape[1]), indices]), axis=0)  # type: ignore[no-any-return]
