"""Which units to keep when overlap is poor."""

import numpy as np

from nnmatch.designs.options import Rule
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.sample import Sample
from nnmatch.learners.index.propensity import Propensity
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.errors import OverlapError
from nnmatch.support.notes import Note

_OVERLAP = Estimand("ATO", None, ())


def trim(sample: Sample, estimand: Estimand, model: Propensity, rule: Rule) -> tuple[Bools, Note]:
    """The rows whose propensity lies within the rule's bounds, and a note that says so."""
    closeness, span = model.tilt(_OVERLAP), rule if isinstance(rule, tuple) else None
    if len(sample.arms) == 2:
        low, high = span = span or _crump_bounds(sample, estimand, model)
        kept = (low <= model.score) & (model.score <= high)
        bounds = f"a propensity from {low:.3g} to {high:.3g}"
    elif isinstance(rule, tuple):
        kept = (rule[0] <= model.chances.min(axis=0)) & (model.chances.max(axis=0) <= rule[1])
        bounds = f"every arm's propensity from {rule[0]:.3g} to {rule[1]:.3g}"
    else:
        floor = _crump_floor(closeness, sample.survey)
        kept = closeness >= floor
        bounds = f"inverse propensities that add up to at most {1 / floor if floor else np.inf:.3g}"

    left = sample.arms.count(kept)
    if not all(left.by_arm) or not (closeness > 1e-6).any():
        remedy = "remove the covariates that determine the treatment"
        if isinstance(rule, tuple):
            raise OverlapError(
                f"Trimming to {bounds} leaves no comparable units in every arm; widen the bounds, "
                f"or {remedy}."
            )
        raise OverlapError(f"Trimming leaves no comparable units in every arm; {remedy}.")
    text = (
        f"Trimmed {sample.arms.count(~kept)}. The effect is for those left: {left} with {bounds}."
    )
    return kept, Note("trimmed", text, facts=(left, span))


def _crump_bounds(sample: Sample, estimand: Estimand, model: Propensity) -> tuple[float, float]:
    """One-sided for one arm's population."""
    if estimand.population is None:
        low = 0.5 - float(np.sqrt(0.25 - _crump_floor(model.tilt(_OVERLAP), sample.survey)))
        return low, 1 - low
    members = sample.arms.members[estimand.population]
    floor = _crump_floor(model.chances[1 - estimand.population, members], sample.survey[members])
    return (0.0, 1 - floor) if estimand.population == 1 else (floor, 1.0)


def _crump_floor(closeness: Floats, weights: Floats) -> float:
    """Crump, Hotz, Imbens and Mitnik (2009): keep units whose 1 / closeness is at most twice the
    mean of those kept. Returns the least closeness allowed, or 0 if all are kept."""
    order = np.argsort(-closeness)
    cost, weights = 1 / np.maximum(closeness[order], 1e-200), weights[order]
    limit = 2 * np.cumsum(weights * cost) / np.cumsum(weights)
    # The variance bound of each candidate population; the rule is its first-order condition.
    best = int(np.argmin(limit / np.cumsum(weights)))
    return 0.0 if best == len(cost) - 1 else float(1 / limit[best])
