"""The schemes, matching among them, and what each supports."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.base import Request, Weighting
from nnmatch.designs.calipers import LOGIT
from nnmatch.designs.cbps import cbps
from nnmatch.designs.deep import deep
from nnmatch.designs.entropy import entropy
from nnmatch.designs.fixed import own_weights, read_own_weights, unweighted
from nnmatch.designs.in_sets import coarsened, full, greedy, optimal, subclass
from nnmatch.designs.inverse_propensity import inverse_propensity
from nnmatch.designs.matching import matching
from nnmatch.designs.options import (
    GREEDY,
    MATCHING,
    OWN_WEIGHTS,
    POPULATIONS,
    SCORES,
    DesignOptions,
)
from nnmatch.support.choices import choose
from nnmatch.support.spelling import option, setting


@dataclass(frozen=True)
class Scheme:
    title: str
    weigh: Callable[[Request], Weighting]
    estimands: tuple[str, ...] = POPULATIONS  # the first is the default
    options: tuple[str, ...] = ("cap",)  # those that it takes and other schemes refuse
    outcome_model: str | None = "auto"  # by default
    uses_propensity_model: bool = False
    reuses_rows: bool = False  # as matches, which have their own variances
    forms_sets: bool = False  # which hold two arms
    drops_units: bool = False  # even without a caliper
    takes_survey_weights: bool = True
    takes_several_arms: bool = True


def _in_sets(title: str, weigh: Callable[[Request], Weighting], *more: Any, **rest: Any) -> Scheme:
    return replace(Scheme(title, weigh, *more, **rest), forms_sets=True, takes_several_arms=False)


_ANY_MATCHING = ("method", "replace", "exact")
_BY_DISTANCE = (*_ANY_MATCHING, "unmatched", "metric", "caliper")
MATCHING_OPTIONS = (*_BY_DISTANCE, "n_matches")
_ONE_ARM = ("ATT", "ATC")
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
    "none": Scheme("no weighting", unweighted, options=(), outcome_model=None),
    GREEDY: _in_sets(
        "greedy matching without replacement",
        greedy,
        _ONE_ARM,
        (*MATCHING_OPTIONS, "order"),
        drops_units=True,
    ),
    "optimal": _in_sets(
        "optimal matching without replacement",
        optimal,
        _ONE_ARM,
        MATCHING_OPTIONS,
        drops_units=True,
    ),
    "full": _in_sets("optimal full matching", full, options=_BY_DISTANCE),
    "subclass": _in_sets(
        "subclasses of the propensity",
        subclass,
        options=(*_ANY_MATCHING, "unmatched", "bins"),
        uses_propensity_model=True,
    ),
    "coarsened": _in_sets(
        "coarsened exact matching", coarsened, options=(*_ANY_MATCHING, "bins"), drops_units=True
    ),
    OWN_WEIGHTS: Scheme("the given weights", own_weights, outcome_model=None),
}
NAMES = tuple(name for name in SCHEMES if name != OWN_WEIGHTS)  # that a user can give


def scheme_of(options: DesignOptions) -> Scheme:
    return SCHEMES[options.design]


def uses_propensity_model(options: DesignOptions) -> bool:
    scheme = scheme_of(options)
    is_by_default = options.metric == "auto" and scheme.forms_sets and "metric" in scheme.options
    return (
        scheme.uses_propensity_model
        or is_by_default
        or options.metric in SCORES
        or options.trim is not None
        or options.order in ("largest", "smallest")
        or (isinstance(options.caliper, dict) and LOGIT in options.caliper)
    )


def without_unused_propensity(options: DesignOptions) -> DesignOptions:
    if uses_propensity_model(options):
        return options
    return replace(options, propensity_model="logit", propensity=None)


def read_scheme(
    table: pd.DataFrame, scheme: Any, method: Any = "nearest", replaces: Any = None
) -> dict[str, Any]:
    """The design options that a scheme's name, or the user's own weights, stand for."""
    given = {"method": method, "replace": replaces, "own_weights": None}
    if np.ndim(scheme) > 0 or _names_a_column(table, scheme):
        return given | {"scheme": OWN_WEIGHTS, "own_weights": read_own_weights(table, scheme)}
    name = choose("scheme", scheme, NAMES, "a column or array of your own weights")
    if not SCHEMES[name].forms_sets:
        return given | {"scheme": name}
    if method != "nearest" or replaces is not None:
        raise ValueError(
            f"{setting('scheme', name)} names a method of matching already; leave out "
            f"{option('method')} and {option('replace')}."
        )
    method = "nearest" if name == GREEDY else name
    return given | {"scheme": MATCHING, "method": method, "replace": False}


def _names_a_column(table: pd.DataFrame, scheme: Any) -> bool:
    """A scheme's name wins, except that a column of weights may well be called "full"."""
    is_name = isinstance(scheme, str) and scheme.lower() in NAMES
    return scheme in list(table.columns) and (not is_name or SCHEMES[scheme.lower()].forms_sets)
