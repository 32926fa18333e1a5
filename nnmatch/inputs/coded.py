"""Covariates whose large categories are kept as codes, beside a matrix of the rest.

They mean what dense covariates do, with a column for each level. Code that knows of `categories`
never needs those columns. Any other code gets them from `values`, or a refusal if they cannot fit,
so no category is ever overlooked.
"""

from collections.abc import Collection, Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import sparse

from nnmatch.inputs.covariates import Category, Covariates, Summary
from nnmatch.inputs.encoding import MAX_COLUMNS, MAX_LEVEL_CELLS, Encoding
from nnmatch.inputs.fields import Fields
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief
lazy from nnmatch.support.level_matrix import LevelMatrix, MappedLevels

MOST_DENSE_LEVELS = 64


def read_covariates(
    fields: Fields, runtime: Runtime, categorical: Collection[Hashable], fill: bool
) -> Covariates:
    """Smaller categories are kept as codes too, if together they would pass a limit."""
    encoding = Encoding.unlimited([fields], categorical, fill)
    for most in (MOST_DENSE_LEVELS, 2):
        rest = Encoding(tuple(c for c in encoding.columns if len(c.levels or ()) <= most))
        if rest.fits(fields.n_rows):
            break
    plain = Covariates(rest.within_limit(fields.n_rows).encode(fields), rest, runtime)
    categories = tuple(
        Category(column, column.codes(fields[column.name]))
        for column in encoding.columns
        if len(column.levels or ()) > most
    )
    return CodedCovariates(plain, categories, encoding) if categories else plain


class CodedCovariates(Covariates):
    _plain: Covariates
    _categories: tuple[Category, ...]

    def __init__(
        self, plain: Covariates, categories: tuple[Category, ...], encoding: Encoding
    ) -> None:
        vars(self).update(
            _plain=plain, _categories=categories, encoding=encoding, runtime=plain.runtime
        )

    def __repr__(self) -> str:
        return f"CodedCovariates({self.plain!r}, {len(self.categories)} categories)"

    def __getitem__(self, rows: Bools | Ints) -> CodedCovariates:
        categories = tuple(replace(each, codes=each.codes[rows]) for each in self.categories)
        return CodedCovariates(self.plain[rows], categories, self.encoding)

    @property
    def plain(self) -> Covariates:
        return self._plain

    @property
    def categories(self) -> tuple[Category, ...]:
        return self._categories

    @property
    def n_rows(self) -> int:
        return self.plain.n_rows

    @property
    def compact(self) -> Floats:
        return np.vstack([self.plain.values.T, *(each.codes for each in self.categories)]).T

    @cached_property
    def is_coded(self) -> Bools:
        names = {each.column.name for each in self.categories}
        return np.array([c.name in names for c in self.encoding.columns])[self.encoding.source]

    def require_columns(self, user: str, *, written: bool = True) -> None:
        n, width = self.n_rows, len(self.encoding.labels)
        if width <= MAX_COLUMNS and (self.encoding.fits(n) or not written):
            return
        limit = f"{MAX_COLUMNS:,} columns"
        if width <= MAX_COLUMNS:
            limit = f"{MAX_LEVEL_CELLS:,} rows times levels"
        largest = max(self.categories, key=len)
        raise ValueError(
            f"{user} needs a column for each of the {len(largest):,} levels of "
            f"{brief(largest.column.name)}. That makes {n:,} rows by {width:,} columns, and the "
            f"limit is {limit}. Group the levels, or use the default matching and outcome model, "
            "which keep them as codes."
        )

    @cached_property
    def values(self) -> Floats:
        self.require_columns("This analysis")
        values = np.zeros((self.n_rows, len(self.is_coded)), order="F")
        values[:, ~self.is_coded] = self.plain.values
        places = np.flatnonzero(self.is_coded)
        for category in self.categories:
            values[np.arange(self.n_rows), places[category.codes]] = 1
            places = places[len(category) :]
        return values

    @cached_property
    def is_whole(self) -> Bools:
        return self.merged(self.plain.is_whole, True)  # type: ignore[no-any-return]

    @cached_property
    def n_distinct(self) -> Ints:
        return self.merged(self.plain.n_distinct, 1 + self.varies[self.is_coded])  # type: ignore[no-any-return]

    @cached_property
    def summary(self) -> Summary:
        n = self.n_rows
        shares = np.concatenate([each.sums() for each in self.categories]) / n
        center, spread = 1.0 * (shares > 0.5), np.sqrt(shares * (1 - shares) * n / max(n - 1, 1))
        return Summary(
            *self.merged(np.array(self.plain.summary), [center, shares - center, spread])
        )

    @cached_property
    def basis(self) -> Any:
        self.require_columns("A model without a penalty", written=False)
        matrix = LevelMatrix.of(self.plain.regressors, [(c.codes, len(c)) for c in self.categories])
        n_levels = matrix.levels.shape[1]
        sources = self.merged(np.cumsum(self.plain.varies), matrix.n_dense + np.arange(n_levels))
        center, offset, spread = np.array(self.summary)[:, self.varies]
        is_coded, targets = self.is_coded[self.varies], 1 + np.arange(len(spread))
        mapping = sparse.lil_array((matrix.n_dense + n_levels, 1 + len(spread)))
        mapping[0] = np.append(1, -(center + offset) / spread * is_coded)
        mapping[sources[self.varies], targets] = np.where(is_coded, 1 / spread, 1)
        return MappedLevels(matrix, mapping.tocsr())

    @cached_property
    def correlation(self) -> Floats:
        products = self.basis.gram(np.ones(self.n_rows))[1:, 1:]
        return products / max(self.n_rows - 1, 1)  # type: ignore[no-any-return]

    def merged(self, of_plain: Any, of_levels: Any) -> Any:
        merged = np.empty((*of_plain.shape[:-1], len(self.is_coded)), of_plain.dtype)
        merged[..., ~self.is_coded], merged[..., self.is_coded] = of_plain, of_levels
        return merged
