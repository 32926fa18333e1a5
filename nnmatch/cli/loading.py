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
from nnmatch.designs.calipers import LOGIT
from nnmatch.designs.registry import NAMES
from nnmatch.files.columns import as_text
from nnmatch.files.gaps import own_codes, without_words
from nnmatch.files.header import MissingColumnsError
from nnmatch.files.records import Layout, Wanted
from nnmatch.files.rows import counted
from nnmatch.files.table import Loaded, read_table, refuse_unused_options
from nnmatch.files.values import level_meant
from nnmatch.files.writing import write_weights
from nnmatch.inputs.formulas import Formula, is_formula
from nnmatch.inputs.rows import IDENTIFIER
from nnmatch.inputs.tables import column_names
from nnmatch.support.spelling import brief, some

Options = dict[str, Any]

# The options that name columns, by what the column must hold. A new option needs only its entry.
COVARIATES = ("covariates", "adjust")
AMOUNTS = ("outcome", "time", "event_column", "person_time", "sample_weight", "propensity", "curve")
GROUPS = ("exact", "treatment", "cluster", "by", "pool")
# The options that name a value, each with the option that names its column.
VALUES = {"treated": "treatment", "reference": "treatment"}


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
                f"{', '.join(NAMES)}."
            ) from None
        raise
    tell(loaded.notes)
    resolve_values(options, loaded.table.__getitem__)
    if "labels" in options:
        labels = [_label(text, loaded.table) for text in options["labels"]]
        column_names("labels", [name for name, _ in labels])  # refuses a column that repeats
        options["labels"] = dict(labels)
    if loaded.identifiers is not None:
        # It settles ties without replacement, so that sorting the file changes no pair.
        loaded.table[IDENTIFIER] = loaded.identifiers[loaded.table.index].astype(str)
    if clusters_by_id:
        cluster_by_id(loaded.table, loaded.identifiers, layout, options)
    return loaded


def wanted_columns(options: Options) -> Wanted:
    covariates = _named(options, *COVARIATES) + _named_within(options)
    amounts = (*_named(options, *AMOUNTS), *_own_weights(options))
    # A column in which a value is named keeps its labels, so that the value can be one of them.
    with_levels = _named(options, *(VALUES[name] for name in VALUES if name in options))
    with_levels += tuple(_events(options))
    amounts = tuple(name for name in amounts if name not in with_levels)
    labels = _named(options, *GROUPS) + with_levels
    groups = [name for name in labels if name not in covariates + amounts]
    # A column that Table 1 only shows is read as a covariate, unless it has another role.
    others = {*covariates, *amounts, *groups}
    covariates += tuple(name for name in _named(options, "extra") if name not in others)
    groups += options.get("categorical", ())
    return Wanted(covariates=covariates, amounts=amounts, groups=tuple(groups))


def resolve_values(options: Options, column: Callable[[str], pd.Series]) -> None:
    """Replace each typed value by the one in its column that it means."""
    for name, role in VALUES.items():
        if name in options:
            options[name] = level_meant(column(options[role]), options[name], name)
    events = {n: level_meant(column(n), text, "event") for n, text in _events(options).items()}
    if events:
        is_list = isinstance(options["outcome"], list)
        options["event"] = events if is_list else events[options["outcome"]]


def check_key(options: Options, outputs: Outputs) -> None:
    """For a command that has standard errors only with an outcome, or none at all."""
    if "outcome" in options:
        return
    if "id" in options and not outputs.copy_identifiers:
        raise ValueError("--id is for written tables here; add --weights, or leave it out.")
    if "cluster" in options:
        raise ValueError("--cluster needs an --outcome; name one, or leave it out.")


def complete_rows(table: pd.DataFrame, path: Path, missing: str | None) -> pd.DataFrame:
    if missing == "indicator":  # which the library's shift calls do by themselves
        return table
    gaps = table.isna()
    if count := int(gaps.any(axis=1).sum()):
        names = some(table.columns[gaps.any()])
        where = f"{counted(count, 'row')} of {path.name}, in {names}"
        if missing != "drop":
            raise ValueError(f"Values are missing in {where}; fill them, or pass --missing drop.")
        note(f"Dropped for missing values: {where}.")
    return table.dropna().copy()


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


def _named_within(options: Options) -> tuple[str, ...]:
    """The columns in formulas and in calipers per variable."""
    models = {name: options.get(name) for name in ("propensity_model", "outcome_model")}
    names = [
        column
        for name, model in models.items()
        if is_formula(model)
        for column in Formula(name, model).columns
    ]
    if isinstance(options.get("caliper"), dict):
        names += [name for name in options["caliper"] if name != LOGIT]
    return tuple(map(str, names))


def _events(options: Options) -> dict[str, str]:
    """By outcome, the value typed for it: as COLUMN=VALUE, or else as VALUE for them all."""
    outcomes, typed = _named(options, "outcome"), options.get("event", ())
    if typed and not outcomes:
        raise ValueError("--event needs an --outcome; name one, or leave it out.")
    events: dict[str, str] = {}
    for text in typed:
        name, equals, value = text.partition("=")
        given = {name: value} if equals and name in outcomes else dict.fromkeys(outcomes, text)
        if twice := sorted(given.keys() & events.keys()):
            raise ValueError(
                f"--event is given twice for {brief(twice[0])}; give each outcome one, as in "
                "--event COLUMN=VALUE."
            )
        events |= given
    return events


def _label(text: str, table: pd.DataFrame) -> tuple[str, str]:
    """A column's name, as well as its label, can hold an equals sign."""
    names = [name for name in table.columns if text.startswith(f"{name}=")]
    if not names:
        raise ValueError(
            f"--label {brief(text)} must be COLUMN=TEXT, for one of the columns in use: "
            f"{some(table.columns, 12)}."
        )
    name = max(names, key=len)
    return name, text[len(name) + 1 :]


def _own_weights(options: Options) -> list[str]:
    return [name for name in _named(options, "scheme", "schemes") if name.lower() not in NAMES]


def cluster_by_id(
    table: pd.DataFrame, keys: pd.Series | None, layout: Layout, options: Options
) -> None:
    """Rows of one unit are not independent. A row without a key is a unit of its own."""
    if keys is None or "cluster" in options:
        return
    name = str(keys.name)
    known = without_words(as_text(keys[table.index]), own_codes(name, [name], layout), layout)
    if known.is_unique:
        return
    if name not in table:
        units = pd.factorize(known.reindex(table.index), sort=True)[0]
        table[name] = np.where(units < 0, -table.index, units)
    options["cluster"] = (name,)
    note(
        f"--id {brief(name)} repeats ({known.nunique():,} values in {len(known):,} rows), so it is "
        "the cluster for standard errors; --cluster names another."
    )
