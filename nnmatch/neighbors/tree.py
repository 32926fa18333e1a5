"""A k-d tree over distinct points, with one root per stratum and leaves of up to 32 points."""

from typing import NamedTuple

import numpy as np

from nnmatch.neighbors.buckets import fill_buckets
from nnmatch.neighbors.lanes import WIDTH, aligned_array
from nnmatch.neighbors.nodes import CHILD, SIZE, START, leaves_of, split
from nnmatch.support.arrays import Floats, Ints, Singles
from nnmatch.support.compiler import kernel, step

# Larger float32 coordinates would overflow when squared; no ball reaches this far.
_FARTHEST = 2.0**56


class Tree(NamedTuple):
    points: Floats  # distinct points in tree order, for exact distances
    copies: Floats  # rows at each point
    lanes: Singles  # scaled float32 points; each leaf is stored axis by axis
    nodes: Ints  # node s is the root of stratum s
    boxes: Singles  # per node, flat: the low corner, then the high corner
    has_copies: bool


def build_tree(rows: Floats, strata: Ints, n_strata: int, scale: float) -> tuple[Tree, Ints]:
    """Return the tree, and each row's position in it."""
    n, d = rows.shape
    nodes, sizes, buckets, points, origin = fill_buckets(rows, strata, n_strata)
    most = int(sizes.max())
    copies = np.zeros(n + WIDTH)
    position = np.empty(n, np.int64)
    table = np.empty(4 * most, np.int32)
    scratch = np.empty((most, d)), np.empty(most), *np.empty((3, most), np.int64)
    count, distinct = _split_buckets(
        points, origin, buckets, sizes, nodes, table, copies, position, *scratch
    )
    nodes, points = nodes[:count].copy(), points[:distinct]

    lanes = aligned_array(points.size + WIDTH, np.float32)
    boxes = np.empty(2 * d * count, np.float32)
    lanes[-WIDTH:] = 0
    _fill(points, scale, nodes, lanes, boxes)
    return Tree(points, copies[: distinct + WIDTH], lanes, nodes, boxes, distinct < n), position


def leaves_in_order(tree: Tree) -> Ints:
    leaves = leaves_of(tree.nodes)
    return leaves.compress(tree.nodes[leaves, SIZE] > 0)


@step
def _find_copies(rows: Floats, table: Ints, distinct: Floats, copy_of: Ints) -> int:
    """List the distinct rows, and point each row to its own among them. Returns their number."""
    (n, d), count, slots = rows.shape, 0, 1
    while slots < 2 * n:
        slots *= 2
    for slot in range(slots):
        table[slot] = -1
    for i in range(n):
        code = np.uint64(0)
        for k in range(d):
            bits = np.float64(rows[i, k]).view(np.uint64)
            code = (code ^ (code >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + bits
        code = (code ^ (code >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        copy_of[i] = np.int64(code >> np.uint64(32))
    for i in range(n):
        slot = copy_of[i] & (slots - 1)
        while table[np.uint64(slot)] >= 0:
            other, k = np.uint32(table[np.uint64(slot)]), 0
            while k < d and distinct[other, k] == rows[i, k]:
                k += 1
            if k == d:
                break
            slot = (slot + 1) & (slots - 1)
        if table[np.uint64(slot)] < 0:
            table[np.uint64(slot)] = count
            for k in range(d):
                distinct[np.uint64(count), k] = rows[i, k]
            count += 1
        copy_of[i] = table[np.uint64(slot)]
    return count


@kernel
def _split_buckets(
    points: Floats, origin: Ints, buckets: Ints, sizes: Ints, nodes: Ints, table: Ints,
    copies: Floats, position: Ints,
    distinct: Floats, keys: Floats, order: Ints, copy_of: Ints, place: Ints,
) -> tuple[int, int]:  # fmt: skip
    """Rewrite `points` in tree order, each once. Returns the numbers of nodes and of points."""
    count, read, written = len(sizes), 0, 0
    for bucket in buckets:
        size = _find_copies(points[read : read + sizes[bucket]], table, distinct, copy_of)
        for i in range(size):
            order[i] = i
        nodes[bucket, START], nodes[bucket, SIZE] = 0, size
        node, following = bucket, count
        while node < count:  # the bucket, then its descendants as they arise
            if nodes[node, SIZE] > WIDTH:
                split(distinct, order, keys, nodes, node, count)
                count += 2
            nodes[node, START] += written
            node, following = following, following + 1
        for i in range(size):
            place[np.uint64(order[i])] = written + i
            for k in range(points.shape[1]):
                points[np.uint64(written + i), k] = distinct[np.uint64(order[i]), k]
        for i in range(sizes[bucket]):
            at = place[np.uint64(copy_of[i])]
            position[origin[np.uint64(read + i)]] = at
            copies[np.uint64(at)] += 1
        read, written = read + sizes[bucket], written + size
    return count, written


@kernel
def _fill(points: Floats, scale: float, nodes: Ints, lanes: Singles, boxes: Singles) -> None:
    d = points.shape[1]
    for node in range(len(nodes) - 1, -1, -1):
        start, size, child = nodes[node, START], nodes[node, SIZE], nodes[node, CHILD]
        if child:
            nodes[node, SIZE] = nodes[child, SIZE] + nodes[child + 1, SIZE]
        for k in range(d):
            if child:
                left, right = 2 * d * child + k, 2 * d * (child + 1) + k
                low, high = min(boxes[left], boxes[right]), max(boxes[left + d], boxes[right + d])
            else:
                low, high = np.float32(np.inf), np.float32(-np.inf)
                for i in range(size):
                    value = np.float32(
                        min(max(points[start + i, k] * scale, -_FARTHEST), _FARTHEST)
                    )
                    lanes[start * d + k * size + i] = value
                    low, high = min(low, value), max(high, value)
            boxes[2 * d * node + k], boxes[2 * d * node + d + k] = low, high
