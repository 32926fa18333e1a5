"""Cutting strata, and space within them, into cells that hold about equally many records."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from nnmatch.neighbors.points import Points
from nnmatch.support.arrays import Floats, Ints

_DEEPEST = 48
_STRATUM = 0  # the axis before the coordinates


@dataclass(frozen=True)
class Cut:
    axis: int
    at: float
    below: Cut | int  # a further cut, or a cell's number
    above: Cut | int


@dataclass(frozen=True)
class Cells:
    root: Cut | int
    count: int

    @classmethod
    def learn(cls, sample: Floats, per_cell: float) -> Cells:
        """Cut until no cell has much more than `per_cell` of the sample, a table of `axes`."""
        numbers = count()

        def grow(table: Floats, depth: int) -> Cut | int:
            pieces = math.ceil(table.shape[1] / per_cell - 0.1)
            best = _best_cut(table, pieces // 2 / pieces) if pieces > 1 else None
            if best is None or depth == _DEEPEST:
                return next(numbers)
            is_below = table[best[0]] <= best[1]
            return Cut(*best, *(grow(table[:, side], depth + 1) for side in (is_below, ~is_below)))

        root = grow(sample, 0)
        return cls(root, next(numbers))

    def reached(self, points: Points, radius: Floats) -> Iterator[tuple[int, Ints]]:
        """Each cell, with the points whose balls no cut separates from it."""
        table = axes(points)
        pending = [(self.root, np.arange(len(points)))]
        while pending:
            node, members = pending.pop()
            if not len(members):
                continue
            if isinstance(node, int):
                yield node, members
                continue
            gap = table[node.axis].take(members) - node.at
            reach = 0.0 if node.axis == _STRATUM else radius.take(members)
            pending.append((node.below, members.compress(gap <= reach)))
            pending.append((node.above, members.compress(gap > -reach)))


def axes(points: Points) -> Floats:
    return np.vstack([points.strata, *points.coordinates.T])


def _best_cut(table: Floats, share: float) -> tuple[int, float] | None:
    """Between strata if there are several; otherwise across a wide axis that divides evenly."""
    best, best_merit = None, 0.0
    for axis, row in enumerate(np.sort(table, axis=1)):
        steps = np.flatnonzero(np.diff(row)) + 1
        if not len(steps):
            continue
        step = steps[np.abs(steps - share * len(row)).argmin()]
        cut = axis, float(row[step - 1] + row[step]) / 2
        if axis == _STRATUM:
            return cut
        if (merit := row.std() * min(step, len(row) - step)) > best_merit:
            best, best_merit = cut, merit
    return best
