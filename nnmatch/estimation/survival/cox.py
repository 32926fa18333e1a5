"""The marginal hazard ratio: Cox's regression on the arm alone, with Breslow's rule for ties."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.covariance import Covariance, outer_products
from nnmatch.estimation.estimates import Estimate, Estimates
from nnmatch.estimation.survival.curves import Curves
from nnmatch.estimation.survival.life_table import just_before
from nnmatch.inputs.follow_up import CAUSE
from nnmatch.learners.hazards.baseline import ratio
from nnmatch.learners.index.newton import Iterate, iterates
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.errors import FitError, NnmatchWarning
from nnmatch.support.notes import Note, Notes

# Hazards are far from proportional if the early and late log ratios differ so much, at this level.
_LEAST_CHANGE, _ALPHA = np.log(1.5), 0.01
_DIVERGED = 15.0  # a log hazard ratio that is only reached on the way to infinity


class _Risks(NamedTuple):
    """Shape (arms, times), at the times when there are events."""

    slots: Ints
    events: Floats
    at_risk: Floats
    emphasis: Floats  # per time: what both were multiplied by

    def within(self, kept: Bools) -> _Risks:
        return _Risks(*(part.compress(kept, axis=-1) for part in self))

    def shares(self, log_ratios: Floats) -> tuple[Floats, Floats]:
        """Each arm's share of the hazard, and the whole that they share."""
        hazards = self.at_risk * np.exp(np.append(0, log_ratios))[:, None]
        whole = hazards.sum(axis=0)
        return hazards / whole, whole

    def fit(self) -> Iterate | None:
        """None if a ratio is 0 or infinite."""
        events, by_arm = self.events.sum(axis=0), self.events.sum(axis=1)[1:]

        def at(log_ratios: Floats) -> Iterate:
            shares, whole = self.shares(log_ratios)
            expected = shares[1:] @ events
            information = np.diag(expected) - (shares[1:] * events) @ shares[1:].T
            loss = events @ np.log(whole) - by_arm @ log_ratios
            return Iterate.of(log_ratios, float(loss), expected - by_arm, information)

        if not self.events.sum(axis=1).all():
            return None
        for fit in iterates(at, np.zeros(len(by_arm)), 1):
            if np.abs(fit.step).max() < 1e-11:
                break
        return fit if np.abs(fit.coefficients).max() < _DIVERGED else None


def hazard_ratios(curves: Curves, name: Hashable) -> Analysis:
    """Its means are the arms' hazards of the cause, relative to the reference arm's."""
    risks = _weighted_risks(curves) if curves.models is None else _corrected_risks(curves)
    if (fit := risks.fit()) is None:
        raise FitError(
            "A hazard ratio is 0 or infinite, because an arm has no events while the others are "
            "followed; compare risks or restricted means."
        )
    analysis = _analyse(curves, name, risks, fit)
    plain = fit if curves.models is None else _weighted_risks(curves).fit() or fit
    return replace(
        analysis,
        plain_means=np.exp(np.append(0, plain.coefficients)),
        notes=analysis.notes + _non_proportional_hazards(curves, name, risks),
        summaries={"risk": float(curves.mass[:, 0].sum(axis=1).mean())},
    )


def _weighted_risks(curves: Curves) -> _Risks:
    table, total = curves.table, curves.weighting.target.sum()
    risks = _Risks(
        np.arange(len(curves.times)),
        table.ended[:, CAUSE] / total,
        table.at_risk / total,
        np.ones(len(curves.times)),
    )
    return risks.within(risks.events.sum(axis=0) > 0)


def _corrected_risks(curves: Curves) -> _Risks:
    """Those of a trial with the estimated curves, equal arms, and this study's mean follow-up."""
    followed = curves.table.uncensored.mean(axis=0)
    events = curves.mass[:, 0]
    event_free = just_before(1 - curves.mass.sum(axis=1).cumsum(axis=1))
    at_risk = np.maximum(event_free, events)
    risks = _Risks(np.arange(len(followed)), events * followed, at_risk * followed, followed)
    return risks.within(risks.events.sum(axis=0) > 0)


