"""Which units to keep when overlap is poor."""

import numpy as np

from nnmatch.designs.base import Request
from nnmatch.inputs.gaps import by_arm
from nnmatch.learners.index.propensity import propensity
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.errors import OverlapError

Rule = str | tuple[float, float]


def trim(request: Request, rule: Rule) -> tuple[Bools, str]:
    """The rows whose propensity lies within the rule's bounds, and a note that says so."""
    sample = request.sample
    model = propensity(sample, request.propensity_model, request.runtime)
    if isinstance(rule, tuple):
        low, high = rule
    elif request.estimand == "ATT":
        low = 0.0
        high = 1 - _crump_floor(model.complement[sample.treated], sample.survey[sample.treated])
    elif request.estimand == "ATC":
        low, high = _crump_floor(model.score[~sample.treated], sample.survey[~sample.treated]), 1.0
    else:
        product = _crump_floor(model.score * model.complement, sample.survey)
        low = 0.5 - float(np.sqrt(0.25 - product))
        high = 1 - low
    kept = (low <= model.score) & (model.score <= high)
    bounds = f"a propensity from {low:.3g} to {high:.3g}"
    if (
        not (kept[sample.treated].any() and kept[~sample.treated].any())
        or not (model.score * model.complement > 1e-6).any()
    ):
        raise OverlapError(
            f"Trimming to {bounds} leaves no comparable units in both arms; "
            "widen the bounds, or remove the covariates that determine the treatment."
        )
    return kept, (
        f"Trimmed {by_arm(~kept, sample.treated)}. The effect is for those left: "
        f"{by_arm(kept, sample.treated)} with {bounds}."
    )


def _crump_floor(closeness: Floats, weights: Floats) -> float:
    """Crump, Hotz, Imbens and Mitnik (2009): keep units whose 1 / closeness is at most twice the
    mean of those kept. Returns the least closeness allowed, or 0 if all are kept."""
    order = np.argsort(-closeness)
    cost, weights = 1 / np.maximum(closeness[order], 1e-200), weights[order]
    limit = 2 * np.cumsum(weights * cost) / np.cumsum(weights)
    # The variance bound of each candidate population; the rule is its first-order condition.
    best = int(np.argmin(limit / np.cumsum(weights)))
    return 0.0 if best == len(cost) - 1 else float(1 / limit[best])
