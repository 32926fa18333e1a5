"""The building blocks of the default outcome model: curves, steps and their products."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from nnmatch.learners.auto.curves import Curves
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import SERIAL, Runtime

_ROUGHNESS = 1.5  # a curve's k-th shape is expected to be k^-1.5 times the size of its first


class Factor(NamedTuple):
    """Shapes `first` to `last` of a column, where shape 0 is the line; or a step at `threshold`."""

    column: int
    first: int = 0
    last: int = 0
    threshold: float = np.inf

    @property
    def is_step(self) -> bool:
        return self.threshold < np.inf


Term = tuple[Factor, ...]  # a product; the empty one is the constant
ARM = -1  # the last column


def lines(columns: Iterable[int]) -> list[Term]:
    return [(Factor(j),) for j in columns]


class Features:
    """The terms' values at some rows, by feature and then by row."""

    def __init__(self, curves: list[Curves], columns: list[Floats]) -> None:
        self.curves, self.columns, self.n_rows = curves, columns, len(columns[-1])
        self._shapes: dict[int, Floats] = {}

    def set_arm(self, arm: int) -> None:
        self.columns[ARM] = np.full(self.n_rows, float(arm))
        self._shapes.pop(ARM, None)

    def shapes(self, column: int, count: int) -> Floats:
        """A column's first shapes, or all that it has. They are kept for later."""
        known = self._shapes.get(column)
        if known is None or len(known) < min(count, len(self.curves[column])):
            known = self._shapes[column] = self.curves[column](self.columns[column], count)
        return known[:count]

    def prepare(self, terms: Iterable[Term], runtime: Runtime) -> None:
        """Find these terms' shapes beforehand, so that threads can share them."""
        counts = dict(sorted((f.column, f.last + 1) for t in terms for f in t if not f.is_step))
        size = self.n_rows * len(counts)
        runtime.map(lambda column: self.shapes(column, counts[column]), counts, size)

    def of(self, terms: Sequence[Term], rows: slice = slice(None), sized: bool = False) -> Floats:
        """With `sized`, each feature is scaled by its expected size."""
        sizes = [expected_sizes(term) for term in terms]
        values, end = np.empty((sum(map(len, sizes)), len(self.columns[-1][rows]))), 0
        for term, size in zip(terms, sizes, strict=True):
            out, end = values[end : end + len(size)], end + len(size)
            self._write(term, rows, out)
            if sized and len(size) > 1:
                out *= size[:, None]
        return values

    def combined(self, terms: Sequence[Term], coefficients: Floats) -> Floats:
        """The sum of the sized features, each times its coefficient."""
        self.prepare(terms, SERIAL)
        parts = SERIAL.over_rows(
            lambda rows: coefficients @ self.of(terms, rows, sized=True),
            self.n_rows,
            len(coefficients),
        )
        return np.concatenate(parts)

    def _write(self, term: Term, rows: slice, out: Floats) -> None:
        if len(term) < 2:
            out[:] = self._factor(term[0], rows) if term else 1
            return
        stem = self._factor(term[0], rows) if len(term) == 2 else self.of([term[:-1]], rows)
        last = self._factor(term[-1], rows)
        np.multiply(stem[:, None], last, out=out.reshape(len(stem), *last.shape))

    def _factor(self, factor: Factor, rows: slice) -> Floats:
        if factor.is_step:
            return 2.0 * (self.columns[factor.column][None, rows] > factor.threshold) - 1
        return self.shapes(factor.column, factor.last + 1)[factor.first :, rows]


def involves_arm(term: Term) -> bool:
    return any(factor.column == ARM for factor in term)


def count_features(terms: Iterable[Term]) -> int:
    return sum(len(expected_sizes(term)) for term in terms)


@lru_cache(maxsize=4096)
def expected_sizes(term: Term) -> Floats:
    """The relative prior standard deviation of each of a term's features."""
    sizes = [(np.arange(f.first, f.last + 1) + 1.0) ** -_ROUGHNESS for f in term]
    product: Floats = reduce(lambda a, b: np.outer(a, b).ravel(), sizes, np.ones(1))
    return product / product[0]  # type: ignore[no-any-return]


def rounded(scores: Floats) -> Floats:
    """To five digits or so: order, not rounding error, must decide between equal candidates."""
    fraction, exponent = np.frexp(scores)
    coarse: Floats = np.ldexp(np.round(fraction * 2**16), exponent - 16)
    return coarse
