"""Outcome models: each arm's mean at every row."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.canonical import Arrangement, canonical_order
from nnmatch.learners.fixed_effects import FixedEffects
from nnmatch.learners.folds import N_FOLDS, deal_folds
from nnmatch.learners.least_squares import Projection, polynomial
from nnmatch.learners.strata import has_unseen_strata, stratum_levels, stratum_means, within_strata
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.blocks import gathered, group_sums, per_row, stacked, stored, weighted_mean
from nnmatch.support.notes import Note, Notes
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import option, setting

PARAMETRIC = ("linear", "quadratic", "matched-linear")
MODELS = ("auto", *PARAMETRIC)
# On a cluster the default model learns from this many rows of each arm, or this many numbers.
_TRAINING_ROWS, _TRAINING_NUMBERS, _FEWEST_TRAINING_ROWS = 25_000, 2_500_000, 5000


@dataclass(frozen=True, eq=False)
class OutcomeFit:
    description: str
    means: Floats  # shape (arms, rows)
    projections: dict[int, Projection] = field(default_factory=dict)  # each arm's last, linear step
    folds: Ints | None = None  # those of the cross-fitted estimator
    held_out: Floats | None = None  # residuals before the last step, if they are out of sample
    notes: Notes = ()
    fixed_effects: FixedEffects | None = None  # a linear step that the arms share
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def restored(self, residuals: Floats, arms: tuple[int, ...], runtime: Runtime) -> Floats:
        """Least-squares residuals with their variance restored; 0 where a row fits itself."""
        for arm in arms:
            if arm in self.projections:
                leverage = self.projections[arm].leverage(runtime)
                residuals = residuals * per_row(_restoring_factor, leverage)
        return residuals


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
        values = (outcome.values - levels) * outcome.observed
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
    fit = partial(_least_squares, model, sample, outcome, needed, within_strata)
    if model in PARAMETRIC and not cross_fit:
        return fit(weights)
    if sample.is_on_cluster:
        return _flexible_on_a_sample(sample, outcome, weights)

    arm, values = sample.arms.codes, outcome.predictors.standardized
    rows, arrange = canonical_order(values, arm, sample.runtime, outcome.values, weights)
    if model == "auto":
        fit = partial(_flexible, sample, outcome, rows, arrange)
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
    from nnmatch.learners.user_model import out_of_fold  # scikit-learn is slow to import

    data = outcome.predictors.values, outcome.values, sample.given_survey
    means = np.zeros(sample.arms.members.shape)
    for arm, members in enumerate(sample.arms.members):
        if len(own := training[members[training]]):
            means[arm] = out_of_fold(model, *data, own, folds, sample.runtime)
    return OutcomeFit(f"{type(model).__name__}, out of fold", means, folds=folds)


def _flexible(
    sample: Sample, outcome: Outcome, rows: Ints, arrange: Arrangement, weights: Floats
) -> OutcomeFit:
    """The default model knows two arms. With more, it sets each in turn against the rest."""
    from nnmatch.learners.auto.debiasing import fit_debiased  # SciPy's splines are slow to import

    values = arrange(outcome.predictors.standardized)
    labels = _labels(outcome.predictors, arrange)

    def against_the_rest(arm: int) -> OutcomeFit:
        learned, means, steps, held_out = fit_debiased(
            values, sample.arms.members[arm].astype(np.int64), outcome.values, weights, rows,
            outcome.cluster_codes, sample.runtime,
        )  # fmt: skip
        projections = {side: step for side, step in enumerate(steps) if step is not None}
        return OutcomeFit(learned.describe(labels), means, projections, held_out=held_out)

    if len(sample.arms) == 2:
        return against_the_rest(1)
    fits = [against_the_rest(arm) for arm in range(len(sample.arms))]
    return OutcomeFit(
        _longest([fit.description for fit in fits]),
        np.array([fit.means[1] for fit in fits]),
        {arm: fit.projections[1] for arm, fit in enumerate(fits) if 1 in fit.projections},
        held_out=sample.arms.own(np.array([fit.held_out for fit in fits])),
    )


def _flexible_on_a_sample(sample: Sample, outcome: Outcome, weights: Floats) -> OutcomeFit:
    """For a cluster: the default model on some rows, then least squares on all its residuals."""
    from nnmatch.learners.auto.model import learn_outcome

    width, values = max(len(outcome.predictors.spread), 1), outcome.predictors.standardized
    drawn = sample.drawn(np.clip(_TRAINING_NUMBERS // width, _FEWEST_TRAINING_ROWS, _TRAINING_ROWS))
    assert drawn is not None
    x, arm, y, survey, tickets = gathered(
        drawn, values.T, sample.arms.codes, outcome.values, weights, sample.lottery
    )
    x = np.asfortranarray(x.T)
    rows, arrange = canonical_order(x, arm, sample.runtime, y)
    models = [
        learn_outcome(
            arrange(x[rows]), 1 * (arm[rows] == one), y[rows], survey[rows], sample.runtime
        )
        for one in ([1] if len(sample.arms) == 2 else range(len(sample.arms)))
    ]
    by_ticket = np.argsort(tickets[rows])

    def by_arm(sides: list[Floats]) -> Floats:
        return sides[0] if len(sides) == 1 else np.array([both[1] for both in sides])

    def predict(values: Floats, lottery: Floats, drawn: Any) -> Floats:
        """A row that the model learned from gets its held-out means; its ticket finds them."""
        means = by_arm([model.predict(arrange(values)) for model in models])
        seen = by_ticket[tickets[rows].searchsorted(lottery[drawn], sorter=by_ticket)]
        means[:, drawn] = by_arm([model.held_out[:, seen] for model in models])
        return means

    start = stored(per_row(predict, values, sample.lottery, drawn))
    left = replace(outcome, values=outcome.values - sample.arms.own(start))
    fit = _least_squares("linear", sample, left, (), False, weights)
    labels = _labels(outcome.predictors, arrange)
    text = (
        f"On a cluster the default outcome model is fitted on a bounded sample, here {len(y):,} of "
        f"{len(sample):,} rows, then corrected by least squares on all rows. It can differ from "
        "the one chosen in memory."
    )
    residuals = left.values - sample.arms.own(fit.means)
    return replace(
        fit,
        description=_longest([model.describe(labels) for model in models]),
        means=start + fit.means,
        held_out=stored(fit.restored(residuals, tuple(fit.projections), sample.runtime)),
        notes=(Note("sampled model", text),),
    )


def _labels(predictors: Covariates, arrange: Arrangement) -> list[str]:
    return np.array(predictors.encoding.labels)[predictors.varies][arrange.columns].tolist()  # type: ignore[no-any-return]


def _longest(descriptions: list[str]) -> str:
    """Of the arms' models, the one that found most."""
    return max(descriptions, key=len)


