"""An encoded table, and the summaries of it that checks, metrics and models share."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnmatch.inputs.encoding import Column, Encoding
from nnmatch.inputs.fields import Fields
from nnmatch.inputs.tables import require_columns
from nnmatch.support.arrays import Bools, Floats, Ints, blocks, take_rows, whitener
from nnmatch.support.blocks import add_up
from nnmatch.support.compiler import kernel
from nnmatch.support.runtime import SERIAL, Runtime

MANY_VALUES = 11
_FIRST_LOOK = 100  # rows, which show that most columns have many values


class Summary(NamedTuple):
    center: Floats
    offset: Floats  # of the mean from the center
    spread: Floats

    def regressors(self, values: Floats, runtime: Runtime) -> Floats:
        """An intercept, then the columns that vary, with mean 0 and variance 1."""
        kept, n = np.flatnonzero(self.spread), len(values)
        scaled = np.empty((1 + len(kept), n))
        center, offset, spread = np.array(self)[:, kept, None]
        scaled[0] = 1

        def fill(some: slice) -> None:
            columns = values.T[some if len(kept) == len(self.spread) else kept[some]]
            out = np.subtract(columns, center[some], out=scaled[1:][some])
            out -= offset[some]
            out /= spread[some]

        runtime.map(fill, blocks(len(kept), n), scaled.size / 20)
        return scaled.T


@dataclass(frozen=True, eq=False)
class Category:
    """A column that is kept as codes."""

    column: Column
    codes: Ints

    def __len__(self) -> int:
        return len(self.column.levels or ())

    def sums(self, values: Floats | Bools | None = None) -> Floats:
        """Each level's total, or with no values its number of rows."""
        return np.bincount(self.codes, values, len(self)).astype(np.float64, copy=False)


@dataclass(frozen=True)
class Covariates:
    values: Floats  # column-major
    encoding: Encoding
    runtime: Runtime = SERIAL

    @classmethod
    def read(
        cls,
        fields: Fields,
        runtime: Runtime,
        categorical: Collection[Hashable] = (),
        fill: bool = False,
    ) -> Covariates:
        encoding = Encoding.learn([fields], categorical, fill)
        return cls(encoding.encode(fields), encoding, runtime)

    def __getitem__(self, rows: Bools | Ints) -> Covariates:
        return replace(self, values=take_rows(self.values, rows))

    def none(self) -> Covariates:
        """The same rows, with no columns."""
        return replace(self.plain, values=self.plain.values[:, :0], encoding=Encoding(()))

    def with_columns(self, names: Iterable[Hashable], *columns: Floats) -> Covariates:
        encoding = Encoding((*self.encoding.columns, *map(Column, names)))
        return Covariates(np.vstack([self.values.T, *columns]).T, encoding, self.runtime)

    @property
    def n_rows(self) -> int:
        return len(self.values)

    @property
    def categories(self) -> tuple[Category, ...]:
        """Those that are kept as codes; see `CodedCovariates`."""
        return ()

    @property
    def plain(self) -> Covariates:
        """All but the `categories`."""
        return self

    def merged(self, of_plain: Any, of_levels: Any) -> Any:
        """Figures for the `plain` columns and the `categories`' levels, in the labels' order."""
        return of_plain

    @property
    def compact(self) -> Floats:
        """For telling equal rows: `values`, with a column of codes for each of the `categories`."""
        return self.values

    @property
    def basis(self) -> Floats:
        """The `regressors`, or with `categories` a stand-in that multiplies as they do."""
        return self.regressors

    def require_columns(self, user: str, *, written: bool = True) -> None:
        """Refuse a `user` of a column for each level, if that passes a limit."""

    @cached_property
    def is_whole(self) -> Bools:
        """Per column: whether it holds whole numbers alone, which carry no rounding error."""
        return add_up(_has_fractions, self.values) == 0  # type: ignore[no-any-return]

    @cached_property
    def n_distinct(self) -> Ints:
        """Per column: its number of distinct values, or `MANY_VALUES` if there are more."""
        return add_up(_Distinct.of, self.values, MANY_VALUES).counts

    @property
    def center(self) -> Floats:
        """Lower medians: values that occur, so subtracting them from whole numbers is exact."""
        return self.summary.center

    @property
    def spread(self) -> Floats:
        """Standard deviations; 0 where a column is constant, up to rounding."""
        return self.summary.spread

    @cached_property
    def varies(self) -> Bools:
        return self.spread > 0

    @cached_property
    def regressors(self) -> Floats:
        """An intercept, then the `standardized` columns."""
        return self.summary.regressors(self.values, self.runtime)

    @property
    def standardized(self) -> Floats:
        """The columns that vary, with mean 0 and variance 1."""
        return self.regressors[:, 1:]

    @cached_property
    def correlation(self) -> Floats:
        scaled = self.standardized
        (products,) = self.runtime.totals(
            lambda rows: [scaled[rows].T @ scaled[rows]], *scaled.shape
        )
        return products / max(len(scaled) - 1, 1)  # type: ignore[no-any-return]

    @cached_property
    def whitening(self) -> Floats:
        """From `standardized` to uncorrelated columns of variance 1."""
        return whitener(self.correlation)

    def names_of(self, encoded: Ints) -> list[Hashable]:
        """The input columns behind these columns of `standardized`, once each."""
        sources = self.encoding.source[self.varies][encoded]
        return list(dict.fromkeys(self.encoding.columns[source].name for source in sources))

    @cached_property
    def summary(self) -> Summary:
        n, p = self.values.shape
        groups = [self.values.T[some] for some in blocks(p, n)]
        return Summary(*np.hstack(self.runtime.map(_summarise, groups, n * p / 12)))


