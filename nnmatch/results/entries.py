"""The rows of a comparison, from the user's list of schemes, designs and weights."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.options import MATCHING, DesignOptions
from nnmatch.designs.registry import SCHEMES, read_scheme, scheme_of, without_unused_propensity
from nnmatch.inputs.fields import Field
from nnmatch.inputs.study import Study
from nnmatch.pipeline import Plan
from nnmatch.refusals import foreign_options
from nnmatch.support.spelling import option

Entries = dict[str, Plan | DesignOptions]  # by row name: a ready plan, or the options to make one
_DEFAULT_SCHEMES = ("none", MATCHING, "ipw", "entropy", "cbps", "overlap")


def default_schemes(study: Study) -> list[str]:
    is_pair = len(study.sample.arms) == 2
    return [name for name in _DEFAULT_SCHEMES if is_pair or SCHEMES[name].takes_several_arms]


def read_entries(study: Study, schemes: Any, options: DesignOptions) -> Entries:
    """Each scheme takes those of the `options` that apply to it."""
    if isinstance(schemes, Mapping):
        named = [(str(name), scheme) for name, scheme in schemes.items()]
    else:
        # A column of numbers is one set of weights, not a list of schemes.
        is_weights = getattr(schemes, "ndim", 0) == 1 and Field(pd.Series(schemes)).holds_numbers
        is_one = is_weights or isinstance(schemes, str) or not isinstance(schemes, Iterable)
        named = [(_default_name(scheme), scheme) for scheme in ([schemes] if is_one else schemes)]
    entries: Entries = {}
    for name, scheme in named:
        while name in entries or name == "before":  # the balance table has a column of that name
            name += "'"
        if isinstance(scheme, Plan):
            entries[name] = _same_study(name, scheme, study)
        else:
            entries[name] = _for_scheme(study, scheme, options)
    return entries


def refuse_unused(study: Study, entries: Entries, options: DesignOptions) -> None:
    if not entries:
        raise ValueError(f"{option('schemes')} is empty; list at least one.")
    built = [entry for entry in entries.values() if isinstance(entry, DesignOptions)]
    unused = ["exact"] if study.roles.exact and not built else []
    for field in fields(options):
        value = getattr(options, field.name)
        if field.name in ("scheme", "own_weights", "estimand") or value == field.default:
            continue
        if not any(getattr(entry, field.name) == value for entry in built):
            unused.append(field.name)
    if unused:
        listed = ", ".join(option(name, "'") for name in unused)
        raise ValueError(f"{listed} applies to none of these schemes; leave it out.")


def _for_scheme(study: Study, scheme: Any, options: DesignOptions) -> DesignOptions:
    own = replace(options, **read_scheme(study.rows.table, scheme))
    if own.design == MATCHING:  # the name stands for the kind that the options ask for
        own = replace(own, method=options.method, replace=options.replace)
    own = replace(own, **foreign_options(own))
    if len(scheme_of(own).estimands) == 1:
        own = replace(own, estimand=None)
    return without_unused_propensity(own)


def _default_name(scheme: Any) -> str:
    if isinstance(scheme, Plan):
        return scheme.options.design
    return (
        scheme if isinstance(scheme, str) else str(getattr(scheme, "name", None) or "own weights")
    )


def _same_study(name: str, plan: Plan, study: Study) -> Plan:
    ours, theirs = study.rows.table, plan.study.rows.table
    _, here, there = np.intersect1d(
        study.rows.positions, plan.study.rows.positions, assume_unique=True, return_indices=True
    )
    is_alike = ours.index.equals(theirs.index)
    if not is_alike or (study.sample.arms.codes[here] != plan.sample.arms.codes[there]).any():
        raise ValueError(
            f"The design {name!r} has other rows or another treatment; build it from the same data."
        )
    # The outcome and the covariates are read from this call's table, as for the other rows.
    lacking = theirs.columns.difference(ours.columns, sort=False)
    return plan.on_table(pd.concat([ours, theirs[lacking]], axis=1) if len(lacking) else ours)
