"""Comparing two means as a difference, a ratio or an odds ratio."""

import numpy as np
from scipy.special import logit

from nnmatch.inputs.outcome import Outcome, OutcomeRoles
from nnmatch.support.arrays import Floats
from nnmatch.support.spelling import brief, setting


def check_scale(scale: str, outcome: Outcome, roles: OutcomeRoles) -> None:
    """Refuse an outcome for which the scale has no meaning."""
    if scale == "difference":
        return
    if scale == "odds-ratio" and outcome.person_time is not None:
        raise ValueError(f"A rate has no odds; use {setting('scale', 'ratio')}.")
    name, low, high = brief(outcome.name), outcome.range.low, outcome.range.high
    is_out_of_range = low < 0 or (scale == "odds-ratio" and high > 1)
    if (
        outcome.is_two_valued
        and outcome.person_time is None
        and low < high
        and (low != 0 or is_out_of_range)
    ):
        raise ValueError(
            f"The outcome {name} has the values {low:g} and {high:g}, and a ratio of such codes "
            f"is no ratio of risks; say which counts, as in "
            f"{roles.naming_event(outcome.name, _plain(high))}."
        )
    if is_out_of_range:
        needs = "of 0 or more" if scale == "ratio" else "from 0 to 1"
        raise ValueError(
            f"{setting('scale', scale)} needs an outcome {needs}, but {name} runs from "
            f"{low:g} to {high:g}; use {setting('scale', 'difference')}."
        )


def is_defined(scale: str, means: Floats) -> bool:
    if scale == "difference":
        return True
    return bool(means.min() > 0 and (scale == "ratio" or means.max() < 1 - 1e-12))


def linked(scale: str, means: Floats) -> tuple[Floats, Floats]:
    """The means on the scale where they are subtracted, and the slopes of that transform."""
    if scale == "difference":
        return means, np.ones(len(means))
    if scale == "ratio":
        return np.log(means), 1 / means
    return logit(means), 1 / (means * (1 - means))


def _plain(code: float) -> float:
    return int(code) if code.is_integer() else code
