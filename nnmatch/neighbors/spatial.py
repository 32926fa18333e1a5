"""Balls in two or more dimensions: trees for both samples, and the kernel on a thread pool."""

import math
from collections import deque
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from nnmatch.neighbors.lanes import WIDTH, aligned_array
from nnmatch.neighbors.points import TIE_GROWTH, Points
from nnmatch.neighbors.sweep import sweep
from nnmatch.neighbors.tree import Tree, build_tree, leaves_in_order
from nnmatch.neighbors.workspace import Task, pacing, workspace
from nnmatch.support.arrays import Bools, Floats, Ints, even_slices, expand_ranges
from nnmatch.support.compiler import announce_compilation
from nnmatch.support.runtime import Runtime, drain

_NONE = np.empty((0, 0))
_WORK_PER_NUMBER = 3  # a search costs this many plain passes over the data, at least


class SpatialBalls:
    """Each query's ball among the pool's rows. `nnmatch.neighbors.balls` describes the methods."""

    def __init__(
        self,
        pool: Points,
        queries: Points,
        n_matches: int,
        limit: Floats | float,
        runtime: Runtime,
        revisited: bool,
    ) -> None:
        announce_compilation(sweep)
        self._runtime = runtime
        self._work = _WORK_PER_NUMBER * (pool.coordinates.size + queries.coordinates.size)
        self._n_strata = int(max(pool.strata.max(), queries.strata.max())) + 1
        # A power of 256 that brings the points well inside float32's range.
        samples = [pool] if queries is pool else [pool, queries]
        extent = max(runtime.map(attrgetter("extent"), samples, size=self._work / 100))
        self._scale = 2.0 ** min(40 - 8 * math.ceil(math.frexp(extent)[1] / 8), 1000)
        built = runtime.map(self._build, samples, size=self._work)
        (self._pool, self._pool_at), (self._queries, self._query_at) = built[0], built[-1]
        self._leaves = leaves_in_order(self._queries)

        slack, widest = np.zeros((2, len(self._queries.points)))
        np.maximum.at(slack, self._query_at, queries.slack)
        widest[slice(None) if np.isscalar(limit) else self._query_at] = limit
        self._n_matches = n_matches
        self._search = {
            "n_matches": float(n_matches),
            "limit": widest,
            "slack": slack,
            "growth": TIE_GROWTH,
            **pacing(n_matches, pool.coordinates.shape[1]),
        }
        # The search waits for its first use, because it can count or gather on its way.
        self._found: tuple[Floats, Floats] | None = None  # radius and size, per distinct query
        self._uses: Floats | None = None
        # A list of matches spares later sweeps. It is kept if it takes no more memory than the
        # queries' coordinates do.
        is_short = n_matches <= pool.coordinates.shape[1] and not self._pool.has_copies
        self._will_list = revisited and is_short
        self._listed: Ints | None = None  # by distinct query, if each has just M points

    @property
    def radius(self) -> Floats:
        return self._radius_and_size(counting=False)[0][self._query_at]

    @property
    def size(self) -> Floats:
        return self._radius_and_size()[1][self._query_at]

    @property
    def uses(self) -> Floats:
        if self._uses is None:
            self._sweep_pool(counting=True)
        assert self._uses is not None
        return self._uses

    def _radius_and_size(self, counting: bool = True) -> tuple[Floats, Floats]:
        if self._found is None:
            self._sweep_pool(counting)
        assert self._found is not None
        return self._found

    def _sweep_pool(self, counting: bool, **parts: Any) -> None:
        """The first sweep finds the radii on its way; later ones are given them."""
        known = self._search if self._found is None else {"limit": self._found[0]}
        if counting:  # whole counts add up exactly, and 1 / M would not
            copies = self._queries.copies[None, :-WIDTH] * self._n_matches
            parts |= {"shares": copies, "share_by_size": True}
        if listing := self._will_list and self._found is None and "marks" not in parts:
            listed = np.empty((len(self._queries.points), self._n_matches), np.int64)
            starts = np.arange(0, listed.size, self._n_matches)
            parts |= {"pair_start": starts, "pair_point": listed.ravel()}
        task, scattered = self._run(self._pool, **known, **parts)
        if listing and (task.size == self._n_matches).all():
            self._listed = listed
        self._found, self._search = (task.radius, task.size), {}
        if counting:
            self._uses = scattered[0, self._pool_at] / self._n_matches

    def scatter(self, values: Floats, onto: Points | None = None) -> Floats:
        tree, at = (self._pool, self._pool_at) if onto is None else self._build(onto)
        radius = self._radius_and_size()[0]
        shares = _sum_by(self._query_at, values, len(radius))
        return self._run(tree, limit=radius, shares=shares)[1][:, at]

    def gather(self, values: Floats) -> Floats:
        totals = _sum_by(self._pool_at, values, len(self._pool.copies))
        sums = np.zeros((len(values), len(self._queries.points)))
        if self._listed is not None:
            for points in np.sort(self._listed).T:  # in an order that threads cannot change
                sums += totals.take(points, axis=1)
            return sums[:, self._query_at]
        counting = self._uses is None and self._pool is not self._queries
        self._sweep_pool(counting, values=totals.ravel(), sums=sums)
        return sums[:, self._query_at]

    def held_by(self, group: Ints) -> Bools:
        held = np.zeros((group.max() + 1, len(self._pool.points)), bool)
        starts, waiting = np.empty(len(self._queries.points), np.int64), np.arange(len(group))
        while len(waiting):  # equal queries are served as one, for one of their groups at a time
            places, wanted = self._query_at[waiting], group[waiting] * held.shape[1]
            starts[places] = wanted
            self._sweep_pool(False, pair_start=starts, marks=held.ravel())
            waiting = waiting[starts[places] != wanted]
        return held.take(self._pool_at, axis=1)

    def pairs(self) -> tuple[Ints, Ints]:
        counts, found = self._points_by_query()
        starts = np.cumsum(counts) - counts
        query, slot = expand_ranges(starts[self._query_at], counts[self._query_at])
        if not self._pool.has_copies:
            row_at = np.empty_like(self._pool_at)
            row_at[self._pool_at] = np.arange(len(row_at))
            return query, row_at[found[slot]]
        copies = self._pool.copies[:-WIDTH].astype(np.int64)
        pair, row = expand_ranges((np.cumsum(copies) - copies)[found[slot]], copies[found[slot]])
        return query[pair], np.argsort(self._pool_at, kind="stable")[row]

    def _points_by_query(self) -> tuple[Ints, Ints]:
        """How many distinct points each distinct query holds, and those points in one list."""
        radius, points = self._radius_and_size()
        if self._pool.has_copies:  # the sizes count rows
            points = self._run(self._pool._replace(has_copies=False), limit=radius)[0].size
        counts = points.astype(np.int64)
        if self._listed is not None:
            return counts, self._listed.ravel()
        starts, found = np.cumsum(counts) - counts, np.empty(counts.sum(), np.int64)
        self._run(self._pool, limit=radius, pair_start=starts, pair_point=found)
        return counts, found

    def _build(self, points: Points) -> tuple[Tree, Ints]:
        n_strata = max(self._n_strata, int(points.strata.max()) + 1)
        if (key := (n_strata, self._scale)) not in points.trees:
            points.trees[key] = build_tree(points.coordinates, points.strata, *key)
        return points.trees[key]  # type: ignore[no-any-return]

    def _run(self, tree: Tree, **parts: Any) -> tuple[Task, Floats]:
        """Sweep every query over the tree. Returns the finished task and the scattered sums."""
        distinct = len(self._queries.points)
        shares = parts.get("shares", _NONE)
        task = Task(
            n_matches=np.inf,
            surplus=1.0,
            crowd=2**60,
            scale=self._scale,
            limit=np.empty(0),
            slack=np.zeros(distinct),
            growth=0.0,
            radius=np.empty(distinct),
            size=np.full(distinct, -1.0),
            shares=shares,
            share_by_size=False,
            grids=_exact_grids(shares),
            values=np.empty(0),
            sums=_NONE,
            pair_start=np.empty(0, np.int64),
            pair_point=np.empty(0, np.int64),
            marks=np.empty(0, bool),
        )._replace(**parts)
        length = -(-len(tree.copies) // WIDTH) * WIDTH
        copies = tree.copies if tree.has_copies else np.empty(0)
        threads = self._runtime.threads_for(self._work)
        n_chunks = min(1 + len(self._leaves) // 24, 32 * threads)
        chunks = deque(self._leaves[some] for some in even_slices(len(self._leaves), n_chunks))

        def serve(advance: Callable[[], object]) -> Floats:
            scattered: Any = aligned_array(2 * len(shares) * length, np.float64, np.zeros)
            space = workspace(tree, 67, scattered)
            for leaves in drain(chunks):
                while len(
                    leaves := leaves[sweep(tree, self._queries, leaves, task, space, copies) :]
                ):
                    space = workspace(tree, 2 * space.capacity + 1, scattered)
                advance()
            return space.scattered

        with self._runtime.bar("matching", n_chunks) as advance:
            try:
                first, *others = self._runtime.map(
                    serve, [advance] * min(threads, n_chunks), self._work
                )
            finally:
                chunks.clear()
        for other in others:
            first += other
        coarse, fine = first.reshape(len(shares), 2, length).swapaxes(0, 1)
        return task, coarse + fine


def _sum_by(position: Ints, values: Floats, length: int) -> Floats:
    return np.array([np.bincount(position, row, length) for row in values])


def _exact_grids(shares: Floats) -> Floats:
    """Constants that round a share to a coarse grid, and its remainder to a fine one."""
    largest_sum = np.abs(shares).sum(axis=1)
    coarse = np.ldexp(3.0, np.frexp(largest_sum)[1])
    return np.column_stack([coarse, coarse * 2.0 ** (shares.shape[1].bit_length() - 50)])
