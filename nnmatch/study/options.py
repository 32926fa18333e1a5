"""The options of a design, checked one by one."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nnmatch.designs.schemes import POPULATIONS, SCHEMES
from nnmatch.neighbors.metric import METRICS
from nnmatch.support.choices import choose, flag, model_or_name, number_between, whole_number
from nnmatch.support.spelling import brief

MATCHING, OWN_WEIGHTS = "matching", "own weights"
MATCHING_OPTIONS = ("n_matches", "metric", "exact", "caliper")


@dataclass(frozen=True, kw_only=True, eq=False)
class DesignOptions:
    scheme: str = MATCHING
    own_weights: Any = None
    estimand: Any = None  # None takes the scheme's default
    check_overlap: bool = True
    trim: Any = None
    n_matches: int | str = "auto"
    metric: str = "auto"
    caliper: float | None = None
    propensity_model: Any = "logit"

    def __post_init__(self) -> None:
        supported = SCHEMES[self.scheme].estimands if self.scheme in SCHEMES else POPULATIONS
        estimand = supported[0]
        if self.estimand is not None:
            estimand = choose("estimand", self.estimand, (*POPULATIONS, "ATO"))
        if estimand not in supported:
            raise ValueError(
                f"estimand={estimand!r} is not available with {self.title}, which supports "
                f"{', '.join(supported)}. ATO goes with scheme='overlap' alone."
            )
        model = model_or_name(
            "propensity_model",
            self.propensity_model,
            ("logit", "probit"),
            "predict_proba",
            also="a scikit-learn classifier with predict_proba",
        )
        count = self.n_matches
        if not (isinstance(count, str) and count == "auto"):
            count = whole_number("n_matches", count, 1, also="'auto'")
        vars(self).update(
            estimand=estimand,
            check_overlap=flag("check_overlap", self.check_overlap),
            trim=_trim_rule(self.trim),
            n_matches=count,
            metric=choose("metric", self.metric, ("auto", *METRICS, "propensity")),
            caliper=None
            if self.caliper is None
            else number_between("caliper", self.caliper, 0, np.inf),
            propensity_model=model,
        )

    @property
    def title(self) -> str:
        if self.scheme in SCHEMES:
            return SCHEMES[self.scheme].title
        return "nearest-neighbour matching" if self.scheme == MATCHING else "the given weights"

    @property
    def chosen_metric(self) -> str:
        return "standardized" if self.metric == "auto" else self.metric

    @property
    def uses_propensity_model(self) -> bool:
        by_scheme = self.scheme in SCHEMES and SCHEMES[self.scheme].uses_propensity_model
        return by_scheme or self.metric == "propensity" or self.trim is not None

    @property
    def default_outcome_model(self) -> str | None:
        if self.scheme in SCHEMES:
            return SCHEMES[self.scheme].outcome_model
        return "auto" if self.scheme == MATCHING else None


def _trim_rule(rule: Any) -> str | tuple[float, float] | None:
    if rule is None:
        return None
    if isinstance(rule, str):
        return choose("trim", rule, ("crump",), also="propensity bounds such as (0.1, 0.9)")
    if isinstance(rule, Real) and 0 < float(rule) < 0.5:
        return float(rule), 1 - float(rule)
    bounds = tuple(rule) if isinstance(rule, Iterable) else ()
    are_numbers = all(isinstance(bound, Real) for bound in bounds)
    if len(bounds) != 2 or not are_numbers or not 0 <= bounds[0] < bounds[1] <= 1:
        raise ValueError(
            f"trim={brief(rule)} is not valid; use 'crump', rising propensity bounds such as "
            "(0.1, 0.9), or a lower bound between 0 and 0.5."
        )
    return float(bounds[0]), float(bounds[1])
