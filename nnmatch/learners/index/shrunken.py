"""A ridge logit, which stays finite under separation and small where there is no signal.

Each large category has a penalty of its own, so that its levels are random effects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit

from nnmatch.inputs.covariates import Category
from nnmatch.learners.gram import covariance
from nnmatch.learners.index.logistic import logit_loss
from nnmatch.learners.index.newton import Iterate, descend, iterates
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime
lazy from nnmatch.support.level_matrix import LevelMatrix

_PENALTIES = 2.0 ** np.arange(-3, 14, 0.25)
_CLOSE = 1e-3  # a step that gains half this in log likelihood is the last that is needed


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """One category's part of the log odds."""

    category: Category
    effects: Floats  # per level
    penalty: float
    label: Floats
    weights: Floats
    chances: Floats

    @cached_property
    def _curvature(self) -> Floats:
        return self.weights * self.chances * (1 - self.chances)

    @cached_property
    def _information(self) -> Floats:
        return self.category.sums(self._curvature) + self.penalty

    def matchable(self) -> Floats:
        """Per level. One that lacks an arm is placed as if one of its rows were in that arm.

        Beyond that it has no partners, and the last few donors would take all of its matches.
        """
        sums, weights = self.category.sums, self.weights
        sizes, totals, ones = sums(weights > 0), sums(weights), sums(weights * self.label)
        one_row = totals / np.maximum(sizes, 1)
        moved = np.clip(ones, one_row, totals - one_row) - ones
        # Balance wants the arms' own odds, so the shrinking is undone, but at most by half.
        stretch = 1 / np.maximum(1 - self.penalty / self._information, 0.5)
        return np.where(sizes > 1, stretch * (self.effects + moved / self._information), 0)

    def left_out(self) -> Floats:
        """Per row: its level's effect, as the other rows show it."""
        codes, pull = self.category.codes, self.weights * (self.label - self.chances)
        return self.effects[codes] - pull / (self._information[codes] - self._curvature)


def shrunken_logit(
    basis: Floats,
    scales: Floats,
    categories: Sequence[Category],
    label: Floats,
    weights: Floats,
    runtime: Runtime,
) -> tuple[Floats, list[LevelEffects]]:
    """The slopes and the levels' effects. Penalties are chosen by marginal likelihood.

    `basis` starts with an intercept. The other slopes share a penalty, in units of `scales`.
    """
    weights = weights * weights.sum() / (weights @ weights)  # to the size that they are worth
    share = weights @ label / weights.sum()
    information = covariance(basis, weights, runtime) * weights.sum() * share * (1 - share)
    values, vectors = np.linalg.eigh(information * np.outer(scales, scales))
    score = ((weights * (label - share)) @ basis)[1:] * scales
    penalty = max(_likeliest_penalty(score @ vectors, values.clip(0)), 1.0)
    penalties, start = np.append(0, penalty / scales**2), np.append(logit(share), 0 * scales)
    loss = logit_loss(label, weights)
    coefficients = _settled(descend(basis, loss, start, runtime, penalty=penalties))
    if not categories:
        return coefficients[1:], []
    return _with_levels(basis, categories, label, weights, coefficients, penalties)


def _with_levels(
    basis: Floats,
    categories: Sequence[Category],
    label: Floats,
    weights: Floats,
    start: Floats,
    penalties: Floats,
) -> tuple[Floats, list[LevelEffects]]:
    matrix = LevelMatrix.of(basis, [(each.codes, len(each)) for each in categories])
    loss, sizes = logit_loss(label, weights), [len(each) for each in categories]
    _, slope, curvature = loss(basis @ start, slice(None))
    own = [_likeliest_penalty(each.sums(slope), each.sums(curvature)) for each in categories]
    penalties = np.append(penalties, np.repeat(own, sizes))

    def at(coefficients: Floats) -> Iterate:
        value, slope, curvature = loss(matrix.times(coefficients), slice(None))
        gradient = matrix.sums(slope) + penalties * coefficients
        step = -matrix.solver(curvature, penalties)(gradient)
        total = value.sum() + penalties @ coefficients**2 / 2
        return Iterate(coefficients, float(total), gradient, np.empty(0), step)

    # A step's length is over all levels, so it may be far longer than one for a few slopes.
    steps = iterates(at, np.append(start, np.zeros(sum(sizes))), len(label), np.sqrt(sum(sizes)))
    coefficients = _settled(steps)
    chances = expit(matrix.times(coefficients))
    effects = np.split(coefficients[len(start) :], np.cumsum(sizes)[:-1])
    parts = zip(categories, effects, own, strict=True)
    return coefficients[1 : len(start)], [LevelEffects(*p, label, weights, chances) for p in parts]


def _settled(steps: Iterator[Iterate]) -> Any:
    for fit in steps:
        if -fit.gradient @ fit.step < _CLOSE:
            return fit.coefficients + fit.step
    return fit.coefficients


def _likeliest_penalty(score: Floats, information: Floats) -> float:
    """For independent coefficients, with their likelihood taken as normal about 0."""
    deviances = [
        np.sum(np.log1p(information / penalty) - score**2 / (information + penalty))
        for penalty in _PENALTIES
    ]
    return float(_PENALTIES[np.argmin(deviances)])
