"""The order of a column's rows.

Each value's leading bits and its row number share one integer, so that a plain sort orders both.
This is kept for speed: with `argsort`, a long table's `balance` takes about twice as long.
"""

import numpy as np

from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.compiler import kernel


def ascending(columns: Floats) -> tuple[Ints, Bools]:
    """By column: its rows in rising order, and which of them start a new value."""
    columns, row_bits = np.ascontiguousarray(columns), columns.shape[1].bit_length()
    keys, rises = np.empty(columns.shape, np.uint64), np.empty(columns.shape, bool)
    _pack(columns, row_bits, keys)
    keys.sort()
    order = keys.view(np.int64)
    if not _unpack(columns, row_bits, order, rises):
        order = np.argsort(columns)
        ordered = np.take_along_axis(columns, order, axis=1)
        rises[:, 0], rises[:, 1:] = True, ordered[:, 1:] > ordered[:, :-1]
    return order, rises


@kernel
def _pack(columns: Floats, row_bits: int, keys: Ints) -> None:
    shift = np.uint64(row_bits)
    for j in range(len(columns)):
        for i in range(columns.shape[1]):
            bits = np.float64(columns[j, i] + 0.0).view(np.int64)  # which turns -0 into 0
            rising = np.uint64(bits ^ (bits >> 63 | -(2**63)))
            keys[j, i] = rising >> shift << shift | np.uint64(i)


@kernel
def _unpack(columns: Floats, row_bits: int, order: Ints, rises: Bools) -> bool:
    """Leave the row numbers, and order the rows whose leading bits agree. False if that is slow."""
    p, n = columns.shape
    for j in range(p):
        previous, start, moves = ~order[j, 0] >> row_bits, 0, 0
        for i in range(n):
            leading, row = order[j, i] >> row_bits, order[j, i] & ((1 << row_bits) - 1)
            order[j, i], rises[j, i] = row, True
            if leading != previous:
                previous, start = leading, i
                continue
            at, value = i, columns[j, row]
            while at > start and columns[j, order[j, at - 1]] > value:
                order[j, at], rises[j, at] = order[j, at - 1], rises[j, at - 1]
                at, moves = at - 1, moves + 1
            order[j, at], rises[j, at] = row, at == start or columns[j, order[j, at - 1]] < value
            if moves > n:
                return False
    return True
