"""A table's cells, written for a terminal, Markdown, LaTeX, HTML or Excel. Text stays text."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

lazy import xlsxwriter

_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_RULE, _THICK_RULE = "0.5pt solid", "1.25pt solid"


@dataclass(frozen=True)
class Grid:
    """Cells as text. The first column names the rows."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: Sequence[str] = ()
    groups: Sequence[str] = ()  # per column: the heading that it shares with its neighbours
    indented: Sequence[int] = ()  # the rows that belong to one above
    numbers: dict[tuple[int, int], float] = field(default_factory=dict)  # by row and column

    @property
    def spans(self) -> list[tuple[str, int, int]]:
        """Each shared heading, with its first column and its number of columns."""
        runs = [list(run) for _, run in groupby(range(len(self.groups)), self.groups.__getitem__)]
        return [(self.groups[run[0]], run[0], len(run)) for run in runs]

    @property
    def flat_header(self) -> list[str]:
        """For the formats that have one row of headings."""
        pairs = zip(self.groups or [""] * len(self.header), self.header, strict=True)
        return [f"{group}: {name}" if group else name for group, name in pairs]

    def body(self, indent: str, plain: Any = str) -> list[list[str]]:
        rows = [list(map(plain, row)) for row in self.rows]
        for at in self.indented:
            rows[at][0] = indent + rows[at][0]
        return rows


def one_line(value: object) -> str:
    """Any name as text, without the breaks and control characters that would end a cell."""
    return " ".join(_CONTROL.sub(" ", str(value)).split())


def wrap(notes: Iterable[str]) -> list[str]:
    return [textwrap.fill(note, 88, subsequent_indent="  ") for note in notes]


def text(grid: Grid) -> str:
    rows, widths = [grid.header, *grid.body("  ")], _widths(grid)
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in rows
    ]
    if grid.groups:
        shared = [
            f" {name} ".center(_span_width(widths, first, count), "-")
            if name
            else " " * _span_width(widths, first, count)
            for name, first, count in grid.spans
        ]
        lines.insert(0, "  ".join(shared))
    return "\n".join([grid.title, *map(str.rstrip, lines), *wrap(grid.notes)])


def _widths(grid: Grid) -> list[int]:
    """In characters."""
    widths = [max(map(len, column)) for column in zip(grid.header, *grid.body("  "), strict=True)]
    for name, first, count in grid.spans:
        widths[first] += max(len(name) + 2 - _span_width(widths, first, count), 0)
    return widths


def _span_width(widths: list[int], first: int, count: int) -> int:
    return sum(widths[first : first + count]) + 2 * (count - 1)


def markdown(grid: Grid) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", escape(one_line(text), quote=False))

    def paragraph(note: str) -> str:
        # A note can start with a user's name, which must not open a heading or a list.
        return re.sub(r"^(\d*)([#+.)-])(?=[\s#-])", r"\1\\\2", plain(note))

    cells = [list(map(plain, grid.flat_header)), *grid.body("&emsp;", plain)]
    header, *rows = (f"| {' | '.join(row)} |" for row in cells)
    rule = "|:--|" + "--:|" * (len(grid.header) - 1)
    return "\n\n".join(["\n".join([header, rule, *rows]), *map(paragraph, grid.notes)]) + "\n"


def latex(grid: Grid) -> str:
    def plain(text: str) -> str:
        escaped = "".join(_LATEX.get(character, character) for character in one_line(text))
        return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", escaped).replace("--", "-{}-")

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    table = [rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}", r"\toprule"]
    if spans := grid.spans:
        table += [
            line(rf"\multicolumn{{{count}}}{{c}}{{{plain(name)}}}" for name, _, count in spans),
            " ".join(
                rf"\cmidrule(lr){{{at + 1}-{at + count}}}" for name, at, count in spans if name
            ),
        ]
    table += [line(map(plain, grid.header)), r"\midrule", *map(line, grid.body(r"\quad ", plain))]
    table += [r"\bottomrule", r"\end{tabular}"]
    return "\n\n".join(["\n".join(table), *map(plain, grid.notes)]) + "\n"