def _analyse(curves: Curves, name: Hashable, risks: _Risks, fit: Iterate) -> Analysis:
    ratios, n_arms = np.exp(np.append(0, fit.coefficients)), len(risks.events)
    shares, whole = risks.shares(fit.coefficients)
    hazards = ratios[:, None] * ratio(risks.events.sum(axis=0), whole)
    influence, errors = np.zeros((n_arms, len(curves.sample))), np.zeros(n_arms)
    for arm, inverse in enumerate(np.linalg.inv(fit.information), 1):
        # What an event in each arm does to this log ratio, and what being at risk until then does.
        of_event, of_waiting = np.zeros((2, n_arms, len(curves.times)))
        jumps = (np.append(0, inverse)[:, None] - inverse @ shares[1:]) * risks.emphasis
        of_event[:, risks.slots], of_waiting[:, risks.slots] = jumps, -jumps * hazards
        found = _score_residuals(curves, name, of_event, of_waiting.cumsum(axis=1))
        influence[arm] = ratios[arm] * found.influence.sum(axis=0)
        errors[arm] = ratios[arm] * found.covariance.std_error(np.ones(n_arms))
    terms = found.outcome.by_cluster(influence)
    members = [Estimate(*pair) for pair in zip(ratios, errors, strict=True)]
    matrix = Estimates.correlated(members, outer_products(terms)).covariance
    return replace(
        found,
        options=replace(curves.options, scale="ratio"),
        means=ratios,
        plain_means=ratios,
        covariance=Covariance(matrix, found.covariance.method),
        influence=influence,
    )


def _score_residuals(
    curves: Curves, name: Hashable, of_event: Floats, of_waiting: Floats
) -> Analysis:
    """The errors of its arms' means add up to that of the log ratio."""
    if curves.models is not None:
        payoff = curves.payoff(of_event) + (of_waiting - of_waiting[:, -1:])[:, None]
        return curves.analyse(name, payoff)
    follow_up, weighting = curves.follow_up, curves.weighting
    own = curves.sample.arms.codes, follow_up.slots
    values = of_waiting[own] + of_event[own] * (follow_up.endings == CAUSE)
    if weighting.matches is None:
        # Cox's estimate depends on each arm's total weight. Only without a model would an analysis
        # insist on dividing by those totals, so this one has a model that predicts 0.
        options = replace(curves.options, outcome_model="linear")
        curves = replace(curves, weighting=replace(weighting, normalise=False), options=options)
    return curves.analyse_values(name, values, None)


def _non_proportional_hazards(curves: Curves, name: Hashable, risks: _Risks) -> Notes:
    """A warning if the first half of the events gives another ratio than the second."""
    so_far = risks.events.sum(axis=0).cumsum()
    middle = risks.slots[np.searchsorted(so_far, so_far[-1] / 2 * (1 - 1e-9))]
    early, late = risks.within(risks.slots <= middle), risks.within(risks.slots > middle)
    first, second = early.fit(), late.fit()
    if first is None or second is None:
        return ()
    changes = second.coefficients - first.coefficients
    if np.abs(changes).max() < _LEAST_CHANGE:
        return ()
    halves = _analyse(curves, name, early, first), _analyse(curves, name, late, second)
    notes = []
    for arm in (np.flatnonzero(np.abs(changes) >= _LEAST_CHANGE) + 1).tolist():
        before, after = (half.contrast(arm).estimate for half in halves)
        change = Estimate(changes[arm - 1], np.hypot(before.std_error, after.std_error))
        if change.p_value < _ALPHA:
            text = (
                f"The hazards are far from proportional: the ratio for "
                f"{curves.sample.arms.title(arm)} is {before.value:.2f} up to time "
                f"{curves.times[middle]:,.4g} and {after.value:.2f} after it. One ratio hides "
                "that, so report risks or restricted means."
            )
            notes.append(Note("not proportional", text, NnmatchWarning, arm))
    return tuple(notes)
