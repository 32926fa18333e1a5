"""One column's shapes: a line, and then cubic splines that are ever rougher."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline

from nnmatch.support.arrays import Floats, blocks
from nnmatch.support.compiler import kernel

MOST_SHAPES = 16
_LINE, _TERMS = 4, 5  # a piece has the four powers of a cubic, then the line's coefficient


@dataclass(frozen=True)
class Curves:
    """The shapes are uncorrelated and of variance 1. Beyond the knots only the line goes on."""

    low: float  # where the line is cut off
    high: float
    knots: Floats
    pieces: Floats  # by shape, by interval between knots, by term

    @classmethod
    def learn(cls, column: Floats, n_shapes: int, clip: bool) -> Curves:
        """With `clip`, far outliers are pulled in."""
        ordered = np.sort(column)
        inner = min(max(3, len(column) // 200), (len(column) - 1) // 2)
        low, high = -np.inf, np.inf
        if clip and (span := ordered[-1 - inner] - ordered[inner]) > 1e-9:
            low, high = ordered[inner] - span / 2, ordered[-1 - inner] + span / 2
        count = max(min(n_shapes, int(np.count_nonzero(np.diff(ordered) > 1e-9))), 1)
        knots, ripples = np.zeros(2), np.empty((0, 1, _TERMS))
        if count > 1:
            knots, ripples = _ripples(ordered.clip(low, high), count)
        pieces = np.vstack([np.zeros((1, *ripples.shape[1:])), ripples])
        pieces[0, :, _LINE] = 1
        means, covariance = cls(low, high, knots, pieces)._moments(ordered)
        pieces[:, :, 0] -= means[:, None]
        mixing = _gram_schmidt(covariance)[:count]
        mixed = mixing @ pieces.reshape(len(pieces), -1)
        return cls(low, high, knots, mixed.reshape(len(mixing), -1, _TERMS))

    def __len__(self) -> int:
        return len(self.pieces)

    def __call__(self, column: Floats, count: int) -> Floats:
        """The first shapes, by shape and then by row."""
        shapes = np.empty((min(count, len(self)), len(column)))
        _evaluate(
            np.ascontiguousarray(column), self.low, self.high, self.knots, self.pieces, shapes
        )
        return shapes

    def _moments(self, column: Floats) -> tuple[Floats, Floats]:
        # About a row's own values, so that a constant shape has no variance at all.
        origin = self(column[len(column) // 2 :][:1], len(self))
        sums, products = np.zeros(len(self)), np.zeros((len(self), len(self)))
        for rows in blocks(len(column), len(self)):
            shapes = self(column[rows], len(self)) - origin
            sums += shapes.sum(axis=1)
            products += shapes @ shapes.T
        means = sums / len(column)
        return origin[:, 0] + means, products / len(column) - np.outer(means, means)


def _ripples(ordered: Floats, count: int) -> tuple[Floats, Floats]:
    """Cubic splines with knots at quantiles, whose coefficients are cosines of rising frequency."""
    places = np.linspace(0, len(ordered) - 1, max(count - 1, 2))
    below, above = ordered[places.astype(np.int64)], ordered[np.ceil(places).astype(np.int64)]
    knots = below + places % 1 * (above - below)
    knots = knots[np.append(True, np.diff(knots) > 1e-9)]
    size = len(knots) + 2
    # The line already plays the first cosine's part, so that one goes last.
    frequencies = np.append(np.arange(2, size), 1)
    cosines = np.cos(np.pi * np.outer(np.arange(size) + 0.5, frequencies) / size)
    spline = BSpline.construct_fast(
        np.concatenate([knots[[0] * 3], knots, knots[[-1] * 3]]), cosines, 3
    )
    pieces = np.zeros((size - 1, len(knots) - 1, _TERMS))
    for power, factorial in enumerate((1, 1, 2, 6)):
        pieces[:, :, power] = spline(knots[:-1], power).T / factorial
    return knots, pieces


def _gram_schmidt(covariance: Floats) -> Floats:
    """Orthonormal mixtures of the shapes, in order, skipping those that add next to nothing."""
    kept, count = np.zeros(covariance.shape), 0
    for j, row in enumerate(covariance):
        rest = -(kept @ row) @ kept
        rest[j] += 1
        if (size := rest @ covariance @ rest) > 1e-5 * row[j] + 1e-18:
            kept[count], count = rest / np.sqrt(size), count + 1
    return kept[: max(count, 1)]


@kernel
def _evaluate(
    column: Floats, low: float, high: float, knots: Floats, pieces: Floats, shapes: Floats
) -> None:
    for i in range(len(column)):
        line, inside = min(max(column[i], low), high), min(max(column[i], knots[0]), knots[-1])
        at = np.uint64(0)
        for k in range(1, len(knots) - 1 if len(shapes) > 1 else 0):  # the line needs no interval
            at += np.uint64(knots[k] <= inside)
        x = inside - knots[at]
        for k in range(len(shapes)):
            cubic = pieces[k, at, 1] + x * (pieces[k, at, 2] + x * pieces[k, at, 3])
            shapes[k, i] = pieces[k, at, 0] + x * cubic + line * pieces[k, at, _LINE]
