"""Records: rows that agree in arm, stratum and covariates, collapsed to one with a count."""

from itertools import pairwise

import numpy as np

from nnmatch.neighbors.metric import Metric
from nnmatch.neighbors.points import Points
from nnmatch.support.arrays import Floats, Ints

COUNT, ARM, STRATUM = range(3)  # the rows of a table of records
VALUES = slice(3, None)
_ARM_BITS = np.uint64(8)


def collapsed(table: Floats, height: int) -> tuple[Floats, Ints]:
    """The distinct records, arm by arm, and where each one went. Rows past `height` are added up.

    The order depends on the records alone, so a task that is run again numbers them as before.
    """
    code = np.zeros(table.shape[1], np.uint64)
    for row in table[ARM:height]:
        code ^= (row + 0.0).view(np.uint64)
        for _ in range(2):
            code ^= code >> np.uint64(32)
            code *= np.uint64(0x9E3779B97F4A7C15)
    order = np.argsort(code >> _ARM_BITS | table[ARM].astype(np.uint64) << (64 - _ARM_BITS))
    table = table.take(order, axis=1)

    is_new, places = np.ones(len(order), bool), np.empty(len(order), np.int32)
    is_new[1:] = (table[ARM:height, 1:] != table[ARM:height, :-1]).any(axis=0)
    places[order] = np.cumsum(is_new) - 1
    if is_new.all():
        return table, places
    starts, added = np.flatnonzero(is_new), [COUNT, *range(height, len(table))]
    merged = table.take(starts, axis=1)
    merged[added] = np.add.reduceat(table[added], starts, axis=1)
    return merged, places


def spans(table: Floats, n_arms: int) -> list[slice]:
    """Where each arm lies in a collapsed table."""
    return [slice(*ends) for ends in pairwise(table[ARM].searchsorted(range(n_arms + 1)).tolist())]


def points(table: Floats, metric: Metric) -> Points:
    values = table[VALUES][: len(metric.center)]
    return metric.points(values.T, table[STRATUM].astype(np.int64))
