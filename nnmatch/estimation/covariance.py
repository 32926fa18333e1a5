"""The covariance of the arms' means, and the standard errors that follow from it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from nnmatch.support.arrays import Bools, Floats


class VarianceWeights(NamedTuple):
    """Sums of the weights on a variance's independent terms. Few large ones make it noisy."""

    totals: Floats  # per arm
    products: Floats  # shape (arms, arms)

    @classmethod
    def of_terms(cls, weights: Floats) -> VarianceWeights:
        """`weights` have shape (arms, terms)."""
        return cls(weights.sum(axis=1), weights @ weights.T)

    @classmethod
    def of_rows(cls, members: Bools, implied: Floats) -> VarianceWeights:
        return cls.of_terms(members * implied**2)

    def degrees_of_freedom(self, contrast: Floats) -> float:
        """Satterthwaite's."""
        mix = contrast**2
        return max(float((mix @ self.totals) ** 2 / (mix @ self.products @ mix)) - 1, 1.0)


@dataclass(frozen=True, eq=False)
class Covariance:
    matrix: Floats
    method: str
    weights: VarianceWeights | None = None
    least_variances: Floats | None = None  # per arm, where the matrix is a noisy difference
    allows_for_score: bool = False

    def allowing_for_score(self, matrix: Floats) -> Covariance:
        """With the matrix for matching on a fitted score, unless that correction overshoots."""
        if not np.linalg.eigvalsh(np.nan_to_num(matrix))[0] > 0:
            return self
        method = f"{self.method}, allowing for the fitted score"
        return replace(self, matrix=matrix, method=method, allows_for_score=True)

    def std_error(self, contrast: Floats) -> float:
        """Enlarged by Student's 97.5% point over the normal's, as in Imbens and Kolesar (2016)."""
        floor = 0.0 if self.least_variances is None else contrast**2 @ self.least_variances
        error = float(np.sqrt(np.maximum(contrast @ self.matrix @ contrast, floor)))
        if self.weights is None:
            return error
        return error * float(
            stdtrit(self.weights.degrees_of_freedom(contrast), 0.975) / ndtri(0.975)
        )


def outer_products(terms: Floats) -> Floats:
    """Summed over the rows, which are the last axis."""
    return terms @ terms.T


def with_few_events(covariance: Covariance, arm: int, mean: float, size: float) -> Covariance:
    """An arm with hardly any events has hardly any residuals, yet its risk is far from known.

    Its variance is raised to Agresti and Coull's, which adds two events and two non-events.
    """
    risk = (np.clip(mean, 0, 1) * size + 2) / (size + 4)
    matrix = covariance.matrix.copy()
    matrix[arm, arm] = np.maximum(matrix[arm, arm], risk * (1 - risk) / (size + 4))
    return replace(covariance, matrix=matrix)
