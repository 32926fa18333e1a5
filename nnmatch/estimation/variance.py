"""The covariance of the two arms' means."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from nnmatch.designs.matches import Matches
from nnmatch.estimation.scores import Scores
from nnmatch.support.arrays import Bools, Floats, Ints

PAPER = "influence function, weights taken as known"
SANDWICH, ABADIE_IMBENS = "sandwich", "Abadie-Imbens"
IMPLIED, LOCAL = "implied weights", "implied weights, local variances"


class Pieces(NamedTuple):
    """The weights of a variance's independent pieces. Few large ones make it noisy."""

    totals: Floats  # by arm
    products: Floats  # by arm, by arm

    @classmethod
    def of(cls, weights: Floats) -> "Pieces":
        """`weights` are by arm, by piece."""
        return cls(weights.sum(axis=1), weights @ weights.T)

    def enlargement(self, contrast: Floats) -> float:
        """Student's 97.5% point over the normal's, at Satterthwaite's degrees of freedom.

        Folding it into the standard error follows Imbens and Kolesar (2016).
        """
        mix = contrast**2
        count = (mix @ self.totals) ** 2 / (mix @ self.products @ mix)
        return float(stdtrit(max(count - 1, 1.0), 0.975) / ndtri(0.975))


@dataclass(frozen=True, eq=False)
class Covariance:
    matrix: Floats
    method: str
    pieces: Pieces | None = None
    donors_noise: Floats | None = (
        None  # by arm, where the matrix counts it twice, once with a minus
    )

    def std_error(self, contrast: Floats) -> float:
        # With few heavy donors, that difference can come out far too small.
        floor = 0.0 if self.donors_noise is None else contrast**2 @ self.donors_noise / 4
        error = float(np.sqrt(np.maximum(contrast @ self.matrix @ contrast, floor)))
        return error if self.pieces is None else error * self.pieces.enlargement(contrast)


def with_few_events(covariance: Covariance, arm: int, mean: float, size: float) -> Covariance:
    """An arm with hardly any events has hardly any residuals, yet its risk is far from known.

    Its variance is raised to Agresti and Coull's, which adds two events and two non-events.
    """
    risk = (np.clip(mean, 0, 1) * size + 2) / (size + 4)
    matrix = covariance.matrix.copy()
    matrix[arm, arm] = np.maximum(matrix[arm, arm], risk * (1 - risk) / (size + 4))
    return replace(covariance, matrix=matrix)


def cluster_sums(
    influence: Floats, scores: Scores, treated: Bools, clusters: Ints
) -> tuple[Floats, Floats]:
    """By arm and cluster: the influence, enlarged for its pull on the mean; and its weight."""
    sums = np.array([np.bincount(clusters, part) for part in influence])
    weights: Floats = np.array(
        [np.bincount(clusters, np.abs(scores.implied) * (treated == arm)) for arm in (0, 1)]
    )
    share = weights / weights.sum(axis=1, keepdims=True)
    return sums / np.sqrt(np.maximum(1 - share, 1e-3)), weights


def matching_covariance(
    scores: Scores,
    matches: Matches,
    weights: Floats,
    residuals: Floats,
    noisy: Floats,
    neighbors: int,
    sample_effect: bool,
) -> tuple[Floats, Floats]:
    """Abadie and Imbens's form: the spread of the imputed outcomes, plus the noise of reused units.

    `weights` are those on the outcomes. The noise is the local variance of `noisy` among each
    unit and its `neighbors` nearest in its arm, or with no neighbours one constant for all.
    Returns the covariance, and by arm the part of it that is due to the donors' noise.
    """
    treated, target = matches.treated, scores.target
    in_arm = np.array([~treated, treated])
    level = np.array([residuals[arm].mean() for arm in in_arm])
    centred = residuals - level[treated.astype(np.int64)]
    if not (sample_effect and neighbors):
        moments = matches.mean_of_matches(np.array([centred, centred**2][: 1 if neighbors else 2]))
        imputed = imputed_outcomes(
            scores.predictions + (level - scores.means)[:, None], in_arm, centred, moments[0]
        )

    exposure = weights**2
    if not sample_effect:
        total = matches.matched() @ (
            np.ones(len(target)) if matches.survey is None else matches.survey
        )
        exposure = reuse_exposure(weights, target, matches.received_squares / total**2)
    noise, own_noise = np.zeros((2, 2))
    for arm, members in enumerate(in_arm):
        if not neighbors:
            pairs = (imputed[1] - imputed[0]) ** 2 + moments[1] - moments[0] ** 2
            noise[arm] = exposure[members].sum() * (target @ pairs) / 2
        elif sample_effect or arm in matches.sides:
            used = members & ((weights != 0) | (exposure != 0))
            local = local_variance(matches, noisy, arm, neighbors, used[members])
            noise[arm], own_noise[arm] = exposure[used] @ local, weights[used] ** 2 @ local
    if sample_effect:
        return np.diag(noise), own_noise
    spread = imputed * target
    return spread @ spread.T + np.diag(noise), own_noise


def imputed_outcomes(
    predictions: Floats, in_arm: Bools, residuals: Floats, matched_residuals: Floats
) -> Floats:
    """By arm, by unit: the prediction, plus the unit's own residual or its matches' mean one."""
    return predictions + np.where(in_arm, residuals, matched_residuals)


def reuse_exposure(weights: Floats, target: Floats, received_squares: Floats) -> Floats:
    """The weight on a unit's noise that the spread of the imputed outcomes has not yet counted."""
    return weights**2 - target**2 - received_squares


def local_variance(
    matches: Matches, values: Floats, arm: int, neighbors: int, among: Bools
) -> Floats:
    """For some units of an arm. One that is alone in its stratum gets the others' mean."""
    centred = values - values[matches.treated == arm].mean()
    powers, strata = np.array([centred, centred**2]), matches.arms[arm].strata
    is_a_part = 0 < np.count_nonzero(among) < len(among)
    # A lone unit's variance needs all the others'.
    searched = among if is_a_part and 1 not in np.bincount(strata) else None
    (mean, square), size = matches.mean_nearby(powers, arm, neighbors, searched)
    variance: Floats = variance_from_moments(mean, square, size)
    alone = size < 2
    variance[alone] = square.mean() if alone.all() else variance[~alone].mean()
    return variance[among] if searched is None else variance


def variance_from_moments(mean: Floats, square: Floats, size: Floats) -> Floats:
    return np.maximum(square - mean**2, 0) * size / np.maximum(size - 1, 1)
