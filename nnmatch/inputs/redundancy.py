"""Covariates that add nothing, and those that give away the treatment or the outcome."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.sample import Sample
from nnmatch.support.arrays import COLLINEAR, Bools, Floats, Ints
from nnmatch.support.blocks import Range, add_up, gathered
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import brief, some

EXAMINED_ROWS = 5000  # of each arm, by the checks that cannot be sums on a cluster
_UNEXPLAINED = 1e-5  # a share of the outcome's variance that only rounding leaves
_SPARE_ROWS, _MANY_VALUES, _FIRST_LOOK = 20, 20, 100


def redundancy(covariates: Covariates) -> Notes:
    """A warning for covariates that are constant, and one for those that others determine."""
    covariates = covariates.plain
    encoding, notes = covariates.encoding, []
    varying = encoding.source[covariates.varies]
    sources = set(varying.tolist())
    if constant := [c.name for j, c in enumerate(encoding.columns) if j not in sources]:
        text = f"Constant covariates play no part: {some(constant)}."
        notes.append(Note("constant", text, CovariateWarning, tuple(constant)))
    # A category's levels always sum to 1, which is no news: leave out the first of each.
    is_first = np.diff(varying, prepend=-1) != 0
    tested = np.flatnonzero(~(is_first & encoding.is_level[covariates.varies]))
    if covariates.whitening.shape[1] < len(tested) < covariates.n_rows:
        values, vectors = np.linalg.eigh(covariates.correlation[np.ix_(tested, tested)])
        involved = (np.abs(vectors[:, values <= COLLINEAR * values[-1]]) > 1e-4).any(axis=1)
        if involved.any():
            names = tuple(covariates.names_of(tested[involved]))
            text = (
                f"Collinear covariates: {some(names, 12)}. Models use their independent part only."
            )
            notes.append(Note("collinear", text, CovariateWarning, names))
    return tuple(notes)


def refuse_copies(covariates: Covariates, values: Floats, what: str) -> None:
    """Adjusting for the treatment or the outcome, in any units, would give a wrong answer."""
    covariates = covariates.plain
    copies = np.flatnonzero(np.abs(_correlations(covariates, values)) > 1 - 1e-10)
    # In a handful of rows, two columns can be proportional by chance.
    if covariates.n_rows >= 8 and copies.size:
        raise ValueError(
            f"The covariate {some(covariates.names_of(copies))} is a copy of the {what}; "
            "remove it from the covariates."
        )


def leaks(sample: Sample, predictors: Covariates, name: Hashable, outcome: Floats) -> Notes:
    """Refuse a copy of the outcome among the columns, and warn of those that determine it."""
    drawn, strata = sample.drawn(EXAMINED_ROWS), sample.strata.codes
    tables = [sample.covariates]
    if predictors is not sample.covariates:
        tables.append(predictors)
    if drawn is not None or np.isnan(outcome).any():
        rows = ~np.isnan(outcome) if drawn is None else drawn
        tables = [_at(rows, table) for table in tables]
        outcome, strata = gathered(rows, outcome, strata)

    columns = list(sample.strata.columns) if _is_constant_within(strata, outcome) else []
    for table in tables:
        refuse_copies(table, outcome, f"outcome {brief(name)}")
        columns += [
            c.column.name for c in table.categories if _is_constant_within(c.codes, outcome)
        ]
        if len(outcome) >= _SPARE_ROWS:
            columns += _in_the_same_order(table.plain, outcome) or _adding_up(table.plain, outcome)
    if not (found := tuple(dict.fromkeys(columns))):
        return ()
    text = (
        f"The outcome {brief(name)} is determined by {some(found)}, which hides any effect; "
        "adjust only for what was measured before the treatment."
    )
    return (Note("leak", text, CovariateWarning, (name, found)),)


def _at(rows: Bools, covariates: Covariates) -> Covariates:
    if covariates.categories:
        return covariates[rows]
    values = np.ascontiguousarray(gathered(rows, covariates.values.T)[0]).T
    return Covariates(values, covariates.encoding, covariates.runtime)


def _is_constant_within(strata: Ints, outcome: Floats) -> bool:
    """Whether the outcome varies, but never within a stratum."""
    if not strata.any() or len(outcome) <= strata.max() + _SPARE_ROWS or np.ptp(outcome) == 0:
        return False
    one_each = np.empty(strata.max() + 1)
    one_each[strata] = outcome
    return bool((one_each[strata] == outcome).all())


def _correlations(covariates: Covariates, values: Floats) -> Floats:
    """With each column of `standardized`; 0 if the values are constant."""
    span, total = add_up(lambda block: (Range.of(block), block.sum()), values)
    if span.low == span.high:
        return np.zeros(np.count_nonzero(covariates.varies))
    # Dividing by the range keeps the squares finite.
    centred = (values - total / covariates.n_rows) / (span.high - span.low)
    products, squares = add_up(lambda y, x: (y @ x, y @ y), centred, covariates.standardized)
    return products / np.sqrt(squares * (covariates.n_rows - 1))  # type: ignore[no-any-return]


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
