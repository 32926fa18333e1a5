"""The chance of treatment, or of any other yes-or-no event, given the covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, logit, ndtr, ndtri

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.sample import Sample
from nnmatch.learners.canonical import canonical_order
from nnmatch.learners.folds import N_FOLDS, deal_folds, mean_over_equal_rows
from nnmatch.learners.index.logistic import logit_loss
from nnmatch.learners.index.model import IndexFit, fit_index
from nnmatch.learners.index.newton import Loss
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.errors import FitError
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import some

_LARGEST_LOGIT = 200.0  # so that no score is exactly 0


@dataclass(frozen=True, eq=False)
class Propensity:
    score: Floats
    complement: Floats  # 1 - score, with its own precision
    fit: IndexFit | None = None  # for the parametric models
    slope: Floats | None = None  # of the score in the index

    def tilt(self, estimand: str) -> Floats:
        """The density of the estimand's population, relative to everyone's and up to a factor."""
        if estimand == "ATO":
            return self.score * self.complement
        return {"ATT": self.score, "ATC": self.complement}.get(estimand, np.ones(1))

    def refuse_separation(self, matters: Bools, event: str, remedy: str) -> None:
        """Fail if the covariates determine the event for any of the rows that matter."""
        doubt = np.minimum(self.score, self.complement)
        stuck, cause = doubt == 0, "propensity_model gives them a probability of exactly 0 or 1"
        if (fit := self.fit) is not None:
            stuck, direction = doubt < 1e-4, fit.coefficients
            if stuck.any() and (moving := np.abs(fit.index_at(fit.next_step)) > 0.01).any():
                direction = fit.next_step
                stuck &= moving | stuck.all()
            elif not stuck.all():
                stuck[:] = False
            if not stuck.any():
                if np.abs(fit.imbalance).max() > 1e-7:
                    raise FitError(f"The model of {event} did not converge; use fewer covariates.")
                return
            cause = f"it is determined by {some(fit.names_along(direction))}"
        if count := (stuck & matters).sum() or stuck.all() * len(stuck):
            rows = "1 row" if count == 1 else f"{count:,} rows"
            raise FitError(f"Separation: {event} is certain for {rows}, as {cause}. {remedy}")


def fit_link(
    covariates: Covariates, event: Bools, weights: Floats, link: str, runtime: Runtime
) -> Propensity:
    """Unpenalised logit or probit."""
    label = event.astype(np.float64)
    share = min(max(weights @ label / weights.sum(), 1e-9), 1 - 1e-9)
    if link == "logit":
        fit = fit_index(covariates, logit_loss(label, weights), runtime, logit(share))
        odds = np.exp(_exact_index(fit, runtime).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
        complement = 1 / (1 + odds)
        score = odds * complement
        return Propensity(score, complement, fit, score * complement)
    fit = fit_index(covariates, _probit_loss(label, weights), runtime, ndtri(share))
    index = _exact_index(fit, runtime).clip(-20, 20)
    return Propensity(ndtr(index), ndtr(-index), fit, np.exp(_log_density(index)))


def propensity(sample: Sample, model: Any, runtime: Runtime) -> Propensity:
    """`model` is "logit", "probit" or a classifier. Designs on one sample share the fit."""
    if isinstance(model, str):
        arguments = sample.covariates, sample.treated, sample.survey, model, runtime
        return sample.shared(model, lambda: fit_link(*arguments))
    return sample.shared(id(model), lambda: _classified(sample, model, runtime))


def _probit_loss(label: Floats, weights: Floats) -> Loss:
    def loss(index: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        side, weight = 2 * label[rows] - 1, weights[rows]
        margin = side * index.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        log_chance = log_ndtr(margin)
        hazard = np.exp(_log_density(margin) - log_chance)
        return -weight * log_chance, -weight * side * hazard, weight * hazard * (margin + hazard)

    return loss


def _exact_index(fit: IndexFit, runtime: Runtime) -> Floats:
    """Column by column, which unlike BLAS gives equal rows equal scores to the last bit."""
    scaled, slopes = fit.covariates.standardized, fit.covariates.whitening @ fit.coefficients[1:]
    parts = runtime.over_rows(lambda rows: (scaled[rows] * slopes).sum(axis=1), *scaled.shape)
    return np.concatenate(parts) + fit.coefficients[0]  # type: ignore[no-any-return]


def _classified(sample: Sample, model: Any, runtime: Runtime) -> Propensity:
    from nnmatch.learners.user_model import out_of_fold  # scikit-learn is slow to import

    values, arm = sample.covariates.values, sample.treated.astype(np.int64)
    rows, _ = canonical_order(sample.covariates.standardized, arm, runtime, sample.survey)
    score = out_of_fold(
        model, values, arm, sample.given_survey, rows, deal_folds(rows, arm, N_FOLDS), runtime
    )
    score = mean_over_equal_rows(score, values)
    return Propensity(score, 1 - score)


def _log_density(index: Floats) -> Floats:
    return -0.5 * (index**2 + float(np.log(2 * np.pi)))
