"""The user's table, at the rows in use."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from nnmatch.inputs.coded import read_covariates
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.fields import Field, Fields
from nnmatch.inputs.sample import Groups
from nnmatch.inputs.tables import require_columns
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blocks import add_up, per_row
from nnmatch.support.runtime import Runtime

IDENTIFIER = "(identifier)"


class Rows:
    """Reads each column at most once. On a cluster, `ClusterRows` takes its place."""

    def __init__(self, table: pd.DataFrame, runtime: Runtime) -> None:
        self.table, self.runtime = table, runtime
        self.positions: Ints = np.arange(len(table))  # rising
        self.columns, self.n_input = table.columns, len(table)
        self._fields: dict[Hashable, Field] = {}
        # By outcome, the unit that each of the table's rows is a copy of. Selections share this.
        self.units: dict[Hashable, Ints | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fields": {}}

    def require(self, role: str, names: Iterable[Hashable]) -> None:
        require_columns(self.columns, role, names)

    def restricted(self, kept: Bools) -> Self:
        rows = copy(self)
        rows.positions = self.positions[kept]
        return rows

    def are(self, other: Rows) -> bool:
        """Whether two selections from one table are the same."""
        return other is self or not add_up(_differ, self.positions, other.positions)

    def of_table(self, table: pd.DataFrame) -> Self:
        """The same rows, with other columns to draw on."""
        rows = copy(self)
        rows.table, rows.columns = table, table.columns
        return rows

    def field(self, name: Hashable) -> Field:
        if name not in self._fields:
            self._fields[name] = per_row(_field, self.table, name, self.positions)
        return self._fields[name]

    def fields(self, names: Sequence[Hashable]) -> Fields:
        return per_row(_fields, names, self.positions, *map(self.field, names))

    def identifiers(self) -> pd.Index:
        """The index labels, unless the command line has added its --id as a column."""
        if IDENTIFIER in self.columns:
            labels: pd.Index = pd.Index(self.field(IDENTIFIER).column)
            return labels
        return self.table.index.take(self.positions)

    def constant(self, value: float) -> Any:
        return per_row(np.full_like, self.positions, value, type(value))

    def levels(self, name: Hashable) -> tuple[Ints, list[Any]]:
        """A column's codes, with -1 in its gaps, and its labels."""
        return self.field(name).levels

    def groups(self, names: Sequence[Hashable]) -> Groups:
        """A gap counts as one more value."""
        groups = Groups(self.constant(0))
        for name in names:
            codes, labels = self.levels(name)
            width = len(labels) + 1
            combined, found = self.renumbered(groups.codes * width + (codes + 1))
            earlier = (values[found // width] for values in groups.values)
            values = (*earlier, np.fromiter([None, *labels], object)[found % width])
            groups = Groups(combined, len(found), (*groups.columns, name), values)
        return groups

    def renumbered(self, keys: Ints) -> tuple[Ints, Ints]:
        """A number from 0 for each row's key, and the key that each number stands for."""
        return pd.factorize(keys)

    def covariates(
        self, names: Sequence[Hashable], categorical: Collection[Hashable], fill: bool
    ) -> Covariates:
        return read_covariates(self.fields(names), self.runtime, categorical, fill)

    def lottery(self) -> Floats | None:
        return None

    def on_input_rows(self, values: Any, left_out: Any = 0.0) -> Any:
        return per_row(_on_input_rows, self.table, self.positions, values, left_out)

    def series(self, values: Any, name: str, left_out: Any = 0.0) -> pd.Series:
        """Values of the rows in use, on the input's index."""
        return pd.Series(self.on_input_rows(values, left_out), self.table.index.copy(), name=name)

    def require_memory(self, call: str) -> None:
        """For the calls that a cluster does not offer."""


def _differ(first: Ints, second: Ints) -> int:
    return int(not np.array_equal(first, second))


def _field(table: pd.DataFrame, name: Hashable, positions: Ints) -> Field:
    return Fields.of(table, [name], positions)[name]


def _fields(names: Sequence[Hashable], positions: Ints, *fields: Field) -> Fields:
    return Fields(dict(zip(names, fields, strict=True)), len(positions))


def _on_input_rows(table: pd.DataFrame, positions: Ints, values: Any, left_out: Any) -> Any:
    full = np.full(len(table), left_out)
    full[positions] = values
    return full
