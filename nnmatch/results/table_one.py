"""Table 1 of a design: which columns it shows, of which rows, under which weights."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.diagnostics.characteristics import (
    Group,
    describe_levels,
    describe_numbers,
    level_difference,
    mean_difference,
)
from nnmatch.display.table import nested_index
from nnmatch.display.table_one import Column, Statistics, TableOne, Variable
from nnmatch.inputs.fields import Field
from nnmatch.inputs.study import Study
from nnmatch.inputs.tables import column_names
from nnmatch.inputs.variable_labels import labels_of, with_labels
from nnmatch.pipeline import Plan
from nnmatch.results.facts import arm_headings, stage_noun
from nnmatch.support.arrays import Floats, effective_size
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import flag
from nnmatch.support.runtime import shows_progress
from nnmatch.support.spelling import brief, option, some

_OVERALL = "overall"
_STATISTICS = ("n", "missing", "percent", "mean", "sd", "median", "q1", "q3")
Groups = dict[Column, Group]
Stages = dict[str, list[Column]]  # each stage's arms, the reference first


@serial_blas()
@shows_progress("making Table 1")
def table_one(
    plan: Plan,
    extra: Any = None,
    labels: Any = None,
    categorical: Any = None,
    median: Any = None,
    overall: bool = False,
) -> TableOne:
    study, rows = plan.whole, plan.whole.rows
    rows.require_memory("table_one()")
    label_of = labels_of(with_labels(rows.table, labels))
    names = _names(study, column_names("extra", extra))
    categories = _categories(study, _among("categorical", categorical, names))
    medians = _among("median", median, names)
    if refused := [n for n in medians if n in categories or not rows.field(n).holds_numbers]:
        raise ValueError(f"{some(refused)} holds categories; remove it from {option('median')}.")
    groups, stages, columns = _groups(plan, flag("overall", overall))

    def describe(name: Hashable) -> Variable:
        field = rows.field(name)
        if name in categories or not field.holds_numbers:
            codes, levels = field.levels
            return Variable(name, label_of[name], "levels", *_levels(codes, levels, groups, stages))
        if name not in medians and _is_yes_or_no(field):
            codes = np.where(field.gaps, -1, field.numbers).astype(np.int8)
            found = _levels(codes, [0, 1], groups, stages)
            return Variable(name, label_of[name], "yes or no", *found)
        whole = _numbers(field.numbers, name in medians, groups, stages)
        return Variable(name, label_of[name], "median" if name in medians else "mean", whole, {})

    variables = rows.runtime.map(describe, names, size=len(study.sample) * len(names) / 10)
    return TableOne(
        f"Characteristics by {label_of[study.roles.treatment]}",
        _frame(variables, columns),
        _notes(plan, variables, columns),
        _labels=label_of.of(names),
        _variables=variables,
        _columns=columns,
    )


def mean_table(tables: Sequence[TableOne], note: str) -> TableOne:
    """Of one study's imputations. Counts are rounded."""

    def mean(copies: Sequence[Statistics]) -> Statistics:
        means = {key: fmean(copy.get(key, np.nan) for copy in copies) for key in copies[0]}
        counts = [key for key, value in copies[0].items() if isinstance(value, int)]
        return means | {key: round(means[key]) for key in counts}

    def mean_variable(copies: Sequence[Variable]) -> Variable:
        # Imputations that were made elsewhere need not all have a rare level.
        known = {level: found for copy in copies for level, found in copy.levels.items()}
        levels = {
            level: mean(
                [
                    copy.levels.get(level, {key: type(n)(0) for key, n in found.items()})
                    for copy in copies
                ]
            )
            for level, found in known.items()
        }
        return copies[0]._replace(whole=mean([copy.whole for copy in copies]), levels=levels)

    variables = [mean_variable(each) for each in zip(*(t._variables for t in tables), strict=True)]
    columns = [
        copies[0]._replace(
            size=round(np.mean([copy.size for copy in copies])),
            effective_size=float(np.mean([copy.effective_size for copy in copies])),
            is_even=all(copy.is_even for copy in copies),
        )
        for copies in zip(*(table._columns for table in tables), strict=False)
    ]
    changed: dict[str, Any] = {"_frame": _frame(variables, columns), "_variables": variables}
    return replace(tables[0], notes=(*tables[0].notes, note), _columns=columns, **changed)


def _names(study: Study, extra: tuple[Hashable, ...]) -> list[Hashable]:
    roles = study.roles
    study.gaps("extra", extra)  # refuses unknown columns and infinite values
    if roles.treatment in extra:
        raise ValueError(
            f"The treatment {brief(roles.treatment)} heads the table; "
            f"remove it from {option('extra')}."
        )
    return list(dict.fromkeys([*roles.covariates, *roles.exact, *extra]))


def _among(role: str, given: Any, names: list[Hashable]) -> tuple[Hashable, ...]:
    listed = column_names(role, given)
    if unknown := [name for name in listed if name not in names]:
        raise ValueError(
            f"{option(role)} names {some(unknown)}, which the table does not show; use one of "
            f"{some(names, 12)}, or add it to {option('extra')}."
        )
    return listed


