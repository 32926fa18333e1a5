"""Plots of how an effect varies: over subgroups, and along a column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from nnmatch.display.axes import BLUE, LITERAL, axes, label, legend_above, name_rows
from nnmatch.display.plots import effect_axis
from nnmatch.display.table import alike, p_value

_ESTIMATES = ["estimate", "conf_low", "conf_high"]
_FOREST_WIDTH, _LINE_HEIGHT = 8.6, 0.24  # inches
_CHARACTER, _GUTTER = 5.2, 12  # points, in the small font
_MARKED_POINTS = 10


def subgroup_forest(
    frame: pd.DataFrame,
    labels: Sequence[tuple[str | None, str]],
    *,
    scale: str,
    ax: Axes | None = None,
) -> Axes:
    """Each column's levels under its name, with their figures on the right.

    `labels` has each row's column, which is None for the overall effect, and its level.
    """
    names: list[str] = []
    lines, headings = [], {}
    starts = ~frame.index.get_level_values(0).duplicated()
    for (column, level), is_first, test in zip(labels, starts, frame["p_interaction"], strict=True):
        if is_first and column is not None:
            headings[len(names)] = p_value(test)
            names.append(column)
        lines.append(len(names))
        names.append(level)
    is_new = ax is None
    ax = axes(ax, 1.1 + _LINE_HEIGHT * len(names))
    if is_new:
        ax.figure.set_figwidth(_FOREST_WIDTH)  # type: ignore[union-attr]

    values, rows = frame[_ESTIMATES].to_numpy(float), np.array(lines)
    is_overall = np.array([column is None for column, _ in labels])
    ax.hlines(
        rows,
        values[:, 1],
        values[:, 2],
        np.where(is_overall, "black", BLUE).tolist(),
        linewidth=1.4,
    )
    ax.plot(values[~is_overall, 0], rows[~is_overall], "s", color=BLUE, markersize=5)
    ax.plot(values[is_overall, 0], rows[is_overall], "D", color="black", markersize=6)
    if is_overall.sum() == 1:
        ax.axvline(values[0, 0], color="0.6", linewidth=0.8, linestyle=":", zorder=1)
    effect_axis(ax, "x", scale)
    name_rows(ax, names)
    ax.spines["left"].set_visible(False)
    for line, text in enumerate(ax.get_yticklabels()):
        is_bold = line in headings or line in rows[is_overall]
        text.set(fontsize="small", fontweight="bold" if is_bold else "normal")

    table = {
        heading: dict(zip(lines, cells, strict=True))
        for heading, cells in _figures(frame, values).items()
    }
    offset = 0.0
    for heading, cells in (table | {"p for\ninteraction": headings}).items():
        offset += _GUTTER + _CHARACTER * max(map(len, [*heading.split("\n"), *cells.values()]))
        style: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "fontsize": "small"}
        ax.annotate(heading, (1, 1), (offset, 2), "axes fraction", va="bottom", **style)
        for line, cell in cells.items():
            ax.annotate(
                cell, (1, line), (offset, 0), ax.get_yaxis_transform(), va="center", **style
            )
    return ax


def effect_curve(frame: pd.DataFrame, name: object, *, scale: str, ax: Axes | None = None) -> Axes:
    """The estimate against the index, inside its pointwise intervals and its band."""
    ax, frame = axes(ax), frame.sort_index()
    at = frame.index.to_numpy(float)
    fill: dict[str, Any] = {"color": BLUE, "linewidth": 6 * (len(frame) == 1)}
    band = ax.fill_between(at, frame["band_low"], frame["band_high"], alpha=0.14, **fill)
    pointwise = ax.fill_between(at, frame["conf_low"], frame["conf_high"], alpha=0.28, **fill)
    marker = "o" if len(at) <= _MARKED_POINTS else ""
    (line,) = ax.plot(at, frame["estimate"], color=BLUE, marker=marker)
    ax.set_xlabel(label(name), **LITERAL)
    effect_axis(ax, "y", scale)
    names = ["Estimate", "95% at each value", "95% at all values at once"]
    legend_above(ax, [line, pointwise, band], names)
    return ax


def _figures(frame: pd.DataFrame, values: Any) -> dict[str, list[str]]:
    """The columns of text beside a forest plot, by heading."""
    figures = {}
    for side in ("treated", "control"):
        heading, cells = f"{side.title()}\nn", [f"{count:,}" for count in frame[f"n_{side}"]]
        if f"events_{side}" in frame:
            heading = f"{side.title()}\nevents / n"
            cells = [f"{k:,} / {n}" for k, n in zip(frame[f"events_{side}"], cells, strict=True)]
        figures[heading] = cells
    figures["Estimate\n(95% interval)"] = [
        (f"{estimate} ({low} to {high})" if low else estimate) if estimate else "failed"
        for estimate, low, high in np.reshape(alike(values.ravel(), 3), values.shape)
    ]
    return figures
