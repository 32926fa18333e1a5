"""Array types, and the arithmetic that several layers share."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

COLLINEAR = 1e-12  # an eigenvalue this far below the largest is rounding error
_CACHED_NUMBERS = 60_000


def blocks(length: int, width: int, least: int = 1) -> list[slice]:
    """Slices of a long axis, each of which stays in cache with `width` numbers per item."""
    return even_slices(length, min(-(-length * width // _CACHED_NUMBERS), length // least))


def even_slices(length: int, count: int) -> list[slice]:
    if count <= 1:
        return [slice(0, length)]
    return [slice(*ends) for ends in pairwise(length * k // count for k in range(count + 1))]


def expand_ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """For every member of the ranges [start, start + count): its range, and the member."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(counts) + counts)[owner]


def take_rows(values: Floats, rows: Bools | Ints) -> Floats:
    """Some rows of a column-major matrix, in that layout."""
    return values.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T


def whitener(gram: Floats, least: float = COLLINEAR) -> Floats:
    """W with W' gram W = I, over the directions that are not collinear up to rounding."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > least * values.max(initial=0)
    matrix: Floats = vectors[:, kept] / np.sqrt(values[kept])
    return matrix


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size."""
    squares = float(weights @ weights)
    return float(weights.sum()) ** 2 / squares if squares else 0.0
