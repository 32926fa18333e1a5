"""Means and cross-products that merge across partitions without losing digits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnmatch.support.arrays import Floats

Wide = NDArray[np.floating[Any]]  # long doubles


@dataclass(frozen=True, eq=False)
class Moments:
    count: float
    mean: Wide
    products: Wide  # summed about the mean

    @classmethod
    def of(cls, table: Floats, weights: Floats) -> "Moments":
        count, height = float(weights.sum()), len(table)
        if not count:
            return cls(0.0, np.zeros(height), np.zeros((height, height)))
        offsets = np.subtract(table, table[:, :1], order="C")
        shift = np.array([(row * weights).sum() for row in offsets]) / count
        offsets -= shift[:, None]
        products = (offsets * weights) @ offsets.T
        # Pairwise sums: columns of equal variance must get equal scales, or their ties break.
        np.fill_diagonal(products, [(row * row * weights).sum() for row in offsets])
        return cls(count, table[:, 0].astype(np.longdouble) + shift, products.astype(np.longdouble))

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        share = np.longdouble(other.count) / count
        between = np.outer(gap, gap) * (self.count * share)
        return Moments(count, self.mean + gap * share, self.products + other.products + between)
