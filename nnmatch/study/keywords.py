"""Sorting a call's keywords into the records that they belong to."""

from collections.abc import Iterable
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.fixed import read_own_weights
from nnmatch.designs.schemes import SCHEMES
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.sample import Roles
from nnmatch.inputs.tables import column_names
from nnmatch.study.options import OWN_WEIGHTS, DesignOptions
from nnmatch.support.choices import choose
from nnmatch.support.runtime import Runtime


def sort_options(options: dict[str, Any]) -> tuple[Roles, Runtime, dict[str, Any], dict[str, Any]]:
    """Split a call's keywords into roles, runtime, design options and effect options."""
    groups = [
        [field.name for field in fields(kind)]
        for kind in (Roles, Runtime, DesignOptions, EffectOptions)
    ]
    known = {name for group in groups for name in group} - {"scheme", "own_weights"}
    _refuse_unknown(options, known)
    roles, runtime, design, effect = (
        {k: options[k] for k in group if k in options} for group in groups
    )
    for name in ("covariates", "categorical", "exact"):
        roles[name] = column_names(name, roles.get(name))
    if not roles["covariates"] + roles["exact"]:
        raise ValueError("covariates is empty; list the columns to adjust for.")
    roles["missing"] = choose(
        "missing", roles.get("missing", "raise"), ("raise", "drop", "indicator")
    )
    if runtime.get("random_state") is None:
        runtime.pop("random_state", None)
    return Roles(**roles), Runtime(**runtime), design, effect


def read_scheme(table: pd.DataFrame, scheme: Any, others: tuple[str, ...] = ()) -> dict[str, Any]:
    """The design options that a scheme's name, or the user's own weights, stand for.

    `others` are names that the caller handles itself, for the message to list.
    """
    is_scheme = isinstance(scheme, str) and scheme.lower() in SCHEMES
    if is_scheme or (np.ndim(scheme) == 0 and scheme not in list(table.columns)):
        also = "a column or array of your own weights"
        return {"scheme": choose("scheme", scheme, (*others, *SCHEMES), also)}
    return {"scheme": OWN_WEIGHTS, "own_weights": read_own_weights(table, scheme)}


def _refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    for name in sorted(set(names) - set(known)):
        near = get_close_matches(name, sorted(known), n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        if name == "scheme":
            hint = " Use nnmatch.weight(..., scheme=...), or nnmatch.compare(..., schemes=[...])."
        raise TypeError(f"This call has no option {name!r}.{hint}")
