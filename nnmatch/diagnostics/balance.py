"""How alike the weighted arms are, column by column. The conventions are MatchIt's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.inputs.arms import Arms, Estimand
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.encoding import MAX_COLUMNS
from nnmatch.support.arrays import Bools, Floats, Ints, blocks
from nnmatch.support.blocks import Range, add_up, per_row
from nnmatch.support.compiler import kernel, summing_kernel
from nnmatch.support.ordering import ascending
from nnmatch.support.spelling import setting

STAGES = ("before", "after", "corrected")
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class ArmMoments:
    """Weighted moments by stage, arm and column. The first stage sets the standardizing scale.

    They are of (value - origin) / span, which keeps the squares within range.
    """

    labels: list[str]
    arm_names: tuple[str, ...]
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

    def smd(self, estimand: Estimand) -> Floats:
        """Shape (stages, columns): over the target arm's standard deviation, or the pooled one.

        With two arms it is the treated's mean less the controls'; with more, the largest gap.
        """
        variances = np.fmax(self.variances[0], 0)  # a lone unit's NaN counts as 0
        own = 0.0 if estimand.population is None else variances[estimand.population]
        variance = np.where(own > 1e-14, own, variances.mean(axis=0))
        gaps = self.means[:, 1] - self.means[:, 0] if len(variances) == 2 else np.ptp(self.means, 1)
        return gaps / np.sqrt(np.where(variance == 0, 1, variance))

    def to_frame(self, estimand: Estimand) -> pd.DataFrame:
        """Columns are named `statistic_stage`."""
        # Corrected weights can be negative, so only their means are meaningful.
        means, variances = self.means * self.span + self.origin, self.variances[:2]
        order, top, bottom = range(len(self.arm_names)), variances.max(1), variances.min(1)
        if len(order) == 2:
            order, top, bottom = order[::-1], variances[:, 1], variances[:, 0]
        statistics = {f"mean_{self.arm_names[arm]}": means[:, arm] for arm in order}
        statistics["smd"] = self.smd(estimand)
        statistics["variance_ratio"] = _ratio(top, bottom * ~self.is_binary)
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
    arms: Arms,
    stages: list[Floats],
    *,
    ecdf: bool = False,
    squares: bool = False,
    products: bool = False,
) -> ArmMoments:
    """`stages` are the weights of the first `STAGES`. The eCDF gaps need the rows in memory."""
    pairs = dict(_pairs(covariates, squares, products))
    whole, covariates = covariates, covariates if products else covariates.plain
    columns = covariates.values.T
    weights = per_row(_by_stage_and_arm, arms.members, *stages)
    totals, sums_of_squares = add_up(lambda w: (w.sum(axis=1), np.vecdot(w, w)), weights)
    shape = len(stages), len(arms), -1
    gap_weights = _gap_weights(weights, totals, len(arms)) if ecdf else []

    def describe(part: slice | tuple[int, int]) -> list[Any]:
        values = (
            columns[part] if isinstance(part, slice) else columns[list(part)].prod(axis=0)[None]
        )
        span, total = add_up(lambda block: (Range.of(block), block.sum(axis=1)), values)
        origin = np.clip(total / covariates.n_rows, span.low, span.high)
        n_between, *powers = add_up(_power_sums, values, span, origin, weights)
        means, squares = ((sums / totals[:, None]).reshape(shape) for sums in powers)
        gaps = _largest_ecdf_gaps(values, n_between == 0, means, gap_weights)
        return [origin, span.high - span.low, n_between == 0, means, squares, gaps]

    # In memory, a few columns at a time stay in the cache.
    n, p = covariates.n_rows, len(covariates.encoding.labels)
    parts: list[slice | tuple[int, int]] = [slice(None)]
    if isinstance(columns, np.ndarray):
        parts = [*blocks(p, n), *pairs.values()]
    described = covariates.runtime.map(describe, parts, size=n * (p + len(pairs)))
    figures = [np.concatenate(each, axis=-1) for each in zip(*described, strict=True)]
    if covariates is not whole:
        of_levels = _describe_levels(whole, weights / totals[:, None], shape)
        figures = [
            np.append(whole.merged(own[..., :p], more), own[..., p:], axis=-1)
            for own, more in zip(figures, of_levels, strict=True)
        ]
    origin, span, is_binary, means, moments, gaps = figures
    return ArmMoments(
        [*whole.encoding.labels, *pairs], arms.names or tuple(map(str, arms.labels)),
        origin, span, is_binary, means, moments, (totals**2 / sums_of_squares).reshape(shape[:2]),
        gaps if ecdf else None,
    )  # fmt: skip


def _describe_levels(covariates: Covariates, shares: Floats, shape: tuple[int, ...]) -> list[Any]:
    """A level's mean, and its mean square, is its share of the weight."""
    by_category = [[each.sums(row) for row in shares] for each in covariates.categories]
    means = np.hstack(by_category).reshape(shape)
    return [0.0, 1.0, True, means, means, np.ptp(means[:2], axis=1)]


