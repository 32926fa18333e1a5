"""A binary heap of numbered items, whose keys can be lowered."""

from typing import NamedTuple

import numpy as np

from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.compiler import step


class Heap(NamedTuple):
    keys: Floats
    items: Ints
    place: Ints  # by item; -1 if it is not in the heap
    size: Ints  # one number


def empty_heap(n_items: int) -> Heap:
    return Heap(
        np.empty(n_items), np.empty(n_items, np.int64), np.full(n_items, -1), np.zeros(1, np.int64)
    )


@step
def push(heap: Heap, item: int, key: float) -> None:
    """Add an item, or lower its key."""
    at = heap.place[item]
    if at < 0:
        at = heap.size[0]
        heap.size[0] += 1
    while at and heap.keys[(at - 1) >> 1] > key:
        above = (at - 1) >> 1
        _put(heap, at, heap.items[above], heap.keys[above])
        at = above
    _put(heap, at, item, key)


@step
def pop(heap: Heap) -> int:
    """Remove the item with the least key."""
    least, size = heap.items[0], heap.size[0] - 1
    item, key, at = heap.items[size], heap.keys[size], 0
    while 2 * at + 1 < size:
        below = 2 * at + 1
        below += heap.keys[below + 1] < heap.keys[below]
        if heap.keys[below] >= key:
            break
        _put(heap, at, heap.items[below], heap.keys[below])
        at = below
    _put(heap, at, item, key)
    heap.place[least], heap.size[0] = -1, size
    return least  # type: ignore[no-any-return]


@step
def clear(heap: Heap) -> None:
    for at in range(heap.size[0]):
        heap.place[heap.items[at]] = -1
    heap.size[0] = 0


@step
def _put(heap: Heap, at: int, item: int, key: float) -> None:
    heap.items[at], heap.keys[at], heap.place[item] = item, key, at
