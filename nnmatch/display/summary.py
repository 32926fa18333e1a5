"""The text of a design or an effect, from its plain values."""

import textwrap
from collections.abc import Hashable, Iterable
from math import nan
from typing import Any

from nnmatch.display import risks
from nnmatch.display.export import wrap
from nnmatch.display.table import Text, alike, number, p_value

Facts = dict[str, Any]


class Summarised:
    """Prints as its summary."""

    def summary(self) -> Text:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def render(
    title: str, lines: dict[str, str], notes: Iterable[str] = (), warnings: Iterable[str] = ()
) -> Text:
    width = max(map(len, lines)) + 2
    body = [
        textwrap.fill(
            text, 88, initial_indent=f"  {label:<{width}}", subsequent_indent=" " * (width + 2)
        )
        for label, text in lines.items()
    ]
    remarks = [f"Note: {note}" for note in notes] + [f"Warning: {text}" for text in warnings]
    return Text("\n".join([title, *body, *wrap(remarks)]))


def named(facts: Facts, column: Hashable) -> str:
    """A column's label, or else its name."""
    return str(facts.get("labels", {}).get(column, column))


def figures(facts: Facts) -> list[str]:
    """The estimate and its interval's ends, to the same decimal place."""
    return alike([facts["estimate"], *facts["conf_int"]], std_error=facts["std_error"])


def interval(facts: Facts) -> str:
    _, low, high = figures(facts)
    return f"{low} to {high}" if low and high else "not available"


def estimate_lines(facts: Facts) -> dict[str, str]:
    estimate, error = figures(facts)[0], number(facts["std_error"]) or "not available"
    if facts.get("scale", "difference") != "difference":
        estimate, error = f"{estimate} ({facts['scale']})", f"{error} (of the logarithm)"
    return {"Estimate": estimate, "Standard error": error, "95% interval": interval(facts)}


def design_summary(facts: Facts) -> Text:
    title = f"Design for the {facts['estimand']} of {named(facts, facts['treatment'])}"
    return render(title, design_lines(facts), facts["notes"], facts["warnings"])


def effect_summary(facts: Facts) -> Text:
    treatment = named(facts, facts["treatment"])
    if "arm" in facts:
        treatment = f"{treatment} = {facts['arm']} against {facts['reference']}"
    title = (
        f"{facts['estimand']}: effect of {treatment} on {outcome(facts)} for {facts['population']}"
    )
    lines = contrast_lines(facts) | analysis_lines(facts)
    return render(title, lines, facts["notes"], facts["warnings"])


def arms_summary(effects: str, means: str, facts: Facts) -> Text:
    """`effects` and `means` are their tables, as text."""
    lines: dict[str, str] = {"Population": facts["population"]}
    if facts["outcome_model"] != "none":
        alone = alike([effect["weights_alone"] for effect in facts["effects"]])
        lines["Weights alone"] = ", ".join(alone)
    tables = f"{effects}\n\n{means}\n"
    if "events" in facts:
        by_arm = {arm: mean for each in facts["effects"] for arm, mean in _means(each).items()}
        tables, lines = f"{effects}\n", _risk_lines(facts, by_arm) | lines
    return render(tables, lines | analysis_lines(facts), facts["notes"], facts["warnings"])


def outcomes_summary(table: str, outcomes: list[Facts]) -> Text:
    """The first outcome's design, and each one's notes; those that all have are given once."""

    def gathered(kind: str) -> list[str]:
        shared = [text for text in outcomes[0][kind] if all(text in o[kind] for o in outcomes)]
        own = [f"{outcome(o)}: {text}" for o in outcomes for text in o[kind] if text not in shared]
        return shared + own

    first: Facts = outcomes[0] | {"max_smd_corrected": None}
    lines = {"Population": first["population"], **design_lines(first)}
    if any(each["n_used"] != first["n_used"] for each in outcomes):
        lines["Units"] += f", for {outcome(first)}"
    return render(f"{table}\n", lines, gathered("notes"), gathered("warnings"))


def outcome(facts: Facts) -> str:
    name, event = named(facts, facts["outcome"]), facts["event"]
    return name if event is None else f"{name} = {event}"


