"""The families that `estimate_effect` returns for several arms, and for several outcomes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.stats.multitest import multipletests

from nnmatch.display.risks import Risks
from nnmatch.display.summary import arms_summary, outcomes_summary
from nnmatch.display.table import Table, Text, nested_index, number
from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.arms import level_of
from nnmatch.inputs.tables import column_names
from nnmatch.pipeline import Plan
from nnmatch.results.diagnostics import Balance
from nnmatch.results.effect import Effect
from nnmatch.results.facts import analysis_facts, contrast_facts
from nnmatch.results.family import Family, arm_means, jointly
from nnmatch.results.report import write_report
from nnmatch.results.risks import risks
from nnmatch.results.subgroups import announced, subgroups
from nnmatch.support.choices import choose
from nnmatch.support.notes import Notes, announce, new_notes
from nnmatch.support.spelling import advice, option, some

_ADJUSTMENTS = ("holm", "bonferroni", "sidak", "fdr_bh", "fdr_by")


@dataclass(frozen=True, repr=False, eq=False)
class ArmEffects(Family):
    """Each arm's effect against the reference, all in one population. Index it by a level.

    Attributes
    ----------
    statistic, p_value : float
        Wald's chi-squared test that all arms have the same mean outcome.
    """

    statistic: float = field(kw_only=True)  # Wald's chi-squared that all arms are equal
    p_value: float = field(kw_only=True)

    @classmethod
    def of(cls, design: Any, analysis: Analysis, kind: type[Effect] = Effect) -> ArmEffects:
        contrasts, labels = analysis.contrasts(), analysis.arms.labels
        slopes = np.array([contrast.slopes for contrast in contrasts])
        estimates = analysis.jointly([contrast.estimate for contrast in contrasts], slopes)
        statistic, p_value = estimates.wald_test(np.eye(len(contrasts)))
        treatment, scale = design.study.roles.treatment, analysis.options.scale
        test = (
            f"Test that all arms are equal: chi-squared {number(statistic, 3)} on "
            f"{len(contrasts)} df, p = {number(p_value, 2)}."
        )
        named = design.study.labels
        return cls(
            f"{design.estimand} of {named[treatment]} on {named[analysis.outcome.name]} ({scale}), "
            f"against {labels[0]}",
            pd.DataFrame(
                [each.row() for each in estimates.members], pd.Index(labels[1:], name=treatment)
            ),
            (test,) if np.isfinite(statistic) else (),
            _labels=named.of([treatment]),
            statistic=statistic,
            p_value=p_value,
            _members={labels[c.arm]: kind(design, analysis, c) for c in contrasts},
            _estimates=estimates,
            _scale=scale,
        )

    @property
    def _first(self) -> Effect:
        return next(iter(self._members.values()))  # type: ignore[no-any-return]

    @property
    def design(self) -> Any:
        """The `Design` that all the arms share."""
        return self._first.design

    @property
    def n_matches(self) -> int | None:
        """M, the number of matches in each other arm; None after weighting."""
        return self._first.n_matches

    @property
    def weights(self) -> pd.Series:
        """The design's weights with the bias correction, as far as that is a weight."""
        return self._first.weights

    def contrast(self, level: Hashable, against: Hashable) -> Effect:
        """The effect of any level against any other.

        Parameters
        ----------
        level, against : value
            Two different levels of the treatment.

        Returns
        -------
        Effect
            In the same population as the others.
        """
        analysis, treatment = self._first._analysis, self.design.study.roles.treatment
        labels = list(analysis.arms.labels)
        arm, other = (
            level_of("level", level, treatment, labels),
            level_of("against", against, treatment, labels),
        )
        if arm == other:
            raise ValueError(f"A contrast needs two different levels; use two of {some(labels)}.")
        return self._first._like(self.design, analysis, analysis.contrast(arm, other))

    def means(self) -> Family:
        """The target population's mean outcome under each level."""
        analysis = self._first._analysis
        return arm_means(self.design, analysis, range(len(analysis.arms)))

    def risks(self) -> Risks:
        """For a 0/1 outcome: each arm's events and risk, and its contrasts with the reference."""
        analysis = self._first._analysis
        return risks([(self.design, analysis)], analysis.contrasts())

    def balance(
        self, *, squares: bool = False, products: bool = False, extra: Any = None
    ) -> Balance:
        """For each covariate, the largest gap between two arms; see `Design.balance`."""
        return self._first.balance(squares=squares, products=products, extra=extra)

    def by(self, column: Any) -> Any:
        """Each arm's effect in each level of a column, labelled (level, arm); see `Effect.by`."""
        return announced(self._by(column))

    def _by(self, column: Any) -> Any:
        analysis = self._first._analysis
        return subgroups(self.design, analysis, analysis.contrasts(), column, self._first._like)

    def report(
        self, path: Any = None, *, schemes: Any = None, call: str | None = None, include: Any = None
    ) -> str:
        """One self-contained HTML page about these effects; see `nnmatch.report`."""
        analysis = self._first._analysis
        return write_report(
            self.design, analysis, analysis.contrasts(), path, schemes, call, include
        )

    def to_dict(self) -> dict[str, Any]:
        """What `summary` says, as plain values."""
        analysis = self._first._analysis
        effects = [contrast_facts(analysis, contrast) for contrast in analysis.contrasts()]
        test = {"statistic": self.statistic, "p_value": self.p_value}
        return {"effects": effects, **test, **analysis_facts(self.design, analysis)}

    def summary(self) -> Text:
        """The effects, the arms' means and how they were made, as printing shows them."""
        return arms_summary(Table.__repr__(self), repr(self.means()), self.to_dict())

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@dataclass(frozen=True, repr=False, eq=False)
class OutcomeEffects(Family):
    """The effect on each of several outcomes. Index it by an outcome.

    With several arms the rows are labelled (outcome, arm), and an outcome gives its arms' family.

    A report is about one outcome, so index the family before calling `report`.
    """

    _by_outcome: dict[Hashable, Any] = field(kw_only=True)

    @classmethod
    def of(cls, by_outcome: dict[Hashable, Effect | ArmEffects]) -> OutcomeEffects:
        members: dict[Hashable, Effect] = {}
        for name, found in by_outcome.items():
            if isinstance(found, Effect):
                members[name] = found
            else:
                members |= {(name, arm): found[arm] for arm in found}
        first = next(iter(members.values()))
        treatment, scale = first.design.study.roles.treatment, first._analysis.options.scale
        index = pd.Index(list(members), name="outcome", tupleize_cols=False)
        if not first._analysis.arms.names:
            index = nested_index(members, ["outcome", treatment])
        frame = pd.DataFrame([effect._estimate.row() for effect in members.values()], index)
        named = first.design.study.labels
        return cls(
            f"{first.design.estimand} of {named[treatment]} ({scale}), by outcome",
            frame.assign(p_adjusted=adjusted(frame["p_value"], "holm")),
            (f"The p-values are adjusted by Holm's method, for {len(frame)} tests.",),
            _labels=named.of([treatment, *by_outcome]),
            _members=members,
            _estimates=jointly([(e.design, e._analysis, e._contrast) for e in members.values()]),
            _scale=scale,
            _by_outcome=by_outcome,
        )

    def __getitem__(self, label: Hashable) -> Any:
        return self._by_outcome[label] if label in self._by_outcome else super().__getitem__(label)

    @property
    def design(self) -> Any:
        """The first outcome's `Design`; the others share it, unless they drop other rows."""
        return next(iter(self._by_outcome.values())).design

    def to_frame(self, adjustment: str = "holm") -> pd.DataFrame:
        """A row per effect.

        Parameters
        ----------
        adjustment : "holm", "bonferroni", "sidak", "fdr_bh" or "fdr_by"
            How `p_adjusted` allows for the number of tests. The last two control the false
            discovery rate, and the others the chance of any false discovery.

        Returns
        -------
        DataFrame
            The estimates and their 95% limits, which are not adjusted, and both p-values.
        """
        method = choose("adjustment", adjustment, _ADJUSTMENTS)
        if method == "holm":
            return super().to_frame()
        return self._frame.assign(p_adjusted=adjusted(self._frame["p_value"], method))

    def report(self, *_: Any, **__: Any) -> str:
        """Refused: a report is about one outcome."""
        remedy = advice(
            in_python=f"index this family first, as in fits[{next(iter(self._by_outcome))!r}]",
            on_command_line="give one --outcome",
        )
        raise ValueError(f"A report is about one outcome; {remedy}.")

    def to_dict(self) -> dict[str, Any]:
        """Under `outcomes`, each one's own plain values; and the adjusted p-values, row by row."""
        outcomes = [found.to_dict() for found in self._by_outcome.values()]
        return {"outcomes": outcomes, "p_adjusted": self._frame["p_adjusted"].tolist()}

    def summary(self) -> Text:
        """The effects and how they were made, as printing shows them."""
        return outcomes_summary(Table.__repr__(self), self.to_dict()["outcomes"])

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def outcome_names(outcome: Any, effect: EffectOptions) -> tuple[Hashable, ...]:
    """A list holds several outcomes; anything else, even a tuple, is one column's name."""
    names = column_names("outcome", outcome) if isinstance(outcome, list) else (outcome,)
    if not names:
        raise ValueError(f"{option('outcome')} is empty; list at least one column.")
    if isinstance(effect.event, Mapping) and (
        unknown := [n for n in effect.event if n not in names]
    ):
        raise ValueError(f"{option('event')} names {some(unknown)}, which is not an outcome here.")
    return names


