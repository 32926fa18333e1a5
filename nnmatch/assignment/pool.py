"""A k-d tree whose points have prices, and the search for the least distance plus price.

Greedy matching prices a point at infinity once its rows are taken. Optimal matching raises the
prices of the points that are in demand.
"""

from typing import NamedTuple

import numpy as np

from nnmatch.assignment.units import Units
from nnmatch.neighbors import lanes as v
from nnmatch.neighbors.lanes import WIDTH
from nnmatch.neighbors.nodes import CHILD, SIZE, START, STRATUM, leaves_of
from nnmatch.neighbors.tree import build_tree
from nnmatch.support.arrays import Floats, Ints, expand_ranges
from nnmatch.support.compiler import kernel, step

ALL = -1  # as the number of partners wanted: every one, in no order
_MARGIN = 2.0**-44  # by which the filters err on the wide side; `distance` alone decides
_DEEPEST = 1024  # every cut leaves a share of the points on each side, so no tree is deeper


class Pool(NamedTuple):
    """Equal rows are one point. Points are numbered in the tree's order."""

    points: Floats  # (points, axes + gauges)
    axes: int
    widths: Floats
    reach: float
    strata: Ints
    rows: Ints  # point after point, each one's in rising order
    starts: Ints  # of each point's rows, and then their end
    point_of: Ints  # by row
    turn: Ints  # by point: its first row that is free, which settles ties
    price: Floats
    lanes: Floats  # the points again, each leaf axis by axis
    nodes: Ints  # node s is the root of stratum s
    parent: Ints
    leaf_of: Ints
    low: Floats  # the corners of each node's box
    high: Floats
    floor: Floats  # the least price in each node


class Found(NamedTuple):
    """A search's results, cheapest first, and its scratch arrays."""

    points: Ints
    costs: Floats
    stack: Ints
    stacked_costs: Floats


def room_for(wanted: int) -> Found:
    return Found(
        np.empty(wanted, np.int64),
        np.empty(wanted),
        np.empty(_DEEPEST, np.int64),
        np.empty(_DEEPEST),
    )


def build_pools(units: Units, *sides: Ints) -> list[Pool]:
    """A pool for each list of rows. A point of one can search another."""
    scales = _gauge_scales(units)
    return [_build(units[rows], scales, int(units.strata.max()) + 1) for rows in sides]


def _gauge_scales(units: Units) -> Floats:
    """Powers of two that make a caliper about as wide as a leaf, so the tree cuts along it too."""
    if not len(units.widths):
        return units.widths
    dimensions = units.coordinates.shape[1] + len(units.widths)
    spread = units.coordinates.std(axis=0).max() or 1.0
    leaf = spread * (WIDTH / len(units)) ** (1 / dimensions)
    widths = np.maximum(units.widths, np.ptp(units.gauges, axis=0) / len(units))
    scales: Floats = np.ldexp(1.0, np.frexp(leaf)[1] - np.frexp(widths)[1])
    return scales


def _build(units: Units, scales: Floats, n_strata: int) -> Pool:
    values = np.hstack([units.coordinates, units.gauges * scales])
    tree, point_of = build_tree(values, units.strata, n_strata, 1.0)
    nodes, (n_points, width) = tree.nodes, tree.points.shape
    leaves = leaves_of(nodes)
    leaf_of = np.repeat(leaves, nodes[leaves, SIZE])
    starts = np.append(0, np.cumsum(tree.copies[:n_points])).astype(np.int64)
    rows = np.sort(point_of * len(units) + np.arange(len(units))) % len(units)
    pool = Pool(
        points=tree.points,
        axes=units.coordinates.shape[1],
        widths=units.widths * scales,
        reach=units.reach,
        strata=nodes[leaf_of, STRATUM],
        rows=rows,
        starts=starts,
        point_of=point_of,
        turn=rows[starts[:-1]],
        price=np.zeros(n_points + WIDTH),
        lanes=np.zeros(n_points * width + WIDTH),
        nodes=nodes,
        parent=np.full(len(nodes), -1),
        leaf_of=leaf_of,
        low=np.full((len(nodes), width), np.inf),
        high=np.full((len(nodes), width), -np.inf),
        floor=np.zeros(len(nodes)),
    )
    _fill(pool)
    return pool


