"""What hazard models say of each row: its chance of each event, and of staying uncensored.

The censoring-unbiased transform is a row's payoff over its chance of having been followed so
long, plus the payoff to come for the weight that censoring takes from it, or gives to it. It has
the payoff's mean if either the model of the events or that of the censoring is right.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nnmatch.estimation.survival.life_table import LifeTable, latest_times
from nnmatch.inputs.follow_up import CAUSE, CENSORED, FollowUp
from nnmatch.inputs.sample import Sample
from nnmatch.learners.canonical import canonical_order
from nnmatch.learners.gram import gram_matrix
from nnmatch.learners.hazards.baseline import Spells, cut_points, ratio
from nnmatch.learners.hazards.model import Hazard, fit_hazard
from nnmatch.learners.hazards.terms import Term, features, terms_of_treatment
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import Bools, Floats, Ints, effective_size, take_rows, whitener

_TRAINING_ROWS, _TRAINING_NUMBERS = 30_000, 3_000_000
_FEWEST_INTERVALS, _MOST_INTERVALS, _KEPT_NUMBERS = 12, 40, 80_000_000
_MOST_CORRECTING_TERMS = 30
_SCALES = 0.5, 20.0  # of an arm's censoring weights


@dataclass(frozen=True, eq=False)
class Conditional:
    """The models' chances are kept for a few intervals of time, and shared out within those."""

    cells: Ints  # per row, its place in the life table
    arm: Ints
    edges: Ints  # each interval's first slot, then the number of slots
    shares: Floats  # shape (arms, causes, times): of the interval's events
    predicted: Floats  # shape (arms, causes, intervals, rows): the chance of that event then
    imputed: Floats  # shape (causes, intervals, rows): that, for the weight that censoring moved
    inverse: Floats  # per row: 1 over its chance of being followed to its event; 0 if censored
    uncensored: Floats  # shape (intervals, rows): the chance of being followed into the interval
    projections: dict[int, Projection]  # each arm's last step, a regression of the residuals
    leverage: Floats  # in that step
    event_model: str  # in words
    censoring_model: str

    def transformed(self, payoff: Floats) -> Floats:
        observed = np.pad(payoff, ((0, 0), (1, 0), (0, 0))).take(self.cells) * self.inverse
        to_come = np.tensordot(self._by_interval(payoff), self.imputed, 2)
        return observed + np.take_along_axis(to_come, self.arm[None], 0)[0]  # type: ignore[no-any-return]

    def means(self, payoff: Floats) -> Floats:
        """Shape (arms, rows): the expected payoff."""
        pairs = zip(self._by_interval(payoff), self.predicted, strict=True)
        return np.array([np.tensordot(pay, chances, 2) for pay, chances in pairs])

    def mass(self, weights: Floats, on_means: Floats) -> Floats:
        """Shape (arms, causes, times): what multiplies a payoff in a weighted sum over the rows.

        The sum is of `transformed` and `means`, whose weights both have shape (arms, rows).
        """
        n_arms, n_causes, n_times = self.shares.shape
        observed = np.bincount(
            self.cells, weights.sum(axis=0) * self.inverse, n_arms * (1 + n_causes) * n_times
        ).reshape(n_arms, -1, n_times)
        modelled = np.array(
            [self.imputed @ weights[a] + self.predicted[a] @ on_means[a] for a in range(n_arms)]
        )
        return observed[:, 1:] + np.repeat(modelled, np.diff(self.edges), axis=2) * self.shares  # type: ignore[no-any-return]

    def _by_interval(self, payoff: Floats) -> Floats:
        return np.add.reduceat(payoff * self.shares, self.edges[:-1], axis=2)


