"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from nnmatch.files.header import (
    SEARCHED_ROWS,
    Row,
    find_header,
    fold,
    likeness,
    locate,
    names_held,
)
from nnmatch.files.records import Cells, Layout
from nnmatch.files.rows import collect, is_empty
from nnmatch.support.spelling import brief, option, setting, some

OPTIONS = ("sheet", "keep_all_rows")
Merge = tuple[int, int, int]  # its first row, last row and column, among the cells in use


def header(path: Path, layout: Layout) -> Row:
    return _table(path, (), layout)[0]


def read(path: Path, names: Sequence[str], layout: Layout) -> Cells:
    heads, *rows = _table(path, names, layout)
    columns = locate(heads, names, layout.duplicate_columns)
    return replace(collect(rows, len(heads), columns, layout), point_is_usual=False)


def _table(path: Path, names: Sequence[str], layout: Layout) -> Sequence[Row]:
    """From the header down, in the one sheet that has the columns."""
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        titles = _titles(book, layout)
        has_merges = path.suffix.lower() != ".ods"  # which the library cannot list
        sheets = {t: book.get_sheet_by_name(t, load_merged_cells=has_merges) for t in titles}
        merges = {t: _merges(sheets[t]) if has_merges else [] for t in titles}
    except CalamineError as error:
        raise ValueError(f"this is not a readable workbook ({error}); save it again.") from None
    headers = {}
    for title, sheet in sheets.items():
        if rows := _filled_down(sheet.to_python(nrows=SEARCHED_ROWS), merges[title]):
            position = find_header(rows, names)
            headers[title] = position, rows[position]
    if not headers:
        raise ValueError("the sheet is empty; export it again.")
    best = max(headers, key=lambda title: likeness(headers[title][1], names))
    needed = names or [fold(cell) for cell in headers[best][1] if fold(cell)]
    rivals = [t for t, (_, row) in headers.items() if names_held(row, needed) == len(set(needed))]
    if len(rivals) > 1:
        raise ValueError(
            f"the sheets {some(rivals)} all have these columns; "
            f"choose one, as in {setting(f'{layout.prefix}sheet', rivals[0])}."
        )
    position, heads = headers[best]
    # A heading may be merged over several rows, and the data start below them all.
    ends = [end for top, end, column in merges[best] if top <= position and fold(heads[column])]
    last = max([position, *ends])
    return [heads, *_filled_down(sheets[best].to_python(), merges[best])[last + 1 :]]


def _merges(sheet: CalamineSheet) -> list[Merge]:
    first_row, first_column = sheet.start or (0, 0)
    return [
        (top - first_row, bottom - first_row, left - first_column)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges
        if top >= first_row and 0 <= left - first_column < sheet.width
    ]


def _filled_down(rows: list[list[Any]], merges: list[Merge]) -> list[list[Any]]:
    """A merged cell's value belongs to each row beside it, but makes no row of an empty one."""
    for top, bottom, column in merges:
        for row in rows[top + 1 : bottom + 1]:
            if not is_empty(row):
                row[column] = rows[top][column]
    return rows


def _titles(book: CalamineWorkbook, layout: Layout) -> list[str]:
    if layout.sheet is None:
        return book.sheet_names
    if named := [title for title in book.sheet_names if fold(title) == fold(layout.sheet)]:
        return named
    raise ValueError(
        f"no sheet is named {brief(layout.sheet)}; give {option(f'{layout.prefix}sheet')} one of "
        f"{some(book.sheet_names, 12)}."
    )
