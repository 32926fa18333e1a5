"""How many matches to take: choosing M, or checking the user's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.sample import ARMS
from nnmatch.support.arrays import Ints
from nnmatch.support.choices import whole_number

FEW_VALUES = 10


def dimension(covariates: Covariates) -> int:
    """Covariates that vary, a category counting once."""
    return max(len(np.unique(covariates.encoding.source[covariates.varies])), 1)


def is_discrete(covariates: Covariates) -> bool:
    """Whether no covariate has more than ten values."""
    values = covariates.values
    return all(
        len(np.unique(column)) <= FEW_VALUES for part in (values[:500], values) for column in part.T
    )


def _limited(rate: float, discrete: bool, pool: int) -> int:
    """A rate's M, kept to a tenth of the smallest pool. In discrete data, ties do the job."""
    return 1 if discrete else max(min(int(rate * (1 + 1e-12)), pool // 10), 1)


def effect_matches(n: int, d: int, discrete: bool, pool: int) -> int:
    """The paper's rate, but at least 8: with fewer, the counts' own noise widens the error."""
    return _limited(max(n ** (2 / (2 + d)), 8), discrete, pool)


def ratio_matches(wanted: Any, n_source: int, n_target: int, d: int, discrete: bool) -> int:
    """The M of a density ratio."""
    if isinstance(wanted, str) and wanted == "auto":
        rate = max(n_source ** (2 / (2 + d)), n_source * n_target ** (-d / (2 + d)))
        return _limited(rate, discrete, n_source)
    count = whole_number("n_matches", wanted, 1, also="'auto'")
    refuse_too_many(count, n_source, "source rows")
    return count


def smallest_pool(
    counts: Ints, arms: tuple[int, ...], least: int, name: Callable[[int], str] | None
) -> int:
    """The fewest donors that any unit can choose from. `counts` are by stratum, by arm.

    An arm of fewer than `least` is an error, and so is such a stratum if it can be given a `name`.
    """
    smallest = int(counts.sum())
    for arm in arms:
        pools, asked = counts[:, arm], counts[:, 1 - arm] > 0
        refuse_too_many(least, int(pools.sum()), f"{ARMS[arm]} units")
        smallest = min(smallest, int(pools[asked].min()))
        if name is not None and smallest < least:
            short = np.flatnonzero(asked & (pools < least))
            listed = "; ".join(f"{name(at)} has {pools[at]}" for at in short[:5])
            fewer = f"use n_matches={smallest}, " * bool(smallest)
            raise ValueError(
                f"n_matches={least} exceeds the {ARMS[arm]} units in {len(short):,} exact strata "
                f"({listed}); {fewer}coarsen the `exact` columns, or leave out those rows."
            )
    return smallest


def refuse_too_many(n_matches: int, available: int, what: str) -> None:
    if n_matches > available:
        raise ValueError(
            f"n_matches={n_matches} exceeds the {available:,} {what}; use {available:,} or fewer."
        )
