"""The doubly robust mean of each arm, and each unit's share of its error.

Every scheme runs through here, in memory and on a cluster. With target weights g, arm weights w
and outcome model mu, an arm's mean is (sum of g mu + sum over the arm of w (y - mu)) / sum of g.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnmatch.designs.base import Estimated
from nnmatch.inputs.arms import Arms
from nnmatch.learners.outcome_fit import OutcomeFit
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.blocks import add_up, look_up, per_row, stacked, stored


@dataclass(frozen=True, eq=False)
class Scores:
    means: Floats  # per arm
    plain_means: Floats  # per arm, by the weights alone
    totals: Floats  # per arm: what its weights were divided by
    target: Floats  # g, scaled to sum to 1
    weights: Floats  # w, on the same scale
    implied: Floats  # a: w plus the weight that the outcome model moves
    residuals: Floats  # R, from the row's own arm
    modelled: Floats  # g (mu - mean); shape (arms, rows)
    influence: Floats  # shape (arms, rows): they add up to the error of each mean
    shared: Floats | None = None  # that shape: the weight that levels common to the arms move

    def corrected(self, arms: Arms) -> Floats:
        """The implied weights. With two arms, their difference can take in the `shared` too."""
        if self.shared is None or len(arms) > 2:
            return self.implied
        return self.implied + (self.shared[1] - self.shared[0]) * (2 * arms.codes - 1)  # type: ignore[no-any-return]


class _Sums(NamedTuple):
    target: float
    weights: Floats  # this and the rest are per arm
    predictions: Floats
    residuals: Floats
    outcomes: Floats


def score(
    arms: Arms,
    outcome: Floats,
    target: Floats,
    weights: Floats,
    fit: OutcomeFit,
    *,
    normalise: bool,
    estimated: tuple[Estimated, ...] = (),
    refits_with_weights: bool = False,
) -> Scores:
    """`weights` are 0 where the outcome is not observed."""
    residuals = outcome - arms.own(fit.means)
    sums = add_up(_sums, arms.members, target, weights, fit.means, residuals, outcome)
    totals = sums.weights if normalise else np.full(len(arms), sums.target)
    corrections = sums.residuals / totals
    means = sums.predictions / sums.target + corrections

    target, weights = target / sums.target, weights / look_up(totals, arms.codes)
    implied = weights
    for arm, projection in fit.projections.items():
        implied = implied + projection.moved(target - weights * arms.members[arm])
    implied = stored(implied)
    by_model = (implied - weights) * residuals if fit.projections else 0.0

    # Dividing by an arm's own total amounts to adding its mean residual to its model.
    levels = corrections if normalise else np.zeros(len(arms))
    if normalise:
        residuals = residuals - look_up(levels, arms.codes)
    # A row's part of a mean's error is g (mu - mean) + a R.
    modelled, by_weight = per_row(_modelled, target, fit.means, means - levels), weights * residuals
    influence = per_row(with_own_terms, modelled, arms.members, by_weight + by_model)

    # A fitted index moves w, and perhaps g, and each row moves that index.
    for part in estimated:
        moving = part.weight_slope * (by_weight + by_model if refits_with_weights else by_weight)
        through_fit = []
        for arm in range(len(arms)):
            sensitivity = moving * arms.members[arm]
            if part.target_slope is not None:
                sensitivity = sensitivity + modelled[arm] * part.target_slope
            through_fit.append(part.fit.influence(sensitivity))
        influence = influence + stacked(through_fit)
    plain_means, shared = sums.outcomes / sums.weights, None
    if fit.fixed_effects is not None:
        shortfalls = enumerate(target - arms.members * implied)
        shared = np.array([fit.fixed_effects.moved(short, arm) for arm, short in shortfalls])
    return Scores(
        means, plain_means, totals, target, weights, implied, residuals, modelled, influence, shared
    )


def with_own_terms(by_arm: Floats, members: Bools, own: Floats) -> Floats:
    """Shape (arms, rows), with each row's `own` term added in its own arm."""
    terms = members * own
    terms += by_arm
    return terms


def _sums(
    members: Bools,
    target: Floats,
    weights: Floats,
    predictions: Floats,
    residuals: Floats,
    outcome: Floats,
) -> _Sums:
    in_arm = members * weights
    return _Sums(
        target.sum(), in_arm.sum(axis=1), predictions @ target, in_arm @ residuals, in_arm @ outcome
    )


def _modelled(target: Floats, predictions: Floats, means: Floats) -> Floats:
    terms = predictions - means[:, None]
    terms *= target
    return terms
