"""The weighted Kaplan-Meier and Aalen-Johansen estimates.

Whatever is asked of a curve is the mean of a *payoff*, an array of shape (arms, causes, times):
what a unit of that arm scores if that cause ends its follow-up then. Outliving the last time
scores 0. The risk by day 30, for one, pays 1 for the cause of interest up to that day.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from nnmatch.inputs.arms import Arms
from nnmatch.inputs.follow_up import CENSORED, FollowUp
from nnmatch.learners.hazards.baseline import ratio, sums_after
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.blocks import group_sums

_FEWEST_FOLLOWED = 10


@dataclass(frozen=True, eq=False)
class LifeTable:
    """Arrays have shape (arms, times). At a tie, events come before censoring."""

    cells: Ints  # per row, its place in `ended`
    ended: Floats  # shape (arms, endings, times): the weight whose follow-up ends so

    @classmethod
    def of(cls, arms: Arms, follow_up: FollowUp, weights: Floats) -> LifeTable:
        shape = len(arms), 1 + follow_up.n_causes, len(follow_up.times)
        cells = (arms.codes * shape[1] + follow_up.endings) * shape[2] + follow_up.slots
        return cls(cells, group_sums(cells, weights, prod(shape)).reshape(shape))

    @cached_property
    def followed(self) -> Floats:
        """The weight that is still followed after each time."""
        return sums_after(self.ended.sum(axis=1))

    @cached_property
    def at_risk(self) -> Floats:
        return self.followed + self.ended.sum(axis=1)

    @cached_property
    def survival(self) -> Floats:
        """The chance of no event of any cause, up to and at each time."""
        return ratio(self.followed + self.ended[:, CENSORED], self.at_risk, 1.0).cumprod(axis=1)

    @cached_property
    def uncensored(self) -> Floats:
        """The chance of not being censored before each time."""
        stays = ratio(self.followed, self.followed + self.ended[:, CENSORED], 1.0)
        return just_before(stays.cumprod(axis=1))

    @cached_property
    def mass(self) -> Floats:
        """Shape (arms, causes, times): the steps of the cumulative incidences."""
        return self.ended[:, 1:] * ratio(just_before(self.survival), self.at_risk)[:, None]

    def transformed(self, payoff: Floats) -> Floats:
        """Per row, a stand-in for its payoff that censoring does not bias.

        Their weighted mean is the estimate, and their deviations are its exact influence.
        """
        inverse = ratio(1.0, self.uncensored)
        to_come = ratio(sums_after((payoff * self.mass).sum(axis=1)), self.survival)
        # Those who are followed on take over the weight of the censored, who keep what is to come.
        taken_over = np.zeros(inverse.shape)
        np.cumsum(to_come[:, :-1] * np.diff(inverse), axis=1, out=taken_over[:, 1:])
        by_ending = np.concatenate([to_come[:, None], payoff], axis=1)
        by_ending *= inverse[:, None]
        by_ending -= taken_over[:, None]
        return by_ending.take(self.cells)


def latest_times(counts: LifeTable, times: Floats) -> Floats:
    """Per arm, the last time at which enough units are followed, by a table of unweighted counts.

    An arm that events have emptied, with little censoring, is known for ever.
    """
    enough = np.clip(counts.at_risk[:, :1] // 10, 1, _FEWEST_FOLLOWED)
    is_mostly_seen = (counts.uncensored >= 0.5) & (counts.at_risk > 0)
    last = ((counts.at_risk >= enough) | is_mostly_seen).sum(axis=1) - 1
    is_emptied = counts.survival[np.arange(len(last)), last] == 0
    return np.where(is_emptied, np.inf, times[last])


def just_before(chances: Floats) -> Floats:
    """A curve that starts at 1, at the moment before each time."""
    return np.concatenate([np.ones((len(chances), 1)), chances[:, :-1]], axis=1)
