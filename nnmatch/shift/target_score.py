"""A fitted model's mean loss in a population where there are no labels."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.fields import Field
from nnmatch.inputs.study import Roles
from nnmatch.inputs.tables import aligned, as_features, column_names, is_table, require_columns
from nnmatch.ratios.base import Samples
from nnmatch.shift.features import check_row_order
from nnmatch.shift.pairing import SAMPLES, Pair, TargetMean, design_options, read_clusters
from nnmatch.shift.survey import pair_weights
from nnmatch.support.arrays import Floats
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import choose, flag
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import option, setting, some

_OF_ERRORS: dict[str, Callable[[Floats], Floats]] = {
    "squared_error": np.square,
    "absolute_error": np.abs,
}
LOSSES = (*_OF_ERRORS, "log_loss", "brier", "zero_one")
_LEAST_CHANCE = 1e-15


def target_score(
    model: Any,
    X: Any,
    y: Any,
    X_target: Any,
    *,
    loss: Any = "squared_error",
    covariates: Any = None,
    sample_weight: Any = None,
    target_weight: Any = None,
    cluster: Any = None,
    n_matches: int | str = "auto",
    metric: str = "auto",
    outcome_model: Any = "auto",
    check_overlap: bool = True,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: bool = True,
) -> TargetMean:
    """Estimate a fitted model's mean loss in a population where there are no labels.

    This is `target_mean`, with the model's loss on each source row as the outcome.

    Parameters
    ----------
    model : fitted regressor or classifier
        It needs `predict`, or `predict_proba` for "log_loss" and "brier".
    X, y
        Labelled source rows that the model was *not* fitted on. Its training rows would flatter it.
    X_target : table or array
        Unlabelled target rows, with the same columns.
    loss : "squared_error", "absolute_error", "log_loss", "brier", "zero_one" or function
        A function takes y and the model's predictions, and returns a loss for each row. With two
        classes "brier" is the squared error of one's probability; with more, the sum over classes.
    covariates : list of column names
        The columns on which the samples are compared; by default, the model's features.
    sample_weight, target_weight : array or column name
        The survey weights of the source and of the target.
    cluster : array or column name
        An array labels the rows of X, and leaves the target's independent. A column that is named
        here or as a weight is kept from the model, unless the model was fitted on it.
    n_matches, metric, outcome_model, check_overlap, n_jobs, random_state, progress
        As in `target_mean`.

    Returns
    -------
    TargetMean
        With `estimate`, `std_error`, `conf_int()` and the source's `weights`.

    Raises
    ------
    OverlapError
        If much of the target has no comparable source rows.
    ValueError
        If the loss does not suit the model, or `y` has gaps.

    Examples
    --------
    >>> import nnmatch
    >>> import numpy as np
    >>> from sklearn.dummy import DummyRegressor
    >>> zero = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])
    >>> X = np.arange(100)[:, None] % 10
    >>> score = nnmatch.target_score(zero, X, X[:, 0], X[X[:, 0] > 6], loss="absolute_error")
    >>> round(score.estimate, 6)
    8.0
    """
    runtime = Runtime.of(n_jobs, random_state, progress)
    design, options = design_options(n_matches, metric), EffectOptions(outcome_model=outcome_model)
    if not callable(loss):
        loss = choose("loss", loss, LOSSES, "a function of y and the predictions")
    source, target = as_features(X, "X"), as_features(X_target, "X_target")
    named = [name for name in (sample_weight, target_weight) if isinstance(name, Hashable)]
    if not _labels_rows(cluster, source):
        named += column_names("cluster", cluster)
    features = _features(model, source.columns, named)
    if is_table(X) and is_table(X_target):
        spare = [name for name in named if name in target.columns and name not in features]
        aligned(target.drop(columns=spare), "X_target", features, named=True)
    else:
        target = aligned(X_target, "X_target", features, named=False)
    inputs = X if len(features) == source.shape[1] else source[features]
    check_row_order(X, y)
    losses = _losses(model, inputs, _labels(y, len(source)), loss)

    names = list(column_names("covariates", covariates) or features)
    require_columns(source.columns, "covariates", names)
    require_columns(target.columns, "covariates (in X_target)", names)
    with serial_blas():
        samples = Samples.read(source[names], target[names], runtime, ("X", "X_target"))
        samples.coding.warn_of_unused_columns()
        pair = Pair.of(
            source,
            samples.both,
            Roles(treatment=SAMPLES, covariates=tuple(names)),
            design,
            options,
            survey=pair_weights(source, target, sample_weight, target_weight),
            clusters=_clusters(source, target, cluster),
            check_overlap=flag("check_overlap", check_overlap),
        )
        name = getattr(loss, "__name__", "loss") if callable(loss) else loss
        return pair.mean(name, losses)


def _features(model: Any, columns: pd.Index, named: list[Hashable]) -> list[Hashable]:
    """Columns `named` as weights or clusters count only if the model was fitted on them too."""
    if getattr(model, "n_features_in_", None) == len(columns):
        return list(columns)
    fitted_on = list(getattr(model, "feature_names_in_", ()))
    return [name for name in columns if name not in named or name in fitted_on]


def _labels_rows(cluster: Any, source: pd.DataFrame) -> bool:
    return bool(np.shape(cluster) == (len(source),))


def _labels(y: Any, n_rows: int) -> Any:
    labels = np.asarray(y)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"X has {n_rows:,} rows and y has shape {labels.shape}; pass one y a row.")
    if gaps := np.count_nonzero(pd.isna(labels)):
        raise ValueError(f"y has {gaps:,} missing values; leave those rows out.")
    return labels.ravel()


def _clusters(source: pd.DataFrame, target: pd.DataFrame, cluster: Any) -> Any:
    if _labels_rows(cluster, source):
        source, target = pd.DataFrame({"cluster": np.asarray(cluster)}), target.iloc[:, :0]
        return read_clusters(source, target, "cluster")
    return read_clusters(source, target, cluster)


def _losses(model: Any, X: Any, y: Any, loss: Any) -> Floats:
    method = "predict_proba" if loss in ("log_loss", "brier") else "predict"
    if isinstance(model, type) or not hasattr(model, method):
        raise ValueError(f"{setting('loss', loss)} needs a fitted model that has {method}.")
    predicted = np.asarray(getattr(model, method)(X))
    if callable(loss):
        losses = loss(y, predicted.ravel())
    elif (loss in _OF_ERRORS) == hasattr(model, "classes_"):
        kind, suited = (
            ("classifier", "log_loss") if loss in _OF_ERRORS else ("regressor", LOSSES[0])
        )
        raise ValueError(
            f"{setting('loss', loss)} does not suit a {kind}; use {setting('loss', suited)}, or "
            "pass a function."
        )
    elif loss in _OF_ERRORS:
        outcome = measurements(Field(pd.Series(y, name="y")), "outcome")
        losses = _OF_ERRORS[loss](outcome - predicted.ravel())
    else:
        losses = _class_losses(np.asarray(model.classes_), predicted, y, loss)
    losses = np.asarray(losses, np.float64)
    if losses.shape != y.shape:
        raise ValueError(
            f"{option('loss')} gave shape {losses.shape}; return a loss for each row, not a mean."
        )
    if count := np.count_nonzero(~np.isfinite(losses)):
        raise ValueError(f"{count:,} losses are missing or infinite; correct those rows.")
    return losses


def _class_losses(classes: Any, predicted: Any, y: Any, loss: str) -> Any:
    is_class = y[:, None].astype(object) == classes.astype(object)
    if not (is_known := is_class.any(axis=1)).all():
        raise ValueError(
            f"y has {some(pd.unique(y[~is_known]))}, and the model's classes are {some(classes)}; "
            "code them alike."
        )
    if loss == "zero_one":
        return predicted.ravel() != y
    if loss == "log_loss":
        return -np.log(predicted[is_class].astype(np.float64).clip(_LEAST_CHANCE))
    return np.sum((predicted - is_class) ** 2, axis=1) / (2 if len(classes) == 2 else 1)
