"""Cutting columns into bins of about equal counts."""

from dataclasses import dataclass

import numpy as np

from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.compiler import kernel


@dataclass(frozen=True)
class Binning:
    edges: Floats  # by column: cut points midway between observed values, then infinities
    widths: Ints  # bins in use, by column

    @classmethod
    def learn(cls, values: Floats, n_bins: int) -> Binning:
        """`n_bins` is at most 256."""
        ordered = np.array(values.T, order="C")
        ordered.sort()
        edges = np.full((len(ordered), n_bins + 4), np.inf)
        widths = np.empty(len(ordered), np.int64)
        _find_edges(ordered, n_bins, edges, widths)
        return cls(edges, widths)

    def apply(self, values: Floats) -> Ints:
        """Row-major bin numbers."""
        bins = np.empty(values.shape, np.uint8)
        _find_bins(
            np.ascontiguousarray(values.T), self.edges, self.widths, np.empty(256, np.int64), bins
        )
        return bins


@kernel
def _find_edges(ordered: Floats, n_bins: int, edges: Floats, widths: Ints) -> None:
    """Every gap between values if there are few; otherwise the first after each quantile."""
    p, n = ordered.shape
    for j in range(p):
        gaps = last = 0
        for i in range(n - 1):
            is_gap = ordered[j, i + 1] - ordered[j, i] > 1e-9
            gaps, last = gaps + is_gap, max(last, i * is_gap)
        count = i = 0
        for k in range(1, min(gaps + 1, n_bins)):
            wanted = i if gaps < n_bins else min(k * n // n_bins, last)
            if wanted >= i:
                i = wanted
                while ordered[j, i + 1] - ordered[j, i] <= 1e-9:
                    i += 1
                # Just off the middle, where an unseen whole number could leave it to rounding.
                edges[j, count] = ordered[j, i] + 0.4999 * (ordered[j, i + 1] - ordered[j, i])
                count, i = count + 1, i + 1
        widths[j] = count + 1


@kernel
def _find_bins(columns: Floats, edges: Floats, widths: Ints, counts: Ints, bins: Ints) -> None:
    """Counting the edges below a value vectorises, and so beats a binary search."""
    p, n = columns.shape
    for first in range(0, n, len(counts)):
        for j in range(p):
            values = columns[j, first : first + len(counts)]
            for i in range(len(values)):
                counts[i] = 0
            for k in range(0, widths[j] - 1, 4):
                a, b, c, d = edges[j, k], edges[j, k + 1], edges[j, k + 2], edges[j, k + 3]
                for i in range(len(values)):
                    counts[i] += (
                        (a < values[i]) + (b < values[i]) + (c < values[i]) + (d < values[i])
                    )
            for i in range(len(values)):
                bins[first + i, j] = counts[i]
