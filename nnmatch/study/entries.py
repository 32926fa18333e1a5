"""The rows of a comparison, from the user's list of schemes, designs and weights."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.fixed import implied_estimand
from nnmatch.designs.schemes import SCHEMES
from nnmatch.inputs.fields import Field
from nnmatch.inputs.sample import Sample
from nnmatch.study.design import Design
from nnmatch.study.keywords import read_scheme
from nnmatch.study.options import MATCHING, MATCHING_OPTIONS, DesignOptions
from nnmatch.study.plan import Plan
from nnmatch.support.spelling import some


def read_entries(
    sample: Sample, schemes: Any, design: dict[str, Any], given: dict[str, Any]
) -> dict[str, Plan | DesignOptions]:
    """By row name: a ready plan, or the options to make one."""
    if isinstance(schemes, Mapping):
        named = [(str(name), scheme) for name, scheme in schemes.items()]
    else:
        # A column of numbers is one set of weights, not a list of schemes.
        is_weights = getattr(schemes, "ndim", 0) == 1 and Field(pd.Series(schemes)).holds_numbers
        is_one = is_weights or isinstance(schemes, str) or not isinstance(schemes, Iterable)
        named = [(_default_name(s), s) for s in ([schemes] if is_one else schemes)]
    entries: dict[str, Plan | DesignOptions] = {}
    used = {"estimand"}
    for name, scheme in named:
        while name in entries or name == "before":  # the balance table has a column of that name
            name += "'"
        if isinstance(scheme, Design):
            entries[name] = _same_study(name, scheme._plan, sample)
            continue
        is_matching = isinstance(scheme, str) and scheme.lower() == MATCHING
        own = {} if is_matching else read_scheme(sample.table, scheme, (MATCHING,))
        own |= {k: v for k, v in design.items() if is_matching or k not in MATCHING_OPTIONS}
        if own.get("scheme") in SCHEMES and len(SCHEMES[own["scheme"]].estimands) == 1:
            own.pop("estimand", None)
        if "own_weights" in own and own.get("estimand") is None:
            own["estimand"] = implied_estimand(sample, own["own_weights"])
        options = DesignOptions(**own)
        entries[name] = (
            options if options.uses_propensity_model else replace(options, propensity_model="logit")
        )
        used |= {"exact", *own} - {"propensity_model"}
        used |= {"propensity_model"} if options.uses_propensity_model else set()
    if not entries:
        raise ValueError("schemes is empty; list at least one.")
    if unused := [name for name in given if name in {*design, "exact"} - used]:
        raise ValueError(f"{some(unused)} applies to none of these schemes; leave it out.")
    return entries


def _default_name(scheme: Any) -> str:
    if isinstance(scheme, Design):
        return scheme._plan.options.scheme
    return (
        scheme if isinstance(scheme, str) else str(getattr(scheme, "name", None) or "own weights")
    )


def _same_study(name: str, plan: Plan, sample: Sample) -> Plan:
    ours, theirs = sample.table, plan.sample.table
    _, here, there = np.intersect1d(
        sample.rows, plan.sample.rows, assume_unique=True, return_indices=True
    )
    if (
        not ours.index.equals(theirs.index)
        or (sample.treated[here] != plan.sample.treated[there]).any()
    ):
        raise ValueError(
            f"The design {name!r} has other rows or another treatment; build it from the same data."
        )
    # The outcome and the covariates are read from this call's table, as for the other rows.
    lacking = theirs.columns.difference(ours.columns, sort=False)
    return plan.on_table(pd.concat([ours, theirs[lacking]], axis=1) if len(lacking) else ours)
