"""The options of a design, checked one by one."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nnmatch.neighbors.metric import METRICS
from nnmatch.support.choices import choose, flag, model_or_name, number_between, whole_number
from nnmatch.support.spelling import setting

MATCHING, OWN_WEIGHTS = "matching", "own weights"
POPULATIONS = ("ATE", "ATT", "ATC")
Rule = str | tuple[float, float]  # for trimming


@dataclass(frozen=True, kw_only=True, eq=False)
class DesignOptions:
    scheme: str = MATCHING
    own_weights: Any = None  # one for each row of the table
    estimand: Any = None  # None takes the scheme's default
    check_overlap: bool = True
    trim: Any = None
    n_matches: int | str = "auto"
    metric: str = "auto"
    caliper: float | None = None
    unmatched: str = "raise"
    propensity_model: Any = "logit"

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "check_overlap": flag("check_overlap", self.check_overlap),
            "trim": _trim_rule(self.trim),
            "metric": choose("metric", self.metric, ("auto", *METRICS, "propensity")),
            "unmatched": choose("unmatched", self.unmatched, ("raise", "drop")),
            "propensity_model": model_or_name(
                "propensity_model",
                self.propensity_model,
                ("logit", "probit"),
                "predict_proba",
                also="a scikit-learn classifier with predict_proba",
            ),
        }
        if self.estimand is not None:
            checked["estimand"] = choose("estimand", self.estimand, (*POPULATIONS, "ATO"))
        if not (isinstance(self.n_matches, str) and self.n_matches == "auto"):
            checked["n_matches"] = whole_number("n_matches", self.n_matches, 1, also="'auto'")
        if self.caliper is not None:
            checked["caliper"] = number_between("caliper", self.caliper, 0, np.inf)
        vars(self).update(checked)


def _trim_rule(rule: Any) -> Rule | None:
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
            f"{setting('trim', rule)} is not valid; use 'crump', rising propensity bounds as in "
            f"{setting('trim', (0.1, 0.9))}, or a lower bound between 0 and 0.5."
        )
    return float(bounds[0]), float(bounds[1])
