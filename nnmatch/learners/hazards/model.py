"""A hazard model: a free baseline in each arm, times a relative hazard that is learned.

The logarithm of the relative hazard starts linear in the covariates. A search adds curves,
products, and effects that differ by arm or drift over time. Boosted trees take what is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nnmatch.learners.folds import N_FOLDS, deal_folds
from nnmatch.learners.hazards.baseline import Baseline, Spells, cut_points, piece_of, ratio
from nnmatch.learners.hazards.terms import (
    TERM_PENALTY,
    Pool,
    Term,
    candidates,
    features,
    forward_search,
    products,
)
from nnmatch.learners.index.newton import bounded_exp, descend
from nnmatch.learners.trees.boosting import boost
from nnmatch.support.arrays import Floats, Ints, effective_size, take_rows
from nnmatch.support.blocks import group_sums
from nnmatch.support.runtime import Runtime

_PIECES, _EVENTS_PER_PIECE = 4, 40
_FEWEST_EVENTS, _FEWEST_EVENTS_TO_SEARCH = 5, 30
_SEARCHES, _MOST_REFITS = 3, 12
_TREE_FACTORS = 0.25, 4.0
_EVERYWHERE = 0  # the modifier that is 1 in every arm and piece


class Modified(NamedTuple):
    """A term, times a modifier that depends on the arm or on the piece of time."""

    term: Term
    modifier: int = _EVERYWHERE


@dataclass(frozen=True, eq=False)
class Hazard:
    baseline: Baseline
    relative: Floats  # shape (arms, pieces, rows): every row's, as if it were in each arm
    terms: tuple[Term, ...] = ()  # those that the search found
    n_trees: int = 0

    def before(self, slot: int) -> Floats:
        """Shape (arms, rows): the cumulative hazard before a slot."""
        by_piece = self.baseline.by_piece(np.arange(len(self.relative)), slot)
        return np.einsum("ka,aki->ai", by_piece, self.relative)  # type: ignore[no-any-return]

    def before_own(self, arm: Ints, slots: Ints) -> Floats:
        """Each row's cumulative hazard in its own arm, before its own slot."""
        own = _in_own_arm(self.relative, arm)
        return (self.baseline.by_piece(arm, slots) * own).sum(axis=0)

    def describe(self, names: Sequence[str]) -> str:
        columns = dict.fromkeys(names[factor.column] for term in self.terms for factor in term)
        parts = ["a hazard for each arm, log-linear in the covariates"]
        if columns:
            more = f" and {len(columns) - 6} more" if len(columns) > 6 else ""
            parts.append(f"further terms in {', '.join(list(columns)[:6])}{more}")
        if self.n_trees:
            parts.append(f"boosted trees ({self.n_trees})")
        return "; ".join(parts)