def fit_conditional(
    sample: Sample, follow_up: FollowUp, weights: Floats, model: str | None
) -> Conditional:
    """`model` is that of the events. The design's `weights` play no part in the hazards."""
    arms, predictors, n_slots = sample.arms, follow_up.predictors, len(follow_up.times)
    slots, endings, clusters = follow_up.slots, follow_up.endings, follow_up.outcome.clusters
    order, arrange = canonical_order(
        predictors.standardized,
        arms.codes,
        sample.runtime,
        slots.astype(np.float64),
        endings.astype(np.float64),
        sample.survey,
    )
    values = arrange(predictors.standardized)
    names = np.array(predictors.encoding.labels)[predictors.varies][arrange.columns].tolist()
    per_arm = min(_TRAINING_ROWS, _TRAINING_NUMBERS // max(len(names), 1)) // len(arms)
    training = np.concatenate([order[members[order]][:per_arm] for members in arms.members])

    def hazard(kind: str | None, happened: Bools, last_share: Floats) -> Hazard:
        spells = Spells(arms.codes, slots, happened, last_share, sample.survey, len(arms), n_slots)
        return fit_hazard(
            kind, values, spells, training, clusters.codes if clusters else None, sample.runtime
        )

    is_censored = 1.0 * (endings == CENSORED)
    causes = [
        hazard(model, endings == cause, (1 + is_censored) / 2)
        for cause in range(CAUSE, follow_up.n_causes + 1)
    ]
    # The end of the study censors everyone who is left, which says nothing about who drops out.
    counts = LifeTable.of(arms, follow_up, np.ones(len(sample)))
    is_early = follow_up.times[slots] < latest_times(counts, follow_up.times)[arms.codes]
    is_dropout = is_early & (endings == CENSORED)
    depends = follow_up.roles.censoring == "auto"
    censoring = hazard("auto" if depends else None, is_dropout, is_censored)

    count = _KEPT_NUMBERS // (len(sample) * ((len(arms) + 1) * len(causes) + 1))
    count = int(np.clip(count, _FEWEST_INTERVALS, _MOST_INTERVALS))
    edges = cut_points(slots[endings != CENSORED], count, n_slots)
    inverse, uncensored = _censoring_chances(sample, follow_up, censoring, edges)
    predicted, imputed, inverse = _event_chances(
        sample, follow_up, weights, causes, edges, inverse, uncensored
    )
    steps = np.stack([np.diff(cause.baseline.before) for cause in causes], axis=1)
    totals = np.repeat(np.add.reduceat(steps, edges[:-1], axis=2), np.diff(edges), axis=2)

    projections, leverage = {}, np.zeros(len(sample))
    if model is not None:
        terms = [term for cause in causes for term in cause.terms]
        if model == "auto" and names:
            members = arms.members[:, training].astype(np.float64)
            terms = terms_of_treatment(take_rows(values, training), members) + terms
        projections = _last_steps(sample, values, terms, predicted[:, 0])
        leverage = sum((step.leverage(sample.runtime) for step in projections.values()), leverage)
    censoring_model = censoring.describe(names) if depends else "depends on the arm alone"
    return Conditional(
        counts.cells, arms.codes, edges, ratio(steps, totals), predicted, imputed, inverse,
        uncensored, projections, leverage,
        "none" if model is None else f"{model}: {causes[0].describe(names)}",
        censoring_model if is_dropout.any() else "none before the end of follow-up",
    )  # fmt: skip


def _censoring_chances(
    sample: Sample, follow_up: FollowUp, censoring: Hazard, edges: Ints
) -> tuple[Floats, Floats]:
    """`inverse` and `uncensored`. A floor, which falls as the sample grows, bounds the weights."""
    arms, n = sample.arms, len(sample)
    floor = min(5 / (np.sqrt(n) * np.log(n)), 0.05)
    own = np.maximum(np.exp(-censoring.before_own(arms.codes, follow_up.slots)), floor)
    hazards = np.array([arms.own(censoring.before(start)) for start in edges[:-1]])
    return (follow_up.endings != CENSORED) / own, np.maximum(np.exp(-hazards), floor)


def _event_chances(
    sample: Sample,
    follow_up: FollowUp,
    weights: Floats,
    causes: list[Hazard],
    edges: Ints,
    inverse: Floats,
    uncensored: Floats,
) -> tuple[Floats, Floats, Floats]:
    """`predicted`, `imputed` and the final `inverse`.

    In each interval the censoring weights are scaled so that an arm's followed rows stand for all
    who are free of events. Where some could not be followed at all, as late entrants cannot, the
    standard error then shows how few rows the curve rests on.
    """
    arms, n, slots = sample.arms, len(sample), follow_up.slots
    predicted = np.empty((len(arms), len(causes), len(edges) - 1, n))
    imputed = np.empty(predicted.shape[1:])
    event_free, so_far = np.ones((len(arms), n)), np.zeros((len(causes), len(arms), n))
    # A row's censoring weight is `carried` while it is followed, and `final` from its event on.
    # What it has lost or gained is `moved`, and lives on by the model's hazards.
    carried, final, moved = np.ones(n), np.zeros(n), np.zeros(n)
    for interval, (start, end) in enumerate(pairwise(edges.tolist())):
        moved += carried
        carried = (slots >= start) / uncensored[interval]
        scales = ratio(arms.sums(weights * moved), arms.sums(weights * carried), 1.0)
        scale = scales.clip(*_SCALES)[arms.codes]
        carried *= scale
        moved -= carried
        ending = inverse * scale * ((start <= slots) & (slots < end))
        final += ending
        carried -= ending

        before, so_far = so_far, np.array([cause.before(end) for cause in causes])
        hazards = so_far - before
        overall = hazards.sum(axis=0)
        chance = -np.expm1(-overall)
        for cause, by_cause in enumerate(hazards * ratio(chance, overall)):
            predicted[:, cause, interval] = event_free * by_cause
            imputed[cause, interval] = moved * arms.own(by_cause)
        event_free *= 1 - chance
        moved *= 1 - arms.own(chance)
    return predicted, imputed, final


def _last_steps(
    sample: Sample, values: Floats, terms: list[Term], chances: Floats
) -> dict[int, Projection]:
    """Ridge regressions on the covariates, the terms and the predicted risks at three times.

    They let every effect vary freely with time, and undo the hazard model's shrinkage. Being
    linear, they move a known weight, which is the same whatever the payoff.
    """
    terms = list(dict.fromkeys(terms))[:_MOST_CORRECTING_TERMS]
    ends = np.unique(np.ceil(np.array([0.2, 0.5, 0.85]) * chances.shape[1]).astype(int))
    risks = [4 * in_arm[:end].sum(axis=0) for in_arm in chances for end in ends]
    basis = np.vstack([np.ones(len(sample)), values.T, features(values, terms), *risks]).T
    penalty = np.diag(np.append(0, np.full(basis.shape[1] - 1, 1 + basis.shape[1] / 10)))
    steps = {}
    for arm, members in enumerate(sample.arms.members):
        weights = sample.survey * members
        weights *= effective_size(weights) / weights.sum()
        gram = gram_matrix(basis, weights, sample.runtime) + penalty
        steps[arm] = Projection(basis, weights, whitener(gram))
    return steps
