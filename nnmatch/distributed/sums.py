"""An effect's means, variance and balance, as sums that each cell adds to."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nnmatch.diagnostics.balance import ArmMoments
from nnmatch.distributed import steps
from nnmatch.distributed.cluster import Parts
from nnmatch.distributed.outcome import Regression
from nnmatch.distributed.placement import Placement
from nnmatch.distributed.profile import Profile
from nnmatch.distributed.records import ARM, COUNT, MEAN, SQUARES, VALUES, in_arms, spans
from nnmatch.estimation.conclusion import ArmTotals
from nnmatch.estimation.variance import (
    IMPLIED,
    LOCAL,
    PAPER,
    Covariance,
    Pieces,
    imputed_outcomes,
    reuse_exposure,
    variance_from_moments,
)
from nnmatch.support.arrays import Floats

Sums = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Scoring:
    """Per cell, the methods take its records, the flexible model's means there, and its tally."""

    regression: Regression
    donor_arms: tuple[int, ...]
    n_target: int
    variance: str  # PAPER, IMPLIED or LOCAL
    origin: Floats  # of the covariates, for the balance

    def weights(self, table: Floats, tally: Floats) -> Floats:
        """1 + K/M, or K/M outside the target."""
        return self._is_target(table) + tally[steps.USES]  # type: ignore[no-any-return]

    def carried(self, table: Floats, start: Floats) -> Floats:
        """Each record's total of the residuals that local variances use, and of their squares."""
        residual, factor = self.regression.predict(table, start)[1], self.regression.restored(table)
        centred = factor * residual - self._levels[table[ARM].astype(np.int64)]
        squares = table[COUNT] * centred**2 + factor**2 * table[SQUARES]
        return np.array([table[COUNT] * centred, squares])

    def first_sums(self, table: Floats, start: Floats, tally: Floats) -> Sums:
        count, target = table[COUNT], self._is_target(table) / self.n_target
        own = in_arms(table) * self.weights(table, tally) / self.n_target
        predictions, residual = self.regression.predict(table, start)
        return {
            "means": (target * predictions + own * residual) @ count,
            "plain_means": own @ (count * table[MEAN]),
            "shortfall": self.regression.shortfall(table, count * (target - own)),
            "used": (own > 0) @ count,
            "events": (own > 0) @ (count * table[MEAN]),
            "most_matches": tally[steps.SIZE].max(initial=0),
        }

    def second_sums(self, first: Sums, table: Floats, start: Floats, tally: Floats) -> Sums:
        count, target = table[COUNT], self._is_target(table) / self.n_target
        in_arm, weights = in_arms(table), self.weights(table, tally) / self.n_target
        implied = weights + self.regression.moved(table, first["shortfall"])
        predictions, residual = self.regression.predict(table, start)
        predictions -= first["means"][:, None]
        squared = implied**2
        sums = {"pieces": np.array([in_arm @ (count * power) for power in (squared, squared**2)])}
        factor = 1.0 if self.variance == PAPER else self.regression.restored(table)
        # `on_own` is the weight that a row's own outcome has in its term.
        if self.variance == LOCAL:
            centred = factor * residual - self._levels[table[ARM].astype(np.int64)]
            predictions += self._levels[:, None]
            imputed = imputed_outcomes(predictions, in_arm, centred, tally[steps.MATCHED_MEAN])
            terms, on_own = target * imputed, target * factor
            squares = tally[steps.USES_SQUARED] / self.n_target**2
            sums["noise"] = _noise(
                table, tally, np.array([reuse_exposure(implied, target, squares), squared])
            )
        else:
            on_own = factor * (weights if self.variance == PAPER else implied)
            terms = target * predictions + on_own * in_arm * residual
        within = np.diag(in_arm @ (on_own**2 * table[SQUARES]))
        stages = np.array([np.ones(len(count)), weights, implied])
        return (
            sums | {"products": (terms * count) @ terms.T + within} | self._balance(table, stages)
        )

    def _balance(self, table: Floats, stages: Floats) -> Sums:
        """By stage and arm: the weights, their squares, and the covariates' weighted powers."""
        by_arm = []
        for rows in spans(table):
            weights = stages[:, rows] * table[COUNT, rows]
            offsets = table[VALUES, rows].T - self.origin
            totals = weights.sum(axis=1), np.vecdot(weights, stages[:, rows]), weights @ offsets
            by_arm.append((*totals, weights @ np.square(offsets, out=offsets)))
        names = "weight", "weight_squares", "covariate", "covariate_squares"
        return {name: np.stack(both, axis=1) for name, *both in zip(names, *by_arm, strict=True)}

    def _is_target(self, table: Floats) -> Floats:
        return np.isin(1 - table[ARM], self.donor_arms).astype(np.float64)

    @property
    def _levels(self) -> Floats:
        """Near each arm's mean residual. They cancel, but keep the squares from losing digits."""
        regression = self.regression
        return np.array([arm.level * (not regression.is_fitted) for arm in regression.arms])


