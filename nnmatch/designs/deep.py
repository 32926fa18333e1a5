"""Inverse-propensity weights from the deep logistic density ratio between the arms.

A network that is stopped early leaves imbalance that no standard error would show. So its
out-of-fold log ratio enters an unpenalised logit beside the covariates, as a refitted last layer.
"""

import numpy as np

from nnmatch.designs.base import Request, Weighting
from nnmatch.designs.inverse_propensity import weights_from
from nnmatch.learners.folds import mean_over_equal_rows
from nnmatch.learners.index.propensity import fit_link
from nnmatch.learners.networks.training import N_NETWORKS
from nnmatch.support.spelling import setting
lazy from nnmatch.ratios.deep import DeepDensityRatio


def deep(request: Request) -> Weighting:
    sample, runtime = request.sample, request.sample.runtime
    values, treated = sample.covariates.values, sample.arms.members[1]
    if (fewest := sample.arms.sizes.min()) < N_NETWORKS or not values.shape[1]:
        raise ValueError(
            f"{setting('scheme', 'deep')} needs a covariate and {N_NETWORKS} units in each arm, "
            f"and one arm has {fewest}; use another scheme."
        )
    model = DeepDensityRatio(
        linear=False,  # the last layer below is linear already
        random_state=runtime.random_state,
        n_jobs=runtime.n_jobs,
        progress=runtime.progress,
    )
    model.fit(values[~treated], values[treated])
    stacked = np.append(model.weights_, model.predict(values[treated]))
    stacked[model.held_out_.rows] = model.held_out_.ratio
    log_ratio = np.empty(len(sample))
    log_ratio[np.argsort(treated, kind="stable")] = np.log(stacked)
    layer = sample.covariates.with_columns(
        ["the network's ratio"], mean_over_equal_rows(log_ratio, values)
    )
    return weights_from(request, fit_link(layer, treated, sample.survey, "logit", runtime))
