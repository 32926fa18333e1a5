"""The matches between two arms, and the sums that run along them."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nnmatch.neighbors.balls import Balls, find_balls
from nnmatch.neighbors.points import Points
from nnmatch.support.arrays import Bools, Floats, Ints, blocks
from nnmatch.support.runtime import Runtime


@dataclass(frozen=True, eq=False)
class Side:
    """One direction: every unit of the other arm asks for matches among this arm's donors."""

    donors: Ints
    askers: Ints
    balls: Balls
    mass: Floats  # per asker: its matches' total survey weight


@dataclass(frozen=True, eq=False)
class Matches:
    points: Points
    arms: tuple[Points, Points]
    treated: Bools
    survey: Floats | None
    n_matches: int
    metric: str
    sides: dict[int, Side]  # by donor arm
    runtime: Runtime
    _within: dict[Hashable, Balls] = field(default_factory=dict, init=False)

    @classmethod
    def find(
        cls,
        points: Points,
        treated: Bools,
        survey: Floats | None,
        donor_arms: tuple[int, ...],
        n_matches: int,
        metric: str,
        runtime: Runtime,
        limit: Floats | None = None,
    ) -> "Matches":
        sides, arms = {}, (points[~treated], points[treated])
        for arm in donor_arms:
            donors, askers = np.flatnonzero(treated == arm), np.flatnonzero(treated != arm)
            reach = np.inf if limit is None else limit[askers]
            balls = find_balls(arms[arm], arms[1 - arm], n_matches, runtime, reach, revisited=True)
            mass = balls.size if survey is None else balls.gather(survey[None, donors])[0]
            sides[arm] = Side(donors, askers, balls, np.where(balls.size > 0, mass, np.inf))
        return cls(points, arms, treated, survey, n_matches, metric, sides, runtime)

    def matched(self) -> Bools:
        """The units that asked for matches and found some."""
        found = np.zeros(len(self.treated), bool)
        for side in self.sides.values():
            found[side.askers] = side.balls.size > 0
        return found

    @cached_property
    def received(self) -> Floats:
        """K: the weight that each donor receives."""
        return self._shares(1)

    @cached_property
    def received_squares(self) -> Floats:
        """K': the sum of the squares of the shares that each donor receives."""
        return self._shares(2)

    def _shares(self, power: int) -> Floats:
        uses = np.zeros(len(self.treated))
        for side in self.sides.values():
            if self.survey is not None:
                shares = (self.survey[side.askers] / side.mass) ** power
                uses[side.donors] = (
                    side.balls.scatter(shares[None])[0] * self.survey[side.donors] ** power
                )
            elif power == 1 or (side.mass == self.n_matches).all():
                uses[side.donors] = side.balls.uses / self.n_matches ** (power - 1)
            else:
                uses[side.donors] = side.balls.scatter(side.mass[None] ** -power)[0]
        return uses

    def times_used(self, side: Side) -> Floats:
        """Per donor: the units that it is a match of."""
        if (side.balls.size == self.n_matches).all():  # which spares a search
            return np.rint(side.balls.uses * self.n_matches)
        return side.balls.scatter(np.ones((1, len(side.askers))))[0]  # type: ignore[no-any-return]

    def mean_of_matches(self, values: Floats) -> Floats:
        """For each row of values, and each unit: the mean over the unit's matches, or 0."""
        means = np.zeros_like(values)
        weighted = values if self.survey is None else values * self.survey
        for side in self.sides.values():
            means[:, side.askers] = side.balls.gather(weighted[:, side.donors]) / side.mass
        return means

    def mean_nearby(
        self, values: Floats, arm: int, neighbors: int, among: Bools | None = None
    ) -> tuple[Floats, Floats]:
        """For an arm's units, or some: means over each and its nearest others, and their number."""
        own, members = self.arms[arm], np.flatnonzero(self.treated == arm)
        key = arm, neighbors, None if among is None else among.tobytes()
        if key not in self._within:
            asking = own if among is None else own[among]
            self._within[key] = find_balls(own, asking, neighbors + 1, self.runtime)
        balls = self._within[key]
        return balls.gather(values[:, members]) / balls.size, balls.size

    def cross_fitted_uses(self, folds: Ints) -> Floats:
        """K for each unit as a new point, against the matches among the units outside its fold."""
        uses = np.zeros(len(self.treated))
        for side in self.sides.values():
            for fold in np.unique(folds[side.donors]):
                inside = folds[side.donors] == fold
                pool, askers = side.donors[~inside], side.askers[folds[side.askers] != fold]
                pools = np.bincount(
                    self.points.strata[pool], minlength=self.points.strata.max() + 1
                )
                if not len(askers) or pools[self.points.strata[askers]].min() < self.n_matches:
                    raise ValueError(
                        f"With cross_fit, a fold leaves fewer than n_matches={self.n_matches} "
                        "units in an arm or stratum; use fewer matches, more folds, "
                        "or no cross_fit."
                    )
                balls = find_balls(
                    self.points[pool], self.points[askers], self.n_matches, self.runtime
                )
                held_out = side.donors[inside]
                uses[held_out] = balls.scatter(1 / balls.size[None], self.points[held_out])[0]
        return uses

    def pairs(self) -> tuple[Ints, Ints, Floats, Floats]:
        """Unit, match, distance, and the match's share of the unit; by unit, nearest first."""
        counts = np.zeros(len(self.treated), np.int64)
        for side in self.sides.values():
            counts[side.askers] = side.balls.size
        ends = np.append(0, np.cumsum(counts))
        unit, match = np.repeat(np.arange(len(counts)), counts), np.empty(ends[-1], np.int64)
        mass, (distance, share) = np.ones(len(counts)), np.empty((2, ends[-1]))
        for side in self.sides.values():
            asker, donor = side.balls.pairs()
            shift = ends[side.askers] - np.append(0, np.cumsum(counts[side.askers][:-1]))
            match[np.arange(len(asker)) + shift[asker]] = side.donors[donor]
            mass[side.askers] = side.mass

        def measure_and_sort(units: slice) -> None:
            span = slice(ends[units.start], ends[units.stop])
            gaps = self.points.coordinates.take(match[span], axis=0)
            gaps -= self.points.coordinates.take(unit[span], axis=0)
            lengths = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
            order = _nearest_first(unit[span], lengths, match[span])
            match[span], distance[span] = match[span][order], lengths[order]
            share[span] = (1.0 if self.survey is None else self.survey[match[span]]) / mass[
                unit[span]
            ]

        width = self.points.coordinates.shape[1] * (1 + ends[-1] // len(counts))
        self.runtime.map(measure_and_sort, blocks(len(counts), width // 2 + 1), ends[-1])
        return unit, match, distance, share


def _nearest_first(unit: Ints, distance: Floats, match: Ints) -> Ints:
    """The order by unit, distance and match. NumPy's `lexsort` takes ten times as long."""
    order, n = np.argsort(distance), len(distance)
    if not (rises := np.diff(distance[order], prepend=-1) > 0).all():
        order = order[np.argsort(np.cumsum(rises) * (match.max() + 1) + match[order])]
    return order[np.sort(unit[order] * n + np.arange(n)) % max(n, 1)]  # type: ignore[no-any-return]
