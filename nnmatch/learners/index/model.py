"""Models whose convex loss depends on a linear index: logit, probit and the balancing losses."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnmatch.inputs.covariates import Covariates
from nnmatch.learners.index.newton import Iterate, Loss, descend
from nnmatch.support.arrays import Floats, whitener
from nnmatch.support.blocks import dot, per_row, stored
from nnmatch.support.runtime import Runtime


@dataclass(frozen=True, eq=False)
class IndexFit:
    """The coefficients are those of an intercept and of uncorrelated columns of variance 1.

    A multinomial logit has several indices, which are then the first axis of the coefficients and
    of each row's derivatives.
    """

    covariates: Covariates
    mixing: Floats  # from the covariates' regressors to those columns
    coefficients: Floats
    gradient: Floats  # of each row's loss, in its index
    curvature: Floats
    imbalance: Floats  # the mean gradient in the coefficients, which is 0 at a solution
    information: Floats

    def index_at(self, coefficients: Floats) -> Floats:
        """Given coefficients, or several rows of them."""
        return (self.covariates.basis @ (self.mixing @ coefficients.T)).T

    @cached_property
    def inverse_information(self) -> Floats:
        root = whitener(self.information, 1e-15)
        return root @ root.T

    @property
    def next_step(self) -> Floats:
        """Newton's next step. It stays large when the coefficients run off to infinity."""
        step = -self.covariates.n_rows * self.inverse_information @ self.imbalance
        return step.reshape(self.coefficients.shape)

    def influence(self, sensitivity: Floats) -> Floats:
        """Each row's effect, through the fit, on a number with these slopes in the index."""
        slopes = dot(sensitivity, self.covariates.basis) @ self.mixing
        moves = -(slopes.ravel() @ self.inverse_information).reshape(slopes.shape)
        effects = self.index_at(moves) * self.gradient
        return effects if moves.ndim == 1 else per_row(np.sum, effects, 0)

    def names_along(self, direction: Floats) -> list[Hashable]:
        """The covariates that make up most of a direction in the coefficients."""
        loadings = np.abs(np.atleast_2d(direction)[:, 1:] @ self.covariates.whitening.T).max(axis=0)
        largest = np.argsort(-loadings)
        return self.covariates.names_of(largest[loadings[largest] >= 0.3 * loadings.max()])


def fit_index(
    covariates: Covariates, loss: Loss, runtime: Runtime, intercept: float = 0.0
) -> IndexFit:
    """`intercept` is a first guess."""
    basis, mixing = covariates.basis, mixing_of(covariates)
    n = covariates.n_rows
    fit = converged(descend(basis, loss, intercept * mixing[0], runtime, mixing=mixing), n)
    found = stored(per_row(_derivatives, basis, loss, mixing @ fit.coefficients, runtime))
    return IndexFit(
        covariates, mixing, fit.coefficients, found[0], found[1], fit.gradient / n, fit.information
    )


def _derivatives(basis: Floats, loss: Loss, slopes: Floats, runtime: Runtime) -> Floats:
    """Each row's first and second, in its index."""
    found = np.empty((2, len(basis)))

    def fill(rows: slice) -> None:
        _, found[0, rows], found[1, rows] = loss(basis[rows] @ slopes, rows)

    runtime.over_rows(fill, *basis.shape)
    return found


def mixing_of(covariates: Covariates) -> Floats:
    mixing = np.zeros(np.add(covariates.whitening.shape, 1))
    mixing[0, 0], mixing[1:, 1:] = 1, covariates.whitening
    return mixing


def converged(steps: Iterator[Iterate], n_rows: int) -> Iterate:
    """The first iterate whose gradient is 0, as far as rounding allows; or else the last."""
    least = np.inf
    for fit in steps:
        imbalance = np.abs(fit.gradient).max() / n_rows
        if imbalance < 1e-11 or least <= imbalance < 1e-9:
            break
        least = imbalance
    return fit