def _categories(study: Study, declared: tuple[Hashable, ...]) -> set[Hashable]:
    """The columns whose numbers are codes. Those that are only matched exactly count too."""
    roles = study.roles
    exact = [n for n in roles.exact if n not in roles.covariates]
    codes = [name for name in exact if not _is_yes_or_no(study.rows.field(name))]
    return {*declared, *roles.categorical, *codes}


def _is_yes_or_no(field: Field) -> bool:
    if not field.holds_numbers:
        return False
    values = field.numbers
    return bool(((values == 0) | (values == 1) | field.gaps).all() and not field.gaps.all())


def _groups(plan: Plan, overall: bool) -> tuple[Groups, Stages, list[Column]]:
    """The table's columns in order, with the rows that each describes."""
    study, arms, noun = plan.whole, plan.whole.sample.arms, stage_noun(plan)
    weights = {"before": study.sample.survey}
    if plan.options.scheme != "none" or len(plan.sample) < len(study.sample):
        after = plan.study.rows.on_input_rows(plan.weighting.weights)
        weights["after"] = after[study.rows.positions]
    groups: Groups = {}
    stages: Stages = {}
    columns: list[Column] = []

    def add(stage: str, title: str, arm: Hashable, heading: str, members: Any) -> Column:
        used = np.flatnonzero(members & (weights[stage] > 0))
        group = Group(used, weights[stage][used])
        sizes = len(used), effective_size(group.weights)
        columns.append(Column(stage, arm, title, heading, *sizes, group.is_even))
        groups[columns[-1]] = group
        return columns[-1]

    if overall and _OVERALL in arms.labels and not arms.names:
        raise ValueError(f"An arm is called {_OVERALL!r}; rename it, or leave out overall=True.")
    headings = arm_headings(arms)
    for stage in weights:
        title = f"{stage.capitalize()} {noun}" if len(weights) > 1 else ""
        if overall:
            add(stage, title, _OVERALL, "Overall", True)
        by_arm = {
            a: add(stage, title, arms.key(a), headings[a], arms.members[a]) for a in arms.listed
        }
        stages[stage] = [by_arm[arm] for arm in range(len(arms))]
        columns.append(Column(stage, None, title, "SMD"))
    return groups, stages, columns


def _numbers(values: Floats, with_median: bool, groups: Groups, stages: Stages) -> Statistics:
    whole = {
        column.key(statistic): value
        for column, group in groups.items()
        for statistic, value in describe_numbers(values, group, with_median).items()
    }

    def by_arm(statistic: str, stage: str) -> Floats:
        return np.array([whole.get(column.key(statistic), np.nan) for column in stages[stage]])

    variances = by_arm("sd", "before") ** 2
    return whole | {f"smd_{s}": mean_difference(by_arm("mean", s), variances) for s in stages}


def _levels(
    codes: Any, levels: list[Any], groups: Groups, stages: Stages
) -> tuple[Statistics, dict[Any, Statistics]]:
    whole: Statistics = {}
    by_level: dict[Any, Statistics] = {level: {} for level in levels}
    shares = {}
    for column, group in groups.items():
        counts, shares[column] = describe_levels(codes, len(levels), group)
        n = int(counts.sum())
        whole |= {column.key("n"): n, column.key("missing"): column.size - n}
        for level, count, share in zip(levels, counts.tolist(), shares[column], strict=True):
            by_level[level] |= {column.key("n"): count, column.key("percent"): 100 * share}
    by_arm = {stage: np.array([shares[arm] for arm in arms]) for stage, arms in stages.items()}
    for stage, found in by_arm.items():
        whole[f"smd_{stage}"] = level_difference(found, by_arm["before"]) if levels else np.nan
    return whole, by_level


def _frame(variables: Sequence[Variable], columns: Sequence[Column]) -> pd.DataFrame:
    rows = {}
    for variable in variables:
        rows[variable.name, ""] = variable.whole
        rows |= {(variable.name, level): found for level, found in variable.levels.items()}
    keys = [c.key(statistic) for c in columns for statistic in (_STATISTICS if c.size else ["smd"])]
    present = {key for row in rows.values() for key in row}
    index = nested_index(rows, ["column", "level"])
    return pd.DataFrame(list(rows.values()), index, [key for key in keys if key in present])


def _notes(plan: Plan, variables: Sequence[Variable], columns: Sequence[Column]) -> tuple[str, ...]:
    arms, noun = plan.sample.arms, stage_noun(plan)
    smd = "SMD: standardized mean difference, over the two arms' pooled standard deviation"
    smd += f" before {noun}" if columns[-1].stage == "after" else ""
    smd += "; the largest between any two arms." if len(arms) > 2 else "."
    if any(len(variable.levels) > 2 for variable in variables):
        smd += " A column of three or more levels has one, unsigned, for them all."
    notes = [smd]
    if plan.sample.has_survey_weights:
        notes.append("Counts are of rows; all other figures use the survey weights.")
    if any(column.stage == "after" and not column.is_even for column in columns):
        notes.append(
            f"After {noun} the figures are weighted, and where weights differ, categories show "
            "percentages alone. "
            "Effective N: the number of equally weighted rows that would be as precise."
        )
    if any(v.whole.get(column.key("missing")) for v in variables for column in columns):
        notes.append("Figures are of the values that are not missing.")
    if any(plan.whole.rows.field(v.name).is_time and not v.levels for v in variables):
        notes.append("Times are in days, and dates in days since the start of 1970.")
    return tuple(notes)
