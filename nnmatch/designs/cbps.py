"""The just-identified covariate-balancing propensity score (Imai and Ratkovic 2014)."""

import numpy as np

from nnmatch.designs.base import Estimated, Request, Weighting
from nnmatch.designs.entropy import entropy, solve_balance
from nnmatch.learners.index.newton import bounded_exp
from nnmatch.support.arrays import Floats


def cbps(request: Request) -> Weighting:
    if request.estimand.population is not None:
        return entropy(request)  # for one arm's population the two solve the same equations
    arms, survey = request.sample.arms, request.sample.survey
    side = np.where(arms.members[1], 1.0, -1.0)

    def loss(index: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        margin = side[rows] * index
        excess = survey[rows] * bounded_exp(-margin)
        return excess - survey[rows] * margin, -side[rows] * (survey[rows] + excess), excess

    control, treated = arms.sums(survey)
    fit = solve_balance(request, loss, np.log(treated / control))
    weights = survey + fit.curvature
    return Weighting(weights, survey, estimated=(Estimated(fit, -side * fit.curvature / weights),))
