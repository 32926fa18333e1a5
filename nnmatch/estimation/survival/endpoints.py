"""What can be asked of the curves. An endpoint takes an outcome's place in the pipeline."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.covariance import with_few_events
from nnmatch.estimation.small_samples import few_events
from nnmatch.estimation.survival.cox import hazard_ratios
from nnmatch.estimation.survival.curves import MOST_EXTRAPOLATED, Curves
from nnmatch.inputs.follow_up import CAUSE, FollowUpRoles
from nnmatch.inputs.variable_labels import Labels
from nnmatch.support.arrays import Floats, effective_size
from nnmatch.support.errors import OverlapWarning, SmallSampleWarning
from nnmatch.support.notes import Note, Notes

_FEWEST_IN_TAIL = 5


@dataclass(frozen=True, repr=False)
class Endpoint:
    """It prints as its name in a sentence."""

    roles: FollowUpRoles
    at: Any = None

    statistic = "Mean"  # what each arm has

    @property
    def columns(self) -> list[Hashable]:
        return [name for name in (self.roles.time, self.roles.event) if name is not None]

    def labelled(self, labels: Labels) -> Endpoint:
        return replace(self, roles=self.roles.labelled(labels))

    def analyse(self, curves: Curves) -> Analysis:
        raise NotImplementedError

    @property
    def _when(self) -> str:
        return f"{self.at:g}" if isinstance(self.at, float) else str(self.at)


class Risk(Endpoint):
    statistic = "Risk"

    def __repr__(self) -> str:
        return f"the risk of {self.roles.event_name} by {self.roles.time} {self._when}"

    def analyse(self, curves: Curves) -> Analysis:
        time, arms = curves.checked_time(self.at), curves.sample.arms
        is_due = curves.times <= time
        found = curves.analyse(self, curves.payoff(is_due))
        covariance, notes = found.covariance, found.notes + _extrapolated(curves, time)
        for arm, events in enumerate(curves.counts.ended[:, CAUSE] @ is_due):
            rare = few_events(arms, arm, int(events), int(curves.counts.at_risk[arm, 0]))
            if rare and curves.models is not None:
                size = effective_size(curves.weighting.weights[arms.members[arm]])
                covariance = with_few_events(covariance, arm, found.means[arm], size)
            notes += rare
        outcome = replace(found.outcome, is_probability=True)
        return replace(found, outcome=outcome, covariance=covariance, notes=notes)


class RestrictedMean(Endpoint):
    statistic = "Mean time"

    def __repr__(self) -> str:
        return f"the time free of {self.roles.event_name} up to {self.roles.time} {self._when}"

    def analyse(self, curves: Curves) -> Analysis:
        time = curves.checked_time(self.at)
        found = curves.analyse(self, curves.payoff(np.minimum(curves.times - time, 0)), time)
        return replace(found, notes=found.notes + _extrapolated(curves, time))


class HazardRatio(Endpoint):
    def __repr__(self) -> str:
        return f"the hazard of {self.roles.event_name}"

    def analyse(self, curves: Curves) -> Analysis:
        return hazard_ratios(curves, self)


class Quantile(Endpoint):
    """The least value at which an arm's distribution function reaches `at`."""

    statistic = "Quantile"

    def __repr__(self) -> str:
        return f"the {self.at:g} quantile of {self.roles.time}"

    def analyse(self, curves: Curves) -> Analysis:
        shares = np.full(len(curves.sample.arms), self.at)
        quantiles = _inverse(curves, curves.mass, shares)
        found = curves.analyse(self, curves.payoff(curves.times <= quantiles[:, None]))
        # Woodruff's way, which needs no density: map the share's interval through the curve.
        errors = np.sqrt(np.maximum(np.diag(found.covariance.matrix), 0))
        margins = np.maximum(ndtri(0.975) * np.nan_to_num(errors), 1e-9)
        low, high = np.maximum(shares - margins, 0), np.minimum(shares + margins, 1)
        slopes = (_inverse(curves, curves.mass, low) - _inverse(curves, curves.mass, high)) / (
            high - low
        )
        covariance = replace(
            found.covariance,
            matrix=found.covariance.matrix * np.outer(slopes, slopes),
            least_variances=None,
        )
        return replace(
            found,
            means=quantiles,
            plain_means=_inverse(curves, curves.table.mass, shares),
            covariance=covariance,
            influence=found.influence * slopes[:, None],
            notes=found.notes + self._warnings(curves, quantiles),
        )

    def _warnings(self, curves: Curves, quantiles: Floats) -> Notes:
        notes, arms = [], curves.sample.arms
        for arm, slot in enumerate(curves.times.searchsorted(quantiles)):
            size, tied = curves.counts.at_risk[arm, 0], curves.counts.ended[arm, CAUSE, slot]
            within_interval = 4 * np.sqrt(size * self.at * (1 - self.at))
            if size * min(self.at, 1 - self.at) < _FEWEST_IN_TAIL:
                reason = f"fewer than {_FEWEST_IN_TAIL} {arms.units(arm)} lie beyond it"
            elif tied > max(within_interval, _FEWEST_IN_TAIL):
                reason = f"{tied:,.0f} {arms.units(arm)} share its value, {quantiles[arm]:g}"
            else:
                continue
            text = f"The interval for {self} is unreliable, because {reason}."
            notes.append(Note("rough quantile", text, SmallSampleWarning, (self.at, arm)))
        return tuple(notes)


def _inverse(curves: Curves, mass: Floats, shares: Floats) -> Floats:
    """Each arm's quantile at its own share."""
    reached = mass[:, 0].cumsum(axis=1)
    wanted = np.clip(np.minimum(shares, reached[:, -1]) - 1e-12, 1e-12, None)
    return curves.times[(reached >= wanted[:, None]).argmax(axis=1)]


def _extrapolated(curves: Curves, time: float) -> Notes:
    """A warning if many units could not have been followed so long, such as late entrants."""
    share = curves.extrapolated.take(curves.times.searchsorted(time), mode="clip")
    if share < MOST_EXTRAPOLATED:
        return ()
    text = (
        f"{share:.0%} of the population had almost no chance of being followed until time "
        f"{time:,g}, so their outcome is extrapolated from the others'. An earlier time is safer."
    )
    return (Note("hardly followed", text, OverlapWarning, time),)
