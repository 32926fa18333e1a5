"""Plots of a shift report's table, whose rows come in order of importance."""

import pandas as pd
lazy from matplotlib.axes import Axes

from nnmatch.display.axes import BLUE, ORANGE, axes, name_rows

_MOST_ROWS = 20


def plot_shares(table: pd.DataFrame, divergence: float, ax: Axes | None) -> Axes:
    shown, ax = _rows(table, ax)
    bars = ax.barh(range(len(shown)), 100 * shown["share"], height=0.6, color=BLUE)
    ax.bar_label(bars, fmt="%.0f%%", padding=3)
    ax.set(xlim=(0, 110), xlabel="Share of the shift (%)")
    found = shown["share"].any()
    ax.set_title(f"KL divergence {divergence:.3f} nats" if found else "No shift detected")
    return ax


def plot_divergences(table: pd.DataFrame, ax: Axes | None) -> Axes:
    shown, ax = _rows(table, ax)
    rows = range(len(shown))
    ax.hlines(rows, shown["kl_before"], shown["kl_after"], color="0.8", zorder=1)
    ax.plot(shown["kl_before"], rows, "o", color=ORANGE, mfc="none", ms=9, label="Before weighting")
    ax.plot(shown["kl_after"], rows, "o", color=BLUE, label="After weighting")
    ax.set(xlabel="KL divergence of the column alone (nats)", title="Balance")
    ax.legend(loc="lower right")
    return ax


def _rows(table: pd.DataFrame, ax: Axes | None) -> tuple[pd.DataFrame, Axes]:
    """The rows that fit, and axes with their names down the side."""
    shown = table.head(_MOST_ROWS)
    ax = axes(ax, 1.6 + 0.3 * len(shown))
    name_rows(ax, shown.index)
    if len(shown) < len(table):
        ax.set_ylabel(f"The first {len(shown)} of {len(table):,} columns")
    return shown, ax
