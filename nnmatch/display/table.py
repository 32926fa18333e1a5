"""Results that print well in a terminal and in a notebook, and export for a paper."""

import re
import textwrap
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from html import escape
from math import floor, inf, isfinite, isnan, log10, nan
from statistics import median_high
from typing import Any

import pandas as pd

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
_ESTIMATES = ("estimate", "std_error", "conf_low", "conf_high", "low", "high", "weights_alone")
_PLACES: dict[Hashable, int] = {
    "max_smd": 3,
    "cf_y": 3,
    "cf_d": 3,
    "max_weight": 1,
    "seconds": 2,
    "ess": 0,
    "ess_treated": 0,
    "ess_control": 0,
}


class Text(str):
    """Text that shows as itself, without quotes."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self)}</pre>"


def one_line(value: object) -> str:
    """Any name as text, without the breaks and control characters that would end a cell."""
    return " ".join(_CONTROL.sub(" ", str(value)).split())


def number(value: Any, digits: int = 4) -> str:
    """A number to a few significant digits; other values as they are, and a gap as nothing."""
    if isinstance(value, float):
        return alike([value], digits)[0]
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None or value is pd.NA else one_line(value)


def alike(values: Iterable[float], digits: int = 4, std_error: float = nan) -> list[str]:
    """Numbers to the same decimal place, which gives the typical one `digits` digits.

    The place is finer if that is needed to show two digits of `std_error`.
    """
    values = list(values)
    sizes = [abs(value) for value in values if isfinite(value) and value != 0]
    # A value far below the largest, such as a solver's residue, must not set the place.
    cutoff = max(sizes, default=0) / 10
    typical = median_high([size for size in sizes if size > cutoff] or [0.0])
    if not 1e-4 <= typical < 1e12:
        return [_fixed(value, f".{digits}g") for value in values]
    places = digits - 1 - floor(log10(float(f"{typical:.{digits}g}")))
    if all(value > 0 for value in values):  # such as a ratio's limits, which must not read as 0
        places = min(max(places, 1 - floor(log10(min(sizes)))), places + 2)
    if 0 < std_error < inf:
        places = min(max(places, 1 - floor(log10(std_error))), places + 4)
    return [_fixed(value, f",.{max(places, 0)}f") for value in values]


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else _fixed(value, ".3f")


def _fixed(value: float, form: str) -> str:
    if abs(value) >= 1e12:
        form = form if form.endswith("g") else ".4g"
    return "" if isnan(value) else format(value, f"z{form}")


def _cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Text for each value. The estimates share their decimal places, and so do the other floats."""
    cells = frame.astype(object).map(number).astype(object)
    groups: dict[bool, list[int]] = {}
    for column, (name, values) in enumerate(frame.items()):
        if not pd.api.types.is_float_dtype(values):
            continue
        if name in ("p_value", "p_adjusted"):
            cells.iloc[:, column] = [p_value(value) for value in values]
        elif name in _PLACES:
            cells.iloc[:, column] = [_fixed(value, f",.{_PLACES[name]}f") for value in values]
        else:
            groups.setdefault(name in _ESTIMATES, []).append(column)
    for is_estimate, columns in groups.items():
        block = frame.iloc[:, columns]
        finest = block["std_error"].min() if "std_error" in block else nan
        texts = alike(block.to_numpy(float).ravel(), 4 if is_estimate else 3, finest)
        for position, column in enumerate(columns):
            cells.iloc[:, column] = texts[position :: len(columns)]
    return cells


def wrap(notes: Iterable[str]) -> list[str]:
    return [textwrap.fill(note, 88, subsequent_indent="  ") for note in notes]


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """A titled table with notes below it."""

    title: str
    _frame: pd.DataFrame
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """The numbers at full precision."""
        return self._frame.copy()

    def shown(self) -> pd.DataFrame:
        """The cells as text, with the row labels as the first column."""
        frame = _cells(self._printed()).rename(columns=one_line)
        frame.insert(0, one_line(frame.index.name or ""), list(map(one_line, frame.index)), True)
        return frame.reset_index(drop=True)

    def _printed(self) -> pd.DataFrame:
        return self._frame

    def to_markdown(self) -> str:
        def plain(text: str) -> str:
            return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", escape(one_line(text), quote=False))

        def paragraph(note: str) -> str:
            # A note can start with a user's name, which must not open a heading or a list.
            return re.sub(r"^(\d*)([#+.)-])(?=[\s#-])", r"\1\\\2", plain(note))

        header, *rows = (f"| {' | '.join(map(plain, row))} |" for row in self._rows())
        rule = "|:--|" + "--:|" * (self.shown().shape[1] - 1)
        return "\n\n".join(["\n".join([header, rule, *rows]), *map(paragraph, self.notes)]) + "\n"

    def to_latex(self) -> str:
        """A ``tabular`` for the booktabs package, then the notes."""

        def plain(text: str) -> str:
            escaped = "".join(_LATEX.get(character, character) for character in one_line(text))
            return re.sub(r"^-(?=\d)", "$-$", escaped).replace("--", "-{}-")

        header, *rows = (" & ".join(map(plain, row)) + r" \\" for row in self._rows())
        begin = rf"\begin{{tabular}}{{l{'r' * (self.shown().shape[1] - 1)}}}"
        table = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        return "\n\n".join(["\n".join(table), *map(plain, self.notes)]) + "\n"

    def to_html(self) -> str:
        table = self.shown().to_html(index=False, border=0, escape=True)
        return "\n".join([table, *(f"<p>{escape(note)}</p>" for note in self.notes)])

    def _rows(self) -> list[list[str]]:
        shown = self.shown()
        return [[str(name) for name in shown.columns], *shown.to_numpy().tolist()]

    def __repr__(self) -> str:
        rows = self._rows()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
        return "\n".join([self.title, *map(str.rstrip, lines), *wrap(self.notes)])

    def _repr_html_(self) -> str:
        # Notebooks would otherwise typeset whatever lies between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.title)}</strong></p>\n{self.to_html()}</div>"
        )
