"""Matched sets that do not overlap: pairs, the sets of full matching, subclasses and cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnmatch.inputs.arms import Arms
from nnmatch.learners.index.propensity import Propensity
from nnmatch.support.arrays import Floats, Ints, blocks, expand_ranges


@dataclass(frozen=True, eq=False)
class FittedScore:
    """The propensity that the sets were matched on, as it was fitted to the rows in `order`."""

    model: Propensity
    order: Ints | slice


@dataclass(frozen=True, eq=False)
class Sets:
    """Every set holds both arms."""

    codes: Ints  # per row, from 0; -1 for a row in no set
    arms: Arms
    survey: Floats
    coordinates: Floats  # Euclidean distance between rows is the metric
    focal: int  # the arm whose units are said to have matches
    n_matches: int | None = None  # wanted for each of them
    fitted_score: FittedScore | None = None

    @cached_property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes + 1, values, self.count + 1)[1:], np.float64)

    def at_rows(self, by_set: Floats) -> Floats:
        """0 at the rows in no set."""
        return np.append(by_set, 0)[self.codes]

    def sums_by_arm(self, values: Floats) -> Floats:
        """Shape (arms, sets)."""
        return np.array([self.sums(values * members) for members in self.arms.members])

    @cached_property
    def sizes(self) -> Ints:
        """Shape (arms, sets)."""
        return self.sums_by_arm(np.ones(1)).astype(np.int64)

    @property
    def n_pairs(self) -> int:
        return int(self.sizes[0] @ self.sizes[1])

    @property
    def are_pairs(self) -> bool:
        return self.n_pairs == self.count

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of its arm's survey weight in its set."""
        inverses = [self.at_rows(1 / totals) for totals in self.sums_by_arm(self.survey)]
        return self.survey * self.arms.own(inverses)

    def pairs(self) -> tuple[Ints, Ints, Floats, Floats]:
        """Unit, match, distance, and the match's share of the unit; by unit, nearest first."""
        is_focal, in_set = self.arms.members[self.focal], self.codes >= 0
        units, donors = np.flatnonzero(in_set & is_focal), np.flatnonzero(in_set & ~is_focal)
        donors, sizes = donors[np.argsort(self.codes[donors])], self.sizes[1 - self.focal]
        own_set = self.codes[units]
        unit, match = expand_ranges((np.cumsum(sizes) - sizes)[own_set], sizes[own_set])
        unit, match, distance = units[unit], donors[match], np.empty(len(unit))
        for some in blocks(len(unit), self.coordinates.shape[1]):
            gaps = self.coordinates[unit[some]] - self.coordinates[match[some]]
            distance[some] = np.linalg.norm(gaps, axis=1)
        order = np.lexsort((match, distance, unit))
        return unit[order], match[order], distance[order], self.shares[match[order]]
