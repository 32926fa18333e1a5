"""How alike the weighted arms are, column by column. The conventions are MatchIt's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.encoding import MAX_COLUMNS
from nnmatch.support.arrays import Bools, Floats, Ints, blocks
from nnmatch.support.compiler import kernel, summing_kernel
from nnmatch.support.ordering import ascending
from nnmatch.support.runtime import Runtime

STAGES = ("before", "after", "corrected")
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class ArmMoments:
    """Weighted moments by stage, arm and column. The first stage sets the standardizing scale.

    They are of (value - origin) / span, which keeps the squares within range.
    """

    labels: list[str]
    origin: Floats
    span: Floats  # 0 for a constant column
    is_binary: Bools
    means: Floats
    squares: Floats
    effective_sizes: Floats  # by stage, by arm
    ecdf: Floats | None = None  # the mean and the largest gap; by stage, by column

    @cached_property
    def variances(self) -> Floats:
        moments, divisor = self.squares - self.means**2, 1 - 1 / self.effective_sizes[..., None]
        moments *= moments > _ROUNDING * self.squares
        return np.where(self.is_binary, moments, _ratio(moments, divisor * (divisor > _ROUNDING)))

    def smd(self, estimand: str) -> Floats:
        """By stage, by column. Over the target arm's standard deviation, or else the pooled one."""
        control, treated = np.fmax(self.variances[0], 0)  # a lone unit's NaN counts as 0
        own = {"ATT": treated, "ATC": control}.get(estimand, 0.0)
        variance = np.where(own > 1e-14, own, (control + treated) / 2)
        return (self.means[:, 1] - self.means[:, 0]) / np.sqrt(variance + (variance == 0))  # type: ignore[no-any-return]

    def to_frame(self, estimand: str) -> pd.DataFrame:
        """Columns are named `statistic_stage`."""
        means, variances = self.means * self.span + self.origin, self.variances
        statistics = {
            "mean_treated": means[:, 1],
            "mean_control": means[:, 0],
            "smd": self.smd(estimand),
            # Corrected weights can be negative, so only their means are meaningful.
            "variance_ratio": _ratio(variances[:2, 1], variances[:2, 0] * ~self.is_binary),
        }
        if self.ecdf is not None:
            statistics |= {"ecdf_mean": self.ecdf[0], "ecdf_max": self.ecdf[1]}
        columns = {
            f"{name}_{stage}": values[s]
            for s, stage in enumerate(STAGES)
            for name, values in statistics.items()
            if s < len(values)
        }
        index = pd.Index(self.labels, name="covariate")
        return pd.DataFrame(np.array(list(columns.values())).T, index, list(columns))


def arm_moments(
    covariates: Covariates,
    treated: Bools,
    stages: list[Floats],
    runtime: Runtime,
    *,
    ecdf: bool = False,
    squares: bool = False,
    products: bool = False,
) -> ArmMoments:
    """`stages` are the weights of the first `STAGES`."""
    n = len(treated)
    columns = covariates.values.T
    pairs = dict(_pairs(covariates, squares, products))
    shares = np.empty((len(stages), 2, n))
    for weights, (of_control, of_treated) in zip(stages, shares, strict=True):
        np.subtract(weights, np.multiply(weights, treated, out=of_treated), out=of_control)
    shares *= 1 / shares.sum(axis=2, keepdims=True)
    flat, signed = shares.reshape(-1, n), np.empty((n * ecdf, 2))
    if ecdf:
        np.subtract(shares[:2, 1], shares[:2, 0], out=signed.T)

    def describe(part: slice | tuple[int, int]) -> list[Any]:
        values = (
            columns[part] if isinstance(part, slice) else columns[list(part)].prod(axis=0)[None]
        )
        values = np.ascontiguousarray(values)
        low, high = values.min(axis=1), values.max(axis=1)
        origin, is_binary = np.clip(values.mean(axis=1), low, high), np.empty(len(values), bool)
        means, moments = np.zeros((2, len(flat), len(values)))
        gaps = np.zeros((2, 2, len(values)))
        _add_moments(values, low, high, origin, flat, means, moments, is_binary)
        if ecdf:
            gaps[:] = np.abs(means[1:4:2] - means[:4:2])  # all that two values can differ by
            others = np.flatnonzero(~is_binary)
            ordered = ascending(values[others] if is_binary.any() else values)
            for j, order, rises in zip(others, *ordered, strict=True):
                gaps[:, :, j] = _ecdf_gaps(order, rises, signed)
        return [origin, high - low, is_binary, means, moments, gaps]

    parts: list[slice | tuple[int, int]] = [*blocks(len(columns), n), *pairs.values()]
    described = runtime.map(describe, parts, size=n * (len(columns) + len(pairs)))
    origin, span, is_binary, means, moments, gaps = (
        np.concatenate(each, axis=-1) for each in zip(*described, strict=True)
    )
    shape = len(stages), 2, len(span)
    return ArmMoments(
        [*covariates.encoding.labels, *pairs], origin, span, is_binary,
        means.reshape(shape), moments.reshape(shape), 1 / np.vecdot(shares, shares),
        gaps if ecdf else None,
    )  # fmt: skip


@summing_kernel
def _add_moments(
    columns: Floats, low: Floats, high: Floats, origin: Floats, shares: Floats,
    means: Floats, squares: Floats, is_binary: Bools,
) -> None:  # fmt: skip
    for j in range(len(columns)):
        per_span, between = 1 / (high[j] - low[j]) if high[j] > low[j] else 0.0, 0
        for value in columns[j]:
            between += (value > low[j]) & (value < high[j])
        is_binary[j] = between == 0
        for k in range(0, len(shares), 2):
            first = second = first_squares = second_squares = 0.0
            for i in range(columns.shape[1]):
                value = (columns[j, i] - origin[j]) * per_span
                first, second = first + shares[k, i] * value, second + shares[k + 1, i] * value
                first_squares += shares[k, i] * value * value
                second_squares += shares[k + 1, i] * value * value
            means[k, j], means[k + 1, j] = first, second
            squares[k, j], squares[k + 1, j] = first_squares, second_squares


@kernel
def _ecdf_gaps(order: Ints, rises: Bools, signed: Floats) -> tuple[tuple[float, float], ...]:
    """Means and maxima over the distinct values. `signed` is by row: its share before and after."""
    before = after = total_before = total_after = most_before = most_after = 0.0
    count = 1  # at the largest value the gap is 0
    for i in range(len(order) - 1):
        row = np.uint64(order[i])
        before, after = before + signed[row, 0], after + signed[row, 1]
        if rises[i + 1]:
            total_before, total_after = total_before + abs(before), total_after + abs(after)
            most_before, most_after = max(most_before, abs(before)), max(most_after, abs(after))
            count += 1
    return (total_before / count, total_after / count), (most_before, most_after)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)


def _pairs(
    covariates: Covariates, squares: bool, products: bool
) -> Iterator[tuple[str, tuple[int, int]]]:
    labels, source = covariates.encoding.labels, covariates.encoding.source
    if products and len(labels) ** 2 > 10 * MAX_COLUMNS:
        raise ValueError(
            f"products=True would list too many pairs of {len(labels)} columns; use at most 141."
        )
    for j, k in combinations_with_replacement(range(len(labels) if squares or products else 0), 2):
        if j == k and squares and len(pd.unique(covariates.values[:, j])) > 2:
            yield f"{labels[j]}²", (j, j)
        elif source[j] != source[k] and products:
            yield f"{labels[j]} * {labels[k]}", (j, k)
