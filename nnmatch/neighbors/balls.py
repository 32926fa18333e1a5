"""The search: each query's ball holds its M nearest pool rows, and every row tied with them."""

from typing import Protocol

import numpy as np

from nnmatch.neighbors.line import LineBalls
from nnmatch.neighbors.points import Points
from nnmatch.neighbors.spatial import SpatialBalls
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.runtime import Runtime


class Balls(Protocol):
    """Values come and go with one row per quantity and one column per query or pool row."""

    @property
    def radius(self) -> Floats:
        """Per query, tie tolerance included."""

    @property
    def size(self) -> Floats:
        """Per query: the pool rows in its ball."""

    @property
    def uses(self) -> Floats:
        """Per pool row: the sum of 1 / size over the balls that hold it (K_M / M)."""

    def scatter(self, values: Floats, onto: Points | None = None) -> Floats:
        """Per pool row, or per row of `onto`: the sum of the values of the balls that hold it."""

    def gather(self, values: Floats) -> Floats:
        """Per query: the sum of the values of the pool rows in its ball."""

    def held_by(self, group: Ints) -> Bools:
        """By group of queries, by pool row: whether a ball of that group holds the row."""

    def pairs(self) -> tuple[Ints, Ints]:
        """Every (query, pool row) pair, grouped by query."""


def find_balls(
    pool: Points,
    queries: Points,
    n_matches: int,
    runtime: Runtime,
    limit: float | Floats = np.inf,
    revisited: bool = False,
) -> Balls:
    """Search the pool. A stratum with fewer than M rows gives them all.

    No ball reaches beyond `limit`: one number, one per query or, in one dimension, a pair per
    query for the two directions. Equal queries must have equal limits. `revisited` affects speed
    only: it says that sums or pairs are likely to be asked for after the uses.
    """
    if pool.coordinates.shape[1] == 1:
        return LineBalls(
            pool, queries, n_matches, np.broadcast_to(limit, np.shape(limit) or len(queries))
        )
    return SpatialBalls(pool, queries, n_matches, limit, runtime, revisited)
