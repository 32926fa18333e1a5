"""Rows as the search sees them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nnmatch.support.arrays import Bools, Floats, Ints

# Two distances tie when they differ by no more than rounding explains: this share of the
# distance itself and of the size of the query's coordinates.
TIE_GROWTH = 4 * 2.0**-52


@dataclass(frozen=True)
class Points:
    coordinates: Floats  # C-ordered; Euclidean distance between them is the metric
    slack: Floats  # how far rounding of the inputs can move a distance from this row
    strata: Ints  # rows match only within a stratum
    trees: dict[Any, Any] = field(default_factory=dict, init=False)  # kept for later searches

    @cached_property
    def extent(self) -> float:
        """The largest coordinate, in absolute value."""
        return float(max(self.coordinates.max(), -self.coordinates.min()))

    def __len__(self) -> int:
        return len(self.coordinates)

    def __getitem__(self, rows: Bools | Ints | slice) -> Points:
        if isinstance(rows, slice):
            coordinates = np.ascontiguousarray(self.coordinates[rows])
            return Points(coordinates, self.slack[rows], self.strata[rows])
        index = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Points(self.coordinates.take(index, axis=0), self.slack[index], self.strata[index])
