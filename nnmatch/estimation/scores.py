"""The doubly robust mean of each arm, and each unit's share of its error.

Matching, every weighting scheme and the target mean run through here. With target weights g and
arm weights w, an arm's mean is (sum of g mu + sum over the arm of w (y - mu)) / sum of g.
"""

from dataclasses import dataclass

import numpy as np

from nnmatch.designs.base import Estimated
from nnmatch.learners.outcome import OutcomeFit
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.runtime import Runtime


@dataclass(frozen=True, eq=False)
class Scores:
    means: Floats  # control, treated
    target: Floats  # g, scaled to sum to 1
    weights: Floats  # w, on the same scale
    implied: Floats  # w plus the weight that the outcome model moves
    predictions: Floats  # by arm, by row
    residuals: Floats  # from the row's own arm
    influence: Floats  # by arm, by row: they add up to the error of the mean

    def plain_influence(self, in_arm: Bools) -> Floats:
        """The influence if the weights and the model were known."""
        modelled = self.target * (self.predictions - self.means[:, None])
        return modelled + in_arm * (self.weights * self.residuals)


def score(
    outcome: Floats,
    treated: Bools,
    target: Floats,
    weights: Floats,
    fit: OutcomeFit,
    *,
    normalise: bool,
    estimated: tuple[Estimated, ...] = (),
    refits_with_weights: bool = False,
) -> Scores:
    """`weights` are 0 where the outcome is not observed."""
    total, n = target.sum(), len(outcome)
    target, predictions, means = target / total, fit.means.copy(), np.empty(2)
    (scaled, residuals), influence = np.zeros((2, n)), np.empty((2, n))
    moves_weight = any(fit.projections)
    implied = np.zeros(n) if moves_weight else scaled
    # On long tables, fresh memory costs more than the arithmetic, so both arms share these.
    own, residual, by_weight, modelled, spare = np.empty((5, n))
    for arm, (members, projection) in enumerate(
        zip((~treated, treated), fit.projections, strict=True)
    ):
        np.multiply(weights, members, out=own)
        own /= own.sum() if normalise else total
        scaled += own
        np.subtract(outcome, predictions[arm], out=residual)
        # The weight that the model moves, a - w, acts on the residuals before they are centred.
        moved = (
            None if projection is None else projection.moved(np.subtract(target, own, out=spare))
        )
        by_model = None if moved is None else moved * residual
        if moves_weight:
            implied += own if moved is None else own + moved
        if normalise:
            predictions[arm] += (level := own @ residual)
            residual -= level
        residual *= members
        residuals += residual

        # The mean is sum(g mu) + sum(w R), and a row's part of its error is g (mu - mean) + a R.
        np.multiply(own, residual, out=by_weight)
        means[arm] = target @ predictions[arm] + by_weight.sum()
        np.subtract(predictions[arm], means[arm], out=modelled)
        modelled *= target
        np.add(modelled, by_weight, out=influence[arm])
        if by_model is not None:
            influence[arm] += by_model
            if refits_with_weights:
                by_weight += by_model
        # A fitted index moves w, and perhaps g, and each row moves that index.
        for part in estimated:
            np.multiply(by_weight, part.weight_slope, out=spare)
            if part.target_slope is not None:
                spare += modelled * part.target_slope
            influence[arm] += part.fit.influence(spare)
    return Scores(means, target, scaled, implied, predictions, residuals, influence)


def leverage_corrected(
    residuals: Floats, fit: OutcomeFit, arms: tuple[int, ...], runtime: Runtime
) -> Floats:
    """Least-squares residuals with their variance restored; 0 where a row fits itself."""
    corrected = residuals.copy()
    for arm in arms:
        if (projection := fit.projections[arm]) is not None:
            corrected *= leverage_factor(projection.leverage(runtime))
    return corrected


def leverage_factor(leverage: Floats) -> Floats:
    free = 1 - leverage
    return np.where(free > 1e-8, 1 / np.sqrt(np.maximum(free, 1e-8)), 0.0)
