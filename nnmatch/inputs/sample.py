"""The rows and columns of a study, checked once and turned into arrays."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from nnmatch.inputs.arms import treated_level
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.fields import Fields
from nnmatch.inputs.gaps import (
    by_arm,
    count_gaps,
    describe_gaps,
    drop_unknown_treatment,
    dropped_note,
)
from nnmatch.inputs.redundancy import redundancy, refuse_copies
from nnmatch.inputs.tables import require_columns
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.errors import NnmatchWarning
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief

Shared = TypeVar("Shared")
ARMS = ("control", "treated")
_FILLED = "Filled and flagged missing values"


@dataclass(frozen=True, kw_only=True)
class Roles:
    """Which column is what."""

    treatment: Hashable
    covariates: tuple[Hashable, ...]
    treated: Any = None
    categorical: tuple[Hashable, ...] = ()
    exact: tuple[Hashable, ...] = ()
    sample_weight: Hashable = None
    missing: str = "raise"

    @property
    def columns(self) -> list[Hashable]:
        weight = [] if self.sample_weight is None else [self.sample_weight]
        return list(dict.fromkeys([self.treatment, *self.covariates, *self.exact, *weight]))

    def check_against(self, available: pd.Index) -> None:
        require_columns(available, "treatment", [self.treatment])
        if self.sample_weight is not None:
            require_columns(available, "sample_weight", [self.sample_weight])
        for role in ("covariates", "exact", "categorical"):
            require_columns(available, role, getattr(self, role))
            if role != "categorical" and self.treatment in getattr(self, role):
                raise ValueError(
                    f"The treatment {brief(self.treatment)} is listed in `{role}`; remove it there."
                )


@dataclass(frozen=True, eq=False)
class Sample:
    table: pd.DataFrame  # the user's whole table
    roles: Roles
    rows: Ints  # positions in the table of the rows in use; the arrays below follow them
    treated: Bools
    covariates: Covariates
    strata: Ints
    survey: Floats  # mean 1
    notes: tuple[str, ...]
    doubts: tuple[NnmatchWarning, ...]
    untrimmed: "Sample | None" = None  # what this one was trimmed from
    is_subgroup: bool = False
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shared": {}}

    @property
    def given_survey(self) -> Floats | None:
        return None if self.roles.sample_weight is None else self.survey

    def shared(self, key: Hashable, compute: Callable[[], Shared]) -> Shared:
        """Compute once what every design on this sample needs."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]  # type: ignore[no-any-return]

    def fields(self, role: str, names: Iterable[Hashable]) -> Fields:
        """More of the table's columns, at the rows in use."""
        listed = list(names)
        require_columns(self.table.columns, role, listed)
        return Fields.of(self.table, listed, self.rows)

    def other_covariates(self, role: str, names: Iterable[Hashable]) -> Covariates:
        return self.encoded(self.fields(role, names))

    def encoded(self, fields: Fields) -> Covariates:
        return _encoded(fields, self.roles, self.covariates.runtime)

    def target(self, estimand: str) -> Floats:
        """Each row's weight in the population that the estimand is about."""
        if estimand in ("ATT", "ATC"):
            return np.where(self.treated == (estimand == "ATT"), self.survey, 0.0)
        return self.survey

    def split_by_arm(self, values: Floats) -> Floats:
        """By arm, by row: 0 at the other arm's rows."""
        return values * np.array([~self.treated, self.treated])

    def stratum_counts(self) -> Ints:
        """By stratum, by arm."""
        cells = 2 * self.strata + self.treated
        return np.bincount(cells, minlength=2 * self.strata.max() + 2).reshape(-1, 2)

    def on_input_index(self, values: Floats, name: str, left_out: float = 0.0) -> pd.Series:
        full = np.full(len(self.table), left_out)
        full[self.rows] = values
        return pd.Series(full, self.table.index.copy(), name=name)

    def labels(self, role: str, name: Hashable) -> tuple[Ints, list[Any]]:
        """A grouping column's codes and labels."""
        column = self.fields(role, [name])[name]
        if column.gaps.any():
            raise ValueError(
                f"The {role} column {brief(name)} has missing values in "
                f"{by_arm(column.gaps, self.treated)}; give those rows a label, or leave them out."
            )
        return column.levels

    def restricted(self, kept: Bools, *notes: str) -> "Sample":
        """The sample of these rows alone."""
        _require_both_arms(self.treated[kept], notes)
        # What passed as a category stays one, even if the labels that are left look like numbers.
        categories = [c.name for c in self.covariates.encoding.columns if c.levels is not None]
        declared = tuple(dict.fromkeys([*self.roles.categorical, *categories]))
        # Gaps are counted afresh in the rows that are left.
        earlier = tuple(note for note in self.notes if not note.startswith(_FILLED))
        roles = replace(self.roles, categorical=declared)
        sample = read_sample(
            self.table, roles, self.covariates.runtime, self.rows[kept], earlier + notes
        )
        return replace(sample, is_subgroup=self.is_subgroup)


