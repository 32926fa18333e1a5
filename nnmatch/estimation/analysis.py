"""One effect, from a weighting and an outcome: model, scores, variance, scale."""

from dataclasses import dataclass, replace

import numpy as np

from nnmatch.designs.base import Weighting
from nnmatch.estimation.conclusion import ArmTotals, Conclusion, conclude
from nnmatch.estimation.missing import response_weights
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.scores import Scores, score
from nnmatch.estimation.small_samples import few_clusters
from nnmatch.estimation.uncertainty import Scored, arm_covariance, arm_influence
from nnmatch.inputs.gaps import by_arm
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.outcome import OutcomeFit, fit_outcome
from nnmatch.learners.strata import has_unseen_strata
from nnmatch.support.arrays import Bools, Floats, effective_size
from nnmatch.support.runtime import Runtime


@dataclass(frozen=True, eq=False)
class Analysis(Conclusion):
    outcome: Outcome
    fit: OutcomeFit
    scores: Scores
    influence: Floats  # they add up to the effect's error
    notes: tuple[str, ...]

    @property
    def corrected_weights(self) -> Floats | None:
        """With the weight that the outcome model moves, if that is known."""
        return self.scores.implied if any(self.fit.projections) else None


def analyse(
    sample: Sample,
    weighting: Weighting,
    outcome: Outcome,
    options: EffectOptions,
    runtime: Runtime,
    fit: OutcomeFit | None = None,
    reported_arms: tuple[int, ...] = (0, 1),
) -> Analysis:
    """`fit` is an earlier outcome model, to be reused if the weights play no part in it."""
    model, matches, treated = options.outcome_model, weighting.matches, sample.treated
    weights, estimated, notes = weighting.weights, weighting.estimated, outcome.notes
    complete, response = outcome.observed.all(), np.ones(1)
    if not complete:
        response, fitted, remarks = response_weights(sample, outcome, options.adjust, runtime)
        weights, estimated = weights * response, estimated + fitted
        notes += (
            f"The outcome is missing in {by_arm(~outcome.observed, treated)}; the others are "
            "weighted by their chance of being observed.",
            *remarks,
        )
    if model not in ("auto", None) and has_unseen_strata(sample, outcome):
        notes += ("The outcome model does not see the `exact` columns; `adjust` can list them.",)
    in_target = by_arm(weighting.target > 0, treated)
    needed = tuple(
        arm for arm in (0, 1) if options.sample_effect or not complete or in_target[1 - arm]
    )
    if fit is None or model == "matched-linear":
        matched = (
            _matched_weights(weighting, treated) * response if model == "matched-linear" else None
        )
        fit = fit_outcome(
            model,
            sample,
            outcome,
            runtime,
            needed=needed,
            design_weights=matched,
            cross_fit=options.cross_fit,
        )
    if options.cross_fit:
        assert matches is not None and fit.folds is not None
        weights = weighting.target + matches.cross_fitted_uses(fit.folds)
    # With no model only normalised weights give a mean, and complete matching's already are.
    sums_to_target = matches is not None and complete
    scores = score(
        outcome.values,
        treated,
        weighting.target,
        weights,
        fit,
        normalise=weighting.normalise or (model is None and not sums_to_target),
        estimated=estimated,
        refits_with_weights=model == "matched-linear",
    )

    study = Scored(sample, weighting, outcome, options, fit, scores, runtime)
    influence = arm_influence(study)
    covariance = arm_covariance(study, influence, needed)
    own = sample.split_by_arm(weights)
    doubts = (
        () if outcome.clusters is None else few_clusters(outcome.clusters, own > 0, options.cluster)
    )
    found = conclude(
        scores.means, covariance, _totals(own, outcome), options, doubts, reported_arms
    )
    combined = found.slopes @ influence
    return Analysis(
        **vars(replace(found, doubts=outcome.doubts + found.doubts)),
        outcome=outcome,
        fit=fit,
        scores=scores,
        influence=combined - combined.mean(),
        notes=notes,
    )


def _matched_weights(weighting: Weighting, treated: Bools) -> Floats:
    """R and Stata fit their adjustment with each donor weighted by its uses alone."""
    if (matches := weighting.matches) is None:
        return weighting.weights
    is_donor = (treated & (1 in matches.sides)) | (~treated & (0 in matches.sides))
    return np.where(is_donor, matches.received, weighting.weights)


def _totals(weights: Floats, outcome: Outcome) -> ArmTotals:
    """`weights` are by arm, by row."""
    used = weights > 0
    return ArmTotals(
        np.array(list(map(np.count_nonzero, used))),
        np.array(list(map(effective_size, weights))),
        weights @ outcome.values / weights.sum(axis=1),
        used @ outcome.values if outcome.is_binary else None,
    )
