"""Survival curves as text and as a plot, from plain values."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nnmatch.display.axes import HEIGHT, LITERAL, axes, label, legend_above, series_style
from nnmatch.display.summary import Facts, design_lines, figures, interval, render
from nnmatch.display.table import Text, alike, p_value
from nnmatch.support.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
_LINE = 13  # points, from one row of numbers at risk to the next


def with_interval(facts: Facts) -> str:
    return f"{figures(facts)[0]} ({interval(facts)})"


def arm_names(facts: Facts) -> tuple[str, str]:
    return (facts["arm"], facts["reference"]) if "arm" in facts else ("treated", "not")


def endpoint_summary(facts: Facts) -> Text:
    treatment, scale = facts["treatment"], facts["scale"]
    if "arm" in facts:
        treatment = f"{treatment} = {facts['arm']} against {facts['reference']}"
    lines = {scale.capitalize(): with_interval(facts)}
    lines["p-value"] = p_value(facts["p_value"]) or "not available"
    if facts["outcome_model"] != "none":
        shown = [facts["estimate"], *facts["conf_int"], facts["weights_alone"]]
        alone = alike(shown, std_error=facts["std_error"])[-1]
        lines["Weights alone"] = f"{alone}, without the models"
    for name, key in zip(arm_names(facts), ("mean_treated", "mean_control"), strict=True):
        if key in facts:
            lines[f"{facts['statistic']} if {name}"] = with_interval(facts[key])
    lines |= design_lines(facts)
    lines |= {"Outcome model": facts["outcome_model"], "Variance": facts["variance"]}
    title = f"{facts['estimand']}: effect of {treatment} on {facts['outcome']}"
    return render(f"{title}, for {facts['population']}", lines, facts["notes"], facts["warnings"])


def effect_lines(facts: Facts) -> dict[str, str]:
    """Each estimate, with its 95% interval."""
    lines = {}

    def add(effect: Facts, of_arms: str, of_effect: str) -> None:
        when = "" if effect["at"] is None else f" by {effect['at']:,g}"
        if of_arms:
            for name, key in zip(arm_names(effect), ("mean_treated", "mean_control"), strict=True):
                lines[f"{of_arms}{when} if {name}"] = with_interval(effect[key])
        arm = f", {effect['arm']}" if "arm" in effect else ""
        lines[f"{of_effect}{when}{arm}"] = with_interval(effect)

    for time in dict.fromkeys(effect["at"] for effect in facts["risks"]):
        for effect in facts["risks"]:
            if effect["at"] == time:
                add(effect, "Risk", "Risk difference")
        for effect in facts["risk_ratios"]:
            if effect["at"] == time:
                add(effect, "", "Risk ratio")
    for effect in facts["restricted_means"]:
        add(effect, "", "Event-free time gained")
    for effect in facts["hazard_ratios"]:
        add(effect, "", "Hazard ratio")
    return lines


def follow_up_lines(facts: Facts) -> dict[str, str]:
    def counts(kind: str) -> str:
        word = "at " if "arms" in facts else ""
        return ", ".join(f"{each[kind]:,} {word}{each['arm']}" for each in facts["endings"])

    lines = {"Events": counts("events")}
    if any(each["competing"] for each in facts["endings"]):
        lines["Competing events"] = counts("competing")
    lines["Censored"] = counts("censored")
    lines["Curves end at"] = f"{facts['latest']:,g} {facts['unit'] or ''}".strip()
    return {
        **lines,
        **design_lines(facts),
        "Outcome model": facts["outcome_model"],
        "Censoring": facts["censoring"],
        "Variance": facts["variance"],
    }


def curves_summary(facts: Facts) -> Text:
    against = f", against {facts['arms'][0]['level']}" if "arms" in facts else ""
    title = (
        f"{facts['estimand']}: effect of {facts['treatment']}{against} on {facts['event']} over "
        f"{facts['time']}, for {facts['population']} (95% intervals)"
    )
    lines = effect_lines(facts) | follow_up_lines(facts)
    return render(title, lines, facts["notes"], facts["warnings"])


def survival_plot(
    steps: pd.DataFrame,
    limits: pd.DataFrame,
    at_risk: Callable[[Floats], Floats],
    facts: Facts,
    *,
    kind: str,
    ax: "Axes | None" = None,
) -> "Axes":
    """`steps` has each arm's risk by time, and `limits` its risk, low and high by arm and time."""
    from matplotlib import ticker

    ax, end = axes(ax, plot_height(steps.shape[1])), facts["latest"]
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
    event, unit = label(facts["event"]), f" ({facts['unit']})" if facts["unit"] else ""
    name = f"Free of {event}" if kind == "survival" else f"Cumulative incidence of {event}"
    ax.set_ylabel(name, **LITERAL)
    ax.set_xlabel(label(facts["time"]) + unit, **LITERAL)
    names = [label(arm if "arms" in facts else str(arm).capitalize()) for arm in steps.columns]
    legend_above(ax, handles, names)

    ticks = ticker.MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]).tick_values(0, end or 1)
    ticks = np.array([tick for tick in ticks if 0 <= tick <= end])
    ax.set_xticks(ticks, [f"{tick:,.10g}" for tick in ticks])
    _numbers_at_risk(ax, ticks, names, at_risk(ticks))
    return ax


def plot_height(n_arms: int) -> float:
    return HEIGHT + (n_arms + 2) * _LINE / 72


def _numbers_at_risk(ax: "Axes", times: Floats, names: list[str], counts: Floats) -> None:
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
