"""The terms that a hazard can depend on, and the forward search among them."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nnmatch.support.arrays import Floats, Ints, whitener

_REACH = 3.5  # standard deviations; curves and products are flat beyond it
_KNOTS = (0.15, 0.3, 0.5, 0.7, 0.85)
_CURVED_COLUMNS, _PAIRED_COLUMNS = 25, 14
_EVIDENCE = 8.0  # the chi-squared that a term needs; one useless term in 200 reaches it
_MOST_NEW_TERMS = 15
TERM_PENALTY = 1.0


class Factor(NamedTuple):
    column: int
    shape: str = "line"  # or "square", "cube", "bend" or "step"
    knot: float = 0.0

    def of(self, values: Floats) -> Floats:
        x: Floats = values[:, self.column].clip(-_REACH, _REACH)
        if self.shape == "square":
            return (x * x - 1) / 2
        if self.shape == "cube":
            return x * (x * x - 3) / 4
        if self.shape == "bend":
            return np.abs(x - self.knot)
        return (x > self.knot).astype(np.float64) if self.shape == "step" else x


Term = tuple[Factor, ...]  # a product


def features(values: Floats, terms: Sequence[Term]) -> Floats:
    """Shape (terms, rows), from standardized columns."""
    found, factors = np.ones((len(terms), len(values))), {}
    for row, term in zip(found, terms, strict=True):
        for factor in term:
            if factor not in factors:
                factors[factor] = factor.of(values)
            row *= factors[factor]
    return found


def candidates(values: Floats, residuals: Floats) -> tuple[list[Term], list[Term]]:
    """The lines of the columns that look most telling; and their curves and products."""
    signal = np.abs(residuals @ values) + np.abs(residuals @ np.abs(values))
    columns = np.argsort(-signal.round(6), kind="stable")[:_CURVED_COLUMNS].tolist()
    terms: list[Term] = []
    for column in columns:
        ordered = np.sort(values[:, column])
        gaps = np.flatnonzero(np.diff(ordered) > 1e-9)
        if len(gaps) < 2:
            continue
        places = np.searchsorted(gaps, np.multiply(_KNOTS, len(ordered))).clip(max=len(gaps) - 1)
        knots = [(ordered[gap] + ordered[gap + 1]) / 2 for gap in np.unique(gaps[places])]
        terms += [(Factor(column, shape),) for shape in ("square", "cube")]
        terms += [(Factor(column, shape, knot),) for shape in ("bend", "step") for knot in knots]
    lines = [Factor(column) for column in columns]
    return [(line,) for line in lines], [*terms, *combinations(lines[:_PAIRED_COLUMNS], 2)]


def products(terms: Sequence[Term], lines: Sequence[Term]) -> list[Term]:
    """The terms that were found, each times one more column."""
    return [tuple(sorted(term + line)) for term in terms for line in lines[:_PAIRED_COLUMNS]]


class Pool:
    """Candidate columns over records, each a feature of the record's row times a modifier.

    A row has several records, so the columns are never written out: sums go by way of the rows.
    """

    def __init__(self, by_row: Floats, row: Ints, modifiers: Floats, sizes: Sequence[int]) -> None:
        """The first `sizes[0]` features take the first modifier, and so on."""
        self._by_row, self._row, self._modifiers = by_row, row, modifiers
        self._modifier_of = np.repeat(np.arange(len(sizes)), sizes)
        self._groups = np.split(by_row, np.cumsum(sizes)[:-1])
        shape = by_row.shape[1], len(row)
        self._adders = [csr_array((each, (row, np.arange(len(row)))), shape) for each in modifiers]

    @classmethod
    def plain(cls, by_row: Floats) -> Pool:
        n_terms, n_rows = by_row.shape
        return cls(by_row, np.arange(n_rows), np.ones((1, n_rows)), [n_terms])

    def __getitem__(self, at: int) -> Floats:
        return self._by_row[at, self._row] * self._modifiers[self._modifier_of[at]]  # type: ignore[no-any-return]

    def __matmul__(self, by_record: Floats) -> Floats:
        parts = zip(self._groups, self._adders, strict=True)
        return np.concatenate([group @ (adder @ by_record) for group, adder in parts])

    def squares(self, weights: Floats) -> Floats:
        """Each column's weighted sum of squares."""
        parts = zip(self._groups, self._adders, self._modifiers, strict=True)
        return np.concatenate(
            [np.einsum("ji,ji,i->j", g, g, adder @ (weights * m)) for g, adder, m in parts]
        )


def forward_search(
    basis: Floats, penalty: Floats, pool: Pool, curvature: Floats, residuals: Floats
) -> list[int]:
    """The columns of `pool` that join `basis`, one by one, while a score test asks for them.

    `basis` has shape (terms, records). The weighted `residuals` are those of the fit on it.
    """
    weighted = basis * curvature
    explained = ((pool @ weighted.T) @ whitener(weighted @ basis.T + np.diag(penalty))).T
    information = pool.squares(curvature) + TERM_PENALTY - (explained**2).sum(axis=0)
    scores, chosen = pool @ residuals, list[int]()
    while len(chosen) < min(_MOST_NEW_TERMS, len(scores)):
        evidence = scores**2 / np.maximum(information, TERM_PENALTY)
        evidence[chosen] = 0
        # Order, not rounding error, must decide between equal candidates.
        best = int(np.argmax(evidence >= evidence.max() * (1 - 1e-6)))
        if evidence[best] < _EVIDENCE:
            break
        size = np.sqrt(max(information[best], TERM_PENALTY))
        shared = (pool @ (curvature * pool[best]) - explained[:, best] @ explained) / size
        scores = scores - shared * scores[best] / size
        information = information - shared**2
        explained = np.vstack([explained, shared])
        chosen.append(best)
    return chosen


def terms_of_treatment(values: Floats, members: Floats) -> list[Term]:
    """The curves and products in which the arms differ. `members` has shape (arms, rows).

    A term that matters little to the hazard can still bias an effect if it is one of these.
    """
    basis, found = np.vstack([np.ones(len(values)), values.T]), list[Term]()
    root = whitener(basis @ basis.T)
    for member in members[1:] if len(members) == 2 else members:
        residuals = member - (basis @ member) @ root @ root.T @ basis
        terms = candidates(values, member - member.mean())[1]
        noise = np.full(len(values), residuals.var())
        pool = Pool.plain(features(values, terms))
        chosen = forward_search(basis, np.zeros(len(basis)), pool, noise, residuals)
        found += [terms[at] for at in chosen]
    return found
