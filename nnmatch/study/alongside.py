"""An effect beside the same analysis under other schemes, for the report."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from nnmatch.designs.schemes import SCHEMES
from nnmatch.display.table import Table
from nnmatch.estimation.options import EffectOptions
from nnmatch.study.compare import DEFAULT_SCHEMES, compare
from nnmatch.study.design import Design
from nnmatch.study.effect import Effect
from nnmatch.study.options import MATCHING, MATCHING_OPTIONS, DesignOptions
from nnmatch.study.refusals import check_combination
from nnmatch.support.errors import NnmatchWarning

_COMPARED = [
    "estimand", "estimate", "std_error", "conf_low", "conf_high", "max_smd", "ess_treated",
    "ess_control",
]  # fmt: skip
_MOST_EXACT_LEVELS = 100  # each is a column to a weighting scheme, whose cost is their square


def alongside(
    effect: Effect,
    facts: dict[str, Any],
    table: pd.DataFrame,
    options: dict[str, Any],
    schemes: Any,
) -> Table | None:
    """The reported effect, then the same analysis under each other scheme."""
    is_default = schemes is None
    others = _other_schemes(effect, schemes)
    if not others:
        return None
    exact = effect.design._plan.sample.roles.exact
    if is_default and (levels := sum(table[name].nunique() for name in exact)) > _MOST_EXACT_LEVELS:
        note = (
            f"Other schemes are left out: they would take the {levels:,} levels of the `exact` "
            "columns as covariates, which is slow. Name them in `schemes` to try anyway."
        )
        return Table("", pd.DataFrame(), (note,))
    shared, notes = _shared_options(options, others)
    try:
        with warnings.catch_warnings(action="ignore", category=NnmatchWarning):  # they are notes
            comparison = compare(table, outcome=facts["outcome"], schemes=others, **shared)
    except ValueError as error:
        if not is_default:
            raise
        return Table("", pd.DataFrame(), (f"No other scheme could be run: {error}",))

    low, high = facts["conf_int"]
    rows = {f"{facts['scheme']} (reported)": facts | {"conf_low": low, "conf_high": high}}
    kept, is_marked = effect.design.kept.sum(), False
    for name, row in comparison.to_frame().iterrows():
        differs = False
        if isinstance(row["error"], str):
            notes.append(f"{name} failed: {row['error']}")
        else:
            design = comparison[str(name)].design
            differs = design.estimand != facts["estimand"] or design.kept.sum() != kept
        rows[f"{name}{' *' * bool(differs)}"] = {column: row[column] for column in _COMPARED}
        is_marked |= differs
    if is_marked:
        notes.append("* Estimates the effect in a different population from the reported one.")
    known = {f"Warning: {text}" for text in facts["warnings"]}
    notes += [n for n in comparison.notes if n.startswith("Warning: ") and n not in known]
    frame = pd.DataFrame(list(rows.values()), pd.Index(rows, name="scheme"), _COMPARED)
    return Table(comparison.title, frame, tuple(notes))


def _other_schemes(effect: Effect, schemes: Any) -> Any:
    if isinstance(schemes, Mapping):
        return schemes
    if schemes is None:
        schemes = filter(partial(_accepts, effect), DEFAULT_SCHEMES)
    own = effect.design._plan.options.scheme
    listed = [schemes] if isinstance(schemes, str | Design) else schemes
    return [scheme for scheme in listed if not (isinstance(scheme, str) and scheme.lower() == own)]


def _accepts(effect: Effect, scheme: str) -> bool:
    options = EffectOptions(**_for_any_scheme(vars(effect._options)))
    try:
        check_combination(effect.design._plan.sample.roles, DesignOptions(scheme=scheme), options)
    except ValueError:
        return False
    return True


def _for_any_scheme(options: dict[str, Any]) -> dict[str, Any]:
    """Without the options of an effect that only matching takes."""
    dropped = {"cross_fit", "variance_neighbors"}
    dropped |= {"variance"} if options.get("variance") == "abadie-imbens" else set()
    return {name: value for name, value in options.items() if name not in dropped}


def _shared_options(options: dict[str, Any], schemes: Any) -> tuple[dict[str, Any], list[str]]:
    """The effect's options that `compare` can use on these schemes, and notes on the others."""
    shared, notes = _for_any_scheme(options), []
    if only_matching := [name for name in options if name not in shared]:
        notes.append(f"Only the reported row uses its {', '.join(only_matching)}.")
    listed = list(schemes.values() if isinstance(schemes, Mapping) else schemes)
    names = {scheme.lower() for scheme in listed if isinstance(scheme, str)}
    unused = set() if MATCHING in names else set(MATCHING_OPTIONS) - {"exact"}
    if all(isinstance(scheme, Design) for scheme in listed):
        unused |= {"trim", "check_overlap", "exact"}
    elif exact := ", ".join(map(str, options.get("exact", ()))):
        notes.append(f"The other rows take {exact} as categorical covariates.")
    if options["estimand"] == "ATO":
        unused.add("estimand")
    shared = {name: value for name, value in shared.items() if name not in unused}
    is_scored = any(SCHEMES[name].uses_propensity_model for name in names & SCHEMES.keys())
    if not (is_scored or "trim" in shared or shared.get("metric") == "propensity"):
        shared.pop("propensity_model", None)
    return shared, notes
