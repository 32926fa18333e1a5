"""Fitting a user's scikit-learn model without changing it."""

from contextlib import nullcontext
from inspect import signature
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.blas import blas_threads
from nnmatch.support.runtime import Runtime

_ROWS_WORTH_BLAS_THREADS = 30_000
_ENSEMBLES = VotingRegressor | VotingClassifier | StackingRegressor | StackingClassifier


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


def require_weights(estimator: Any) -> None:
    """Refuse an estimator in which a learner would be fitted without the weights."""
    for learner in _learners_inside(estimator):
        if not has_fit_parameter(learner, "sample_weight"):
            raise _takes_no_weights(learner)
    if _weight_argument(estimator) is None:
        try:
            routing = get_routing_for_object(_asking_for_weights(clone(estimator)))
            reaches = routing.consumes("fit", ["sample_weight"])
        except NotImplementedError, AttributeError:
            reaches = False
        if not reaches:
            raise _takes_no_weights(estimator)


def fit_weighted(estimator: Any, X: Any, y: Any, weights: Floats, **params: Any) -> Any:
    """A fitted copy of the estimator."""
    require_weights(estimator)
    argument = _weight_argument(estimator)
    # With routing on, a Pipeline would want every step to have asked for the weights.
    with config_context(enable_metadata_routing=argument is None):
        copy = clone(estimator) if argument else _asking_for_weights(clone(estimator))
        return copy.fit(X, y, **{argument or "sample_weight": weights.copy()}, **params)


def is_classifying(model: Any) -> bool:
    """Whether it predicts classes. Many classifiers outside scikit-learn carry no tag."""
    kind = get_tags(model).estimator_type if hasattr(model, "__sklearn_tags__") else None
    if kind in ("classifier", "regressor"):
        return bool(kind == "classifier")
    return hasattr(model, "predict_proba") or hasattr(model, "classes_")


def _takes_no_weights(learner: Any) -> ValueError:
    return ValueError(
        f"The estimator {type(learner).__name__} takes no sample_weight, so it cannot be "
        "weighted; use one that does, or fit without weights."
    )


def wrapped_parts(estimator: Any) -> list[Any]:
    """The learners to which a wrapper hands the arguments of `fit`."""
    if isinstance(estimator, Pipeline):
        return [estimator.steps[-1][1]]
    if (learner := wrapped_learner(estimator)) is not estimator:
        return [learner]
    if not hasattr(estimator, "fit") or has_fit_parameter(estimator, "sample_weight"):
        return []
    held = [part for _, part in getattr(estimator, "estimators", ())]
    held += [getattr(estimator, name, None) for name in ("estimator", "final_estimator")]
    return [part for part in held if hasattr(part, "fit")]


def _learners_inside(estimator: Any) -> list[Any]:
    parts = wrapped_parts(estimator)
    return [learner for part in parts for learner in _learners_inside(part)] or [estimator]


def _weight_argument(estimator: Any) -> str | None:
    """The argument of `fit` that takes the weights, or None if only routing can deliver them."""
    arguments = {_weight_argument(part) for part in wrapped_parts(estimator)}
    if not arguments:
        return "sample_weight"
    if None in arguments:
        return None
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{arguments.pop()}"
    if wrapped_learner(estimator) is not estimator:
        return arguments.pop()
    hands_on = isinstance(estimator, _ENSEMBLES) or not _needs_routing(estimator)
    return "sample_weight" if hands_on and arguments == {"sample_weight"} else None


def _needs_routing(wrapper: Any) -> bool:
    """A wrapper that predates routing can only hand on the keywords that it accepts."""
    parameters = signature(wrapper.fit).parameters.values()
    takes_keywords = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return not takes_keywords or isinstance(get_routing_for_object(wrapper), MetadataRouter)


def _asking_for_weights(estimator: Any) -> Any:
    """The estimator, set so that its learners and scores ask for weights, and nothing else does."""
    with config_context(enable_metadata_routing=True):
        for part in (estimator, *estimator.get_params().values()):
            if wrapped_parts(part) and isinstance(getattr(part, "scoring", False), str | None):
                name = part.scoring or ("accuracy" if is_classifying(part) else "r2")
                part.scoring = get_scorer(name).set_score_request(sample_weight=True)
            for method in ("fit", "score"):
                request = getattr(part, f"set_{method}_request", None)
                if request and "sample_weight" in signature(request).parameters:
                    request(sample_weight=hasattr(part, "predict"))
    return estimator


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
    name = type(model).__name__
    classifies = is_classifying(model)
    if classifies:
        _require_probabilities(model, target[training])
    predictions = np.empty(len(values))
    for fold in np.unique(folds):
        rows, out = training[folds[training] != fold], folds == fold
        if len(np.unique(target[rows])) < 1 + classifies:
            raise ValueError(
                f"An arm has too few rows, events or clusters to fit {name} out of fold; "
                "use a parametric model."
            )
        fitted = seeded_clone(model, runtime.random_state)
        is_large = len(rows) >= _ROWS_WORTH_BLAS_THREADS
        with blas_threads(runtime.threads) if is_large else nullcontext():
            if weights is None:
                fitted.fit(values[rows], target[rows])
            else:
                fitted = fit_weighted(fitted, values[rows], target[rows], weights[rows])
        if is_classifying(fitted):  # which some show only once they are fitted
            _require_probabilities(fitted, target[training])
            chances = np.reshape(fitted.predict_proba(values[out]), (np.count_nonzero(out), -1))
            predictions[out] = chances[:, -1]
        else:
            predictions[out] = np.ravel(fitted.predict(values[out]))
    if not np.isfinite(predictions).all():
        raise ValueError(f"{name} predicted missing or infinite values; use another model.")
    return predictions


def _require_probabilities(classifier: Any, target: Floats | Ints) -> None:
    if not (hasattr(classifier, "predict_proba") and np.isin(target, (0, 1)).all()):
        raise ValueError(
            f"The classifier {type(classifier).__name__} needs predict_proba and a 0/1 target; "
            "use a regressor."
        )
