"""The cheapest way to meet the askers' demands from a pool, by shortest augmenting paths.

No distance matrix is formed. Each asker lists a few of its cheapest points, and a bound that no
other point's cost is below. Prices only rise, so the bound stays true, and the tree is searched
again only when the bound could beat the best path found. The result is the exact optimum.
"""

from typing import NamedTuple

import numpy as np

from nnmatch.assignment.budget import Budget
from nnmatch.assignment.heap import Heap, clear, empty_heap, pop, push
from nnmatch.assignment.pool import ALL, Found, Pool, cheapest, distance, room_for, set_price
from nnmatch.neighbors.lanes import WIDTH
from nnmatch.support.arrays import Bools, Floats, Ints, expand_ranges
from nnmatch.support.compiler import announce_compilation, kernel, step

_SHORTEST_LIST, _LONGEST_LIST = 4, 32
_PATIENCE = 7  # searches before a list that fell short, even when new, is made again
_STEPS_PER_SEARCH = 2000  # of the tree


class Askers(NamedTuple):
    points: Floats
    strata: Ints
    demand: Ints  # partners wanted
    penalty: Floats  # the cost of going without one


class Lists(NamedTuple):
    points: Ints  # (askers, longest list)
    distances: Floats
    length: Ints
    bound: Floats
    wait: Ints  # searches until it is worth making again


class Flows(NamedTuple):
    """Who holds each point's rows. A point's entries begin where its rows do in the pool."""

    asker: Ints
    amount: Ints
    distance: Floats
    entries: Ints  # by point
    free: Ints  # by point: rows that nobody holds


class Paths(NamedTuple):
    """The state of Dijkstra's search. The heap's items are points, then askers' bounds."""

    heap: Heap
    label: Floats  # by point: the cheapest path so far, or minus infinity once that is final
    final: Floats
    taker: Ints  # by point: the asker that the path gives it to
    offset: Floats  # by asker: the path's cost up to it, or infinity if it has not been reached
    gives_up: Ints  # by asker: the entry of the flows by which it was reached
    gives_up_point: Ints
    is_fresh: Bools  # by asker: its list was made in this search
    labelled: Ints  # the points and the askers to reset
    reached: Ints
    counts: Ints  # see below
    best: Floats  # one number: the cost of the best whole path


# The best path ends at a free point, or at an asker that goes without.
_LABELLED, _REACHED, _END_POINT, _END_ASKER, _STEPS = range(5)


def transport(askers: Askers, pool: Pool, budget: Budget) -> tuple[Ints, Ints, Ints]:
    """Asker, point and the number of pairs between them, at the least total cost.

    A pair costs its distance plus the price that the point has now.
    """
    announce_compilation(_serve)
    n, m, n_rows = len(askers.points), len(pool.points), len(pool.rows)
    lists = Lists(
        np.empty((n, _LONGEST_LIST), np.int32),
        np.empty((n, _LONGEST_LIST)),
        np.zeros(n, np.int64),
        np.full(n, -np.inf),
        np.zeros(n, np.int64),
    )
    flows = Flows(
        asker=np.empty(n_rows, np.int64),
        amount=np.empty(n_rows, np.int64),
        distance=np.empty(n_rows),
        entries=np.zeros(m, np.int64),
        free=np.diff(pool.starts),
    )
    paths = Paths(
        heap=empty_heap(m + n),
        label=np.full(m + WIDTH, np.inf),
        final=np.empty(m),
        taker=np.empty(m, np.int64),
        offset=np.full(n, np.inf),
        gives_up=np.empty(n, np.int64),
        gives_up_point=np.empty(n, np.int64),
        is_fresh=np.zeros(n, bool),
        labelled=np.empty(m, np.int64),
        reached=np.empty(n, np.int64),
        counts=np.zeros(5, np.int64),
        best=np.empty(1),
    )
    found = room_for(m + _LONGEST_LIST)
    budget.serve(
        lambda first, last: _serve(askers, pool, lists, flows, paths, found, first, last),
        n,
    )
    point, entry = expand_ranges(pool.starts[:-1], flows.entries)
    return flows.asker[entry], point, flows.amount[entry]


