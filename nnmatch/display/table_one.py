"""Table 1 as a journal prints it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import floor, isnan, log10
from typing import Any, Literal, NamedTuple

from nnmatch.display.export import Grid, one_line
from nnmatch.display.table import Table, fixed

MOST_LEVELS = 30  # a column with more gets one row
Statistics = dict[str, float]  # by the name of a column of `to_frame`


class Variable(NamedTuple):
    name: Hashable
    label: str
    form: Literal["mean", "median", "levels", "yes or no"]
    whole: Statistics
    levels: dict[Any, Statistics]


class Column(NamedTuple):
    """One arm at one stage; or, with no arm, that stage's standardized difference."""

    stage: str
    arm: Hashable
    group: str
    heading: str
    size: int = 0
    effective_size: float = 0.0
    is_even: bool = True  # its rows have equal weights

    def key(self, statistic: str) -> str:
        arm = "" if self.arm is None else f"_{self.arm}"
        return f"{statistic}{arm}_{self.stage}"


@dataclass(frozen=True, repr=False, eq=False)
class TableOne(Table):
    """Each arm's characteristics, before and after the design.

    `to_frame()` has a row for each (column, level), with the level "" for the column as a whole.
    Its columns are named as in `mean_treated_before`, for the statistics `n`, `missing`, `percent`,
    `mean`, `sd`, `median`, `q1` and `q3`; `smd_before` and `smd_after` compare the arms.
    """

    _variables: Sequence[Variable] = field(kw_only=True)
    _columns: Sequence[Column] = field(kw_only=True)

    def grid(self, for_paper: bool = True) -> Grid:
        columns = self._columns
        indented: list[int] = []
        rows = [["N", *(f"{column.size:,}" if column.size else "" for column in columns)]]
        if not all(column.is_even for column in columns):
            sizes = (f"{c.effective_size:,.0f}" if c.size else "" for c in columns)
            rows.append(["Effective N", *sizes])
        for variable in self._variables:
            first, *others = _rows(variable, columns)
            indented += range(len(rows) + 1, len(rows) + 1 + len(others))
            rows += [first, *others]
        groups = ["", *(column.group for column in columns)]
        header = ["Characteristic", *(one_line(column.heading) for column in columns)]
        return Grid(self.title, header, rows, self.notes, groups if any(groups) else (), indented)


def _rows(variable: Variable, columns: Sequence[Column]) -> list[list[str]]:
    label, whole, levels = one_line(variable.label), variable.whole, variable.levels

    def row(name: str, cells: Any, has_smd: bool = False) -> list[str]:
        return [name] + [
            cells(column)
            if column.size
            else fixed(whole[column.key("smd")], ".3f")
            if has_smd
            else ""
            for column in columns
        ]

    def level_row(name: str, level: Statistics, has_smd: bool = False) -> list[str]:
        return row(name, lambda column: _count(level, column), has_smd)

    if variable.form == "yes or no":
        rows = [level_row(f"{label}, n (%)", levels[1], True)]
    elif variable.form == "levels" and len(levels) > MOST_LEVELS:
        rows = [row(f"{label} ({len(levels):,} levels)", lambda _: "", True)]
    elif variable.form == "levels":
        rows = [row(f"{label}, n (%)", lambda _: "", True)]
        rows += [level_row(_level_name(name), level) for name, level in levels.items()]
    else:
        form = _number_format([whole.get(column.key("sd"), 0.0) for column in columns])
        words = "mean (SD)" if variable.form == "mean" else "median [IQR]"
        rows = [row(f"{label}, {words}", lambda column: _numbers(whole, column, form), True)]
    if any(whole.get(column.key("missing")) for column in columns):
        rows.append(row("Missing, n", lambda column: f"{whole[column.key('missing')]:,}"))
    return rows


def _level_name(level: Any) -> str:
    """Codes read as floats if their column has gaps."""
    return one_line(int(level) if isinstance(level, float) and level.is_integer() else level)


def _count(level: Statistics, column: Column) -> str:
    """After unequal weights a count of rows would not go with its percentage."""
    percent = fixed(level[column.key("percent")], ".1f")
    if not percent:
        return ""
    if column.stage == "after" and not column.is_even:
        return f"{percent}%"
    return f"{level[column.key('n')]:,} ({percent})"


def _numbers(whole: Statistics, column: Column, form: str) -> str:
    mean, sd, median, low, high = (
        fixed(whole[column.key(name)], form) if column.key(name) in whole else ""
        for name in ("mean", "sd", "median", "q1", "q3")
    )
    if median:
        return f"{median} [{low}, {high}]"
    return f"{mean} ({sd})" if sd else mean


def _number_format(deviations: list[float]) -> str:
    """Two digits of the standard deviation, and one decimal unless it is in the hundreds."""
    spread = max((each for each in deviations if not isnan(each)), default=0.0) or 1.0
    if spread < 1e-6:
        return ".3g"
    return ",.0f" if spread >= 100 else f",.{max(1, 1 - floor(log10(spread)))}f"
