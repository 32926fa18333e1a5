"""What every scheme returns."""

from dataclasses import dataclass
from typing import Any

from nnmatch.designs.matches import Matches
from nnmatch.inputs.sample import Sample
from nnmatch.learners.index.model import IndexFit
from nnmatch.learners.index.propensity import Propensity
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime


@dataclass(frozen=True)
class Request:
    """What a scheme is asked for."""

    sample: Sample
    estimand: str
    propensity_model: Any
    runtime: Runtime


@dataclass(frozen=True, eq=False)
class Estimated:
    """How weights depend on a fitted index, so that standard errors can allow for the fit."""

    fit: IndexFit
    weight_slope: Floats  # of the log weight
    target_slope: Floats | None = None  # of the log target weight


@dataclass(frozen=True, eq=False)
class Weighting:
    weights: Floats  # each row's weight within its arm
    target: Floats  # each row's weight in the population that the effect is about
    normalise: bool = True  # False when each arm's weights already estimate the target's total
    estimated: tuple[Estimated, ...] = ()
    propensity: Propensity | None = None
    matches: Matches | None = None
    notes: tuple[str, ...] = ()


def reweighted_arms(estimand: str) -> tuple[int, ...]:
    """The arms that must stand in for other units: 0 is control, 1 is treated."""
    return {"ATT": (0,), "ATC": (1,)}.get(estimand, (0, 1))
