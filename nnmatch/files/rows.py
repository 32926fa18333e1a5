"""Telling data rows from the others: empty, uneven, units and totals."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nnmatch.files.gaps import MISSING_WORDS
from nnmatch.files.header import Row, fold, tidy
from nnmatch.files.records import Cells, Layout
from nnmatch.support.notes import Note
from nnmatch.support.spelling import brief, option, setting, some

_SUMMARY = re.compile(
    r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt|mean|average|median)( *:| \(.*\))?"
)
_LAST_ROWS = 5


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def is_empty(row: Row) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in row)


def usual_width(header: Row, rows: Sequence[Row]) -> int:
    """The header's width, unless it and most rows differ only by separators at the end."""
    rows = [row for row in rows if not is_empty(row)]
    common = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(header)
    spare = [header[common:], *(row[len(header) : common] for row in rows)]
    return common if all(map(is_empty, spare)) else len(header)


def collect(rows: Iterable[Row], width: int, columns: dict[str, int], layout: Layout) -> Cells:
    """The wanted cells of the rows below a header."""
    kept, numbers, uneven = [], [], []
    number = pending = n_empty = 0
    skipped = set(layout.skip_rows)
    for row in rows:
        if is_empty(row):
            pending += 1
            continue
        number, n_empty, pending = number + 1, n_empty + pending, 0
        if len(row) != width and number not in skipped:
            if layout.uneven_rows == "drop":
                uneven.append(number)
                continue
            if layout.uneven_rows != "pad" or not is_empty(row[width:]):
                raise _uneven_error(row, number, width, layout)
        leading = next(cell for cell in row if not is_empty([cell]))
        kept.append([leading, *(row[j] if j < len(row) else "" for j in columns.values())])
        numbers.append(number)
    notes = []
    if n_empty:
        notes.append(Note("empty rows", f"Passed over {counted(n_empty, 'empty row')}."))
    if uneven:
        text = f"Dropped the data rows that do not have {width} fields: {some(uneven)}."
        notes.append(Note("uneven rows", text))
    frame = pd.DataFrame(kept, numbers, range(len(columns) + 1), dtype=object)
    return Cells(frame.iloc[:, 1:].set_axis(list(columns), axis=1), frame[0], notes=notes)


def _uneven_error(row: Row, number: int, width: int, layout: Layout) -> ValueError:
    remedy = (
        f"if its last cells are empty, pass {setting('uneven_rows', 'pad')}"
        if len(row) < width
        else f"put quotes around cells that hold the separator, or set {option('delimiter')}"
    )
    return ValueError(
        f"data row {number}, starting {brief(row[0])}, has {counted(len(row), 'field')} "
        f"where {width} are expected; {remedy}. To leave it out, pass {layout.skipping(number)}, "
        f"or {setting('uneven_rows', 'drop')} for all such rows."
    )


def skip(cells: Cells, layout: Layout) -> Cells:
    """Without the rows that the user named."""
    frame = cells.frame
    if absent := [number for number in layout.skip_rows if number not in frame.index]:
        name = option(f"{layout.prefix}skip_rows")
        raise ValueError(f"{name} names {some(absent)}, but there is no such data row.")
    if layout.skip_rows:
        cells.notes.append(Note("skipped rows", f"Left out data rows {some(layout.skip_rows)}."))
        frame = frame.drop(index=list(layout.skip_rows))
    if frame.empty:
        raise ValueError("there is a header but no data rows; export it again.")
    return replace(cells, frame=frame)


def refuse_captions(cells: Cells, layout: Layout) -> None:
    """A row of units below the header, or a labelled summary below the data."""
    frame = cells.frame
    if cells.leading is None or layout.keep_all_rows or len(frame) < 2:
        return
    units = [
        tidy(first)
        for first, second in zip(frame.iloc[0], frame.iloc[1], strict=True)
        if fold(first) not in ("", *MISSING_WORDS) and _is_number(second)
    ]
    if len(units) > 1 and not any(map(_is_number, frame.iloc[0])):
        raise _not_data([frame.index[0]], f"units or captions ({some(units, 3)})", layout)
    last = frame.index[-_LAST_ROWS:]
    for column in (cells.leading, *(frame[name] for name in frame.columns)):
        found = [number for number in last if _SUMMARY.fullmatch(fold(column[number]))]
        # A word that the column holds elsewhere too, such as a "total" hip, is a category.
        if found := [number for number in found if (column == column[number]).sum() == 1]:
            raise _not_data(found, f"totals ({some(column[found])})", layout)


def refuse_sums(table: pd.DataFrame, layout: Layout) -> None:
    """A last row that adds up the others, whatever it is called."""
    if layout.keep_all_rows or len(table) < 2 * _LAST_ROWS:
        return
    sums = []
    for name, column in table.select_dtypes(["float", "int"]).items():
        values = column.to_numpy(float, na_value=np.nan)
        above, last = values[:-1], values[-1]
        above = above[np.isfinite(above)]
        # Columns that are centred or nearly empty can match their sum by chance.
        telling = np.count_nonzero(above) > 2 and abs(last) > 2 * np.abs(above).max()
        if telling and np.isclose(last, above.sum(), rtol=1e-4):
            sums.append(name)
    if len(sums) > 1:
        raise _not_data([table.index[-1]], f"totals (it is the sum of {some(sums, 3)})", layout)


def _is_number(cell: object) -> bool:
    return bool(re.fullmatch(r"\W*\d[\d\W]*(e[-+]?\d+)?", fold(cell)))


def _not_data(numbers: list[int], what: str, layout: Layout) -> ValueError:
    return ValueError(
        f"data row {some(numbers)} looks like a row of {what}; leave it out with "
        f"{layout.skipping(*numbers)}, or pass {setting('keep_all_rows', True)} if it is data."
    )
