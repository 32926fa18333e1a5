"""A Dask DataFrame, at the rows in use."""

from collections.abc import Collection, Hashable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from nnmatch.designs.options import MATCHING, DesignOptions
from nnmatch.distributed.cluster import Cluster, columns_of
from nnmatch.distributed.covariates import ClusterCovariates
from nnmatch.distributed.series import series_on
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.columns import check_category
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.encoding import Column, Encoding
from nnmatch.inputs.fields import Field
from nnmatch.inputs.rows import Rows
from nnmatch.inputs.study import Roles
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blocks import Store, add_up, per_row, stored
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import advice, brief, setting

MAX_GROUPS = 1_000_000  # labels, strata or clusters, which every worker must know
# The options that a cluster restricts, and the values that it takes; the default is first.
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "scheme": (MATCHING, "ipw", "overlap", "entropy", "none"),
    "propensity_model": ("logit", "probit"),
    "metric": ("auto", "standardized", "mahalanobis", "euclidean"),
    "outcome_model": ("auto", "linear", "quadratic", None),
    "variance": ("auto", "influence"),
    "missing": ("raise", "drop"),
    "missing_outcome": ("raise", "drop"),
    "sample_effect": (False,),
    "adjust": ((),),
    **dict.fromkeys(("caliper", "trim", "cross_fit"), (None,)),
}


def refuse_unsupported(roles: Roles, design: DesignOptions, effect: EffectOptions) -> None:
    options = vars(roles) | vars(design) | vars(effect)
    for name, allowed in _SUPPORTED.items():
        if options[name] not in allowed:
            remedy = "use " + " or ".join(map(repr, allowed)) if allowed[1:] else "leave it out"
            raise ValueError(
                f"{setting(name, options[name])} is not available on a cluster; {remedy}, or "
                f"{in_memory_instead()}."
            )
    if roles.sample_weight is not None and design.scheme == MATCHING:
        raise ValueError(
            f"{setting('sample_weight', roles.sample_weight)} is not available on a cluster with "
            f"matching; use {setting('scheme', 'ipw')}, or {in_memory_instead()}."
        )
    if effect.outcome_model == "auto" and not set(roles.exact) <= set(roles.covariates):
        raise ValueError(
            f"On a cluster, {setting('outcome_model', 'auto')} must see the exact columns; list "
            f"them among the covariates too, or use {setting('outcome_model', 'linear')}."
        )


def in_memory_instead() -> str:
    return advice(
        in_python="load the data with .compute()", on_command_line="run without --scheduler"
    )


class ClusterRows(Rows):
    """The partitions are read once and kept on the workers, so every step sees the same rows."""

    def __init__(
        self,
        frame: Any,
        cluster: Cluster,
        parts: Sequence[Any],
        runtime: Runtime,
        columns: pd.Index,
    ) -> None:
        self.frame, self.runtime, self.columns = frame, runtime, columns
        self.table: Any = Store(cluster, parts)
        lengths = add_up(lambda part: [len(part)], self.table)
        self.positions, self.n_input = per_row(np.arange, Store(cluster, lengths)), sum(lengths)
        self._fields = {}

    @classmethod
    def of(cls, frame: Any, names: Sequence[Hashable], runtime: Runtime) -> ClusterRows:
        """Only the named columns are read; the study reports any that the frame lacks."""
        columns, cluster = columns_of(frame, "data"), Cluster()
        used = [name for name in dict.fromkeys(names) if name in columns]
        rows = cls(frame, cluster, cluster.partitions(frame, used), runtime, columns)
        if not rows.n_input:
            raise ValueError("data has 0 rows; pass some data.")
        return rows

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"frame": None}

    def restricted(self, kept: Bools) -> Self:
        rows = copy(self)
        rows.frame, rows.positions = self.frame, stored(self.positions[kept])
        return rows

    def levels(self, name: Hashable) -> tuple[Ints, list[Any]]:
        labels = self._distinct(name).levels[1]
        return stored(per_row(_codes, self.field(name), labels)), labels

    def renumbered(self, keys: Ints) -> tuple[Ints, Ints]:
        distinct = add_up(lambda block: _Distinct.of(pd.Series(block, name="groups")), keys)
        found = (
            np.sort(distinct.values[0].to_numpy(np.int64)) if distinct.values else np.empty(0, int)
        )
        return stored(per_row(np.searchsorted, found, keys)), found

    def covariates(
        self, names: Sequence[Hashable], categorical: Collection[Hashable], fill: bool
    ) -> Covariates:
        fields, n_rows = self.fields(names), add_up(len, self.positions)
        n_texts = add_up(
            lambda some: np.array([len(f) * (not f.holds_numbers) for f in some]), fields
        )
        columns = []
        for name, n_text in zip(names, n_texts, strict=True):
            if not n_text and name not in categorical:
                columns.append(Column(name))
                continue
            distinct = self._distinct(name)
            labels = distinct.levels[1]
            check_category(name, labels, n_rows, name in categorical or distinct.is_categorical)
            columns.append(Column(name, tuple(labels)))
        encoding = Encoding(tuple(columns)).within_limit()
        return ClusterCovariates(
            stored(per_row(_encoded, encoding, fields)), encoding, self.runtime
        )

    def lottery(self) -> Floats:
        numbers = Store(self.table.cluster, range(len(self.table.parts)))
        return per_row(_tickets, self.runtime.random_state, numbers, self.positions)

    def series(self, values: Any, name: str, left_out: Any = 0.0) -> Any:
        on_rows = self.on_input_rows(values, left_out)
        return series_on(self.frame, self.table, on_rows, name, np.asarray(left_out).dtype)

    def require_memory(self, call: str) -> None:
        raise ValueError(f"{call} is not available on a cluster; {in_memory_instead()}.")

    def _distinct(self, name: Hashable) -> Field:
        found = add_up(lambda field: _Distinct.of(field.column), self.field(name))
        return Field(found.values[0] if found.values else pd.Series([], name=name))


@dataclass(frozen=True)
class _Distinct:
    """A column's distinct values, as one series; none for an empty partition, whatever its type."""

    values: list[pd.Series]

    @classmethod
    def of(cls, *columns: pd.Series) -> _Distinct:
        if not (parts := [column for column in columns if column.notna().any()]):
            return cls([])
        if all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
            # Partitions can each declare their own categories.
            categories = parts[0].cat.categories.append([part.cat.categories for part in parts[1:]])
            parts = [part.cat.set_categories(categories.unique()) for part in parts]
        distinct = pd.concat(parts, ignore_index=True).drop_duplicates()
        if len(distinct) > MAX_GROUPS:
            raise ValueError(
                f"Column {brief(distinct.name)} has more than {MAX_GROUPS:,} distinct values, the "
                "limit on a cluster; leave it out, or group its values."
            )
        return cls([distinct])

    def __add__(self, other: _Distinct) -> _Distinct:
        return self.of(*self.values, *other.values)


def _codes(field: Field, labels: list[Any]) -> Ints:
    codes, own = field.levels
    place = {label: code for code, label in enumerate(labels)}
    return np.array([*(place[label] for label in own), -1]).take(codes)


def _encoded(encoding: Encoding, fields: Any) -> Floats:
    if not fields.n_rows:  # an empty partition's columns can have any type
        return np.empty((0, len(encoding.labels)), order="F")
    return encoding.encode(fields)


def _tickets(seed: int, partition: int, positions: Ints) -> Floats:
    return np.random.default_rng([seed, partition]).random(len(positions))
