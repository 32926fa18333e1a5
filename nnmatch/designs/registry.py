"""The schemes, matching among them, and what each supports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.base import Request, Weighting
from nnmatch.designs.cbps import cbps
from nnmatch.designs.deep import deep
from nnmatch.designs.entropy import entropy
from nnmatch.designs.fixed import own_weights, read_own_weights, unweighted
from nnmatch.designs.inverse_propensity import inverse_propensity
from nnmatch.designs.matching import matching
from nnmatch.designs.options import MATCHING, OWN_WEIGHTS, POPULATIONS, DesignOptions
from nnmatch.support.choices import choose


@dataclass(frozen=True)
class Scheme:
    title: str
    weigh: Callable[[Request], Weighting]
    estimands: tuple[str, ...] = POPULATIONS  # the first is the default
    options: tuple[str, ...] = ()  # those that it takes and other schemes refuse
    outcome_model: str | None = "auto"  # by default
    uses_propensity_model: bool = False
    reuses_rows: bool = False  # as matches, which have their own variances
    takes_survey_weights: bool = True
    takes_several_arms: bool = True


MATCHING_OPTIONS = ("n_matches", "metric", "exact", "caliper", "unmatched")
SCHEMES = {
    MATCHING: Scheme(
        "nearest-neighbour matching", matching, options=MATCHING_OPTIONS, reuses_rows=True
    ),
    "ipw": Scheme("inverse-propensity weighting", inverse_propensity, uses_propensity_model=True),
    "overlap": Scheme(
        "overlap weighting", inverse_propensity, ("ATO",), uses_propensity_model=True
    ),
    "entropy": Scheme("entropy balancing", entropy),
    "cbps": Scheme("covariate-balancing propensity score", cbps, takes_several_arms=False),
    "deep": Scheme(
        "deep logistic density ratio", deep, takes_survey_weights=False, takes_several_arms=False
    ),
    "none": Scheme("no weighting", unweighted, outcome_model=None),
    OWN_WEIGHTS: Scheme("the given weights", own_weights, outcome_model=None),
}
NAMES = tuple(name for name in SCHEMES if name != OWN_WEIGHTS)  # that a user can give


def scheme_of(options: DesignOptions) -> Scheme:
    return SCHEMES[options.scheme]


def uses_propensity_model(options: DesignOptions) -> bool:
    is_scored = options.metric == "propensity" or options.trim is not None
    return is_scored or scheme_of(options).uses_propensity_model


def read_scheme(table: pd.DataFrame, scheme: Any) -> dict[str, Any]:
    """The design options that a scheme's name, or the user's own weights, stand for."""
    is_name = isinstance(scheme, str) and scheme.lower() in NAMES
    if is_name or (np.ndim(scheme) == 0 and scheme not in list(table.columns)):
        name = choose("scheme", scheme, NAMES, "a column or array of your own weights")
        return {"scheme": name, "own_weights": None}
    return {"scheme": OWN_WEIGHTS, "own_weights": read_own_weights(table, scheme)}
