"""The top of a tree, grown on a sample, whose leaves are buckets small enough to stay in cache."""

from typing import NamedTuple

import numpy as np

from nnmatch.neighbors.lanes import WIDTH
from nnmatch.neighbors.nodes import AXIS, CHILD, SIZE, START, STRATUM, leaves_of, split
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.compiler import kernel

_ONE_IN = 47  # rows in the sample


class Buckets(NamedTuple):
    nodes: Ints  # with room for the rest of the tree
    sizes: Ints  # rows, by node of the top
    leaves: Ints
    points: Floats  # the rows, bucket after bucket
    origin: Ints  # which row each of those is


def fill_buckets(rows: Floats, strata: Ints, n_strata: int) -> Buckets:
    nodes, cuts = _top(rows[::_ONE_IN].copy(), strata[::_ONE_IN], n_strata, spare=2 * len(rows))
    top, bucket = nodes[: len(cuts)], strata.astype(np.uint32)
    lefts = np.maximum(top[:, CHILD], np.arange(len(top)))  # a bucket leads to itself
    _route(rows, lefts.astype(np.uint32), top[:, AXIS].astype(np.uint32), cuts, bucket)
    sizes, leaves = np.bincount(bucket, minlength=len(top)), leaves_of(top)
    ends, points, origin = np.zeros(len(top), np.int64), np.empty(rows.shape), np.empty_like(bucket)
    ends[leaves] = np.cumsum(sizes[leaves]) - sizes[leaves]
    _deal(rows, bucket, ends, points, origin)
    return Buckets(nodes, sizes, leaves, points, origin)


def _top(sample: Floats, strata: Ints, n_strata: int, spare: int) -> tuple[Ints, Floats]:
    """Nodes, with room for `spare` more, and the value from which a row goes right at each."""
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata, minlength=n_strata)
    nodes = np.empty((n_strata + 2 * len(sample) + spare, 5), np.int64)  # untouched pages are free
    nodes[:n_strata] = 0
    nodes[:n_strata, START], nodes[:n_strata, SIZE] = np.cumsum(sizes) - sizes, sizes
    nodes[:n_strata, STRATUM] = np.arange(n_strata)
    cuts, keys = np.full(n_strata + 2 * len(sample), np.inf), np.empty(len(sample))
    return nodes, cuts[: _split_top(sample, order, keys, nodes, n_strata, cuts)]


@kernel
def _split_top(
    sample: Floats, order: Ints, keys: Floats, nodes: Ints, roots: int, cuts: Floats
) -> int:
    count, node = roots, np.int64(0)  # a plain 0 would have `split` compiled twice
    while node < count:
        if nodes[node, SIZE] > WIDTH:
            split(sample, order, keys, nodes, node, count)
            start = nodes[count + 1, START]
            for i in range(start, start + nodes[count + 1, SIZE]):
                cuts[node] = min(cuts[node], keys[i])
            count += 2
        node += 1
    return count


@kernel
def _route(rows: Floats, lefts: Ints, axes: Ints, cuts: Floats, node_of: Ints) -> None:
    """From its root to its bucket. Many rows take each step together, so none waits for another."""
    for first in range(0, len(rows), 16):
        moved = 1
        while moved:
            moved = 0
            for i in range(np.uint64(first), np.uint64(min(first + 16, len(rows)))):
                node = node_of[i]
                node_of[i] = lefts[node] + (rows[i, axes[node]] >= cuts[node])
                moved |= node_of[i] ^ node


@kernel
def _deal(rows: Floats, bucket: Ints, ends: Ints, points: Floats, origin: Ints) -> None:
    for i in range(len(rows)):
        at = np.uint64(ends[bucket[i]])
        ends[bucket[i]] += 1
        origin[at] = i
        for k in range(rows.shape[1]):
            points[at, k] = rows[i, k]