def read_sample(
    table: pd.DataFrame,
    roles: Roles,
    runtime: Runtime,
    rows: Ints | None = None,
    notes: tuple[str, ...] = (),
) -> Sample:
    """Check and encode these rows, or all. Every row that is left out is counted in a note."""
    roles.check_against(table.columns)
    rows = np.arange(len(table)) if rows is None else rows
    fields = Fields.of(table, roles.columns, rows)
    codes, labels = fields[roles.treatment].levels
    treated = codes == treated_level(roles.treatment, labels, roles.treated)
    dropped, remarks = _screen(fields, roles, treated)
    if dropped.any():
        _require_both_arms(treated[~dropped], remarks)
        return read_sample(table, roles, runtime, rows[~dropped], notes + remarks)

    covariates = _encoded(fields.only(roles.covariates), roles, runtime)
    refuse_copies(covariates, treated.astype(np.float64), f"treatment {brief(roles.treatment)}")
    strata = np.zeros(len(rows), np.int64)
    for name in roles.exact:
        codes, labels = fields[name].levels
        strata = pd.factorize(strata * (len(labels) + 1) + codes + 1)[0]
    survey = np.ones(len(rows))
    if roles.sample_weight is not None:
        survey = measurements(fields[roles.sample_weight], "sample_weight")
        survey = survey / survey.mean()
    doubts = redundancy(covariates)
    return Sample(table, roles, rows, treated, covariates, strata, survey, notes + remarks, doubts)


def _encoded(fields: Fields, roles: Roles, runtime: Runtime) -> Covariates:
    return Covariates.read(fields, runtime, roles.categorical, fill=roles.missing == "indicator")


def _require_both_arms(treated: Bools, reasons: tuple[str, ...]) -> None:
    if empty := [name for arm, name in enumerate(ARMS) if not (treated == arm).any()]:
        problem = f"No {' or '.join(empty)} rows are left, and both arms are needed."
        remedy = "Fill in the gaps, merge levels, or do without that column."
        raise ValueError(" ".join([*reasons, problem, remedy]))


def _screen(fields: Fields, roles: Roles, treated: Bools) -> tuple[Bools, tuple[str, ...]]:
    """The rows to leave out, and what to say about gaps."""
    if (unknown := fields[roles.treatment].gaps).any():
        return unknown, (drop_unknown_treatment(roles.treatment, unknown.sum(), roles.missing),)
    gaps = count_gaps(fields.only(roles.columns[1:]), treated)
    if gaps and roles.missing == "drop":
        dropped = np.logical_or.reduce([fields[name].gaps for name in gaps])
        return dropped, (dropped_note(by_arm(dropped, treated), gaps),)
    if roles.sample_weight is not None and roles.sample_weight in gaps:
        raise ValueError(
            f"The sample_weight {brief(roles.sample_weight)} is missing in "
            f"{gaps[roles.sample_weight]}; fill it in, or pass missing='drop'."
        )
    if gaps and roles.missing == "raise":
        raise ValueError(
            f"Values are missing: {describe_gaps(gaps)}. Fill them in, or pass missing='drop' to "
            "leave those rows out, or missing='indicator' to fill and flag the covariates."
        )
    if roles.sample_weight is not None:
        survey = measurements(fields[roles.sample_weight], "sample_weight")
        if (negative := survey < 0).any():
            raise ValueError(
                f"The sample_weight {brief(roles.sample_weight)} is negative in "
                f"{by_arm(negative, treated)}; weights must be 0 or more."
            )
        if (zero := survey == 0).any():
            return zero, (f"Left out {by_arm(zero, treated)} with a sample weight of 0.",)
    note = f"{_FILLED}: {describe_gaps(gaps)}. Those rows stay confounded by what is missing."
    return np.zeros(fields.n_rows, bool), (note,) * bool(gaps)
