"""Weighted cross-products of a long matrix's columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnmatch.support.arrays import Floats
from nnmatch.support.compiler import summing_kernel
from nnmatch.support.runtime import Runtime

_NARROW = 48  # columns up to which BLAS spends its time on packing them
_TILE = 256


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
    return moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])  # type: ignore[no-any-return]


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
    p = basis.shape[1]
    origin = np.zeros(p) if origin is None else origin
    if p > _NARROW:
        used = np.flatnonzero(weights)
        scaled = (
            basis[rows].T[:, used if len(used) < len(weights) else slice(None)] - origin[:, None]
        )
        scaled *= np.sqrt(weights[used])
        return scaled @ scaled.T
    gram = np.zeros((p + 3, p + 3))
    _add_products(basis.T, rows.start, weights, origin, np.zeros((p + 4, _TILE)), gram)
    return gram[:p, :p]


@summing_kernel
def _add_products(
    columns: Floats, start: int, weights: Floats, origin: Floats, tile: Floats, gram: Floats
) -> None:
    """Two columns meet four at a time, so `tile` and `gram` have spare rows."""
    p = len(columns)
    for first in range(0, len(weights), _TILE):
        some, roots = weights[first : first + _TILE], tile[-1]
        for i in range(len(some)):
            roots[i] = np.sqrt(some[i])
        for j in range(p):
            values = columns[j, start + first :]
            for i in range(len(some)):
                tile[j, i] = roots[i] * (values[i] - origin[j])
        for j in range(0, p, 2):
            x, y = tile[j], tile[j + 1]
            for k in range(0, j + 2, 4):
                a, b, c, d = tile[k], tile[k + 1], tile[k + 2], tile[k + 3]
                xa = xb = xc = xd = ya = yb = yc = yd = 0.0
                for i in range(len(some)):
                    xa += x[i] * a[i]
                    xb += x[i] * b[i]
                    xc += x[i] * c[i]
                    xd += x[i] * d[i]
                    ya += y[i] * a[i]
                    yb += y[i] * b[i]
                    yc += y[i] * c[i]
                    yd += y[i] * d[i]
                for at, (of_x, of_y) in enumerate(((xa, ya), (xb, yb), (xc, yc), (xd, yd))):
                    gram[j, k + at] += of_x
                    gram[j + 1, k + at] += of_y
    for j in range(p):
        for k in range(j):
            gram[k, j] = gram[j, k]
