"""Several schemes on one study, side by side."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cache, cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.schemes import POPULATIONS
from nnmatch.diagnostics.balance import ArmMoments, arm_moments
from nnmatch.diagnostics.weights import relative_weights
from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.checks import checked_outcome
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.columns import MAX_LEVELS
from nnmatch.inputs.outcome import with_outcome
from nnmatch.inputs.sample import Sample, read_sample
from nnmatch.inputs.tables import snapshot
from nnmatch.learners.outcome import OutcomeFit
from nnmatch.study.comparison import Comparison
from nnmatch.study.design import Design
from nnmatch.study.effect import Effect
from nnmatch.study.entries import read_entries
from nnmatch.study.facts import balance_facts
from nnmatch.study.keywords import sort_options
from nnmatch.study.options import MATCHING, DesignOptions
from nnmatch.study.plan import Plan, make_plan, trimmed
from nnmatch.study.refusals import check_combination, refuse_unused_categorical
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import choose
from nnmatch.support.errors import NnmatchWarning, unheard, warn
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief, some

DEFAULT_SCHEMES = ("none", MATCHING, "ipw", "entropy", "cbps", "overlap")
_COLUMNS = [
    "estimand", "outcome_model", "estimate", "std_error", "conf_low", "conf_high", "max_smd",
    "ess_treated", "ess_control", "max_weight", "seconds", "same_question", "error",
]  # fmt: skip


@serial_blas()
def compare(
    data: Any,
    *,
    treatment: Hashable,
    covariates: Any,
    outcome: Hashable = None,
    schemes: Any = DEFAULT_SCHEMES,
    **options: Any,
) -> Comparison:
    """Estimate, balance and effective sample size under each scheme.

    `schemes` lists "matching", the schemes of `weight`, ready-made designs and your own weights;
    a dict also names the rows. The other options are those of `match`, `weight` and
    `estimate_effect`, where those of a design go to the rows that they apply to, and those of an
    effect to every row. Weighting schemes take `exact` columns as categorical covariates. A scheme
    that fails shows its reason, and the rest still run.
    """
    roles, runtime, design, effect = sort_options(
        options | {"treatment": treatment, "covariates": covariates}
    )
    if outcome is None and effect:
        raise ValueError(f"{some(effect)} needs an outcome; pass one, or leave it out.")
    sample, shared = read_sample(snapshot(data), roles, runtime), EffectOptions(**effect)
    refuse_unused_categorical(roles, shared.adjust)
    if outcome is not None:
        sample = with_outcome(sample, outcome, shared.adjust, shared.missing_outcome)
    study = _Study(sample, runtime, outcome, effect)
    entries = read_entries(sample, schemes, design, options)
    estimand = choose("estimand", design.get("estimand") or "ATE", (*POPULATIONS, "ATO"))

    rows, results, notes = {}, {}, list(sample.notes)
    before = arm_moments(sample.covariates, sample.treated, [sample.survey], runtime)
    smd = {"before": pd.Series(before.smd(estimand)[0], before.labels)}
    remarks: dict[str, list[str]] = {}  # a design's note, and the rows that it is about
    heard: tuple[NnmatchWarning, ...] = ()
    for name, entry in entries.items():
        started = perf_counter()
        try:
            plan, result = study.run(entry)
            moments = study.moments(plan)
        except ValueError as error:
            rows[name] = {"error": str(error), "same_question": True}
            notes.append(f"{name} failed: {error}")
            continue
        analysis = result._analysis if isinstance(result, Effect) else None
        results[name], question = result, _other_question(plan, sample, estimand)
        smd[name] = pd.Series(moments.smd(plan.options.estimand)[1], moments.labels)
        rows[name] = _row(plan, moments, analysis) | {
            "seconds": perf_counter() - started,
            "same_question": not question,
        }
        notes += [f"* {name} answers another question: {question}"] * bool(question)
        for note in plan.notes:
            if note not in sample.notes:
                remarks.setdefault(note, []).append(name)
        doubts = unheard(plan.doubts + (analysis.doubts if analysis else ()), heard)
        warn(*doubts)
        heard += doubts
        notes += [*(f"Warning: {doubt}" for doubt in doubts), *(analysis.notes if analysis else ())]
    notes += [f"{', '.join(names)}: {note}" for note, names in remarks.items()]
    frame = pd.DataFrame(list(rows.values()), pd.Index(rows, name="scheme"), _COLUMNS)
    subject = (
        f"Balance on {treatment}"
        if outcome is None
        else f"Effect of {treatment} on {outcome} ({shared.scale})"
    )
    return Comparison(
        f"{subject}, by scheme",
        frame,
        tuple(dict.fromkeys(notes)),
        _results=results,
        _smd=pd.DataFrame(smd, before.labels).rename_axis("covariate"),
        _scale=None if outcome is None else shared.scale,
    )


class _Study:
    """What the rows share: the sample, its outcome, and the outcome models fitted so far."""

    def __init__(
        self, sample: Sample, runtime: Runtime, outcome: Hashable, effect: dict[str, Any]
    ) -> None:
        self._sample, self._runtime, self._name, self._effect = sample, runtime, outcome, effect
        self._fits: dict[Hashable, OutcomeFit] = {}
        self._outcome = cache(
            partial(checked_outcome, name=outcome, options=EffectOptions(**effect))
        )
        if outcome is not None:
            self._outcome(sample)  # a mistake in it is the call's, not a row's

    def run(self, entry: Plan | DesignOptions) -> tuple[Plan, Design | Effect]:
        design, runtime = entry.options if isinstance(entry, Plan) else entry, self._runtime
        given: dict[str, Any] = {"outcome_model": design.default_outcome_model} | self._effect
        options = None if self._name is None else EffectOptions(**given)
        if isinstance(entry, Plan):
            plan = entry if options is None else entry.ready_for(self._name, options)
        else:
            sample = self._sample if design.scheme == MATCHING else self._without_strata
            check_combination(sample.roles, design, options)
            plan = make_plan(trimmed(sample, design, runtime), design, runtime)
        if options is None:
            return plan, Design(plan)
        key = plan.sample, design.estimand, options.outcome_model is None
        analysis = plan.analyse(self._outcome(plan.sample), options, self._fits.get(key))
        self._fits[key] = analysis.fit
        return plan, Effect(Design(plan), analysis, options)

    def moments(self, plan: Plan) -> ArmMoments:
        """Every row is judged on this call's covariates, whatever its design was built on."""
        if plan.sample.covariates.encoding == self._sample.covariates.encoding:
            return plan.moments()
        fields = plan.sample.fields("covariates", self._sample.roles.covariates)
        return plan.moments(covariates=self._sample.encoded(fields))

    @cached_property
    def _without_strata(self) -> Sample:
        """Weights cannot match exactly, and left out, the `exact` columns would confound them."""
        sample, roles = self._sample, self._sample.roles
        columns = sample.covariates.encoding.columns
        categories = [column.name for column in columns if column.levels is not None]
        if not (extra := tuple(name for name in roles.exact if name not in categories)):
            return sample
        for field in sample.fields("exact", extra):
            if (levels := len(field.levels[1])) > MAX_LEVELS:
                raise ValueError(
                    f"Weighting takes the `exact` column {brief(field.name)} as a category, which "
                    f"has {levels:,} levels where the limit is {MAX_LEVELS:,}; group its levels, "
                    "or use matching alone."
                )
        covariates, categorical = (
            tuple(dict.fromkeys((*names, *extra))) for names in (roles.covariates, categories)
        )
        roles = replace(
            roles, covariates=covariates, categorical=roles.categorical + categorical, exact=()
        )
        note = f"The `exact` columns {some(extra)} are categorical covariates here."
        return read_sample(sample.table, roles, self._runtime, sample.rows, (*sample.notes, note))


def _row(plan: Plan, moments: ArmMoments, analysis: Analysis | None) -> dict[str, Any]:
    row = balance_facts(moments, plan.options.estimand) | {
        "estimand": plan.options.estimand,
        "max_weight": relative_weights(plan.weighting.weights, plan.sample.treated).max(),
    }
    if analysis is None:
        return row
    return (
        row | analysis.effect.row() | {"outcome_model": analysis.fit.description.partition(":")[0]}
    )


def _other_question(plan: Plan, sample: Sample, estimand: str) -> str:
    if plan.options.estimand != estimand:
        return f"it estimates the {plan.options.estimand}."
    if (survey := plan.sample.roles.sample_weight) != sample.roles.sample_weight:
        return f"its design has sample_weight={brief(survey)}."
    kept = plan.sample.rows[plan.weighting.target > 0]
    whole = sample.rows[sample.target(estimand) > 0]
    if (shared := int(np.isin(kept, whole).sum())) < len(whole):
        return f"it keeps {shared:,} of the {len(whole):,} units in the target population."
    if len(kept) > shared:
        return f"it has {len(kept) - shared:,} units that the other rows leave out."
    return ""
