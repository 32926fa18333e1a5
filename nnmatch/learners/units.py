"""Finding rows that got their label together, such as a person's visits or a village's people.

Folds must keep such a unit whole. Otherwise a flexible model recognises it by its values, and that
passes for a difference between the arms or samples. Rows come in a random order.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from nnmatch.learners.folds import equal_rows, first_of_each_arm
from nnmatch.support.arrays import Floats, Ints, take_rows

_FIRST_LOOK, _EXAMINED_ROWS = 200, 2000  # of each sample
_TELLING = 10  # times as many equal pairs within the samples as those across them would predict
_SHARPER = 1.3  # what a further column must do to that excess
_LARGEST_SHARE = 0.1  # of a sample's rows; a larger group is a region, and not a unit


class Units(NamedTuple):
    columns: list[int]  # which show them
    of_row: Ints


def assigned_together(values: Floats, label: Ints) -> Units | None:
    """Units that a single column shows.

    Its values then repeat, each in one arm, and the arms alternate along it (unlike at a cut-off).
    """
    # The first rows rule out a column that has no repeats, or has a value in both arms.
    control, treated = (values[np.flatnonzero(label == arm)[:_FIRST_LOOK]] for arm in (0, 1))
    both = np.vstack([control, treated])
    repeats, within = (_repeats(both), _repeats(control) + _repeats(treated))
    for column in np.flatnonzero((repeats == within) & (repeats > 0)).tolist():
        distinct, cluster = np.unique(values[:, column], return_inverse=True)
        if 2 * len(distinct) <= len(values):
            share = np.bincount(cluster, label) / np.bincount(cluster)
            if np.isin(share, (0, 1)).all() and np.count_nonzero(np.diff(share)) >= 4:
                return Units([column], cluster)
    return None


def repeated_units(values: Floats, label: Ints) -> Units | None:
    """Units whose values in some columns repeat within the samples, but seldom across them.

    Discrete data repeat too, but in both samples.
    """
    rows = first_of_each_arm(np.arange(len(label)), label, _EXAMINED_ROWS)
    some, side = take_rows(values, rows), label[rows]
    codes = {j: pd.factorize(some[:, j])[0] for j in np.flatnonzero(_repeats(some)).tolist()}
    for columns in (_lasting(codes, side), list(codes)):
        if not columns or _excess(key := equal_rows(some[:, columns]), side) < _TELLING:
            continue
        largest = (_counts(key, side).max(axis=1) / np.bincount(side)).max()
        # As many groups as columns would be the levels of a category.
        if largest <= _LARGEST_SHARE and key.max() > len(columns):
            return Units(columns, equal_rows(values[:, columns]))
    return None


def design_effect(scores: Floats, label: Ints, unit: Ints) -> float:
    """How many times the variance of the scores' sum exceeds that of independent rows."""
    centred = scores - (np.bincount(label, scores) / np.bincount(label))[label]
    by_unit = np.bincount(unit, centred)
    return max(float(by_unit @ by_unit / (centred @ centred or 1)), 1.0)


def _lasting(codes: Mapping[int, Ints], side: Ints) -> list[int]:
    """Just enough columns to show the units. One that changes within a unit sharpens nothing."""
    columns, sharpest = [], 0.0
    key: Ints = np.zeros(len(side), np.int64)
    for j in sorted(codes, key=lambda j: -_excess(codes[j], side)):
        finer = pd.factorize(key * len(side) + codes[j])[0]
        if (excess := _excess(finer, side) - 1) > _SHARPER * sharpest:
            columns.append(j)
            key, sharpest = finer, excess
        if sharpest >= _TELLING:
            break
    return columns


def _repeats(values: Floats) -> Ints:
    ordered = np.sort(values, axis=0)
    return (ordered[1:] == ordered[:-1]).sum(axis=0)  # type: ignore[no-any-return]


def _counts(key: Ints, side: Ints) -> Ints:
    """Rows by sample, by key."""
    return np.bincount(key * 2 + side, minlength=2 * key.max() + 2).reshape(-1, 2).T


def _excess(key: Ints, side: Ints) -> float:
    """Pairs with equal keys within a sample, over the number that pairs across them predict."""
    counts = _counts(key, side)
    sizes = counts.sum(axis=1)
    chance = counts[0] @ counts[1] / sizes.prod()
    within, possible = np.vecdot(counts, counts - 1).sum() / 2, sizes @ (sizes - 1) / 2
    return float(within / (chance * possible + 1))
