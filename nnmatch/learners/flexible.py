"""Fitting the default outcome model to a study's arms, in memory or on a cluster."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.canonical import Arrangement, canonical_order
from nnmatch.learners.outcome_fit import OutcomeFit
from nnmatch.learners.parametric import fit_least_squares
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.blocks import gathered, per_row, stored
from nnmatch.support.notes import Note
lazy from nnmatch.learners.auto.debiasing import fit_debiased
lazy from nnmatch.learners.auto.model import learn_outcome

# On a cluster the default model learns from this many rows of each arm, or this many numbers.
_TRAINING_ROWS, _TRAINING_NUMBERS, _FEWEST_TRAINING_ROWS = 25_000, 2_500_000, 5000


def fit_flexible(
    sample: Sample, outcome: Outcome, rows: Ints, arrange: Arrangement, weights: Floats
) -> OutcomeFit:
    """The default model knows two arms. With more, it sets each in turn against the rest."""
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


def fit_flexible_on_a_sample(sample: Sample, outcome: Outcome, weights: Floats) -> OutcomeFit:
    """For a cluster: the default model on some rows, then least squares on all its residuals."""
    width, values = max(len(outcome.predictors.spread), 1), outcome.predictors.standardized
    drawn = sample.drawn(np.clip(_TRAINING_NUMBERS // width, _FEWEST_TRAINING_ROWS, _TRAINING_ROWS))
    assert drawn is not None
    x, arm, y, survey, tickets = gathered(
        drawn, values.T, sample.arms.codes, outcome.values, weights, sample.lottery
    )
    x = np.asfortranarray(x.T)
    rows, arrange = canonical_order(x, arm, sample.runtime, y)
    clusters = (
        None if outcome.clusters is None else gathered(drawn, outcome.clusters.codes)[0][rows]
    )
    models = [
        learn_outcome(
            arrange(x[rows]),
            1 * (arm[rows] == one),
            y[rows],
            survey[rows],
            sample.runtime,
            clusters,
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
    fit = fit_least_squares("linear", sample, left, (), False, weights)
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
