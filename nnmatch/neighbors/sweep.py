"""The tree kernel: find each query's ball, and move values along it.

A leaf of up to 32 queries walks the tree (`walk`) while their float32 distances bracket each one's
M-th (`levels`). float32 only filters: whatever lies within its rounding error of the bracket is
decided in float64 (`shell`).
"""

import numpy as np

from nnmatch.neighbors import lanes as v
from nnmatch.neighbors.lanes import WIDTH
from nnmatch.neighbors.levels import bracket, margin, widen
from nnmatch.neighbors.nodes import SIZE, START, STRATUM
from nnmatch.neighbors.shell import SHELL, decide
from nnmatch.neighbors.tree import Tree
from nnmatch.neighbors.walk import collect
from nnmatch.neighbors.workspace import Task, Workspace
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.compiler import kernel, step

_EVERYWHERE = 2.0**52  # farther than any two scaled points are from each other


@step
def _scatter(task: Task, space: Workspace, q: int, query: int) -> None:
    """Add the query's shares to its matches.

    A share is split into a coarse and a fine part, each on a grid where sums are exact, so the
    order of the additions, and with it the number of threads, cannot change a bit of the result.
    """
    length = len(space.scattered) // (2 * len(task.shares))
    for column in range(len(task.shares)):
        rest = task.shares[column, query]
        if task.share_by_size:
            rest /= max(task.size[query], 1.0)
        for part in range(2):
            share = (rest + task.grids[column, part]) - task.grids[column, part]
            rest -= share
            if share != 0:
                for slot in range(space.kept[q]):
                    at = (2 * column + part) * length + v.item(
                        space.starts, q * space.capacity + slot
                    )
                    gain = v.keep(v.repeat(share), v.item(space.masks, slot))
                    v.store(space.scattered, at, v.add(v.load(space.scattered, at), gain))


@step
def _gather(task: Task, space: Workspace, q: int, query: int) -> None:
    length = len(task.values) // len(task.sums)
    for column in range(len(task.sums)):
        sums = v.repeat(0.0)
        for slot in range(space.kept[q]):
            at = column * length + v.item(space.starts, q * space.capacity + slot)
            sums = v.add(sums, v.keep(v.load(task.values, at), v.item(space.masks, slot)))
        task.sums[column, query] = v.total(sums)


@step
def _list_or_mark(task: Task, space: Workspace, q: int, query: int) -> None:
    at = task.pair_start[query]
    for slot in range(space.kept[q]):
        mask = space.masks[slot]
        while mask:
            point = space.starts[q * space.capacity + slot] + v.lowest_bit(mask)
            if len(task.marks):
                task.marks[at + point] = True
            else:
                task.pair_point[at] = point
                at += 1
            mask &= mask - 1


@kernel
def sweep(
    tree: Tree, queries: Tree, leaves: Ints, task: Task, space: Workspace, copies: Floats
) -> int:
    """Serve these query leaves. Returns how many were finished before space ran out.

    `copies` is the tree's, or empty if all are 1. A query is served once: `task.size` is negative
    until then.
    """
    d, wanted = tree.points.shape[1], task.n_matches
    surplus, crowd = task.surplus, task.crowd
    guess = np.inf
    for done in range(len(leaves)):
        leaf = leaves[done]
        start, size = queries.nodes[leaf, START], queries.nodes[leaf, SIZE]
        active = 0
        for k in range(d):
            v.store(space.asking, k * WIDTH, v.load(queries.lanes, start * d + k * size))
        for q in range(size):
            squares = 0.0  # `margin` explains this error
            for k in range(d):
                squares += (queries.points[start + q, k] * task.scale) ** 2
            slack = task.slack[start + q] * task.scale
            space.error[q] = np.sqrt(squares) * 5 * 2.0**-24 + slack + 2.0**-55
            space.level[q] = guess
            active |= int(task.size[start + q] < 0) << q
        levels, served, attempt = 0.0, 0, 0
        while active:  # a query whose guess falls short walks again: farther, then without bound
            capped, waiting = 0, active
            v.store(space.bound, 0, v.repeat(np.float32(-1)))  # which nothing is within
            while waiting:
                q = v.lowest_bit(waiting)
                waiting &= waiting - 1
                cap = min(task.limit[start + q] * task.scale, _EVERYWHERE) ** 2
                cap = (np.sqrt(cap) + 0.5 * margin(cap, space.error[q], d)) ** 2
                capped |= int(space.level[q] >= cap) << q
                space.level[q] = min(space.level[q], cap)
                space.bound[q] = widen(space.level[q], space.error[q], d)
                space.kept[q], space.hits[q], space.crowd[q] = 0, 0, crowd
                v.store(space.nearest, q * WIDTH, v.repeat(np.float32(np.inf)))
            if not collect(tree, queries.nodes[leaf, STRATUM], wanted, space, copies):
                return done
            waiting = active
            while waiting:
                q = v.lowest_bit(waiting)
                waiting &= waiting - 1
                first, level = q * space.capacity, space.level[q]
                low, high, rows = level, level, 0.0
                if wanted <= WIDTH:
                    found = v.at_most(v.load(space.nearest, q * WIDTH), v.repeat(np.float32(level)))
                    rows = float(v.count_bits(found))
                elif wanted < np.inf:
                    last = first + space.kept[q]
                    low, high, rows = bracket(
                        space.distances, space.starts, copies, first, last, level, wanted, SHELL, d
                    )
                if rows < wanted and not capped >> q & 1:
                    wider = level * surplus * ((wanted + 1) / (rows + 0.5)) ** (2 / d)
                    space.level[q] = wider if attempt == 0 and rows > 0 and level > 0 else np.inf
                    continue
                active ^= 1 << q
                query = start + q
                decide(tree, queries, task, space, q, query, low, high, rows >= wanted)
                if rows >= wanted:
                    levels += task.radius[query] * task.scale
                    served += 1
                if len(task.shares):
                    _scatter(task, space, q, query)
                if len(task.sums):
                    _gather(task, space, q, query)
                # A list made during the search has room for M points, and none for ties.
                if len(task.marks) or (len(task.pair_point) and task.size[query] <= wanted):
                    _list_or_mark(task, space, q, query)
            attempt += 1
        guess = (levels / served) ** 2 * surplus if served else np.inf
    return len(leaves)
