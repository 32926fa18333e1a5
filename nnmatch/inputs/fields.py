"""A table's columns, each converted at most once."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.spelling import brief

_NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


class Field:
    """One column, as numbers or as labels. Nulls, NaN and blank text are its gaps."""

    def __init__(self, column: pd.Series) -> None:
        self.column, self.name, dtype = column, column.name, column.dtype
        self.is_categorical = isinstance(dtype, pd.CategoricalDtype)
        self._is_plain = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
        self.holds_numbers = self._is_plain or (
            not (self.is_categorical or types.is_complex_dtype(dtype))
            and (types.is_numeric_dtype(dtype) or types.infer_dtype(column) in _NUMERIC_KINDS)
        )

    def __len__(self) -> int:
        return len(self.column)

    @cached_property
    def numbers(self) -> Floats:
        """NaN in the gaps. This may be the table's own memory."""
        if self._is_plain:
            return np.asarray(self.column.values, np.float64)
        return self.column.to_numpy(np.float64, na_value=np.nan)

    @cached_property
    def levels(self) -> tuple[Ints, list[Any]]:
        """Codes, with -1 in the gaps; and the labels that occur, in sorted or declared order."""
        codes, found = self._factorize()
        labels = found.tolist()
        if self.holds_numbers:
            kept = np.flatnonzero(~np.isnan(np.asarray(found, np.float64)))
        else:
            kept = np.flatnonzero(
                [not isinstance(label, str) or label.strip() != "" for label in labels]
            )
        if self.is_categorical:
            kept = kept[np.bincount(codes + 1, minlength=len(labels) + 1)[1:][kept] > 0]
        else:
            kept = kept[label_order(np.asarray(found)[kept])]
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
        except (TypeError, NotImplementedError) as error:
            raise ValueError(
                f"Column {brief(self.name)} holds lists or other nested values; "
                "give each row one number or label."
            ) from error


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
    ) -> "Fields":
        """`rows` are rising positions. By default all columns and all rows are taken."""
        columns = table.items() if names is None else ((name, table[name]) for name in names)
        if rows is None or len(rows) == len(table):
            return cls({name: Field(column) for name, column in columns}, len(table))
        return cls({name: Field(column.take(rows)) for name, column in columns}, len(rows))

    def __getitem__(self, name: Hashable) -> Field:
        return self.by_name[name]

    def __iter__(self) -> Iterator[Field]:
        return iter(self.by_name.values())

    def only(self, names: Iterable[Hashable]) -> "Fields":
        return Fields({name: self.by_name[name] for name in names}, self.n_rows)
