"""`read`: the command line's reader, for Python."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from nnmatch.files.dates import ORDERS
from nnmatch.files.header import tidy
from nnmatch.files.records import Layout, Wanted
from nnmatch.files.table import column_names, read_table, refuse_unused_options
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note, announce
from nnmatch.support.spelling import brief, option, setting, some
from nnmatch.support.text_formats import decimal_mark, field_delimiter, text_encoding


def read(
    path: str | os.PathLike[str],
    columns: Iterable[str] | None = None,
    *,
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    id: str | None = None,
    where: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    na_values: Any = (),
    no_default_na: bool = False,
    keep_case: bool = False,
    duplicate_columns: str | None = None,
    uneven_rows: str | None = None,
    skip_rows: Iterable[int] = (),
    keep_all_rows: bool = False,
) -> pd.DataFrame:
    """Read a CSV, Excel, Parquet, Stata, SPSS or SAS file as the command line does.

    Parameters
    ----------
    path : str or path
        Its ending gives the format. A folder is read as Parquet.
    columns : list of column names
        All by default. A doubtful column, such as one with a word among its numbers, is refused
        if it is named here, and is otherwise left as text.
    categorical : list of column names
        Columns that are categories, even if they are written as numbers.
    numeric : list of column names
        Columns to read as numbers although the file has labels or text for them.
    id : column name
        A key to copy as it stands, so that 007 stays 007.
    where : dict
        Keep the rows in which each of these columns holds its value, or one of a list of values.
    encoding : str
        UTF-8 by default.
    delimiter : str
        One character, "tab" or "space". A comma, semicolon, tab or bar is found without it.
    decimal : "point" or "comma"
        Settles 1.234 and 1,234 when no other value does.
    date_order : "day-first" or "month-first"
        Settles 01/02/2024 when no other value does.
    sheet : str
        The sheet of a workbook; by default, the one that has the columns.
    na_values : list, or dict of column name to codes
        More codes for missing. In a list, "age=99" is for one column.
    no_default_na : bool
        Read NA, null and the like as labels.
    keep_case : bool
        Labels that differ in letter case are different.
    duplicate_columns : "first" or "last"
        Which to use if a name repeats.
    uneven_rows : "pad" or "drop"
        For rows with too few or too many fields.
    skip_rows : list of int
        Data rows to leave out. The first row below the header is 1.
    keep_all_rows : bool
        Rows that look like units or totals are data.

    Returns
    -------
    DataFrame
        ``attrs["labels"]`` maps columns to their variable labels from Stata, SPSS or SAS, and
        ``attrs["notes"]`` lists what the reader decided or left out.

    Raises
    ------
    ValueError
        If the file is damaged, or could be read in two ways. The message names the option that
        settles it.

    Examples
    --------
    >>> import nnmatch
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "pay.csv")
    ...     _ = path.write_text("Pay in 2024\\nage;pay\\n30;1.234,5\\n41;-99\\n")
    ...     nnmatch.read(path, na_values=[-99])
       age     pay
    0   30  1234.5
    1   41     NaN
    """
    path = Path(path).expanduser()
    if isinstance(na_values, Mapping):
        na_values = [f"{name}={code}" for name, code in _pairs(na_values)]
    layout = Layout(
        encoding=encoding and text_encoding(encoding),
        delimiter=delimiter and field_delimiter(delimiter),
        decimal=decimal and decimal_mark(decimal),
        date_order=_one_of("date_order", date_order, ORDERS),
        sheet=sheet,
        na_values=_texts(na_values),
        no_default_na=no_default_na,
        keep_case=keep_case,
        numeric=_texts(numeric),
        duplicate_columns=_one_of("duplicate_columns", duplicate_columns, ("first", "last")),
        uneven_rows=_one_of("uneven_rows", uneven_rows, ("pad", "drop")),
        skip_rows=tuple(map(int, _texts(skip_rows))),
        keep_all_rows=keep_all_rows,
        where=_pairs(where or {}),
    )
    names, notes = _all_columns(path, layout) if columns is None else (_texts(columns), [])
    groups, key = _texts(categorical), () if id is None else (id,)
    if unread := [name for name in groups + key if name not in names]:
        raise ValueError(f"{some(unread)} is not among the columns read: {some(names, 25)}.")
    if not names:
        raise ValueError(f"{option('columns')} is empty; name some, or leave it out to read all.")
    rest = tuple(name for name in names if name not in groups + key)
    wanted = Wanted(
        groups=groups,
        covariates=() if columns is None else rest,
        others=rest if columns is None else (),
        identifier=id,
    )
    refuse_unused_options(wanted.analysed, (path, layout))
    loaded = read_table(path, wanted, layout)
    table = loaded.table.astype(dict.fromkeys(groups, "category"))
    if loaded.identifiers is not None:
        table[id] = loaded.identifiers.mask(loaded.identifiers.isin([""]))
    table = table[list(dict.fromkeys(names))].reset_index(drop=True)
    notes += loaded.notes
    table.attrs = {"labels": loaded.table.attrs["labels"], "notes": [note.text for note in notes]}
    announce(notes)
    return table


def _all_columns(path: Path, layout: Layout) -> tuple[tuple[str, ...], list[Note]]:
    uses = Counter(column_names(path, layout))
    repeated = [name for name, count in uses.items() if count > 1]
    if layout.duplicate_columns or not repeated:
        return tuple(uses), []
    text = (
        f"Left out the columns whose names repeat ({some(repeated)}); "
        f"pass {setting('duplicate_columns', 'first')} (or last) to read one of each."
    )
    names = tuple(name for name in uses if name not in repeated)
    return names, [Note("repeated names", text, CovariateWarning)]


def _texts(values: Any) -> tuple[str, ...]:
    """One value or several, as they would be typed."""
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    listed = [values] if is_one else values
    return tuple(v if isinstance(v, str) else tidy(v) for v in listed if v is not None)


def _pairs(by_column: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    return tuple((name, text) for name, values in by_column.items() for text in _texts(values))


def _one_of(name: str, value: str | None, choices: tuple[str, ...]) -> str | None:
    if value is not None and value not in choices:
        raise ValueError(f"{option(name)} cannot be {brief(value)}; use one of {some(choices)}.")
    return value
