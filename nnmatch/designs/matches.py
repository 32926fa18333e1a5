"""The matches into each arm, and the sums that run along them."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nnmatch.assignment.units import Units
from nnmatch.assignment.within import BallsWithin
from nnmatch.inputs.sample import Sample
from nnmatch.neighbors.balls import Balls, find_balls
from nnmatch.neighbors.metric import Metric
from nnmatch.neighbors.points import Points
from nnmatch.support.arrays import Bools, Floats, Ints, blocks
from nnmatch.support.spelling import option, setting

MAX_PAIRS = 50_000_000  # in a list


@dataclass(frozen=True, eq=False)
class Side:
    """The matches into one arm, of the target's units in all the others."""

    donors: Ints
    askers: Ints
    balls: Balls
    mass: Floats  # per asker: its matches' total survey weight


class Neighbourhoods(NamedTuple):
    """Per row: over itself and its nearest others in its arm. The size is 0 if not searched."""

    size: Floats
    mean: Floats
    mean_square: Floats


@dataclass(frozen=True, eq=False)
class Matches:
    sample: Sample
    points: Points
    pools: tuple[Points, ...]  # each arm's points, which keep their tree for later searches
    n_matches: int
    sides: dict[int, Side]  # by donor arm
    _within: dict[Hashable, Balls] = field(default_factory=dict, init=False)

    @classmethod
    def by_metric(
        cls,
        sample: Sample,
        metric: Metric,
        donor_arms: tuple[int, ...],
        asking: Bools,
        n_matches: int,
        limit: Floats | None = None,
    ) -> Matches:
        points = metric.points(sample.covariates.values, sample.strata.codes, sample.runtime)
        return cls.find(sample, points, donor_arms, asking, n_matches, limit)

    @classmethod
    def find(
        cls,
        sample: Sample,
        points: Points,
        donor_arms: tuple[int, ...],
        asking: Bools,
        n_matches: int,
        limit: Floats | Units | None = None,
    ) -> Matches:
        """Match the `asking` rows into each donor arm but their own.

        `limit` is the farthest that each row may reach, or units with calipers per variable.
        """
        members, survey = sample.arms.members, sample.given_survey
        pools, sides = tuple(points[rows] for rows in members), {}
        for arm in donor_arms:
            is_asker = asking & ~members[arm]
            donors, askers = np.flatnonzero(members[arm]), np.flatnonzero(is_asker)
            whole_arms = [pools[a] for a, rows in enumerate(members) if (rows == is_asker).all()]
            queries = whole_arms[0] if whole_arms else points[askers]
            balls: Balls
            if isinstance(limit, Units):
                balls = BallsWithin(limit, points.slack, donors, askers, n_matches)
            else:
                reach = np.inf if limit is None else limit[askers]
                balls = find_balls(
                    pools[arm], queries, n_matches, sample.runtime, reach, revisited=True
                )
            mass = balls.size if survey is None else balls.gather(survey[None, donors])[0]
            sides[arm] = Side(donors, askers, balls, np.where(balls.size > 0, mass, np.inf))
        return cls(sample, points, pools, n_matches, sides)

    @property
    def most_matches(self) -> int:
        return int(max(side.balls.size.max() for side in self.sides.values()))

    @property
    def n_pairs(self) -> int:
        return int(sum(side.balls.size.sum() for side in self.sides.values()))

    def unmatched(self) -> Bools:
        """The units that found no match in an arm where they asked for one."""
        lacking = np.zeros(len(self.points), bool)
        for side in self.sides.values():
            lacking[side.askers[side.balls.size == 0]] = True
        return lacking

    @cached_property
    def received(self) -> Floats:
        """K: the weight that each donor receives."""
        return self._shares(1)

    @cached_property
    def received_squares(self) -> Floats:
        """K': the sum of the squares of the shares that each donor receives."""
        return self._shares(2)

    def _shares(self, power: int) -> Floats:
        uses, survey = np.zeros(len(self.points)), self.sample.given_survey
        for side in self.sides.values():
            if survey is not None:
                shares = (survey[side.askers] / side.mass) ** power
                uses[side.donors] = (
                    side.balls.scatter(shares[None])[0] * survey[side.donors] ** power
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
        """Shape (arms, rows): the mean value of each unit's matches in each arm, or 0."""
        return self.means_of_matches(values[None])[0]  # type: ignore[no-any-return]

    def means_of_matches(self, values: Floats) -> Floats:
        """For several quantities at once, which are the first axis."""
        means = np.zeros((len(values), *self.sample.arms.members.shape))
        survey = self.sample.given_survey
        weighted = values if survey is None else values * survey
        for arm, side in self.sides.items():
            means[:, arm, side.askers] = side.balls.gather(weighted[:, side.donors]) / side.mass
        return means

    def neighbourhoods(self, values: Floats, neighbors: int, wanted: Bools) -> Neighbourhoods:
        """At the `wanted` rows, and perhaps at others."""
        found, powers = np.zeros((3, len(values))), np.array([values, values**2])
        for arm, members in enumerate(self.sample.arms.members):
            if not (among := wanted[members]).any():
                continue
            # A unit alone in its stratum borrows the variance of all the others.
            takes_all = among.all() or 1 in self.sample.stratum_counts[:, arm]
            means, size = self.means_nearby(powers, arm, neighbors, None if takes_all else among)
            found[:, members if takes_all else members & wanted] = size, *means
        return Neighbourhoods(*found)

    def means_nearby(
        self, values: Floats, arm: int, neighbors: int, among: Bools | None = None
    ) -> tuple[Floats, Floats]:
        """For an arm's units, or some: means over each and its nearest others, and their number."""
        own, members = self.pools[arm], np.flatnonzero(self.sample.arms.members[arm])
        key = arm, neighbors, None if among is None else among.tobytes()
        if key not in self._within:
            asking = own if among is None else own[among]
            self._within[key] = find_balls(own, asking, neighbors + 1, self.sample.runtime)
        balls = self._within[key]
        return balls.gather(values[:, members]) / balls.size, balls.size

    def cross_fitted_uses(self, folds: Ints) -> Floats:
        """K for each unit as a new point, against the matches among the units outside its fold."""
        uses, points = np.zeros(len(self.points)), self.points
        for side in self.sides.values():
            for fold in np.unique(folds[side.donors]):
                inside = folds[side.donors] == fold
                pool, askers = side.donors[~inside], side.askers[folds[side.askers] != fold]
                has_donors = np.isin(points.strata[askers], points.strata[pool]).all()
                if not len(askers) or len(pool) < self.n_matches or not has_donors:
                    raise ValueError(
                        f"With {option('cross_fit')}, a fold leaves fewer than "
                        f"{setting('n_matches', self.n_matches)} units in an arm, or none in a "
                        "stratum; use fewer matches, more folds, or no cross-fitting."
                    )
                balls = find_balls(
                    points[pool], points[askers], self.n_matches, self.sample.runtime
                )
                held_out = side.donors[inside]
                uses[held_out] = balls.scatter(1 / balls.size[None], points[held_out])[0]
        return uses

    def pairs(self) -> tuple[Ints, Ints, Floats, Floats]:
        """Unit, match, distance, and the match's share of the unit; by unit, nearest first."""
        counts, survey = np.zeros(len(self.points), np.int64), self.sample.given_survey
        for side in self.sides.values():
            counts[side.askers] += side.balls.size.astype(np.int64)
        ends = np.append(0, np.cumsum(counts))
        unit, match = np.repeat(np.arange(len(counts)), counts), np.empty(ends[-1], np.int64)
        distance, share = np.empty((2, ends[-1]))
        mass, free = np.ones(self.sample.arms.members.shape), ends[:-1].copy()
        for arm, side in self.sides.items():
            asker, donor = side.balls.pairs()
            sizes = side.balls.size.astype(np.int64)
            shift = free[side.askers] - (np.cumsum(sizes) - sizes)
            match[np.arange(len(asker)) + shift[asker]] = side.donors[donor]
            mass[arm, side.askers] = side.mass
            free[side.askers] += sizes

        def measure_and_sort(units: slice) -> None:
            span = slice(ends[units.start], ends[units.stop])
            gaps = self.points.coordinates.take(match[span], axis=0)
            gaps -= self.points.coordinates.take(unit[span], axis=0)
            lengths = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
            order = _nearest_first(unit[span], lengths, match[span])
            match[span], distance[span] = match[span][order], lengths[order]
            own = 1.0 if survey is None else survey[match[span]]
            donor_arm = self.sample.arms.codes.take(match[span])
            share[span] = own / mass.take(donor_arm * len(counts) + unit[span])

        width = self.points.coordinates.shape[1] * (1 + ends[-1] // len(counts))
        self.sample.runtime.map(measure_and_sort, blocks(len(counts), width // 2 + 1), ends[-1])
        return unit, match, distance, share


def _nearest_first(unit: Ints, distance: Floats, match: Ints) -> Ints:
    """The order by unit, distance and match. NumPy's `lexsort` takes ten times as long."""
    order, n = np.argsort(distance), len(distance)
    if not (rises := np.diff(distance[order], prepend=-1) > 0).all():
        order = order[np.argsort(np.cumsum(rises) * (match.max() + 1) + match[order])]
    return order[np.sort(unit[order] * n + np.arange(n)) % max(n, 1)]  # type: ignore[no-any-return]
