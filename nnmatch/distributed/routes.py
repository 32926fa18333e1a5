"""Which of a cell's queries must go on to which other cells."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnmatch.distributed.cells import Cells
from nnmatch.neighbors.points import Points
from nnmatch.support.arrays import Bools, Floats, Ints


class Route(NamedTuple):
    """In many dimensions a cell has a route to every other, so each takes only a bit per query."""

    to: int
    arm: int
    size: int
    bits: NDArray[np.uint8]

    @classmethod
    def of(cls, to: int, arm: int, places: Ints) -> Route:
        """`places` rise, and count from the start of the arm."""
        flags = np.zeros(places[-1] + 1, bool)
        flags[places] = True
        return cls(to, arm, len(places), np.packbits(flags))

    def places(self, wave: int, waves: int) -> Ints:
        return wave + waves * np.flatnonzero(np.unpackbits(self.bits).view(bool)[wave::waves])


def reached_donors(
    cells: Cells, home: int, queries: Points, radii: Floats, boxes: dict[int, Floats]
) -> Iterator[tuple[int, Ints, Bools]]:
    """Another cell, some queries near it, and by arm whether each reaches its donors.

    `radii` are by arm. `boxes` has, for the arms searched, the donors' two corners in each cell.
    """
    # A wide margin over rounding: a needless request costs little, a lost one a match.
    reach = radii * (1 + 1e-9) + 1000 * queries.slack
    axes = queries.coordinates.T.copy()
    for other, near in cells.reached(queries, reach.max(axis=0)):
        if other == home:
            continue
        here = axes.take(near, axis=1)
        touches = np.zeros((len(radii), len(near)), bool)
        for arm, corners in boxes.items():
            low, high = corners[other, :, :, None]
            if low[0] <= high[0]:
                gaps = here - here.clip(low, high)
                touches[arm] = np.einsum("ij,ij->j", gaps, gaps) <= reach[arm].take(near) ** 2
        yield other, near, touches
