"""A level for each value of the large categories, which the arms share but for one slope.

The levels are not shrunken: what shrinking leaves of a confounder is a bias in every level, and so
does not average out. The slope lets the effect differ in levels that treat more often. Without it
the estimate would lean towards the levels whose arms are equal in size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from nnmatch.inputs.covariates import Category, Covariates
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.level_matrix import LevelMatrix

_RIDGE = 1e-3  # of one row's weight; it settles what levels and columns could both explain
_SLOPE_RIDGE = 2.0  # likewise; it holds a slope at 0 if all levels treat about equally often


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """Least squares on the levels, the arms and the other columns, as a linear map of outcomes."""

    matrix: LevelMatrix
    weights: Floats
    log_odds: Floats  # shape (arms, categories, rows); within its arm, each is a last dense column

    @classmethod
    def of(
        cls,
        sample: Sample,
        predictors: Covariates,
        weights: Floats,
        more: Sequence[tuple[Ints, int]] = (),
    ) -> FixedEffects:
        """`more` are other groups' codes, and their numbers of levels."""
        members = sample.arms.members
        log_odds = np.array([[_log_odds(c, own) for c in predictors.categories] for own in members])
        within_arms = log_odds * members[:, None]
        dense = np.vstack([members, predictors.plain.standardized.T, *within_arms]).T
        groups = [(each.codes, len(each)) for each in predictors.categories]
        return cls(LevelMatrix.of(dense, [*groups, *more]), weights, log_odds)

    def __getstate__(self) -> dict[str, object]:
        return {"matrix": self.matrix, "weights": self.weights, "log_odds": self.log_odds}

    def levels(self, outcome: Floats) -> Floats:
        """Shape (arms, rows): each row's sum of its levels, if it were in that arm."""
        centred = outcome - np.average(outcome, weights=self.weights)
        unit = np.abs(centred[self.weights > 0]).max() or 1.0
        coefficients = self._solve(self.matrix.sums(self.weights * centred / unit))
        # Rounded, so that levels with equal effects stay equal whatever the order of the rows.
        coefficients = coefficients.round(9)
        sloped = (coefficients[self._slopes][:, :, None] * self.log_odds).sum(axis=1)
        return unit * (self.matrix.level_part(coefficients) + sloped)

    def moved(self, shortfall: Floats, arm: int) -> Floats:
        """The weights on the outcomes that equal the weights `shortfall` on an arm's `levels`."""
        sums = np.append(np.zeros(self.matrix.n_dense), shortfall @ self.matrix.levels)
        sums[self._slopes[arm]] = self.log_odds[arm] @ shortfall
        return self.weights * self.matrix.times(self._solve(sums))

    def restored(self, residuals: Floats) -> Floats:
        """Enlarged for each row's pull on its own levels."""
        return residuals / np.sqrt(np.where(self._free > _RIDGE, self._free, 1))

    @property
    def share_left(self) -> float:
        """Of a term that is not among the columns, once the levels have taken their part."""
        return max(float(np.average(self._free, weights=self.weights)), 0.5)

    @property
    def _slopes(self) -> Ints:
        """Shape (arms, categories): their positions among the coefficients."""
        n_arms, n_categories, _ = self.log_odds.shape
        end = self.matrix.n_dense
        return np.arange(end - n_arms * n_categories, end).reshape(n_arms, n_categories)

    @cached_property
    def _free(self) -> Floats:
        levels = self.matrix.levels
        totals = np.maximum(self.weights @ levels, 1e-300)[levels.indices]
        pulls = self.weights[:, None] / totals.reshape(len(self.weights), -1)
        # A row's levels overlap, as nested ones do wholly, so the strongest stands for them all.
        return 1 - pulls.max(axis=1)  # type: ignore[no-any-return]

    @cached_property
    def _solve(self) -> Callable[[Floats], Floats]:
        penalties = np.full(self.matrix.levels.shape[1], _RIDGE)
        penalties = np.append(np.zeros(self.matrix.n_dense), penalties)
        penalties[self._slopes] = _SLOPE_RIDGE
        return self.matrix.solver(self.weights, penalties)


def _log_odds(category: Category, in_arm: Bools) -> Floats:
    """Per row: how far its level's log odds of the arm exceed all rows', net of chance."""
    sizes, overall = category.sums(), in_arm.mean()
    surplus, noise = category.sums(in_arm) - overall * sizes, overall * (1 - overall)
    pairs = sizes @ (sizes - 1)
    between = (surplus @ surplus - noise * len(in_arm)) / max(float(pairs), 1)
    between = np.clip(between, 0, 0.99 * noise)
    shrunken = overall + surplus * between / (sizes * between + noise - between)
    return (logit(shrunken) - logit(overall))[category.codes]  # type: ignore[no-any-return]


def with_levels_as_column(sample: Sample, outcome: Outcome) -> Covariates:
    """The predictors for a rough linear fit, with one column for all the large categories."""
    predictors = outcome.predictors
    if not predictors.categories:
        return predictors
    effects = FixedEffects.of(sample, predictors, sample.survey * outcome.observed)
    name = ", ".join(str(each.column.name) for each in predictors.categories)
    return predictors.plain.with_columns([name], effects.levels(outcome.values).mean(axis=0))
