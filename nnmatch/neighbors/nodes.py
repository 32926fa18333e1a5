"""A tree's nodes, and cutting one in two."""

import numpy as np

from nnmatch.neighbors.lanes import WIDTH
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.compiler import kernel, step

# Columns of the array of nodes. A node's children are CHILD and CHILD + 1; a leaf has CHILD == 0.
START, SIZE, CHILD, AXIS, STRATUM = range(5)
_SAMPLE = 16  # points that choose a node's axis


def leaves_of(nodes: Ints) -> Ints:
    """In the order of their points."""
    leaves = np.flatnonzero(nodes[:, CHILD] == 0)
    return leaves[np.argsort(nodes[leaves, START], kind="stable")]  # type: ignore[no-any-return]


@kernel
def split(rows: Floats, order: Ints, keys: Floats, nodes: Ints, node: int, child: int) -> None:
    """Reorder a node's rows, and write its children at `child` and the place after."""
    start, size = nodes[node, START], nodes[node, SIZE]
    axis = _widest_axis(rows, order, start, size)
    least, most = np.inf, -np.inf
    for i in range(np.uint64(start), np.uint64(start + size)):
        keys[i] = key = rows[np.uint64(order[i]), np.uint64(axis)]
        least, most = min(least, key), max(most, key)
    cut = _cut(keys, order, start, start + size, (least + most) / 2)
    nodes[node, CHILD], nodes[node, AXIS] = child, axis
    nodes[child, START], nodes[child, SIZE] = start, cut - start
    nodes[child + 1, START], nodes[child + 1, SIZE] = cut, start + size - cut
    for new in range(child, child + 2):
        nodes[new, CHILD], nodes[new, AXIS], nodes[new, STRATUM] = 0, 0, nodes[node, STRATUM]


@step
def _widest_axis(rows: Floats, order: Ints, start: int, size: int) -> int:
    samples = _SAMPLE if size < 2048 else 16 * _SAMPLE
    best, widest = 0, -1.0
    for k in range(rows.shape[1]):
        origin = rows[order[start], k]
        sums = squares = 0.0
        for i in range(samples):
            offset = rows[np.uint64(order[np.uint64(start + i * size // samples)]), k] - origin
            sums += offset
            squares += offset * offset
        spread = squares - sums * sums / samples
        if spread > widest:
            best, widest = k, spread
    return best


@step
def _cut(keys: Floats, order: Ints, start: int, end: int, midrange: float) -> int:
    """Partition on a whole number of leaves, or between two tied values.

    The cut lies near the middle of the keys' range, not their median, so that a long tail gets
    leaves of its own and does not stretch its neighbours' boxes.
    """
    left = 0
    for i in range(np.uint64(start), np.uint64(end)):
        left += keys[i] < midrange
    leaves = (end - start + WIDTH - 1) // WIDTH
    fewest = max(leaves // 8, 1)
    middle = start + WIDTH * min(max((left + WIDTH // 2) // WIDTH, fewest), leaves - fewest)
    low, high = start, end
    while True:
        span = high - low
        a, b, c = keys[low + span // 4], keys[low + span // 2], keys[low + 3 * span // 4]
        pivot = max(min(a, b), min(max(a, b), c))
        below = _move_to_front(keys, order, low, high, pivot)
        if below == middle:
            return middle
        if below > middle:
            high = below
        elif below > low:
            low = below
        else:
            above = _move_to_front(keys, order, low, high, np.nextafter(pivot, np.inf))
            if above < middle:
                low = above
            elif above - low < WIDTH // 2 or above - low == end - start:
                return middle
            elif low > start and (above == end or middle - low < above - middle):
                return low
            else:
                return above  # type: ignore[no-any-return]


@step
def _move_to_front(keys: Floats, order: Ints, low: int, high: int, pivot: float) -> int:
    """Partition without branches: keys below the pivot go first. Returns where they end."""
    edge = np.uint64(low)
    for i in range(np.uint64(low), np.uint64(high)):
        key, row = keys[i], order[i]
        keys[i], order[i] = keys[edge], order[edge]
        keys[edge], order[edge] = key, row
        edge += np.uint64(key < pivot)
    return np.int64(edge)  # type: ignore[return-value]