@kernel
def _fill(pool: Pool) -> None:
    width = pool.points.shape[1]
    for node in range(len(pool.nodes) - 1, -1, -1):
        start, size = pool.nodes[node, START], pool.nodes[node, SIZE]
        child = pool.nodes[node, CHILD]
        if child:
            pool.parent[child], pool.parent[child + 1] = node, node
            for k in range(width):
                pool.low[node, k] = min(pool.low[child, k], pool.low[child + 1, k])
                pool.high[node, k] = max(pool.high[child, k], pool.high[child + 1, k])
            continue
        for k in range(width):
            for i in range(size):
                value = pool.points[start + i, k]
                pool.lanes[start * width + k * size + i] = value
                pool.low[node, k] = min(pool.low[node, k], value)
                pool.high[node, k] = max(pool.high[node, k], value)


def rows_at(pool: Pool, points: Ints, counts: Ints) -> Ints:
    """For each entry, its count of the point's rows, carrying on from the point's earlier entries.

    The rows come round again when they run out.
    """
    order = np.argsort(points, kind="stable")
    totals = np.bincount(points, counts, len(pool.points)).astype(np.int64)
    earlier = np.empty_like(counts)
    earlier[order] = np.cumsum(counts[order]) - counts[order]
    entry, nth = expand_ranges(earlier - (np.cumsum(totals) - totals)[points], counts)
    point = points[entry]
    rows: Ints = pool.rows[pool.starts[point] + nth % np.diff(pool.starts)[point]]
    return rows


@kernel
def set_price(pool: Pool, point: int, price: float) -> None:
    before, node = pool.price[point], pool.leaf_of[point]
    pool.price[point] = price
    if min(before, price) > pool.floor[node]:
        return
    start, floor = pool.nodes[node, START], np.inf
    for i in range(pool.nodes[node, SIZE]):
        floor = min(floor, v.item(pool.price, start + i))
    while floor != pool.floor[node]:
        pool.floor[node] = floor
        node = pool.parent[node]
        if node < 0:
            return
        child = pool.nodes[node, CHILD]
        floor = min(pool.floor[child], pool.floor[child + 1])


@step
def distance(pool: Pool, point: int, query: Floats) -> float:
    squares = 0.0
    for k in range(pool.axes):
        squares += (pool.points[point, k] - query[k]) ** 2
    return np.sqrt(squares)  # type: ignore[no-any-return]


@kernel
def cheapest(
    pool: Pool, query: Floats, stratum: int, wanted: int, limit: float, ceilings: Floats,
    offset: float, found: Found,
) -> int:  # fmt: skip
    """Find up to `wanted` partners whose cost is at most `limit`. Returns how many.

    The cost is `offset` + distance + price. If there are `ceilings`, a point counts only if it
    costs less than its own.
    """
    count, depth = 0, 1
    limit = min(limit, 1e150)  # which leaves out infinite prices, and can be squared
    found.stack[0], found.stacked_costs[0] = stratum, -np.inf
    while depth:
        depth -= 1
        node = found.stack[depth]
        budget = limit - offset + _MARGIN * (abs(limit) + abs(offset))
        if found.stacked_costs[depth] > budget:
            continue
        child = pool.nodes[node, CHILD]
        if child:
            left, right = _least_cost(pool, child, query), _least_cost(pool, child + 1, query)
            nearer = np.int64(right < left)
            found.stack[depth], found.stacked_costs[depth] = child + 1 - nearer, max(left, right)
            found.stack[depth + 1] = child + nearer
            found.stacked_costs[depth + 1] = min(left, right)
            depth += 2
            continue
        mask = _in_budget(pool, node, query, budget, ceilings, offset)
        while mask:
            point = pool.nodes[node, START] + v.lowest_bit(mask)
            mask &= mask - 1
            length = distance(pool, point, query)
            cost = offset + length + pool.price[point]
            if cost > limit or length > pool.reach or (len(ceilings) and cost >= ceilings[point]):
                continue
            if wanted == ALL:
                found.points[count], found.costs[count] = point, cost
                count += 1
                continue
            count = _insert(pool, found, count, wanted, point, cost)
            if count == wanted:
                limit = found.costs[count - 1]
    return count


