"""Comparing two means as a difference, a ratio or an odds ratio."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtr, ndtri

from nnmatch.support.arrays import Floats
from nnmatch.support.choices import number_between
from nnmatch.support.spelling import brief

SCALES = ("difference", "ratio", "odds-ratio")


@dataclass(frozen=True)
class Estimate:
    """A normal estimate; of the logarithm, if it is a ratio."""

    center: float
    std_error: float
    is_ratio: bool = False

    def shown(self, value: float) -> float:
        return float(np.exp(value) if self.is_ratio else value)

    @property
    def value(self) -> float:
        return self.shown(self.center)

    @property
    def p_value(self) -> float:
        if self.std_error == 0:
            return float(self.center == 0)
        return float(2 * ndtr(-abs(self.center) / self.std_error))

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        if number_between("alpha", alpha, 0, 1) > 0.5:
            raise ValueError(
                f"alpha={alpha:g} is the share outside the interval; "
                f"for {alpha:.0%} coverage use alpha={1 - alpha:.3g}."
            )
        margin = -ndtri(alpha / 2) * self.std_error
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


def check_scale(scale: str, name: Hashable, low: float, high: float) -> None:
    """Given the outcome's name and range."""
    if scale != "difference" and (low < 0 or (scale == "odds-ratio" and high > 1)):
        needs = "of 0 or more" if scale == "ratio" else "from 0 to 1"
        raise ValueError(
            f"scale={scale!r} needs an outcome {needs}, but {brief(name)} runs from "
            f"{low:g} to {high:g}; use scale='difference'."
        )


def contrast(scale: str, means: Floats, plain_means: Floats) -> tuple[float, Floats]:
    """The comparison (its logarithm, for ratios) and its slope in each mean.

    `plain_means` are without the outcome model, which can hide that an arm has no events.
    """
    signs = np.array([-1.0, 1.0])
    if scale == "difference":
        return float(signs @ means), signs
    both = np.append(means, plain_means)
    if both.min() <= 0 or (scale == "odds-ratio" and both.max() >= 1 - 1e-12):
        raise ValueError(
            f"scale={scale!r} is undefined: an arm has no events, only events, or an estimated "
            f"mean out of range (control {means[0]:.3g}, treated {means[1]:.3g}); "
            "use scale='difference'."
        )
    if scale == "ratio":
        return float(signs @ np.log(means)), signs / means
    return float(signs @ logit(means)), signs / (means * (1 - means))
