"""From a command's options to its table, and from that table's rows back to written files."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.cli import flags
from nnmatch.cli.messages import note, tell
from nnmatch.cli.outputs import Outputs
from nnmatch.designs.schemes import SCHEMES
from nnmatch.files.columns import as_text
from nnmatch.files.gaps import own_codes, without_words
from nnmatch.files.header import MissingColumnsError
from nnmatch.files.records import Layout, Wanted
from nnmatch.files.table import Loaded, read_table, refuse_unused_options
from nnmatch.files.values import level_meant
from nnmatch.files.writing import write_weights
from nnmatch.support.spelling import brief

Options = dict[str, Any]

# The options that name columns, by what the column must hold. A new option needs only its entry.
COVARIATES = ("covariates", "adjust")
AMOUNTS = ("outcome", "sample_weight")
GROUPS = ("exact", "treatment", "cluster", "by")
# The options that name a value, each with the option that names its column.
VALUES = {"treated": "treatment", "reference": "treatment", "event": "outcome"}
_SCHEMES = tuple(dict.fromkeys(["matching", *SCHEMES]))


def load(file: Path, options: Options, *, clusters_by_id: bool = False) -> Loaded:
    """Read the columns that the options name, and remove the options that are for reading."""
    layout = Layout(**flags.take(options, flags.READING))
    wanted = replace(wanted_columns(options), identifier=options.pop("id", None))
    refuse_unused_options(wanted.analysed, (file, layout))
    try:
        loaded = read_table(file, wanted, layout)
    except ValueError as error:
        lacking = error.__cause__.names if isinstance(error.__cause__, MissingColumnsError) else []
        if unknown := [name for name in _own_weights(options) if name in lacking]:
            raise ValueError(
                f"The scheme {brief(unknown[0])} is neither a column of weights nor one of "
                f"{', '.join(_SCHEMES)}."
            ) from None
        raise
    tell(loaded.notes)
    resolve_values(options, loaded.table.__getitem__)
    if clusters_by_id and loaded.identifiers is not None and "cluster" not in options:
        _cluster_by_id(loaded.table, loaded.identifiers, layout, options)
    return loaded


def wanted_columns(options: Options) -> Wanted:
    covariates = _named(options, *COVARIATES)
    amounts = (*_named(options, *AMOUNTS), *_own_weights(options))
    # A column in which a value is named keeps its labels, so that the value can be one of them.
    with_levels = _named(options, *(VALUES[name] for name in VALUES if name in options))
    amounts = tuple(name for name in amounts if name not in with_levels)
    labels = _named(options, *GROUPS) + with_levels
    groups = [name for name in labels if name not in covariates + amounts]
    groups += options.get("categorical", ())
    return Wanted(covariates=covariates, amounts=amounts, groups=tuple(groups))


def resolve_values(options: Options, column: Callable[[str], pd.Series]) -> None:
    """Replace each typed value by the one in its column that it means."""
    for name, role in VALUES.items():
        if name not in options:
            continue
        if not (names := _named(options, role)):
            raise ValueError(f"--{name} needs an --{role}; name one, or leave it out.")
        level, *others = (level_meant(column(each), options[name], name) for each in names)
        if any(other != level for other in others):
            raise ValueError(
                f"--{name} {options[name]} is coded in different ways in the columns of --{role}; "
                "code them alike, or run one at a time."
            )
        options[name] = level


def check_key(name: str | None, outputs: Outputs) -> str | None:
    """For a command in which --id can only be copied."""
    if name is not None and not outputs.copy_identifiers:
        raise ValueError("--id is for written tables here; add --weights, or leave it out.")
    return name


def write_row_weights(weights: pd.Series, kept: pd.Series, loaded: Loaded, path: Path) -> None:
    """With a line for the rows that were left out too, so that the file's rows line up."""
    keys = loaded.identifiers
    if keys is not None and (repeats := int(keys.duplicated().sum())):
        note(f"--id {brief(keys.name)} repeats in {repeats:,} rows; join on `row`.", "Warning")
    columns = pd.DataFrame({"weight": weights, "kept": kept.astype(int)})
    write_weights(columns.reindex(loaded.all_rows, fill_value=0), keys, path)


def _named(options: Options, *roles: str) -> tuple[str, ...]:
    given = [options[role] for role in roles if role in options]
    return tuple(name for names in given for name in ([names] if isinstance(names, str) else names))


def _own_weights(options: Options) -> list[str]:
    return [name for name in _named(options, "scheme", "schemes") if name.lower() not in _SCHEMES]


def _cluster_by_id(table: pd.DataFrame, keys: pd.Series, layout: Layout, options: Options) -> None:
    """Rows of one unit are not independent. A row without a key is a unit of its own."""
    name = str(keys.name)
    known = without_words(as_text(keys[table.index]), own_codes(name, [name], layout), layout)
    if known.is_unique:
        return
    if name not in table:
        units = pd.factorize(known.reindex(table.index), sort=True)[0]
        table[name] = np.where(units < 0, -table.index, units)
    options["cluster"] = name
    note(
        f"--id {brief(name)} repeats ({known.nunique():,} values in {len(known):,} rows), so it is "
        "the cluster for standard errors; --cluster names another."
    )
