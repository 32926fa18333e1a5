"""Two parts of an arm's error that its own residuals cannot show."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnmatch.estimation.covariance import Covariance
from nnmatch.estimation.scores import Scores
from nnmatch.inputs.arms import Arms
from nnmatch.learners.outcome_fit import OutcomeFit
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.blocks import add_up, look_up

_ORDINARY_KURTOSIS = 20  # up to this, as with earnings, an arm's own variance serves
_FEW_LARGE_VALUES = 5  # an arm that expects twice as many shows its own variance


class _Sums(NamedTuple):
    """Per arm, of the implied weights a and the residuals R."""

    size: Floats  # |a|
    exposure: Floats  # a^2
    squares: Floats  # |a| R^2
    fourths: Floats  # |a| R^4
    noise: Floats  # a^2 R^2

    @classmethod
    def of(cls, members: Bools, implied: Floats, residuals: Floats) -> _Sums:
        size, squares = np.abs(implied) * members, residuals**2
        exposure = size**2
        return cls(
            size.sum(axis=1), exposure.sum(axis=1), size @ squares, size @ squares**2,
            exposure @ squares,
        )  # fmt: skip


def with_unseen_error(
    covariance: Covariance, arms: Arms, fit: OutcomeFit, scores: Scores, *, is_binary: bool
) -> Covariance:
    """Add the model's uncertainty where it extrapolates, and the large values that an arm missed.

    A 0/1 outcome has a rule of its own for the second.
    """
    residuals = scores.residuals if fit.held_out is None else fit.held_out
    residuals = residuals - look_up(arms.sums(residuals) / arms.sizes, arms.codes)
    # Fourth powers of an outcome in extreme units would overflow.
    if not 0 < (unit := float(np.sqrt(abs(covariance.matrix.trace())))) < np.inf:
        return covariance
    sums = add_up(_Sums.of, arms.members, scores.implied, residuals / unit)
    added = np.zeros(len(arms)) if is_binary else _missed_tails(sums)
    for arm, projection in fit.projections.items():
        shortfall = scores.target - scores.weights * arms.members[arm]
        noise = sums.squares[arm] / (sums.size[arm] or 1)
        added[arm] += noise * projection.bias_variance(shortfall)
    return replace(covariance, matrix=covariance.matrix + unit**2 * np.diag(added))


def _missed_tails(sums: _Sums) -> Floats:
    """When a few values carry the variance, a small arm often has none of them, and looks calm.

    Such an arm gets at least the variance that all the arms show together.
    """
    has_weight = sums.size > 0
    counts = np.divide(sums.size**2, sums.exposure, out=np.zeros(len(has_weight)), where=has_weight)
    shares = counts / counts.sum() / np.where(has_weight, sums.size, 1)
    if not (variance := shares @ sums.squares):
        return np.zeros(len(counts))
    # If one row in k is large, the kurtosis is about k.
    rows_per_large_value = max(shares @ sums.fourths / variance**2 - _ORDINARY_KURTOSIS, 1e-9)
    fade = np.clip(2 - counts / rows_per_large_value / _FEW_LARGE_VALUES, 0, 1)
    return fade * np.maximum(variance * sums.exposure - sums.noise, 0)  # type: ignore[no-any-return]
