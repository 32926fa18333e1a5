"""Weighted cross-products of a long matrix's columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime

_WIDE = 48  # columns from which it pays to leave out the rows without weight


def gram_matrix(
    basis: Floats, weights: Floats, runtime: Runtime, origin: Floats | None = None
) -> Floats:
    """The sum over rows of the weight times the outer product of (row - origin) with itself."""
    if not isinstance(basis, np.ndarray):
        return basis.gram(weights, origin)
    basis = np.asfortranarray(basis)
    parts = runtime.totals(
        lambda rows: [part_of_gram(basis, rows, weights[rows], origin)], *basis.shape
    )
    return parts[0]  # type: ignore[no-any-return]


def covariance(basis: Floats, weights: Floats, runtime: Runtime) -> Floats:
    """Of the columns after the first, which is an intercept."""
    moments = gram_matrix(basis, weights, runtime) / weights.sum()
    return moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])


def totals_over(
    basis: Floats, function: Callable[[slice], Sequence[Any]], runtime: Runtime
) -> Sequence[Any]:
    """Sums over blocks of rows. Levels that are kept as codes are added up all at once."""
    if isinstance(basis, np.ndarray):
        return runtime.totals(function, *basis.shape)
    return function(slice(0, len(basis)))


def part_of_gram(
    basis: Floats, rows: slice, weights: Floats, origin: Floats | None = None
) -> Floats:
    """For some rows of a column-major basis, and their weights."""
    if not isinstance(basis, np.ndarray):
        return basis[rows].gram(weights, origin)
    columns = basis[rows].T
    if basis.shape[1] > _WIDE and not weights.all():
        columns, weights = columns.compress(weights > 0, axis=1), weights[weights > 0]
    scaled = (columns if origin is None else columns - origin[:, None]) * np.sqrt(weights)
    return scaled @ scaled.T
