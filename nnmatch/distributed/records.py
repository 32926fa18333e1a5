"""Records: rows that agree in arm, stratum and covariates, collapsed to one with a count.

Every estimator here is linear in the outcome and its variance quadratic, so a record needs only
its outcomes' mean and their sum of squares about it.
"""

import numpy as np

from nnmatch.neighbors.metric import Metric
from nnmatch.neighbors.points import Points
from nnmatch.support.arrays import Bools, Floats, Ints

# The rows of a table of records. A TAG other than 0 names a row that a model was trained on.
COUNT, MEAN, SQUARES, TAG, ARM, STRATUM = range(6)
VALUES = slice(6, None)
_KEY = slice(TAG, None)


def in_order(table: Floats) -> tuple[Floats, Ints]:
    """Controls first and equal records side by side, and the order that puts them so.

    It depends on the records alone, so a task that is run again numbers them as it did before.
    """
    code = np.zeros(table.shape[1], np.uint64)
    for row in table[_KEY]:
        code ^= (row + 0.0).view(np.uint64)
        for _ in range(2):
            code ^= code >> np.uint64(32)
            code *= np.uint64(0x9E3779B97F4A7C15)
    order = np.argsort(code >> np.uint64(1) | table[ARM].astype(np.uint64) << np.uint64(63))
    return table.take(order, axis=1), order


def collapse(table: Floats) -> tuple[Floats, Ints]:
    """Merge runs of equal records. Also returns where each one went."""
    is_new = np.ones(table.shape[1], bool)
    is_new[1:] = (table[_KEY, 1:] != table[_KEY, :-1]).any(axis=0)
    group, starts = np.cumsum(is_new) - 1, np.flatnonzero(is_new)
    if is_new.all():
        return table, group
    merged = table.take(starts, axis=1)
    merged[COUNT] = np.add.reduceat(table[COUNT], starts)
    offsets = table[MEAN] - merged[MEAN, group]
    merged[MEAN] += np.add.reduceat(table[COUNT] * offsets, starts) / merged[COUNT]
    between = table[COUNT] * (table[MEAN] - merged[MEAN, group]) ** 2
    merged[SQUARES] = np.add.reduceat(table[SQUARES] + between, starts)
    return merged, group


def in_arms(table: Floats) -> Bools:
    """By arm, by record."""
    return np.array([table[ARM] == 0, table[ARM] == 1])


def spans(table: Floats) -> tuple[slice, slice]:
    """Where each arm lies in a table that is `in_order`."""
    edge = int(table[ARM].searchsorted(1))
    return slice(0, edge), slice(edge, table.shape[1])


def points(table: Floats, metric: Metric) -> Points:
    return metric.points(table[VALUES].T, table[STRATUM].astype(np.int64))
