"""Matches on a cluster, with the sums along them that the in-memory `Matches` offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nnmatch.designs.base import Search
from nnmatch.designs.matches import Neighbourhoods
from nnmatch.distributed import steps
from nnmatch.distributed.placement import on_rows, place
from nnmatch.distributed.search import Traffic, search
from nnmatch.estimation.analysis import modelled_arms
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.variance import LOCAL, local_residuals, variance_form
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.neighbors.metric import Metric
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.blocks import per_row


@dataclass(frozen=True, eq=False)
class ClusterMatches:
    """One journey finds the matches and sums the `carried` values, and no others, over them."""

    n_matches: int
    most_matches: int
    traffic: Traffic
    n_arms: int
    carried: Sequence[Floats]
    tally: Floats  # at each row

    @property
    def received(self) -> Floats:
        return self.tally[steps.USES]  # type: ignore[no-any-return]

    @property
    def received_squares(self) -> Floats:
        return self.tally[steps.USES_SQUARED]  # type: ignore[no-any-return]

    def mean_of_matches(self, values: Floats) -> Floats:
        rows = [self._rows(steps.ACROSS + arm, values)[1] for arm in range(self.n_arms)]
        return self.tally[rows]

    def neighbourhoods(self, values: Floats, neighbors: int, wanted: Bools) -> Neighbourhoods:
        return Neighbourhoods(*(self.tally[row] for row in self._rows(steps.WITHIN, values)))

    def _rows(self, kind: int, values: Floats) -> tuple[int, int, int]:
        """Where the tally has a kind of ball's size, and its mean and mean square of values."""
        count, at = len(self.carried), [each is values for each in self.carried].index(True)
        size = steps.size_row(kind, 2 * count)
        return size, size + 1 + at, size + 1 + count + at


def search_carrying(
    sample: Sample,
    estimand: Estimand,
    effect: EffectOptions,
    outcomes: Sequence[Outcome],
    model_of: Callable[[Outcome], Any],
) -> Search:
    """A search that takes along the residuals whose local variances will be asked for."""
    carried = []
    if variance_form(effect, reuses_rows=True, is_plain=True) == LOCAL and not effect.cluster:
        for outcome in outcomes:
            arms = modelled_arms(estimand, outcome, effect)
            carried.append(local_residuals(sample, outcome, model_of(outcome), arms)[0])
    return partial(_find, carried, effect.variance_neighbors)  # type: ignore[return-value]


def _find(
    carried: list[Floats],
    neighbors: int,
    sample: Sample,
    metric: Metric,
    donor_arms: tuple[int, ...],
    asking: Bools,
    n_matches: int,
    limit: None = None,
) -> ClusterMatches:
    counts = sample.arms.count(asking).by_arm
    searches = [
        steps.Search(donor, asker, n_matches)
        for donor in donor_arms
        for asker, count in enumerate(counts)
        if count and asker != donor
    ]
    if carried:
        searches += [steps.Search(arm, arm, neighbors + 1) for arm in donor_arms]
    powers = per_row(_powers, asking, *carried)
    placement = place(sample, metric, n_matches, powers, 2 * len(carried))
    tallies, traffic = search(placement, tuple(searches), sum(counts))
    most = placement.cluster.reduce(
        partial(_most_matches, placement.n_arms, 2 * len(carried)), tallies, merge=max
    )
    wanted = slice(None) if carried else slice(steps.USES + 1)
    tally = on_rows(placement, placement.cluster.map(lambda whole: whole[wanted], tallies))
    return ClusterMatches(n_matches, most, traffic, len(sample.arms), carried, tally)


def _powers(rows: Bools, *carried: Floats) -> Floats:
    values = np.array(carried).reshape(len(carried), len(rows))
    return np.vstack([values, values**2])


def _most_matches(n_arms: int, n_carried: int, tally: Floats) -> int:
    sizes = [steps.size_row(steps.ACROSS + arm, n_carried) for arm in range(n_arms)]
    return int(tally[sizes].max(initial=0))
