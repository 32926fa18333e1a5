"""Covariates as a matrix of numbers: a column per level of each category."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nnmatch.inputs.columns import check_category, refuse_times_beside_numbers
from nnmatch.inputs.fields import Field, Fields, label_order
from nnmatch.inputs.gaps import unfilled_error
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.spelling import brief, some

MAX_COLUMNS = 2000
MAX_CELLS, MAX_LEVEL_CELLS = 10**9, 10**8  # rows times columns, and times those of levels
MISSING_LEVEL = "(missing)"


@dataclass(frozen=True)
class Column:
    name: Hashable
    levels: tuple[Any, ...] | None = None  # None for numbers
    fill: float | None = None  # replaces missing numbers, which then get a flag column

    @property
    def encoded_levels(self) -> tuple[Any, ...]:
        """Two levels need one 0/1 column; more get a column each, so no level is special."""
        assert self.levels is not None
        return self.levels[-1:] if len(self.levels) <= 2 else self.levels

    @cached_property
    def labels(self) -> list[str]:
        if self.levels is not None:
            return [f"{self.name}: {level}" for level in self.encoded_levels]
        flag = [] if self.fill is None else [f"{self.name}: {MISSING_LEVEL}"]
        return [str(self.name), *flag]

    def codes(self, field: Field, table: str = "data") -> Ints:
        """Each row's position among the `levels`."""
        assert self.levels is not None
        if MISSING_LEVEL not in self.levels and field.gaps.any():
            raise unfilled_error(self.name, table, int(field.gaps.sum()), 0)
        codes, labels = field.levels
        slots = {level: slot for slot, level in enumerate(self.levels)}
        if unseen := [label for label in labels if label not in slots]:
            raise ValueError(
                f"Column {brief(self.name)} of {table} has {some(unseen)}, which the fit did not "
                f"see (it saw {some(self.levels)}); recode or leave out those rows."
            )
        last = len(self.levels) - 1
        return np.array([*(slots[label] for label in labels), last], np.int32).take(codes)


@dataclass(frozen=True)
class Encoding:
    """Learned from one table, and applied to it or to any other with the same columns."""

    columns: tuple[Column, ...]

    @classmethod
    def learn(
        cls, samples: list[Fields], categorical: Collection[Hashable] = (), fill: bool = False
    ) -> Encoding:
        """The first sample decides each column's kind, and all of them a category's levels.

        With `fill`, a gap becomes a level of its own, or the column's mean and a flag.
        """
        return cls.unlimited(samples, categorical, fill).within_limit(
            sum(each.n_rows for each in samples)
        )

    @classmethod
    def unlimited(
        cls, samples: list[Fields], categorical: Collection[Hashable], fill: bool
    ) -> Encoding:
        columns = (
            _learn([sample[name] for sample in samples], name in categorical, fill)
            for name in samples[0].by_name
        )
        return cls(tuple(columns))

    def fits(self, n_rows: int) -> bool:
        """Whether its levels can be written out as columns."""
        n_cells = n_rows * int(self.is_level.sum())
        return len(self.labels) <= MAX_COLUMNS and n_cells <= MAX_LEVEL_CELLS

    def within_limit(self, n_rows: int = 0) -> Encoding:
        if len(self.labels) > MAX_COLUMNS:
            raise ValueError(
                f"The covariates expand to {len(self.labels):,} columns and the limit is "
                f"{MAX_COLUMNS:,}; use fewer, or group the levels of large categories."
            )
        if n_rows * len(self.labels) > MAX_CELLS:
            raise ValueError(
                f"The covariates make {n_rows:,} rows by {len(self.labels):,} columns, and the "
                f"limit in memory is {MAX_CELLS:,} numbers; use fewer columns or rows, group the "
                "levels of large categories, or run on a Dask cluster."
            )
        return self

    @cached_property
    def labels(self) -> list[str]:
        return [label for column in self.columns for label in column.labels]

    @cached_property
    def source(self) -> Ints:
        """Per encoded column: the position of the input column that it came from."""
        return np.repeat(np.arange(len(self.columns)), [len(c.labels) for c in self.columns])

    @cached_property
    def is_level(self) -> Bools:
        """Per encoded column: whether it is one of a category's three or more."""
        return np.array([len(c.levels or ()) > 2 for c in self.columns], bool)[self.source]

    def encode(self, fields: Fields, table: str = "data", out: Floats | None = None) -> Floats:
        """The matrix, in column-major order. Gaps that were not filled are an error."""
        values = np.empty((fields.n_rows, len(self.labels)), order="F") if out is None else out
        first = 0
        for column in self.columns:
            write = _write_numbers if column.levels is None else _write_levels
            write(column, fields[column.name], values.T[first : first + len(column.labels)], table)
            first += len(column.labels)
        if not np.isfinite(values).all():
            _refuse_unfilled(self, values, table)
        return values


def _learn(samples: list[Field], declared: bool, fill: bool) -> Column:
    refuse_times_beside_numbers(samples)
    field = samples[0]
    has_gaps = fill and any(sample.gaps.any() for sample in samples)
    if field.holds_numbers and not declared:
        if not has_gaps:
            return Column(field.name)
        present = field.numbers[~field.gaps]
        return Column(field.name, fill=present.mean() if len(present) else 0.0)
    labels = field.levels[1]
    if len(samples) > 1:
        pooled = np.fromiter({label: 0 for sample in samples for label in sample.levels[1]}, object)
        labels = pooled[label_order(pooled)].tolist()
    check_category(field.name, labels, sum(map(len, samples)), declared or field.is_categorical)
    return Column(field.name, levels=(*labels, MISSING_LEVEL) if has_gaps else tuple(labels))


def _write_numbers(column: Column, field: Field, out: Floats, table: str) -> None:
    if not field.holds_numbers:
        raise ValueError(
            f"Column {brief(column.name)} of {table} is not numeric, as it is in the other table; "
            "give it one type in both."
        )
    out[0] = field.numbers
    if column.fill is not None:
        out[0, field.gaps], out[1] = column.fill, field.gaps


def _write_levels(column: Column, field: Field, out: Floats, table: str) -> None:
    slots = np.arange(len(column.levels or ()), dtype=np.int32)[-len(out) :]
    out[:] = column.codes(field, table) == slots[:, None]


def _refuse_unfilled(encoding: Encoding, values: Floats, table: str) -> None:
    at = int(np.isfinite(values).all(axis=0).argmin())
    missing, infinite = (int(test(values[:, at]).sum()) for test in (np.isnan, np.isinf))
    raise unfilled_error(encoding.columns[encoding.source[at]].name, table, missing, infinite)
