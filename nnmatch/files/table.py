"""Reading a file of any supported format."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any
from zlib import error as CompressionError

import pandas as pd

from nnmatch.files import rows
from nnmatch.files.columns import interpret
from nnmatch.files.header import tidy
from nnmatch.files.records import Layout, Wanted
from nnmatch.support.spelling import flag_of, some

# Each reader is a module with `header`, `read` and the `FLAGS` that only it understands.
_READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".dta", ".sav", ".zsav"], "labelled"),
}
_FORMAT_FLAGS = ("encoding", "delimiter", "uneven_rows", "keep_all_rows", "sheet", "numeric")


@dataclass(frozen=True)
class Loaded:
    table: pd.DataFrame  # indexed by data row, from 1
    identifiers: pd.Series | None
    value_labels: Mapping[str, Mapping[Any, str]]


def read_table(path: Path, wanted: Wanted, layout: Layout) -> Loaded:
    """The wanted columns, under the names that they were asked for by."""
    if unused := [name for name in layout.numeric if name not in wanted.analysed]:
        raise ValueError(f"--numeric lists {some(unused)}, which nothing uses; leave it out.")
    with naming(path):
        cells = rows.skip(_reader(path).read(path, wanted.names, layout), layout)
        rows.refuse_captions(cells, layout)
        table = interpret(cells, wanted, layout)
        if cells.leading is not None:
            rows.refuse_sums(table, layout)
    identifiers = None if wanted.identifier is None else cells.frame[wanted.identifier]
    return Loaded(table, identifiers, cells.value_labels)


def column_names(path: Path, layout: Layout) -> list[str]:
    with naming(path):
        return [name for name in map(tidy, _reader(path).header(path, layout)) if name]


def refuse_unused_flags(*files: tuple[Path, Layout]) -> None:
    for name in _FORMAT_FLAGS:
        given = [path for path, layout in files if getattr(layout, name)]
        if given and not any(name in _reader(path).FLAGS for path in given):
            raise ValueError(f"{flag_of(name)} does not apply to {given[0].name}; leave it out.")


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
    if not (path.is_file() or path.is_dir()):
        raise ValueError("a pipe or device cannot be read twice; save the data to a file.")
    name = "parquet" if path.is_dir() else _READERS.get(path.suffix.lower(), "delimited")
    return import_module(f"nnmatch.files.{name}")