def effects_of(
    design_type: Any, fits: Sequence[tuple[Plan, Analysis]], *, is_list: bool, known: Notes = ()
) -> Any:
    """What `estimate_effect` returns. It issues the warnings that are not yet `known`."""
    designs = {plan: design_type.of(plan) for plan, _ in fits}
    by_outcome: dict[Hashable, Effect | ArmEffects] = {}
    for plan, analysis in fits:
        if analysis.arms.names:
            by_outcome[analysis.outcome.name] = Effect(
                designs[plan], analysis, analysis.contrast(1)
            )
        else:
            by_outcome[analysis.outcome.name] = ArmEffects.of(designs[plan], analysis)
    announce(new_notes((note for plan, each in fits for note in plan.notes + each.notes), known))
    for plan, analysis in fits:
        if plan.sample.is_on_cluster:  # its summaries must outlive the client
            designs[plan].to_dict()
            analysis_facts(designs[plan], analysis)
    return OutcomeEffects.of(by_outcome) if is_list else by_outcome[fits[0][1].outcome.name]


def adjusted(p_values: pd.Series, method: str) -> pd.Series:
    known = p_values.dropna()
    found = multipletests(known, method=method)[1] if len(known) else []
    return pd.Series(found, known.index, np.float64).reindex(p_values.index)
