"""An effect within each level of a column, or of each of several columns."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnmatch.display.table import nested_index
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.estimation.scales import is_defined, linked
from nnmatch.inputs.modifiers import Modifier, read_modifier
from nnmatch.pipeline import Plan, run, without_trimming
from nnmatch.results.facts import largest_smds
from nnmatch.results.family import Family, jointly
from nnmatch.results.subgroup_tables import COUNTS, OVERALL, Subgroups, SubgroupTable, Whole
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blas import serial_blas
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note, announce
from nnmatch.support.runtime import shows_progress
from nnmatch.support.spelling import advice, brief, option, setting, some

MAX_SUBGROUPS = 100
_ESTIMATES = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]

Wrap = Callable[[Plan, Analysis, Contrast], Any]


class _Fit(NamedTuple):
    plan: Plan
    analysis: Analysis
    contrast: Contrast


@serial_blas()
@shows_progress("estimating subgroups")
def subgroups(
    plan: Plan, whole: Analysis, contrasts: Sequence[Contrast], columns: Any, wrap: Wrap
) -> Subgroups | SubgroupTable:
    """For one column or Series, or a list. Its warnings wait until it is `announced`."""
    study, outcome = plan.study, whole.outcome.name
    study.rows.require_memory("by()")
    listed = columns if isinstance(columns, list) else [columns]
    modifiers = [read_modifier(study, each, outcome, "subgroup") for each in listed]
    names = [modifier.name for modifier in modifiers]
    if not names or (isinstance(columns, list) and len({OVERALL, *names}) <= len(names)):
        raise ValueError(
            f"{option('by')} needs one column or more, with different names and none called "
            f"{OVERALL!r}; it has {some(names) or 'none'}."
            + advice(in_python=" Name a Series with .rename(...).", on_command_line="")
        )
    levels = [_levels(modifier) for modifier in modifiers]  # all are checked before any is fitted
    found = {
        modifier.name: _of_column(plan, whole, contrasts, modifier, *own, wrap)
        for modifier, own in zip(modifiers, levels, strict=True)
    }
    if not isinstance(columns, list):
        return found[names[0]][0]
    return _table(plan, whole, contrasts, found, wrap)


def announced(found: Subgroups | SubgroupTable) -> Subgroups | SubgroupTable:
    announce(found._findings)
    return found


def _of_column(
    plan: Plan,
    whole: Analysis,
    contrasts: Sequence[Contrast],
    modifier: Modifier,
    codes: Ints,
    levels: list[Any],
    wrap: Wrap,
) -> tuple[Subgroups, dict[Hashable, _Fit]]:
    """With several contrasts, each level has a row for each, labelled (level, arm)."""
    arms, column, notes = plan.sample.arms, modifier.name, list(modifier.notes)
    rows: dict[Any, dict[str, Any]] = {}
    fits: dict[Hashable, _Fit] = {}
    means = np.zeros(len(arms))  # of the arms, averaged over the levels
    for code, level in enumerate(levels):
        where, members = f"{column} = {level}", codes == code
        labels = [(level, arms.labels[c.arm]) for c in contrasts] if contrasts[1:] else [level]
        share = plan.weighting.target[members].sum() / plan.weighting.target.sum()
        for label, contrast in zip(labels, contrasts, strict=True):
            rows[label] = _counts(plan, whole, contrast, members) | {"share": share}
        try:
            own = plan.study.restricted(
                members, Note("subgroup", f"Subgroup {where}.", facts=where)
            )
            ((part, analysis),) = run(
                own, without_trimming(plan), [whole.outcome.name], whole.options
            )
            found = [analysis.contrast(c.arm, c.reference) for c in contrasts]
        except ValueError as error:
            lacking = [
                arms.units(a) for a, size in enumerate(arms.count(members).by_arm) if not size
            ]
            reason = f"it has no {' or '.join(lacking)}." if lacking else str(error)
            notes.append(Note(f"failure in {where}", f"{where} has no estimate: {reason}"))
            rows |= {label: rows[label] | {"error": reason} for label in labels}
            means += np.nan
            continue
        notes += [
            replace(note, kind=f"{note.kind} in {where}", text=f"{where}: {note.text}")
            for note in _news(part, analysis)
        ]
        means += share * analysis.means
        for label, contrast in zip(labels, found, strict=True):
            fits[label] = _Fit(part, analysis, contrast)
            rows[label] |= _estimated(fits[label])
    if not fits:
        raise ValueError(f"No subgroup of {brief(column)} can be estimated. {notes[-1].text}")

    index = pd.Index(list(rows), name=column, tupleize_cols=False)
    if contrasts[1:]:
        index = nested_index(rows, [column, "arm"])
    if (codes < 0).any() or not is_of_column(plan, whole):
        means += np.nan
    wholes = [
        Whole(arms.labels[c.arm], c.estimate, _contrast_of(means, c, whole)) for c in contrasts
    ]
    family = _family(
        plan,
        whole,
        [column],
        plan.study.labels[column],
        _frame(list(rows.values()), index),
        fits,
        wrap,
    )
    return Subgroups.of(family, wholes, tuple(notes)), fits


def _table(
    plan: Plan,
    whole: Analysis,
    contrasts: Sequence[Contrast],
    found: dict[Hashable, tuple[Subgroups, dict[Hashable, _Fit]]],
    wrap: Wrap,
) -> SubgroupTable:
    def with_column(column: Hashable, label: Any) -> tuple[Hashable, ...]:
        return (column, *label) if contrasts[1:] else (column, label)

    rows: dict[Any, dict[Any, Any]] = {}
    fits: dict[Hashable, _Fit] = {}
    for contrast in contrasts:
        label = with_column(OVERALL, ("", whole.arms.labels[contrast.arm]) if contrasts[1:] else "")
        fits[label], everyone = _Fit(plan, whole, contrast), np.ones(len(plan.sample), bool)
        rows[label] = (
            _counts(plan, whole, contrast, everyone) | {"share": 1.0} | _estimated(fits[label])
        )
    for column, (own, own_fits) in found.items():
        records = zip(own._frame.index, own._frame.to_dict("records"), strict=True)
        rows |= {with_column(column, label): row for label, row in records}
        fits |= {with_column(column, label): fit for label, fit in own_fits.items()}
    index = nested_index(rows, ["column", "level", "arm"][: len(next(iter(rows)))])
    family = _family(
        plan, whole, list(found), "subgroup", _frame(list(rows.values()), index), fits, wrap
    )
    return SubgroupTable.of(family, {column: own for column, (own, _) in found.items()})


def _family(
    plan: Plan,
    whole: Analysis,
    columns: list[Hashable],
    by: str,
    frame: pd.DataFrame,
    fits: dict[Hashable, _Fit],
    wrap: Wrap,
) -> Family:
    treatment, scale = plan.study.roles.treatment, whole.options.scale
    named, outcome = plan.study.labels, whole.outcome.name
    return Family(
        f"{plan.population.name} of {named[treatment]} on {named[outcome]} ({scale}), by {by}",
        frame,
        () if plan.weighting.sets is None else ("The counts are of the rows that were matched.",),
        _labels=named.of(columns),
        _members={label: wrap(*fit) for label, fit in fits.items()},
        _estimates=jointly(list(fits.values())),
        _scale=scale,
    )


def is_of_column(plan: Plan, analysis: Analysis) -> bool:
    """Whether it compares a column's means, which can be split and averaged, unlike rates."""
    outcome = analysis.outcome
    return outcome.name in plan.study.rows.columns and outcome.person_time is None


