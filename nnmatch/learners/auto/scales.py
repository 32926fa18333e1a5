"""The scales on which a covariate can enter the default outcome model."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from nnmatch.learners.auto.curves import MOST_SHAPES, Curves
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime

_KNOTS = 49
_NEARLY_NORMAL = 0.96  # a column this correlated with its normal scores gains nothing from them


@dataclass(frozen=True)
class Scales:
    """Every covariate with its far outliers pulled in; then the normal scores of the skewed ones;
    then those with outliers, left whole. These last only ever enter as lines.
    """

    scores: dict[int, tuple[Floats, Floats]]  # by covariate: some values, and their scores
    whole: list[int]
    curves: list[Curves]  # by column

    @classmethod
    def learn(cls, values: Floats, runtime: Runtime) -> Scales:
        def examine(column: Floats) -> tuple[Curves, tuple[Floats, Floats] | None]:
            ordered = np.sort(column)
            return learn_curves(ordered), _normal_scores(ordered)

        found = runtime.map(examine, values.T, values.size / 4)
        curves = [curve for curve, _ in found]
        scores = {j: pair for j, (_, pair) in enumerate(found) if pair is not None}
        whole = [
            j
            for j, (curve, column) in enumerate(zip(curves, values.T, strict=True))
            if column.min() < curve.low or column.max() > curve.high
        ]
        curves += runtime.map(
            lambda j: learn_curves(np.interp(np.sort(values[:, j]), *scores[j])),
            scores,
            len(values) * len(scores) / 4,
        )
        curves += [Curves.learn(values[:, j], 1, clip=False) for j in whole]
        return cls(scores, whole, curves)

    @property
    def n_covariates(self) -> int:
        return len(self.curves) - len(self.scores) - len(self.whole)

    @property
    def sources(self) -> list[int]:
        """The covariate behind each column."""
        return [*range(self.n_covariates), *self.scores, *self.whole]

    def columns(self, values: Floats) -> list[Floats]:
        scored = [np.interp(values[:, j], *pair) for j, pair in self.scores.items()]
        return [*values.T, *scored, *(values[:, j] for j in self.whole)]


def learn_curves(column: Floats) -> Curves:
    """As many shapes as the rows can support."""
    return Curves.learn(column, int(np.clip(1.5 * len(column) ** 0.25, 4, MOST_SHAPES)), clip=True)


def _normal_scores(ordered: Floats) -> tuple[Floats, Floats] | None:
    """Some values and the standardized normal quantiles of their ranks, if those differ."""
    n, reach = len(ordered), -ndtri(0.5 / len(ordered))
    knots = ordered[(n * ndtr(np.linspace(-reach, reach, _KNOTS)) + 1e-6).astype(np.int64)]
    knots = knots[np.append(True, np.diff(knots) > 1e-9)]
    if len(knots) < 3:
        return None
    ranks = (ordered.searchsorted(knots - 1e-9) + ordered.searchsorted(knots + 1e-9)) / 2
    scores = ndtri(ranks / n)
    scored = np.interp(ordered, knots, scores)
    if np.corrcoef(ordered, scored)[0, 1] > _NEARLY_NORMAL:
        return None
    return knots, (scores - scored.mean()) / scored.std()
