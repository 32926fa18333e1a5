"""Which influence and which variance formula an analysis gets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnmatch.designs.base import Weighting
from nnmatch.designs.options import SCORES
from nnmatch.designs.sets import Sets
from nnmatch.estimation.covariance import Covariance, VarianceWeights, outer_products
from nnmatch.estimation.fitted_score import fitted_score_adjustment
from nnmatch.estimation.local_variance import matching_covariance
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.scores import Scores, with_own_terms
from nnmatch.estimation.set_variance import set_covariance, with_fitted_score
from nnmatch.inputs.arms import Arms, Estimand
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Groups, Sample
from nnmatch.learners.fixed_effects import with_levels_as_column
from nnmatch.learners.outcome import fit_outcome
from nnmatch.learners.outcome_fit import OutcomeFit
from nnmatch.support.arrays import Floats
from nnmatch.support.blocks import Range, add_up, group_sums, look_up, per_row, stored

PAPER = "influence function, weights taken as known"
SANDWICH, ABADIE_IMBENS = "sandwich", "Abadie-Imbens"
IMPLIED, LOCAL = "implied weights", "implied weights, local variances"


class Scored(NamedTuple):
    """An analysis up to its scores."""

    sample: Sample
    estimand: Estimand
    weighting: Weighting
    outcome: Outcome
    options: EffectOptions
    fit: OutcomeFit
    scores: Scores


def variance_form(options: EffectOptions, reuses_rows: bool, is_plain: bool) -> str:
    """The formula when there are no clusters. For `is_plain`, see `neighbours_are_alike`."""
    if options.variance != "auto":
        return PAPER if options.variance == "influence" else ABADIE_IMBENS
    if options.outcome_model == "auto":
        return IMPLIED
    if not reuses_rows:
        return SANDWICH
    return IMPLIED if options.cross_fit or not is_plain else LOCAL


def neighbours_are_alike(sample: Sample, outcome: Outcome) -> bool:
    """Gaps and survey weights can depend on the outcome, so that neighbours' noise differs."""
    if not sample.has_survey_weights:
        return outcome.is_complete
    span = add_up(Range.of, sample.survey)
    return outcome.is_complete and bool(span.low == span.high)


def is_within_sets(weighting: Weighting, options: EffectOptions, is_complete: bool) -> bool:
    """Whether matched sets choose the formula, in place of `variance_form`."""
    return weighting.sets is not None and is_complete and not options.sample_effect


def arm_influence(scored: Scored) -> Floats:
    """Shape (arms, rows): they add up to the error of each arm's mean."""
    influence, fit, scores = _within_arms(scored), scored.fit, scored.scores
    if fit.fixed_effects is None or scored.options.variance == "influence":
        return influence
    # Levels that the arms share move weight onto the rows of every arm.
    residuals = fit.held_out
    if residuals is None:
        residuals = fit.fixed_effects.restored(scores.residuals)
    return influence + scores.shared * residuals  # type: ignore[operator]


def _within_arms(scored: Scored) -> Floats:
    sample, _, weighting, outcome, options, fit, scores = scored
    members = sample.arms.members
    if options.variance == "influence" or options.cross_fit:
        modelled = 0.0 if options.sample_effect else scores.modelled
        return per_row(with_own_terms, modelled, members, scores.weights * scores.residuals)
    if options.outcome_model is None and (weighting.matches or weighting.sets):
        # Matching removes the outcome's share of what it matches on, even when no model is fitted.
        # A linear fit stands in for that share.
        lines = replace(outcome, predictors=_matched_on(sample, weighting, outcome))
        linear = fit_outcome("linear", sample, lines, with_strata=False)
        own = weighting.weights / add_up(np.sum, weighting.target)
        levels = scores.means[:, None] if not outcome.is_complete else 0.0
        return scores.influence + (scores.target - members * own) * (linear.means - levels)
    residuals = scores.residuals if fit.held_out is None else fit.held_out
    if options.sample_effect:
        return members * (scores.implied * residuals)
    if fit.held_out is None:
        return scores.influence
    own = scores.implied * (residuals - scores.residuals)
    return per_row(with_own_terms, scores.influence, members, own)


def _matched_on(sample: Sample, weighting: Weighting, outcome: Outcome) -> Covariates:
    """The covariates; or the coordinates of a score, which leaves the rest to chance."""
    if weighting.metric not in (*SCORES, "auto"):
        return with_levels_as_column(sample, outcome)
    if sample.is_on_cluster:  # the coordinates are not kept there, and to remove nothing is safe
        return sample.covariates.none()
    found = weighting.sets or weighting.matches.points  # type: ignore[union-attr]
    names = range(found.coordinates.shape[1])
    return sample.covariates.none().with_columns(names, *found.coordinates.T)


