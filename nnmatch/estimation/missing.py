"""Standing in for missing outcomes by weighting the observed ones."""

import numpy as np

from nnmatch.designs.base import Estimated
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.sample import Sample
from nnmatch.learners.index.propensity import fit_link
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.spelling import setting

_FEW_GAPS = 5


def response_weights(
    sample: Sample, observed: Bools, predictors: Covariates
) -> tuple[Floats, tuple[Estimated, ...]]:
    """One over the chance of being observed, by a logit in each arm; 0 for the unobserved."""
    weights, estimated = observed.astype(np.float64), []
    no_predictors = sample.covariates.none()
    remedy = f"Remove or merge those covariates, or use {setting('missing_outcome', 'drop')}."
    for members in sample.arms.members:
        if not (n_gaps := np.count_nonzero(members & ~observed)):
            continue
        # A logit would separate so few gaps by chance, so they get one rate for the whole arm.
        columns = predictors if n_gaps >= _FEW_GAPS else no_predictors
        model = fit_link(columns, observed, sample.survey * members, "logit", sample.runtime)
        model.refuse_separation(members & ~observed, "a missing outcome", remedy)
        assert model.fit is not None
        weights[members] /= model.score[members]
        estimated.append(Estimated(model.fit, -model.complement * members))
    return weights, tuple(estimated)
