"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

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
from nnmatch.files.rows import collect
from nnmatch.support.spelling import brief, some

FLAGS = ("sheet", "keep_all_rows")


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
        sheets = {t: book.get_sheet_by_name(t, load_merged_cells=False) for t in titles}
    except CalamineError as error:
        raise ValueError(f"this is not a readable workbook ({error}); save it again.") from None
    headers = {}
    for title, sheet in sheets.items():
        if rows := sheet.to_python(nrows=SEARCHED_ROWS):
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
            f"choose one, as in {layout.sheet_flag} {brief(rivals[0])}."
        )
    return sheets[best].to_python()[headers[best][0] :]


def _titles(book: CalamineWorkbook, layout: Layout) -> list[str]:
    if layout.sheet is None:
        return book.sheet_names
    if named := [title for title in book.sheet_names if fold(title) == fold(layout.sheet)]:
        return named
    raise ValueError(
        f"no sheet is named {brief(layout.sheet)}; give {layout.sheet_flag} one of "
        f"{some(book.sheet_names, 12)}."
    )
