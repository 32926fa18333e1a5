"""An effect at several values of M."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from nnmatch.display import plots
from nnmatch.display.table import Table
from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.options import EffectOptions
from nnmatch.neighbors.count import smallest_pool
from nnmatch.study.facts import balance_facts
from nnmatch.study.plan import Plan, make_plan
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import whole_number
from nnmatch.support.errors import unheard


@dataclass(frozen=True, repr=False, eq=False)
class OverMatches(Table):
    """A row per M."""

    _chosen: int = field(kw_only=True)
    _scale: str = field(kw_only=True)

    def plot(self, ax: Any = None) -> Any:
        """The estimate and its interval against M."""
        return plots.over_matches(self._frame, chosen=self._chosen, scale=self._scale, ax=ax)


@serial_blas()
def over_matches(
    plan: Plan, reported: Analysis, options: EffectOptions, counts: Iterable[int] | None
) -> OverMatches:
    matches = plan.weighting.matches
    if matches is None:
        raise ValueError("over_matches needs a matching design; use nnmatch.match.")
    chosen = matches.n_matches
    if counts is None:
        pool = smallest_pool(plan.sample.stratum_counts(), tuple(matches.sides), 1, None)
        most = min(max(4 * chosen, 32), pool // (2 if options.cross_fit else 1))
        counts = {chosen, *(2**power for power in range(most.bit_length()))}
    several = isinstance(counts, Iterable) and not isinstance(counts, str)
    listed = sorted({whole_number("n_matches", m, 1) for m in (counts if several else [counts])})
    if not listed:
        raise ValueError("n_matches is empty; list the values of M to try.")
    rows, notes = [], [f"The reported estimate uses M = {chosen}."]
    for count in listed:
        other, analysis = plan, reported
        if count != chosen:
            design = replace(plan.options, n_matches=count, check_overlap=False)
            other = make_plan(plan.sample, design, plan.runtime)
            analysis = other.analyse(reported.outcome, options, reported.fit)
        notes += [f"M = {count}: {doubt}" for doubt in unheard(analysis.doubts, reported.doubts)]
        facts = balance_facts(other.moments(), plan.options.estimand)
        rows.append(
            analysis.effect.row()
            | {key: facts[key] for key in ("max_smd", "ess_treated", "ess_control")}
        )
    return OverMatches(
        f"{plan.options.estimand} on {reported.outcome.name} ({options.scale}), "
        "by number of matches",
        pd.DataFrame(rows, pd.Index(listed, name="n_matches")),
        tuple(notes),
        _chosen=chosen,
        _scale=options.scale,
    )
