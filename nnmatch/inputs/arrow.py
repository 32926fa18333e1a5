"""Arrow's columns in pandas, with their meaning intact. Polars and Parquet come this way too."""

from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def from_arrow(table: Any) -> pd.DataFrame:
    """Every column of a table, including any that hold a pandas index."""
    declared = declared_categories(table.schema)
    columns = [
        arrow_column(column).astype("category") if name in declared else arrow_column(column)
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return _frame(columns, table.column_names)


def with_pandas_index(table: Any) -> pd.DataFrame:
    """As `from_arrow`, but a table that was made from pandas gets its index back."""
    if not (about := table.schema.pandas_metadata):
        return from_arrow(table)
    stored = [name for name in table.column_names if name in about["index_columns"]]
    return from_arrow(table.drop_columns(stored)).set_axis(table.select(stored).to_pandas().index)


def from_polars(table: Any) -> pd.DataFrame:
    # Arrow has no 128-bit integers, and would get the addresses of Python objects.
    columns = [
        pd.Series(column.to_list(), dtype=object)
        if str(column.dtype) in ("Int128", "UInt128", "Object")
        else arrow_column(column.to_arrow())
        for column in table.get_columns()
    ]
    return _frame(columns, table.columns)


def declared_categories(schema: Any) -> set[str]:
    """Parquet stores a category of numbers as plain numbers; only pandas' own record tells."""
    described = (schema.pandas_metadata or {}).get("columns", [])
    return {column["name"] for column in described if column["pandas_type"] == "categorical"}


def arrow_column(column: Any) -> pd.Series:
    """A type that pandas lacks stays in Arrow, so that it matters only if the column is used."""
    kind = column.type
    converted: pd.Series = pd.Series(pd.arrays.ArrowExtensionArray(column))
    if pa.types.is_nested(kind):
        return converted
    if pa.types.is_integer(kind) and column.null_count and _passes_floats(column):
        exact = pd.UInt64Dtype() if pa.types.is_unsigned_integer(kind) else pd.Int64Dtype()
        return pd.Series(column.to_pandas(types_mapper=lambda _: exact))
    with suppress(pa.ArrowException, ValueError, LookupError):
        if pa.types.is_dictionary(kind):
            column = column.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
        converted = column.to_pandas(date_as_object=False)
    return converted


def _passes_floats(integers: Any) -> bool:
    """Whether some are so long that they would merge as floats, which a null makes them."""
    return any(abs(end or 0) >= 2**53 for end in pc.min_max(integers).as_py().values())


def _frame(columns: list[pd.Series], names: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    frame.columns = pd.Index(names)  # which may repeat
    return frame
