"""Which influence and which variance formula an analysis gets."""

from typing import NamedTuple

import numpy as np

from nnmatch.designs.base import Weighting
from nnmatch.estimation.fitted_score import fitted_score_adjustment
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.scores import Scores, leverage_corrected
from nnmatch.estimation.variance import (
    ABADIE_IMBENS,
    IMPLIED,
    LOCAL,
    PAPER,
    SANDWICH,
    Covariance,
    Pieces,
    cluster_sums,
    matching_covariance,
)
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.outcome import OutcomeFit, fit_outcome
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime


class Scored(NamedTuple):
    """An analysis up to its scores."""

    sample: Sample
    weighting: Weighting
    outcome: Outcome
    options: EffectOptions
    fit: OutcomeFit
    scores: Scores
    runtime: Runtime


def arm_influence(study: Scored) -> Floats:
    """By arm, by row: they add up to the error of the arm's mean."""
    sample, weighting, outcome, options, fit, scores, runtime = study
    in_arm = np.array([~sample.treated, sample.treated])
    is_plain = options.variance == "influence" or options.cross_fit
    if options.outcome_model is None and weighting.matches is not None and not is_plain:
        # Matching removes the covariates' share of the outcome even when no model is fitted.
        # A linear fit stands in for that share.
        shortfall = scores.target - weighting.weights * in_arm / weighting.target.sum()
        linear = fit_outcome("linear", sample, outcome, runtime, needed=())
        removed: Floats = shortfall * (linear.means - scores.predictions)
        return scores.influence + removed
    if is_plain:
        return (
            scores.weights * scores.residuals * in_arm
            if options.sample_effect
            else scores.plain_influence(in_arm)
        )
    residuals = scores.residuals if fit.held_out is None else fit.held_out
    if options.sample_effect:
        return scores.implied * residuals * in_arm
    return scores.influence + scores.implied * (residuals - scores.residuals) * in_arm


def arm_covariance(study: Scored, influence: Floats, modelled_arms: tuple[int, ...]) -> Covariance:
    sample, weighting, outcome, options, _, scores, _ = study
    treated = sample.treated
    if outcome.clusters is not None:
        sums, weights = cluster_sums(influence, scores, treated, outcome.clusters)
        method = f"clustered by {options.cluster} ({sums.shape[1]:,} clusters)"
        return Covariance(sums @ sums.T, method, Pieces.of(weights**2))
    form = variance_form(options, weighting.matches is not None, bool(outcome.observed.all()))
    if form in (PAPER, SANDWICH):
        return Covariance(influence @ influence.T, form)
    pieces = Pieces.of(sample.split_by_arm(scores.implied**2))
    if form == IMPLIED:
        return Covariance(influence @ influence.T, form, pieces)
    return _local_covariance(study, modelled_arms, pieces)


def variance_form(options: EffectOptions, is_matching: bool, complete: bool) -> str:
    """The formula for independent rows. `complete` says that every outcome is observed."""
    if options.variance != "auto":
        return PAPER if options.variance == "influence" else ABADIE_IMBENS
    if options.outcome_model == "auto":
        return IMPLIED
    if not is_matching:
        return SANDWICH
    return IMPLIED if options.cross_fit or not complete else LOCAL


def _local_covariance(study: Scored, modelled_arms: tuple[int, ...], pieces: Pieces) -> Covariance:
    sample, weighting, outcome, options, fit, scores, runtime = study
    matches, model = weighting.matches, options.outcome_model
    assert matches is not None
    is_auto, neighbors = options.variance == "auto", options.variance_neighbors
    if is_auto:
        residuals = leverage_corrected(scores.residuals, fit, modelled_arms, runtime)
        weights, noisy = scores.implied, residuals
    else:
        weights, residuals, noisy = scores.weights, scores.residuals, outcome.values
    # Stata's psmatch counts a unit among its own neighbours; its nnmatch, and R, do not.
    others = neighbors - (matches.metric == "propensity" and not is_auto and neighbors > 1)
    matrix, own_noise = matching_covariance(
        scores, matches, weights, residuals, noisy, others, options.sample_effect
    )
    method = LOCAL if is_auto else ABADIE_IMBENS
    propensity = weighting.propensity
    # An outcome model already removes the imbalance that a fitted score would.
    if propensity is not None and propensity.fit is not None and (model is None or not is_auto):
        adjusted = matrix + fitted_score_adjustment(
            sample,
            matches,
            propensity,
            scores,
            outcome.values,
            max(neighbors, 2),
            options.sample_effect,
        )
        if np.linalg.eigvalsh(adjusted)[0] > 0:  # in small samples the correction can overshoot
            matrix, method = adjusted, f"{method}, allowing for the fitted score"
    return Covariance(matrix, method, pieces, own_noise) if is_auto else Covariance(matrix, method)
