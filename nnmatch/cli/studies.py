"""`effect`, `balance` and `compare`: read the file, call the library, show and write."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import nnmatch
from nnmatch.cli import flags, writing
from nnmatch.cli.printing import records, show_json, show_text
from nnmatch.designs.registry import MATCHING, MATCHING_OPTIONS, NAMES
from nnmatch.files.header import MissingColumnsError
from nnmatch.files.labels import treated_level
from nnmatch.files.records import Layout, Wanted
from nnmatch.files.table import Loaded, read_table, refuse_unused_flags
from nnmatch.support.spelling import brief, flag_of

Options = dict[str, Any]
_SCHEMES = NAMES


def effect(file: Path, options: Options, call: str) -> None:
    as_json, by = options.pop("json", False), options.pop("by", None)
    scheme, outputs = _scheme(options), writing.Outputs.take(options, [file])
    loaded = _load(file, options, [scheme], outputs.id, by)
    if scheme == MATCHING:
        fit = nnmatch.estimate_effect(loaded.table, **options)
    else:
        outcome, estimate = options.pop("outcome"), flags.take(options, flags.ESTIMATE)
        design = nnmatch.weight(loaded.table, scheme=scheme, **options)
        fit = design.estimate_effect(outcome, **estimate)
    subgroups = [] if by is None else [fit.by(by)]
    _write(fit.design, loaded, outputs)
    if outputs.report:
        nnmatch.report(fit, outputs.report, call=call)
    if as_json:
        show_json(fit.to_dict() | ({"subgroups": records(subgroups[0])} if subgroups else {}))
    else:
        show_text(fit.summary(), *subgroups)


def balance(file: Path, options: Options) -> None:
    as_json, terms = options.pop("json", False), flags.take(options, flags.BALANCE_OUTPUT)
    scheme, outputs = _scheme(options), writing.Outputs.take(options, [file])
    loaded = _load(file, options, [scheme], outputs.id)
    if scheme == MATCHING:
        design = nnmatch.match(loaded.table, **options)
    else:
        design = nnmatch.weight(loaded.table, scheme=scheme, **options)
    tables = {"balance": design.balance(**terms), "overlap": design.overlap()}
    _write(design, loaded, outputs)
    if as_json:
        show_json(design.to_dict() | {name: records(table) for name, table in tables.items()})
    else:
        show_text(design.summary(), *tables.values())


def compare(file: Path, options: Options) -> None:
    as_json = options.pop("json", False)
    loaded = _load(file, options, options.get("schemes", ()))
    table = nnmatch.compare(loaded.table, **options)
    if (errors := table.to_frame()["error"]).notna().all():
        raise ValueError(f"Every scheme failed; {errors.index[0]}: {errors.iloc[0]}")
    if as_json:
        show_json({"schemes": records(table), "notes": table.notes})
    else:
        show_text(table)


def wanted_columns(
    options: Options, own_weights: Sequence[str] = (), id: str | None = None, by: str | None = None
) -> Wanted:
    def named(*keys: str) -> list[str]:
        return [options[key] for key in keys if key in options]

    covariates = (*options.get("covariates", ()), *options.get("adjust", ()))
    amounts = (*named("outcome", "sample_weight"), *own_weights)
    labels = [*options.get("exact", ()), *named("treatment", "cluster"), *filter(None, [by])]
    groups = [name for name in labels if name not in covariates + amounts]
    groups += options.get("categorical", ())
    return Wanted(covariates=covariates, amounts=amounts, groups=tuple(groups), identifier=id)


def _scheme(options: Options) -> str:
    scheme = str(options.pop("scheme", MATCHING))
    if scheme.lower() == MATCHING:
        return MATCHING
    for name in (*MATCHING_OPTIONS, "pairs"):
        if name in options:
            raise ValueError(f"{flag_of(name)} is for matching; leave out it or --scheme.")
    return scheme


def _load(
    file: Path,
    options: Options,
    schemes: Sequence[str],
    id: str | None = None,
    by: str | None = None,
) -> Loaded:
    """Read the columns that the options name, and leave only the library's options."""
    layout = Layout(**flags.take(options, flags.READING))
    refuse_unused_flags((file, layout))
    own_weights = [scheme for scheme in schemes if scheme.lower() not in _SCHEMES]
    try:
        loaded = read_table(file, wanted_columns(options, own_weights, id, by), layout)
    except ValueError as error:
        lacking = error.__cause__.names if isinstance(error.__cause__, MissingColumnsError) else []
        if unknown := [name for name in own_weights if name in lacking]:
            raise ValueError(
                f"The scheme {brief(unknown[0])} is neither a column of weights nor one of "
                f"{', '.join(_SCHEMES)}."
            ) from None
        raise
    treatment: str = options["treatment"]
    options["treated"] = treated_level(
        loaded.table[treatment], options.get("treated"), loaded.value_labels.get(treatment, {})
    )
    return loaded


def _write(design: "nnmatch.Design", loaded: Loaded, outputs: writing.Outputs) -> None:
    writing.check_identifiers(loaded.identifiers)
    # Pairs go first: they are the table that can prove too large.
    if outputs.pairs:
        writing.write_pairs(design.matches(), loaded.identifiers, outputs.pairs)
    if outputs.weights:
        columns = pd.DataFrame({"weight": design.weights, "kept": design.kept.astype(int)})
        writing.write_weights(columns, loaded.identifiers, outputs.weights)
