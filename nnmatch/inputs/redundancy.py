"""Covariates that add nothing, and those that give away the treatment or the outcome."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.inputs.covariates import Covariates
from nnmatch.support.arrays import COLLINEAR, Floats, Ints
from nnmatch.support.errors import CovariateWarning, NnmatchWarning
from nnmatch.support.spelling import brief, some

_UNEXPLAINED = 1e-5  # a share of the outcome's variance that only rounding leaves
_SPARE_ROWS, _MANY_VALUES, _FIRST_LOOK = 20, 20, 100


def redundancy(covariates: Covariates) -> tuple[NnmatchWarning, ...]:
    """A warning for covariates that are constant, and one for those that others determine."""
    encoding, doubts = covariates.encoding, []
    varying = encoding.source[covariates.varies]
    sources = set(varying.tolist())
    if constant := [c.name for j, c in enumerate(encoding.columns) if j not in sources]:
        doubts.append(CovariateWarning(f"Constant covariates play no part: {some(constant)}."))
    # A category's levels always sum to 1, which is no news: leave out the first of each.
    is_first = np.diff(varying, prepend=-1) != 0
    tested = np.flatnonzero(~(is_first & encoding.is_level[covariates.varies]))
    if covariates.whitening.shape[1] < len(tested) < len(covariates.values):
        values, vectors = np.linalg.eigh(covariates.correlation[np.ix_(tested, tested)])
        involved = (np.abs(vectors[:, values <= COLLINEAR * values[-1]]) > 1e-4).any(axis=1)
        if involved.any():
            names = some(covariates.names_of(tested[involved]), 12)
            message = f"Collinear covariates: {names}. Models use their independent part only."
            doubts.append(CovariateWarning(message))
    return tuple(doubts)


def refuse_copies(covariates: Covariates, values: Floats, what: str) -> None:
    """Adjusting for the treatment or the outcome, in any units, would give a wrong answer."""
    copies = np.flatnonzero(np.abs(_correlations(covariates, values)) > 1 - 1e-10)
    # In a handful of rows, two columns can be proportional by chance.
    if len(values) >= 8 and copies.size:
        raise ValueError(
            f"The covariate {some(covariates.names_of(copies))} is a copy of the {what}; "
            "remove it from the covariates."
        )


def determining_covariates(covariates: Covariates, outcome: Floats) -> list[Hashable]:
    """Those that add up to the outcome, or of which one is the outcome rounded or transformed."""
    if len(outcome) < _SPARE_ROWS:
        return []
    return _in_the_same_order(covariates, outcome) or _adding_up(covariates, outcome)


def leak_warning(outcome: Hashable, columns: list[Hashable]) -> tuple[NnmatchWarning, ...]:
    message = (
        f"The outcome {brief(outcome)} is determined by {some(dict.fromkeys(columns))}, which "
        "hides any effect; adjust only for what was measured before the treatment."
    )
    return (CovariateWarning(message),) * bool(columns)


def constant_within(strata: Ints, outcome: Floats) -> bool:
    """Whether the outcome varies, but never within a stratum."""
    if not strata.any() or len(outcome) <= strata.max() + _SPARE_ROWS or np.ptp(outcome) == 0:
        return False
    one_each = np.empty(strata.max() + 1)
    one_each[strata] = outcome
    return bool((one_each[strata] == outcome).all())


def _correlations(covariates: Covariates, values: Floats) -> Floats:
    """With each column of `standardized`; 0 if the values are constant."""
    if not (span := values.max() - values.min()):
        return np.zeros(covariates.standardized.shape[1])
    centred = values - values.mean()
    centred /= span  # keeps the squares within range
    norm = float(np.sqrt((centred @ centred) * (len(values) - 1)))
    return centred @ covariates.standardized / norm  # type: ignore[no-any-return]


def _adding_up(covariates: Covariates, outcome: Floats) -> list[Hashable]:
    if len(outcome) < covariates.standardized.shape[1] + _SPARE_ROWS:
        return []
    loadings = _correlations(covariates, outcome) @ covariates.whitening
    if 1 - loadings @ loadings > _UNEXPLAINED:
        return []
    return covariates.names_of(np.flatnonzero(np.abs(covariates.whitening @ loadings) > 0.01))


def _in_the_same_order(covariates: Covariates, outcome: Floats) -> list[Hashable]:
    # The first rows rule out nearly every column, which saves sorting them all.
    first = np.argsort(outcome[:_FIRST_LOOK])
    steps = np.diff(covariates.values[first], axis=0)[np.diff(outcome[first]) > 0]
    may_follow: Any = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    found = []
    for at, source in enumerate(covariates.encoding.source.tolist()):
        column = covariates.encoding.columns[source]
        if column.levels is None and (may_follow[at] or column.fill is not None):
            if not _has_many_values(outcome):
                break
            values = covariates.values[:, at]
            if _never_cross(values, outcome, column.fill) and _has_many_values(values):
                found.append(column.name)
    return found


def _has_many_values(values: Floats) -> bool:
    return any(len(pd.unique(part)) >= _MANY_VALUES for part in (values[:_FIRST_LOOK], values))


def _never_cross(x: Floats, y: Floats, fill: float | None) -> bool:
    """Whether x only rises, or only falls, with y; filled gaps aside."""
    if fill is not None:
        x, y = x[x != fill], y[x != fill]
    return all(
        any(
            (np.diff(turned[np.lexsort((turned, y[:end]))]) >= 0).all()
            for turned in (x[:end], -x[:end])
        )
        for end in (_FIRST_LOOK, None)
    )
