"""Rough scores of every candidate term at once: its squared sum of residuals over its variance."""

from functools import partial, reduce

import numpy as np
from scipy import sparse

from nnmatch.learners.auto.curves import MOST_SHAPES
from nnmatch.learners.auto.terms import Factor, Features, Term, rounded
from nnmatch.learners.trees.binning import Binning
from nnmatch.support.arrays import Floats, Ints, blocks
from nnmatch.support.runtime import SERIAL, Runtime

_SEARCHED_SHAPES, _STEP_BINS, _SHORTLIST = 3, 256, 30
_TRIPLE_COLUMNS, _TRIPLE_ROWS = 22, 10_000


class Screen:
    """The candidates are products of a term in use with a shape or a step of one column."""

    def __init__(self, features: Features, columns: list[int], runtime: Runtime) -> None:
        self._features, self._runtime, n = features, runtime, features.n_rows
        counts = {j: len(features.curves[j]) for j in columns}
        features.prepare([(Factor(j, 0, MOST_SHAPES - 1),) for j in columns], runtime)
        self._atoms = [
            Factor(j, k, k) for j in columns for k in range(counts[j])[:_SEARCHED_SHAPES]
        ]
        self._values = features.of([(atom,) for atom in self._atoms])
        self._stepped = [j for j in columns if counts[j] > 1]
        self.n_factors = len(self._atoms) + 8 * len(self._stepped)  # a column's steps count as 8

        stepped = np.array([features.columns[j] for j in self._stepped]).reshape(-1, n).T
        self._binning = Binning.learn(stepped, _STEP_BINS)
        self._width = int(self._binning.widths.max(initial=1))
        self._slots = self._binning.apply(stepped) + self._width * np.arange(
            stepped.shape[1], dtype=np.int32
        )

    def shortlist(self, parents: list[Term], residuals: Floats) -> list[Term]:
        self._features.prepare(parents, self._runtime)
        stems = parents + [(atom,) for atom in self._atoms]

        def add_up(rows: slice) -> list[Floats]:
            values = self._values[:, rows]
            weighted = np.vstack([self._features.of(parents, rows), values])
            weighted *= residuals[rows]
            return _moments(weighted, values)

        scores = _scores(*self._runtime.totals(add_up, len(residuals), len(stems)))
        scores[len(parents) :] = np.triu(scores[len(parents) :])
        found: list[Term] = [(*stems[i], self._atoms[k]) for i, k in _largest(scores, _SHORTLIST)]
        found += self._steps(parents, residuals) + self._triples(residuals)
        for ripples in self._runtime.map(
            partial(self._ripple, residuals), self._stepped, self._slots.size
        ):
            found += ripples
        return list(dict.fromkeys(tuple(sorted(term)) for term in found))

    def _steps(self, parents: list[Term], residuals: Floats) -> list[Term]:
        if not (count := len(self._stepped)):
            return []

        def add_up(rows: slice) -> Floats:
            weighted, slots = self._features.of(parents, rows) * residuals[rows], self._slots[rows]
            starts = np.arange(len(slots) + 1, dtype=np.int32) * count
            shape = (count * self._width, len(slots))
            in_bin = sparse.csc_array((np.ones(slots.size), slots.ravel(), starts), shape)
            return in_bin @ np.vstack([weighted, weighted**2]).T  # type: ignore[no-any-return]

        parts = blocks(len(residuals), 2 * len(parents), least=8192)
        binned = reduce(np.add, self._runtime.map(add_up, parts, self._slots.size))
        running = binned.reshape(count, self._width, -1).cumsum(axis=1)
        sums, squares = (np.ascontiguousarray(half) for half in np.split(running, 2, axis=2))
        share = squares / (squares[:, -1:] + 1e-12)
        variance = squares * (1 - share) + (1e-6 * squares[:, -1:] + 1e-12)
        steps = (share < 1 - 1e-6) * (sums - share * sums[:, -1:]) ** 2 / variance
        scores = steps.max(axis=1)
        # A curve hides most of a step from this score, so plain steps get their own shortlist.
        found = []
        for j, i in _largest(scores, _SHORTLIST // 2) + _largest(scores[:, :1], 10):
            if (edge := float(self._binning.edges[j, rounded(steps[j, :, i]).argmax()])) < np.inf:
                found.append((*parents[i], Factor(self._stepped[j], threshold=edge)))
        return found

    def _triples(self, residuals: Floats) -> list[Term]:
        """Products of three lines, which no product of two need hint at."""
        lines = [k for k, atom in enumerate(self._atoms) if not atom.first][:_TRIPLE_COLUMNS]
        first, second = np.triu_indices(len(lines), 1)

        def add_up(rows: slice) -> list[Floats]:
            values = self._values[lines, rows]
            return _moments((values * residuals[rows])[first] * values[second], values)

        scores = _scores(
            *self._runtime.totals(add_up, min(len(residuals), _TRIPLE_ROWS), len(first))
        )
        scores *= np.arange(len(lines)) > second[:, None]
        return [
            tuple(self._atoms[lines[line]] for line in (first[pair], second[pair], third))
            for pair, third in _largest(scores, 5)
        ]

    def _ripple(self, residuals: Floats, column: int) -> list[Term]:
        """A column's best shape among those too rough to be searched in products, if good."""
        rough = self._features.shapes(column, MOST_SHAPES)[_SEARCHED_SHAPES:]
        moments = SERIAL.totals(
            lambda rows: _moments(residuals[None, rows], rough[:, rows]), len(residuals), len(rough)
        )
        best = [k + _SEARCHED_SHAPES for _, k in _largest(_scores(*moments), 1, least=6)]
        return [(Factor(column, k, k),) for k in best]


def _moments(weighted: Floats, values: Floats) -> list[Floats]:
    return [weighted @ values.T, weighted**2 @ (values**2).T]


def _scores(sums: Floats, variances: Floats) -> Floats:
    return sums**2 / (variances + 1e-12)


def _largest(scores: Floats, count: int, least: float = 1e-3) -> list[tuple[int, int]]:
    flat = rounded(scores).ravel()
    if len(flat) > count:
        least = max(least, np.partition(flat, -count)[-count])
    top: Ints = np.flatnonzero(flat >= least)
    top = top[np.argsort(-flat[top], kind="stable")[:count]]
    return [divmod(int(at), scores.shape[1]) for at in top]
