"""The chance of treatment, or of any other yes-or-no event, given the covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, logit, ndtr, ndtri

from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.sample import Sample
from nnmatch.learners.index.logistic import logit_loss
from nnmatch.learners.index.model import IndexFit, fit_index
from nnmatch.learners.index.multinomial import chances_at, fit_multinomial
from nnmatch.learners.index.newton import Loss
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.blocks import per_row, stacked, stored, total, weighted_mean
from nnmatch.support.errors import FitError
from nnmatch.support.notes import Notes
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import some
lazy from nnmatch.learners.user_propensity import classify

_LARGEST_LOGIT = 200.0  # so that no score is exactly 0


@dataclass(frozen=True, eq=False)
class Propensity:
    chances: Floats  # shape (arms, rows); each with its own precision
    fit: IndexFit | None = None  # for the parametric models
    slope: Floats | None = None  # of the score in the index, with two arms
    notes: Notes = ()

    @property
    def score(self) -> Floats:
        """With two arms, the chance of treatment."""
        return self.chances[1]  # type: ignore[no-any-return]

    @property
    def complement(self) -> Floats:
        return self.chances[0]  # type: ignore[no-any-return]

    def log_slopes(self, arm: int) -> Floats:
        """The slope of the logarithm of an arm's chance in the index, or in each index."""
        if self.slope is not None:
            return (self.slope if arm else -self.slope) / self.chances[arm]  # type: ignore[no-any-return]
        return per_row(_multinomial_log_slopes, self.chances, arm)

    def tilt(self, estimand: Estimand) -> Floats:
        """The density of the estimand's population, relative to everyone's and up to a factor."""
        if estimand.is_overlap:
            return per_row(_overlap_tilt, self.chances)
        return np.ones(1) if estimand.population is None else self.chances[estimand.population]

    def separation(self, event: str) -> tuple[Bools, str]:
        """The rows for which the covariates determine the event, and how they do."""
        least = per_row(np.min, self.chances, 0)
        if (fit := self.fit) is None:
            return least == 0, "their propensity is a probability of exactly 0 or 1"
        certain, direction = least < 1e-4, fit.coefficients
        if n_certain := total(certain):
            # Under separation the coefficients never settle, and those rows' indices keep moving.
            moving = per_row(_is_moving, fit.index_at(fit.next_step))
            if total(moving):
                direction = fit.next_step
            if n_certain < fit.covariates.n_rows:
                certain = certain & moving
        if n_certain and total(certain):
            return certain, f"it is determined by {some(fit.names_along(direction))}"
        if np.abs(fit.imbalance).max() > 1e-7:
            raise FitError(f"The model of {event} did not converge; use fewer covariates.")
        return certain, ""

    def refuse_separation(self, matters: Bools, event: str, remedy: str) -> None:
        """Fail if the covariates determine the event for all rows, or for any that matter."""
        certain, cause = self.separation(event)
        n_uncertain, n_certain, n_matter = (
            int(total(rows)) for rows in (~certain, certain, certain & matters)
        )
        if n_matter or not n_uncertain:
            count = n_matter or n_certain
            rows = "1 row" if count == 1 else f"{count:,} rows"
            raise FitError(f"Separation: {event} is certain for {rows}, as {cause}. {remedy}")


def fit_link(
    covariates: Covariates, event: Bools, weights: Floats, link: str, runtime: Runtime
) -> Propensity:
    """Unpenalised logit or probit."""
    label = np.float64(1) * event
    share = min(max(weighted_mean(weights, label), 1e-9), 1 - 1e-9)
    loss, start, model_at = (
        (logit_loss, logit, _logit) if link == "logit" else (_probit_loss, ndtri, _probit)
    )
    fit = fit_index(covariates, per_row(loss, label, weights), runtime, start(share))
    found = stored(per_row(model_at, _exact_index(covariates, fit.coefficients, runtime)))
    return Propensity(found[:2], fit, found[2])


def fit_propensity(sample: Sample, model: Any) -> Propensity:
    """`model` is "logit", "probit" or a classifier."""
    arms, covariates, runtime = sample.arms, sample.covariates, sample.runtime
    if not isinstance(model, str):
        chances, notes = classify(sample, model)
        return Propensity(chances, notes=notes)
    if len(arms) == 2:
        return fit_link(covariates, arms.members[1], sample.survey, model, runtime)
    fit = fit_multinomial(covariates, arms.members, sample.survey)
    indices = [_exact_index(covariates, each, runtime) for each in fit.coefficients]
    bounded = per_row(np.clip, stacked(indices), -_LARGEST_LOGIT, _LARGEST_LOGIT)
    return Propensity(stored(per_row(chances_at, bounded)), fit)


def _logit(index: Floats) -> Floats:
    """The chances of no event and of the event, and the slope of the second in the index."""
    odds = np.exp(index.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
    complement = 1 / (1 + odds)
    score = odds * complement
    return np.array([complement, score, score * complement])


def _probit(index: Floats) -> Floats:
    index = index.clip(-20, 20)
    return np.array([ndtr(-index), ndtr(index), np.exp(_log_density(index))])


def _multinomial_log_slopes(chances: Floats, arm: int) -> Floats:
    return (np.arange(1, len(chances)) == arm)[:, None] - chances[1:]  # type: ignore[no-any-return]


def _overlap_tilt(chances: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return 1 / (1 / chances).sum(axis=0)


def _is_moving(steps: Floats) -> Bools:
    return np.atleast_2d(np.abs(steps) > 0.01).any(axis=0)


def _probit_loss(label: Floats, weights: Floats) -> Loss:
    def loss(index: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        side, weight = 2 * label[rows] - 1, weights[rows]
        margin = side * index.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        log_chance = log_ndtr(margin)
        hazard = np.exp(_log_density(margin) - log_chance)
        return -weight * log_chance, -weight * side * hazard, weight * hazard * (margin + hazard)

    return loss


def _exact_index(covariates: Covariates, coefficients: Floats, runtime: Runtime) -> Floats:
    """Column by column, which unlike BLAS gives equal rows equal scores to the last bit."""
    slopes = np.append(coefficients[0], covariates.whitening @ coefficients[1:])
    return per_row(_exactly_times, covariates.basis, slopes, runtime)


def _exactly_times(basis: Floats, slopes: Floats, runtime: Runtime) -> Floats:
    if not isinstance(basis, np.ndarray):
        return basis.exactly_times(slopes)
    scaled = basis[:, 1:]
    parts = runtime.over_rows(lambda rows: (scaled[rows] * slopes[1:]).sum(axis=1), *scaled.shape)
    return np.concatenate(parts) + slopes[0]  # type: ignore[no-any-return]


def _log_density(index: Floats) -> Floats:
    return -0.5 * (index**2 + float(np.log(2 * np.pi)))
