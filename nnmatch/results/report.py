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
from nnmatch.display.risks import percent_places, percents
from nnmatch.display.summary import Facts, analysis_lines, contrast_lines, design_lines, figures
from nnmatch.display.table import Table, p_value
from nnmatch.estimation import variance
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.risks import has_risks
from nnmatch.pipeline import Plan, shared_with
from nnmatch.refusals import refusals
from nnmatch.results import diagnostics
from nnmatch.results.compare import Trial, other_question, target_units, trials
from nnmatch.results.curve import Curve
from nnmatch.results.entries import Entries, default_schemes, read_entries
from nnmatch.results.facts import analysis_facts, contrast_facts, design_facts
from nnmatch.results.flow import flow
from nnmatch.results.reproduction import given_options, python_call
from nnmatch.results.risks import risks
from nnmatch.results.sensitivity import sensitivity
from nnmatch.results.subgroup_tables import Subgroups, SubgroupTable
from nnmatch.results.table_one import table_one
from nnmatch.support.atomic import replacing
from nnmatch.support.blas import serial_blas
from nnmatch.support.notes import new_notes, warnings_in
from nnmatch.support.runtime import shows_progress

Path = str | os.PathLike[str] | None

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "matplotlib")
_COMPARED = [
    "estimand", "estimate", "std_error", "conf_low", "conf_high", "max_smd", "ess_treated",
    "ess_control",
]  # fmt: skip
_VARIANCES = {
    variance.PAPER: "paper",
    variance.SANDWICH: "sandwich",
    variance.ABADIE_IMBENS: "abadie-imbens",
    variance.IMPLIED: "implied",
    variance.LOCAL: "local",
}
_IN_THE_FLOW = (  # the kinds of note that the diagram says as well
    "no treatment", "missing values", "weightless", "no outcome", "trimmed", "no partner",
    "unmatched",
)  # fmt: skip
_MOST_EXACT_LEVELS = 100  # each is a column to a weighting scheme, whose cost is their square


@serial_blas()
@shows_progress("writing the report")
def write_report(
    plan: Plan,
    analysis: Analysis,
    contrasts: Sequence[Contrast],
    path: Path,
    schemes: Any,
    call: str | None,
    include: Any = None,
) -> str:
    plan.study.rows.require_memory("A report")
    sections = included(include)
    effects = [contrast_facts(analysis, contrast) for contrast in contrasts]
    values = analysis_values(plan, analysis, contrasts, analysis_facts(plan, analysis), effects)
    slopes = np.array([contrast.slopes for contrast in contrasts])
    joint = analysis.jointly([contrast.estimate for contrast in contrasts], slopes)
    values |= {
        "risks": risks([(plan, analysis)], contrasts) if has_risks(analysis) else None,
        "p_all_equal": p_value(joint.wald_test(np.eye(len(contrasts)))[1]),
        "balance": diagnostics.balance(plan, analysis),
        "schemes": other_schemes(plan, analysis, contrasts, schemes),
        **sections,
        "call": call or python_call(plan, analysis, values["options"]),
    }
    return write_page("report.html", plan, values, path)


def included(include: Any) -> Facts:
    """The tables that a user adds to a report."""
    tables = include if isinstance(include, list | tuple) else [] if include is None else [include]
    for table in tables:
        if not isinstance(table, Table):
            raise ValueError(
                f"include takes results that are tables, such as fit.by('sex'), not a "
                f"{type(table).__name__}."
            )
    return {
        "included": list(tables),
        "has_subgroups": any(isinstance(table, Subgroups | SubgroupTable) for table in tables),
        "has_curve": any(isinstance(table, Curve) for table in tables),
    }


def analysis_values(
    plan: Plan,
    analysis: Analysis,
    contrasts: Sequence[Contrast],
    facts: Facts,
    effects: Sequence[Facts],
) -> Facts:
    """What the page says of an analysis's `facts`, and of each contrast's, in `effects`."""
    outcome, model = analysis.outcome, analysis.options.outcome_model
    has_errors = [np.isfinite(contrast.estimate.std_error) for contrast in contrasts]
    rows = [[effect["estimate"], *effect["conf_int"]] for effect in effects]
    arms = pd.Index([analysis.arms.labels[contrast.arm] for contrast in contrasts])
    return facts | {
        "effects": [
            _in_words(facts | effect)
            | {"sensitivity": sensitivity(plan, analysis, contrast) if has_error else None}
            for effect, contrast, has_error in zip(effects, contrasts, has_errors, strict=True)
        ],
        "by_arm": pd.DataFrame(rows, arms, ["estimate", "conf_low", "conf_high"]),
        "has_interval": all(has_errors),
        "lines": analysis_lines(facts),
        "model_name": model if model is None or isinstance(model, str) else analysis.model,
        **variance_values(plan, analysis),
        "options": given_options(plan, analysis.options, outcome.name),
    }


def _in_words(effect: Facts) -> Facts:
    is_binary = "events" in effect
    words = {"shown": figures(effect), "lines": contrast_lines(effect, with_means=not is_binary)}
    if is_binary:
        means = effect["mean_treated"], effect["mean_control"]
        places = percent_places(*(mean["estimate"] for mean in means))
        words["percents"] = [percents(mean, places)[0] for mean in means]
        if effect["scale"] == "difference":
            words["shown"] = percents(effect, places)
    return effect | words


def variance_values(plan: Plan, analysis: Analysis) -> Facts:
    """For `standard_errors.html`. The kind applies if there are no clusters."""
    weighting, options, outcome = plan.weighting, analysis.options, analysis.outcome
    is_plain = variance.neighbours_are_alike(plan.sample, outcome)
    form = variance.variance_form(options, weighting.matches is not None, is_plain)
    is_in_sets = variance.is_within_sets(weighting, options, outcome.is_complete)
    return {
        "variance_kind": "sets" if is_in_sets else _VARIANCES[form],
        "allows_for_score": analysis.covariance.allows_for_score,
        "n_clusters": outcome.clusters.count if outcome.clusters else 0,
    }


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
        "table_one": values.get("table_one") or table_one(plan),
        "flow": flow(plan),
        "n_imputations": 0,
        "notes_in_flow": [note.text for note in plan.notes if note.kind in _IN_THE_FLOW],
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
