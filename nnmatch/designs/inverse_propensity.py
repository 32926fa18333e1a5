"""Inverse-propensity and overlap weights: h(e) / e for the treated, h(e) / (1 - e) for controls."""

import numpy as np

from nnmatch.designs.base import Estimated, Request, Weighting
from nnmatch.learners.index.propensity import Propensity, propensity

SEPARATION_REMEDY = "Remove or merge those covariates, choose another estimand, or pass `trim`."


def inverse_propensity(request: Request) -> Weighting:
    return weights_from(
        request, propensity(request.sample, request.propensity_model, request.runtime)
    )


def weights_from(request: Request, model: Propensity) -> Weighting:
    sample, estimand = request.sample, request.estimand
    is_overlap, target = estimand == "ATO", sample.target(estimand)
    own = np.where(sample.treated, model.score, model.complement)
    model.refuse_separation(
        ((target > 0) & (not is_overlap)) | (own == 0), "treatment", SEPARATION_REMEDY
    )
    tilt, estimated, notes = sample.survey * model.tilt(estimand), [], []
    if model.fit is None or model.slope is None:
        notes.append("The standard error treats the classifier's scores as known.")
    else:
        # The slopes, in the index, of the logarithms of the tilt and of the weight.
        of_tilt = (estimand in ("ATT", "ATO")) / model.score - (
            estimand in ("ATC", "ATO")
        ) / model.complement
        of_tilt *= model.slope
        of_weight = of_tilt + (1.0 - 2.0 * sample.treated) * model.slope / own
        estimated.append(Estimated(model.fit, of_weight, of_tilt if is_overlap else None))
    return Weighting(
        tilt / own,
        tilt if is_overlap else target,
        normalise=is_overlap,
        estimated=tuple(estimated),
        propensity=model,
        notes=tuple(notes),
    )
