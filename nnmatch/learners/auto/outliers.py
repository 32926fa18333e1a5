"""Keeping a few extreme rows from deciding the default outcome model, or the effect."""

import numpy as np

from nnmatch.support.arrays import Floats, Ints

_INFLATIONS = 2.0 ** np.arange(8)


def beyond_the_tails(residuals: Floats) -> Floats:
    """The part of each residual beyond both 5 robust standard deviations and the largest 2%."""
    typical, large = np.quantile(np.abs(residuals), [0.5, 0.98])
    limit = max(5 * typical / 0.6745, large)
    excess: Floats = residuals - residuals.clip(-limit, limit)
    return excess


def own_misfit(residuals: Floats, pull: Floats, leverage: Floats, arm: Ints) -> Floats:
    """The part of each residual that is the model's failure at that row, and so in both arms.

    Were the model right, a left-out residual would have a variance of 1 + h / (1 - h), at
    leverage h. It is most often wrong at unusual rows, so the second term gets the factor that
    the residuals show. The share depends on the row's covariates alone: pulling in large
    residuals would bias the mean of a skewed outcome.
    """
    odds, squares = leverage / (1 - leverage), (residuals + pull) ** 2

    def deviance(variances: Floats) -> float:
        return float(np.log(np.mean(squares / variances)) + np.log(variances).mean())

    variances = min((1 + inflation * odds for inflation in _INFLATIONS), key=deviance)
    misfit = np.zeros(len(arm))
    # Every row of a small arm has a high leverage, and an arm's mean residual is no row's own.
    for own in (arm == side for side in np.unique(arm)):
        kept = np.minimum(np.median(variances[own]) / variances[own] * (1 + odds[own]), 1)
        misfit[own] = (1 - kept) * (residuals[own] - np.average(residuals[own], weights=kept))
    return misfit
