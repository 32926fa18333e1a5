"""The additive start of a regression: a line in every column, and bends that many share."""

import numpy as np

from nnmatch.learners.auto.scales import Scales
from nnmatch.learners.auto.term_search import Regression
from nnmatch.learners.auto.terms import Factor, Term, lines, rounded
from nnmatch.support.arrays import Floats

_SHARED_SHAPES = 7
_ONE_COLUMN = 12.0  # the most evidence that one column can give; clear bends are searched for


def add_lines(regression: Regression, scales: Scales, intercepts: list[Term]) -> list[int]:
    """Returns a column for each covariate, on the scale that fits better, the strongest first."""
    p, ridge, features = scales.n_covariates, regression.ridge, regression.features
    skewed, scored = list(scales.scores), range(p, p + len(scales.scores))
    others = [j for j in range(p) if j not in scales.scores]
    whole = range(scored.stop, len(scales.curves))
    regression.add([intercepts, lines(others), lines(skewed), lines(scored), lines(whole)], 6)
    working = np.arange(p)
    if ridge.prior[3] > ridge.prior[2]:
        working[skewed] = scored

    covariates = np.array([*others, *skewed, *skewed, *scales.whole], np.int64)
    slopes = np.bincount(covariates, ridge.coefficients[len(intercepts) :], p)
    residuals = ridge.residuals * ridge.root_weights / features.n_rows

    def curvature(j: int) -> float:
        return float(np.sum((features.curves[j](features.columns[j], 3)[1:] @ residuals) ** 2))

    curving = ridge.runtime.map(curvature, working.tolist(), features.n_rows * p)
    strength: Floats = np.add(slopes**2, curving)
    return working[np.argsort(-rounded(strength + 1e-12), kind="stable")].tolist()  # type: ignore[no-any-return]


def add_bends(regression: Regression, columns: list[int], n_leading: int) -> None:
    """Give all columns each shape that they show together, though none alone need show it.

    The leading columns get their first bend in any case.
    """
    ridge, features = regression.ridge, regression.features
    residuals = ridge.residuals * ridge.root_weights

    def evidence(j: int) -> Floats:
        parts = features.curves[j](features.columns[j], _SHARED_SHAPES) * residuals
        squares = parts.sum(axis=1) ** 2 / (np.vecdot(parts, parts) + 1e-12)
        return np.minimum(squares / ridge.design_effect, _ONE_COLUMN)  # type: ignore[no-any-return]

    curved = [j for j in columns if len(features.curves[j]) > 1]
    found = ridge.runtime.map(evidence, curved, features.n_rows * len(curved))
    groups: list[list[Term]] = []
    for k in range(1, _SHARED_SHAPES):
        squares = {j: each[k] for j, each in zip(curved, found, strict=True) if k < len(each)}
        if sum(squares.values()) > len(squares) + 2 * np.sqrt(2 * len(squares)):  # chi-squared
            groups.append([(Factor(j, k, k),) for j in squares])
        elif k == 1:
            groups.append([(Factor(j, 1, 1),) for j in columns[:n_leading] if j in squares])
    regression.add(groups, 3)