def arm_covariance(scored: Scored, influence: Floats, modelled_arms: tuple[int, ...]) -> Covariance:
    sample, _, weighting, outcome, options, _, scores = scored
    if outcome.clusters is not None:
        return clustered(influence, scores.implied, sample.arms, outcome.clusters)
    if weighting.sets is not None and is_within_sets(weighting, options, outcome.is_complete):
        return _in_sets(scored, weighting.sets, modelled_arms)
    is_plain = neighbours_are_alike(sample, outcome)
    form = variance_form(options, weighting.matches is not None, is_plain)
    if form in (PAPER, SANDWICH):
        return Covariance(add_up(outer_products, influence), form)
    if form == ABADIE_IMBENS:
        return _abadie_imbens(scored)
    weights = add_up(VarianceWeights.of_rows, sample.arms.members, scores.implied)
    if form == IMPLIED:
        return Covariance(add_up(outer_products, influence), form, weights)
    return replace(_local(scored, modelled_arms), weights=weights)


def local_residuals(
    sample: Sample, outcome: Outcome, fit: OutcomeFit, modelled_arms: tuple[int, ...]
) -> tuple[Floats, Floats]:
    """Those whose variance among neighbours is the noise, about each arm's mean; and those means.

    They are kept with the fit, because a cluster's search carries them along.
    """
    if modelled_arms not in fit.derived:
        residuals = outcome.values - sample.arms.own(fit.means)
        restored = stored(fit.restored(residuals, modelled_arms, sample.runtime))
        fit.derived[modelled_arms] = _centred_in_arms(restored, sample.arms)
    return fit.derived[modelled_arms]  # type: ignore[no-any-return]


def _centred_in_arms(values: Floats, arms: Arms) -> tuple[Floats, Floats]:
    """The values about their arm's mean, and those means."""
    levels = arms.sums(values) / arms.sizes
    return values - look_up(levels, arms.codes), levels


def clustered(influence: Floats, implied: Floats, arms: Arms, clusters: Groups) -> Covariance:
    """Each cluster's summed influence is enlarged for its leverage on the arm's mean."""

    def by_cluster(terms: Floats) -> Floats:
        return np.array(
            [group_sums(clusters.codes, terms[a], clusters.count) for a in range(len(arms))]
        )

    weights = by_cluster(arms.members * abs(implied))
    leverage = weights / weights.sum(axis=1, keepdims=True)
    sums = by_cluster(influence) / np.sqrt(np.maximum(1 - leverage, 1e-3))
    names = ", ".join(map(str, clusters.columns)) or "copies of a row"
    method = f"clustered by {names} ({clusters.count:,} clusters)"
    return Covariance(outer_products(sums), method, VarianceWeights.of_terms(weights**2))


def _in_sets(scored: Scored, sets: Sets, modelled_arms: tuple[int, ...]) -> Covariance:
    residuals = scored.fit.held_out
    if residuals is None:
        runtime = scored.sample.runtime
        residuals = scored.fit.restored(scored.scores.residuals, modelled_arms, runtime)
    covariance = set_covariance(sets, scored.scores, residuals)
    if scored.options.outcome_model is not None:  # which leaves a fitted score nothing to balance
        return covariance
    return with_fitted_score(covariance, sets, scored.scores, scored.estimand)


def _local(scored: Scored, modelled_arms: tuple[int, ...]) -> Covariance:
    sample, estimand, weighting, outcome, options, fit, scores = scored
    centred, levels = local_residuals(sample, outcome, fit, modelled_arms)
    matrix, own_noise = matching_covariance(
        sample, estimand, weighting, scores, scores.implied, centred, levels,
        noisy=centred, neighbors=options.variance_neighbors, sample_effect=options.sample_effect,
    )  # fmt: skip
    # With few heavy donors the matrix, which counts their noise twice, can come out far too small.
    covariance = Covariance(matrix, LOCAL, least_variances=own_noise / 4)
    # An outcome model already removes the imbalance that a fitted score would.
    return _with_fitted_score(covariance, scored) if options.outcome_model is None else covariance


def _abadie_imbens(scored: Scored) -> Covariance:
    sample, estimand, weighting, outcome, options, _, scores = scored
    neighbors = options.variance_neighbors
    if weighting.metric == "propensity" and neighbors > 1:
        neighbors -= 1  # Stata's psmatch counts a unit among its own; its nnmatch, and R, do not
    centred, levels = _centred_in_arms(scores.residuals, sample.arms)
    matrix, _ = matching_covariance(
        sample, estimand, weighting, scores, scores.weights, centred, levels,
        noisy=_centred_in_arms(outcome.values, sample.arms)[0],
        neighbors=neighbors, sample_effect=options.sample_effect,
    )  # fmt: skip
    return _with_fitted_score(Covariance(matrix, ABADIE_IMBENS), scored)


def _with_fitted_score(covariance: Covariance, scored: Scored) -> Covariance:
    sample, _, weighting, outcome, options, _, scores = scored
    model, matches = weighting.propensity, weighting.matches
    if matches is None or model is None or model.fit is None or len(sample.arms) > 2:
        return covariance
    neighbors = max(options.variance_neighbors, 2)
    adjusted = covariance.matrix + fitted_score_adjustment(
        sample, matches, model, scores, outcome.values, neighbors, options.sample_effect
    )
    return covariance.allowing_for_score(adjusted)
