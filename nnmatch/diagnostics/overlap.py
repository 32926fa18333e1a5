"""The overlap check: whether each arm has units like those of the target population."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnmatch.diagnostics.strata import with_categories, with_strata
from nnmatch.diagnostics.support import Support
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.redundancy import EXAMINED_ROWS
from nnmatch.inputs.sample import Groups, Sample
from nnmatch.learners.folds import mean_over_equal_rows
from nnmatch.support.arrays import Bools, Floats, Ints, blocks
from nnmatch.support.blocks import Range, add_up, gathered
from nnmatch.support.errors import CovariateWarning, OverlapError, OverlapWarning
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import option, setting, some

_FEW_LEVELS = 5  # with more, each must be the more surprising
_BY_CHANCE = 0.05  # a level that chance would keep out of an arm more often is only remarked on


@dataclass(frozen=True, eq=False)
class OverlapCheck:
    """Classifiers of the arms: one for two arms, and otherwise one for each against the rest."""

    examined: Sample  # all rows, or on a cluster those `drawn`
    drawn: Bools | None
    supports: dict[int, Support]

    @classmethod
    def of(cls, sample: Sample) -> OverlapCheck:
        drawn, sizes = sample.drawn(EXAMINED_ROWS), sample.arms.sizes.astype(np.float64)
        examined = sample.in_memory(drawn)
        covariates = with_strata(examined.covariates.plain, examined.strata)
        supports = {
            arm: Support.assess(
                with_categories(covariates, examined, arm),
                examined.arms.members[arm],
                sample.runtime,
                np.array([sizes.sum() - sizes[arm], sizes[arm]]),
            )
            for arm in ([1] if len(sizes) == 2 else range(len(sizes)))
        }
        return cls(examined, drawn, supports)

    def shares(self, target: Floats, with_beyond: bool = True) -> dict[int, float]:
        """For each classifier: the share of a population that has no comparable units."""
        sample = self.examined
        if self.drawn is not None:
            (target,) = gathered(self.drawn, target)
        if sample.has_survey_weights:
            # The check examines only some of any equal rows, so they pool their survey weights.
            cells = np.vstack([sample.covariates.compact.T, sample.arms.codes, sample.strata.codes])
            target = mean_over_equal_rows(target, cells.T)
        return {
            arm: each.share(target, self._groups, with_beyond=with_beyond)
            for arm, each in self.supports.items()
        }

    def rows(self) -> tuple[Floats, Bools]:
        """Each arm's chance, of shape (arms, rows); and the rows that lack comparable units."""
        chances, unsupported = [], np.zeros(len(self.examined), bool)
        for support in self.supports.values():
            chance, lacking = support.rows(self.examined.runtime)
            chances.append(chance)
            unsupported |= lacking & np.isin(support.group, self._groups)
        return np.array(chances if len(chances) > 1 else [1 - chances[0], chances[0]]), unsupported

    def judge(self, target: Floats, estimand: Estimand, *, is_trimmed: bool) -> Notes:
        """Raise if the data cannot support the comparison; warn if they barely can."""
        # A logit cannot see a hole that is not at the end of a line, but a classifier can.
        remedy = setting("trim", "crump")
        if is_trimmed:
            remedy = (
                f"tighter {option('trim')} bounds or a flexible {option('propensity_model', '')}"
            )
        notes, unsupported = [], self.shares(target, with_beyond=False)
        for arm, share in self.shares(target).items():
            support, arms = self.supports[arm], self.examined.arms
            if (verdict := support.verdict(unsupported[arm])) == "fine":
                continue
            where = "the other arm" if len(arms) == 2 else arms.title(arm)
            finding = (
                f"{share:.0%} of the {estimand.name}'s population has no comparable units in "
                f"{where}; the arms differ in {some(support.culprits())}."
            )
            if verdict == "refuse":
                raise OverlapError(
                    f"{finding} {self._other_estimand(estimand)}, or keep the comparable units "
                    f"with {remedy}, or extrapolate anyway with {setting('check_overlap', False)}."
                )
            text = f"{finding} That part is extrapolated; consider another estimand, or {remedy}."
            notes.append(Note("poor overlap", text, OverlapWarning, (estimand.name, arm, share)))
        return tuple(notes)

    def treated_groups(self, imputed: Sequence[Hashable]) -> tuple[Hashable, ...]:
        """The columns which show that whole groups were treated, if any do.

        An imputed column repeats its values within an arm without there being any groups.
        """
        found = [name for support in self.supports.values() for name in support.grouping()]
        return () if set(found) <= set(imputed) else tuple(dict.fromkeys(found))

    def on_treated_groups(self, imputed: Sequence[Hashable], clusters: Groups | None) -> Notes:
        """A remark if those groups are the clusters, and a warning if there are no clusters."""
        if not (names := self.treated_groups(imputed)):
            return ()
        finding = (
            f"Rows that agree on {some(names)} also share their treatment, as if whole groups were "
            "treated."
        )
        if clusters is None:
            text = (
                f"{finding} The interval then is too narrow; name those groups in "
                f"{option('cluster')}."
            )
            return (Note("treated in groups", text, CovariateWarning, names),)
        text = f"{finding} Those groups are the clusters; {option('cluster')} can name others."
        return (Note("treated in groups", text, facts=names),) if clusters.columns == names else ()

    @property
    def _groups(self) -> tuple[int, ...]:
        """An arm set against the rest needs only to have units like the rest's."""
        return (0, 1) if len(self.supports) == 1 else (0,)

    def _other_estimand(self, estimand: Estimand) -> str:
        arms = self.examined.arms
        for arm in reversed(range(len(arms))):
            verdicts = [
                support.verdict(support.share(1.0 * arms.members[arm], self._groups))
                for support in self.supports.values()
            ]
            if arm != estimand.population and "refuse" not in verdicts:
                choice = setting("estimand", "ATT" if arm else "ATC")
                if arm and arm != arms.treated:
                    choice += f" with {setting('treated', arms.labels[arm])}"
                return f"Use {choice}, which the data support"
        return "No other estimand is supported either; remove covariates that are not confounders"


