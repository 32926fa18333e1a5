"""Abadie and Imbens's variance of matching: the spread of the imputed outcomes, plus the noise of
the units that are used more than once."""

from typing import NamedTuple

import numpy as np

from nnmatch.designs.base import Weighting
from nnmatch.designs.matches import Neighbourhoods
from nnmatch.estimation.covariance import outer_products
from nnmatch.estimation.scores import Scores
from nnmatch.inputs.arms import Estimand, sums_by_arm
from nnmatch.inputs.sample import Sample
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blocks import add_up, look_up, per_row


def matching_covariance(
    sample: Sample,
    estimand: Estimand,
    weighting: Weighting,
    scores: Scores,
    weights: Floats,
    residuals: Floats,
    levels: Floats,
    *,
    noisy: Floats,
    neighbors: int,
    sample_effect: bool,
) -> tuple[Floats, Floats]:
    """The covariance, and per arm the part of it that is due to the donors' own noise.

    `weights` are those on the outcomes. `residuals` are about each arm's mean residual, `levels`.
    The noise is the variance of `noisy` among each unit and its `neighbors` nearest in its arm, or
    with no neighbours one constant for all.
    """
    matches, members, target = weighting.matches, sample.arms.members, scores.target
    assert matches is not None
    if not (sample_effect and neighbors):
        # Each unit's outcome in each arm: the model's, plus its own residual or its matches' mean.
        matched = matches.mean_of_matches(residuals)
        imputed = per_row(np.where, members, residuals, matched) + levels[:, None]
        spread = scores.modelled + target * imputed

    exposure = weights**2
    if not sample_effect:
        # The spread has already counted this much of each unit's noise.
        exposure = exposure - target**2 - matches.received_squares / scores.totals[0] ** 2

    if neighbors:
        noisy_arms = range(len(sample.arms)) if sample_effect else estimand.reweighted_arms
        counts = look_up(np.isin(np.arange(len(sample.arms)), noisy_arms), sample.arms.codes)
        nearby = matches.neighbourhoods(
            noisy, neighbors, counts & ((weights != 0) | (exposure != 0))
        )
        sums = add_up(_noise_sums, members & counts, exposure, weights**2, *nearby)
        noise, own_noise = sums.finish()
    else:
        # Half the mean squared difference between a unit and its matches, net of the effect.
        among_matches = (matches.mean_of_matches(residuals**2) - matched**2).sum(axis=0)
        gaps = (spread[1] - spread[0]) / np.where(target > 0, target, 1)
        noise = sample.arms.sums(exposure) * (target @ (gaps**2 + among_matches)) / 2
        own_noise = np.zeros(2)
    if sample_effect:
        return np.diag(noise), own_noise
    return add_up(outer_products, spread) + np.diag(noise), own_noise


class _NoiseSums(NamedTuple):
    """Per arm. The first two have shape (2, arms): under the exposure, and the squared weights."""

    of_known: Floats
    weight_of_alone: Floats
    variances: Floats
    n_known: Ints
    squares_of_alone: Floats
    n_alone: Ints

    def finish(self) -> Floats:
        """A unit alone in its stratum gets the others' mean variance, or else the arm's."""
        borrowed = np.where(
            self.n_known > 0,
            self.variances / np.maximum(self.n_known, 1),
            self.squares_of_alone / np.maximum(self.n_alone, 1),
        )
        return self.of_known + self.weight_of_alone * borrowed


def _noise_sums(members: Bools, exposure: Floats, squared: Floats, *nearby: Floats) -> _NoiseSums:
    size, mean, mean_square = Neighbourhoods(*nearby)
    known, alone = members & (size >= 2), members & (size == 1)
    variance = np.maximum(mean_square - mean**2, 0) * size / np.maximum(size - 1, 1)
    return _NoiseSums(
        np.array([sums_by_arm(known, weights * variance) for weights in (exposure, squared)]),
        np.array([sums_by_arm(alone, weights) for weights in (exposure, squared)]),
        sums_by_arm(known, variance),
        known.sum(axis=1),
        sums_by_arm(alone, mean_square),
        alone.sum(axis=1),
    )
