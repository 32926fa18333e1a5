"""An effect within each level of a column, or of each of several columns."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnmatch.display.effect_plots import subgroup_forest
from nnmatch.display.table import alike, number, p_value
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.estimation.estimates import Estimate, Estimates
from nnmatch.estimation.pooling import PooledEstimates
from nnmatch.estimation.scales import is_defined, linked
from nnmatch.inputs.modifiers import Modifier, read_modifier
from nnmatch.pipeline import Plan, run, without_trimming
from nnmatch.results.facts import largest_smds
from nnmatch.results.family import Family, jointly
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blas import serial_blas
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note, Notes, across_copies, announce
from nnmatch.support.runtime import shows_progress
from nnmatch.support.spelling import advice, brief, option, setting, some

MAX_SUBGROUPS = 100
OVERALL = "overall"
_TOLERATED_GAP = 0.5  # standard errors, between the whole and its subgroups' average
_ESTIMATES = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]
_COUNTS = ["n_treated", "n_control", "events_treated", "events_control"]

Wrap = Callable[[Plan, Analysis, Contrast], Any]


class _Fit(NamedTuple):
    plan: Plan
    analysis: Analysis
    contrast: Contrast


class _Whole(NamedTuple):
    """One contrast in all the rows, and what the subgroups add up to."""

    arm: Hashable
    estimate: Estimate
    average: float  # on the scale of the estimate's center; NaN unless every level has an estimate


@dataclass(frozen=True, repr=False, eq=False)
class Subgroups(Family):
    """A row per level. Indexing by a level gives its whole effect, with its own balance.

    `share` is the level's part of the population that the overall effect is about. A level that
    cannot be estimated has its reason in `error`.
    """

    statistic: float = field(kw_only=True)  # Wald's chi-squared for equal effects
    p_value: float = field(kw_only=True)
    _wholes: tuple[_Whole, ...] = field(kw_only=True)
    _findings: Notes = field(kw_only=True)

    @classmethod
    def of(cls, family: Family, wholes: Sequence[_Whole], findings: Notes) -> "Subgroups":
        """Add the test of equal effects, and the comparison with the whole."""
        estimates, n_arms = family._estimates, len(wholes)
        steps: Any = np.kron(np.diff(np.eye(len(family) // n_arms), axis=0), np.eye(n_arms))
        statistic, chance = estimates.wald_test(steps)
        test = f"chi-squared {number(statistic, 3)} on {len(steps)} df"
        if isinstance(estimates, PooledEstimates):
            test = f"pooled over the imputations, on {len(steps)} df"
        test = f"Test of equal effects: {test}, p = {number(chance, 2)}."
        if np.isnan(statistic):
            test = "There is no test of equal effects, as a subgroup has no standard error."
        compared = _compared(wholes, estimates)
        notes = (test, *(text for text, _ in compared), *_reasons(compared))
        notes += tuple(note.text for note in findings)
        return cls(
            **vars(replace(family, notes=notes + family.notes)),
            statistic=statistic,
            p_value=chance,
            _wholes=tuple(wholes),
            _findings=findings,
        )

    def _pooled(self, plain: Family, copies: Sequence["Subgroups"], pool: Any) -> "Subgroups":
        frame = pd.concat([plain._frame, _mean_details(copies)], axis=1)
        wholes = [
            _Whole(
                each[0].arm, pool([w.estimate for w in each]), np.mean([w.average for w in each])
            )
            for each in zip(*(copy._wholes for copy in copies), strict=True)
        ]
        findings = across_copies([copy._findings for copy in copies])
        return Subgroups.of(replace(plain, _frame=frame), wholes, findings)

    def _printed(self) -> pd.DataFrame:
        return super()._printed().drop(columns=_COUNTS[2:], errors="ignore")


@dataclass(frozen=True, repr=False, eq=False)
class SubgroupTable(Family):
    """The overall effect, then each column's subgroups. The rows are labelled (column, level).

    A column's name gives its `Subgroups`, and "overall" the whole effect. `p_interaction` tests
    that a column's levels share one effect. With several arms, each label ends in the arm.
    """

    _by_column: dict[Hashable, Subgroups] = field(kw_only=True)

    @classmethod
    def of(cls, family: Family, by_column: dict[Hashable, Subgroups]) -> "SubgroupTable":
        frame = family._frame
        tests = [getattr(by_column.get(label[0]), "p_value", np.nan) for label in frame.index]
        at_odds = [
            (f"{name}: {text}", reason)
            for name, own in by_column.items()
            for text, reason in _compared(own._wholes, own._estimates)
            if reason
        ]
        notes = [
            "The test for interaction is that a column's levels share one effect. It does not "
            "allow for the number of columns.",
            *(text for text, _ in at_odds),
            *_reasons(at_odds),
            *(note.text for own in by_column.values() for note in own._findings),
        ]
        frame = frame.assign(p_interaction=tests)
        return cls(
            **vars(replace(family, _frame=frame, notes=(*notes, *family.notes))),
            _by_column=by_column,
        )

    def __getitem__(self, label: Hashable) -> Any:
        if label in self._by_column:
            return self._by_column[label]
        return super().__getitem__((OVERALL, "") if label == OVERALL else label)

    @property
    def p_interaction(self) -> pd.Series:
        """By column: the p-value of the test that its levels share one effect."""
        names = pd.Index(list(self._by_column), name="column", tupleize_cols=False)
        tests = [own.p_value for own in self._by_column.values()]
        return pd.Series(tests, names, name="p_interaction")

    @property
    def _findings(self) -> Notes:
        return tuple(note for own in self._by_column.values() for note in own._findings)

    def plot(self, ax: Any = None) -> Any:
        """A forest plot, with the counts and each column's test."""
        return subgroup_forest(self._frame, self._names(), scale=self._scale, ax=ax)

    def _pooled(self, plain: Family, copies: Sequence["SubgroupTable"], pool: Any) -> Family:
        frame = pd.concat([plain._frame, _mean_details(copies)], axis=1)
        by_column = {name: pool([copy[name] for copy in copies]) for name in self._by_column}
        return SubgroupTable.of(replace(plain, _frame=frame), by_column)

    def _names(self) -> list[tuple[str | None, str]]:
        """Each row's column and level, as text. The index would show True as another column's 1."""
        wholes = next(iter(self._by_column.values()))._wholes
        names: list[tuple[str | None, str]] = [
            (None, f"Overall, {whole.arm}" if wholes[1:] else "Overall") for whole in wholes
        ]
        for column, own in self._by_column.items():
            title = str(self._labels.get(column, column))
            rows = (label if wholes[1:] else (label,) for label in own._frame.index)
            names += [(title, ", ".join(map(_level_text, row))) for row in rows]
        return names

    def _printed(self) -> pd.DataFrame:
        frame = self._frame.drop(columns=["std_error", "p_value", "error", "share", "max_smd"])
        is_repeat = frame.index.get_level_values(0).duplicated()
        frame["p_interaction"] = frame["p_interaction"].mask(is_repeat).map(p_value)
        names = [level if title is None else f"{title}: {level}" for title, level in self._names()]
        return frame.set_axis(pd.Index(names, name="subgroup"))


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
        for label, contrast in zip(labels, contrasts, strict=True):
            rows[label] = _counts(plan, whole, contrast, members)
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
        means += rows[labels[0]]["share"] * analysis.means
        for label, contrast in zip(labels, found, strict=True):
            fits[label] = _Fit(part, analysis, contrast)
            rows[label] |= _estimated(fits[label])
    if not fits:
        raise ValueError(f"No subgroup of {brief(column)} can be estimated. {notes[-1].text}")

    index = pd.Index(list(rows), name=column, tupleize_cols=False)
    if contrasts[1:]:
        index = pd.MultiIndex.from_tuples(list(rows), names=[column, "arm"])
    if (codes < 0).any() or not is_of_column(plan, whole):
        means += np.nan
    wholes = [
        _Whole(arms.labels[c.arm], c.estimate, _contrast_of(means, c, whole)) for c in contrasts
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
        rows[label] = _counts(plan, whole, contrast, everyone) | _estimated(fits[label])
    for column, (own, own_fits) in found.items():
        records = zip(own._frame.index, own._frame.to_dict("records"), strict=True)
        rows |= {with_column(column, label): row for label, row in records}
        fits |= {with_column(column, label): fit for label, fit in own_fits.items()}
    parts = [pd.Index(part, dtype=object, tupleize_cols=False) for part in zip(*rows, strict=True)]
    index = pd.MultiIndex.from_arrays(parts, names=["column", "level", "arm"][: len(parts)])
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
    counts = [name for name in _COUNTS if name in rows[0]]
    return pd.DataFrame(rows, index, [*_ESTIMATES, *counts, "share", "max_smd", "error"])


def _counts(plan: Plan, whole: Analysis, contrast: Contrast, members: Bools) -> dict[str, Any]:
    arms, target, counted = plan.sample.arms, plan.weighting.target, {"n": members}
    if is_of_column(plan, whole) and whole.outcome.is_binary:
        counted["events"] = members & (whole.outcome.values > 0)
    return {
        f"{name}_{side}": arms.count(rows).by_arm[arm]
        for name, rows in counted.items()
        for side, arm in (("treated", contrast.arm), ("control", contrast.reference))
    } | {"share": target[members].sum() / target.sum()}


def _estimated(fit: _Fit) -> dict[str, Any]:
    largest = largest_smds(fit.plan.moments, fit.plan.population)["max_smd"]
    return fit.contrast.estimate.row() | {"max_smd": largest}


def _contrast_of(means: Floats, contrast: Contrast, whole: Analysis) -> float:
    pair, scale = means[[contrast.arm, contrast.reference]], whole.options.scale
    return float(np.subtract(*linked(scale, pair)[0])) if is_defined(scale, pair) else np.nan


def _compared(wholes: Sequence[_Whole], parts: Estimates) -> list[tuple[str, str | None]]:
    """Each overall effect beside its subgroups' average, and the reason if they seem at odds."""
    found = []
    for at, (arm, estimate, average) in enumerate(wholes):
        if np.isnan(average):
            continue
        centers, reason = parts.centers[at :: len(wholes)], None
        overall, averaged = alike([estimate.value, estimate.shown(average)])
        whole = f"The overall effect of {brief(arm)}" if wholes[1:] else "The overall effect"
        text = f"{whole} is {overall}, and the subgroups together give {averaged}."
        if _lies_outside(average, centers):
            reason = "An odds ratio need not lie between those of its subgroups."
        is_far = abs(average - estimate.center) > _TOLERATED_GAP * estimate.std_error > 0
        if is_far or (reason is None and _lies_outside(estimate.center, centers)):
            reason = (
                "The two can differ because each subgroup has its own weights and outcome model, "
                "while the overall analysis can borrow from other levels. That matters most where "
                "comparable units are few."
            )
        found.append((text, reason))
    return found


def _lies_outside(value: float, others: Floats) -> bool:
    rounding = 1e-9 * abs(value)
    return not others.min() - rounding <= value <= others.max() + rounding


def _reasons(compared: Iterable[tuple[str, str | None]]) -> list[str]:
    return list(dict.fromkeys(reason for _, reason in compared if reason))


def _level_text(level: Hashable) -> str:
    """A code that a gap turned into 2.0 still reads as 2."""
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)


def _mean_details(copies: Sequence[Family]) -> pd.DataFrame:
    """The counts, shares and balance, as means over imputations; and the first of any errors."""
    frames = [copy._frame for copy in copies]
    counts = [name for name in _COUNTS if name in frames[0]]
    numbers = [*counts, "share", "max_smd"]
    means = np.mean([frame[numbers].to_numpy(float) for frame in frames], axis=0)
    details = pd.DataFrame(means, frames[0].index, numbers)
    details[counts] = details[counts].round().astype(int)
    errors = zip(*(frame["error"] for frame in frames), strict=True)
    return details.assign(error=[next(filter(pd.notna, each), np.nan) for each in errors])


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