def _least_squares(
    model: str,
    sample: Sample,
    outcome: Outcome,
    needed: tuple[int, ...],
    within_strata: bool,
    weights: Floats,
) -> OutcomeFit:
    if model == "quadratic":
        basis = per_row(polynomial, outcome.predictors.standardized, 2)
    else:
        basis = outcome.predictors.regressors if within_strata else outcome.predictors.basis
    n_rows = sample.arms.count(weights > 0).by_arm
    means, projections = [], {}
    for arm in range(len(sample.arms)):
        own = weights * sample.arms.members[arm]
        if not n_rows[arm]:
            means.append(own)
            continue
        columns, y, level = basis, outcome.values, weighted_mean(own, outcome.values)
        if within_strata and _has_rows_per_stratum(sample, own):
            columns = per_row(_centred, basis, stratum_means(basis.T, sample.strata, own))
            level = stratum_means(y, sample.strata, own)
        elif within_strata:
            # An arm's own levels would fit its rows exactly, so the arms share them. They cancel
            # between matches, and need only be kept out of the slopes.
            y = y - stratum_levels(sample, outcome)
            level = weighted_mean(own, y)

        projection = Projection.onto(columns, own, sample.runtime)
        if n_rows[arm] <= projection.root.shape[1]:
            if arm in needed:
                raise ValueError(
                    f"{setting('outcome_model', model)} has {len(projection.root)} terms, too many "
                    f"for the {n_rows[arm]} {sample.arms.units(arm, 'rows')} it is fitted on; use "
                    f"{setting('outcome_model', 'auto')}, or adjust for fewer columns."
                )
            intercept = outcome.predictors.plain.regressors[:, :1]
            projection = Projection.onto(intercept, own, sample.runtime)
        projections[arm] = projection
        means.append(level + projection.predict(y - level))
    return OutcomeFit(model, stored(stacked(means)), projections)


def _restoring_factor(leverage: Floats) -> Floats:
    free = 1 - leverage
    return np.where(free > 1e-8, 1 / np.sqrt(np.maximum(free, 1e-8)), 0.0)


def _has_rows_per_stratum(sample: Sample, weights: Floats) -> bool:
    counts = group_sums(sample.strata.codes, weights > 0, sample.strata.count)
    return bool(counts.sum() >= 3 * np.count_nonzero(counts))


def _centred(basis: Floats, means: Floats) -> Floats:
    """All columns but the intercept."""
    centred = basis.T - means
    centred[0] = 1
    return centred.T
