"""Survival curves beside other schemes, and on a page of their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nnmatch.designs.options import OWN_WEIGHTS
from nnmatch.display.curves import effect_lines, follow_up_lines
from nnmatch.display.summary import Facts
from nnmatch.display.table import alike
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.survival.curves import Curves
from nnmatch.estimation.survival.endpoints import Risk
from nnmatch.results import diagnostics
from nnmatch.results.comparison import Comparison, comparison
from nnmatch.results.endpoints import as_effect, effects_in, endpoint_effect
from nnmatch.results.entries import default_schemes
from nnmatch.results.report import Path, included, other_schemes, variance_values, write_page
from nnmatch.results.reproduction import given_options, python_call
from nnmatch.support.blas import serial_blas
from nnmatch.support.runtime import shows_progress


def compared(
    design: Any, curves: Curves, effect: EffectOptions, at: Any, schemes: Any, scale: str
) -> Comparison:
    """The design's own scheme is always among the rows."""
    options = design.options
    curves.checked_time(at)
    own = options.own_weights if options.scheme == OWN_WEIGHTS else options.scheme
    if schemes is None:
        schemes = default_schemes(design.whole)
    if isinstance(schemes, Mapping):
        schemes = {options.scheme: own, **schemes}
    else:
        schemes = list(schemes) if isinstance(schemes, list | tuple) else [schemes]
        if not any(isinstance(name, str) and name == options.scheme for name in schemes):
            schemes = [own, *schemes]
    estimand = None if design.population.is_overlap else design.estimand
    table = comparison(
        design.whole,
        type(design),
        schemes,
        replace(options, estimand=estimand),
        Risk(curves.follow_up.roles, at),
        replace(effect, scale=scale),
    )
    firsts = {name: effects_in(table[name])[0] for name in table}
    return replace(table, _results={n: as_effect(e.design, e._analysis) for n, e in firsts.items()})


@serial_blas()
@shows_progress("writing the report")
def write_report(
    design: Any,
    curves: Curves,
    facts: Facts,
    plot: Any,
    path: Path,
    schemes: Any,
    call: str | None,
    include: Any,
) -> str:
    """Sensitivity and the other schemes are about the risk by the last time in the `facts`."""
    roles, at = curves.follow_up.roles, facts["risks"][-1]["at"]
    risks = effects_in(endpoint_effect(design, curves, Risk(roles, at), "difference"))
    analysis, options = risks[0]._analysis, given_options(design, curves.options, roles.time)
    effects = []
    for risk in risks:
        points = [100 * value for value in (risk.estimate, *risk.conf_int())]
        sensitivity = risk.sensitivity() if risk.std_error > 0 else None
        shown = alike(points, 2, 100 * risk.std_error)
        effects.append(risk._facts_alone() | {"points": shown, "sensitivity": sensitivity})
    given = {"time": roles.time, "event": roles.event}
    given |= {} if roles.cause == 1 else {"cause": roles.cause}
    given |= {} if roles.censoring == "auto" else {"censoring": roles.censoring}
    values = facts | {
        "outcome": roles.event_name,
        "at": at,
        "scale": "difference",
        "effects": effects,
        "estimates": effect_lines(facts),
        "lines": follow_up_lines(facts),
        "plot": plot,
        "is_independent": roles.censoring != "auto",
        "has_models": curves.models is not None,
        "balance": diagnostics.balance(design, analysis),
        "schemes": other_schemes(design, analysis, [risk._contrast for risk in risks], schemes),
        **included(include),
        **variance_values(design, analysis),
        "options": options,
        "call": call
        or python_call(design, analysis, options, ("curves = design.survival(", given)),
    }
    return write_page("survival.html", design, values, path)
