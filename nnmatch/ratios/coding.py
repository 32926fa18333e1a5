"""Any table as numbers, whatever its gaps, dates and labels, and whatever later rows bring."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.encoding import MISSING_LEVEL, Column, Encoding
from nnmatch.inputs.fields import Field, label_order
from nnmatch.inputs.tables import require_columns
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.errors import CovariateWarning, warn
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief

OTHER_LEVEL = "(other)"
MOST_LEVELS = 200  # of one column
_ALL_LEVELS, _MOST_CELLS = 1500, 100_000_000  # of all the columns of labels together
_FEWEST_ROWS = 5  # of a level that is kept when others are pooled


def as_numbers(column: pd.Series) -> Floats | None:
    """Numbers as they are and times as days, with NaN in the gaps; or None for labels."""
    field = Field(column)
    return field.numbers if field.holds_numbers else None


@dataclass(frozen=True)
class _Numbers:
    """A gap becomes a typical value, and is flagged if the samples had any."""

    name: Hashable
    fill: float
    flagged: bool

    @property
    def column(self) -> Column:
        return Column(self.name, fill=self.fill if self.flagged else None)

    def write(self, given: pd.Series, out: Floats, table: str) -> None:
        out[0] = _numbers(given, table)
        if self.flagged or not np.isfinite(out[0]).all():
            _refuse_infinite(out[0], self.name, table)
            out[1:] = gaps = np.isnan(out[0])
            out[0, gaps] = self.fill


@dataclass(frozen=True)
class _Labels:
    """A column for each level. A label that was never seen gets the levels' shares."""

    name: Hashable
    levels: tuple[Any, ...]
    shares: Floats

    @property
    def column(self) -> Column:
        return Column(self.name, levels=self.levels)

    def write(self, given: pd.Series, out: Floats, table: str) -> None:
        codes, labels = Field(given).levels
        slots = {level: slot for slot, level in enumerate(self.levels)}
        unseen = slots.get(OTHER_LEVEL, -1)
        slot = np.array([slots.get(label, unseen) for label in (*labels, MISSING_LEVEL)])[codes]
        written = np.arange(len(self.levels))[-len(out) :, None]
        out[:] = slot == written
        out[:, slot < 0] = self.shares[written]


@dataclass(frozen=True)
class Coding:
    """Learned from some samples with the same columns, and applied to any other."""

    coders: tuple[_Numbers | _Labels, ...]

    @classmethod
    def learn(cls, samples: dict[str, pd.DataFrame], most_levels: int = MOST_LEVELS) -> Coding:
        """The first sample decides whether a column holds numbers or labels."""
        first_name, first = next(iter(samples.items()))
        if not first.columns.is_unique:
            require_columns(first.columns, first_name, first.columns)
        labelled = [name for name, column in first.items() if as_numbers(column) is None]
        room = min(_ALL_LEVELS, _MOST_CELLS // sum(map(len, samples.values())))
        most_levels = min(most_levels, max(room // max(len(labelled), 1), 10))
        coders: list[_Numbers | _Labels] = []
        for name in first.columns:
            parts = {table: sample[name] for table, sample in samples.items()}
            if name in labelled:
                coders.append(_learn_labels(name, list(parts.values()), most_levels))
            else:
                coders.append(_learn_numbers(name, parts))
        return cls(tuple(coders))

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(tuple(coder.column for coder in self.coders)).within_limit()

    def encode(self, frame: pd.DataFrame, table: str = "X", out: Floats | None = None) -> Floats:
        """The matrix, in column-major order, of a table whose columns are in the learned order."""
        source = self.encoding.source
        values = np.empty((len(frame), len(source)), order="F") if out is None else out
        blocks = np.split(values.T, np.flatnonzero(np.diff(source)) + 1)
        for coder, (_, column), block in zip(self.coders, frame.items(), blocks, strict=True):
            coder.write(column, block, table)
        return values

    def stack(self, samples: dict[str, pd.DataFrame], runtime: Runtime) -> Covariates:
        """The rows of each sample in turn."""
        ends: Ints = np.cumsum([len(sample) for sample in samples.values()])
        values = np.empty((ends[-1], len(self.encoding.source)), order="F")
        parts = zip(samples.values(), samples, np.split(values, ends[:-1]), strict=True)
        runtime.map(lambda part: self.encode(*part), parts, values.size / 10)
        return Covariates(values, self.encoding, runtime)

    def warn_of_unused_columns(self) -> None:
        for coder in self.coders:
            if not isinstance(coder, _Labels) or OTHER_LEVEL not in coder.levels:
                continue
            if (share := coder.shares[coder.levels.index(OTHER_LEVEL)]) > 0.9:
                warn(
                    CovariateWarning(
                        f"In {share:.0%} of the rows, column {brief(coder.name)} has a label too "
                        "rare to compare, so a shift in it goes unseen. If it holds numbers or "
                        "dates as text, convert them; if it is an identifier, leave it out."
                    )
                )


def _numbers(column: pd.Series, table: str) -> Floats:
    values = as_numbers(column)
    if values is None:
        raise ValueError(
            f"Column {brief(column.name)} of {table} is not numeric, as it is in the other table; "
            "give it one type in both."
        )
    return values


def _refuse_infinite(values: Floats, name: Hashable, table: str) -> None:
    if count := np.count_nonzero(np.isinf(values)):
        raise ValueError(
            f"Column {brief(name)} of {table} has {count:,} infinite values; correct them, "
            "or set them to missing."
        )


def _learn_numbers(name: Hashable, parts: dict[str, pd.Series]) -> _Numbers:
    found = {table: _numbers(column, table) for table, column in parts.items()}
    with np.errstate(all="ignore"):
        total = sum(float(values.sum()) for values in found.values())
    if np.isfinite(total):  # The mean is quicker, and serves only for gaps in later rows.
        return _Numbers(name, total / sum(map(len, found.values())), False)
    for table, values in found.items():
        _refuse_infinite(values, name, table)
    values = np.concatenate(list(found.values()))
    present = values[~np.isnan(values)]
    fill = float(np.median(present)) if len(present) else 0.0
    return _Numbers(name, fill, len(present) < len(values))


def _learn_labels(name: Hashable, parts: Sequence[pd.Series], most_levels: int) -> _Labels:
    counts: Counter[Any] = Counter()
    n_gaps = 0
    for part in parts:
        codes, labels = Field(part).levels
        found = np.bincount(codes + 1, minlength=len(labels) + 1).tolist()
        counts.update(dict(zip(labels, found[1:], strict=True)))
        n_gaps += found[0]
    n_labelled, kept = counts.total(), dict(counts)
    if len(counts) > min(most_levels, max(n_labelled // 2, 9)):
        # Rows of both samples count alike here, or the pooling would itself tell them apart.
        first_left_out = sorted([*counts.values(), *[0] * most_levels])[-most_levels - 1]
        least = max(first_left_out + 1, _FEWEST_ROWS)
        kept = {label: count for label, count in counts.items() if count >= least}
    labels_kept = np.fromiter(kept, object)
    sizes = Counter({label: kept[label] for label in labels_kept[label_order(labels_kept)]})
    sizes.update({OTHER_LEVEL: n_labelled - sum(kept.values()), MISSING_LEVEL: n_gaps})
    sizes = +sizes  # without the empty ones
    return _Labels(name, tuple(sizes), np.array(list(sizes.values())) / sizes.total())