def add_up(placement: Placement, scoring: Scoring, starts: Parts, tallies: Parts) -> Sums:
    inputs, reduce = (placement.tables, starts, tallies), placement.cluster.reduce
    first: Sums = reduce(scoring.first_sums, *inputs, merge=_merge)
    second: Sums = reduce(partial(scoring.second_sums, first), *inputs, merge=_merge)
    return first | second


def covariance_of(sums: Sums, scoring: Scoring) -> Covariance:
    if scoring.variance == PAPER:
        return Covariance(sums["products"], PAPER)
    pieces = Pieces(sums["pieces"][0], np.diag(sums["pieces"][1]))
    if scoring.variance == IMPLIED:
        return Covariance(sums["products"], IMPLIED, pieces)
    noise = np.zeros((2, 2))  # what is yet to be counted, and all of it; by arm
    for arm in scoring.donor_arms:
        exposed, alone, (variances, known), (squares, rows) = sums["noise"][:, arm].reshape(4, 2)
        # A unit alone in its stratum gets the others' mean variance.
        noise[:, arm] = exposed + alone * (variances / known if known else squares / rows)
    return Covariance(sums["products"] + np.diag(noise[0]), LOCAL, pieces, noise[1])


def totals_of(sums: Sums, profile: Profile) -> ArmTotals:
    events = sums["events"] if np.isin(profile.distinct[-1], (0, 1)).all() else None
    used = sums["used"].astype(np.int64)
    return ArmTotals(used, _effective_sizes(sums)[1], sums["plain_means"], events)


def moments_of(sums: Sums, profile: Profile, labels: list[str], corrected: bool) -> ArmMoments:
    span, stages = (profile.high - profile.low)[:-2], slice(2 + corrected)
    unit, totals = np.where(span > 0, span, np.inf), sums["weight"][stages, :, None]
    return ArmMoments(
        labels,
        profile.mean[:-2],
        span,
        np.array([len(values) <= 2 for values in profile.distinct[:-2]], bool),
        sums["covariate"][stages] / totals / unit,
        sums["covariate_squares"][stages] / totals / unit**2,
        _effective_sizes(sums)[stages],
    )


def _effective_sizes(sums: Sums) -> Floats:
    return sums["weight"] ** 2 / sums["weight_squares"]


def _noise(table: Floats, tally: Floats, exposures: Floats) -> Floats:
    size, square = tally[steps.NEAR_SIZE], tally[steps.NEAR_SQUARE]
    known = size >= 2
    variance = variance_from_moments(tally[steps.NEAR_MEAN], square, size) * known
    parts = [exposures * variance, exposures * ~known, variance, known, square, np.ones(len(size))]
    return np.vstack(parts) @ (in_arms(table) * table[COUNT]).T  # type: ignore[no-any-return]


def _merge(first: Sums, second: Sums) -> Sums:
    return {
        name: (np.maximum if name == "most_matches" else np.add)(first[name], second[name])
        for name in first
    }
