"""Outcome models: each arm's mean at every row."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.canonical import Arrangement, canonical_order
from nnmatch.learners.folds import N_FOLDS, deal_folds
from nnmatch.learners.least_squares import Projection, polynomial, too_many_terms
from nnmatch.learners.strata import has_unseen_strata, stratum_levels, within_strata
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.runtime import Runtime

MODELS = ("auto", "linear", "quadratic", "matched-linear")


@dataclass(frozen=True, eq=False)
class OutcomeFit:
    description: str
    means: Floats  # by arm, by row
    projections: tuple[Projection | None, ...] = (None, None)  # the last, linear step in each arm
    folds: Ints | None = None  # those of the cross-fitted estimator
    held_out: Floats | None = None  # residuals before the last step, if they are out of sample


def fit_outcome(
    model: Any,
    sample: Sample,
    outcome: Outcome,
    runtime: Runtime,
    *,
    needed: tuple[int, ...] = (0, 1),
    design_weights: Floats | None = None,
    cross_fit: int | None = None,
) -> OutcomeFit:
    """`needed` lists the arms that the estimate depends on. "matched-linear" needs weights."""
    if model is None:
        return OutcomeFit("none", np.zeros((2, len(sample))))
    weights = sample.survey if design_weights is None else design_weights
    if model != "auto" or not has_unseen_strata(sample, outcome):
        return _fit(model, sample, outcome, weights, runtime, needed, cross_fit)
    levels = stratum_levels(sample, outcome, runtime)
    predictors = outcome.predictors.with_columns(["the exact stratum"], levels)
    outcome = replace(outcome, values=outcome.values - levels, predictors=predictors)
    fit = _fit(model, sample, outcome, weights, runtime, needed, cross_fit)
    held_out = None if fit.held_out is None else within_strata(fit.held_out, sample, outcome)
    description = f"{fit.description}; a level for each exact stratum"
    return replace(fit, description=description, means=fit.means + levels, held_out=held_out)


def _fit(
    model: Any,
    sample: Sample,
    outcome: Outcome,
    weights: Floats,
    runtime: Runtime,
    needed: tuple[int, ...],
    cross_fit: int | None,
) -> OutcomeFit:
    arm, weights = sample.treated.astype(np.int64), weights * outcome.observed
    in_arm = weights * (arm == np.arange(2)[:, None])
    fit = partial(_least_squares, model, outcome, needed, runtime)
    if model in MODELS[1:] and not cross_fit:
        return fit(in_arm)

    predictors = outcome.predictors
    rows, arrange = canonical_order(predictors.standardized, arm, runtime, outcome.values, weights)
    if model == "auto":
        fit = partial(_flexible, outcome, arm, rows, arrange, runtime)
        if not cross_fit:
            return fit(in_arm)
    folds = deal_folds(rows, arm, cross_fit or N_FOLDS, outcome.clusters)
    if not isinstance(model, str):
        from nnmatch.learners.user_model import out_of_fold  # scikit-learn is slow to import

        data = (predictors.values, outcome.values, sample.given_survey)
        means = np.zeros(in_arm.shape)
        for side in np.flatnonzero(in_arm.any(axis=1)):
            means[side] = out_of_fold(model, *data, rows[in_arm[side, rows] > 0], folds, runtime)
        return OutcomeFit(f"{type(model).__name__}, out of fold", means, folds=folds)
    crossed = np.empty(in_arm.shape)
    for fold in range(cross_fit or 0):
        part = fit(in_arm * (folds != fold))
        crossed[:, folds == fold] = part.means[:, folds == fold]
    return OutcomeFit(part.description, crossed, folds=folds)


def _flexible(
    outcome: Outcome, arm: Ints, rows: Ints, arrange: Arrangement, runtime: Runtime, in_arm: Floats
) -> OutcomeFit:
    from nnmatch.learners.auto.debiasing import fit_debiased  # SciPy's splines are slow to import

    predictors = outcome.predictors
    learned, means, projections, held_out = fit_debiased(
        arrange(predictors.standardized), arm, outcome.values, in_arm.sum(axis=0), rows,
        outcome.clusters, runtime,
    )  # fmt: skip
    labels = np.array(predictors.encoding.labels)[predictors.varies][arrange.columns]
    return OutcomeFit(learned.describe(labels.tolist()), means, projections, held_out=held_out)


def _least_squares(
    model: str, outcome: Outcome, needed: tuple[int, ...], runtime: Runtime, in_arm: Floats
) -> OutcomeFit:
    predictors = outcome.predictors
    basis = (
        polynomial(predictors.standardized, 2) if model == "quadratic" else predictors.regressors
    )
    projections: list[Projection | None] = [None, None]
    means = np.zeros(in_arm.shape)
    for arm, weights in enumerate(in_arm):
        if not (n_rows := int(np.count_nonzero(weights))):
            continue
        projection = Projection.onto(basis, weights, runtime)
        if n_rows <= projection.root.shape[1]:
            if arm in needed:
                raise too_many_terms(model, basis.shape[1], n_rows, arm)
            projection = Projection.onto(basis[:, :1], weights, runtime)
        level = weights @ outcome.values / weights.sum()
        projections[arm] = projection
        means[arm] = level + projection.predict(outcome.values - level)
    return OutcomeFit(model, means, tuple(projections))
