"""What a sweep is asked to do, and the scratch arrays that it does it in.

A *level* is a squared float32 distance, in the tree's scaled units.
"""

from typing import NamedTuple

import numpy as np

from nnmatch.neighbors.lanes import WIDTH, aligned_array
from nnmatch.neighbors.tree import Tree
from nnmatch.support.arrays import Bools, Floats, Ints, Singles


class Task(NamedTuple):
    """Inputs and outputs per distinct query. Arrays with no rows switch their part off."""

    n_matches: float  # infinite when the radii are known
    surplus: float  # a first guess is this many times the last leaf's level
    crowd: int  # hits at which a query's level is first lowered
    scale: float
    limit: Floats  # largest radius
    slack: Floats  # a distance ties with rho up to rho + slack + growth * rho
    growth: float
    radius: Floats  # out
    size: Floats  # out: rows in the ball
    shares: Floats  # values to scatter
    share_by_size: bool  # divide those by the size
    grids: Floats  # per scattered value: see `sweep._scatter`
    values: Floats  # per point: values to gather
    sums: Floats  # out
    pair_start: Ints  # where the query writes, in one of the next two
    pair_point: Ints  # out: its points, in a list
    marks: Bools  # out: a flag for each point


class Workspace(NamedTuple):
    """One thread's scratch arrays, and its sums of scattered values."""

    capacity: int  # leaves kept per query
    asking: Singles  # the queries, axis by axis
    measured: Singles  # from each query to the latest leaf
    distances: Singles
    nearest: Singles  # per query, sorted, if M fits in the lanes
    starts: Ints
    kept: Ints
    hits: Ints
    crowd: Ints  # hits at which a query's level is lowered
    level: Floats
    bound: Singles  # level, widened by the rounding error
    error: Floats
    padding: Singles
    stack: Ints  # nodes to visit
    queue: Ints
    gaps: Singles  # from each query to each stacked node
    masks: Ints  # during the walk, by query; after it, by kept leaf
    shell_slots: Ints
    shell_distances: Floats
    shell_work: Floats
    scattered: Floats


def pacing(n_matches: int, d: int) -> dict[str, float]:
    """Affects speed only. A guess that falls short costs a second walk, dear in many dimensions."""
    return {
        "surplus": (1.1 + 2 / n_matches**0.5 + 2.0 ** min(1.5 * d - 4, 500) / n_matches) ** (2 / d),
        "crowd": int(n_matches * (1.5 + 6 / d)),
    }


def workspace(tree: Tree, capacity: int, scattered: Floats) -> Workspace:
    slots = WIDTH * capacity
    return Workspace(
        capacity=capacity,
        asking=aligned_array(WIDTH * tree.points.shape[1], np.float32),
        measured=aligned_array(WIDTH * WIDTH, np.float32),
        distances=aligned_array(slots * WIDTH, np.float32),
        nearest=aligned_array(WIDTH * WIDTH, np.float32),
        starts=np.empty(slots, np.int64),
        kept=np.empty(WIDTH, np.int64),
        hits=np.empty(WIDTH, np.int64),
        crowd=np.empty(WIDTH, np.int64),
        level=np.empty(WIDTH),
        bound=aligned_array(WIDTH, np.float32),
        error=np.empty(WIDTH),
        padding=np.repeat(np.array([0, np.inf], np.float32), WIDTH),
        queue=np.empty(len(tree.nodes) + 2, np.int64),
        stack=np.empty(len(tree.nodes) + 2, np.int64),
        gaps=aligned_array((len(tree.nodes) + 2) * WIDTH, np.float32),
        masks=np.empty(max(capacity, WIDTH), np.int64),
        shell_slots=np.empty(slots + 1, np.int64),
        shell_distances=np.empty(slots),
        shell_work=np.empty((slots, 2)),
        scattered=scattered,
    )
