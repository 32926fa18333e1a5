"""Balls in one dimension are windows of the sorted pool, so their cost does not depend on M."""

import numpy as np

from nnmatch.neighbors.points import TIE_GROWTH, Points
from nnmatch.support.arrays import Bools, Floats, Ints, expand_ranges
from nnmatch.support.compiler import announce_compilation, kernel, step
from nnmatch.support.ordering import ascending


class LineBalls:
    """Each query's ball among the pool's rows. `nnmatch.neighbors.balls` describes the methods."""

    def __init__(self, pool: Points, queries: Points, n_matches: int, limit: Floats) -> None:
        announce_compilation(_windows)
        self._queries, self._query_order = (
            queries,
            along_the_line(queries.coordinates, queries.strata),
        )
        both_sides = np.broadcast_to(limit.reshape(len(queries), -1), (len(queries), 2))
        self._order, self._first, self._last, self._reach = self._locate(
            pool, n_matches, both_sides, queries.slack, TIE_GROWTH
        )
        self.radius: Floats = np.maximum(self._reach[:, 0], self._reach[:, 1])
        self.size: Floats = (self._last - self._first).astype(np.float64)
        shares = n_matches / np.maximum(self.size, 1)
        self.uses: Floats = self.scatter(shares[None])[0] / n_matches

    def scatter(self, values: Floats, onto: Points | None = None) -> Floats:
        order, first, last = self._order, self._first, self._last
        if onto is not None:
            no_slack = np.zeros(len(self.radius))
            order, first, last, _ = self._locate(onto, len(onto) + 1, self._reach, no_slack, 0.0)

        def running_sum(steps: Floats | None) -> Floats:
            ends = len(order) + 1
            return np.cumsum(np.bincount(first, steps, ends) - np.bincount(last, steps, ends))[:-1]

        sums = np.empty((len(values), len(order)))
        for column, steps in enumerate(values):
            # Rounding in the running sum must not leave a trace on rows outside every window.
            sums[column, order] = np.where(running_sum(steps != 0) > 0, running_sum(steps), 0)
        return sums

    def gather(self, values: Floats) -> Floats:
        totals = np.zeros((len(values), len(self._order) + 1), np.longdouble)
        np.cumsum(values[:, self._order], axis=1, dtype=np.longdouble, out=totals[:, 1:])
        return (totals[:, self._last] - totals[:, self._first]).astype(np.float64)

    def held_by(self, group: Ints) -> Bools:
        return np.array(
            [self.scatter(1.0 * (group == k)[None])[0] > 0 for k in range(group.max() + 1)]
        )

    def pairs(self) -> tuple[Ints, Ints]:
        query, position = expand_ranges(self._first, self._last - self._first)
        return query, self._order[position]

    def _locate(
        self, pool: Points, n_matches: int, limit: Floats, slack: Floats, growth: float
    ) -> tuple[Ints, Ints, Ints, Floats]:
        order, queries = along_the_line(pool.coordinates, pool.strata), self._queries
        edges = np.searchsorted(pool.strata[order], np.arange(queries.strata.max() + 2))
        windows, reach = np.empty((len(queries), 2), np.int64), np.empty((len(queries), 2))
        by_position = self._query_order
        _windows(
            pool.coordinates[order, 0], edges, queries.coordinates[by_position, 0],
            queries.strata[by_position], n_matches, np.ascontiguousarray(limit[by_position]),
            slack[by_position], growth, by_position, windows, reach,
        )  # fmt: skip
        return order, windows[:, 0].copy(), windows[:, 1].copy(), reach


def along_the_line(coordinates: Floats, strata: Ints) -> Ints:
    """The rows by stratum, then by their one coordinate."""
    order: Ints = ascending(coordinates.T)[0][0]
    return order[np.argsort(strata[order], kind="stable")] if strata.any() else order


@step
def _first_beyond(line: Floats, low: int, high: int, query: float, offset: float) -> int:
    """The first position whose signed distance from the query exceeds the offset."""
    while low < high:
        middle = (low + high) // 2
        if line[middle] - query > offset:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def _windows(
    line: Floats, edges: Ints, queries: Floats, strata: Ints, n_matches: int, limit: Floats,
    slack: Floats, growth: float, rows: Ints, windows: Ints, reach: Floats,
) -> None:  # fmt: skip
    left = 0
    for i in range(len(queries)):
        query, start, end = queries[i], edges[strata[i]], edges[strata[i] + 1]
        radius = np.inf
        if end - start >= n_matches:
            left = max(left, start)
            while left + n_matches < end and query - line[left] > line[left + n_matches] - query:
                left += 1
            radius = max(abs(query - line[left]), abs(line[left + n_matches - 1] - query))
        for side in range(2):
            offset = min(radius, limit[i, side])
            offset += slack[i] + growth * offset if growth else 0.0
            reach[rows[i], side] = offset
            edge = offset if side else np.nextafter(-offset, -np.inf)
            windows[rows[i], side] = _first_beyond(line, start, end, query, edge)
