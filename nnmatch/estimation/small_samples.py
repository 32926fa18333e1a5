"""What is said when an arm has few units, weights, clusters or events."""

from collections.abc import Hashable, Iterable

import numpy as np

from nnmatch.inputs.sample import ARMS
from nnmatch.support.arrays import Bools, Ints
from nnmatch.support.errors import NnmatchWarning, SmallSampleWarning
from nnmatch.support.spelling import brief

_FEW_CLUSTERS, _FEW_CLUSTERS_IN_ARM, _FEW_UNITS, _FEW_EVENTS = 20, 5, 5, 5
Doubts = tuple[NnmatchWarning, ...]


def few_units(fewest: int) -> Doubts:
    if fewest >= _FEW_UNITS:
        return ()
    verdict = "there is no standard error" if fewest < 2 else "the interval is unreliable"
    return (SmallSampleWarning(f"One arm's mean rests on {fewest} of its units, so {verdict}."),)


def few_weights(effective_sizes: Iterable[float], used: Iterable[int]) -> Doubts:
    """By arm. A sandwich cannot see the noise of a unit that decides its own arm's mean."""
    return tuple(
        SmallSampleWarning(
            f"A few weights dominate the {name} arm, whose effective size is {size:.1f}, "
            "so intervals are unreliable; see overlap(), and consider `trim`."
        )
        for name, size, count in zip(ARMS, effective_sizes, used, strict=True)
        if size < min(_FEW_UNITS, count / 4)
    )


def few_clusters(clusters: Ints, used: Bools, name: Hashable) -> Doubts:
    """`used` marks, by arm, the rows that have weight."""
    control, treated = (np.count_nonzero(np.bincount(clusters, rows)) for rows in used)
    total = clusters.max() + 1
    counts = f"{total:,} clusters ({treated:,} with treated units, {control:,} with controls)"
    if min(control, treated) < 2:
        raise ValueError(
            f"cluster={brief(name)} has {counts}; each arm needs at least 2. Use finer clusters."
        )
    if total < _FEW_CLUSTERS or min(control, treated) < _FEW_CLUSTERS_IN_ARM:
        return (SmallSampleWarning(f"With only {counts}, the interval may be unreliable."),)
    return ()


def few_events(total: float, units: int, whose: str) -> Doubts:
    events = round(total)
    if not min(events, units - events) < _FEW_EVENTS <= units:
        return ()
    message = f"The {units:,} {whose} have {events:,} events, so the interval is rough."
    return (SmallSampleWarning(message),)