@kernel
def _serve(
    askers: Askers, pool: Pool, lists: Lists, flows: Flows, paths: Paths, found: Found,
    first: int, last: int,
) -> int:  # fmt: skip
    paths.counts[_STEPS] = 0
    for root in range(first, last):
        demand = askers.demand[root]
        while demand:
            _find_path(askers, pool, lists, flows, paths, found, root)
            demand -= _augment(askers, pool, flows, paths, root, demand)
            _raise_prices_and_reset(pool, paths)
    return paths.counts[_STEPS]  # type: ignore[no-any-return]


@step
def _find_path(
    askers: Askers, pool: Pool, lists: Lists, flows: Flows, paths: Paths, found: Found, root: int
) -> None:
    heap, n_points = paths.heap, len(pool.points)
    paths.best[0] = np.inf
    _reach(askers, pool, lists, flows, paths, root, 0.0)
    while heap.size[0] and heap.keys[0] < paths.best[0]:
        cost, item = heap.keys[0], pop(heap)
        if item >= n_points:
            _look_further(askers, pool, lists, flows, paths, found, item - n_points)
            continue
        paths.label[item], paths.final[item] = -np.inf, cost
        for entry in range(pool.starts[item], pool.starts[item] + flows.entries[item]):
            holder = flows.asker[entry]
            if paths.offset[holder] == np.inf:
                paths.gives_up[holder], paths.gives_up_point[holder] = entry, item
                offset = cost - flows.distance[entry] - pool.price[item]
                _reach(askers, pool, lists, flows, paths, holder, offset)


@step
def _reach(
    askers: Askers, pool: Pool, lists: Lists, flows: Flows, paths: Paths, asker: int, offset: float
) -> None:
    paths.offset[asker], paths.is_fresh[asker] = offset, False
    paths.reached[paths.counts[_REACHED]] = asker
    paths.counts[_REACHED] += 1
    if offset + askers.penalty[asker] < paths.best[0]:
        paths.best[0] = offset + askers.penalty[asker]
        paths.counts[_END_POINT], paths.counts[_END_ASKER] = -1, asker
    _offer_list(pool, lists, flows, paths, asker)


@step
def _offer_list(pool: Pool, lists: Lists, flows: Flows, paths: Paths, asker: int) -> None:
    offset = paths.offset[asker]
    for i in range(lists.length[asker]):
        point = np.uint32(lists.points[asker, i])
        cost = offset + lists.distances[asker, i] + pool.price[point]
        if cost < paths.label[point] and cost < paths.best[0]:
            _offer(flows, paths, asker, np.int64(point), cost)
    paths.counts[_STEPS] += lists.length[asker]
    if offset + lists.bound[asker] < paths.best[0]:
        push(paths.heap, len(pool.points) + asker, offset + lists.bound[asker])


@step
def _offer(flows: Flows, paths: Paths, asker: int, point: int, cost: float) -> None:
    """Record a cheaper path to a point."""
    if paths.label[point] == np.inf:
        paths.labelled[paths.counts[_LABELLED]] = point
        paths.counts[_LABELLED] += 1
    paths.label[point], paths.taker[point] = cost, asker
    if not flows.free[point]:
        push(paths.heap, point, cost)
    elif cost < paths.best[0]:
        paths.best[0] = cost
        paths.counts[_END_POINT], paths.counts[_END_ASKER] = point, asker


