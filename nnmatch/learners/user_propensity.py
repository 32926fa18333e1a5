"""Propensities from a user's classifier: out of fold, and tempered if they are overconfident."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from nnmatch.inputs.sample import Sample
from nnmatch.learners.canonical import canonical_order
from nnmatch.learners.folds import N_FOLDS, deal_folds, equal_rows, mean_over_equal_rows
from nnmatch.learners.index.logistic import log_loss, ridge_logit
from nnmatch.learners.units import assigned_together, repeated_units
from nnmatch.learners.user_model import out_of_fold
from nnmatch.support.arrays import Floats, Ints, effective_size, take_rows
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import option

_LEAST_SLOPE = 0.8  # of the true logit in the classifier's; a well-calibrated one has 1
_CLEAR_GAIN = 5.0  # in held-out log likelihood
_EDGE = 1e-4  # a forest can give exactly 0 or 1


def classify(sample: Sample, model: Any) -> tuple[Floats, Notes]:
    """Shape (arms, rows). With several arms, each is told from the rest, and they are rescaled."""
    values, arms, runtime = sample.covariates.values, sample.arms, sample.runtime
    rows, _ = canonical_order(sample.covariates.standardized, arms.codes, runtime, sample.survey)
    folds = deal_folds(rows, arms.codes, N_FOLDS, _treated_together(sample, rows))
    scores, notes = [], Notes()
    for members in arms.members[1:] if len(arms) == 2 else arms.members:
        label = members.astype(np.int64)
        score = out_of_fold(model, values, label, sample.given_survey, rows, folds, runtime)
        score = mean_over_equal_rows(score, values)
        if (calibrated := _recalibrated(score, label, sample)) is not None:
            text = (
                f"The scores of {type(model).__name__} were too extreme for held-out rows, and a "
                f"logit recalibrated them. Scores that are given as {option('propensity')} are "
                "used as they are."
            )
            score, notes = calibrated, (Note("recalibrated", text),)
        scores.append(score)
    if len(arms) == 2:
        return np.array([1 - scores[0], scores[0]]), notes
    return np.array(scores) / np.maximum(np.sum(scores, axis=0), 1e-300), notes


def _treated_together(sample: Sample, rows: Ints) -> Ints | None:
    """Each row's unit, if rows repeat units. Folds that split one let a classifier recognise it."""
    values = sample.covariates.standardized
    shuffled, label = take_rows(values, rows), 1 * (sample.arms.codes[rows] > 0)
    units = assigned_together(shuffled, label) or repeated_units(shuffled, label)
    return None if units is None else equal_rows(values[:, units.columns])


def _recalibrated(score: Floats, label: Ints, sample: Sample) -> Floats | None:
    """Platt's scaling, if the scores clearly need it. The inverses of such scores are wild."""
    if np.isin(score, (0, 1)).mean() > 0.5:  # hard labels, which no scaling makes a propensity
        return None
    logits, target = logit(score.clip(_EDGE, 1 - _EDGE)), label.astype(np.float64)
    weights = sample.survey * effective_size(sample.survey) / sample.survey.sum()
    basis = np.array([np.ones(len(score)), logits]).T
    level, slope = ridge_logit(basis, target, np.array([1e-6, 0.01]), sample.runtime, None, weights)
    fitted = level + slope * logits
    gain = weights @ (log_loss(target, logits) - log_loss(target, fitted))
    return expit(fitted) if slope < _LEAST_SLOPE and gain > _CLEAR_GAIN else None
