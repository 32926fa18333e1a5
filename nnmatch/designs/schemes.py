"""The weighting schemes, and what each supports."""

from collections.abc import Callable
from dataclasses import dataclass

from nnmatch.designs.base import Request, Weighting
from nnmatch.designs.cbps import cbps
from nnmatch.designs.deep import deep
from nnmatch.designs.entropy import entropy
from nnmatch.designs.fixed import unweighted
from nnmatch.designs.inverse_propensity import inverse_propensity

POPULATIONS = ("ATE", "ATT", "ATC")


@dataclass(frozen=True)
class Scheme:
    title: str
    weigh: Callable[[Request], Weighting]
    estimands: tuple[str, ...] = POPULATIONS  # the first is the default
    uses_propensity_model: bool = False
    takes_survey_weights: bool = True
    outcome_model: str | None = None  # by default


SCHEMES = {
    "ipw": Scheme("inverse-propensity weighting", inverse_propensity, uses_propensity_model=True),
    "overlap": Scheme(
        "overlap weighting", inverse_propensity, ("ATO",), uses_propensity_model=True
    ),
    "entropy": Scheme("entropy balancing", entropy),
    "cbps": Scheme("covariate-balancing propensity score", cbps),
    # A network's errors shrink more slowly than the interval, unless a model corrects them.
    "deep": Scheme(
        "deep logistic density ratio", deep, takes_survey_weights=False, outcome_model="auto"
    ),
    "none": Scheme("no weighting", unweighted),
}