def one_arm_levels(sample: Sample, estimand: Estimand, target: Floats) -> Notes:
    """Name the categories and 0/1 values that the target has and a reweighted arm lacks."""
    arms, in_target = sample.arms, target > 0
    found: dict[bool, list[str]] = {True: [], False: []}  # by whether it is beyond chance
    for name, counts, wanted, bar in _levels(sample, in_target):
        for arm in estimand.reweighted_arms:
            if wanted and not counts[arm]:
                chance = (1 - arms.sizes[arm] / len(sample)) ** counts.sum()
                found[bool(chance < bar)].append(
                    f"{name} ({wanted:,} in the target, no {arms.units(arm)})"
                )
    notes = []
    for category, listed in ((OverlapWarning, found[True]), (None, found[False])):
        if listed:
            more = f"; and {len(listed) - 6} more" if len(listed) > 6 else ""
            text = (
                f"An arm lacks some levels: {'; '.join(listed[:6])}{more}. Their effect is "
                "extrapolated from other levels; merge them with others, or leave out those rows."
            )
            notes.append(Note("one-arm levels", text, category, tuple(listed)))
    return tuple(notes)


def _levels(sample: Sample, in_target: Bools) -> Iterator[tuple[str, Any, int, float]]:
    """Each level's name, its rows by arm and in the target, and the chance that would surprise."""
    covariates, arms = sample.covariates.plain, sample.arms
    for category in sample.covariates.categories:
        counts = np.array([category.sums(rows) for rows in (*arms.members, in_target)], np.int64).T
        bar = _surprising_chance(counts[:, :-1])
        for at in np.flatnonzero(counts[:, :-1].min(axis=1) == 0).tolist():
            yield category.column.labels[at], counts[at, :-1], counts[at, -1], bar
    columns = np.flatnonzero((covariates.n_distinct <= 2) & covariates.varies)
    if not len(columns):
        return
    values = covariates.values.T[columns]
    span = add_up(Range.of, values)
    high, high_in_target, n_target = add_up(
        _high_counts, values, span.high, arms.members, in_target
    )
    bar = _BY_CHANCE / max(covariates.encoding.is_level[columns].sum() / _FEW_LEVELS, 1)
    for at, column in enumerate(columns.tolist()):
        yield _value_name(sample, column, span.high[at], True), high[at], high_in_target[at], bar
        if not covariates.encoding.is_level[column]:
            name = _value_name(sample, column, span.low[at], False)
            yield name, arms.sizes - high[at], n_target - high_in_target[at], bar


def _surprising_chance(counts: Ints) -> float:
    """Of many small levels some lack an arm by chance. Far more than that condemns them all."""
    sizes = counts.sum(axis=1)
    expected = ((1 - counts.sum(axis=0) / sizes.sum()) ** sizes[sizes > 0, None]).sum()
    is_excess = np.count_nonzero(counts[sizes > 0] == 0) > expected + 3 * np.sqrt(expected)
    return 1.0 if is_excess else _BY_CHANCE / len(counts)


def _high_counts(
    values: Floats, high: Floats, members: Bools, in_target: Bools
) -> tuple[Ints, Ints, int]:
    """Of two-valued columns: the rows at the higher value, by arm and in the target."""
    groups = np.vstack([members, in_target]).astype(np.float32)
    counts = np.zeros((len(values), len(groups)), np.int64)
    for rows in blocks(values.shape[1], len(values), least=4096):
        counts += ((values[:, rows] == high[:, None]) @ groups[:, rows].T).astype(np.int64)
    return counts[:, :-1], counts[:, -1], int(np.count_nonzero(in_target))


def _value_name(sample: Sample, column: int, value: float, is_high: bool) -> str:
    encoding = sample.covariates.plain.encoding
    source, label = encoding.columns[encoding.source[column]], encoding.labels[column]
    if source.levels is None:
        return f"{label} = {value:g}"
    return label if is_high else f"{source.name}: {source.levels[0]}"
