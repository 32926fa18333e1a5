"""Covariates on a cluster, whose scales and correlations come from sums over the partitions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnmatch.inputs.covariates import Covariates, Summary
from nnmatch.support.arrays import Floats
from nnmatch.support.blocks import Range, add_up, per_row

Wide = NDArray[np.floating[Any]]  # long doubles


@dataclass(frozen=True, eq=False)
class Moments:
    """Means and cross-products that merge across partitions without losing digits."""

    count: int
    mean: Wide
    products: Wide  # summed about the mean
    range: Range
    medians: list[Floats]  # of each partition

    @classmethod
    def of(cls, values: Floats) -> Moments:
        (count, width), columns = values.shape, values.T
        if not count:
            return cls(0, np.zeros(width), np.zeros((width, width)), Range.of(columns), [])
        median = np.quantile(columns[:, :: 1 + count // 1000], 0.5, axis=1, method="lower")
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = np.subtract(columns, median[:, None], order="C")
            shift = offsets.sum(axis=1) / count
            offsets -= shift[:, None]
            products = offsets @ offsets.T
            # Pairwise sums: columns of equal variance must get equal scales, or their ties break.
            np.fill_diagonal(products, [(row * row).sum() for row in offsets])
        mean = median.astype(np.longdouble) + shift
        return cls(count, mean, products.astype(np.longdouble), Range.of(columns), [median])

    def __add__(self, other: Moments) -> Moments:
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        share = np.longdouble(other.count) / count
        products = self.products + other.products + np.outer(gap, gap) * (self.count * share)
        span, medians = self.range + other.range, self.medians + other.medians
        return Moments(count, self.mean + gap * share, products, span, medians)


class ClusterCovariates(Covariates):
    @cached_property
    def _moments(self) -> Moments:
        return add_up(Moments.of, self.values)

    @property
    def n_rows(self) -> int:
        return self._moments.count

    @cached_property
    def summary(self) -> Summary:
        moments = self._moments
        variance = np.diag(moments.products) / max(moments.count - 1, 1)
        if not np.isfinite(variance).all():
            raise ValueError("Some values are too large to take distances between; rescale them.")
        varies = moments.range.high - moments.range.low > 2.0**-51 * np.abs(moments.mean)
        # The centre affects only rounding, so a median of the partitions' medians will do.
        center = np.quantile(moments.medians, 0.5, axis=0, method="lower")
        spread = np.where(varies, np.sqrt(variance), 0)
        return Summary(
            center, (moments.mean - center).astype(np.float64), spread.astype(np.float64)
        )

    @cached_property
    def regressors(self) -> Floats:
        return per_row(Summary.regressors, self.summary, self.values, self.runtime)

    @cached_property
    def correlation(self) -> Floats:
        products = self._moments.products[np.ix_(self.varies, self.varies)]
        scale = np.sqrt(np.diag(products))
        return np.asarray(products / np.outer(scale, scale), np.float64)