def _frame(rows: list[dict[str, Any]], index: pd.Index) -> pd.DataFrame:
    counts = [name for name in COUNTS if name in rows[0]]
    return pd.DataFrame(rows, index, [*_ESTIMATES, *counts, "share", "max_smd", "error"])


def _counts(plan: Plan, whole: Analysis, contrast: Contrast, members: Bools) -> dict[str, Any]:
    arms, counted = plan.sample.arms, {"n": members}
    if is_of_column(plan, whole) and whole.outcome.is_binary:
        counted["events"] = members & (whole.outcome.values > 0)
    return {
        f"{name}_{side}": arms.count(rows).by_arm[arm]
        for name, rows in counted.items()
        for side, arm in (("treated", contrast.arm), ("control", contrast.reference))
    }


def _estimated(fit: _Fit) -> dict[str, Any]:
    largest = largest_smds(fit.plan.moments, fit.plan.population)["max_smd"]
    row = fit.contrast.estimate.row() | {"max_smd": largest}
    if fit.plan.weighting.sets is None:
        return row
    return row | _counts(*fit, fit.plan.weighting.weights > 0)


def _contrast_of(means: Floats, contrast: Contrast, whole: Analysis) -> float:
    pair, scale = means[[contrast.arm, contrast.reference]], whole.options.scale
    return float(np.subtract(*linked(scale, pair)[0])) if is_defined(scale, pair) else np.nan


def _levels(modifier: Modifier) -> tuple[Ints, list[Any]]:
    codes, levels = modifier.field.levels
    if not 2 <= len(levels) <= MAX_SUBGROUPS:
        curve = advice(in_python="`curve`", on_command_line=setting("curve", modifier.name))
        raise ValueError(
            f"Subgroups need 2 to {MAX_SUBGROUPS} levels and {brief(modifier.name)} has "
            f"{len(levels):,}; use another column, or group its values"
            + advice(in_python=" with pandas.cut.", on_command_line=".")
            + (f" For the effect along a number, use {curve}." if levels[2:] else "")
        )
    return codes, levels


def _news(plan: Plan, analysis: Analysis) -> list[Note]:
    """A subgroup's warnings and lost units. That its own column is constant is no news."""
    return [
        note
        for note in plan.notes + analysis.notes
        if note.kind in ("unmatched", "uncorrected bias")
        or (note.kind == "no partner" and note not in plan.whole.notes)
        or note.category not in (None, CovariateWarning)
    ]
