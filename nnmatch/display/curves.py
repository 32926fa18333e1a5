"""Survival curves and their effects as text, from plain values."""

from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from nnmatch.display.risks import percent_places, risk
from nnmatch.display.summary import (
    Facts,
    analysis_lines,
    design_lines,
    figures,
    interval,
    named,
    render,
)
from nnmatch.display.table import Text, alike, p_value


def with_interval(facts: Facts) -> str:
    return f"{figures(facts)[0]} ({interval(facts)})"


def arm_names(facts: Facts) -> tuple[str, str]:
    return (facts["arm"], facts["reference"]) if "arm" in facts else ("treated", "not")


def endpoint_summary(facts: Facts) -> Text:
    treatment, scale = named(facts, facts["treatment"]), facts["scale"]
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
    lines |= analysis_lines(facts)
    title = f"{facts['estimand']}: effect of {treatment} on {facts['outcome']}"
    return render(f"{title}, for {facts['population']}", lines, facts["notes"], facts["warnings"])


def effect_lines(facts: Facts) -> dict[str, str]:
    """Each estimate, with its 95% interval."""
    lines = {}

    def add(kind: str, name: str, at: float | None = None, show: Any = with_interval) -> None:
        for effect in facts[kind]:
            if at is None or effect["at"] == at:
                when = "" if effect["at"] is None else f" by {effect['at']:,g}"
                arm = f", {effect['arm']}" if "arm" in effect else ""
                lines[f"{name}{when}{arm}"] = show(effect)

    for at, effects in groupby(facts["risks"], itemgetter("at")):
        means = {
            name: effect[key]
            for effect in effects
            for name, key in zip(arm_names(effect), ("mean_treated", "mean_control"), strict=True)
        }
        places = percent_places(*(mean["estimate"] for mean in means.values()))
        lines |= {f"Risk by {at:,g} if {name}": risk(mean, places) for name, mean in means.items()}
        add("risks", "Risk difference", at, partial(risk, places=places, unit=" points"))
        add("risk_ratios", "Risk ratio", at)
    add("restricted_means", "Event-free time gained")
    add("hazard_ratios", "Hazard ratio")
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
    treatment, event, time = (named(facts, facts[role]) for role in ("treatment", "event", "time"))
    title = (
        f"{facts['estimand']}: effect of {treatment}{against} on {event} over "
        f"{time}, for {facts['population']} (95% intervals)"
    )
    lines = effect_lines(facts) | follow_up_lines(facts)
    return render(title, lines, facts["notes"], facts["warnings"])
