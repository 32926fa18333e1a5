"""A design's propensity: from a model of the covariates, from a formula, or from a column."""

from dataclasses import replace

import numpy as np

from nnmatch.designs.options import DesignOptions
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.sample import Sample
from nnmatch.inputs.study import Study
from nnmatch.learners.index.propensity import Propensity, fit_propensity
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.spelling import brief, option


def propensity_of(
    study: Study, options: DesignOptions, reordered: tuple[Sample, Ints] | None = None
) -> Propensity:
    """`reordered` is the study's sample in another order of its rows, and that order."""
    sample, order = reordered or (study.sample, None)
    if options.propensity is not None:
        score = _given_scores(study, options)
        return Propensity(np.array([1 - score, score])[:, slice(None) if order is None else order])
    if options.formula is not None:
        terms = options.formula.terms(study, order)
        return fit_propensity(replace(sample, covariates=terms), "logit")
    return fit_propensity(sample, options.propensity_model)


def _given_scores(study: Study, options: DesignOptions) -> Floats:
    score = measurements(study.rows.field(options.propensity), "propensity")
    if outside := study.sample.arms.count((score < 0) | (score > 1)):
        raise ValueError(
            f"The {option('propensity')} column {brief(options.propensity)} is outside 0 to 1 in "
            f"{outside}; give the probability of treatment, and not its logit."
        )
    return score
