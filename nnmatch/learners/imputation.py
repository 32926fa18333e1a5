"""Multiple imputation by chained equations, on scikit-learn's `IterativeImputer`.

Its own draws are normal, and leave out the error that all rows share through the fitted model. So
each step here is fitted on a Bayesian bootstrap of the units, and fills a gap with a donor's value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.impute import IterativeImputer

from nnmatch.learners.index.logistic import ridge_logit
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.runtime import SERIAL

_ROUNDS = 5  # as in R's mice
_DONORS = 5  # a number is drawn from this many rows with the nearest predictions
_PENALTY = 0.25  # keeps a fit finite where a level is rare or separates the rows
_ROWS_PER_TERM = 10  # for the squares to be fitted
_CLIP = 4.0  # standard deviations; the square of a farther value would decide its own slope


@dataclass(frozen=True, eq=False)
class Variable:
    """A column of the imputation model."""

    values: Floats  # numbers, or a category's codes; NaN in the gaps
    is_category: bool

    @property
    def gaps(self) -> Bools:
        return np.isnan(self.values)


class Chain:
    """The imputation model of one arm. Draws follow the order of its rows and variables."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        n_rows, terms = len(variables[0].values), [_terms(variable) for variable in variables]
        fewest = min(np.count_nonzero(~variable.gaps) for variable in variables)
        if fewest >= 2 * _ROWS_PER_TERM * sum(each.shape[1] for each in terms):
            terms = [_with_square(*pair) for pair in zip(variables, terms, strict=True)]
        self.n_variables = len(variables)
        self.incomplete = [at for at, variable in enumerate(variables) if variable.gaps.any()]
        self.variables = [variables[at] for at in self.incomplete]
        self.terms = [terms[at] for at in self.incomplete]
        complete = [each for at, each in enumerate(terms) if at not in self.incomplete]
        self.fixed_terms = np.hstack([np.ones((n_rows, 1)), *complete])

    def donors(self, weights: Floats, random: np.random.Generator) -> Ints:
        """Shape (variables, rows): the row whose value each cell takes; its own if it has one."""
        n_rows = len(weights)
        donors = np.tile(np.arange(n_rows), (self.n_variables, 1))
        if not self.incomplete:
            return donors
        # A cell holds `variable * n_rows + donor`, so that a step knows which variable it is
        # given, and a category stays one column. The last column says which row it is.
        cells = np.arange((len(self.variables) + 1) * n_rows, dtype=np.float64).reshape(-1, n_rows)
        cells[:-1][[variable.gaps for variable in self.variables]] = np.nan
        imputer = IterativeImputer(
            _Step(self, weights / weights.mean(), random),
            sample_posterior=True,
            max_iter=_ROUNDS if self.variables[1:] else 1,
            initial_strategy="most_frequent",
            imputation_order="roman",
            skip_complete=True,
            random_state=0,
        ).set_output(transform="default")
        donors[self.incomplete] = imputer.fit_transform(cells.T).T[:-1] % n_rows
        return donors

    def basis(self, cells: Floats) -> Floats:
        """The predictors that these cells stand for."""
        variables, donors = np.divmod(cells.T.astype(np.int64), len(self.fixed_terms))
        others = zip(variables[:-1, 0], donors[:-1], strict=True)
        return np.hstack([self.fixed_terms[donors[-1]], *(self.terms[v][d] for v, d in others)])


class _Step:
    """One variable given the others, in the form of a scikit-learn regressor."""

    def __init__(self, chain: Chain, weights: Floats, random: np.random.Generator) -> None:
        self.chain, self.weights, self.random = chain, weights, random

    def __sklearn_clone__(self) -> _Step:
        return _Step(self.chain, self.weights, self.random)

    def fit(self, others: Floats, cells: Floats) -> Self:
        self.others, self.cells = others, cells
        return self

    def predict(self, others: Floats, **_: Any) -> tuple[Floats, Floats]:
        """The donors' cells, and no spread: they are draws already."""
        variables, rows = np.divmod(self.cells.astype(np.int64), len(self.weights))
        variable, basis = self.chain.variables[variables[0]], self.chain.basis
        draw = _draw_levels if variable.is_category else _match_predictions
        known, values, weights = basis(self.others), variable.values[rows], self.weights[rows]
        chosen = draw(known, values, weights, basis(others), self.random)
        del self.others  # the imputer keeps every step
        return self.cells[chosen], np.zeros(len(chosen))


def _match_predictions(
    known: Floats, values: Floats, weights: Floats, wanted: Floats, random: np.random.Generator
) -> Ints:
    """For each wanted row, a known one whose predicted value is about the same."""
    weighted = known.T * weights
    gram = weighted @ known + np.diag(_penalty(known))
    slopes = np.linalg.solve(gram, weighted @ _standardized(values))
    own, theirs = (np.round(basis @ slopes, 9) for basis in (wanted, known))  # equal rows must tie
    order = np.argsort(theirs, kind="stable")
    mass = np.append(0, np.cumsum(weights[order]))
    low, high = (mass[theirs[order].searchsorted(own, side)] for side in ("left", "right"))
    width = np.minimum(np.maximum(high - low, _DONORS), mass[-1])
    start = np.clip((low + high - width) / 2, 0, mass[-1] - width)
    return order[mass[1:-1].searchsorted(start + width * random.random(len(own)))]  # type: ignore[no-any-return]


def _draw_levels(
    known: Floats, values: Floats, weights: Floats, wanted: Floats, random: np.random.Generator
) -> Ints:
    """For each wanted row, a known one with a level drawn by logits: each against the rarer."""
    codes = pd.factorize(values)[0]
    examples = np.unique(codes, return_index=True)[1]
    *common, rarest = np.argsort(-np.bincount(codes), kind="stable")
    drawn, is_open, is_left = np.full(len(wanted), rarest), np.ones(len(wanted), bool), codes >= 0
    for level in common:
        label = 1.0 * (codes[is_left] == level)
        basis = np.asfortranarray(known[is_left])
        slopes = ridge_logit(basis, label, _penalty(known), SERIAL, weights=weights[is_left])
        takes = is_open & (random.random(len(wanted)) < expit(wanted @ slopes))
        drawn[takes] = level
        is_open, is_left = is_open & ~takes, is_left & (codes != level)
    return examples[drawn]


def _penalty(basis: Floats) -> Floats:
    return np.append(1e-6, np.full(basis.shape[1] - 1, _PENALTY))


def _standardized(values: Floats) -> Floats:
    centred = values - np.nanmean(values)
    centred /= np.nanmax(np.abs(centred)) or 1  # keeps the squares within range
    return centred / (np.nanstd(centred) or 1)


def _terms(variable: Variable) -> Floats:
    """Shape (rows, terms). Those of a row with a gap are never used."""
    if not variable.is_category:
        return _standardized(variable.values)[:, None]
    codes, levels = pd.factorize(variable.values)
    return 1.0 * (codes[:, None] == np.arange(len(levels) if len(levels) > 2 else 1))  # type: ignore[no-any-return]


def _with_square(variable: Variable, terms: Floats) -> Floats:
    return terms if variable.is_category else np.hstack([terms, terms.clip(-_CLIP, _CLIP) ** 2])
