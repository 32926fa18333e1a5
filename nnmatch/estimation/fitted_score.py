"""How fitting the propensity changes the variance of matching on it (Abadie and Imbens 2016)."""

from dataclasses import replace

import numpy as np

from nnmatch.designs.matches import Matches
from nnmatch.estimation.scores import Scores
from nnmatch.inputs.sample import Sample
from nnmatch.learners.index.propensity import Propensity
from nnmatch.neighbors.metric import Metric
from nnmatch.support.arrays import Floats


def fitted_score_adjustment(
    sample: Sample,
    matches: Matches,
    model: Propensity,
    scores: Scores,
    outcome: Floats,
    neighbors: int,
    sample_effect: bool,
) -> Floats:
    """The matrix to add to the covariance of the two means.

    Covariances given the score come from sets of `neighbors` units, as in Stata's psmatch.
    """
    assert model.fit is not None and model.slope is not None
    in_arm, inverse = sample.arms.members, model.fit.inverse_information
    basis = model.fit.index_at(np.eye(len(inverse)))
    p, centred = len(basis), outcome - scores.means[sample.arms.codes]
    scale = sample.survey * model.slope / (sample.survey @ (scores.target > 0))
    # The chance of being in the target population, and the sign of its slope in the score.
    tilt = (0 in matches.sides) - (1 in matches.sides)
    in_target = model.score * (0 in matches.sides) + model.complement * (1 in matches.sides)

    stacked = np.vstack([centred, basis, basis * centred])
    unweighted, everyone = replace(sample, has_survey_weights=False), np.ones(len(sample), bool)
    across = Matches.find(unweighted, matches.points, (0, 1), everyone, neighbors)
    from_other, gain = across.means_of_matches(stacked).sum(axis=1), np.empty((2, p))
    for arm, chance in enumerate((-model.complement, model.score)):
        members, means, size = in_arm[arm], from_other.copy(), np.empty(len(sample))
        means[:, members], size[members] = matches.means_nearby(stacked, arm, neighbors - 1)
        size[~members] = across.sides[arm].balls.size
        covariance = (means[1 + p :] - means[1 : 1 + p] * means[0]) * size / np.maximum(size - 1, 1)
        gain[arm] = covariance @ (scale * in_target / chance)
    if sample_effect or not tilt:
        return -gain @ inverse @ gain.T

    # The treated (or control) population itself moves with the score's coefficients.
    given_score = np.tile(from_other[0], (2, 1))
    for arm, members in enumerate(in_arm):
        (mean,), size = matches.means_nearby(centred[None], arm, neighbors)
        given_score[arm, members] = (size * mean - centred[members]) / np.maximum(size - 1, 1)
    gain += tilt * (given_score * scale) @ basis.T
    # Stata takes these distances in raw units, which would tie the answer to the units.
    metric = Metric.learn("standardized", sample.covariates)
    on_covariates = Matches.by_metric(unweighted, metric, (0, 1), everyone, matches.n_matches)
    given_covariates = np.where(in_arm, centred, on_covariates.mean_of_matches(centred))
    drift = (given_covariates * scale) @ basis.T
    return drift @ inverse @ drift.T - gain @ inverse @ gain.T
