"""Each arm's hazard over time, which is left free, given the rows' relative hazards.

Time is counted in slots, the positions of the distinct times. A few pieces divide them, and a
row's relative hazard is constant within a piece.
"""

from dataclasses import dataclass, replace

import numpy as np

from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blocks import group_sums

_TIE_STEPS = 3


@dataclass(frozen=True, eq=False)
class Spells:
    """The rows' time at risk of one kind of ending."""

    arm: Ints
    slots: Ints  # the last in which the row is seen
    happened: Bools
    last_share: Floats  # of that slot, for which a row that ended otherwise was at risk
    weights: Floats
    n_arms: int
    n_slots: int

    def of_rows(self, rows: Ints) -> Spells:
        names = ("arm", "slots", "happened", "last_share", "weights")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def totals(self, values: Floats | Bools) -> Floats:
        """Weighted sums by last slot; shape (arms, slots)."""
        cells, size = self.arm * self.n_slots + self.slots, self.n_arms * self.n_slots
        return group_sums(cells, self.weights * values, size).reshape(self.n_arms, -1)


@dataclass(frozen=True, eq=False)
class Baseline:
    edges: Ints  # the first slot of each piece, then the number of slots
    before: Floats  # shape (arms, slots + 1): the cumulative hazard before each slot
    last_exposure: Floats  # per row: the hazard that it met in its last slot

    @classmethod
    def fit(cls, spells: Spells, edges: Ints, relative: Floats) -> Baseline:
        """`relative` has shape (pieces, rows).

        This is Breslow's estimate, except that a row whose event is tied with many others counts
        as at risk for only the expected part of its slot. Times in whole years need that.
        """
        later = np.zeros((spells.n_arms, spells.n_slots))
        for piece, risks in enumerate(relative):
            start, end = edges[piece : piece + 2]
            later[:, start:end] = sums_after(spells.totals(risks)[:, start:])[:, : end - start]
        own = relative[piece_of(edges, spells.slots), np.arange(len(spells.slots))]
        events = spells.totals(spells.happened)
        share = np.where(spells.happened, 0.5, spells.last_share)
        for _ in range(_TIE_STEPS):
            steps = ratio(events, later + spells.totals(own * share))
            in_last = steps[spells.arm, spells.slots]
            share = np.where(spells.happened, _share_before_event(own * in_last), share)
        return cls(edges, np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0))), in_last * share)

    def by_piece(self, arm: Ints, slots: Ints | int) -> Floats:
        """Shape (pieces, rows): the hazard that each piece adds before these slots."""
        starts, ends = self.edges[:-1, None], self.edges[1:, None]
        return self.before[arm, np.clip(slots, starts, ends)] - self.before[arm, starts]  # type: ignore[no-any-return]

    def exposure(self, spells: Spells) -> Floats:
        """Shape (pieces, rows): the expected events of the fitted rows, at a relative hazard 1."""
        exposure = self.by_piece(spells.arm, spells.slots)
        rows = np.arange(len(spells.slots))
        exposure[piece_of(self.edges, spells.slots), rows] += self.last_exposure
        return exposure


def cut_points(slots: Ints, count: int, n_slots: int) -> Ints:
    """The edges of at most `count` runs of slots, which share these events evenly."""
    inner = np.quantile(slots, np.arange(1, count) / count, method="lower") if len(slots) else slots
    return np.unique([0, *(inner[inner < slots.max(initial=0)] + 1), n_slots])


def piece_of(edges: Ints, slots: Ints) -> Ints:
    return np.searchsorted(edges, slots, side="right") - 1


def sums_after(values: Floats) -> Floats:
    """Along the last axis, the sum of the entries that follow each one."""
    sums = np.zeros(values.shape)
    np.cumsum(values[..., :0:-1], axis=-1, out=sums[..., :-1][..., ::-1])
    return sums


def ratio(numerator: Floats | float, denominator: Floats, empty: float = 0.0) -> Floats:
    """`empty` where nothing is left to divide by."""
    out = np.full(np.broadcast_shapes(np.shape(numerator), denominator.shape), empty)
    np.divide(numerator, denominator, out=out, where=denominator > 0)
    return out


def _share_before_event(hazard: Floats) -> Floats:
    """The mean of an exponential time with this rate, given that it is below 1."""
    hazard = np.clip(hazard, 1e-4, 30)
    return 1 / hazard - 1 / np.expm1(hazard)
