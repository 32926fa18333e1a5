"""The options behind an effect, and the Python call that gives it again."""

import textwrap
from collections.abc import Hashable
from dataclasses import MISSING, fields, replace
from typing import Any

import numpy as np
lazy from sklearn.base import BaseEstimator

from nnmatch.designs.options import MATCHING, OWN_WEIGHTS
from nnmatch.designs.registry import scheme_of
from nnmatch.display.export import one_line
from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.options import EffectOptions
from nnmatch.pipeline import Plan

_LEFT_OUT = ("scheme", "own_weights", "n_jobs", "progress", "imputed", "imputed_from")


def given_options(plan: Plan, effect: EffectOptions, outcome: Hashable) -> dict[str, Any]:
    """The keywords behind an effect, without those left at their defaults."""
    effect = replace(effect, event=effect.event_of(outcome))
    design, options = replace(plan.options, estimand=plan.population.name), {}
    defaults = {"outcome_model": scheme_of(design).outcome_model}
    for record in (plan.study.roles, design, plan.sample.runtime, effect):
        for field in fields(record):
            value, default = getattr(record, field.name), defaults.get(field.name, field.default)
            if field.name in _LEFT_OUT:
                continue
            if default is MISSING or not _is_default(value, default):
                options[field.name] = list(value) if isinstance(value, tuple) else value
    if effect.formula is not None:
        del options["formula"], options["adjust"]
        options["outcome_model"] = effect.formula.text
    return options


def _is_default(value: Any, default: Any) -> bool:
    return value is None if default is None else bool(value == default)


def python_call(
    plan: Plan,
    analysis: Analysis,
    options: dict[str, Any],
    step: tuple[str, dict[str, Any]] | None = None,
) -> str:
    """`step` is the opening and the first keywords of a call other than `estimate_effect`."""
    scheme, late = plan.options.scheme, vars(analysis.options)
    given = {name: f"{name}={_source(value)}" for name, value in options.items()}
    design = ["data", *(text for name, text in given.items() if name not in late)]
    lines = []
    if any(note.kind == "subgroup" for note in plan.notes):
        lines.append("# data: only the rows of this subgroup")
    if scheme == OWN_WEIGHTS:
        lines.append("# weights: your own, one per row")
    if scheme != MATCHING:
        design.append("scheme=weights" if scheme == OWN_WEIGHTS else f"scheme={scheme!r}")
    call, outcome = "effect = design.estimate_effect(", [_source(analysis.outcome.name)]
    if step is not None:
        call, outcome = step[0], [f"{name}={_source(value)}" for name, value in step[1].items()]
    outcome += [given[name] for name in given if name in late]
    for opening, arguments in (
        (f"design = nnmatch.{'match' if scheme == MATCHING else 'weight'}(", design),
        (call, outcome),
    ):
        lines += [opening, textwrap.indent(",\n".join(arguments), "    ") + ",", ")"]
    return "\n".join(lines)


def pooled_call(plan: Plan, analysis: Analysis, options: dict[str, Any], count: int) -> str:
    if options.get("missing") != "impute":
        each = python_call(plan, analysis, options) + "\neffects.append(effect)"
        loop = f"for data in imputed_tables:\n{textwrap.indent(each, '    ')}"
        return f"effects = []\n{loop}\neffect = nnmatch.pool(effects)"
    given = {"outcome": analysis.outcome.name, **options, "n_imputations": count}
    if plan.options.scheme != MATCHING:
        given["scheme"] = plan.options.scheme
    arguments = ["data", *(f"{name}={_source(value)}" for name, value in given.items())]
    return "\n".join(["effect = nnmatch.estimate_effect(", *(f"    {a}," for a in arguments), ")"])


def _source(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    if hasattr(value, "fit"):
        # Only scikit-learn's own text is known to show settings and no data.
        is_known = isinstance(value, BaseEstimator)
        return one_line(repr(value)) if is_known else f"{type(value).__name__}(...)"
    return repr(value.item() if isinstance(value, np.generic) else value)
