"""The bias that is left when survey weights are shared among too few matches.

A lone match takes all of its unit's weight, whatever its own. So few matches stand for the sample,
and not for the population, which matters if the outcome depends on the weights.
"""

import numpy as np

from nnmatch.designs.base import Weighting
from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.bias import BEYOND_CHANCE, TOLERATED_BIAS
from nnmatch.inputs.sample import Sample
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import Floats
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import brief, option, setting


def survey_bias(sample: Sample, weighting: Weighting, analysis: Analysis) -> Notes:
    """Warn if that bias is large, as the residuals show it."""
    is_matched = weighting.matches is not None or weighting.sets is not None
    if not (sample.has_survey_weights and is_matched) or sample.is_on_cluster:
        return ()
    by_arm = [
        _share_unweighted(sample, weighting, arm) * _unweighted_residual(sample, analysis, arm)
        for arm in range(len(sample.arms))
    ]
    sizes = [
        abs(contrast.slopes @ by_arm) / contrast.estimate.std_error
        for contrast in analysis.contrasts()
        if contrast.estimate.std_error > 0
    ]
    if (size := max(sizes, default=0.0)) <= TOLERATED_BIAS:
        return ()
    text = (
        f"{brief(analysis.outcome.name)} depends on {option('sample_weight')}, and so few matches "
        f"give the heavy rows too little weight: the bias is about {size:.1f} standard errors. "
        f"Take more matches, with replacement, or use {setting('scheme', 'ipw')}."
    )
    return (Note("survey bias", text, CovariateWarning, analysis.outcome.name),)


def _share_unweighted(sample: Sample, weighting: Weighting, arm: int) -> float:
    """How far the arm's mean moves towards its unweighted mean: all the way with one match."""
    members, n_matches = sample.arms.members[arm], np.zeros(len(sample))
    if weighting.sets is not None:
        n_matches = weighting.sets.at_rows(1.0 * weighting.sets.sizes[arm]) * ~members
    elif weighting.matches is not None and (side := weighting.matches.sides.get(arm)):
        n_matches[side.askers] = side.balls.size
    survey, is_matched = sample.survey[members], n_matches > 0
    variation = survey.var() / survey.mean() ** 2
    shares = (1 + variation) / (n_matches[is_matched] + variation)
    return float(weighting.target[is_matched] @ shares / weighting.target.sum())


def _unweighted_residual(sample: Sample, analysis: Analysis, arm: int) -> float:
    """The arm's plain mean residual less its weighted one; 0 if chance could explain that."""
    rows = sample.arms.members[arm] & analysis.outcome.observed
    # Matching removes the covariates' part even when no outcome model does.
    lines = Projection.onto(
        sample.covariates.plain.regressors, sample.survey * rows, sample.runtime
    )
    residuals: Floats = (analysis.residuals - lines.predict(analysis.residuals))[rows]
    survey = sample.survey[rows]
    terms = (1 / len(survey) - survey / survey.sum()) * residuals
    return float(terms.sum()) if abs(terms.sum()) > BEYOND_CHANCE * np.linalg.norm(terms) else 0.0
