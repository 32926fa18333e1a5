"""Outcome models: least squares in each arm on all rows, after a flexible fit to a sample."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nnmatch.distributed.cluster import Parts
from nnmatch.distributed.moments import Moments
from nnmatch.distributed.placement import Placement
from nnmatch.distributed.profile import Profile
from nnmatch.distributed.records import ARM, COUNT, MEAN, TAG, VALUES, spans
from nnmatch.estimation.scores import leverage_factor
from nnmatch.learners.auto.model import OutcomeModel, learn_outcome
from nnmatch.learners.canonical import Arrangement, canonical_order
from nnmatch.learners.least_squares import Projection, polynomial, too_many_terms
from nnmatch.support.arrays import Bools, Floats, whitener
from nnmatch.support.runtime import SERIAL, Runtime


@dataclass(frozen=True, eq=False)
class Basis:
    """A polynomial in the standardized covariates."""

    columns: Bools
    mean: Floats
    spread: Floats
    degree: int

    @classmethod
    def of(cls, profile: Profile, model: str | None) -> "Basis":
        columns = (profile.spread[:-2] > 0) & (model is not None)
        scales = profile.mean[:-2][columns], profile.spread[:-2][columns]
        return cls(columns, *scales, 2 if model == "quadratic" else 1)

    @property
    def terms(self) -> int:
        return int(polynomial(self.mean[None], self.degree).shape[1])

    def standardized(self, table: Floats) -> Floats:
        values = table[VALUES][self.columns].T
        values -= self.mean
        values /= self.spread
        return values

    def at(self, table: Floats) -> Floats:
        return polynomial(self.standardized(table), self.degree)


@dataclass(frozen=True, eq=False)
class ArmFit:
    """An arm's regression, on the basis centred at the arm's means."""

    centre: Floats
    root: Floats  # root root' inverts the Gram matrix
    level: float
    slopes: Floats

    @classmethod
    def solve(cls, moments: Moments, terms: int) -> "ArmFit":
        """`moments` are of the basis and then the outcome. Only the first `terms` are used."""
        mean, products = moments.mean.astype(np.float64), moments.products.astype(np.float64)
        gram = products[:-1, :-1].copy()
        gram[terms:], gram[:, terms:], gram[0, 0], mean[0] = 0, 0, moments.count, 0
        root = whitener(gram)
        return cls(mean[:-1], root, float(mean[-1]), root @ (products[-1, :-1] @ root))


@dataclass(frozen=True, eq=False)
class Regression:
    basis: Basis
    arms: tuple[ArmFit, ...]
    is_fitted: bool  # False stands for no model: it predicts 0, and knows only each arm's level
    needed: tuple[int, ...]  # the arms whose fits the estimate depends on

    def predict(self, table: Floats, start: Floats) -> tuple[Floats, Floats]:
        """Both arms' means, given the flexible model's; and the mean residual of each record."""
        means = np.zeros((2, table.shape[1])) + start
        if self.is_fitted:
            means += np.array([arm.slopes for arm in self.arms]) @ self.basis.at(table).T
            means += [[arm.level - arm.centre @ arm.slopes] for arm in self.arms]
        return means, table[MEAN] - np.where(table[ARM] == 1, means[1], means[0])

    def restored(self, table: Floats) -> Floats:
        """The factor that gives each residual back the variance that the fit took from it."""
        factor = np.ones(table.shape[1])
        for number in self.needed * self.is_fitted:
            arm, rows = self.arms[number], spans(table)[number]
            basis = self.basis.at(table[:, rows])
            basis -= arm.centre
            projection = Projection(basis, factor[rows], arm.root)
            factor[rows] = leverage_factor(projection.leverage(SERIAL))
        return factor

    def shortfall(self, table: Floats, weights: Floats) -> Floats:
        """By arm: the totals of its basis under that arm's row of `weights`."""
        centres = np.array([arm.centre for arm in self.arms])
        return weights @ self.basis.at(table) - weights.sum(axis=1, keepdims=True) * centres  # type: ignore[no-any-return]

    def moved(self, table: Floats, shortfall: Floats) -> Floats:
        """The weight on each outcome that makes up the whole table's `shortfall`."""
        moved = np.zeros(table.shape[1])
        for number in self.needed * self.is_fitted:
            arm, rows = self.arms[number], spans(table)[number]
            slopes = arm.root @ (shortfall[number] @ arm.root)
            moved[rows] = self.basis.at(table[:, rows]) @ slopes - arm.centre @ slopes
        return moved


@dataclass(frozen=True, eq=False)
class Flexible:
    """The default model. At the rows that it was trained on, it gives its held-out means."""

    basis: Basis
    arrange: Arrangement
    model: OutcomeModel
    tags: Floats  # sorted
    held_out: Floats  # in the order of the tags

    @classmethod
    def learn(cls, basis: Basis, sample: Floats, runtime: Runtime) -> "Flexible":
        values, arm = basis.standardized(sample), sample[ARM].astype(np.int64)
        rows, arrange = canonical_order(values, arm, runtime, sample[MEAN])
        model = learn_outcome(
            arrange(values[rows]), arm[rows], sample[MEAN, rows], np.ones(len(rows)), runtime
        )
        by_tag = np.argsort(sample[TAG, rows])
        return cls(basis, arrange, model, sample[TAG, rows[by_tag]], model.held_out[:, by_tag])

    def describe(self, labels: list[str]) -> str:
        """Given those of the encoded covariates."""
        return self.model.describe(
            np.array(labels)[self.basis.columns][self.arrange.columns].tolist()
        )

    def predict(self, table: Floats) -> Floats:
        means, is_new = np.empty((2, table.shape[1])), table[TAG] == 0
        means[:, ~is_new] = self.held_out[:, self.tags.searchsorted(table[TAG, ~is_new])]
        if is_new.any():
            values = self.arrange(self.basis.standardized(table[:, is_new]))
            means[:, is_new] = self.model.predict(values)
        return means


def fit_regression(
    placement: Placement, starts: Parts, basis: Basis, model: str | None, needed: tuple[int, ...]
) -> Regression:
    """Regress what the flexible model's means, `starts`, leave unexplained."""
    moments = placement.cluster.reduce(partial(_moments, basis), placement.tables, starts)
    arms = []
    for number, arm in enumerate(moments):
        fit = ArmFit.solve(arm, basis.terms)
        if arm.count <= fit.root.shape[1]:
            if number in needed and model not in ("auto", None):
                raise too_many_terms(str(model), basis.terms, int(arm.count), number)
            fit = ArmFit.solve(arm, 1)
        arms.append(fit)
    return Regression(basis, tuple(arms), model is not None, needed)


def _moments(basis: Basis, table: Floats, start: Floats) -> Any:
    """An array of both arms' moments, so that cells merge by addition."""
    left = np.broadcast_to(table[MEAN] - start, (2, table.shape[1]))
    return np.array(
        [
            Moments.of(np.vstack([basis.at(table[:, rows]).T, own[rows]]), table[COUNT, rows])
            for rows, own in zip(spans(table), left, strict=True)
        ]
    )
