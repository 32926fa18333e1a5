"""How many of the table's rows reach the analysis, and why the others do not."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display.flow import Flow, Step
from nnmatch.display.prose import listed
from nnmatch.inputs.variable_labels import Labels
from nnmatch.pipeline import Plan
from nnmatch.results.facts import arm_headings, stage_noun
from nnmatch.support.notes import Note

_REASONS = {
    "weightless": "Survey weight of 0",
    "no partner": "No partner in the exact stratum",
    "subgroup": "Outside the subgroup",
}
_MOST_NAMED = 3  # columns in a reason; more go in a note


def flow(plan: Plan) -> Flow:
    study, arms, labels = plan.study, plan.sample.arms, plan.study.labels
    study.rows.require_memory("flow()")
    losses, notes = [], []
    for note in study.history:
        if note.kind == "no treatment":
            count: Any = note.facts
            losses.append((f"Missing {labels[study.roles.treatment]}", count, [0] * len(arms)))
        elif any(note.lost):
            losses.append((_reason(note, labels), sum(note.lost), list(note.lost)))
            notes += _gaps_by_column(note, labels)
    left = arms.sizes + sum(np.array(by_arm) for _, _, by_arm in losses)
    n_before_design = len(losses)
    losses += [
        (reason, sum(lost), list(lost)) for reason, lost in _without_weight(plan) if any(lost)
    ]

    total, order = study.rows.n_input, arms.listed
    steps = [Step("In the table", None, (), total, tuple(left[order].tolist()))]
    for reason, count, by_arm in losses:
        total, left = total - count, left - by_arm
        lost = tuple(by_arm[arm] for arm in order) if any(by_arm) else ()
        steps.append(Step(reason, count, lost, total, tuple(left[order].tolist())))
    steps.append(Step("In the analysis", None, (), total, steps[-1].remaining_by_arm))
    if losses[n_before_design:]:
        notes.append(
            f"Rows that {stage_noun(plan)} gives no weight can still inform an outcome model."
        )
    if donors := arms.count(_is_asked(plan) & (plan.weighting.target == 0) & _is_used(plan)):
        notes.append(f"Of those in the analysis, {donors} lack a match but serve as matches.")
    headings = arm_headings(arms)
    return Flow(
        "Rows from the table to the analysis",
        _frame(steps, [arms.key(arm) for arm in order]),
        tuple(notes),
        steps=tuple(steps),
        _arms=tuple(headings[arm] for arm in order),
    )


def _reason(note: Note, labels: Labels) -> str:
    facts: Any = note.facts
    if note.kind == "missing values":
        names = [labels[name] for name, _ in facts]
        return "Missing values" if names[_MOST_NAMED:] else f"Missing {listed(names, 'or')}"
    if note.kind == "no outcome":
        return f"Missing {listed((labels[name] for name in facts[0]), 'or')}"
    if note.kind == "trimmed":
        span = facts[1]
        return "Propensity outside {:.3g} to {:.3g}".format(*span) if span else "Extreme propensity"
    return _REASONS.get(note.kind, note.kind.capitalize())


def _gaps_by_column(note: Note, labels: Labels) -> list[str]:
    gaps: Any = note.facts
    if note.kind != "missing values" or len(gaps) < 2:
        return []
    counts = "; ".join(f"{labels[name]}, {count.total:,}" for name, count in gaps)
    return [f"Missing values, of which a row can have several: {counts}."]


def _is_asked(plan: Plan) -> Any:
    return plan.sample.target(plan.population) > 0


def _is_used(plan: Plan) -> Any:
    return plan.weighting.weights > 0


def _without_weight(plan: Plan) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The rows that enter the design and get no weight from it."""
    count, unused = plan.sample.arms.count, ~_is_used(plan)
    if stage_noun(plan) != "matching":
        yield "Weight of 0", count(unused).by_arm
        return
    if plan.options.method == "coarsened":
        yield "In a cell that lacks an arm", count(unused).by_arm
        return
    reason = "No match found" if plan.options.caliper is None else "No match within the caliper"
    yield reason, count(unused & _is_asked(plan)).by_arm
    yield "Not chosen as a match", count(unused & ~_is_asked(plan)).by_arm


def _frame(steps: Sequence[Step], arms: list[Hashable]) -> pd.DataFrame:
    rows = []
    for step in steps:
        excluded = [step.excluded or 0, *(step.excluded_by_arm or [0] * len(arms))]
        rows.append([*excluded, step.remaining, *step.remaining_by_arm])
    endings = ["", *(f"_{arm}" for arm in arms)]
    columns = [name + ending for name in ("excluded", "remaining") for ending in endings]
    return pd.DataFrame(rows, pd.Index([step.name for step in steps], name="step"), columns)
