"""The tables that `by` returns, with their tests and their comparison with the whole."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnmatch.display.effect_plots import subgroup_forest
from nnmatch.display.table import alike, number, p_value
from nnmatch.estimation.estimates import Estimate, Estimates
from nnmatch.estimation.pooling import PooledEstimates
from nnmatch.results.family import Family
from nnmatch.support.arrays import Floats
from nnmatch.support.notes import Notes, across_copies
from nnmatch.support.spelling import brief

OVERALL = "overall"
_TOLERATED_GAP = 0.5  # standard errors, between the whole and its subgroups' average
COUNTS = ["n_treated", "n_control", "events_treated", "events_control"]


class Whole(NamedTuple):
    """One contrast in all the rows, and what the subgroups add up to."""

    arm: Hashable
    estimate: Estimate
    average: float  # on the scale of the estimate's center; NaN unless every level has an estimate


@dataclass(frozen=True, repr=False, eq=False)
class Subgroups(Family):
    """The effect in each level of a column. Index it by a level for that level's whole effect.

    `share` is the level's part of the population that the overall effect is about. A level that
    cannot be estimated has its reason in `error`.

    Attributes
    ----------
    statistic, p_value : float
        Wald's test that all the levels share one effect.
    """

    statistic: float = field(kw_only=True)  # Wald's chi-squared for equal effects
    p_value: float = field(kw_only=True)
    _wholes: tuple[Whole, ...] = field(kw_only=True)
    _findings: Notes = field(kw_only=True)

    @classmethod
    def of(cls, family: Family, wholes: Sequence[Whole], findings: Notes) -> Subgroups:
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

    def _pooled(self, plain: Family, copies: Sequence[Subgroups], pool: Any) -> Subgroups:
        frame = pd.concat([plain._frame, _mean_details(copies)], axis=1)
        wholes = [
            Whole(each[0].arm, pool([w.estimate for w in each]), np.mean([w.average for w in each]))
            for each in zip(*(copy._wholes for copy in copies), strict=True)
        ]
        findings = across_copies([copy._findings for copy in copies])
        return Subgroups.of(replace(plain, _frame=frame), wholes, findings)

    def _printed(self) -> pd.DataFrame:
        return super()._printed().drop(columns=COUNTS[2:], errors="ignore")


@dataclass(frozen=True, repr=False, eq=False)
class SubgroupTable(Family):
    """The overall effect, then each column's subgroups. The rows are labelled (column, level).

    A column's name gives its `Subgroups`, and "overall" the whole effect. `p_interaction` tests
    that a column's levels share one effect. With several arms, each label ends in the arm.
    """

    _by_column: dict[Hashable, Subgroups] = field(kw_only=True)

    @classmethod
    def of(cls, family: Family, by_column: dict[Hashable, Subgroups]) -> SubgroupTable:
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
        """Draw a forest plot, with the counts and each column's test, and return the axes."""
        return subgroup_forest(self._frame, self._names(), scale=self._scale, ax=ax)

    def _pooled(self, plain: Family, copies: Sequence[SubgroupTable], pool: Any) -> Family:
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


def _compared(wholes: Sequence[Whole], parts: Estimates) -> list[tuple[str, str | None]]:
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
    counts = [name for name in COUNTS if name in frames[0]]
    numbers = [*counts, "share", "max_smd"]
    means = np.mean([frame[numbers].to_numpy(float) for frame in frames], axis=0)
    details = pd.DataFrame(means, frames[0].index, numbers)
    details[counts] = details[counts].round().astype(int)
    errors = zip(*(frame["error"] for frame in frames), strict=True)
    return details.assign(error=[next(filter(pd.notna, each), np.nan) for each in errors])
