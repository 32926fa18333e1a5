"""Standing in for missing outcomes by weighting the observed ones."""

from collections.abc import Hashable

import numpy as np

from nnmatch.designs.base import Estimated
from nnmatch.inputs.columns import MAX_LEVELS
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.encoding import Encoding
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.index.propensity import fit_link
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import some

_FEW_GAPS, _ROWS_PER_LEVEL = 5, 20


def response_weights(
    sample: Sample, outcome: Outcome, adjust: tuple[Hashable, ...], runtime: Runtime
) -> tuple[Floats, tuple[Estimated, ...], tuple[str, ...]]:
    """One over the chance of being observed, by a logit in each arm; 0 for the unobserved."""
    predictors, notes = _predictors(sample, adjust)
    weights, estimated = outcome.observed.astype(np.float64), []
    for arm in (0, 1):
        members = sample.treated == arm
        if not (gaps := np.sum(members & ~outcome.observed)):
            continue
        # A logit would separate so few gaps by chance, so they get one rate for the whole arm.
        used = (
            predictors
            if gaps >= _FEW_GAPS
            else Covariates(np.empty((len(sample), 0)), Encoding(()))
        )
        model = fit_link(used, outcome.observed, sample.survey * members, "logit", runtime)
        remedy = "Remove or merge those covariates, or use missing_outcome='drop'."
        model.refuse_separation(members & ~outcome.observed, "a missing outcome", remedy)
        assert model.fit is not None
        weights[members] /= model.score[members]
        estimated.append(Estimated(model.fit, -model.complement * members))
    return weights, tuple(estimated), notes


def _predictors(sample: Sample, adjust: tuple[Hashable, ...]) -> tuple[Covariates, tuple[str, ...]]:
    """Every column that the study adjusts for, but no `exact` one with too many levels to fit."""
    roles, most = sample.roles, min(len(sample) // _ROWS_PER_LEVEL, MAX_LEVELS - 1)
    given = tuple(dict.fromkeys(roles.covariates + adjust))
    exact = sample.fields("exact", [name for name in roles.exact if name not in given])
    usable = tuple(field.name for field in exact if len(field.levels[1]) <= most)
    predictors = Covariates.read(
        sample.fields("adjust", given + usable),
        sample.covariates.runtime,
        roles.categorical + usable,
        fill=roles.missing == "indicator",
    )
    left_out = some(field.name for field in exact if field.name not in usable)
    note = f"That chance ignores {left_out}, whose strata are too small to estimate it in."
    return predictors, (note,) * bool(left_out)