def _by_stage_and_arm(members: Bools, *stages: Floats) -> Floats:
    weights = np.empty((len(stages), *members.shape))
    for stage, out in zip(stages, weights, strict=True):
        np.multiply(members, stage, out=out)
    return weights.reshape(len(stages) * len(members), members.shape[1])


def _power_sums(
    columns: Floats, span: Range, origin: Floats, weights: Floats
) -> tuple[Ints, Floats, Floats]:
    n_between = np.empty(len(columns), np.int64)
    firsts, seconds = np.empty((2, len(weights), len(columns)))
    columns = np.ascontiguousarray(columns)
    _add_powers(columns, span.low, span.high, origin, weights, firsts, seconds, n_between)
    return n_between, firsts, seconds


@summing_kernel
def _add_powers(
    columns: Floats, low: Floats, high: Floats, origin: Floats, weights: Floats,
    firsts: Floats, seconds: Floats, n_between: Ints,
) -> None:  # fmt: skip
    """Two rows of weights share each pass over a column."""
    for j in range(len(columns)):
        per_span, between = 1 / (high[j] - low[j]) if high[j] > low[j] else 0.0, 0
        for value in columns[j]:
            between += (value > low[j]) & (value < high[j])
        n_between[j] = between
        for a in range(0, len(weights), 2):
            b = min(a + 1, len(weights) - 1)
            of_a, of_b = weights[a], weights[b]
            first_a = first_b = second_a = second_b = 0.0
            for i in range(columns.shape[1]):
                value = (columns[j, i] - origin[j]) * per_span
                first_a, first_b = first_a + of_a[i] * value, first_b + of_b[i] * value
                second_a += of_a[i] * value * value
                second_b += of_b[i] * value * value
            firsts[a, j], firsts[b, j] = first_a, first_b
            seconds[a, j], seconds[b, j] = second_a, second_b


def _gap_weights(weights: Floats, totals: Floats, n_arms: int) -> list[Floats]:
    """For each pair of arms, shape (rows, 2): each row's signed share, before and after."""
    found = []
    for a, b in combinations(range(n_arms), 2):
        signed = np.empty((weights.shape[1], 2))
        for stage, out in enumerate(signed.T):
            first, second = stage * n_arms + a, stage * n_arms + b
            np.subtract(weights[second] / totals[second], weights[first] / totals[first], out=out)
        found.append(signed)
    return found


def _largest_ecdf_gaps(
    columns: Floats, is_binary: Bools, means: Floats, gap_weights: list[Floats]
) -> Floats:
    """Shape (mean and maximum, stages, columns), over the pairs of arms."""
    gaps = np.zeros((2, 2, len(is_binary)))
    if gap_weights:
        gaps[:] = np.ptp(means[:2], axis=1)  # all that two values can differ by
        others = np.flatnonzero(~is_binary)
        ordered = ascending(columns[others] if is_binary.any() else columns)
        for j, order, rises in zip(others, *ordered, strict=True):
            gaps[:, :, j] = np.max([_ecdf_gaps(order, rises, each) for each in gap_weights], axis=0)
    return gaps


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
            f"{setting('products', True)} would list too many pairs of {len(labels)} columns; "
            "use at most 141."
        )
    if not products:  # a level is its own square
        covariates = covariates.plain
        labels, source = covariates.encoding.labels, covariates.encoding.source
    for j, k in combinations_with_replacement(range(len(labels) if squares or products else 0), 2):
        if j == k and squares and len(pd.unique(covariates.values[:, j])) > 2:
            yield f"{labels[j]}²", (j, j)
        elif source[j] != source[k] and products:
            yield f"{labels[j]} * {labels[k]}", (j, k)
