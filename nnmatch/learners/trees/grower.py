"""Growing and applying shallow trees on binned columns.

A tree is a heap: node i has children 2i and 2i + 1, and the root is 1. A *sum* is a complex
number, the gradient's total and the curvature's, so that one addition updates both.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.compiler import kernel, step

Sums = NDArray[np.complex128]
_UNSPLIT = 255  # a threshold that sends every row left


class Grower:
    """The scratch arrays for growing trees of one depth, one at a time."""

    def __init__(self, bins: Ints, widths: Ints, depth: int, least: float, rate: float) -> None:
        starts = np.append(0, np.cumsum(widths)).astype(np.uint64)
        self._fixed: tuple[Any, ...] = (
            bins, starts, least, rate,
            np.empty((2**depth, starts[-1]), np.complex128),
            np.empty(2 ** (depth + 1), np.complex128),
            np.empty(2 ** (depth + 1), np.uint8),
            np.empty(starts[-1]),
            *np.empty((2, len(bins)), np.uint32),
        )  # fmt: skip

    def grow(
        self, gradient: Floats, curvature: Floats, splits: Ints, leaves: Floats, scores: Floats
    ) -> None:
        """Fill `splits` (column, threshold) and `leaves`, and add the tree to `scores`.

        Rows with no curvature are held out: they are routed, but do not shape the tree.
        """
        _grow(gradient, curvature, splits, leaves, scores, *self._fixed)


@step
def _best_cut(below: Sums, total: complex, least: float, gains: Floats) -> int:
    """The bin after which to cut, or -1. `below` has each column's running sums over its bins."""
    best = np.int64(0)
    for b in range(len(gains)):
        left, right = below[b], total - below[b]
        one, other = left.imag + least, right.imag + least
        gain = (left.real * left.real * other + right.real * right.real * one) / (one * other)
        gains[b] = gain if min(left.imag, right.imag) > least * (1 - 1e-7) else 0.0
        best = max(best, np.float64(gains[b]).view(np.int64))  # unlike floats, these vectorise
    # The margin keeps rounding from choosing between equally good cuts.
    enough = np.int64(best).view(np.float64) * (1 - 1e-7)
    if enough <= total.real * total.real / (total.imag + least) + 1e-12:
        return -1
    cut = 0
    while gains[np.uint64(cut)] < enough:
        cut += 1
    return cut


@kernel
def _grow(
    gradient: Floats, curvature: Floats, splits: Ints, leaves: Floats, scores: Floats,
    bins: Ints, starts: Ints, least: float, rate: float,
    below: Sums, totals: Sums, is_summed: Ints, gains: Floats, node_of: Ints, listed: Ints,
) -> None:  # fmt: skip
    (n, p), count = bins.shape, np.uint64(0)
    for i in range(n):
        node_of[i], listed[count] = 1, i
        count += np.uint64(curvature[i] > 0)
    first, is_summed[1] = 1, 1
    while first < len(splits):
        # Only the smaller child is summed; the other is its parent less its sibling.
        for node in range(first, 2 * first):
            for b in range(len(gains) * is_summed[node]):
                below[node, b] = 0
        for k in range(count):
            i = listed[k]
            at, value = node_of[i], complex(gradient[i], curvature[i])
            for j in range(p):
                below[at, starts[j] + bins[i, j]] += value
        for node in range(first, 2 * first):
            if is_summed[node]:
                for j in range(p):
                    running = 0j
                    for b in range(starts[j], starts[j + 1]):
                        running += below[node, b]
                        below[node, b] = running
                if node == 1:
                    totals[1] = running
                else:
                    for b in range(len(gains)):
                        below[node ^ 1, b] = below[node // 2, b] - below[node, b]
        for node in range(first, 2 * first):
            total, cut, j = totals[node], -1, 0
            if (is_summed[node] or is_summed[node ^ 1]) and total.imag > 2 * least * (1 - 1e-7):
                cut = _best_cut(below[node], total, least, gains)
            while cut >= np.int64(starts[j + 1]):
                j += 1
            splits[node, 0] = j
            splits[node, 1] = _UNSPLIT if cut < 0 else cut - np.int64(starts[j])
            left = total if cut < 0 else below[node, cut]
            totals[2 * node], totals[2 * node + 1] = left, total - left
            is_summed[2 * node] = cut >= 0 and 2 * left.imag < total.imag
            is_summed[2 * node + 1] = cut >= 0 and 2 * left.imag >= total.imag
        count = np.uint64(0)
        for i in range(n):
            at = node_of[i]
            node_of[i] = 2 * at + (bins[i, splits[at, 0]] > splits[at, 1])
            listed[count] = i
            count += np.uint64(is_summed[node_of[i]] & (curvature[i] > 0))
        first *= 2
    for leaf in range(first):
        leaves[leaf] = rate * totals[first + leaf].real / (totals[first + leaf].imag + least)
    for i in range(n):
        scores[i] += leaves[np.uint64(node_of[i] - first)]


@kernel
def add_trees(bins: Ints, splits: Ints, leaves: Floats, node_of: Ints, scores: Floats) -> None:
    """Add every tree's leaf value to each row's score."""
    width = splits.shape[1]
    for tree in range(len(splits)):
        for i in range(len(bins)):
            node_of[i] = 1
        first = 1
        while first < width:
            for i in range(len(bins)):
                at = node_of[i]
                node_of[i] = 2 * at + (bins[i, splits[tree, at, 0]] > splits[tree, at, 1])
            first *= 2
        for i in range(len(bins)):
            scores[i] += leaves[tree, np.uint64(node_of[i] - width)]