def fit_hazard(
    model: str | None,
    values: Floats,
    spells: Spells,
    training: Ints,
    clusters: Ints | None,
    runtime: Runtime,
) -> Hazard:
    """`model` is "auto", "linear", or None for a hazard that depends on the arm alone.

    `values` are standardized. The `training` rows, in a random order, teach the relative hazard.
    """
    seen = spells.of_rows(training)
    n_events = int(seen.happened.sum())
    is_flexible = model == "auto" and n_events >= _FEWEST_EVENTS_TO_SEARCH
    n_pieces = int(np.clip(n_events // _EVENTS_PER_PIECE, 1, _PIECES)) if is_flexible else 1
    edges = cut_points(seen.slots[seen.happened], n_pieces, spells.n_slots)
    if model is None or n_events < _FEWEST_EVENTS or not values.shape[1]:
        relative = np.ones((spells.n_arms, len(edges) - 1, len(values)))
        return Hazard(Baseline.fit(spells, edges, relative[0]), relative)

    fit = _Regression(take_rows(values, training), seen, edges, runtime)
    fit.refit()
    if is_flexible:
        fit.search()
    relative, n_trees = fit.predict(values), 0
    if is_flexible:
        folds = deal_folds(
            np.arange(len(training)),
            seen.arm,
            N_FOLDS,
            None if clusters is None else clusters[training],
        )
        factors, n_trees = _tree_factors(fit, values, training, folds)
        relative *= factors[:, None]
    baseline = Baseline.fit(spells, edges, _in_own_arm(relative, spells.arm))
    return Hazard(baseline, relative, tuple(dict.fromkeys(e.term for e in fit.effects)), n_trees)


class _Regression:
    """Poisson regression on a record for each row in each piece that it reaches.

    Refitting the baseline and the coefficients in turn makes it Cox's regression.
    """

    def __init__(self, values: Floats, spells: Spells, edges: Ints, runtime: Runtime) -> None:
        # These rows may use few of the sample's slots, and each refit passes over all that it has.
        used, slots = np.unique(spells.slots, return_inverse=True)
        spells, edges = replace(spells, slots=slots, n_slots=len(used)), used.searchsorted(edges)
        self.values, self.spells, self.edges, self.runtime = values, spells, edges, runtime
        n_arms, n_pieces, p = spells.n_arms, len(edges) - 1, values.shape[1]
        last = piece_of(edges, spells.slots)
        self.piece, self.row = np.nonzero(np.arange(n_pieces)[:, None] <= last)
        self.arm = spells.arm[self.row]
        self.events = 1.0 * (spells.happened[self.row] & (self.piece == last[self.row]))
        weights = spells.weights * effective_size(spells.weights) / spells.weights.sum()
        self.weights = weights[self.row]
        self.modifiers = _modifiers(n_arms, n_pieces)

        self.effects: list[Modified] = []
        self.n_levels = n_arms * n_pieces
        levels = self.arm * n_pieces + self.piece == np.arange(self.n_levels)[:, None]
        self.basis = np.vstack([levels, values.T[:, self.row]])
        # The covariates together are expected to move the log hazard by about 1.
        self.penalty = np.append(np.full(self.n_levels, 1e-3), np.full(p, 2.0 + p))
        self.coefficients = np.zeros(len(self.basis))
        self.exposure = np.zeros(len(self.row))

    @property
    def expected(self) -> Floats:
        return self.exposure * bounded_exp(self.coefficients @ self.basis)

    def refit(self) -> None:
        for _ in range(_MOST_REFITS):
            self.coefficients[: self.n_levels] = 0  # the new baseline takes the levels over
            relative = np.zeros((len(self.edges) - 1, len(self.values)))
            relative[self.piece, self.row] = bounded_exp(self.coefficients @ self.basis)
            baseline = Baseline.fit(self.spells, self.edges, relative)
            self.exposure = baseline.exposure(self.spells)[self.piece, self.row]
            start = self.coefficients
            steps = descend(self.basis.T, self._loss, start, self.runtime, penalty=self.penalty)
            *_, fit = islice(steps, 2)
            self.coefficients, move = fit.coefficients.copy(), fit.coefficients - start
            if move @ fit.information @ move < 0.1:  # far less than the noise in one coefficient
                break

    def search(self) -> None:
        residuals = self.weights * (self.events - self.expected)
        slopes = self.coefficients[self.n_levels :]
        # The lines are fitted already, so their slopes must speak for their columns.
        telling = np.bincount(self.row, residuals) + self.values @ slopes * self.events.mean()
        lines, curves = candidates(self.values, telling)
        pool = [Modified(term) for term in lines + curves]
        for _ in range(_SEARCHES):
            found = list(dict.fromkeys(effect.term for effect in self.effects))
            pool += [Modified(term) for term in products(found[:6], lines)]
            pool += [Modified(t, m) for t in lines + found for m in range(1, len(self.modifiers))]
            pool = [effect for effect in dict.fromkeys(pool) if effect not in self.effects]
            pool.sort(key=attrgetter("modifier"))
            columns, expected = self._columns(pool), self.weights * self.expected
            residuals = self.weights * self.events - expected
            chosen = forward_search(self.basis, self.penalty, columns, expected, residuals)
            if not chosen:
                break
            self.effects += [pool[at] for at in chosen]
            self.basis = np.vstack([self.basis, *(columns[at] for at in chosen)])
            self.penalty = np.append(self.penalty, np.full(len(chosen), TERM_PENALTY))
            self.coefficients = np.append(self.coefficients, np.zeros(len(chosen)))
            self.refit()

    def predict(self, values: Floats) -> Floats:
        """Relative hazards, shape (arms, pieces, rows), within the range of the fitted ones."""
        slopes = self.coefficients[self.n_levels :]
        lines, others = np.split(slopes, [values.shape[1]])
        scaled = (
            self.modifiers[[effect.modifier for effect in self.effects]] * others[:, None, None]
        )
        found = features(values, [effect.term for effect in self.effects])
        index = np.tensordot(scaled, found, (0, 0)) + values @ lines
        fitted = slopes @ self.basis[self.n_levels :]
        return bounded_exp(index.clip(fitted.min(), fitted.max()))

    def _columns(self, effects: list[Modified]) -> Pool:
        """`effects` are in the order of their modifiers."""
        by_row = features(self.values, [effect.term for effect in effects])
        sizes = np.bincount([effect.modifier for effect in effects], minlength=len(self.modifiers))
        return Pool(by_row, self.row, self.modifiers[:, self.arm, self.piece], sizes.tolist())

    def _loss(self, index: Floats, records: slice) -> tuple[Floats, Floats, Floats]:
        expected = self.weights[records] * self.exposure[records] * bounded_exp(index)
        events = self.weights[records] * self.events[records]
        return expected - events * index, expected - events, expected


def _modifiers(n_arms: int, n_pieces: int) -> Floats:
    """Shape (modifiers, arms, pieces): 1, each arm's indicator, and a trend in time."""
    everywhere = np.ones((n_arms, n_pieces))
    found = [everywhere, *(np.eye(n_arms)[:, :, None] * everywhere)]
    if n_pieces > 1:
        found.append(everywhere * np.linspace(-1, 1, n_pieces))
    return np.array(found)


def _tree_factors(
    fit: _Regression, values: Floats, training: Ints, folds: Ints
) -> tuple[Floats, int]:
    """Shape (arms, rows): observed over expected events, by trees that did not see the row."""
    expected = group_sums(fit.row, fit.weights * fit.expected, len(training))
    observed = group_sums(fit.row, fit.weights * fit.events, len(training))
    excess = ratio(observed - expected, expected)
    inputs = np.column_stack([fit.values, fit.spells.arm.astype(np.float64)])
    trees = boost(inputs, excess, expected, folds, fit.runtime, depth=3, max_rounds=60)
    factors = np.ones((fit.spells.n_arms, len(values)))
    if trees.rounds:
        fold_of = np.zeros(len(values), np.int64)
        fold_of[training] = folds
        for fold in np.unique(folds).tolist():
            rows = np.flatnonzero(fold_of == fold)
            inputs = np.column_stack([values[rows], np.zeros(len(rows))])
            for arm, in_arm in enumerate(factors):
                inputs[:, -1] = arm
                in_arm[rows] += trees.predict(inputs, fold)
    return factors.clip(*_TREE_FACTORS), trees.rounds


def _in_own_arm(relative: Floats, arm: Ints) -> Floats:
    return np.take_along_axis(relative, arm[None, None], axis=0)[0]  # type: ignore[no-any-return]
