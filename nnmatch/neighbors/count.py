"""How many matches to take: choosing M, or checking the user's."""

from typing import Any

import numpy as np

from nnmatch.inputs.covariates import MANY_VALUES, Covariates
from nnmatch.support.choices import whole_number
from nnmatch.support.spelling import setting


def dimension(covariates: Covariates) -> int:
    """Covariates that vary, a category counting once."""
    return max(len(np.unique(covariates.encoding.source[covariates.varies])), 1)


def is_discrete(covariates: Covariates) -> bool:
    """Whether no covariate has more than ten values."""
    return bool((covariates.n_distinct < MANY_VALUES).all())


def _limited(rate: float, discrete: bool, pool: int) -> int:
    """A rate's M, kept to a tenth of the pool. In discrete data, ties do the job."""
    return 1 if discrete else max(min(int(rate * (1 + 1e-12)), pool // 10), 1)


def effect_matches(n: int, d: int, discrete: bool, pool: int) -> int:
    """The paper's rate, but at least 8: with fewer, the counts' own noise widens the error."""
    return _limited(max(n ** (2 / (2 + d)), 8), discrete, pool)


def spread_matches(n: int, d: int, pool: int) -> int:
    """The first M that the automatic metric tries. It checks the balance, so it can aim high."""
    return max(min(int(max(n ** (2 / (2 + d)), 16) * (1 + 1e-12)), pool // 5), 1)


def ratio_matches(wanted: Any, n_source: int, n_target: int, d: int, discrete: bool) -> int:
    """The M of a density ratio."""
    if isinstance(wanted, str) and wanted == "auto":
        rate = max(n_source ** (2 / (2 + d)), n_source * n_target ** (-d / (2 + d)))
        return _limited(rate, discrete, n_source)
    count = whole_number("n_matches", wanted, 1, also="'auto'")
    refuse_too_many(count, n_source, "source rows")
    return count


def refuse_too_many(n_matches: int, available: int, what: str) -> None:
    if n_matches > available:
        raise ValueError(
            f"{setting('n_matches', n_matches)} exceeds the {available:,} {what}; "
            f"use {available:,} or fewer."
        )
