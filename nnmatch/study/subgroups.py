"""An effect within each level of a column."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display import plots
from nnmatch.display.table import Table, number
from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.checks import checked_outcome
from nnmatch.estimation.contrasts import heterogeneity, joint_covariance
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.gaps import by_arm
from nnmatch.study.facts import balance_facts
from nnmatch.study.plan import Plan, make_plan
from nnmatch.support.blas import serial_blas
from nnmatch.support.errors import CovariateWarning, warn
from nnmatch.support.spelling import brief, some

MAX_SUBGROUPS = 100


@dataclass(frozen=True, repr=False, eq=False)
class Subgroups(Table):
    """A row per level. Indexing by a level gives its whole effect, with its own balance."""

    statistic: float = field(kw_only=True)  # Wald's chi-squared for equal effects
    p_value: float = field(kw_only=True)
    _effects: dict[Hashable, Any] = field(kw_only=True)
    _scale: str = field(kw_only=True)

    def __getitem__(self, level: Hashable) -> Any:
        if level not in self._effects:
            raise KeyError(f"There is no subgroup {brief(level)}; use one of {some(self)}.")
        return self._effects[level]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._effects)

    def plot(self, ax: Any = None) -> Any:
        """A forest plot."""
        return plots.forest(self._frame, scale=self._scale, ax=ax)


@serial_blas()
def subgroups(
    plan: Plan,
    whole: Analysis,
    options: EffectOptions,
    column: Hashable,
    wrap: Callable[[Plan, Analysis], Any],
) -> Subgroups:
    sample, outcome = plan.sample, whole.outcome.name
    codes, labels = sample.labels("subgroup", column)
    if column in (sample.roles.treatment, outcome):
        raise ValueError(
            f"Subgroups cannot be formed by {brief(column)}; "
            "use a column measured before treatment."
        )
    if not 2 <= len(labels) <= MAX_SUBGROUPS:
        raise ValueError(
            f"Subgroups need 2 to {MAX_SUBGROUPS} levels and {brief(column)} has {len(labels):,}; "
            "use another column, or group it with pandas.cut."
        )
    # The units are trimmed already, and would be trimmed twice.
    design = replace(plan.options, trim=None)
    effects, rows, estimates, notes = {}, [], [], []
    units = np.arange(len(sample)) if whole.outcome.clusters is None else whole.outcome.clusters
    influence = np.empty((len(labels), units.max() + 1))
    for code, label in enumerate(labels):
        where, members = f"{column} = {label}", codes == code
        try:
            own = replace(sample.restricted(members, f"Subgroup {where}."), is_subgroup=True)
            part = make_plan(own, design, plan.runtime)
            analysis = part.analyse(checked_outcome(part.sample, outcome, options), options)
        except ValueError as error:
            raise type(error)(f"In the subgroup {where}: {error}") from error
        # The column itself is constant in each subgroup, which is no news.
        for doubt in part.doubts + analysis.doubts:
            if not isinstance(doubt, CovariateWarning):
                notes.append(f"{where}: {doubt}")
                warn(type(doubt)(notes[-1]))
        notes += [f"{where}: {note}" for note in part.weighting.notes if design.caliper]
        control, treated = by_arm(members, sample.treated)
        largest = balance_facts(part.moments(), design.estimand)["max_smd"]
        rows.append(
            analysis.effect.row() | {"n_treated": treated, "n_control": control, "max_smd": largest}
        )
        effects[label] = wrap(part, analysis)
        estimates.append(analysis.effect)
        influence[code] = np.bincount(units[members], analysis.influence, influence.shape[1])
    statistic, p_value = heterogeneity(estimates, joint_covariance(estimates, influence))
    test = (
        f"Test of equal effects: chi-squared {number(statistic, 3)} on {len(labels) - 1} df, "
        f"p = {number(p_value, 2)}."
    )
    if np.isnan(statistic):
        test = "There is no test of equal effects, as a subgroup has no standard error."
    return Subgroups(
        f"{plan.options.estimand} of {sample.roles.treatment} on {outcome} ({options.scale}), "
        f"by {column}",
        pd.DataFrame(rows, pd.Index(labels, name=column, tupleize_cols=False)),
        (test, *notes),
        statistic=statistic,
        p_value=p_value,
        _effects=effects,
        _scale=options.scale,
    )
