"""Outcome models: each arm's mean at every row."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.canonical import canonical_order
from nnmatch.learners.fixed_effects import FixedEffects
from nnmatch.learners.flexible import fit_flexible, fit_flexible_on_a_sample
from nnmatch.learners.folds import N_FOLDS, deal_folds
from nnmatch.learners.outcome_fit import OutcomeFit
from nnmatch.learners.parametric import fit_least_squares
from nnmatch.learners.strata import has_unseen_strata, stratum_levels, within_strata
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.notes import Note
from nnmatch.support.spelling import option
lazy from nnmatch.learners.user_model import out_of_fold

PARAMETRIC = ("linear", "quadratic", "matched-linear")
MODELS = ("auto", *PARAMETRIC)


def fit_outcome(
    model: Any,
    sample: Sample,
    outcome: Outcome,
    weights: Floats | None = None,
    *,
    needed: tuple[int, ...] = (),
    cross_fit: int | None = None,
    with_strata: bool = True,
) -> OutcomeFit:
    """Fit each arm on its observed rows that have weight; by default, with the survey weights.

    `needed` lists the arms that the estimate depends on, which must have rows enough. With
    `with_strata` a parametric model allows for the exact strata, as the default one always does.
    """
    if model is None:
        return OutcomeFit("none", np.float64(0) * sample.arms.members)
    weights = (sample.survey if weights is None else weights) * outcome.observed
    fit = partial(_fit, model, sample, weights=weights, needed=needed, cross_fit=cross_fit)
    if model == "auto" and outcome.predictors.categories:
        return _with_fixed_effects(fit, sample, outcome, weights)
    if not has_unseen_strata(sample, outcome):
        return fit(outcome)
    if model == "auto":
        levels = stratum_levels(sample, outcome)
        predictors = outcome.predictors.with_columns(["the exact stratum"], levels)
        found = fit(replace(outcome, values=outcome.values - levels, predictors=predictors))
        held_out = (
            None if found.held_out is None else within_strata(found.held_out, sample, outcome)
        )
        found = replace(found, means=found.means + levels, held_out=held_out)
    elif model in PARAMETRIC and with_strata:
        found = fit(outcome, within_strata=True)
    else:
        text = (
            f"The outcome model does not see the {option('exact')} columns; "
            f"{option('adjust')} can list them."
        )
        return replace(fit(outcome), notes=(Note("unseen strata", text),))
    return replace(found, description=f"{found.description}; a level for each exact stratum")


def _with_fixed_effects(
    fit: Callable[[Outcome], OutcomeFit], sample: Sample, outcome: Outcome, weights: Floats
) -> OutcomeFit:
    """The model of the other columns is fitted to what the large categories' levels leave."""
    predictors, strata = outcome.predictors, sample.strata
    words = ["a level for each " + ", ".join(str(c.column.name) for c in predictors.categories)]
    more = []
    if has_unseen_strata(sample, outcome):
        words.append("a level for each exact stratum")
        more.append((strata.codes, strata.count))
    effects = FixedEffects.of(sample, predictors, weights, more)

    def beside(levels: Floats) -> OutcomeFit:
        values = (outcome.values - sample.arms.own(levels)) * outcome.observed
        return fit(replace(outcome, values=values, predictors=predictors.plain))

    # The first levels hold their rows' share of any curve, so they are found again without it.
    curves = sample.arms.own(beside(effects.levels(outcome.values)).means) / effects.share_left
    levels = effects.levels(outcome.values - curves)
    found = beside(levels)
    return replace(
        found,
        description="; ".join([found.description, *words]),
        means=found.means + levels,
        held_out=None if found.held_out is None else effects.restored(found.held_out),
        fixed_effects=effects,
    )


def _fit(
    model: Any,
    sample: Sample,
    outcome: Outcome,
    *,
    weights: Floats,
    needed: tuple[int, ...],
    cross_fit: int | None,
    within_strata: bool = False,
) -> OutcomeFit:
    fit = partial(fit_least_squares, model, sample, outcome, needed, within_strata)
    if model in PARAMETRIC and not cross_fit:
        return fit(weights)
    if sample.is_on_cluster:
        return fit_flexible_on_a_sample(sample, outcome, weights)

    arm, values = sample.arms.codes, outcome.predictors.standardized
    rows, arrange = canonical_order(values, arm, sample.runtime, outcome.values, weights)
    if model == "auto":
        fit = partial(fit_flexible, sample, outcome, rows, arrange)
        if not cross_fit:
            return fit(weights)
    folds = deal_folds(rows, arm, cross_fit or N_FOLDS, outcome.cluster_codes)
    if not isinstance(model, str):
        return _users_own(model, sample, outcome, rows[weights[rows] > 0], folds)
    crossed = np.empty(sample.arms.members.shape)
    for fold in range(cross_fit or 0):
        part = fit(weights * (folds != fold))
        crossed[:, folds == fold] = part.means[:, folds == fold]
    return OutcomeFit(part.description, crossed, folds=folds)


def _users_own(
    model: Any, sample: Sample, outcome: Outcome, training: Ints, folds: Ints
) -> OutcomeFit:
    data = outcome.predictors.values, outcome.values, sample.given_survey
    means = np.zeros(sample.arms.members.shape)
    for arm, members in enumerate(sample.arms.members):
        if len(own := training[members[training]]):
            means[arm] = out_of_fold(model, *data, own, folds, sample.runtime)
    return OutcomeFit(f"{type(model).__name__}, out of fold", means, folds=folds)
