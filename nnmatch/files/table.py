"""Reading a file of any supported format."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any
from zlib import error as CompressionError

import pandas as pd

from nnmatch.files import rows
from nnmatch.files.columns import interpret
from nnmatch.files.header import fold, tidy
from nnmatch.files.records import Layout, Wanted
from nnmatch.files.subset import conditions, subset
from nnmatch.support.notes import Notes
from nnmatch.support.spelling import brief, option, some

# Each reader is a module with `header`, `read` and the `OPTIONS` that only it understands.
_READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"], "labelled"),
}
_FORMAT_OPTIONS = ("encoding", "delimiter", "uneven_rows", "keep_all_rows", "sheet", "numeric")
_COLUMN_AND_CODE = re.compile(r"([^\W\d][^=]*)=[-+]?[\d.]+")
File = tuple[Path, Layout]


@dataclass(frozen=True)
class Loaded:
    table: pd.DataFrame  # indexed by data row, from 1; attrs["labels"] has the variable labels
    all_rows: pd.Index  # with those that `where` left out
    identifiers: pd.Series | None  # on all rows
    notes: Notes


def read_table(path: Path, wanted: Wanted, layout: Layout) -> Loaded:
    """The wanted columns, under the names that they were asked for by."""
    names = list(dict.fromkeys([*wanted.names, *conditions(layout.where)]))
    with naming(path):
        cells = rows.skip(_reader(path).read(path, names, layout), layout)
        rows.refuse_captions(cells, layout)
        table = interpret(subset(cells, layout), wanted, layout)
        if not cells.has_types:
            rows.refuse_sums(table, layout)
    table.attrs["labels"] = {n: text for n, text in cells.variable_labels.items() if n in table}
    identifiers = None if wanted.identifier is None else cells.frame[wanted.identifier]
    return Loaded(table, cells.frame.index, identifiers, tuple(dict.fromkeys(cells.notes)))


def column_names(path: Path, layout: Layout) -> list[str]:
    with naming(path):
        return [name for name in map(tidy, _reader(path).header(path, layout)) if name]


def refuse_unused_options(names: Collection[str], *files: File) -> None:
    """`names` are the columns in use. The files share the options that name columns."""
    for name in _FORMAT_OPTIONS:
        given = [path for path, layout in files if getattr(layout, name)]
        if given and not any(name in _reader(path).OPTIONS for path in given):
            raise ValueError(f"{option(name)} does not apply to {given[0].name}; leave it out.")
    layout = files[0][1]
    if unused := [name for name in layout.numeric if name not in names]:
        raise ValueError(
            f"{option('numeric')} lists {some(unused)}, which nothing uses; leave it out."
        )
    for found in filter(None, map(_COLUMN_AND_CODE.fullmatch, layout.na_values)):
        if fold(found[1]) in map(fold, names):
            continue
        if not any(fold(found[1]) in map(fold, column_names(*file)) for file in files):
            raise ValueError(
                f"{option('na_values')} names {brief(found[1])}, which is not a column; "
                f"use one of {some(names, 12)}."
            )


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before whatever is wrong with it."""
    try:
        yield
    except (EOFError, CompressionError) as error:
        raise ValueError(f"{path.name}: the file is damaged or cut short ({error}).") from None
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error


def _reader(path: Path) -> Any:
    path.stat()  # says so if there is no such file
    if not (path.is_file() or path.is_dir()):
        raise ValueError("a pipe or device cannot be read twice; save the data to a file.")
    name = "parquet" if path.is_dir() else _READERS.get(path.suffix.lower(), "delimited")
    return import_module(f"nnmatch.files.{name}")
