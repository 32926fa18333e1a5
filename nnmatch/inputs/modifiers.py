"""A column along which an effect may vary: one of the table's, or a Series that was made later."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnmatch.inputs.fields import Field, Fields
from nnmatch.inputs.gaps import count_gaps
from nnmatch.inputs.rows import Rows
from nnmatch.inputs.study import Study
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import brief, setting


class Modifier(NamedTuple):
    name: Hashable
    field: Field  # at the rows in use
    notes: Notes


def read_modifier(study: Study, column: Any, outcome: Hashable, role: str) -> Modifier:
    """`column` is a name, a Series (aligned by index), or an array with a value for each row."""
    if hasattr(column, "shape") and len(column.shape) == 1:
        name = getattr(column, "name", None)
        name = role if name in (None, "") else name
        field = Field(_at_rows_in_use(study.rows, column, name).rename(name))
    else:
        study.rows.require(role, [column])
        name, field = column, study.rows.field(column)
    notes: Notes = ()
    if rows := count_gaps(Fields({name: field}, len(field)), [name], study.sample.arms).get(name):
        if study.roles.missing != "drop":
            remedy = f"leave those rows out with {setting('missing', 'drop')}"
            if study.roles.missing == "impute":
                remedy = "list the column among the covariates, so that it is imputed"
            raise ValueError(
                f"The {role} column {brief(name)} has missing values in {rows}; fill them in or "
                f"give them a label, or {remedy}."
            )
        notes = (Note(f"no {name}", f"Dropped {rows} with no {brief(name)}."),)
    # An endpoint of a curve, such as a risk, is made from several columns.
    if name in (study.roles.treatment, *getattr(outcome, "columns", [outcome])):
        raise ValueError(
            f"The effect cannot be split by {brief(name)}; use a column measured before treatment."
        )
    return Modifier(name, field, notes)


def _at_rows_in_use(rows: Rows, values: Any, name: Hashable) -> pd.Series:
    index = rows.table.index
    if not isinstance(values, pd.Series):
        if len(values) != len(index):
            raise ValueError(
                f"{brief(name)} has {len(values):,} values and the table {len(index):,} rows; give "
                "one for each row."
            )
        values = values.to_pandas() if hasattr(values, "to_pandas") else pd.Series(values)
    elif not values.index.equals(index):
        is_unique = index.is_unique and values.index.is_unique
        found = values.index.get_indexer(index[rows.positions]) if is_unique else np.array([-1])
        if (found < 0).any():
            raise ValueError(
                f"The Series {brief(name)} does not have the table's index; make it from the same "
                "table, or pass its values as an array, in the order of the table's rows."
            )
        return values.take(found)
    return values.take(rows.positions)  # type: ignore[no-any-return]