@step
def _least_cost(pool: Pool, node: int, query: Floats) -> float:
    """A lower bound on distance plus price in a node; infinite if a caliper rules the node out."""
    squares = 0.0
    for k in range(np.uint64(pool.axes)):
        squares += (query[k] - min(max(query[k], pool.low[node, k]), pool.high[node, k])) ** 2
    for gauge in range(len(pool.widths)):
        k = pool.axes + gauge
        if max(pool.low[node, k] - query[k], query[k] - pool.high[node, k]) > pool.widths[gauge]:
            return np.inf
    gap = np.sqrt(squares) * (1 - _MARGIN)
    return gap + pool.floor[node] if gap <= pool.reach else np.inf


@step
def _in_budget(
    pool: Pool, leaf: int, query: Floats, budget: float, ceilings: Floats, offset: float
) -> int:
    """The mask of a leaf's points that pass every gauge and may be cheap enough."""
    start, size = pool.nodes[leaf, START], pool.nodes[leaf, SIZE]
    at, zero = start * len(query), v.repeat(0.0)
    spare = v.repeat(budget)
    if len(ceilings):
        slack = _MARGIN * (abs(budget) + abs(offset))
        spare = v.smaller(spare, v.subtract(v.load(ceilings, start), v.repeat(offset - slack)))
    spare = v.smaller(v.subtract(spare, v.load(pool.price, start)), v.repeat(pool.reach))
    mask = v.at_most(zero, spare) & ((1 << size) - 1)
    if not mask:
        return 0
    squares = zero
    for k in range(pool.axes):
        gaps = v.subtract(v.load(pool.lanes, at + k * size), v.repeat(v.item(query, k)))
        squares = v.add_square(squares, gaps)
    for gauge in range(len(pool.widths)):
        k, width = pool.axes + gauge, pool.widths[gauge]
        gaps = v.subtract(v.load(pool.lanes, at + k * size), v.repeat(query[k]))
        mask &= v.at_most(gaps, v.repeat(width)) & v.at_most(v.repeat(-width), gaps)
    spare = v.add(spare, v.repeat(_MARGIN * min(abs(budget - pool.floor[leaf]), pool.reach)))
    return mask & v.at_most(squares, v.add_square(zero, spare))  # type: ignore[no-any-return]


@step
def _insert(pool: Pool, found: Found, count: int, wanted: int, point: int, cost: float) -> int:
    """Keep the results in order of cost, and then of turn. Returns their new number."""
    at = count
    while at and (
        found.costs[at - 1] > cost
        or (found.costs[at - 1] == cost and pool.turn[found.points[at - 1]] > pool.turn[point])
    ):
        if at < wanted:
            found.points[at], found.costs[at] = found.points[at - 1], found.costs[at - 1]
        at -= 1
    if at < wanted:
        found.points[at], found.costs[at] = point, cost
    return min(count + 1, wanted)


@step
def nearest(pool: Pool, query: Floats, stratum: int, limit: float, found: Found) -> int:
    """The cheapest point, or -1."""
    count = cheapest(pool, query, stratum, np.int64(1), limit, pool.price[:0], 0.0, found)
    return found.points[0] if count else -1
