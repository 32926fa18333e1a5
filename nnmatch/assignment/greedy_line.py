"""Greedy pairs on a single score, in one pass, for data in which no choice is close."""

import numpy as np

from nnmatch.assignment.line import Line, allowed
from nnmatch.support.arrays import Bools, Ints
from nnmatch.support.compiler import kernel, step

_CLOSE = 1e-13  # a smaller margin between scores could be the rounding error of their fit


def greedy_along(
    line: Line, asks: Bools, n_matches: int, largest_first: bool
) -> tuple[Ints, Ints] | None:
    """Each pair's places on the line, as `greedy_pairs` makes them; None if there is a tie."""
    if np.diff(line.position).min() < _CLOSE:
        return None
    asks, n = asks[line.rows], len(asks)
    askers = np.ascontiguousarray(np.flatnonzero(asks)[:: -1 if largest_first else 1])
    # Each place points towards the next free donor on that side; both ends are stops.
    places, is_skipped = np.arange(n + 2, dtype=np.int32), np.pad(asks, 1)
    below, above = places - is_skipped, places + is_skipped
    partners = np.full((n_matches, len(askers)), -1)
    if not all(_in_turn(line, askers, below, above, partner) for partner in partners):
        return None
    turn, asker = np.nonzero(partners >= 0)
    return askers[asker], partners[turn, asker]


@kernel
def _in_turn(line: Line, askers: Ints, below: Ints, above: Ints, partner: Ints) -> bool:
    for i, asker in enumerate(askers):
        left, right = _follow(below, asker + 1) - 1, _follow(above, asker + 1) - 1
        to_left = to_right = np.inf
        if left >= 0 and allowed(line, asker, left):
            to_left = line.position[asker] - line.position[left]
        if right < len(line.position) and allowed(line, asker, right):
            to_right = line.position[right] - line.position[asker]
        if abs(to_left - to_right) < _CLOSE:
            return False
        if min(to_left, to_right) < np.inf:
            partner[i] = left if to_left < to_right else right
            below[partner[i] + 1], above[partner[i] + 1] = partner[i], partner[i] + 2
    return True


@step
def _follow(towards: Ints, place: int) -> int:
    while towards[place] != place:
        towards[place] = towards[towards[place]]
        place = np.int64(towards[place])  # type: ignore[assignment]
    return place
