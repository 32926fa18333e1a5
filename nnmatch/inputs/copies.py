"""Finding rows that are copies of one unit, as stacked imputations and faulty joins leave them.

Counted as independent, they would shrink the interval. Discrete data also repeat, but by chance.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from nnmatch.inputs.sample import Groups, Sample
from nnmatch.inputs.study import Study
from nnmatch.support.arrays import Floats, Ints

_FEWEST_UNITS = 20
_BEYOND_CHANCE = 10  # times as many equal pairs as chance gives
_COPIED_SHARE = 0.1  # of the rows; fewer hardly move the interval
_COMMON_SHARE = 0.01  # an outcome in more rows, such as 0 or a top code, shows nothing
_MOST_COPIES = 100
_WHOLE_SHARE = 0.9  # of stacked units; the others may have lost a copy
_COLUMNS_TRIED = 3


def copied_rows(study: Study, name: Hashable, outcome: Floats) -> Groups | None:
    """Each row's unit, if units repeat. `outcome` is NaN where it is missing.

    The first call for an outcome decides. Rows are dropped only later, which could hide the copies.
    """
    rows = study.rows
    if study.sample.is_on_cluster:
        return None
    if name not in rows.units:
        units = _units(study.sample, outcome)
        rows.units[name] = None if units is None else rows.on_input_rows(units, -1)
    if (known := rows.units[name]) is None:
        return None
    codes, distinct = pd.factorize(known[rows.positions])
    return Groups(codes, len(distinct)) if len(distinct) < len(codes) else None


def _units(sample: Sample, outcome: Floats) -> Ints | None:
    if not _repeats(outcome):
        return None
    arm = sample.arms.codes * sample.strata.count + sample.strata.codes
    plain, categories = sample.covariates.plain, sample.covariates.categories
    columns = [plain.values[:, at] for at in np.argsort(-plain.n_distinct, kind="stable")]
    columns += [each.codes.astype(np.float64) for each in categories]
    if columns and not _repeats(columns[0]):
        return None
    units = _stacked(_refined(arm, outcome), columns)
    return _repeated(arm, outcome, columns) if units is None else units


def _repeats(values: Floats) -> bool:
    """Whether enough values occur twice; a sort tells this far sooner than grouping does."""
    ordered = np.sort(values)
    return bool(
        np.count_nonzero(ordered[1:] == ordered[:-1]) >= max(_COPIED_SHARE * len(values), 10)
    )


def _stacked(key: Ints, columns: list[Floats]) -> Ints | None:
    """Whole tables on top of each other. The copies may differ in the columns that were imputed."""
    imputed: list[Floats] = []
    for column in columns:
        # A few groups, as a 0/1 outcome has, say nothing until some columns have refined them.
        if _copies(key) == 1 and (key.max() >= _FEWEST_UNITS or len(imputed) == _COLUMNS_TRIED):
            return None
        if _copies(finer := _refined(key, column)) > 1:
            key = finer
        else:
            imputed.append(column)
    n_copies, sizes = _copies(key), np.bincount(key)
    if n_copies == 1 or np.count_nonzero(sizes == n_copies) < _FEWEST_UNITS:
        return None
    # Units that agree by chance are told apart, in an order that the data alone decide.
    order, rank = np.lexsort([*imputed, key]), np.empty(len(key))
    rank[order] = np.arange(len(key)) - (np.cumsum(sizes) - sizes)[key[order]]
    return _refined(key, rank // n_copies)


def _copies(key: Ints) -> int:
    """The largest number of which nearly every group's size is a multiple."""
    groups_by_size = np.bincount(np.bincount(key))
    enough = _WHOLE_SHARE * groups_by_size.sum()
    counts = range(min(len(groups_by_size) - 1, _MOST_COPIES), 0, -1)
    return next(count for count in counts if groups_by_size[::count].sum() >= enough)


def _repeated(arm: Ints, outcome: Floats, columns: list[Floats]) -> Ints | None:
    """Some rows more than once, where rare values of the outcome show it."""
    value, distinct = pd.factorize(outcome, use_na_sentinel=False)
    if len(distinct) < _FEWEST_UNITS:
        return None
    most = min(max(_COMMON_SHARE * len(outcome), 10), _MOST_COPIES)
    is_telling = (np.bincount(value)[value] <= most) & ~np.isnan(outcome)
    for column in columns:
        is_telling &= outcome != column  # such as a score that has not changed since baseline
    rare = np.flatnonzero(is_telling)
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
    if not is_beyond_chance:
        return None
    # A group larger than any that the rare outcomes show is a common profile, and not one unit.
    is_common = np.bincount(units)[units] > np.bincount(units[rare]).max()
    return _refined(units, np.where(is_common, np.arange(len(units)), -1.0))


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
