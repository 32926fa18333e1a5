"""Narrowing a query's level towards its M-th distance, in float32."""

import numpy as np

from nnmatch.neighbors import lanes as v
from nnmatch.neighbors.lanes import WIDTH
from nnmatch.neighbors.workspace import Workspace
from nnmatch.support.arrays import Floats, Ints, Singles
from nnmatch.support.compiler import kernel, step


@step
def margin(level: float, error: float, d: int) -> float:
    """Twice the most by which a float32 distance near this level can be wrong, plus tie slack.

    Rounding the coordinates moves a distance r from q by at most u (2 |q| + r), with u = 2^-24;
    the arithmetic adds u r (d / 2 + 2). `error` holds the terms that do not depend on r.
    """
    return error + np.sqrt(level) * (d + 12) * 2.0**-24  # type: ignore[no-any-return]


@step
def widen(level: float, error: float, d: int) -> np.float32:
    reach = np.sqrt(level) + margin(level, error, d)
    return np.float32(reach * reach)


@step
def enlist(space: Workspace, copies: Floats, q: int, start: int, wanted: int, d: int) -> None:
    """Merge the leaf just measured into a query's sorted nearest, whose M-th is its new level."""
    near, nearest = v.item(space.masks, q), v.load(space.nearest, q * WIDTH)
    while near:
        lane = v.lowest_bit(near)
        near &= near - 1
        distance = v.repeat(v.item(space.measured, q * WIDTH + lane))
        nearest = v.larger(v.shift_up(nearest), v.smaller(nearest, distance))
        if len(copies):
            for _ in range(1, min(int(v.item(copies, start + lane)), wanted)):
                nearest = v.larger(v.shift_up(nearest), v.smaller(nearest, distance))
    v.store(space.nearest, q * WIDTH, nearest)
    level = min(v.item(space.level, q), v.item(space.nearest, q * WIDTH + wanted - 1))
    v.put(space.level, q, level)
    v.put(space.bound, q, widen(level, v.item(space.error, q), d))


@step
def tighten(space: Workspace, copies: Floats, q: int, wanted: float, d: int) -> None:
    """Lower a query's level to near its M-th distance so far, and forget leaves beyond it."""
    distances, starts = space.distances, space.starts
    first = q * space.capacity
    last = first + space.kept[q]
    window = 2 + int(wanted) // 8
    level = bracket(distances, starts, copies, first, last, space.level[q], wanted, window, d)[1]
    space.level[q], space.bound[q] = level, widen(level, space.error[q], d)
    end, hits = first, 0
    for slot in range(first, last):
        distance = v.load(distances, slot * WIDTH)
        inside = v.at_most(distance, v.repeat(space.bound[q]))
        v.store(distances, end * WIDTH, distance)
        starts[end] = starts[slot]
        end += inside != 0
        hits += v.count_bits(inside)
    space.kept[q], space.hits[q] = end - first, hits
    space.crowd[q] = max(space.crowd[q], hits + hits // 4)


@kernel
def bracket(
    distances: Singles,
    starts: Ints,
    copies: Floats,
    first: int,
    last: int,
    level: float,
    wanted: float,
    window: int,
    d: int,
) -> tuple[float, float, float]:
    """Levels with fewer than, and at least, `wanted` rows inside; and the rows within `level`."""
    rows, high_points, high = _count(distances, starts, copies, first, last, level)
    if rows < wanted:
        return level, level, rows
    low, low_rows, low_points, high_rows = 0.0, 0.0, 0, rows
    for attempt in range(14):
        if high_points - low_points <= window or high - low <= 1e-6 * high:
            break
        # Aim just beyond the target, so that the far end of the bracket moves in.
        aim = wanted - 0.5 + (0.3 if high_rows - wanted >= wanted - low_rows else -0.3) * window
        share = min(max((aim - low_rows) / (high_rows - low_rows), 0.002), 0.998)
        if low == 0:
            share = max(share ** (2 * (1 + attempt) / d), 1e-4)
        elif attempt > 3 and attempt & 1:
            share = 0.5
        trial = float(np.float32(low + share * (high - low)))
        inside, points, farthest = _count(distances, starts, copies, first, last, trial)
        if inside >= wanted:
            high, high_rows, high_points = farthest, inside, points
        else:
            low, low_rows, low_points = trial, inside, points
    return low, high, rows


@step
def _count(
    distances: Singles, starts: Ints, copies: Floats, first: int, last: int, level: float
) -> tuple[float, int, float]:
    """Rows and distinct points within the level, and the level of the farthest of them."""
    points, farthest, limit = 0, v.repeat(np.float32(0)), v.repeat(np.float32(level))
    rows = v.repeat(0.0)
    for slot in range(first, last):
        distance = v.load(distances, slot * WIDTH)
        inside = v.at_most(distance, limit)
        points += v.count_bits(inside)
        farthest = v.larger(farthest, v.keep(distance, inside))
        if len(copies):
            rows = v.add(rows, v.keep(v.load(copies, v.item(starts, slot)), inside))
    return v.total(rows) if len(copies) else float(points), points, float(v.largest(farthest))
