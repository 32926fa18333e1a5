"""An effect at several values of M."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from nnmatch.designs.pools import pool_size
from nnmatch.display import plots
from nnmatch.display.table import Table
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.pipeline import Plan, run, shared_with, without_trimming
from nnmatch.results.facts import comparison_row
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import whole_number
from nnmatch.support.notes import new_notes, warnings_in
from nnmatch.support.runtime import shows_progress


@dataclass(frozen=True, repr=False, eq=False)
class OverMatches(Table):
    """The estimate, its interval and the balance, with a row for each number of matches."""

    _chosen: int = field(kw_only=True)
    _scale: str = field(kw_only=True)

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimate and its interval against M, and return the axes."""
        return plots.over_matches(self._frame, chosen=self._chosen, scale=self._scale, ax=ax)


@serial_blas()
@shows_progress("trying numbers of matches")
def over_matches(
    plan: Plan, reported: Analysis, contrast: Contrast, counts: Iterable[int] | None
) -> OverMatches:
    plan.study.rows.require_memory("over_matches()")
    chosen, effect, outcome = plan.weighting.n_matches, reported.options, reported.outcome.name
    if chosen is None:
        raise ValueError("over_matches needs a matching design with an M; use nnmatch.match.")
    if counts is None:
        pool = pool_size(plan.sample, plan.population, quantile=0)
        most = min(max(4 * chosen, 32), pool // (2 if effect.cross_fit else 1))
        if plan.weighting.sets is not None:  # each donor serves once
            sizes, focal = plan.sample.arms.sizes, plan.weighting.sets.focal
            most = min(most, int(sizes[1 - focal] // sizes[focal]))
        counts = {chosen, *(2**power for power in range(most.bit_length()))}
    several = isinstance(counts, Iterable) and not isinstance(counts, str)
    listed = sorted({whole_number("n_matches", m, 1) for m in (counts if several else [counts])})
    if not listed:
        raise ValueError("n_matches is empty; list the values of M to try.")

    rows, notes = [], [f"The reported estimate uses M = {chosen}."]
    shared, pair = shared_with(plan, reported), (contrast.arm, contrast.reference)
    for count in listed:
        other, analysis = plan, reported
        if count != chosen:
            options = replace(without_trimming(plan), n_matches=count, check_overlap=False)
            ((other, analysis),) = run(plan.study, options, [outcome], effect, shared=shared)
        news = warnings_in(new_notes(analysis.notes, reported.notes))
        notes += [f"M = {count}: {text}" for text in news]
        balance = comparison_row(other.moments, plan.population, *pair)
        rows.append(analysis.contrast(*pair).estimate.row() | balance)
    return OverMatches(
        f"{plan.population.name} on {plan.study.labels[outcome]} ({effect.scale}), "
        "by number of matches",
        pd.DataFrame(rows, pd.Index(listed, name="n_matches")),
        tuple(notes),
        _chosen=chosen,
        _scale=effect.scale,
    )
