"""Each arm's curve under one weighting, and the analysis of any payoff of it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from nnmatch.designs.base import Weighting
from nnmatch.estimation.analysis import Analysis, analyse
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.survival.conditional import Conditional
from nnmatch.estimation.survival.life_table import LifeTable, latest_times
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.follow_up import CAUSE, FollowUp
from nnmatch.inputs.sample import Sample
from nnmatch.learners.outcome import fit_outcome
from nnmatch.learners.outcome_fit import OutcomeFit
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.notes import Notes
from nnmatch.support.spelling import brief, option, setting

MODELS = ("auto", "linear", None)
_HARDLY_FOLLOWED = 0.05  # a row's chance of being followed so long
MOST_EXTRAPOLATED = 0.1  # the share of the population that may have so little


@dataclass(frozen=True, eq=False)
class Curves:
    sample: Sample
    estimand: Estimand
    weighting: Weighting
    follow_up: FollowUp
    options: EffectOptions
    models: Conditional | None  # None for the Kaplan-Meier and Aalen-Johansen estimates

    def __post_init__(self) -> None:
        roles, arms = self.follow_up.roles, self.sample.arms
        events = self.counts.ended[:, CAUSE].sum(axis=1)
        if not events[arm := int(events.argmin())]:
            raise ValueError(
                f"None of the {self.counts.at_risk[arm, 0]:,.0f} {arms.units(arm)} in use has the "
                f"event ({roles.event_name}), so that arm has no curve to estimate; check "
                f"{option('event')} and {option('cause')}, or use a broader event or more rows."
            )

    @property
    def times(self) -> Floats:
        return self.follow_up.times

    @cached_property
    def table(self) -> LifeTable:
        return LifeTable.of(self.sample.arms, self.follow_up, self.weighting.weights)

    @cached_property
    def counts(self) -> LifeTable:
        """Of the rows that have weight."""
        return LifeTable.of(
            self.sample.arms, self.follow_up, (self.weighting.weights > 0).astype(np.float64)
        )

    @cached_property
    def limits(self) -> Floats:
        return latest_times(self.counts, self.times)

    @property
    def latest(self) -> float:
        """The end of the curves."""
        return float(min(self.limits.min(), self.times[-1]))

    @cached_property
    def extrapolated(self) -> Floats:
        """Per time: the population's share that could hardly be followed so long."""
        if self.models is None:
            return np.zeros(len(self.times))
        target = self.weighting.target / self.weighting.target.sum()
        shares = [target @ (chances <= _HARDLY_FOLLOWED) for chances in self.models.uncensored]
        return np.repeat(shares, np.diff(self.models.edges))

    @property
    def usual_time(self) -> float:
        """For a summary: a round time, to which a quarter of each arm can be followed."""
        is_followed = (self.counts.uncensored >= 0.25).all(axis=0)
        is_followed &= self.extrapolated < MOST_EXTRAPOLATED
        time = min(self.latest, float(self.times[is_followed.sum() - 1]))
        return float(Context(2, rounding=ROUND_FLOOR).create_decimal(repr(time)))

    @cached_property
    def mass(self) -> Floats:
        """Shape (arms, causes, times): the steps of the cumulative incidences.

        A bias correction can make a curve dip, or leave the range from 0 to 1. The nearest curve
        that does neither takes its place (Westling, Luedtke, Gilbert and Carone 2024).
        """
        if self.models is None:
            return self.table.mass
        # Every payoff's estimate gives the rows the same weights, so any one will show them.
        found = self._scored(self.follow_up.roles.time, self.payoff(1.0), 0.0)
        weights = (found.weights if found.implied is None else found.implied) * found.arms.members
        on_means = self.weighting.target / self.weighting.target.sum() - weights
        raw = self.models.mass(weights, on_means if self.models.projections else 0 * on_means)
        mass, end = np.zeros(raw.shape), np.searchsorted(self.times, self.latest, side="right")
        for arm, cause in np.ndindex(raw.shape[:2]):
            if len(steps := np.flatnonzero(raw[arm, cause, :end])):
                curve = isotonic_regression(raw[arm, cause, steps].cumsum()).x
                mass[arm, cause, steps] = np.diff(curve.clip(0, 1), prepend=0)
        return mass

    def checked_time(self, at: object) -> float:
        time, arm = self.follow_up.read_time(at), int(self.limits.argmin())
        if time > self.limits[arm]:
            latest = int(self.latest) if self.latest.is_integer() else self.latest
            raise ValueError(
                f"{setting('at', at)} is too late: {self.at_risk(np.array([time]))[arm, 0]:,.0f} "
                f"{self.sample.arms.units(arm)} are still followed then. The latest time that "
                f"works is {brief(latest)}."
            )
        return time

    def at_risk(self, times: Floats) -> Floats:
        """Shape (arms, times): how many of the rows in use are followed at least so long."""
        return np.pad(self.counts.at_risk, ((0, 0), (0, 1)))[:, self.times.searchsorted(times)]

    def payoff(self, of_cause: Floats | Bools | float) -> Floats:
        """The payoff that gives competing events nothing."""
        payoff = np.zeros((len(self.sample.arms), self.follow_up.n_causes, len(self.times)))
        payoff[:, 0] = of_cause
        return payoff

    def analyse(self, name: Hashable, payoff: Floats, level: float = 0.0) -> Analysis:
        """Each arm's mean of `level` plus the payoff."""
        return replace(
            self._scored(name, payoff, level),
            means=level + np.einsum("act,act->a", payoff, self.mass),
            plain_means=level + np.einsum("act,act->a", payoff, self.table.mass),
        )

    def halfway(self) -> Analysis:
        """The difference in risk when half of the events are past, which stands for the curves."""
        events = self.counts.ended[:, CAUSE].sum(axis=0).cumsum()
        time = min(self.times[events.searchsorted(events[-1] / 2)], self.latest)
        found = self._scored(self.follow_up.roles.time, self.payoff(self.times <= time), 0.0)
        return replace(found, options=replace(found.options, scale="difference"))

    def with_notes(self, notes: Notes) -> Curves:
        outcome = replace(self.follow_up.outcome, notes=notes)
        return replace(self, follow_up=replace(self.follow_up, outcome=outcome))

    def analyse_values(self, name: Hashable, values: Floats, fit: OutcomeFit | None) -> Analysis:
        """Values that stand in for an outcome take the same road as any other."""
        outcome = replace(self.follow_up.outcome, name=name, values=values)
        fit = fit or fit_outcome(None, self.sample, outcome)
        found = analyse(self.sample, self.estimand, self.weighting, outcome, self.options, fit)
        return replace(found, fit=None)

    def _scored(self, name: Hashable, payoff: Floats, level: float) -> Analysis:
        models, arms = self.models, self.sample.arms
        values = level + (models or self.table).transformed(payoff)
        if models is None or not models.projections:
            return self.analyse_values(name, values, None)
        means = level + models.means(payoff)
        residuals = values - arms.own(means)
        for arm, projection in models.projections.items():
            means[arm] += projection.predict(residuals)
        held_out = (values - arms.own(means)) / np.maximum(1 - models.leverage, 0.05)
        fit = OutcomeFit(models.event_model, means, models.projections, held_out=held_out)
        return self.analyse_values(name, values, fit)


def check_model(options: EffectOptions) -> None:
    if options.formula is not None:
        raise ValueError(
            f"A hazard model takes no formula; use {setting('outcome_model', 'auto')}, or put its "
            f"terms in columns and list them in {option('adjust')}."
        )
    if options.outcome_model not in MODELS:
        raise ValueError(
            f"{setting('outcome_model', options.outcome_model)} is a model of a mean, and a curve "
            f"needs one of the hazard; use 'auto', 'linear' or {setting('outcome_model', None)}."
        )
