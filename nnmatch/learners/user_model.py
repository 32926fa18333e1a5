"""Fitting a user's scikit-learn model without changing it."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.blas import blas_threads
from nnmatch.support.runtime import Runtime

_ROWS_WORTH_BLAS_THREADS = 30_000


def seeded_clone(model: Any, seed: int) -> Any:
    """An unfitted copy in which every seed that the user left open is fixed."""
    copy = clone(model)
    seeds = [k for k, v in copy.get_params().items() if k.endswith("random_state") and v is None]
    return copy.set_params(**dict.fromkeys(seeds, seed))


def wrapped_learner(estimator: Any) -> Any:
    """The learner to which a search or an outcome transformer hands X and the fit's arguments."""
    if isinstance(estimator, TransformedTargetRegressor):
        inner = estimator.regressor
        return LinearRegression() if inner is None else wrapped_learner(inner)
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return wrapped_learner(estimator.estimator)
    return estimator


def weight_argument(estimator: Any) -> str:
    """The argument of `fit` through which weights reach the final learner."""
    learner = wrapped_learner(estimator)
    if isinstance(learner, Pipeline):
        name, last = learner.steps[-1]
        return f"{name}__{weight_argument(last)}"
    parts = [learner]
    if isinstance(learner, VotingRegressor | StackingRegressor):
        parts = [part for _, part in learner.estimators if part != "drop"]
    for part in parts:
        if not has_fit_parameter(part, "sample_weight"):
            raise ValueError(
                f"The estimator {type(part).__name__} takes no sample_weight, so it cannot be "
                "weighted; use one that does, or fit without weights."
            )
    return "sample_weight"


def fit_weighted(estimator: Any, X: Any, y: Floats, weights: Floats) -> Any:
    """A fitted copy of the estimator."""
    # With routing on, a Pipeline would want every step to have asked for the weights.
    with config_context(enable_metadata_routing=False):
        return clone(estimator).fit(X, y, **{weight_argument(estimator): weights.copy()})


def out_of_fold(
    model: Any,
    values: Floats,
    target: Floats | Ints,
    weights: Floats | None,
    training: Ints,
    folds: Ints,
    runtime: Runtime,
) -> Floats:
    """Predict every row from the `training` rows outside its fold. A classifier gives P(1)."""
    classifies, name = is_classifier(model), type(model).__name__
    if classifies and not (
        hasattr(model, "predict_proba") and np.isin(target[training], (0, 1)).all()
    ):
        raise ValueError(
            f"The classifier {name} needs predict_proba and a 0/1 target; use a regressor."
        )
    predictions = np.empty(len(values))
    for fold in np.unique(folds):
        rows, out = training[folds[training] != fold], folds == fold
        if len(np.unique(target[rows])) < 1 + classifies:
            raise ValueError(
                f"An arm has too few rows, events or clusters to fit {name} out of fold; "
                "use a parametric model."
            )
        model = seeded_clone(model, runtime.random_state)
        is_large = len(rows) >= _ROWS_WORTH_BLAS_THREADS
        with blas_threads(runtime.threads) if is_large else nullcontext():
            if weights is None:
                fitted = model.fit(values[rows], target[rows])
            else:
                fitted = fit_weighted(model, values[rows], target[rows], weights[rows])
        predicted = (
            fitted.predict_proba(values[out])[:, 1] if classifies else fitted.predict(values[out])
        )
        predictions[out] = np.ravel(predicted)
    if not np.isfinite(predictions).all():
        raise ValueError(f"{name} predicted missing or infinite values; use another model.")
    return predictions
