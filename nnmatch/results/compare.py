"""Running several schemes on one study, for `compare` and for the report."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from nnmatch.designs.options import DesignOptions
from nnmatch.designs.registry import scheme_of
from nnmatch.diagnostics.balance import ArmMoments, arm_moments
from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.columns import MAX_LEVELS
from nnmatch.inputs.study import Study, read_study
from nnmatch.pipeline import Cache, Plan, design, run
from nnmatch.results.entries import Entries
from nnmatch.results.facts import comparison_row
from nnmatch.results.weight_table import relative_weights
from nnmatch.support.arrays import Ints
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import brief, option, setting, some


@dataclass(frozen=True, eq=False)
class Trial:
    """One scheme's design, and its analysis if there is an outcome."""

    plan: Plan
    analysis: Analysis | None
    moments: ArmMoments
    seconds: float = np.nan

    @property
    def notes(self) -> Notes:
        return self.plan.notes + (self.analysis.notes if self.analysis else ())

    def row(self, arm: int, reference: int = 0) -> dict[str, Any]:
        plan, analysis = self.plan, self.analysis
        row = comparison_row(self.moments, plan.population, arm, reference) | {
            "estimand": plan.population.name,
            "max_weight": relative_weights(plan.weighting.weights, plan.sample.arms).max(),
            "seconds": self.seconds,
        }
        if analysis is None:
            return row
        contrast, model = analysis.contrast(arm, reference), analysis.options.outcome_model
        name = "none" if model is None else model if isinstance(model, str) else analysis.model
        return (
            row
            | contrast.estimate.row()
            | {"weights_alone": contrast.weights_alone, "outcome_model": name}
        )


def trials(
    study: Study, entries: Entries, outcome: Hashable, effect: EffectOptions, shared: Cache
) -> Iterator[tuple[str, Trial | ValueError]]:
    """Each entry's trial, or the reason why it failed."""
    for name, entry in entries.items():
        started = perf_counter()
        try:
            with study.sample.runtime.bar(name):
                plan, analysis = _try(study, entry, outcome, effect, shared)
            moments = _moments(plan, study)
            if analysis is not None:
                analysis.contrasts()  # a ratio can be undefined
        except ValueError as error:
            yield name, error
        else:
            yield name, Trial(plan, analysis, moments, perf_counter() - started)


def other_question(plan: Plan, study: Study, estimand: Estimand, units: Ints) -> str:
    """How, if at all, a plan's population differs from the estimand's, which has these rows."""
    if plan.population.name != estimand.name:
        return f"it estimates the {plan.population.name}."
    if (survey := plan.study.roles.sample_weight) != study.roles.sample_weight:
        return f"its design has {setting('sample_weight', survey)}."
    kept = target_units(plan)
    if (shared := int(np.isin(kept, units).sum())) < len(units):
        return f"it keeps {shared:,} of the {len(units):,} units in the target population."
    if len(kept) > shared:
        return f"it has {len(kept) - shared:,} units that the other rows leave out."
    return ""


def target_units(plan: Plan) -> Ints:
    return plan.study.rows.positions[plan.weighting.target > 0]


def _try(
    study: Study,
    entry: Plan | DesignOptions,
    outcome: Hashable,
    effect: EffectOptions,
    shared: Cache,
) -> tuple[Plan, Analysis | None]:
    if isinstance(entry, Plan):
        if outcome is None:
            return entry, None
        return run(entry.whole, entry.options, [outcome], effect, ready=entry)[0]
    if study.roles.exact and "exact" not in scheme_of(entry).options:
        study = shared.get("without strata", lambda: _without_strata(study))
    if outcome is None:
        return design(study, entry, shared), None
    return run(study, entry, [outcome], effect, shared=shared)[0]


def _moments(plan: Plan, study: Study) -> ArmMoments:
    """Every row is judged on the study's covariates, whatever its design was built on."""
    if plan.sample.covariates.encoding == study.sample.covariates.encoding:
        return plan.moments
    covariates = replace(plan.study, roles=study.roles).covariates(study.roles.covariates)
    return arm_moments(covariates, plan.sample.arms, [plan.sample.survey, plan.weighting.weights])


def _without_strata(study: Study) -> Study:
    """Weights cannot match exactly, and left out, the `exact` columns would confound them."""
    roles, columns = study.roles, study.sample.covariates.encoding.columns
    categories = [column.name for column in columns if column.levels is not None]
    extra = tuple(name for name in roles.exact if name not in categories)
    for name in extra:
        if (n_levels := len(study.rows.levels(name)[1])) > MAX_LEVELS:
            raise ValueError(
                f"Weighting takes the {option('exact')} column {brief(name)} as a category, which "
                f"has {n_levels:,} levels where the limit is {MAX_LEVELS:,}; group its levels, or "
                "use matching alone."
            )
    roles = replace(
        roles,
        covariates=tuple(dict.fromkeys(roles.covariates + extra)),
        categorical=tuple(dict.fromkeys((*roles.categorical, *categories, *extra))),
        exact=(),
    )
    text = f"The {option('exact')} columns {some(extra)} are categorical covariates here."
    notes = (Note("strata as covariates", text),) if extra else ()
    return read_study(study.rows, roles, study.history + notes)
