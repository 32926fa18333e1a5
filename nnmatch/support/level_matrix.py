"""Matrices with a 0/1 column for each level of some categories, which are never written out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from nnmatch.support.arrays import Floats, Ints, whitener

_TOLERANCE, _MOST_STEPS = 1e-13, 2000


@dataclass(frozen=True, eq=False)
class LevelMatrix:
    """Dense columns, and then the levels of each category in turn."""

    dense: Floats
    levels: Any  # sparse

    @classmethod
    def of(cls, dense: Floats, categories: Sequence[tuple[Ints, int]]) -> LevelMatrix:
        """Each category is its rows' codes and its number of levels."""
        starts = np.cumsum([0, *(count for _, count in categories)])
        columns = np.column_stack([codes for codes, _ in categories]) + starts[:-1]
        ends = np.arange(0, columns.size + 1, len(categories))
        entries = np.ones(columns.size), columns.ravel(), ends
        return cls(dense, sparse.csr_array(entries, (len(dense), starts[-1])))

    @property
    def n_dense(self) -> int:
        return int(self.dense.shape[1])

    def times(self, coefficients: Floats) -> Floats:
        return self.dense @ coefficients[: self.n_dense] + self.level_part(coefficients)

    def level_part(self, coefficients: Floats) -> Floats:
        return self.levels @ coefficients[self.n_dense :]  # type: ignore[no-any-return]

    def sums(self, weights: Floats) -> Floats:
        """Of each column, under one or several rows of weights."""
        return np.concatenate([weights @ self.dense, weights @ self.levels], axis=-1)

    def gram(self, weights: Floats) -> Any:
        """Sparse."""
        weighted = self.levels.T.multiply(weights).tocsr()
        across = np.array([weighted @ column for column in self.dense.T])
        within = np.array([(weights * column) @ self.dense for column in self.dense.T])
        blocks = [[within, across], [across.T, weighted @ self.levels]]
        return sparse.block_array(
            [list(map(sparse.csr_array, row)) for row in blocks], format="csr"
        )

    def solver(self, weights: Floats, penalties: Floats) -> Callable[[Floats], Floats]:
        """Applies the inverse of the penalised Gram matrix, by conjugate gradients."""
        gram, p = self.gram(weights) + sparse.diags_array(penalties), self.n_dense
        root, diagonal = whitener(gram[:p, :p].toarray()), gram.diagonal()[p:]

        def roughly(sums: Floats) -> Floats:
            return np.append(root @ (sums[:p] @ root), sums[p:] / diagonal)

        guess = LinearOperator(gram.shape, roughly, dtype=np.float64)
        return lambda sums: cg(gram, sums, rtol=_TOLERANCE, maxiter=_MOST_STEPS, M=guess)[0]


@dataclass(frozen=True, eq=False)
class MappedLevels:
    """Stands in for the dense product `matrix @ mapping`, in the few ways that a fit uses it."""

    matrix: LevelMatrix
    mapping: Any  # sparse

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.mapping.shape[1]

    def __len__(self) -> int:
        return len(self.matrix.dense)

    def __getitem__(self, rows: slice) -> MappedLevels:
        if (rows.start, rows.stop) == (0, len(self)):
            return self
        some = LevelMatrix(self.matrix.dense[rows], self.matrix.levels[rows])
        return MappedLevels(some, self.mapping)

    def __matmul__(self, slopes: Floats) -> Floats:
        return self.matrix.times(self.mapping @ slopes)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Any:
        """`weights @ self`."""
        if ufunc is not np.matmul or inputs[1] is not self:
            return NotImplemented
        return self.matrix.sums(inputs[0]) @ self.mapping

    def exactly_times(self, slopes: Floats) -> Floats:
        """Column by column, which unlike BLAS gives equal rows equal results to the last bit."""
        coefficients = self.mapping @ slopes
        index = self.matrix.level_part(coefficients)
        for column, coefficient in zip(self.matrix.dense.T, coefficients, strict=False):
            index += column * coefficient
        return index

    def gram(self, weights: Floats, origin: Floats | None = None) -> Floats:
        """About an `origin`, which needs the first dense column to be an intercept."""
        mapping = self.mapping
        if origin is not None:
            shift = sparse.csr_array(origin[None])
            shift.resize(mapping.shape)
            mapping = mapping - shift
        return mapping.T @ (self.matrix.gram(weights).toarray() @ mapping)  # type: ignore[no-any-return]
