"""Comparing estimates with each other."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from nnmatch.estimation.scale import Estimate
from nnmatch.support.arrays import Floats


def joint_covariance(estimates: Sequence[Estimate], influence: Floats) -> Floats:
    """Each estimate's own variance, with the correlations of their influence.

    `influence` is by estimate, by independent unit.
    """
    norms = np.linalg.norm(influence, axis=1, keepdims=True)
    scaled: Floats = (
        influence / np.where(norms > 0, norms, 1) * np.array([[e.std_error] for e in estimates])
    )
    return scaled @ scaled.T


def heterogeneity(estimates: Sequence[Estimate], covariance: Floats) -> tuple[float, float]:
    """Wald's chi-squared that all are equal, and its p-value."""
    if not np.isfinite(covariance).all():
        return np.nan, np.nan
    steps = np.diff(np.eye(len(estimates)), axis=0)
    gaps = steps @ [estimate.center for estimate in estimates]
    statistic = float(gaps @ np.linalg.pinv(steps @ covariance @ steps.T, hermitian=True) @ gaps)
    return statistic, float(chdtrc(len(gaps), statistic))


def difference(first: Estimate, second: Estimate, influence: Floats) -> Estimate:
    covariance = joint_covariance([first, second], influence)
    variance = max(covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1], 0.0)
    return Estimate(first.center - second.center, float(np.sqrt(variance)), first.is_ratio)