def html(grid: Grid) -> str:
    """Each cell carries its own style, because Word drops a style sheet when it pastes."""

    def cell(tag: str, text: str, align: str, style: str, more: str = "") -> str:
        style = f"padding:2pt 6pt;text-align:{align};{style}"
        return f'<{tag}{more} style="{style}">{escape(one_line(text))}</{tag}>'

    top, under = f"border-top:{_THICK_RULE};", f"border-bottom:{_RULE};"
    head = []
    if grid.groups:
        head.append(
            cell("th", name, "center", top + (under if name else ""), f' colspan="{count}"')
            for name, _, count in grid.spans
        )
    rules = under + ("" if grid.groups else top) + "vertical-align:bottom;"
    head.append(cell("th", n, "right" if at else "left", rules) for at, n in enumerate(grid.header))
    body = []
    for at, (name, *values) in enumerate(grid.rows):
        rule = f"border-bottom:{_THICK_RULE};" if at == len(grid.rows) - 1 else ""
        indent = "padding-left:18pt;" if at in grid.indented else ""
        cells = [cell("td", value, "right", rule + "white-space:nowrap;") for value in values]
        body.append([cell("td", name, "left", rule + indent), *cells])
    return "\n".join(
        [
            '<table style="border-collapse:collapse;">',
            "<thead>",
            *(f"<tr>{''.join(row)}</tr>" for row in head),
            "</thead>\n<tbody>",
            *(f"<tr>{''.join(row)}</tr>" for row in body),
            "</tbody>\n</table>",
            *(f'<p style="margin:3pt 0;font-size:85%;">{escape(note)}</p>' for note in grid.notes),
        ]
    )


def titled_html(grid: Grid) -> str:
    return f"<p><strong>{escape(grid.title)}</strong></p>\n{html(grid)}"


def html_document(grid: Grid) -> str:
    head = f'<head><meta charset="utf-8"><title>{escape(grid.title)}</title></head>'
    body = f"<body>\n{titled_html(grid)}\n</body>"
    return f'<!DOCTYPE html>\n<html lang="en">\n{head}\n{body}\n</html>\n'


def workbook(grid: Grid, path: Path) -> None:
    """Numbers keep their full precision, and show as they print."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Table")

        def write(row: int, column: int, text: str, **style: Any) -> None:
            sheet.write_string(row, column, text, book.add_format(style))

        write(0, 0, one_line(grid.title), bold=True)
        for name, first, count in grid.spans:
            for column in range(first, first + count):
                words = name if column == first else ""
                write(1, column, words, bold=True, top=2, align="center_across")
        start = 3 if grid.groups else 2
        for column, name in enumerate(grid.header):
            align, top = "right" if column else "left", 0 if grid.groups else 2
            write(start - 1, column, name, bold=True, top=top, bottom=1, align=align)
        for at, (name, *values) in enumerate(grid.rows):
            rule = 2 if at == len(grid.rows) - 1 else 0
            write(start + at, 0, name, indent=int(at in grid.indented), bottom=rule)
            for column, value in enumerate(values, 1):
                if (at, column) in grid.numbers:
                    style = book.add_format({"num_format": _sheet_format(value), "bottom": rule})
                    sheet.write_number(start + at, column, grid.numbers[at, column], style)
                else:
                    write(start + at, column, value, align="right", bottom=rule)
        for at, note in enumerate(grid.notes, start + len(grid.rows) + 1):
            write(at, 0, one_line(note))
        for column, width in enumerate(_widths(grid)):
            sheet.set_column(column, column, min(width + 2, 80))
        sheet.freeze_panes(start, 1)


def _sheet_format(shown: str) -> str:
    if shown.startswith("<"):
        return '[<0.001]"<0.001";0.000'
    if "e" in shown:
        return "0.000E+00"
    places = len(shown.partition(".")[2])
    return f"#,##0.{'0' * places}" if places else "#,##0"
