"""Finding rows that are copies of one unit, as stacked imputations and faulty joins leave them.

Counted as independent, they would shrink the interval. Discrete data also repeat, but by chance.
"""

import numpy as np
import pandas as pd

from nnmatch.inputs.sample import Groups, Sample
from nnmatch.support.arrays import Floats, Ints

_FEWEST_UNITS = 20
_BEYOND_CHANCE = 10  # times as many equal pairs as chance gives
_COPIED_SHARE = 0.1  # of the rows; fewer hardly move the interval
_COMMON_SHARE = 0.01  # an outcome in more rows, such as 0 or a top code, shows nothing
_MOST_COPIES = 100


def copied_rows(sample: Sample, outcome: Floats) -> Groups | None:
    """Each row's unit, if units repeat. `outcome` is NaN where it is missing."""
    if not _repeats(outcome):
        return None
    arm = sample.arms.codes * sample.strata.count + sample.strata.codes
    columns = sample.covariates.values.T
    units = _stacked(_refined(arm, outcome), columns)
    if units is None:
        units = _repeated(arm, outcome, columns)
    return None if units is None else Groups(units, int(units.max()) + 1)


def _repeats(values: Floats) -> bool:
    """Whether enough values occur twice; a sort tells this far sooner than grouping does."""
    ordered = np.sort(values)
    return bool(
        np.count_nonzero(ordered[1:] == ordered[:-1]) >= max(_COPIED_SHARE * len(values), 10)
    )


def _stacked(key: Ints, columns: Floats) -> Ints | None:
    """Whole tables on top of each other. The copies may differ in the columns that were imputed."""
    imputed = []
    for column in columns:
        if _copies(key) == 1:
            return None
        if _repeats(column) and _copies(finer := _refined(key, column)) > 1:
            key = finer
        else:
            imputed.append(column)
    n_copies, sizes = _copies(key), np.bincount(key)
    if n_copies == 1 or np.count_nonzero(sizes == n_copies) < _FEWEST_UNITS:
        return None
    units = np.empty(len(key), np.int64)
    units[np.lexsort([*imputed, key])] = np.arange(len(key)) // n_copies
    return units


def _copies(key: Ints) -> int:
    return int(np.gcd.reduce(np.bincount(key)))


def _repeated(arm: Ints, outcome: Floats, columns: Floats) -> Ints | None:
    """Some rows more than once, where rare values of the outcome show it."""
    value, distinct = pd.factorize(outcome, use_na_sentinel=False)
    if len(distinct) < _FEWEST_UNITS:
        return None
    most = min(max(_COMMON_SHARE * len(outcome), 10), _MOST_COPIES)
    rare = np.flatnonzero((np.bincount(value)[value] <= most) & ~np.isnan(outcome))
    if len(rare) < _FEWEST_UNITS or not all(map(_repeats, columns)):
        return None
    cell = arm
    for column in columns:
        cell = _refined(cell, column)
        if len(cell) - cell.max() <= _COPIED_SHARE * len(cell):
            return None
    units = _refined(cell, outcome)
    n_copied = len(rare) - len(np.unique(units[rare]))
    if n_copied < max(_COPIED_SHARE * len(outcome), 10):
        return None
    # Chance is the larger of what independence gives, and what the near misses suggest.
    if_independent = _pairs(cell[rare]) * _pairs(_refined(arm, outcome)[rare]) / _pairs(arm[rare])
    near_misses = _near_misses(cell[rare], outcome[rare])
    is_beyond_chance = _pairs(units[rare]) > _BEYOND_CHANCE * max(if_independent, near_misses / 2)
    return units if is_beyond_chance else None


def _near_misses(cell: Ints, outcome: Floats) -> int:
    """Pairs in one cell whose outcomes differ by the smallest step that the data show."""
    step = np.diff(np.unique(outcome)).min(initial=np.inf)
    counts = pd.DataFrame({"cell": cell, "y": outcome}).groupby(["cell", "y"]).size()
    cells, values = (counts.index.get_level_values(level).to_numpy() for level in (0, 1))
    is_near = (np.diff(cells) == 0) & (np.diff(values) < 1.5 * step)
    sizes = counts.to_numpy()
    return int((sizes[:-1] * sizes[1:])[is_near].sum())


def _refined(key: Ints, column: Floats) -> Ints:
    """Numbers from 0 for the rows that agree on both."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return pd.factorize(key * len(values) + codes)[0]


def _pairs(key: Ints) -> float:
    sizes = np.bincount(key).astype(np.float64)
    return float(sizes @ (sizes - 1) / 2)
