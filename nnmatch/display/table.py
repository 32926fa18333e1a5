"""Results that print well in a terminal and in a notebook, and export for a paper."""

import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from math import floor, inf, isfinite, isnan, log10, nan
from numbers import Real
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display import export, headings
from nnmatch.display.export import Grid, one_line
from nnmatch.support.atomic import replacing
lazy from nnmatch.files.writing import write_table

_TEXT_FORMATS = {".html": export.html_document, ".md": export.markdown, ".tex": export.latex}
ENDINGS = (".xlsx", *_TEXT_FORMATS, ".csv")
_ROWS_OF_COLUMNS = (
    "covariate",
    "outcome",
    "column",
    "confounder",
)  # row labels that name the user's columns
_ESTIMATES = (
    "estimate", "std_error", "conf_low", "conf_high", "band_low", "band_high", "low", "high",
    "weights_alone",
)  # fmt: skip
_PLACES: dict[Hashable, int] = {
    "max_smd": 3,
    "cf_y": 3,
    "cf_d": 3,
    "max_weight": 1,
    "seconds": 2,
    "ess": 0,
    "ess_treated": 0,
    "ess_control": 0,
} | {
    f"{name}_{stage}": 3
    for name in ("smd", "var_ratio", "ecdf")
    for stage in ("before", "after", "corrected")
}


class Text(str):
    """Text that shows as itself, without quotes."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self)}</pre>"


def nested_index(labels: Iterable[Any], names: list[Any]) -> pd.MultiIndex:
    """An index of tuples. Its levels keep the table's order, as users' labels need not sort."""
    parts = (np.fromiter(part, object) for part in zip(*labels, strict=True))
    codes, levels = zip(*map(pd.factorize, parts), strict=True)
    return pd.MultiIndex(
        [pd.Index(list(each), tupleize_cols=False) for each in levels], codes, names=names
    )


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
        return [fixed(value, f".{digits}g") for value in values]
    places = digits - 1 - floor(log10(float(f"{typical:.{digits}g}")))
    if all(value > 0 for value in values):  # such as a ratio's limits, which must not read as 0
        places = min(max(places, 1 - floor(log10(min(sizes)))), places + 2)
    if 0 < std_error < inf:
        places = min(max(places, 1 - floor(log10(std_error))), places + 4)
    return [fixed(value, f",.{max(places, 0)}f") for value in values]


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else fixed(value, ".3f")


def fixed(value: float, form: str) -> str:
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
        if name in ("p_value", "p_adjusted", "p_low", "p_high"):
            cells.iloc[:, column] = [p_value(value) for value in values]
        elif name in _PLACES:
            cells.iloc[:, column] = [fixed(value, f",.{_PLACES[name]}f") for value in values]
        else:
            groups.setdefault(name in _ESTIMATES, []).append(column)
    for is_estimate, columns in groups.items():
        block = frame.iloc[:, columns]
        finest = block["std_error"].min() if "std_error" in block else nan
        texts = alike(block.to_numpy(float).ravel(), 4 if is_estimate else 3, finest)
        for position, column in enumerate(columns):
            cells.iloc[:, column] = texts[position :: len(columns)]
    return cells


class Exportable:
    """A result that can be written as a table for a paper."""

    def grid(self, for_paper: bool = True) -> Grid:
        raise NotImplementedError

    def to_markdown(self) -> str:
        """The table in Markdown, then the notes."""
        return export.markdown(self.grid())

    def to_latex(self) -> str:
        """A LaTeX ``tabular`` for the booktabs package, then the notes."""
        return export.latex(self.grid())

    def to_html(self) -> str:
        """An HTML table that keeps its rules and alignment when it is pasted into Word."""
        return export.html(self.grid())

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        """Write an .xlsx workbook, with the title and the notes."""
        check_ending(path, (".xlsx",))
        with replacing(path) as draft:
            export.workbook(self.grid(), draft)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table, rounded as it is shown. `to_frame()` has the full precision.

        Parameters
        ----------
        path : str or path
            Its ending gives the format: .xlsx, .html, .md, .tex or .csv.

        Raises
        ------
        ValueError
            If the path has another ending.
        """
        ending, grid = check_ending(path, ENDINGS), self.grid()
        if ending == ".xlsx":
            self.to_excel(path)
        elif ending == ".csv":
            write_table(pd.DataFrame(grid.body("  "), columns=grid.flat_header), Path(path))
        else:
            with replacing(path) as draft:
                draft.write_text(_TEXT_FORMATS[ending](grid), encoding="utf-8")


@dataclass(frozen=True, repr=False, eq=False)
class Table(Exportable):
    """A titled table with notes below it, which prints in a terminal or notebook and exports.

    Attributes
    ----------
    title : str
        The line above the table.
    notes : tuple of str
        The remarks and warnings below it.
    """

    title: str
    _frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    _labels: Mapping[Hashable, str] = field(default_factory=dict, kw_only=True)  # of columns
    _scale: str | None = field(default=None, kw_only=True)  # of its estimates

    def to_frame(self) -> pd.DataFrame:
        """The numbers at full precision, under the columns' names and not their labels."""
        return self._frame.copy()

    def shown(self) -> pd.DataFrame:
        """The cells as text, with the row labels as the first column."""
        grid = self.grid(for_paper=False)
        return pd.DataFrame(grid.rows, columns=grid.flat_header, dtype=object)

    def grid(self, for_paper: bool = True) -> Grid:
        """What every format is written from. A terminal keeps the short names of the columns."""
        frame = self._labelled(self._printed())
        corner, names = one_line(frame.index.name or ""), list(map(one_line, frame.columns))
        if self._scale in ("ratio", "odds-ratio"):
            names = ["std_error_of_log" if name == "std_error" else name for name in names]
        if for_paper:
            corner = headings.ROWS.get(corner, corner)
            names = [headings.COLUMNS.get(name, name) for name in names]
        cells = _cells(frame).to_numpy().tolist()
        rows = [[one_line(name), *row] for name, row in zip(frame.index, cells, strict=True)]
        numbers = {
            (at, column): float(value)
            for at, row in enumerate(frame.to_numpy(object))
            for column, value in enumerate(row, 1)
            if isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)
        }
        return Grid(self.title, [corner, *names], rows, self.notes, numbers=numbers)

    def _printed(self) -> pd.DataFrame:
        return self._frame

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With one level of row labels, in which the user's columns go by their labels."""
        index, levels = frame.index, []
        for at, name in enumerate(index.names):
            labels = self._labels if name in _ROWS_OF_COLUMNS else {}
            levels.append([labels.get(value, value) for value in index.get_level_values(at)])
        names = [n if n in _ROWS_OF_COLUMNS else self._labels.get(n, n) for n in index.names]
        if index.nlevels == 1:
            return frame.set_axis(pd.Index(levels[0], name=names[0], tupleize_cols=False))
        joined = [", ".join(map(str, row)) for row in zip(*levels, strict=True)]
        return frame.set_axis(pd.Index(joined, name=", ".join(map(str, names))))

    def __repr__(self) -> str:
        return export.text(self.grid(for_paper=False))

    def _repr_html_(self) -> str:
        # Notebooks would otherwise typeset whatever lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{export.titled_html(self.grid())}</div>'


def check_ending(path: str | os.PathLike[str], endings: tuple[str, ...]) -> str:
    if (ending := Path(path).suffix.lower()) not in endings:
        raise ValueError(
            f"Cannot tell how to write {path}; end its name in {' or '.join(endings)}."
        )
    return ending