def read_pair(
    source: pd.DataFrame,
    target: pd.DataFrame,
    names: tuple[str, str],
    runtime: Runtime,
    categorical: Collection[Hashable] = (),
) -> Covariates:
    """Two tables encoded alike, with gaps flagged: the source's rows, then the target's."""
    if not source.columns.is_unique:
        require_columns(source.columns, names[0], source.columns)
    samples = [Fields.of(source), Fields.of(target)]
    encoding = Encoding.learn(samples, categorical, fill=True)
    values = np.empty((len(source) + len(target), len(encoding.labels)), order="F")
    parts = zip(samples, names, np.split(values, [len(source)]), strict=True)
    runtime.map(lambda part: encoding.encode(*part), parts, values.size / 10)
    return Covariates(values, encoding, runtime)


def _summarise(columns: Floats) -> Floats:
    """Each one's lower median, its mean's offset from that, and its standard deviation."""
    n = columns.shape[1]
    offsets = columns.copy()
    if n > 1000 and (columns[:, 1:16] == columns[:, :15]).any():
        offsets.sort()  # among many equal values, far quicker than selecting
    else:
        offsets.partition((n - 1) // 2)
    center = offsets[:, (n - 1) // 2].copy()
    offsets -= center[:, None]
    reach = np.maximum(offsets.max(axis=1), -offsets.min(axis=1))
    unit = np.ldexp(1.0, np.frexp(reach)[1].clip(-1000, 1000))  # keeps the squares within range
    offsets *= 1 / unit[:, None]
    # The mean is within a standard deviation of the median, so this difference loses no digits.
    total = offsets.sum(axis=1).astype(np.longdouble)
    squares = np.square(offsets, out=offsets).sum(axis=1) - total**2 / n
    spread = unit * np.sqrt(squares / max(n - 1, 1)) * (reach > 2.0**-51 * np.abs(center))
    return np.array([center, unit * total / n, spread], np.float64)


@dataclass(frozen=True)
class _Distinct:
    """Up to `most` of each column's distinct values."""

    values: list[Floats]
    most: int

    @classmethod
    def of(cls, values: Floats, most: int) -> _Distinct:
        found = [np.unique(column[:_FIRST_LOOK]) for column in values.T]
        for at, column in enumerate(values.T):
            if len(found[at]) < most and len(column) > _FIRST_LOOK:
                unseen = column.compress(~np.isin(column, found[at]))
                found[at] = np.append(found[at], pd.unique(unseen))
        return cls([each[:most].copy() for each in found], most)

    def __add__(self, other: _Distinct) -> _Distinct:
        pairs = zip(self.values, other.values, strict=True)
        return _Distinct([np.union1d(*pair)[: self.most] for pair in pairs], self.most)

    @property
    def counts(self) -> Ints:
        return np.array(list(map(len, self.values)), np.int64)


def _has_fractions(values: Floats) -> Ints:
    found = np.zeros(values.shape[1], np.int64)
    _find_fractions(np.ascontiguousarray(values.T), found)
    return found


@kernel
def _find_fractions(columns: Floats, found: Ints) -> None:
    for j in range(len(columns)):
        for first in range(0, columns.shape[1], 256):
            some, count = columns[j, first : first + 256], 0
            for i in range(len(some)):
                count += (some[i] == np.rint(some[i])) & (abs(some[i]) < 2.0**53)
            if count < len(some):
                found[j] = 1
                break
