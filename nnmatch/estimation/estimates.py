"""Estimates with their uncertainty: one, or several with their joint covariance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri, stdtr, stdtrit

from nnmatch.support.arrays import Floats
from nnmatch.support.choices import number_between

SCALES = ("difference", "ratio", "odds-ratio")
_DRAWS = 20_000  # for the largest of several correlated errors


@dataclass(frozen=True)
class Estimate:
    """A normal or Student's estimate; of the logarithm, if it is a ratio."""

    center: float
    std_error: float
    is_ratio: bool = False
    bounds: tuple[float, float] = (-np.inf, np.inf)  # of what is estimated, such as a risk
    degrees_of_freedom: float = np.inf

    def shown(self, value: float) -> float:
        return float(np.exp(value) if self.is_ratio else np.clip(value, *self.bounds))

    @property
    def value(self) -> float:
        return self.shown(self.center)

    @property
    def p_value(self) -> float:
        if self.std_error == 0:
            return float(self.center == 0)
        df, below = self.degrees_of_freedom, -abs(self.center) / self.std_error
        return float(2 * (ndtr(below) if df == np.inf else stdtr(df, below)))

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        if number_between("alpha", alpha, 0, 1) > 0.5:
            raise ValueError(
                f"alpha={alpha:g} is the share outside the interval; "
                f"for {alpha:.0%} coverage use alpha={1 - alpha:.3g}."
            )
        df = self.degrees_of_freedom
        margin = -(ndtri(alpha / 2) if df == np.inf else stdtrit(df, alpha / 2)) * self.std_error
        return self.shown(self.center - margin), self.shown(self.center + margin)

    def row(self) -> dict[str, float]:
        low, high = self.conf_int()
        return {
            "estimate": self.value,
            "std_error": self.std_error,
            "conf_low": low,
            "conf_high": high,
            "p_value": self.p_value,
        }


@dataclass(frozen=True, eq=False)
class Estimates:
    members: tuple[Estimate, ...]
    covariance: Floats

    @classmethod
    def correlated(cls, members: Sequence[Estimate], products: Floats) -> Estimates:
        """Each keeps its own standard error; `products` is any matrix with their correlations."""
        sizes = np.sqrt(np.maximum(np.diag(products), 0))
        errors = np.array([member.std_error for member in members])
        scale = errors / np.where(sizes > 0, sizes, 1)
        covariance = products * np.outer(scale, scale)
        np.fill_diagonal(covariance, errors**2)
        return cls(tuple(members), covariance)

    @property
    def centers(self) -> Floats:
        return np.array([member.center for member in self.members])

    def only(self, positions: Sequence[int]) -> Estimates:
        members = tuple(self.members[at] for at in positions)
        return Estimates(members, self.covariance[np.ix_(positions, positions)])

    def difference(self, first: int, second: int) -> Estimate:
        """Of two members; or their ratio, if they are ratios."""
        covariance, is_ratio = self.covariance, self.members[first].is_ratio
        variance = (
            covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
        )
        center = self.members[first].center - self.members[second].center
        return Estimate(center, float(np.sqrt(max(variance, 0.0))), is_ratio)

    def band(self, alpha: float = 0.05) -> Floats:
        """Shape (members, 2): limits that all hold at once with chance 1 - `alpha`."""
        if len(self.members) > 1 and np.isfinite(self.covariance).all():
            widest = np.quantile(largest_errors(self.covariance), 1 - alpha)
            alpha = min(alpha, float(2 * ndtr(-widest)))
        return np.array([member.conf_int(alpha) for member in self.members])

    def constancy_test(self) -> float:
        """The p-value that all members are equal, from the farthest of them from their mean.

        Unlike Wald's test, it takes more members than their covariance has dimensions.
        """
        if len(self.members) < 2 or not np.isfinite(self.covariance).all():
            return np.nan
        centring = np.eye(len(self.members)) - 1 / len(self.members)
        covariance = centring @ self.covariance @ centring
        errors = np.sqrt(np.maximum(np.diag(covariance), 0))
        if not (varies := errors > 1e-6 * errors.max()).any():
            return np.nan
        farthest = np.abs((centring @ self.centers)[varies] / errors[varies]).max()
        df = min(member.degrees_of_freedom for member in self.members)
        farthest = -ndtri(Estimate(farthest, 1.0, degrees_of_freedom=df).p_value / 2)
        exceeded = np.count_nonzero(largest_errors(covariance[np.ix_(varies, varies)]) >= farthest)
        return float((exceeded + 1) / (_DRAWS + 1))

    def wald_test(self, contrasts: Floats) -> tuple[float, float]:
        """The chi-squared that these combinations of the members are all 0, and its p-value."""
        if not len(contrasts) or not np.isfinite(self.covariance).all():
            return np.nan, np.nan
        gaps, covariance = contrasts @ self.centers, contrasts @ self.covariance @ contrasts.T
        statistic = float(gaps @ np.linalg.pinv(covariance, hermitian=True) @ gaps)
        return statistic, float(chdtrc(len(gaps), statistic))


def largest_errors(covariance: Floats) -> Floats:
    """Seeded draws of the largest absolute error, in its own standard errors."""
    errors = np.sqrt(np.diag(covariance))
    scale = 1 / np.where(errors > 0, errors, np.inf)
    values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
    # The symmetric root, since the signs of eigenvectors turn on rounding.
    root = vectors * np.sqrt(values * (values > 1e-10)) @ vectors.T
    draws = np.random.default_rng(0).standard_normal((_DRAWS, len(root)))
    return np.abs(draws @ root).max(axis=1)
