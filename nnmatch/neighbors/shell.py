"""Deciding, in float64, the thin shell of points that float32 cannot place inside or outside."""

import numpy as np

from nnmatch.neighbors import lanes as v
from nnmatch.neighbors.lanes import WIDTH
from nnmatch.neighbors.levels import margin, widen
from nnmatch.neighbors.tree import Tree
from nnmatch.neighbors.workspace import Task, Workspace
from nnmatch.support.arrays import Floats
from nnmatch.support.compiler import step

SHELL = np.int64(6)  # points worth deciding so, rather than by one more counting pass


@step
def decide(
    tree: Tree, queries: Tree, task: Task, space: Workspace, q: int, query: int,
    low: float, high: float, enough: bool,
) -> None:  # fmt: skip
    """Settle a query's radius, its size and the mask of its matches in each kept leaf."""
    d = tree.points.shape[1]
    first = q * space.capacity
    sure = np.sqrt(low) - margin(low, space.error[q], d)
    inner = v.repeat(np.float32(sure * sure if sure > 0 else -1))
    outer = v.repeat(min(widen(high, space.error[q], d), space.bound[q]))
    points, rows, count = 0, v.repeat(0.0), np.int64(0)
    slot = 0  # leaves that turned out to be too far are forgotten
    for seen in range(first, first + space.kept[q]):
        distance, start = v.load(space.distances, seen * WIDTH), v.item(space.starts, seen)
        inside, near = v.at_most(distance, inner), v.at_most(distance, outer)
        v.put(space.starts, first + slot, start)
        v.put(space.masks, slot, inside)
        points += v.count_bits(inside)
        if tree.has_copies:
            rows = v.add(rows, v.keep(v.load(tree.copies, start), inside))
        shell = near & ~inside
        v.put(space.shell_slots, count, slot * WIDTH + v.lowest_bit(shell))
        count += shell != 0
        shell &= shell - 1
        while shell:
            v.put(space.shell_slots, count, slot * WIDTH + v.lowest_bit(shell))
            count += 1
            shell &= shell - 1
        slot += near != 0
    space.kept[q] = slot
    size = v.total(rows) if tree.has_copies else float(points)

    for i in range(count):
        slot = space.shell_slots[i]
        point = np.uint64(v.item(space.starts, first + slot // WIDTH) + slot % WIDTH)
        squares = 0.0
        for k in range(d):
            gap = tree.points[point, k] - queries.points[query, k]
            squares += gap * gap
        space.shell_distances[i] = space.shell_work[i, 0] = np.sqrt(squares)
        space.shell_work[i, 1] = tree.copies[point] if tree.has_copies else 1.0
    radius = task.limit[query]
    if enough:
        radius = min(radius, _select(space.shell_work, count, task.n_matches - size))
    if task.growth:
        radius += task.slack[query] + task.growth * radius

    for i in range(count):
        slot, lane = space.shell_slots[i] // WIDTH, space.shell_slots[i] % WIDTH
        inside = np.int64(space.shell_distances[i] <= radius)
        space.masks[slot] |= inside << lane
        size += inside * (tree.copies[space.starts[first + slot] + lane] if tree.has_copies else 1)
    task.radius[query], task.size[query] = radius, size


@step
def _select(work: Floats, count: int, wanted: float) -> float:
    """The smallest distance within which the (distance, rows) pairs hold `wanted` rows."""
    while count > 2 * SHELL:
        pivot = work[count // 2, 0]
        below = equal = 0.0
        for i in range(count):
            below += work[i, 1] * (work[i, 0] < pivot)
            equal += work[i, 1] * (work[i, 0] == pivot)
        side = -1.0 if wanted <= below else 1.0
        if side > 0:
            wanted -= below + equal
            if wanted <= 0:
                return pivot  # type: ignore[no-any-return]
        end = 0
        for i in range(count):
            distance = work[i, 0]
            work[end, 0], work[end, 1] = distance, work[i, 1]
            end += side * distance > side * pivot
        count = end
    radius = np.inf  # among so few, comparing every pair beats guessing branches
    for i in range(count):
        within = 0.0
        for j in range(count):
            within += work[j, 1] * (work[j, 0] <= work[i, 0])
        radius = min(radius, work[i, 0] if within >= wanted else np.inf)
    return radius
