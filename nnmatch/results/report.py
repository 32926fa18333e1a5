"""Gathering what the HTML report says about an analysis."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from nnmatch import __version__
from nnmatch.designs.options import DesignOptions
from nnmatch.designs.registry import uses_propensity_model
from nnmatch.display.report import page
from nnmatch.display.summary import Facts, analysis_lines, contrast_lines, design_lines, figures
from nnmatch.display.table import Table
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.estimation.options import EffectOptions
from nnmatch.pipeline import Plan, shared_with
from nnmatch.refusals import refusals
from nnmatch.results import diagnostics
from nnmatch.results.compare import Trial, other_question, target_units, trials
from nnmatch.results.entries import Entries, default_schemes, read_entries
from nnmatch.results.facts import analysis_facts, contrast_facts, design_facts
from nnmatch.results.reproduction import given_options, python_call
from nnmatch.results.sensitivity import sensitivity
from nnmatch.support.atomic import replacing
from nnmatch.support.blas import serial_blas
from nnmatch.support.notes import new_notes, warnings_in

Path = str | os.PathLike[str] | None

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "matplotlib")
_COMPARED = [
    "estimand", "estimate", "std_error", "conf_low", "conf_high", "max_smd", "ess_treated",
    "ess_control",
]  # fmt: skip
_MOST_EXACT_LEVELS = 100  # each is a column to a weighting scheme, whose cost is their square


@serial_blas()
def write_report(
    plan: Plan,
    analysis: Analysis,
    contrasts: Sequence[Contrast],
    path: Path,
    schemes: Any,
    call: str | None,
) -> str:
    plan.study.rows.require_memory("A report")
    options = given_options(plan, analysis.options, analysis.outcome.name)
    facts, effects = analysis_facts(plan, analysis), []
    for contrast in contrasts:
        effect = contrast_facts(analysis, contrast)
        effect |= {"shown": figures(effect), "lines": contrast_lines(facts | effect)}
        has_error = np.isfinite(contrast.estimate.std_error)
        effect["sensitivity"] = sensitivity(plan, analysis, contrast) if has_error else None
        effects.append(effect)
    values = facts | {
        "effects": effects,
        "has_interval": all(effect["sensitivity"] is not None for effect in effects),
        "lines": analysis_lines(facts),
        "balance": diagnostics.balance(plan, analysis),
        "schemes": other_schemes(plan, analysis, contrasts, schemes),
        "options": options,
        "call": call or python_call(plan, analysis, options),
    }
    return write_page("report.html", plan, values, path)


def write_page(template: str, plan: Plan, values: Facts, path: Path) -> str:
    """Fill a template that extends `base.html`, and save it if there is a `path`.

    `values` needs `outcome`, `options` (see `given_options`), `call` and whatever the template's
    own blocks use. It may replace any of the design's values, such as `notes` or `balance`.
    """
    facts = design_facts(plan)
    design = facts | {
        "lines": design_lines(facts),
        "has_propensity": uses_propensity_model(plan.options),
        "balance": values.get("balance") or diagnostics.balance(plan),
        "overlap": diagnostics.overlap(plan),
        "versions": {"nnmatch": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
    }
    html = page(template, design | values)
    if path is not None:
        with replacing(path) as draft:
            draft.write_text(html, encoding="utf-8")
    return html


def other_schemes(
    plan: Plan, analysis: Analysis, contrasts: Sequence[Contrast], schemes: Any
) -> Table | None:
    """The reported effect, then the same analysis under each other scheme."""
    study, exact = plan.whole, plan.study.roles.exact
    effect, notes = _for_any_scheme(analysis.options)
    if not (entries := _entries(plan, effect, schemes)):
        return None
    n_levels = sum(len(study.rows.levels(name)[1]) for name in exact)
    if schemes is None and n_levels > _MOST_EXACT_LEVELS:
        note = (
            f"Other schemes are left out: they would take the {n_levels:,} levels of the `exact` "
            "columns as covariates, which is slow. Name them in `schemes` to try anyway."
        )
        return Table("", pd.DataFrame(), (note,))
    if exact and any(isinstance(entry, DesignOptions) for entry in entries.values()):
        notes.append(f"The other rows take {', '.join(map(str, exact))} as categorical covariates.")

    rows: dict[str, dict[str, Any]] = {}

    def add_rows(name: str, trial: Trial, mark: str = "") -> None:
        for contrast in contrasts:
            arm = f", {analysis.arms.labels[contrast.arm]}" if contrasts[1:] else ""
            rows[name + arm + mark] = trial.row(contrast.arm, contrast.reference)

    reported = Trial(plan, analysis, plan.moments)
    add_rows(f"{plan.options.scheme} (reported)", reported)
    known, units, is_marked = reported.notes, target_units(plan), False
    shared = shared_with(plan, analysis)
    for name, trial in trials(study, entries, analysis.outcome.name, effect, shared):
        if isinstance(trial, ValueError):
            rows[name] = {}
            notes.append(f"{name} failed: {trial}")
            continue
        differs = bool(other_question(trial.plan, study, plan.population, units))
        add_rows(name, trial, " *" if differs else "")
        notes += [f"Warning: {name}: {text}" for text in warnings_in(new_notes(trial.notes, known))]
        known, is_marked = known + trial.notes, is_marked or differs
    if is_marked:
        notes.append("* Estimates the effect in a different population from the reported one.")
    frame = pd.DataFrame(list(rows.values()), pd.Index(rows, name="scheme"), _COMPARED)
    return Table("By scheme", frame, tuple(notes))


def _entries(plan: Plan, effect: EffectOptions, schemes: Any) -> Entries:
    """By default, the quick schemes that take the effect's options."""
    study, name = plan.whole, plan.population.name
    options = replace(plan.options, estimand=None if plan.population.is_overlap else name)
    entries = read_entries(study, default_schemes(study) if schemes is None else schemes, options)
    if isinstance(schemes, Mapping):
        return entries

    def is_wanted(entry: Plan | DesignOptions) -> bool:
        if isinstance(entry, Plan) or entry.own_weights is not None:
            return True
        found = refusals(study.roles, entry, effect, len(study.sample.arms))
        is_refused = schemes is None and any(refusal.applies for refusal in found)
        return entry.scheme != plan.options.scheme and not is_refused

    return {name: entry for name, entry in entries.items() if is_wanted(entry)}


def _for_any_scheme(effect: EffectOptions) -> tuple[EffectOptions, list[str]]:
    """Without the options that only matching takes, and a note that names those."""
    plain: dict[str, Any] = {"cross_fit": None, "variance_neighbors": 2}
    if effect.variance == "abadie-imbens":
        plain["variance"] = "auto"
    dropped = [name for name, value in vars(effect).items() if plain.get(name, value) != value]
    notes = [f"Only the reported row uses its {', '.join(dropped)}."] if dropped else []
    return replace(effect, **plain), notes
