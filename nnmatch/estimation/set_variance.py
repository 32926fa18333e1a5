"""The covariance of the arms' means after matching in sets.

A set's weighted residuals are summed, so that whatever its members share cancels from the effect.
The sum is then dealt out to the set's target units, because it is they who were sampled: a large
set is many independent units with a common effect, and not one cluster. Dealing also shrinks the
sum's noise, which is put back. For pairs this is the variance of the pairs' differences.
"""

import numpy as np

from nnmatch.designs.sets import Sets
from nnmatch.estimation.covariance import Covariance, VarianceWeights, outer_products
from nnmatch.estimation.scores import Scores
from nnmatch.inputs.arms import Estimand
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import SERIAL

_FEWEST_UNITS = 30  # effective, in an arm, for the gain from a fitted score to be estimated


def set_covariance(sets: Sets, scores: Scores, residuals: Floats) -> Covariance:
    arms, target, implied = sets.arms, scores.target, scores.implied
    levels = arms.sums(scores.weights * residuals) / arms.sums(scores.weights)
    residuals = residuals - levels[arms.codes]
    modelled = scores.modelled - scores.modelled.sum(axis=1, keepdims=True) * target

    own = implied * residuals
    totals, share = sets.sums_by_arm(own), target * sets.at_rows(1 / sets.sums(target))
    terms = modelled + share * np.array([sets.at_rows(total) for total in totals])
    terms += arms.members * own * (sets.codes < 0)  # the model can lend weight to rows in no set

    # Noise shows in the spread within an arm. Where an arm has one unit, the sum stands in for it.
    lost, has_spread = 1 - sets.sums(share**2), sets.sizes.min(axis=0) > 1
    means = arms.own([sets.at_rows(mean) for mean in sets.sums_by_arm(sets.shares * residuals)])
    spread = sets.sums_by_arm((implied * (residuals - means)) ** 2)
    spread *= sets.sizes / np.maximum(sets.sizes - 1, 1)
    matrix = outer_products(terms) + np.diag(spread @ (lost * has_spread))
    matrix += (totals * (lost * ~has_spread)) @ totals.T

    # For the degrees of freedom, a set counts once unless its spread is known.
    is_alone = (sets.codes < 0) | has_spread[sets.codes]
    by_set = sets.sums_by_arm(implied**2)[:, ~has_spread]
    weights = np.hstack([by_set, (arms.members * implied**2)[:, is_alone]])
    n_units = np.count_nonzero(target)
    matrix *= n_units / (n_units - 1) if n_units > 1 else np.nan
    method = f"within {sets.count:,} {'matched pairs' if sets.are_pairs else 'matched sets'}"
    return Covariance(matrix, method, VarianceWeights.of_terms(weights))


def with_fitted_score(
    covariance: Covariance, sets: Sets, scores: Scores, estimand: Estimand
) -> Covariance:
    """Sets on a fitted score also balance the covariates' chance differences, as its weights would.

    The means move with the fit through the part of the outcome that the score does not predict.
    """
    if sets.fitted_score is None:
        return covariance
    model, order = sets.fitted_score.model, sets.fitted_score.order
    assert model.fit is not None
    members, outcome = sets.arms.members[:, order], scores.residuals[order]
    weights, target = members * scores.weights[order], scores.target[order]
    sizes = 1 / (weights**2).sum(axis=1)
    if sizes.min() < _FEWEST_UNITS:
        return covariance

    ranks = np.searchsorted(np.sort(model.score), model.score) / len(outcome)
    basis = np.asfortranarray(np.vander(2 * ranks - 1, 4, increasing=True))
    of_tilt = 0.0 if estimand.population is None else model.log_slopes(estimand.population)
    by_fit, if_known = np.empty((2, *weights.shape))
    for arm, own in enumerate(weights):
        predicted = Projection.onto(basis, own, SERIAL).predict(outcome)
        unexplained = own * (outcome - predicted)
        by_fit[arm] = model.fit.influence(unexplained * (of_tilt - model.log_slopes(arm)))
        if_known[arm] = unexplained + target * (predicted - target @ predicted)
    matrix = covariance.matrix + outer_products(if_known + by_fit) - outer_products(if_known)
    return covariance.allowing_for_score(matrix)
