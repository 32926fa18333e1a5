"""The options of a design, checked one by one."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nnmatch.designs.calipers import LOGIT, checked_caliper
from nnmatch.inputs.formulas import Formula, is_formula
from nnmatch.neighbors.metric import METRICS, POOLED
from nnmatch.support.choices import choose, flag, model_or_name, number_between, whole_number
from nnmatch.support.spelling import brief, option, setting

MATCHING, OWN_WEIGHTS = "matching", "own weights"
POPULATIONS = ("ATE", "ATT", "ATC")
METHODS = ("nearest", "optimal", "full", "subclass", "coarsened")
GREEDY = "greedy"  # nearest, without replacement
SCORES = ("propensity", "logit")  # the metrics along one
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
    caliper: Any = None
    method: str = "nearest"
    replace: bool | None = None  # None is the method's own way
    order: str | None = None
    bins: Any = None
    unmatched: str = "raise"
    propensity_model: Any = "logit"
    propensity: Hashable = None
    cap: float | None = None

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "check_overlap": flag("check_overlap", self.check_overlap),
            "trim": _trim_rule(self.trim),
            "metric": choose("metric", self.metric, ("auto", *METRICS, POOLED, *SCORES)),
            "method": choose("method", self.method, METHODS),
            "unmatched": choose("unmatched", self.unmatched, ("raise", "drop")),
        }
        if not is_formula(self.propensity_model):
            checked["propensity_model"] = model_or_name(
                "propensity_model",
                self.propensity_model,
                ("logit", "probit"),
                "predict_proba",
                also="a formula such as '~ age * sex', or a classifier with predict_proba",
            )
        if not isinstance(self.propensity, Hashable):
            raise ValueError(
                f"{option('propensity')} takes a column's name; add the scores to the table."
            )
        if self.replace is not None:
            checked["replace"] = flag("replace", self.replace)
        if self.order is not None:
            checked["order"] = choose("order", self.order, ("largest", "smallest", "closest"))
        if self.bins is not None:
            checked["bins"] = _bins(self.bins)
        if self.cap is not None:
            checked["cap"] = number_between("cap", self.cap, 0.5, 1)
        if self.estimand is not None:
            checked["estimand"] = choose("estimand", self.estimand, (*POPULATIONS, "ATO"))
        if not (isinstance(self.n_matches, str) and self.n_matches == "auto"):
            checked["n_matches"] = whole_number("n_matches", self.n_matches, 1, also="'auto'")
        if self.caliper is not None:
            checked["caliper"] = checked_caliper(self.caliper)
        vars(self).update(checked)

    @property
    def design(self) -> str:
        """Its name in the registry."""
        if self.scheme != MATCHING:
            return self.scheme
        if self.method != "nearest":
            return self.method
        return GREEDY if self.replace is False else MATCHING

    @property
    def formula(self) -> Formula | None:
        model = self.propensity_model
        return Formula("propensity_model", model) if is_formula(model) else None

    @property
    def score_columns(self) -> tuple[Hashable, ...]:
        """Those that the propensity is read or fitted from, if not the covariates."""
        if self.propensity is not None:
            return (self.propensity,)
        return formula.columns if (formula := self.formula) else ()

    @property
    def columns(self) -> dict[str, tuple[Hashable, ...]]:
        """The table's columns that the options name, by option."""
        gauged = self.caliper if isinstance(self.caliper, dict) else ()
        return {
            "caliper": tuple(name for name in gauged if name != LOGIT),
            "propensity_model" if self.propensity is None else "propensity": self.score_columns,
        }


def _bins(bins: Any) -> int | dict[Hashable, int | list[float]]:
    if not isinstance(bins, Mapping):
        return whole_number("bins", bins, 1, also="a dict of counts or cuts by column")
    return {name: _count_or_cuts(name, rule) for name, rule in bins.items()}


def _count_or_cuts(name: Hashable, rule: Any) -> int | list[float]:
    if not isinstance(rule, Iterable):
        return whole_number("bins", rule, 1, also=f"a list of cuts, for {brief(name)}")
    return sorted(number_between("bins", cut, -np.inf, np.inf) for cut in rule)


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