@step
def _look_further(
    askers: Askers, pool: Pool, lists: Lists, flows: Flows, paths: Paths, found: Found, asker: int
) -> None:
    """Make a longer list at today's prices. If that was done, find what else improves a path."""
    query, stratum = askers.points[asker], askers.strata[asker]
    if lists.length[asker]:  # the first list is needed however easy the problem
        paths.counts[_STEPS] += _STEPS_PER_SEARCH
    if paths.is_fresh[asker] or lists.wait[asker]:
        if lists.length[asker] == _LONGEST_LIST:
            lists.wait[asker] = _PATIENCE if paths.is_fresh[asker] else lists.wait[asker] - 1
        # Until a path to a free point bounds the search, all would be the whole pool.
        wanted = ALL if paths.counts[_END_POINT] >= 0 else _LONGEST_LIST
        offset = paths.offset[asker]
        count = cheapest(pool, query, stratum, wanted, paths.best[0], paths.label, offset, found)
        for i in range(count):
            _offer(flows, paths, asker, found.points[i], found.costs[i])
        if count == wanted:
            push(paths.heap, len(pool.points) + asker, found.costs[count - 1])
        return
    wanted = min(max(2 * lists.length[asker], _SHORTEST_LIST), _LONGEST_LIST)
    count = cheapest(
        pool, query, stratum, wanted, askers.penalty[asker], paths.label[:0], 0.0, found
    )
    for i in range(count):
        lists.points[asker, i] = found.points[i]
        lists.distances[asker, i] = distance(pool, found.points[i], query)
    lists.length[asker], paths.is_fresh[asker] = count, True
    lists.bound[asker] = found.costs[count - 1] if count == wanted else np.inf
    _offer_list(pool, lists, flows, paths, asker)


@step
def _augment(askers: Askers, pool: Pool, flows: Flows, paths: Paths, root: int, demand: int) -> int:
    """Move as many units along the best path as it has room for. Returns how many."""
    point, asker = paths.counts[_END_POINT], paths.counts[_END_ASKER]
    amount = demand if point < 0 else min(demand, flows.free[point])
    while asker != root:
        amount = min(amount, flows.amount[paths.gives_up[asker]])
        asker = paths.taker[paths.gives_up_point[asker]]
    asker = paths.counts[_END_ASKER]
    while True:
        if point >= 0:
            _hold(pool, flows, asker, point, amount, distance(pool, point, askers.points[asker]))
        if asker == root:
            return amount
        point = paths.gives_up_point[asker]
        _release(pool, flows, paths.gives_up[asker], point, amount)
        asker = paths.taker[point]


@step
def _hold(pool: Pool, flows: Flows, asker: int, point: int, amount: int, length: float) -> None:
    entry, end = pool.starts[point], pool.starts[point] + flows.entries[point]
    while entry < end and flows.asker[entry] != asker:
        entry += 1
    if entry == end:
        flows.asker[entry], flows.amount[entry], flows.distance[entry] = asker, 0, length
        flows.entries[point] += 1
    flows.amount[entry] += amount
    flows.free[point] -= amount


@step
def _release(pool: Pool, flows: Flows, entry: int, point: int, amount: int) -> None:
    flows.amount[entry] -= amount
    flows.free[point] += amount
    if flows.amount[entry] == 0:
        flows.entries[point] -= 1
        last = pool.starts[point] + flows.entries[point]
        flows.asker[entry], flows.amount[entry] = flows.asker[last], flows.amount[last]
        flows.distance[entry] = flows.distance[last]


@step
def _raise_prices_and_reset(pool: Pool, paths: Paths) -> None:
    """At the new prices, every asker holds only points that are its cheapest."""
    for point in paths.labelled[: paths.counts[_LABELLED]]:
        if paths.label[point] == -np.inf and paths.final[point] < paths.best[0]:
            set_price(pool, point, pool.price[point] + (paths.best[0] - paths.final[point]))
        paths.label[point] = np.inf
    for asker in paths.reached[: paths.counts[_REACHED]]:
        paths.offset[asker] = np.inf
    paths.counts[_LABELLED] = paths.counts[_REACHED] = 0
    clear(paths.heap)
