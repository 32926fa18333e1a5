"""One outcome under one weighting: the model, each arm's mean, their covariance and contrasts."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nnmatch.designs.base import Weighting
from nnmatch.estimation.covariance import Covariance, with_few_events
from nnmatch.estimation.estimates import Estimate, Estimates
from nnmatch.estimation.missing import response_weights
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.scales import is_defined, linked
from nnmatch.estimation.scores import score
from nnmatch.estimation.small_samples import WeightSums, few_clusters, few_events, few_units
from nnmatch.estimation.unseen_error import with_unseen_error
from nnmatch.estimation.variance import Scored, arm_covariance, arm_influence
from nnmatch.inputs.arms import Arms, Estimand
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.outcome import fit_outcome
from nnmatch.learners.outcome_fit import OutcomeFit
from nnmatch.support.arrays import Floats
from nnmatch.support.blocks import add_up, look_up
from nnmatch.support.notes import Notes
from nnmatch.support.spelling import setting


class Contrast(NamedTuple):
    """One arm against another, on the analysis's scale."""

    arm: int
    reference: int
    estimate: Estimate
    slopes: Floats  # of its center in each arm's mean
    weights_alone: float  # its value without the outcome model


@dataclass(frozen=True, eq=False)
class Analysis:
    arms: Arms
    outcome: Outcome
    options: EffectOptions
    means: Floats  # per arm, in the target population
    plain_means: Floats  # without the outcome model
    covariance: Covariance
    influence: Floats  # shape (arms, rows): they add up to the error of each mean
    weights: Floats  # on the outcomes; each arm's sum to about 1
    implied: Floats | None  # with the weight that the outcome model moves, if that is known
    totals: Floats  # per arm: what takes those two back to the design's scale
    residuals: Floats
    model: str  # in words
    fit: OutcomeFit | None  # large, so not always kept
    notes: Notes
    summaries: dict[str, Any] = field(default_factory=dict)  # kept once they are computed

    @property
    def corrected_weights(self) -> Floats:
        """On the design's scale."""
        weights = self.weights if self.implied is None else self.implied
        return weights * look_up(self.totals, self.arms.codes)  # type: ignore[no-any-return]

    def mean(self, arm: int) -> Estimate:
        low = 0.0 if self.outcome.range.low >= 0 else -np.inf
        bounds = low, 1.0 if self.outcome.has_risk else np.inf
        error = self.covariance.std_error(np.eye(len(self.arms))[arm])
        return Estimate(float(self.means[arm]), error, bounds=bounds)

    def has_contrast(self, arm: int, reference: int, scale: str) -> bool:
        # The model can hide that an arm has no events, so the plain means must pass too.
        return all(is_defined(scale, m[[arm, reference]]) for m in (self.means, self.plain_means))

    def contrast(self, arm: int, reference: int = 0, scale: str | None = None) -> Contrast:
        scale, pair = scale or self.options.scale, [arm, reference]
        if not self.has_contrast(arm, reference, scale):
            listed = ", ".join(f"{self.means[a]:.3g} in {self.arms.title(a)}" for a in pair)
            cause = "an estimate is not above 0"
            if self.outcome.has_risk or scale != "ratio":
                cause = "an arm has no events, only events, or an estimated mean out of range"
            raise ValueError(
                f"{setting('scale', scale)} is undefined: {cause} ({listed}); use "
                f"{setting('scale', 'difference')}."
            )
        signs, slopes = np.array([1.0, -1.0]), np.zeros(len(self.arms))
        values, link_slopes = linked(scale, self.means[pair])
        slopes[pair] = signs * link_slopes
        reach = 1.0 if self.outcome.has_risk else np.inf
        estimate = Estimate(
            float(signs @ values),
            self.covariance.std_error(slopes),
            scale != "difference",
            (-reach, reach),
        )
        alone = estimate.shown(signs @ linked(scale, self.plain_means[pair])[0])
        return Contrast(arm, reference, estimate, slopes, alone)

    def contrasts(self) -> list[Contrast]:
        """Each other arm against the reference."""
        return [self.contrast(arm) for arm in range(1, len(self.arms))]

    def jointly(self, estimates: list[Estimate], slopes: Floats) -> Estimates:
        """For functions of the arms' means, given their slopes in those."""
        return Estimates.correlated(estimates, slopes @ self.covariance.matrix @ slopes.T)

    def influence_on(self, contrast: Contrast) -> Floats:
        """Per row, with mean 0: they add up to the error of the contrast's center."""
        combined = contrast.slopes @ self.influence
        return combined - add_up(np.sum, combined) / self.arms.sizes.sum()


