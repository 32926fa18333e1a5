"""The in-memory search, over a pool whose points each stand for many rows."""

import numpy as np

from nnmatch.neighbors.balls import find_balls
from nnmatch.neighbors.points import Points
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.runtime import SERIAL


class CountedPool:
    """M copies of a point fill any ball that reaches it, so the engine never sees more."""

    def __init__(self, points: Points, counts: Floats, most_matches: int) -> None:
        self.counts, self.is_whole = counts, counts.max(initial=0) <= most_matches
        self.first: Ints | slice = slice(None)  # of each point's copies
        if counts.max(initial=0) > 1:
            copies = np.minimum(counts, most_matches).astype(np.int64)
            self.first = np.cumsum(copies) - copies
            points = points[np.arange(len(points)).repeat(copies)]
        self.copies = points

    def __len__(self) -> int:
        return len(self.counts)


class CountedBalls:
    def __init__(
        self, pool: CountedPool, queries: Points, n_matches: int, limit: Floats | float
    ) -> None:
        self._pool, self._n_matches = pool, n_matches
        # Dask already runs a task on each of a worker's threads.
        self._balls = find_balls(pool.copies, queries, n_matches, SERIAL, limit)

    @property
    def radius(self) -> Floats:
        return self._balls.radius

    def size(self) -> Floats:
        """Per query: the rows in its ball."""
        return self._balls.size if self._pool.is_whole else self.gather(self._pool.counts[None])[0]

    def gather(self, totals: Floats) -> Floats:
        """Per query: the sum of the totals of the points in its ball."""
        values = np.zeros((len(totals), len(self._pool.copies)))
        values[:, self._pool.first] = totals
        return self._balls.gather(values)

    def held_by(self, group: Ints) -> Bools:
        """By group of queries, by point: whether a ball of that group holds the point."""
        return self._balls.held_by(group)[:, self._pool.first]

    def uses(self, askers: Floats, size: Floats) -> Floats:
        """K and K' of each row at a point, when each query stands for `askers` rows."""
        if (askers == 1).all() and (size == self._n_matches).all():
            uses = self._balls.uses[self._pool.first]
            return np.array([uses, uses / self._n_matches])
        return self._balls.scatter(np.array([askers / size, askers / size**2]))[:, self._pool.first]
