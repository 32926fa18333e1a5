"""The directions, among the covariates, along which the arms differ.

Matching on the propensity balances every covariate on average (Rosenbaum and Rubin 1983). A logit
finds the direction in which the arms' means differ. Confounding through a bend or a product leaves
the means alike, but shows as a direction in which the arms' spreads differ.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from nnmatch.inputs.covariates import Category
from nnmatch.inputs.sample import Sample
from nnmatch.learners.gram import covariance
from nnmatch.learners.index.shrunken import shrunken_logit
from nnmatch.learners.strata import stratum_means
from nnmatch.support.arrays import COLLINEAR, Floats, take_rows
from nnmatch.support.runtime import Runtime

_DISTINCT = 1e-4  # eigenvalues nearer than this share of the largest have no direction of their own
_GRID = 2.0**-20


@dataclass(frozen=True)
class Directions:
    """Each is a column of slopes on the sample's plain, standardized covariates."""

    basis: Floats  # an intercept and those covariates, centred within exact strata
    scales: Floats  # per covariate: 1, except that a category's levels share a variance of 1
    by_arm: Floats  # shape (arms, rows): the survey weights of each arm's rows
    categories: tuple[Category, ...]
    runtime: Runtime

    @classmethod
    def of(cls, sample: Sample, scales: Floats) -> Directions:
        basis = sample.covariates.plain.regressors
        if sample.strata.count > 1:
            basis = basis.copy(order="F")
            basis[:, 1:] -= stratum_means(basis.T[1:], sample.strata, sample.survey).T
        by_arm = sample.arms.members * sample.survey
        return cls(basis, scales, by_arm, sample.covariates.categories, sample.runtime)

    def logits(self) -> tuple[Floats, Floats]:
        """The log odds of treatment. With several arms, each one's against the mean of all.

        Gives their slopes, and the large categories' part of them, of shape (logits, rows).
        """
        n_arms, sizes = len(self.by_arm), [len(self.scales), *map(len, self.categories)]
        by_arm = np.zeros((n_arms, sum(sizes)))
        for first, second in combinations(range(n_arms), 2):
            between = self._logit(first, second)
            by_arm[second] += between
            by_arm[first] -= between
        logits = _rounded(by_arm[1:] if n_arms == 2 else by_arm * np.sqrt(2) / n_arms)
        slopes, *effects = np.split(logits, np.cumsum(sizes)[:-1], axis=1)
        of_levels = np.zeros((len(logits), len(self.basis)))
        for category, effect in zip(self.categories, effects, strict=True):
            of_levels += effect[:, category.codes]
        return slopes.T, of_levels

    def spreads(self, count: int) -> Floats:
        """Up to `count` directions of variance 1 in which the arms' covariances differ most."""
        columns, totals = self.basis.T[1:], self.by_arm.sum(axis=1)
        # A rare code's or a long tail's variance differs between the arms by chance alone.
        fourth_moments = np.array([np.vecdot(each**2, each**2) for each in columns]) / totals.sum()
        scales = self.scales / np.maximum(fourth_moments, 1) ** 0.25
        covariances = np.array([covariance(self.basis, each, self.runtime) for each in self.by_arm])
        pooled = np.average(covariances, axis=0, weights=totals)
        gaps = (covariances - pooled) * np.outer(scales, scales)
        values, vectors = np.linalg.eigh(np.average(gaps @ gaps, axis=0, weights=totals))
        is_apart = np.diff(values, prepend=0) > _DISTINCT * values[-1] + COLLINEAR
        is_clear = is_apart & np.append(is_apart[1:], True)
        slopes = vectors[:, -count:][:, is_clear[-count:]] * scales[:, None]
        return _rounded(slopes / np.sqrt((slopes * (pooled @ slopes)).sum(axis=0)))

    def _logit(self, first: int, second: int) -> Floats:
        """The slopes, and then each large category's effects."""
        basis, weights = self.basis, self.by_arm[first] + self.by_arm[second]
        label, categories = 1.0 * (self.by_arm[second] > 0), self.categories
        if len(self.by_arm) > 2:
            rows = weights > 0
            basis, weights, label = take_rows(basis, rows), weights[rows], label[rows]
            categories = tuple(replace(each, codes=each.codes[rows]) for each in categories)
        slopes, parts = shrunken_logit(basis, self.scales, categories, label, weights, self.runtime)
        return np.concatenate([slopes, *(part.matchable() for part in parts)])


def _rounded(slopes: Floats) -> Floats:
    """So that the order of a sum cannot move a slope, and with it a tie between matches."""
    return np.rint(slopes / _GRID) * _GRID
