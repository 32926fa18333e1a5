"""A first pass over the partitions: their labels and gaps, and from those how to read them."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.distributed import records
from nnmatch.inputs.arms import treated_level
from nnmatch.inputs.columns import check_category, measurements
from nnmatch.inputs.encoding import Column, Encoding
from nnmatch.inputs.fields import Field, Fields
from nnmatch.inputs.gaps import (
    RowCount,
    describe_gaps,
    drop_unknown_treatment,
    dropped_note,
    refuse_infinite,
)
from nnmatch.inputs.sample import Roles
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.spelling import brief

MAX_GROUPS = 1_000_000  # labels or strata, which every worker must know


@dataclass(frozen=True)
class Wanted:
    """The columns to read. Without an outcome, zeros stand in for it."""

    roles: Roles
    outcome: Hashable = None
    drops_outcome: bool = False

    @property
    def columns(self) -> list[Hashable]:
        return self.roles.columns + [self.outcome] * (self.outcome is not None)

    def kept(self, frame: pd.DataFrame) -> Bools:
        names = self.roles.columns * (self.roles.missing == "drop")
        kept = np.ones(len(frame), bool)
        for name in names + [self.outcome] * self.drops_outcome:
            kept &= ~Field(frame[name]).gaps
        return kept


@dataclass(frozen=True)
class Census:
    """Counts of rows, under keys that end in the treatment's label."""

    n_input: int = 0
    no_treatment: int = 0
    groups: Counter[Any] = field(default_factory=Counter)  # kept rows, by exact values
    faults: Counter[Any] = field(default_factory=Counter)  # by kind of fault and column
    labels: dict[Hashable, pd.Series] = field(default_factory=dict)  # of each category

    @classmethod
    def take(cls, wanted: Wanted, frame: pd.DataFrame) -> "Census":
        roles, n_input = wanted.roles, len(frame)
        frame = frame[~Field(frame[roles.treatment]).gaps]
        if frame.empty:
            return cls(n_input, n_input)
        kept, faults = wanted.kept(frame), Counter[Any]()
        found = {("dropped", None): ~kept} | {
            (kind, field.name): rows
            for field in Fields.of(frame)
            for kind, rows in (("missing", field.gaps), ("infinite", field.infinite))
        }
        if wanted.outcome is not None:
            found["kept without", wanted.outcome] = kept & found["missing", wanted.outcome]
        for key, rows in found.items():
            if not rows.any():
                continue
            for label, count in frame[roles.treatment][rows].value_counts().items():
                faults[(*key, label)] += count
        used = frame[kept]
        sizes = used.groupby([*roles.exact, roles.treatment], observed=True, sort=False).size()
        keys = sizes.index if roles.exact else zip(sizes.index.tolist())
        groups = Counter(dict(zip(keys, sizes.tolist(), strict=True)))
        labels = {
            name: used[name].drop_duplicates().reset_index(drop=True)
            for name in roles.covariates
            if name in roles.categorical or not Field(used[name]).holds_numbers
        }
        return cls(n_input, n_input - len(frame), groups, +faults, labels)._bounded()

    def __add__(self, other: "Census") -> "Census":
        labels = self.labels | other.labels
        for name in self.labels.keys() & other.labels.keys():
            labels[name] = pd.concat([self.labels[name], other.labels[name]]).drop_duplicates()
        return Census(
            self.n_input + other.n_input,
            self.no_treatment + other.no_treatment,
            self.groups + other.groups,
            self.faults + other.faults,
            labels,
        )._bounded()

    def count(self, kind: str, name: Hashable, treated: Any) -> RowCount:
        """The rows with this fault in this column, given the treated label."""
        counts = [0, 0]
        for (*fault, label), count in self.faults.items():
            counts[int(label == treated)] += count * (fault == [kind, name])
        return RowCount(*counts)

    def _bounded(self) -> "Census":
        if len(self.groups) > MAX_GROUPS:
            raise ValueError(
                f"The treatment and `exact` columns form more than {MAX_GROUPS:,} groups, the "
                "limit on a cluster; use a 0/1 treatment, and coarsen the `exact` columns."
            )
        for name, labels in self.labels.items():
            if len(labels) > MAX_GROUPS:
                raise ValueError(
                    f"Column {brief(name)} has more than {MAX_GROUPS:,} distinct values, so it "
                    "looks like an identifier; leave it out, or group its values."
                )
        return self


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns any partition into records, with the same codes in all of them."""

    wanted: Wanted
    encoding: Encoding
    treated: Any  # the label
    strata: pd.MultiIndex | None
    counts: Ints  # by stratum, by arm

    @classmethod
    def learn(cls, wanted: Wanted, census: Census, treated: Any) -> "Reader":
        roles, n = wanted.roles, census.groups.total()
        columns = [_column(name, census, n, name in roles.categorical) for name in roles.covariates]
        cells = dict.fromkeys(key[:-1] for key in census.groups)
        codes = {cell: code for code, cell in enumerate(cells)}
        counts = np.zeros((len(codes), 2), np.int64)
        for key, count in census.groups.items():
            counts[codes[key[:-1]], int(key[-1] == treated)] = count
        strata = pd.MultiIndex.from_tuples(list(cells)) if roles.exact else None
        return cls(wanted, Encoding(tuple(columns)).within_limit(), treated, strata, counts)

    def stratum_name(self, stratum: int) -> str:
        assert self.strata is not None
        pairs = zip(self.wanted.roles.exact, self.strata[stratum], strict=True)
        return ", ".join(f"{name}={brief(value)}" for name, value in pairs)

    def read(self, frame: pd.DataFrame) -> Floats:
        """A record for each row that is kept."""
        roles, outcome = self.wanted.roles, self.wanted.outcome
        if not (kept := self.wanted.kept(frame)).all():
            frame = frame[kept]
        table = np.zeros((records.VALUES.start + len(self.encoding.labels), len(frame)))
        if frame.empty:
            return table
        table[records.COUNT] = 1
        table[records.ARM] = (frame[roles.treatment] == self.treated).to_numpy(bool)
        self.encoding.encode(Fields.of(frame), out=table[records.VALUES].T)
        if outcome is not None:
            table[records.MEAN] = measurements(Field(frame[outcome]), "outcome")
        if self.strata is not None:
            cells = pd.MultiIndex.from_frame(frame[list(roles.exact)])
            table[records.STRATUM] = self.strata.get_indexer(cells)
        return table


def screen(wanted: Wanted, census: Census) -> tuple[Any, list[str]]:
    """Refuse a study's bad data. Returns the treated label, and notes on the rows left out."""
    roles, notes = wanted.roles, []
    if not census.n_input:
        raise ValueError("data has 0 rows; pass some data.")
    if census.no_treatment:
        notes.append(drop_unknown_treatment(roles.treatment, census.no_treatment, roles.missing))
    # Grouping skips rows with a gap in `exact`, whose labels are among the faults.
    seen = [*census.groups, *(key for key in census.faults if roles.missing != "drop")]
    treated = _treated(roles, seen)

    def gaps(names: list[Hashable], kind: str = "missing") -> dict[Hashable, RowCount]:
        return {name: rows for name in names if any(rows := census.count(kind, name, treated))}

    for name, rows in gaps(wanted.columns, "infinite").items():
        refuse_infinite(name, rows)
    if roles.missing != "drop" and (found := gaps(roles.columns)):
        raise ValueError(
            f"Values are missing: {describe_gaps(found)}. Fill them in, or pass missing='drop' to "
            "leave those rows out."
        )
    if not wanted.drops_outcome and (found := gaps([wanted.outcome], "kept without")):
        raise ValueError(
            f"The outcome is missing: {describe_gaps(found)}. Pass missing_outcome='drop' to "
            "leave those rows out."
        )
    if any(dropped := census.count("dropped", None, treated)):
        notes.append(dropped_note(dropped, gaps(wanted.columns)))
    return _treated(roles, list(census.groups)), notes


def _treated(roles: Roles, keys: list[Any]) -> Any:
    labels = Field(pd.Series(list({key[-1] for key in keys}))).levels[1]
    return labels[treated_level(roles.treatment, labels, roles.treated)]


def _column(name: Hashable, census: Census, n: int, declared: bool) -> Column:
    if name not in census.labels:
        return Column(name)
    distinct = Field(census.labels[name])
    labels = distinct.levels[1]
    check_category(name, labels, n, declared or distinct.is_categorical)
    return Column(name, tuple(labels))
