"""Published margins of a population, checked against each other and against a sample."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.inputs.columns import measurements
from nnmatch.inputs.fields import Field
from nnmatch.inputs.tables import require_columns
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.errors import FitError
from nnmatch.support.spelling import brief, option, some

_COUNTS_AGREE = 0.002  # published counts are rounded


@dataclass(frozen=True)
class Margin:
    """A mean, or the shares of some levels. Each row of the sample has a code."""

    name: Hashable
    codes: Ints
    wanted: Floats  # the mean alone, or a share for each level
    levels: list[Any] | None = None
    numbers: Floats | None = None  # for a mean: the value behind each code
    count: float | None = None  # of the population, if the margin gave it

    def columns(self, rows: Ints) -> Floats:
        """What has `wanted` for its mean, as (columns, rows)."""
        if self.numbers is not None:
            return self.numbers[self.codes[rows]][None]
        return np.asarray(self.codes[rows] == np.arange(len(self.wanted))[:, None], np.float64)

    def means(self, weights: Floats) -> Floats:
        if self.numbers is not None:
            return np.array([self.numbers[self.codes] @ weights / weights.sum()])
        return np.asarray(np.bincount(self.codes, weights, len(self.wanted)) / weights.sum())


def read_margins(data: pd.DataFrame, margins: Any, weights: Floats) -> list[Margin]:
    """`weights` are the starting ones: a row without any cannot stand for its level."""
    if not isinstance(margins, Mapping) or not margins:
        raise ValueError(
            f"{option('margins')} must give each column its mean or the shares of its levels, as "
            "in {'sex': {'f': 0.51, 'm': 0.49}, 'age': 47.2}."
        )
    found = []
    for name, given in margins.items():
        is_crossed = isinstance(name, tuple) and name not in data.columns
        names = list(name) if is_crossed else [name]
        require_columns(data.columns, option("margins"), names)
        if isinstance(given, Mapping | pd.Series):
            found.append(_shares(name, data[names], dict(given.items()), is_crossed, weights))
        elif isinstance(given, Real) and np.isfinite(float(given)) and not is_crossed:
            found.append(_mean(data[names].iloc[:, 0], float(given), weights))
        else:
            raise ValueError(
                f"The margin of {brief(name)} is {brief(given)}; give one number for a column's "
                "mean, or a share for each level."
            )
    return found


def population_size(margins: list[Margin]) -> float | None:
    counts = {margin.name: margin.count for margin in margins if margin.count is not None}
    if not counts:
        return None
    if max(counts.values()) > min(counts.values()) * (1 + _COUNTS_AGREE):
        listed = "; ".join(f"{brief(name)} adds up to {n:,.10g}" for name, n in counts.items())
        raise ValueError(
            f"The margins disagree on the size of the population: {listed}. Correct them, or "
            "give shares."
        )
    return float(np.mean(list(counts.values())))


def _mean(column: pd.Series, mean: float, weights: Floats) -> Margin:
    values, name = measurements(Field(column), "margin"), brief(column.name)
    if gaps := np.count_nonzero(~np.isfinite(values)):
        raise ValueError(
            f"Column {name} is missing or infinite in {gaps:,} rows; fill those in or drop them."
        )
    low, high = values[weights > 0].min(), values[weights > 0].max()
    if not (low < mean < high or low == mean == high):
        raise FitError(
            f"The margin of {name} cannot be met: its mean is to be {mean:g}, and the sample's "
            f"values run from {low:g} to {high:g}. Give a mean, not a total, in the column's units."
        )
    codes, numbers = pd.factorize(values)
    return Margin(column.name, codes, np.array([mean]), numbers=numbers)


def _shares(
    name: Hashable, columns: pd.DataFrame, given: dict[Any, Any], is_crossed: bool, weights: Floats
) -> Margin:
    sizes = np.array([size if isinstance(size, Real) else np.nan for size in given.values()], float)
    if not (np.isfinite(sizes).all() and (sizes >= 0).all() and sizes.any()):
        raise ValueError(
            f"The margin of {brief(name)} has {some(given.values())}; give shares or counts from 0."
        )
    levels = list(given)
    codes = _level_codes(name, columns, levels, is_crossed)
    is_empty = (np.bincount(codes, weights, len(levels)) == 0) & (sizes > 0)
    if empty := [levels[at] for at in np.flatnonzero(is_empty)]:
        raise FitError(
            f"The margin of {brief(name)} cannot be met: the sample has no rows with "
            f"{some(empty)}. Merge such a level with another, in the margin and in the sample."
        )
    return Margin(name, codes, sizes / sizes.sum(), levels, count=_count(name, sizes, len(codes)))


def _level_codes(name: Hashable, columns: pd.DataFrame, levels: list[Any], crossed: bool) -> Ints:
    """Each row's place among the levels. A gap is the level None, if the margin lists it."""
    by_column = [Field(columns[column]).levels for column in columns]
    cells, first = combinations([codes + 1 for codes, _ in by_column])
    places = {level: place for place, level in enumerate(levels)}
    found = [
        tuple(None if codes[row] < 0 else labels[codes[row]] for codes, labels in by_column)
        for row in first
    ]
    keys = found if crossed else [key for (key,) in found]
    if unlisted := [key for key in keys if key not in places]:
        has_gaps = any(None in key for key in found if (key if crossed else key[0]) not in places)
        raise ValueError(
            f"The margin of {brief(name)} gives no share for {some(unlisted)}, which the sample "
            f"has; it lists {some(levels)}. Give every level a share, or recode those rows."
            + (" None stands for a missing value." if has_gaps else "")
        )
    return np.array([places[key] for key in keys])[cells]


def combinations(codes: list[Ints]) -> tuple[Ints, Ints]:
    """A code for each row's combination of these codes from 0, and a row that has each."""
    cells = np.zeros(len(codes[0]), np.int64)
    for column in codes:
        if cells.max() >= 2**31:  # the next product could overflow
            cells = pd.factorize(cells)[0]
        cells = cells * (int(column.max()) + 1) + column
    cells = pd.factorize(cells)[0]
    examples = np.empty(cells.max() + 1, np.int64)
    examples[cells] = np.arange(len(cells))
    return cells, examples


def _count(name: Hashable, sizes: Floats, n_rows: int) -> float | None:
    """The total of counts, or None for shares or percentages that add up but for rounding."""
    total = float(sizes.sum())
    for shares in (sizes, sizes / 100):
        is_coarse = np.allclose(shares, shares.round(2), rtol=0, atol=1e-12)
        rounding = min(len(sizes) * (0.005 if is_coarse else 0.0005), 0.025)
        if abs(shares.sum() - 1) < rounding - 1e-12:
            return None
    if sizes.max() <= 1 and not (sizes == 1).all():
        raise ValueError(
            f"The shares in the margin of {brief(name)} add up to {total:.6g}, not 1; correct "
            "them, or add the level that is left out."
        )
    if abs(total - 100) < 15 and total < n_rows:  # no population is smaller than its sample
        raise ValueError(
            f"The percentages in the margin of {brief(name)} add up to {total:.6g}, not 100; "
            "correct them or, if they are counts in thousands or millions, write them in full."
        )
    return total
