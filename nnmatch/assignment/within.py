"""Nearest matches with replacement, among the partners that calipers per variable allow."""

import numpy as np
from scipy.sparse import csr_array

from nnmatch.assignment.pool import ALL, Found, Pool, build_pools, cheapest, room_for
from nnmatch.assignment.units import Units
from nnmatch.neighbors.points import TIE_GROWTH, Points
from nnmatch.support.arrays import Bools, Floats, Ints, expand_ranges
from nnmatch.support.compiler import announce_compilation, kernel


class BallsWithin:
    """The `Balls` of `nnmatch.neighbors.balls`, as a table of pairs of distinct points."""

    def __init__(
        self, units: Units, slack: Floats, donors: Ints, askers: Ints, n_matches: int
    ) -> None:
        announce_compilation(_list_matches)
        asking, self._pool = build_pools(units, askers, donors)
        self._at, n, m = asking.point_of, len(asking.points), len(self._pool.points)
        tolerance, radius, ends = np.zeros(n), np.empty(n), np.zeros(n + 1, np.int64)
        np.maximum.at(tolerance, self._at, slack[askers])
        found, listed, done = room_for(m + n_matches), np.empty(n * n_matches, np.int64), 0
        while True:
            done = _list_matches(
                asking, self._pool, n_matches, tolerance, found, done, radius, ends, listed
            )
            if done == n:
                break
            listed = np.append(listed, np.empty_like(listed))  # ties need more room
        self._table = csr_array((np.ones(ends[-1]), listed[: ends[-1]], ends), shape=(n, m))
        self.radius: Floats = radius[self._at]
        self.size: Floats = self.gather(np.ones((1, len(donors))))[0]
        self.uses: Floats = self.scatter(1 / np.maximum(self.size, 1)[None])[0]

    def scatter(self, values: Floats, onto: Points | None = None) -> Floats:
        assert onto is None  # new points have no gauges
        by_point = np.array([np.bincount(self._at, row) for row in values])
        return (by_point @ self._table)[:, self._pool.point_of]  # type: ignore[no-any-return]

    def gather(self, values: Floats) -> Floats:
        by_point = np.array([np.bincount(self._pool.point_of, row) for row in values])
        return (by_point @ self._table.T)[:, self._at]  # type: ignore[no-any-return]

    def held_by(self, group: Ints) -> Bools:
        return self.scatter(1.0 * (np.arange(group.max() + 1)[:, None] == group)) > 0

    def pairs(self) -> tuple[Ints, Ints]:
        ends, starts = self._table.indptr, self._pool.starts
        query, entry = expand_ranges(ends[self._at], np.diff(ends)[self._at])
        points = self._table.indices[entry]
        pair, row = expand_ranges(starts[points], np.diff(starts)[points])
        return query[pair], self._pool.rows[row]


@kernel
def _list_matches(
    asking: Pool, pool: Pool, n_matches: int, tolerance: Floats, found: Found, first: int,
    radius: Floats, ends: Ints, listed: Ints,
) -> int:  # fmt: skip
    """Returns the number of askers served when the list was full."""
    no_ceilings = pool.price[:0]
    for asker in range(first, len(radius)):
        query, stratum = asking.points[asker], asking.strata[asker]
        rows, length = 0, 0.0
        for i in range(cheapest(pool, query, stratum, n_matches, np.inf, no_ceilings, 0.0, found)):
            if rows < n_matches:
                rows += pool.starts[found.points[i] + 1] - pool.starts[found.points[i]]
                length = found.costs[i]
        radius[asker] = length + tolerance[asker] + TIE_GROWTH * length
        count = cheapest(
            pool, query, stratum, np.int64(ALL), radius[asker], no_ceilings, 0.0, found
        )
        if ends[asker] + count > len(listed):
            return asker
        for i in range(count):
            listed[ends[asker] + i] = found.points[i]
        ends[asker + 1] = ends[asker] + count
    return len(radius)
