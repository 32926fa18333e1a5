"""Plots of plain tables. Each takes `ax` and returns Matplotlib axes."""

from typing import Any, Literal

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.lines import Line2D

from nnmatch.display.axes import (
    BLUE,
    GREY,
    LITERAL,
    ORANGE,
    axes,
    label,
    legend_above,
    name_rows,
    plain_log_ticks,
    rows_height,
    series_style,
)
from nnmatch.display.table import alike
from nnmatch.support.arrays import Floats

MOST_COVARIATES = 80
_ESTIMATES = ["estimate", "conf_low", "conf_high"]
_SCALES = {"difference": "Difference", "ratio": "Ratio", "odds-ratio": "Odds ratio", "mean": "Mean"}
_ARMS = ((True, "Treated", BLUE), (False, "Control", ORANGE))
_GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--", "zorder": 1}


def love(smd: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A row per covariate, the worst balanced first, and a marker per column of `smd`."""
    sizes = smd.abs().reset_index(drop=True)
    worst = sizes.max(axis=1).sort_values(ascending=False, kind="stable").index[:MOST_COVARIATES]
    ax = axes(ax, rows_height(len(worst), sizes.shape[1]))
    rows, count = np.arange(len(worst)), sizes.shape[1]
    # Good schemes all sit near 0, so each gets its own height within the row.
    offsets = (np.arange(count) - count / 2) * min(0.2, 0.8 / max(count, 1))
    offsets[:1] = 0
    handles = []
    for position, values in enumerate(sizes.loc[worst].to_numpy(float).T):
        style = series_style(position - 1)
        if position == 0:
            style |= {"color": GREY, "marker": "o", "markerfacecolor": "white"}
        else:
            style["markeredgewidth"] = 0
        handles += ax.plot(values, rows + offsets[position], markersize=5.5, **style)
    ax.axvline(0.1, **_GUIDE)
    ax.grid(axis="y", color="0.9", linewidth=0.6)
    right = max(ax.get_xlim()[1], 0.12)
    ax.set(xlim=(-0.025 * right, right), xlabel="Absolute standardized difference")
    name_rows(ax, smd.index[worst])
    if len(worst) < len(smd):
        ax.set_ylabel(f"The {len(worst)} worst balanced of {len(smd):,}")
    legend_above(ax, handles, smd.columns)
    return ax


def forest(frame: pd.DataFrame, *, scale: str, ax: Axes | None = None) -> Axes:
    """A row per estimate, with its interval drawn and written out."""
    ax = axes(ax, rows_height(len(frame)))
    values, rows = frame[_ESTIMATES].to_numpy(float), np.arange(len(frame))
    ax.hlines(rows, values[:, 1], values[:, 2], color=BLUE, linewidth=1.6)
    ax.plot(values[:, 0], rows, "s", color=BLUE)
    effect_axis(ax, "x", scale)
    name_rows(ax, frame.index)
    if frame.index.name not in (None, "scheme", "outcome"):
        ax.set_ylabel(label(frame.index.name), **LITERAL)
    texts = [
        (f"{estimate} ({low} to {high})" if low else f"{estimate} (no interval)")
        if estimate
        else "failed"
        for estimate, low, high in (alike(row, 3) for row in values)
    ]
    side = ax.secondary_yaxis("right")
    side.set_ticks(rows, texts, fontsize="small")
    side.tick_params(length=0)
    side.spines["right"].set_visible(False)
    ax.spines["left"].set_visible(False)
    return ax


def over_matches(frame: pd.DataFrame, *, chosen: int, scale: str, ax: Axes | None = None) -> Axes:
    """The estimate and its interval against M, which is the index."""
    ax = axes(ax)
    counts, (estimate, low, high) = frame.index.to_numpy(), frame[_ESTIMATES].to_numpy(float).T
    ax.vlines(counts, low, high, color=BLUE, linewidth=1.2)
    ax.plot(counts, estimate, "o-", color=BLUE, linewidth=0.8, markerfacecolor="white")
    if (reported := counts == chosen).any():
        mark = ax.plot(counts[reported], estimate[reported], "D", color="black", markersize=7)
        legend_above(ax, mark, [f"Reported: M = {chosen:,}"])
    ax.set(xscale="log", xlabel="Number of matches, M (log scale)")
    ticks = [counts[0]]
    for count in counts[1:]:  # leave out the labels that would touch
        if count / ticks[-1] > (counts[-1] / counts[0]) ** 0.07:
            ticks.append(count)
    ax.set_xticks(ticks, [f"{count:,}" for count in ticks])
    ax.set_xticks([], minor=True)
    effect_axis(ax, "y", scale)
    return ax


def overlap(units: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each arm's propensities, the treated above the axis and the controls below."""
    ax = axes(ax)
    edges, handles = np.linspace(0, 1, 21), {}
    for is_treated, name, colour in _ARMS:
        arm = units[units["treated"] == is_treated]
        height = (1 if is_treated else -1) / len(arm)
        raw, weighted, unsupported = (
            height * np.histogram(arm["propensity"].clip(0, 1), 20, (0, 1), weights=mass)[0]
            for mass in (None, arm["weight"], 1.0 * arm["unsupported"])
        )
        ax.stairs(raw, edges, fill=True, color=colour, alpha=0.6 if is_treated else 0.35)
        handles["After weighting"] = ax.stairs(weighted, edges, color="black", linewidth=1.2)
        if unsupported.any():
            handles["No comparable units"] = ax.stairs(
                unsupported, edges, hatch="////", color=GREY, linewidth=0
            )
        corner: dict[str, Any] = {"ha": "right", "va": "center", "transform": ax.transAxes}
        ax.text(1, 0.97 if is_treated else 0.04, f"{name} (n = {len(arm):,})", **corner)
    reach = 1.15 * np.abs(ax.get_ylim()).max()
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(xlim=(0, 1), ylim=(-reach, reach))
    ax.set(xlabel="Estimated chance of treatment", ylabel="Share of the arm")
    _percentages(ax, "y")
    legend_above(ax, [ax.patches[0], *handles.values()], ["As observed", *handles])
    return ax


def overlap_of_arms(units: pd.DataFrame, rarest: object, *, ax: Axes | None = None) -> Axes:
    """A band for each arm, with its units' chances of the rarest one."""
    arms, span = list(units.groupby("arm", observed=True)), (0, units["propensity"].max())
    edges = np.histogram_bin_edges(units["propensity"], 20, span)
    raw, weighted = np.empty((2, len(arms), 20))
    for at, (_, arm) in enumerate(arms):
        raw[at] = np.histogram(arm["propensity"], edges)[0] / len(arm)
        weighted[at] = np.histogram(arm["propensity"], edges, weights=arm["weight"])[0] / len(arm)
    tallest = max(raw.max(), weighted.max())
    ax = _bands(ax, [f"{label(name)}\nn = {len(arm):,}" for name, arm in arms])
    handles = [
        _in_bands(ax, raw / tallest, edges, fill=True, color=BLUE, alpha=0.45),
        _in_bands(ax, weighted / tallest, edges, color="black", linewidth=1.1),
    ]
    ax.set_xlabel(f"Estimated chance of the rarest arm, {label(rarest)}", **LITERAL)
    ax.set(xlim=span, ylabel=f"Share of the arm, up to {tallest:.0%}")
    legend_above(ax, handles, ["As observed", "After weighting"])
    return ax


def weights(units: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each arm's weights. The counts are on a log scale, so that one large weight shows."""
    edges = np.linspace(min(units["weight"].min(), 0), 1.02 * max(units["weight"].max(), 2), 41)
    if "arm" in units:
        arms = [(label(name), each) for name, each in units.groupby("arm", observed=True)["weight"]]
    else:
        arms = [(name, units["weight"][units["treated"] == side]) for side, name, _ in _ARMS]
    counts = np.array([np.histogram(values[values != 0], edges)[0] for _, values in arms])
    names, gap = [], "\n" if "arm" in units else " "
    for name, values in arms:
        unused = (values == 0).sum()
        names.append(f"{name}{gap}({unused:,} more at 0)" if unused else name)
    if "arm" in units:
        ax, heights = _bands(ax, names), np.log1p(counts) / np.log1p(counts.max())
        _in_bands(ax, heights, edges, fill=True, color=BLUE, alpha=0.6)
        ax.set_ylabel(f"Units, up to {counts.max():,} (log scale)")
    else:
        ax = axes(ax)
        handles = [
            ax.stairs(counts[0], edges, color=BLUE, zorder=2, linewidth=1.6),
            ax.stairs(counts[1], edges, color=ORANGE, zorder=1, fill=True, alpha=0.4),
        ]
        ax.set_yscale("log")
        ax.set(ylim=(0.6, max(ax.get_ylim()[1], 10)), ylabel="Units (log scale)")
        plain_log_ticks(ax.yaxis)
        ax.yaxis.set_major_formatter("{x:,.0f}")
        legend_above(ax, handles, names)
    ax.axvline(1, **_GUIDE)
    ax.set(xlim=edges[[0, -1]], xlabel="Weight, relative to the arm's mean")
    return ax


def _bands(ax: Axes | None, names: list[str]) -> Axes:
    """Axes with a band of height 1 for each name, the first at the top."""
    ax, floors = axes(ax, 1.2 + max(0.5 * len(names), 2.4)), np.arange(len(names))[::-1]
    ax.set_yticks(floors + 0.4, names, **LITERAL)
    ax.hlines(floors, 0, 1, transform=ax.get_yaxis_transform(), color=GREY, linewidth=0.6)
    ax.set_ylim(0, len(names))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def _in_bands(ax: Axes, heights: Floats, edges: Floats, **style: Any) -> Any:
    """A histogram in each band, from heights of 0 to 1. Returns one, for the legend."""
    for floor, row in enumerate(heights[::-1]):
        drawn = ax.stairs(floor + 0.9 * row, edges, baseline=floor, **style)
    return drawn


def contours(
    bound: pd.DataFrame, points: pd.DataFrame, *, null: float, ax: Axes | None = None
) -> Axes:
    """A bound over cf_y (the index) and cf_d (the columns), with some confounders marked."""
    ax = axes(ax, 4.8)
    values = np.ma.masked_invalid(bound.to_numpy(float))
    grid = bound.columns.to_numpy(float), bound.index.to_numpy(float), values
    handles, names = [], list(points.index)
    for position, point in enumerate(points[["cf_d", "cf_y"]].to_numpy()):
        handles += ax.plot(*point, clip_on=False, zorder=3, **series_style(position))
    if values.count() and values.min() < values.max():
        lines = ax.contour(*grid, 8, colors="0.55", linewidths=0.8, linestyles="solid")
        named = [level for level in lines.levels if level != null]
        for text in ax.clabel(lines, named, fmt="%g", fontsize="small", colors=GREY):
            x, y = text.get_position()
            text.set_visible(min(x / grid[0][-1], y / grid[1][-1]) > 0.015)  # or an axis cuts it
        handles.append(Line2D([], [], color="0.55", linewidth=0.8))
        names.append("Worst-case effect")
        if values.min() < null < values.max():
            ax.contour(*grid, [null], colors="black", linewidths=2)
            handles.append(Line2D([], [], color="black", linewidth=2))
            names.append("No effect")
    ax.set(
        xlim=(0, grid[0][-1]),
        ylim=(0, grid[1][-1]),
        xlabel="Confounder's share of the weights' variation (cf_d)",
        ylabel="Its share of the residual variance (cf_y)",
    )
    _percentages(ax, "x")
    _percentages(ax, "y")
    legend_above(ax, handles, names)
    return ax


def _percentages(ax: Axes, which: Literal["x", "y"]) -> None:
    ax.locator_params(axis=which, steps=[1, 2, 5, 10])
    getattr(ax, f"{which}axis").set_major_formatter(_percentage)


def _percentage(share: float, _position: int) -> str:
    return f"{100 * abs(share):.3g}%"


def effect_axis(ax: Axes, which: Literal["x", "y"], scale: str) -> None:
    """Mark no effect, and make the axis logarithmic for a ratio."""
    is_ratio = scale in ("ratio", "odds-ratio")
    if scale != "mean":
        (ax.axvline if which == "x" else ax.axhline)(float(is_ratio), **_GUIDE)
    title = f"{_SCALES[scale]} and 95% interval" + (" (log scale)" if is_ratio else "")
    ax.set(**{f"{which}label": title})
    if is_ratio:
        low, high = getattr(ax.dataLim, f"interval{which}")
        low, high = min(low if low > 0 else getattr(ax.dataLim, f"minpos{which}"), 1), max(high, 1)
        margin = max((high / low) ** 0.05, 1.01)
        ax.set(**{f"{which}lim": (low / margin, high * margin)})
        ax.set(**{f"{which}scale": "log"})
        plain_log_ticks(getattr(ax, f"{which}axis"))
    else:
        ax.autoscale(axis=which)
        ax.locator_params(axis=which, nbins=6)
