"""Risks in percent, and the number needed to treat in words."""

from dataclasses import dataclass, field
from math import ceil, floor, isfinite, log10
from typing import Any

from nnmatch.display.export import Grid, one_line
from nnmatch.display.table import Table, alike, fixed

Facts = dict[str, Any]  # here an `estimate` with its `conf_int`


@dataclass(frozen=True, repr=False, eq=False)
class Risks(Table):
    """A 0/1 outcome's risks and their contrasts, crude and adjusted.

    In `to_frame()`, risks and differences are proportions. `crude` and `adjusted` each have their
    95% limits, as in `crude_low` and `crude_high`, and the rows of risks have `events` and `n`.
    """

    _rows: list[list[str]] = field(kw_only=True)  # those with a name alone are headings

    def grid(self, for_paper: bool = True) -> Grid:
        header = ["Measure", "Events / N", "Crude (95% CI)", "Adjusted (95% CI)"]
        rows = [list(map(one_line, row)) for row in self._rows]
        measures = [at for at, row in enumerate(rows) if any(row[1:])]
        return Grid(self.title, header, rows, self.notes, indented=measures)


def percent_places(*risks: float) -> int:
    """One decimal, or as many as show two digits of the larger risk."""
    largest = 100 * max(risks)
    return min(max(1, 1 - floor(log10(largest))), 6) if largest > 0 else 1


def percents(facts: Facts, places: int) -> list[str]:
    return [fixed(100 * value, f".{places}f") for value in (facts["estimate"], *facts["conf_int"])]


def risk(facts: Facts, places: int, unit: str = "%") -> str:
    value, low, high = percents(facts, places)
    return _with_interval(value + unit, low, high)


def ratio(facts: Facts | None) -> str:
    if facts is None:
        return "undefined"
    return _with_interval(
        *alike([facts["estimate"], *facts["conf_int"]], 3 - (facts["estimate"] < 1))
    )


def events(arm: Facts) -> str:
    return f"{arm['events']:,} / {arm['n']:,}"


def number_needed(difference: Facts, in_full: bool = False) -> str:
    """Whether an event is good or bad is not known, so `in_full` it says "more" or "fewer"."""
    value, (low, high) = difference["estimate"], difference["conf_int"]
    if value == 0:
        return "undefined"
    text = _units(value)
    if in_full:
        text += f" for one {'more' if value > 0 else 'fewer'} event"
    if not isfinite(low + high):
        return text
    least, most = max(low, high, key=abs), min(low, high, key=abs)
    limit = f"to {_units(most)}" if low > 0 or high < 0 else "or more"
    return f"{text} ({_units(least)} {limit})"


def _units(difference: float) -> str:
    """Rounded up, as is the custom."""
    return f"{ceil(round(1 / abs(difference), 6)):,}"


def _with_interval(value: str, low: str, high: str) -> str:
    return f"{value} ({low} to {high})" if low and high else value
