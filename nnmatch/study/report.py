"""Gathering what the HTML report says about an effect."""

import os
import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from nnmatch import __version__
from nnmatch.display.report import page
from nnmatch.study.alongside import alongside
from nnmatch.study.effect import Effect
from nnmatch.study.reproduction import given_options, python_call
from nnmatch.support.atomic import replacing

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "matplotlib")


def report(
    effect: Effect,
    path: str | os.PathLike[str] | None = None,
    *,
    schemes: Any = None,
    call: str | None = None,
) -> str:
    """One self-contained HTML page about an effect, written to `path` if one is given.

    It holds summaries of the columns that were used, and no rows of the data.

    Parameters
    ----------
    schemes : list or dict, as in `compare`
        Those to set beside the effect, with its options; by default the quick ones that accept
        them, and none beyond 100 levels of `exact` columns. An empty list leaves them all out.
    call : str
        Shown as the way to reproduce the result, in place of the Python call.
    """
    if not isinstance(effect, Effect):
        raise ValueError(
            f"A report needs an effect estimated in memory, not a {type(effect).__name__}; "
            "call estimate_effect on a pandas, Polars or PyArrow table."
        )
    plan, facts = effect.design._plan, effect.to_dict()
    options, sample = given_options(effect), plan.sample
    table = sample.table.iloc[sample.rows] if sample.is_subgroup else sample.table
    has_error = bool(np.isfinite(effect.std_error))
    html = page(
        facts,
        options,
        balance=(effect.design if facts["max_smd_corrected"] is None else effect).balance(),
        overlap=effect.design.overlap(),
        schemes=alongside(effect, facts, table, options, schemes),
        sensitivity=effect.sensitivity() if has_error else None,
        call=call or python_call(effect, options, is_subgroup=sample.is_subgroup),
        versions={"nnmatch": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
    )
    if path is not None:
        with replacing(path) as draft:
            draft.write_text(html, encoding="utf-8")
    return html
