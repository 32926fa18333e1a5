"""Distances between rows, as a linear map to coordinates where the distance is Euclidean."""

from dataclasses import dataclass

import numpy as np

from nnmatch.inputs.arms import Arms
from nnmatch.inputs.covariates import Covariates
from nnmatch.neighbors.points import TIE_GROWTH, Points
from nnmatch.support.arrays import Bools, Floats, Ints, blocks, whitener
from nnmatch.support.compiler import kernel
from nnmatch.support.runtime import SERIAL, Runtime

METRICS = ("standardized", "mahalanobis", "euclidean", "rank")
POOLED = "pooled-mahalanobis"  # which needs a treatment's arms
_WHITENING_ERROR = 2.0**-42  # by which the matrix's own rounding can move a distance, per axis


@dataclass(frozen=True)
class Metric:
    center: Floats
    matrix: Floats  # one row per encoded column, or a vector of scales
    whole: Bools  # columns of whole numbers, whose values carry no rounding error
    sorted_columns: dict[int, Floats] | None = None  # for ranks

    @classmethod
    def learn(cls, name: str, covariates: Covariates, arms: Arms | None = None) -> Metric:
        """Scales come from all rows together, whatever their arm, unless they are pooled."""
        sorted_columns = None
        if name == "rank":
            ordered = np.flatnonzero(~covariates.encoding.is_level)
            sorted_columns = {int(j): np.sort(covariates.values[:, j]) for j in ordered}
            ranks = _ranks(covariates.values, sorted_columns)
            covariates = Covariates(ranks, covariates.encoding, covariates.runtime)
        return cls(
            covariates.center, _matrix(name, covariates, arms), covariates.is_whole, sorted_columns
        )

    def points(
        self, values: Floats, strata: Ints | None = None, runtime: Runtime = SERIAL
    ) -> Points:
        if self.sorted_columns is not None:
            values = _ranks(values, self.sorted_columns)
        diagonal = self.matrix.ndim == 1
        used = np.flatnonzero(self.matrix if diagonal else self.matrix.any(axis=1))
        matrix, center, whole = self.matrix[used], self.center[used], self.whole[used]
        width = len(used) if diagonal else matrix.shape[1]
        coordinates, slack = np.zeros((len(values), max(width, 1))), np.empty(len(values))

        def place(rows: slice) -> None:
            offsets, sizes = coordinates[rows], np.empty((0, 0))
            if not diagonal:
                offsets, sizes = np.empty((2, len(offsets), len(used)))
            scales = matrix if diagonal else np.ones(len(used))
            _centre(values[rows], used, center, whole, scales, offsets, sizes, slack[rows])
            if not diagonal:
                coordinates[rows, :width], sizes = offsets @ matrix, sizes @ np.abs(matrix)
                slack[rows] = TIE_GROWTH * np.sqrt(np.einsum("ij,ij->i", sizes, sizes))
                slack[rows] += _WHITENING_ERROR * np.sqrt(width)

        runtime.map(place, blocks(len(values), len(used), least=256), values.size / 8)
        if not np.isfinite(slack).all():
            raise ValueError("Some values are too large to take distances between; rescale them.")
        strata = np.zeros(len(values), np.int64) if strata is None else strata
        return Points(coordinates, slack, strata)


@kernel
def _centre(
    values: Floats, used: Ints, center: Floats, whole: Bools, scales: Floats,
    offsets: Floats, sizes: Floats, slack: Floats,
) -> None:  # fmt: skip
    """Scaled offsets, and their slack. Any `sizes` get what rounding is relative to."""
    for i in range(len(values)):
        squares = 0.0
        for k in range(len(used)):
            value = values[i, np.uint64(used[k])]
            offsets[i, k] = (value - center[k]) * scales[k]
            size = abs(offsets[i, k]) if whole[k] else (abs(value) + abs(center[k])) * scales[k]
            squares += size * size
            if len(sizes):
                sizes[i, k] = size
        slack[i] = TIE_GROWTH * np.sqrt(squares)


def _matrix(name: str, covariates: Covariates, arms: Arms | None) -> Floats:
    encoding, spread, varies = covariates.encoding, covariates.spread, covariates.varies
    if name == "euclidean":
        # Two rows in different levels are 1 apart, as they are in a 0/1 column.
        return np.where(encoding.is_level, np.sqrt(0.5), 1.0) * varies
    if name.endswith("mahalanobis"):
        whitening = covariates.whitening
        if name == POOLED:
            assert arms is not None
            whitening = _pooled_whitening(covariates, arms)
        matrix = np.zeros((len(spread), whitening.shape[1]))
        matrix[varies] = whitening / spread[varies, None]
        return matrix
    # A category's levels share one scale, which gives the block a total variance of 1.
    totals = np.sqrt(np.bincount(encoding.source, np.where(encoding.is_level, spread, 0) ** 2))
    shared = np.where(encoding.is_level, totals[encoding.source], spread)
    return np.divide(1, shared, out=np.zeros(len(spread)), where=varies)


def _pooled_whitening(covariates: Covariates, arms: Arms) -> Floats:
    """For the covariance about each arm's own mean."""
    scaled = covariates.standardized
    centred = scaled - (arms.members @ scaled / arms.sizes[:, None])[arms.codes]
    return whitener(centred.T @ centred / max(len(scaled) - len(arms), 1))


def _ranks(values: Floats, sorted_columns: dict[int, Floats]) -> Floats:
    """Twice the mid-ranks, which are whole numbers."""
    ranks = values.copy(order="F")
    for j, known in sorted_columns.items():
        order = np.argsort(values[:, j])
        column = values[order, j]
        ranks[order, j] = known.searchsorted(column, "left") + known.searchsorted(column, "right")
    return ranks