def contrast_lines(facts: Facts, with_means: bool = True) -> dict[str, str]:
    lines = estimate_lines(facts) | {"p-value": p_value(facts["p_value"]) or "not available"}
    if facts["outcome_model"] != "none":
        shown = [facts["estimate"], *facts["conf_int"], facts["weights_alone"]]
        alone = alike(shown, std_error=facts["std_error"])[-1]
        lines["Weights alone"] = f"{alone}, without the outcome model"
    if not with_means:
        return lines
    means = _means(facts)
    if "risk_difference" in facts:
        return lines | _risk_lines(facts, means) | _risk_contrast_lines(facts, means)
    for arm, mean in zip(
        means if "arm" in facts else ("treated", "not"), means.values(), strict=True
    ):
        lines[f"Mean if {arm}"] = f"{figures(mean)[0]} ({interval(mean)})"
    return lines


def _means(effect: Facts) -> dict[Hashable, Facts]:
    arm, reference = effect.get("arm", "treated"), effect.get("reference", "control")
    return {arm: effect["mean_treated"], reference: effect["mean_control"]}


def _risk_lines(facts: Facts, means: dict[Hashable, Facts]) -> dict[str, str]:
    """`means` are by the key of their arm."""
    places, lines = _percent_places(means), {}
    for counts in facts["events"]:
        if (arm := counts["arm"]) in means:
            name = "not" if arm == "control" and "arms" not in facts else arm
            crude = f"crude {counts['crude']:.{places}%}, {risks.events(counts)}"
            lines[f"Risk if {name}"] = f"{risks.risk(means[arm], places)}; {crude}"
    return lines


def _risk_contrast_lines(facts: Facts, means: dict[Hashable, Facts]) -> dict[str, str]:
    crude = {counts["arm"]: counts["crude"] for counts in facts["events"]}
    (first, second), places = (crude[arm] for arm in means), _percent_places(means)
    difference, gap = facts["risk_difference"], f"{100 * (first - second):z.{places}f}"
    ratio = risks.ratio(
        {"estimate": first / second, "conf_int": [nan, nan]} if first and second else None
    )
    return {
        "Risk difference": f"{risks.risk(difference, places, ' points')}; crude {gap}",
        "Risk ratio": f"{risks.ratio(facts['risk_ratio'])}; crude {ratio}",
        "Needed to treat": risks.number_needed(difference, in_full=True),
    }


def _percent_places(means: dict[Hashable, Facts]) -> int:
    return risks.percent_places(*(mean["estimate"] for mean in means.values()))


def analysis_lines(facts: Facts) -> dict[str, str]:
    model, variance = facts["outcome_model"], facts["variance"]
    if facts["cross_fit"]:
        model += f", cross-fitted in {facts['cross_fit']} folds"
    if facts["sample_effect"]:
        variance += "; for the effect in this sample"
    return design_lines(facts) | {"Outcome model": model, "Variance": variance}


def method(facts: Facts) -> str:
    parts = [facts["method"]]
    if "n_sets" in facts:
        parts += [f"1:{facts['n_matches']}"] if facts["n_matches"] else []
        parts += [f"{facts['order']} first"] if "order" in facts else []
        parts.append(f"{facts['n_sets']:,} sets")
        if facts["design"] not in ("subclass", "coarsened"):
            parts.append(facts["distance"])
    elif facts["n_matches"] is not None:
        count = f"M = {facts['n_matches']:,}"
        if facts["most_matches"] > facts["n_matches"]:
            count += f" (up to {facts['most_matches']:,} with ties)"
        parts += [count, facts["distance"]]
    if "caliper" in facts:
        parts.append(f"caliper {facts['caliper']}")
    if facts["exact"]:
        parts.append("exact on " + ", ".join(named(facts, name) for name in facts["exact"]))
    if facts["sample_weight"] is not None:
        parts.append(f"survey weights {named(facts, facts['sample_weight'])}")
    return ", ".join(parts)


def design_lines(facts: Facts) -> dict[str, str]:
    if "arms" in facts:
        units = ", ".join(f"{arm['n']:,} at {arm['level']}" for arm in facts["arms"])
        sizes = ", ".join(f"{arm['ess']:,.0f} at {arm['level']}" for arm in facts["arms"])
    else:
        treated = f"treated ({named(facts, facts['treatment'])} = {facts['treated_level']})"
        units = f"{facts['n_treated']:,} {treated}, {facts['n_control']:,} control"
        sizes = f"{facts['ess_treated']:,.0f} treated, {facts['ess_control']:,.0f} control"
    balance = f"{facts['max_smd_before']:.3f} before, {facts['max_smd']:.3f} after"
    if facts.get("max_smd_corrected") is not None:
        balance += f", {facts['max_smd_corrected']:.3f} with the bias correction"
    return {
        "Method": method(facts),
        "Units": units,
        "Effective size": sizes,
        "Largest |SMD|": balance,
        "Extrapolated": f"{facts['extrapolated_share']:.1%} of the population",
    }
