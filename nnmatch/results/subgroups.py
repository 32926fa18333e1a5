"""An effect within each level of a column."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display.table import number
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.inputs.study import Study
from nnmatch.pipeline import Plan, run, without_trimming
from nnmatch.results.facts import largest_smds
from nnmatch.results.family import Family, jointly
from nnmatch.support.arrays import Ints
from nnmatch.support.blas import serial_blas
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note, announce
from nnmatch.support.spelling import advice, brief, setting

MAX_SUBGROUPS = 100
_COLUMNS = [
    "estimate", "std_error", "conf_low", "conf_high", "p_value", "n_treated", "n_control",
    "max_smd", "error",
]  # fmt: skip


@dataclass(frozen=True, repr=False, eq=False)
class Subgroups(Family):
    """A row per level. Indexing by a level gives its whole effect, with its own balance.

    A level that cannot be estimated has its reason in `error`.
    """

    statistic: float = field(kw_only=True)  # Wald's chi-squared for equal effects
    p_value: float = field(kw_only=True)


@serial_blas()
def subgroups(
    plan: Plan,
    whole: Analysis,
    contrasts: Sequence[Contrast],
    column: Hashable,
    wrap: Callable[[Plan, Analysis, Contrast], Any],
) -> Subgroups:
    """With several contrasts, each level has a row for each, labelled (level, arm)."""
    study, outcome, arms = plan.study, whole.outcome.name, plan.sample.arms
    study.rows.require_memory("by()")
    codes, levels, notes = _levels(study, column, outcome)
    options = without_trimming(plan)
    rows: dict[Hashable, dict[str, Any]] = {}
    fits = {}
    for code, level in enumerate(levels):
        where, members = f"{column} = {level}", codes == code
        labels = [(level, arms.labels[c.arm]) for c in contrasts] if contrasts[1:] else [level]
        sizes = arms.count(members).by_arm
        for label, contrast in zip(labels, contrasts, strict=True):
            rows[label] = {"n_treated": sizes[contrast.arm], "n_control": sizes[contrast.reference]}
        try:
            own = study.restricted(members, Note("subgroup", f"Subgroup {where}.", facts=where))
            ((part, analysis),) = run(own, options, [outcome], whole.options)
            found = [analysis.contrast(c.arm, c.reference) for c in contrasts]
        except ValueError as error:
            reason = _reason(error, [arms.units(a) for a, size in enumerate(sizes) if not size])
            notes.append(Note("failed subgroup", f"{where} has no estimate: {reason}"))
            rows |= {label: rows[label] | {"error": reason} for label in labels}
            continue
        notes += [replace(n, text=f"{where}: {n.text}") for n in _news(part, analysis)]
        largest = largest_smds(part.moments, part.population)["max_smd"]
        for label, contrast in zip(labels, found, strict=True):
            rows[label] |= contrast.estimate.row() | {"max_smd": largest}
            fits[label] = part, analysis, contrast
    if not fits:
        raise ValueError(f"No subgroup of {brief(column)} can be estimated. {notes[-1].text}")
    announce(notes)

    estimates = jointly(list(fits.values()))
    steps: Any = np.kron(
        np.diff(np.eye(len(fits) // len(contrasts)), axis=0), np.eye(len(contrasts))
    )
    statistic, p_value = estimates.wald_test(steps)
    test = (
        f"Test of equal effects: chi-squared {number(statistic, 3)} on {len(steps)} df, "
        f"p = {number(p_value, 2)}."
    )
    if np.isnan(statistic):
        test = "There is no test of equal effects, as a subgroup has no standard error."
    index = pd.Index(list(rows), name=column, tupleize_cols=False)
    if contrasts[1:]:
        index = pd.MultiIndex.from_tuples(list(rows), names=[column, "arm"])
    return Subgroups(
        f"{plan.population.name} of {study.roles.treatment} on {outcome} ({whole.options.scale}), "
        f"by {column}",
        pd.DataFrame(list(rows.values()), index, _COLUMNS),
        (test, *(note.text for note in notes)),
        statistic=statistic,
        p_value=p_value,
        _members={label: wrap(*fit) for label, fit in fits.items()},
        _estimates=estimates,
        _scale=whole.options.scale,
    )


def _levels(
    study: Study, column: Hashable, outcome: Hashable
) -> tuple[Ints, list[Any], list[Note]]:
    notes = []
    for rows in study.gaps("subgroup", [column]).values():
        if study.roles.missing != "drop":
            raise ValueError(
                f"The subgroup column {brief(column)} has missing values in {rows}; give those "
                f"rows a label, or leave them out with {setting('missing', 'drop')}."
            )
        notes.append(Note("no subgroup", f"Dropped {rows} with no {brief(column)}."))
    if column in (study.roles.treatment, outcome):
        raise ValueError(
            f"Subgroups cannot be formed by {brief(column)}; use one measured before treatment."
        )
    codes, levels = study.rows.levels(column)
    if not 2 <= len(levels) <= MAX_SUBGROUPS:
        raise ValueError(
            f"Subgroups need 2 to {MAX_SUBGROUPS} levels and {brief(column)} has {len(levels):,}; "
            "use another column, or group its values"
            + advice(in_python=" with pandas.cut.", on_command_line=".")
        )
    return codes, levels, notes


def _reason(error: ValueError, lacking: list[str]) -> str:
    return f"it has no {' or '.join(lacking)}." if lacking else str(error)


def _news(plan: Plan, analysis: Analysis) -> list[Note]:
    """A subgroup's warnings and lost units. That its own column is constant is no news."""
    return [
        note
        for note in plan.notes + analysis.notes
        if note.kind in ("unmatched", "uncorrected bias")
        or (note.kind == "no partner" and note not in plan.whole.notes)
        or note.category not in (None, CovariateWarning)
    ]