def modelled_arms(estimand: Estimand, outcome: Outcome, options: EffectOptions) -> tuple[int, ...]:
    """Those whose outcome model the estimate depends on."""
    if options.sample_effect or not outcome.is_complete:
        return estimand.arms
    return estimand.reweighted_arms


def fit_model(
    sample: Sample,
    estimand: Estimand,
    outcome: Outcome,
    options: EffectOptions,
    weights: Floats | None = None,
) -> OutcomeFit:
    """The outcome model of the arms whose means are wanted."""
    if len(estimand.arms) < len(sample.arms):
        is_wanted = np.isin(sample.arms.codes, estimand.arms)
        outcome = replace(outcome, observed=outcome.observed & is_wanted)
    return fit_outcome(
        options.outcome_model,
        sample,
        outcome,
        weights,
        needed=modelled_arms(estimand, outcome, options),
        cross_fit=options.cross_fit,
        with_strata=not options.adjust,
    )


def analyse(
    sample: Sample,
    estimand: Estimand,
    weighting: Weighting,
    outcome: Outcome,
    options: EffectOptions,
    fit: OutcomeFit | None = None,
) -> Analysis:
    """`fit` is an earlier outcome model, to be reused if the weights play no part in it."""
    arms, model, matches = sample.arms, options.outcome_model, weighting.matches
    weights, estimated, response = weighting.weights, weighting.estimated, np.ones(1)
    if outcome.response_predictors is not None:
        response, fitted = response_weights(sample, outcome.observed, outcome.response_predictors)
        weights, estimated = weights * response, estimated + fitted

    if model == "matched-linear":
        uses = _regression_weights(arms, estimand, weighting) * response
        fit = fit_model(sample, estimand, outcome, options, uses)
    elif fit is None:
        fit = fit_model(sample, estimand, outcome, options)
    if options.cross_fit:
        assert matches is not None and fit.folds is not None
        weights = weighting.target + matches.cross_fitted_uses(fit.folds)

    # With no model only normalised weights give a mean, and complete matching's already are.
    sums_to_target = (matches is not None or weighting.sets is not None) and outcome.is_complete
    scores = score(
        arms,
        outcome.values,
        weighting.target,
        weights,
        fit,
        normalise=weighting.normalise or (model is None and not sums_to_target),
        estimated=estimated,
        refits_with_weights=model == "matched-linear",
    )
    scored = Scored(sample, estimand, weighting, outcome, options, fit, scores)
    influence = arm_influence(scored)
    covariance = arm_covariance(scored, influence, modelled_arms(estimand, outcome, options))
    if options.variance == "auto":
        covariance = with_unseen_error(covariance, arms, fit, scores, is_binary=outcome.is_binary)
    covariance, cautions = _for_small_samples(covariance, scored, weights)
    return Analysis(
        arms=arms,
        outcome=outcome,
        options=options,
        means=scores.means,
        plain_means=scores.plain_means,
        covariance=covariance,
        influence=influence,
        weights=scores.weights,
        implied=scores.corrected(arms) if fit.projections else None,
        totals=scores.totals,
        residuals=scores.residuals,
        model=f"linear in {options.formula.text}" if options.formula else fit.description,
        fit=fit,
        notes=outcome.notes + fit.notes + cautions,
    )


def _regression_weights(arms: Arms, estimand: Estimand, weighting: Weighting) -> Floats:
    """R and Stata fit their adjustment with each donor weighted by its uses alone."""
    if weighting.matches is None:
        return weighting.weights
    is_donor = np.isin(arms.codes, estimand.reweighted_arms)
    return np.where(is_donor, weighting.matches.received, weighting.weights)


def _for_small_samples(
    covariance: Covariance, scored: Scored, weights: Floats
) -> tuple[Covariance, Notes]:
    arms, outcome = scored.sample.arms, scored.outcome
    sums, notes = add_up(WeightSums.of, arms.members, weights), Notes()
    if outcome.clusters is not None:
        notes = few_clusters(arms, outcome.clusters, weights > 0)
    notes = notes or few_units(arms, sums.used)
    if outcome.is_binary:
        events = arms.count((weights > 0) & (outcome.values > 0)).by_arm
        for arm in scored.estimand.arms:
            rare = few_events(arms, arm, events[arm], int(sums.used[arm]))
            if rare and scored.options.variance == "auto":
                mean, size = scored.scores.means[arm], sums.effective_sizes[arm]
                covariance = with_few_events(covariance, arm, mean, size)
            notes += rare
    if sums.used.min() < 2:
        covariance = replace(covariance, matrix=np.full_like(covariance.matrix, np.nan))
    return covariance, notes
