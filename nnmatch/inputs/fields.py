"""What a column is: numbers, times or labels. Every kind of table and file is judged here."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import time, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from nnmatch.inputs.arrow import arrow_column
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.spelling import brief

_NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIME_KINDS = {"date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period"}
_SECONDS_A_DAY = 86_400


class CodedLabel(str):
    """A value label from Stata or SPSS, which remembers the code that it stands for."""

    code: Any

    @classmethod
    def of(cls, text: str, code: Any) -> CodedLabel:
        label = cls(text)
        label.code = code
        return label


class Field:
    """One column, converted at most once. Nulls, NaN and blank text are its gaps.

    A categorical column holds labels, whatever they look like. Dates, times and durations
    count as numbers, in days.
    """

    def __init__(self, column: pd.Series) -> None:
        if isinstance(column.dtype, pd.ArrowDtype):
            column = pd.Series(arrow_column(pa.array(column)).array, column.index, name=column.name)
        self.column, self.name, dtype = column, column.name, column.dtype
        self.is_categorical = isinstance(dtype, pd.CategoricalDtype)
        self._is_plain = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
        kind = "floating" if self._is_plain else _kind_of(column)
        self.is_time = kind in _TIME_KINDS
        self.holds_numbers = self.is_time or kind in _NUMERIC_KINDS

    def __len__(self) -> int:
        return len(self.column)

    @cached_property
    def numbers(self) -> Floats:
        """NaN in the gaps. This may be the table's own memory."""
        if self._is_plain:
            return np.asarray(self.column.values, np.float64)
        if self.is_time:
            return _days(self.column)
        return self.column.to_numpy(np.float64, na_value=np.nan)

    @cached_property
    def levels(self) -> tuple[Ints, list[Any]]:
        """Codes, with -1 in the gaps; and the labels that occur, in sorted or declared order."""
        codes, found = self._factorize()
        labels = found.tolist()
        comparable = (
            _days(pd.Series(found, dtype=found.dtype)) if self.is_time else np.asarray(found)
        )
        if self.holds_numbers:
            kept = np.flatnonzero(~np.isnan(np.asarray(comparable, np.float64)))
        else:
            kept = np.flatnonzero(
                [not isinstance(label, str) or label.strip() != "" for label in labels]
            )
        if self.is_categorical:
            kept = kept[np.bincount(codes + 1, minlength=len(labels) + 1)[1:][kept] > 0]
        else:
            kept = kept[label_order(comparable[kept])]
        recode = np.full(len(labels) + 1, -1)
        recode[kept] = np.arange(len(kept))
        return recode.take(codes), [labels[at] for at in kept.tolist()]

    @cached_property
    def gaps(self) -> Bools:
        return np.isnan(self.numbers) if self.holds_numbers else self.levels[0] < 0

    @property
    def infinite(self) -> Bools:
        return np.isinf(self.numbers) if self.holds_numbers else np.zeros(len(self), bool)

    @cached_property
    def is_complete(self) -> bool:
        """Whether no value is missing or infinite."""
        return bool(np.isfinite(self.numbers).all() if self.holds_numbers else not self.gaps.any())

    def _factorize(self) -> tuple[Ints, Any]:
        values: Any = self.column.values if self._is_plain else self.column.array
        if isinstance(values, pd.Categorical):
            return values.codes.astype(np.int64), values.categories
        try:
            return pd.factorize(values if self._is_plain else self.column)
        except (TypeError, NotImplementedError, pa.ArrowException) as error:
            raise ValueError(
                f"Column {brief(self.name)} holds lists or other nested values; "
                "give each row one number or label."
            ) from error


def _kind_of(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.ArrowDtype):
        return "unknown"  # pandas has no type for it
    if types.is_numeric_dtype(column.dtype) and not types.is_complex_dtype(column.dtype):
        return "floating"
    kind = types.infer_dtype(column)
    # Among objects, a gap of another type (NaT among numbers, NaN among dates) hides the kind.
    return types.infer_dtype(column.dropna()) if kind.startswith("mixed") else kind


def _days(times: pd.Series) -> Floats:
    """Dates count from the start of 1970, in UTC if they have a time zone."""
    if isinstance(times.dtype, pd.DatetimeTZDtype):
        times = times.dt.tz_convert(None)
    if times.dtype.kind in "mM":
        values = times.to_numpy()
        lengths = values - np.datetime64(0, "D") if times.dtype.kind == "M" else values
        return np.asarray(lengths / np.timedelta64(1, "D"), np.float64)
    codes, distinct = pd.factorize(times)
    seconds = np.array([*map(_seconds, distinct), np.nan])
    return np.asarray(seconds[codes] / _SECONDS_A_DAY)


def _seconds(moment: Any) -> float:
    if isinstance(moment, time):
        return 3600 * moment.hour + 60 * moment.minute + moment.second + moment.microsecond / 1e6
    if isinstance(moment, timedelta | np.timedelta64):
        return pd.Timedelta(moment).total_seconds()
    return pd.Timestamp(moment.start_time if isinstance(moment, pd.Period) else moment).timestamp()


def label_order(labels: Any) -> Ints:
    """What sorts an array of distinct labels. Text comes after anything else."""
    if labels.dtype != object:
        return np.argsort(labels)
    keys = [(isinstance(label, str), label) for label in labels]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


@dataclass(frozen=True)
class Fields:
    """Some columns of a table. Selecting among them is far quicker than in a DataFrame."""

    by_name: dict[Hashable, Field]
    n_rows: int

    @classmethod
    def of(
        cls, table: pd.DataFrame, names: Iterable[Hashable] | None = None, rows: Ints | None = None
    ) -> Fields:
        """`rows` are rising positions. By default all columns and all rows are taken."""
        columns = table.items() if names is None else ((name, table[name]) for name in names)
        if rows is None or len(rows) == len(table):
            return cls({name: Field(column) for name, column in columns}, len(table))
        return cls({name: Field(column.take(rows)) for name, column in columns}, len(rows))

    def __getitem__(self, name: Hashable) -> Field:
        return self.by_name[name]

    def __iter__(self) -> Iterator[Field]:
        return iter(self.by_name.values())

    def only(self, names: Iterable[Hashable]) -> Fields:
        return Fields({name: self.by_name[name] for name in names}, self.n_rows)
