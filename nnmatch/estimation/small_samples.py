"""What is said when an arm has few units, weights, clusters or events."""

from typing import NamedTuple

import numpy as np

from nnmatch.inputs.arms import Arms
from nnmatch.inputs.sample import Groups
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blocks import group_sums
from nnmatch.support.errors import SmallSampleWarning
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import option, some

_FEW_CLUSTERS, _FEW_CLUSTERS_IN_ARM, _FEW_UNITS = 20, 5, 5
FEW_EVENTS = 5


class WeightSums(NamedTuple):
    """Per arm."""

    used: Ints  # the rows that have weight
    totals: Floats
    squares: Floats

    @classmethod
    def of(cls, members: Bools, weights: Floats) -> WeightSums:
        in_arm = members * weights
        return cls(
            np.array(list(map(np.count_nonzero, in_arm))), in_arm.sum(axis=1), in_arm @ weights
        )

    @property
    def effective_sizes(self) -> Floats:
        """Kish's."""
        return self.totals**2 / self.squares


def few_units(arms: Arms, used: Ints) -> Notes:
    arm = int(used.argmin())
    if used[arm] >= _FEW_UNITS:
        return ()
    verdict = "there is no standard error" if used[arm] < 2 else "the interval is unreliable"
    mean = "One arm's mean" if len(arms) == 2 else f"The mean of {arms.title(arm)}"
    text = f"{mean} rests on {used[arm]} of its units, so {verdict}."
    return (Note("few units", text, SmallSampleWarning, (arm, int(used[arm]))),)


def few_weights(arms: Arms, sums: WeightSums) -> Notes:
    """A sandwich cannot see the noise of a unit that decides its own arm's mean."""
    notes = []
    for arm, size in enumerate(sums.effective_sizes.round(9)):
        if size < min(_FEW_UNITS, sums.used[arm] / 4):
            text = (
                f"A few weights dominate {arms.title(arm)}, whose effective size is {size:.1f}, so "
                f"intervals are unreliable; look at the overlap, and consider {option('trim')}."
            )
            notes.append(Note("few weights", text, SmallSampleWarning, (arm, size)))
    return tuple(notes)


def few_clusters(arms: Arms, clusters: Groups, is_used: Bools) -> Notes:
    per_arm = [
        np.count_nonzero(group_sums(clusters.codes, arms.members[arm] & is_used, clusters.count))
        for arm in range(len(arms))
    ]
    parts = [f"{count:,} with {arms.units(arm)}" for arm, count in enumerate(per_arm)]
    counts = f"{clusters.count:,} clusters ({', '.join(reversed(parts))})"
    if min(per_arm) < 2:
        raise ValueError(
            f"Clustering by {some(clusters.columns) or 'copies of a row'} gives {counts}; "
            "each arm needs at least 2. Use finer clusters."
        )
    if clusters.count >= _FEW_CLUSTERS and min(per_arm) >= _FEW_CLUSTERS_IN_ARM:
        return ()
    text = f"With only {counts}, the interval may be unreliable."
    return (Note("few clusters", text, SmallSampleWarning, tuple(per_arm)),)


def few_events(arms: Arms, arm: int, events: int, units: int) -> Notes:
    if not min(events, units - events) < FEW_EVENTS <= units:
        return ()
    text = f"The {units:,} {arms.units(arm)} have {events:,} events, so the interval is rough."
    return (Note("few events", text, SmallSampleWarning, (arm, events, units)),)
