"""A level for each value of the large categories, which the arms share.

The levels are not shrunken: what shrinking leaves of a confounder is a bias in every level, and so
does not average out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from collections.abc import Callable

    from nnmatch.support.level_matrix import LevelMatrix

_RIDGE = 1e-3  # of one row's weight; it settles what levels and columns could both explain


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """Least squares on the levels, the arms and the other columns, as a linear map of outcomes."""

    matrix: "LevelMatrix"
    weights: Floats

    @classmethod
    def of(
        cls,
        sample: Sample,
        predictors: Covariates,
        weights: Floats,
        more: Sequence[tuple[Ints, int]] = (),
    ) -> "FixedEffects":
        """`more` are other groups' codes, and their numbers of levels."""
        from nnmatch.support.level_matrix import LevelMatrix  # SciPy's solvers are slow to import

        dense = np.vstack([sample.arms.members, predictors.plain.standardized.T]).T
        groups = [(each.codes, len(each)) for each in predictors.categories]
        return cls(LevelMatrix.of(dense, [*groups, *more]), weights)

    def __getstate__(self) -> dict[str, object]:
        return {"matrix": self.matrix, "weights": self.weights}

    def levels(self, outcome: Floats) -> Floats:
        """Each row's sum of its levels."""
        centred = outcome - np.average(outcome, weights=self.weights)
        unit = np.abs(centred[self.weights > 0]).max() or 1.0
        coefficients = self._solve(self.matrix.sums(self.weights * centred / unit))
        # Rounded, so that levels with equal effects stay equal whatever the order of the rows.
        return unit * self.matrix.level_part(coefficients.round(9))

    def moved(self, shortfall: Floats) -> Floats:
        """The weights on the outcomes that equal the weights `shortfall` on the `levels`."""
        sums = np.append(np.zeros(self.matrix.n_dense), shortfall @ self.matrix.levels)
        return self.weights * self.matrix.times(self._solve(sums))

    def restored(self, residuals: Floats) -> Floats:
        """Enlarged for each row's pull on its own levels."""
        return residuals / np.sqrt(np.where(self._free > _RIDGE, self._free, 1))

    @property
    def share_left(self) -> float:
        """Of a term that is not among the columns, once the levels have taken their part."""
        return max(float(np.average(self._free, weights=self.weights)), 0.5)

    @cached_property
    def _free(self) -> Floats:
        levels = self.matrix.levels
        totals = np.maximum(self.weights @ levels, 1e-300)[levels.indices]
        pulls = self.weights[:, None] / totals.reshape(len(self.weights), -1)
        # A row's levels overlap, as nested ones do wholly, so the strongest stands for them all.
        return 1 - pulls.max(axis=1)  # type: ignore[no-any-return]

    @cached_property
    def _solve(self) -> "Callable[[Floats], Floats]":
        penalties = np.full(self.matrix.levels.shape[1], _RIDGE)
        return self.matrix.solver(self.weights, np.append(np.zeros(self.matrix.n_dense), penalties))


def with_levels_as_column(sample: Sample, outcome: Outcome) -> Covariates:
    """The predictors for a rough linear fit, with one column for all the large categories."""
    predictors = outcome.predictors
    if not predictors.categories:
        return predictors
    effects = FixedEffects.of(sample, predictors, sample.survey * outcome.observed)
    name = ", ".join(str(each.column.name) for each in predictors.categories)
    return predictors.plain.with_columns([name], effects.levels(outcome.values))
