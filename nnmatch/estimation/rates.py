"""Counts over person-time: each arm's rate is its mean count over its mean time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.small_samples import FEW_EVENTS
from nnmatch.inputs.outcome import Outcome
from nnmatch.support.arrays import Floats
from nnmatch.support.errors import FitError, SmallSampleWarning
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import setting


def rates(counts: Analysis, analyse: Callable[[Outcome], Analysis], weights: Floats) -> Analysis:
    """From the analysis of the counts alone. `weights` are the design's.

    Treatment can change the time too, so that gets its own analysis. A third, of the ratio's
    linear approximation, gives the standard errors by whichever formula the design calls for.
    """
    outcome, arms = counts.outcome, counts.arms
    assert outcome.person_time is not None

    def analyse_values(values: Floats) -> Analysis:
        like = Outcome.of(
            outcome.name, np.where(outcome.observed, values, np.nan), outcome.predictors
        )
        return analyse(replace(outcome, values=like.values, range=like.range, is_two_valued=False))

    times = analyse_values(outcome.person_time)
    if min(*times.means, *times.plain_means) <= 0:
        raise FitError(
            "An arm's mean person-time is estimated as 0 or less, so it has no rate; check the "
            f"overlap, or use {setting('outcome_model', None)}."
        )
    own_rate = (counts.means / times.means)[arms.codes]
    excess_events = outcome.values - own_rate * outcome.person_time
    found = analyse_values(own_rate + excess_events / times.means[arms.codes])
    return replace(
        found,
        outcome=replace(found.outcome, range=outcome.range),
        plain_means=counts.plain_means / times.plain_means,
        notes=found.notes + _few_events(counts, weights),
    )


def _few_events(counts: Analysis, weights: Floats) -> Notes:
    notes = []
    for arm, events in enumerate(counts.arms.sums(counts.outcome.values * (weights > 0))):
        if events < FEW_EVENTS:
            text = f"The {counts.arms.units(arm)} have {events:g} events, so the interval is rough."
            notes.append(Note("few events", text, SmallSampleWarning, (arm, events)))
    return tuple(notes)
