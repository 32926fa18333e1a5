"""Survival curves with their intervals, and the numbers at risk beneath."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib import ticker
lazy from matplotlib.axes import Axes

from nnmatch.display.axes import (
    HEIGHT,
    LITERAL,
    axes,
    label,
    legend_above,
    series_style,
)
from nnmatch.display.summary import Facts, named
from nnmatch.support.arrays import Floats

_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
_LINE = 13  # points, from one row of numbers at risk to the next


def survival_plot(
    steps: pd.DataFrame,
    limits: pd.DataFrame,
    at_risk: Callable[[Floats], Floats],
    facts: Facts,
    *,
    kind: str,
    ax: Axes | None = None,
) -> Axes:
    """`steps` has each arm's risk by time, and `limits` its risk, low and high by arm and time."""
    ax, end = axes(ax, HEIGHT + (steps.shape[1] + 2) * _LINE / 72), facts["latest"]
    times, handles = np.concatenate([[0], steps.index, [end]]), []

    def shown(risks: Floats) -> Floats:
        return 1 - risks if kind == "survival" else risks

    for position, (arm, column) in enumerate(steps.items()):
        colour, on_grid = series_style(position)["color"], limits.xs(arm)
        risks = np.concatenate([[0], column, column.iloc[-1:] if len(column) else [0]])
        # Between the grid's times, the limits keep their distance from the curve.
        middle, *ends = on_grid.to_numpy().T
        low, high = (
            shown(np.clip(risks + np.interp(times, [0, *on_grid.index], [0, *(e - middle)]), 0, 1))
            for e in ends
        )
        ax.fill_between(times, low, high, step="post", color=colour, alpha=0.16, linewidth=0)
        style: dict[str, Any] = {"color": colour, "linestyle": _DASHES[position % len(_DASHES)]}
        handles += ax.step(times, shown(risks), where="post", linewidth=1.5, **style)

    bottom, top = ax.get_ylim()
    ax.set(
        xlim=(0, end or 1), ylim=(max(bottom, 0), 1.005) if kind == "survival" else (0, min(top, 1))
    )
    ax.yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    event, unit = (
        label(named(facts, facts["event"])),
        f" ({facts['unit']})" if facts["unit"] else "",
    )
    name = f"Free of {event}" if kind == "survival" else f"Cumulative incidence of {event}"
    ax.set_ylabel(name, **LITERAL)
    ax.set_xlabel(label(named(facts, facts["time"])) + unit, **LITERAL)
    names = [label(arm if "arms" in facts else str(arm).capitalize()) for arm in steps.columns]
    legend_above(ax, handles, names)

    round_times = ticker.MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]).tick_values(0, end or 1)
    ticks = np.array([tick for tick in round_times if 0 <= tick <= end])
    ax.set_xticks(ticks, [f"{tick:,.10g}" for tick in ticks])
    _numbers_at_risk(ax, ticks, names, at_risk(ticks))
    return ax


def _numbers_at_risk(ax: Axes, times: Floats, names: list[str], counts: Floats) -> None:
    """They hang from the axes, so that they work in any figure that the user has laid out."""

    def write(text: str, time: float, row: int, shift: float = 0, **style: Any) -> None:
        ax.annotate(
            text, (time, 0), (shift, -42 - _LINE * row), xycoords=("data", "axes fraction"),
            textcoords="offset points", va="top", fontsize="small", annotation_clip=False,
            **LITERAL, **style,
        )  # fmt: skip

    margin = -10 - 2.7 * len(f"{counts.max():,.0f}")
    write("At risk", 0, 0, margin, ha="right", fontweight="bold")
    for row, (name, in_arm) in enumerate(zip(names, counts, strict=True), 1):
        write(name, 0, row, margin, ha="right", color=series_style(row - 1)["color"])
        for time, count in zip(times, in_arm, strict=True):
            write(f"{count:,.0f}", time, row, ha="center")
