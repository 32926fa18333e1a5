"""Least squares within an arm, and the weight that such a fit moves."""

from dataclasses import dataclass

import numpy as np

from nnmatch.learners.gram import gram_matrix
from nnmatch.support.arrays import Floats, whitener
from nnmatch.support.blocks import add_up, dot, per_row, weighted_mean
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import setting

MAX_TERMS = 2500


@dataclass(frozen=True, eq=False)
class Projection:
    """A weighted (ridge) regression on a basis, as a linear map of the outcomes."""

    basis: Floats  # at every row; column-major
    weights: Floats  # 0 at the rows that it is not fitted on
    root: Floats  # root root' inverts the Gram matrix
    # For a ridge: each penalty times its slope's prior spread, in units of the noise's.
    shrinkage: Floats | None = None

    @classmethod
    def onto(cls, basis: Floats, weights: Floats, runtime: Runtime) -> Projection:
        """The first column is the intercept. Directions that the rows do not span are ignored.

        The others are centred on these rows, so that one that is constant in them gets no slope.
        """
        means = weighted_mean(weights, basis)
        means[0] = 0
        root = whitener(add_up(gram_matrix, basis, weights, runtime, means))
        root[0] -= means @ root
        return cls(basis, weights, root)

    def slopes(self, outcome: Floats) -> Floats:
        return self._solve(self.weights * outcome)

    def predict(self, outcome: Floats) -> Floats:
        """The fit to this outcome, at every row."""
        return self.basis @ self.slopes(outcome)

    def leverage(self, runtime: Runtime) -> Floats:
        return self.weights * per_row(_squared_norms, self.basis, self.root, runtime)

    def moved(self, shortfall: Floats) -> Floats:
        """The weights on the outcomes that equal the weights `shortfall` on the predictions."""
        return self.weights * (self.basis @ self._solve(shortfall))

    def bias_variance(self, shortfall: Floats) -> float:
        """The mean squared bias from what a ridge leaves of `shortfall`, per unit of noise."""
        if self.shrinkage is None:
            return 0.0
        return float(np.sum((self.shrinkage * self._solve(shortfall)) ** 2))

    def _solve(self, values: Floats) -> Floats:
        return self.root @ (dot(values, self.basis) @ self.root)  # type: ignore[no-any-return]


def _squared_norms(basis: Floats, root: Floats, runtime: Runtime) -> Floats:
    def norms(rows: slice) -> Floats:
        turned = (basis[rows] @ root).T
        return np.einsum("ji,ji->i", turned, turned)  # type: ignore[no-any-return]

    return np.concatenate(runtime.over_rows(norms, *basis.shape))


def polynomial(standardized: Floats, degree: int) -> Floats:
    """An intercept and the columns; with degree 2, also all their squares and products."""
    n, p = standardized.shape
    first, second = np.triu_indices(p if degree == 2 else 0)
    if 1 + p + len(first) > MAX_TERMS:
        raise ValueError(
            f"A quadratic in {p} columns has {1 + p + len(first):,} terms and the limit is "
            f"{MAX_TERMS:,}; use fewer columns, or {setting('outcome_model', 'auto')}."
        )
    basis = np.empty((n, 1 + p + len(first)), order="F")
    basis[:, 0], basis[:, 1 : 1 + p] = 1, standardized
    for term, (j, k) in enumerate(zip(first, second, strict=True), 1 + p):
        np.multiply(standardized[:, j], standardized[:, k], out=basis[:, term])
    return basis
