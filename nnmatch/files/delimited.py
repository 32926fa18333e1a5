"""CSV and TSV, plain or gzipped."""

import csv
import gzip
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from nnmatch.files.header import SEARCHED_ROWS, Row, find_header, likeness, locate
from nnmatch.files.records import Cells, Layout, numbered
from nnmatch.files.rows import collect, is_empty, usual_width
from nnmatch.support.spelling import setting

OPTIONS = ("encoding", "delimiter", "uneven_rows", "keep_all_rows")
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class _Start:
    delimiter: str
    header: Row
    n_lines: int  # up to and including the header
    width: int
    is_spaced: bool  # quotes follow a space, so that Arrow would not see them as quotes


def header(path: Path, layout: Layout) -> Row:
    return _start(path, (), layout).header


def read(path: Path, names: Sequence[str], layout: Layout) -> Cells:
    start = _start(path, names, layout)
    columns = locate(start.header, names, layout.duplicate_columns)
    cells = None if start.is_spaced else _read_regular(path, start, columns, layout)
    if cells is None:
        with _text(path, layout) as text:
            rows = _records(islice(text, start.n_lines, None), start, layout)
            cells = collect(rows, start.width, columns, layout)
    return replace(cells, point_is_usual=start.delimiter == ",")


def _binary(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


@contextmanager
def _text(path: Path, layout: Layout) -> Iterator[TextIO]:
    try:
        with io.TextIOWrapper(_binary(path), layout.encoding or "utf-8-sig") as text:
            yield text
    except UnicodeError:
        raise ValueError(
            f"this is not {layout.encoding or 'UTF-8'} text; name its encoding, as in "
            f"{setting('encoding', 'cp1252')} (Western Windows) or {setting('encoding', 'utf-16')}."
        ) from None
    except csv.Error as error:
        raise ValueError(f"{error}; look for a quote that is never closed.") from None


def _start(path: Path, names: Sequence[str], layout: Layout) -> _Start:
    """The delimiter is the one that gives the best header."""
    with _text(path, layout) as text:
        lines = list(islice(text, SEARCHED_ROWS))
    starts = []
    for delimiter in layout.delimiter or _DELIMITERS:
        reader = _reader(lines, delimiter)
        rows, ends = [], []
        try:
            for row in reader:
                rows.append(row)
                ends.append(reader.line_num)
        except csv.Error:
            continue  # a whole line can pass the field limit under the wrong delimiter
        if any(not is_empty(row) for row in rows):
            at = find_header(rows, names)
            spaced = any(f'{delimiter} "' in line for line in lines)
            width = usual_width(rows[at], rows[at + 1 :])
            starts.append(_Start(delimiter, rows[at], ends[at], width, spaced))
    if not starts:
        raise ValueError("the file is empty, or holds no table; export it again.")
    return max(starts, key=lambda start: likeness(start.header, names))


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _records(lines: Iterable[str], start: _Start, layout: Layout) -> Iterator[Row]:
    reader, line = _reader(lines, start.delimiter), 0
    for row in reader:
        suspect = reader.line_num > line + 1 and not layout.keep_all_rows
        if suspect and any(_holds_rows(cell, start) for cell in row):
            raise ValueError(
                f"a quote that opens on line {start.n_lines + line + 1} takes in the rows below "
                f"it; close or remove it, or pass {setting('keep_all_rows', True)} if that is one "
                "cell."
            )
        line = reader.line_num
        yield row


def _holds_rows(cell: str, start: _Start) -> bool:
    """Whether a cell's line breaks are spaced like those of the table, and not like prose."""
    counts = [line.count(start.delimiter) for line in cell.split("\n")]
    whole = start.width - 1
    return (
        len(counts) > 1 and (counts[0] + counts[-1] == whole or whole in counts[1:]) and whole > 1
    )


def _last_line(text: TextIO) -> int:
    """The number of the last line that is not blank."""
    last = n_ended = 0
    while block := text.read(1 << 18):
        filled = block.rstrip()
        n_ended += filled.count("\n")
        last = n_ended + 1 if filled else last
        n_ended += block.count("\n", len(filled))
    return last


def _read_regular(
    path: Path, start: _Start, columns: dict[str, int], layout: Layout
) -> Cells | None:
    """At Arrow's speed, if every line below the header is one full row. Otherwise None."""
    with _text(path, layout) as text:
        last_line = _last_line(text)
    kept = [str(position) for position in sorted({0, *columns.values()})]
    try:
        with _binary(path) as file:
            table = arrow_csv.read_csv(
                file,
                arrow_csv.ReadOptions(
                    skip_rows=start.n_lines,
                    column_names=list(map(str, range(start.width))),
                    encoding=layout.encoding or "utf8",
                ),
                arrow_csv.ParseOptions(delimiter=start.delimiter, newlines_in_values=True),
                arrow_csv.ConvertOptions(
                    include_columns=kept, column_types=dict.fromkeys(kept, pa.string())
                ),
            )
    except pa.ArrowInvalid:
        return None
    frame = numbered(table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow")))
    unnamed = frame[frame["0"].str.strip() == ""]
    if len(frame) != last_line - start.n_lines or any(map(is_empty, unnamed.to_numpy().tolist())):
        return None
    return Cells(pd.DataFrame({name: frame[str(j)] for name, j in columns.items()}), frame["0"])
