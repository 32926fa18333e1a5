"""An order of rows and columns that depends on the data alone.

Seeded choices (folds, subsamples, ties between splits) are made in this order, so shuffling rows
or columns, changing units or relabelling categories cannot change them.
"""

from dataclasses import dataclass

import numpy as np

from nnmatch.support.arrays import Bools, Floats, Ints, blocks
from nnmatch.support.compiler import kernel, step
from nnmatch.support.ordering import ascending
from nnmatch.support.runtime import Runtime


@dataclass(frozen=True)
class Arrangement:
    """The columns' canonical order, and the signs that give each its canonical direction."""

    columns: Ints
    signs: Floats

    def __call__(self, values: Floats) -> Floats:
        """A column-major copy."""
        arranged: Floats = np.ascontiguousarray(values.T[self.columns])
        arranged *= self.signs[:, None]
        return arranged.T


def canonical_order(
    values: Floats, arm: Ints, runtime: Runtime, *extra: Floats
) -> tuple[Ints, Arrangement]:
    """The rows in a seeded random order, and the columns' arrangement.

    `extra` columns, such as the outcome, order the rows that are equal otherwise.
    """
    (n, p), keys = values.shape, arm.astype(np.uint64)
    groups = [values.T[some] for some in blocks(p, n)] + [column[None] for column in extra]
    ranks = np.empty((p + len(extra), n), np.int32)
    outs = np.split(ranks, np.cumsum([len(group) for group in groups])[:-1])
    runtime.map(lambda pair: _rank(*pair), zip(groups, outs, strict=True), size=values.size)
    # The first pass cannot tell a row from its mirror image, but its keys orient the columns.
    leanings = np.empty(len(ranks), np.int64)
    for signed in (False, True):
        _lean(ranks, keys, leanings)
        _mix(ranks, leanings, signed, keys)
    _lean(ranks, keys, leanings)
    columns = np.argsort(np.abs(leanings[:p]), kind="stable")
    rows = np.argsort(keys)
    np.random.default_rng(runtime.random_state).shuffle(rows)  # which spreads duplicates out
    return rows, Arrangement(columns, np.where(leanings[columns] < 0, -1.0, 1.0))


def _rank(columns: Floats, ranks: Ints) -> None:
    _centred_ranks(*ascending(columns), ranks)


@kernel
def _centred_ranks(order: Ints, rises: Bools, ranks: Ints) -> None:
    """Rows below minus rows above: reversing a column only changes their sign."""
    p, n = order.shape
    for j in range(p):
        start = 0
        for end in range(1, n + 1):
            if end == n or rises[j, end]:
                for i in range(start, end):
                    ranks[j, order[j, i]] = start + end - n
                start = end


@kernel
def _lean(ranks: Ints, keys: Ints, leanings: Ints) -> None:
    """A fingerprint of each column, whose sign turns with the column's."""
    for j in range(len(ranks)):
        total = 0
        for i in range(len(keys)):
            total += np.int64(np.int32(keys[i] & np.uint64(0xFFF))) * ranks[j, i]
        leanings[j] = total


@kernel
def _mix(ranks: Ints, leanings: Ints, signed: bool, keys: Ints) -> None:
    """Add a hash of each cell to its row's key. The fingerprint ties a rank to its column."""
    for i in range(len(keys)):
        keys[i] = _scramble(keys[i])
    for j in range(len(ranks)):
        sign, salt = -1 if leanings[j] < 0 else 1, _scramble(np.uint64(abs(leanings[j])))
        for i in range(len(keys)):
            keys[i] += _scramble(
                salt + np.uint64(sign * ranks[j, i] if signed else abs(ranks[j, i]))
            )


@step
def _scramble(key: np.uint64) -> np.uint64:
    for _ in range(2):
        key = (key + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(31)
    return key
