"""Writing tables, and weights and pairs so that they join back to the user's rows."""

import re
from collections.abc import Callable
from numbers import Integral
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api import types
lazy import xlsxwriter

from nnmatch.files.header import tidy
from nnmatch.inputs.fields import CodedLabel, Field
from nnmatch.inputs.variable_labels import stored_labels
from nnmatch.support.atomic import replacing

_SHEET_ROWS = 1_048_575
_STATA_LABEL = 80  # characters
_WORKBOOK = {
    "constant_memory": True,
    "default_date_format": "yyyy-mm-dd hh:mm",
    "nan_inf_to_errors": True,
}
# A spreadsheet runs a cell that starts like this, unless it is just a signed number.
_FORMULA = re.compile(r"(?![-+][\d.]+\Z)(?:\s*[=+\-@]|[\t\r])")


def write_weights(columns: pd.DataFrame, identifiers: pd.Series | None, path: Path) -> None:
    """`row`, the identifier if there is one, then the columns."""
    table = columns.rename_axis("row").reset_index()
    if identifiers is not None:
        name = str(identifiers.name)
        table.insert(1, f"id_{name}" if name in table else name, _typed(identifiers).array)
    write_table(table, path)


def write_pairs(pairs: pd.DataFrame, identifiers: pd.Series | None, path: Path) -> None:
    table = pd.DataFrame({f"{side}_row": pairs[side] for side in ("unit", "match")})
    if identifiers is not None:
        for side in ("unit", "match"):
            table[f"{side}_id"] = _typed(identifiers).loc[pairs[side]].array
    write_table(table.join(pairs[["distance", "weight"]]), path)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """In the format of the path's ending, whole or not at all."""
    with replacing(path) as draft:
        _WRITERS[ending(path)](table, draft)


def ending(path: Path) -> str:
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def _typed(identifiers: pd.Series) -> pd.Series:
    """One type for the column: whole numbers as integers, and mixtures as text."""
    column = identifiers.infer_objects()
    if column.dtype.kind == "f":
        present = column.dropna()
        is_whole = ((present % 1 == 0) & (present.abs() < 2**63)).all()
        return column.astype("Int64" if column.hasnans else "int64") if is_whole else column
    return column if column.dtype.kind in "iu" else _as_text(column)


def _as_text(column: pd.Series) -> pd.Series:
    cells = column.astype(object).where(column.notna(), "")
    return cells.map(lambda cell: cell if isinstance(cell, str) else tidy(cell))


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _write_text(table: pd.DataFrame, path: Path) -> None:
    texts = {name: table[name].map(_inert) for name in table.select_dtypes(exclude="number")}
    table = table.assign(**{str(name): column for name, column in texts.items()})
    table.rename(columns=_inert).to_csv(
        path, index=False, sep="\t" if ending(path).startswith(".tsv") else ","
    )


def _in_plain_types(table: pd.DataFrame) -> pd.DataFrame:
    """Numbers, text, and dates in local time, which is all that a workbook or Stata holds."""
    return pd.DataFrame({name: _plain(column) for name, column in table.items()})


def _plain(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    kind = types.infer_dtype(column)
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(column).dt.tz_localize(None)
    if column.dtype.kind in "iuf":
        return column
    field = Field(column)  # durations become days
    return pd.Series(field.numbers, column.index) if field.holds_numbers else _as_text(column)


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    if len(table) > _SHEET_ROWS:
        raise ValueError(
            f"{len(table):,} rows do not fit in a sheet, which holds {_SHEET_ROWS:,}; "
            "write .csv or .parquet."
        )
    with xlsxwriter.Workbook(path, _WORKBOOK) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.write_row(0, 0, table.columns)
        for number, row in enumerate(_in_plain_types(table).itertuples(index=False), 1):
            sheet.write_row(number, 0, map(_sheet_cell, row))


def _sheet_cell(cell: Any) -> Any:
    if isinstance(cell, Integral) and abs(int(cell)) >= 10**15:
        return str(cell)  # a sheet's numbers keep 15 digits
    return None if pd.isna(cell) else cell


def _write_stata(table: pd.DataFrame, path: Path) -> None:
    """Stata's widest number is a double, so longer keys go as text."""
    value_labels = {name: found for name in table if (found := _value_labels(table[name]))}
    variable_labels = {name: text[:_STATA_LABEL] for name, text in stored_labels(table).items()}
    codes = {str(name): table[name].map(attrgetter("code"), "ignore") for name in value_labels}
    table = _in_plain_types(table.assign(**codes))
    days: Any = {}
    for name, column in table.items():
        if column.dtype.kind == "M" and column.equals(column.dt.normalize()):
            days[name] = "td"
        if column.dtype.kind in "iu" and (column.abs() >= 2**53).any():
            table[name] = _as_text(column)
        elif column.dtype.kind in "iu" and column.hasnans:
            table[name] = column.astype(float)
    table.to_stata(
        path, write_index=False, version=118, convert_dates=days,
        value_labels=value_labels, variable_labels=variable_labels,
    )  # fmt: skip


def _value_labels(column: pd.Series) -> dict[Any, str]:
    """Those that a column was read with, if Stata can hold their codes."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return {}
    labels = column.cat.categories
    by_code = {label.code: str(label) for label in labels if isinstance(label, CodedLabel)}
    is_whole = all(isinstance(c, int | float) and c % 1 == 0 and abs(c) < 2e9 for c in by_code)
    return by_code if is_whole and len(by_code) == len(labels) else {}


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    **dict.fromkeys([".csv", ".tsv", ".csv.gz", ".tsv.gz"], _write_text),
    ".xlsx": _write_workbook,
    ".parquet": lambda table, path: table.to_parquet(path, index=False),
    ".dta": _write_stata,
}
ENDINGS = tuple(_WRITERS)
