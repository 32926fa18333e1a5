"""Rubin's rules: one estimate from those of several imputations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from nnmatch.estimation.estimates import Estimate, Estimates
from nnmatch.support.arrays import Floats


class Pooling(NamedTuple):
    """A pooled estimate, and the parts of its variance."""

    estimate: Estimate
    within: float
    between: float
    missing_information: float  # the fraction of it
    monte_carlo_error: float  # of the estimate, from the finite number of imputations


def rubin(copies: Sequence[Estimate], complete_df: float) -> Pooling:
    """With the degrees of freedom of Barnard and Rubin (1999)."""
    count, centers = len(copies), np.array([copy.center for copy in copies])
    within = float(np.mean([copy.std_error**2 for copy in copies]))
    between = float(centers.var(ddof=1))
    total = within + (1 + 1 / count) * between
    share = (1 + 1 / count) * between / total if total > 0 else 0.0
    inverse = share**2 / (count - 1)
    if np.isfinite(complete_df) and share < 1:
        inverse += (complete_df + 3) / ((complete_df + 1) * complete_df * (1 - share))
    df = 1 / inverse if inverse > 0 else np.inf
    estimate = replace(
        copies[0], center=float(centers.mean()), std_error=total**0.5, degrees_of_freedom=df
    )
    missing = share + (1 - share) * 2 / (df + 3)
    return Pooling(estimate, within, between, missing, (between / count) ** 0.5)


@dataclass(frozen=True, eq=False)
class PooledEstimates(Estimates):
    copies: tuple[Estimates, ...]
    complete_df: float

    @classmethod
    def of(
        cls, copies: Sequence[Estimates], members: Sequence[Estimate], complete_df: float
    ) -> PooledEstimates:
        """`members` are pooled already, each with its own degrees of freedom."""
        within, added = _parts(copies)
        return cls(tuple(members), within + added, tuple(copies), complete_df)

    def difference(self, first: int, second: int) -> Estimate:
        differences = [copy.difference(first, second) for copy in self.copies]
        return rubin(differences, self.complete_df).estimate

    def wald_test(self, contrasts: Floats) -> tuple[float, float]:
        """The test D1 of Li, Raghunathan and Rubin (1991).

        The statistic is their F times the number of contrasts, which is a chi-squared's scale.
        """
        if not len(contrasts) or not np.isfinite(self.covariance).all():
            return np.nan, np.nan
        within, added = (contrasts @ part @ contrasts.T for part in _parts(self.copies))
        gaps, precision = contrasts @ self.centers, np.linalg.pinv(within, hermitian=True)
        size = len(gaps)
        increase, freedom = np.trace(added @ precision) / size, size * (len(self.copies) - 1)
        statistic = float(gaps @ precision @ gaps / (1 + increase))
        if increase < 1e-8:
            return statistic, float(chdtrc(size, statistic))
        if freedom > 4:
            df = 4 + (freedom - 4) * (1 + (1 - 2 / freedom) / increase) ** 2
        else:
            df = freedom * (1 + 1 / size) * (1 + 1 / increase) ** 2 / 2
        return statistic, float(fdtrc(size, df, statistic / size))


def _parts(copies: Sequence[Estimates]) -> tuple[Floats, Floats]:
    """The covariance within an imputation, and what the gaps add to it."""
    between = np.atleast_2d(np.cov([copy.centers for copy in copies], rowvar=False))
    return np.mean([copy.covariance for copy in copies], axis=0), (1 + 1 / len(copies)) * between
