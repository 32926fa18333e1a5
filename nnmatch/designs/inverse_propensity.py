"""Inverse-propensity and overlap weights: the population's tilt over the chance of one's arm."""

import numpy as np

from nnmatch.designs.base import Estimated, Request, Weighting
from nnmatch.inputs.arms import Estimand
from nnmatch.learners.index.propensity import Propensity
from nnmatch.support.arrays import Floats
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import option


def inverse_propensity(request: Request) -> Weighting:
    return weights_from(request, request.propensity())


def separation_remedy() -> str:
    return f"Remove or merge those covariates, choose another estimand, or pass {option('trim')}."


def weights_from(request: Request, model: Propensity) -> Weighting:
    sample, estimand = request.sample, request.estimand
    target, own_chance = sample.target(estimand), sample.arms.own(model.chances)
    # Overlap weights give no weight to a row whose arm is certain, so it does no harm.
    matters = own_chance == 0 if estimand.is_overlap else (own_chance == 0) | (target > 0)
    model.refuse_separation(matters, "treatment", separation_remedy())

    tilt = model.tilt(estimand)
    estimated: tuple[Estimated, ...] = ()
    notes: Notes = ()
    if model.fit is None:
        whose = "classifier's" if request.options.propensity is None else "given"
        text = f"The standard error treats the {whose} scores as known."
        notes = (Note("known scores", text),)
    else:
        log_slopes = [model.log_slopes(arm) for arm in range(len(sample.arms))]
        of_tilt = _log_slope_of_tilt(estimand, tilt, model.chances, log_slopes)
        of_weight = of_tilt - sample.arms.own(log_slopes)
        estimated = (Estimated(model.fit, of_weight, of_tilt if estimand.is_overlap else None),)
    return Weighting(
        sample.survey * tilt / own_chance,
        sample.survey * tilt if estimand.is_overlap else target,
        normalise=estimand.is_overlap,
        estimated=estimated,
        propensity=model,
        notes=notes,
    )


def _log_slope_of_tilt(
    estimand: Estimand, tilt: Floats, chances: Floats, log_slopes: list[Floats]
) -> Floats:
    if estimand.is_overlap:
        return sum(tilt / chances[arm] * slope for arm, slope in enumerate(log_slopes))  # type: ignore[return-value]
    return np.zeros(1) if estimand.population is None else log_slopes[estimand.population]
