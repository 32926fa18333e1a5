"""The directions, among the covariates, along which the arms differ.

Matching on the propensity balances every covariate on average (Rosenbaum and Rubin 1983). A logit
finds the direction in which the arms' means differ. Confounding through a bend or a product leaves
the means alike, but shows as a direction in which the arms' spreads differ.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import logit

from nnmatch.inputs.sample import Sample
from nnmatch.learners.gram import gram_matrix
from nnmatch.learners.index.logistic import logit_loss
from nnmatch.learners.index.newton import descend
from nnmatch.learners.strata import stratum_means
from nnmatch.support.arrays import COLLINEAR, Floats, take_rows
from nnmatch.support.runtime import Runtime

_PENALTIES = 2.0 ** np.arange(0, 14, 0.25)
_CLOSE = 1e-3  # a step that gains half this in log likelihood is the last that is needed
_DISTINCT = 1e-4  # eigenvalues nearer than this share of the largest have no direction of their own
_GRID = 2.0**-20


@dataclass(frozen=True)
class Directions:
    """Each is a column of slopes on the sample's `standardized` covariates."""

    basis: Floats  # an intercept and those covariates, centred within exact strata
    scales: Floats  # per covariate: 1, except that a category's levels share a variance of 1
    by_arm: Floats  # shape (arms, rows): the survey weights of each arm's rows
    runtime: Runtime

    @classmethod
    def of(cls, sample: Sample, scales: Floats) -> "Directions":
        basis = sample.covariates.regressors
        if sample.strata.count > 1:
            basis = basis.copy(order="F")
            basis[:, 1:] -= stratum_means(basis.T[1:], sample.strata, sample.survey).T
        return cls(basis, scales, sample.arms.members * sample.survey, sample.runtime)

    def logits(self) -> Floats:
        """The log odds of treatment. With several arms, each one's against the mean of all."""
        n_arms = len(self.by_arm)
        slopes = np.zeros((n_arms, len(self.scales)))
        for first, second in combinations(range(n_arms), 2):
            between = self._logit(first, second)
            slopes[second] += between
            slopes[first] -= between
        return _rounded((slopes[1:] if n_arms == 2 else slopes * np.sqrt(2) / n_arms).T)

    def spreads(self, count: int) -> Floats:
        """Up to `count` directions of variance 1 in which the arms' covariances differ most."""
        columns, totals = self.basis.T[1:], self.by_arm.sum(axis=1)
        # A rare code's or a long tail's variance differs between the arms by chance alone.
        fourth_moments = np.array([np.vecdot(each**2, each**2) for each in columns]) / totals.sum()
        scales = self.scales / np.maximum(fourth_moments, 1) ** 0.25
        covariances = np.array([self._covariance(self.basis, each) for each in self.by_arm])
        pooled = np.average(covariances, axis=0, weights=totals)
        gaps = (covariances - pooled) * np.outer(scales, scales)
        values, vectors = np.linalg.eigh(np.average(gaps @ gaps, axis=0, weights=totals))
        is_apart = np.diff(values, prepend=0) > _DISTINCT * values[-1] + COLLINEAR
        is_clear = is_apart & np.append(is_apart[1:], True)
        slopes = vectors[:, -count:][:, is_clear[-count:]] * scales[:, None]
        return _rounded(slopes / np.sqrt(np.vecdot(slopes, pooled @ slopes, axis=0)))

    def _logit(self, first: int, second: int) -> Floats:
        """A ridge logit, which stays finite under separation and small where there is no signal."""
        basis, weights = self.basis, self.by_arm[first] + self.by_arm[second]
        label = 1.0 * (self.by_arm[second] > 0)
        if len(self.by_arm) > 2:
            rows = weights > 0
            basis, weights, label = take_rows(basis, rows), weights[rows], label[rows]
        weights = weights * weights.sum() / (weights @ weights)  # to the size that they are worth
        share = weights @ label / weights.sum()
        information = self._covariance(basis, weights) * weights.sum() * share * (1 - share)
        score = ((weights * (label - share)) @ basis)[1:]
        penalty = _likeliest_penalty(
            score * self.scales, information * np.outer(self.scales, self.scales)
        )
        start = np.append(logit(share), np.zeros(len(score)))
        penalties = np.append(0, penalty / self.scales**2)
        loss = logit_loss(label, weights)
        for fit in descend(basis, loss, start, self.runtime, penalty=penalties):
            if -fit.gradient @ fit.step < _CLOSE:
                break
        return (fit.coefficients + fit.step)[1:]

    def _covariance(self, basis: Floats, weights: Floats) -> Floats:
        moments = gram_matrix(basis, weights, self.runtime) / weights.sum()
        return moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])


def _likeliest_penalty(score: Floats, information: Floats) -> float:
    """By marginal likelihood, with the logit's likelihood taken as normal about slopes of 0."""
    values, vectors = np.linalg.eigh(information)
    values, penalties = values.clip(0), _PENALTIES[:, None]
    deviances = np.log1p(values / penalties) - (score @ vectors) ** 2 / (values + penalties)
    return float(_PENALTIES[deviances.sum(axis=1).argmin()])


def _rounded(slopes: Floats) -> Floats:
    """So that the order of a sum cannot move a slope, and with it a tie between matches."""
    return np.rint(slopes / _GRID) * _GRID
