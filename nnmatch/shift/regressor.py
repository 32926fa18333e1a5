"""Any regressor, fitted for a target population."""

from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from nnmatch.inputs.covariates import read_pair
from nnmatch.inputs.encoding import Encoding
from nnmatch.inputs.fields import Fields
from nnmatch.inputs.tables import as_features, as_frame, is_table
from nnmatch.learners import user_model
from nnmatch.shift import fitting
from nnmatch.shift.coverage import Coverage
from nnmatch.shift.deep_regressor import DeepReLURegressor
from nnmatch.shift.features import TableRegressor
from nnmatch.shift.unlabelled import check_fitted_ratio, unlabelled_rows
from nnmatch.shift.weights import (
    automatic_clip,
    fitted_weights,
    is_known,
    known_weights,
    new_ratio,
    tempered,
)
from nnmatch.support.arrays import Floats, effective_size
from nnmatch.support.choices import choose, flag, number_between
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import option, setting


class CovariateShiftRegressor(TableRegressor):
    """A regressor fitted with importance weights: target density over source density.

    It minimises the sum of r(X_i) loss(f(X_i), y_i), where r is 1 (the unweighted estimator), a
    known function (the reweighted one) or estimated from unlabelled rows (the pre-trained one).

    Parameters
    ----------
    estimator : regressor, optional
        One that takes `sample_weight`, or a Pipeline that ends in one. `DeepReLURegressor` by
        default. Categories reach it one-hot encoded, unless it is a Pipeline or lists its
        `categorical_features`.
    density_ratio : {"auto", "matching", "deep"}, ratio estimator, function or None
        A function, or an estimator that is fitted already, is given X before the preprocessor,
        and stays fitted through `clone`. None gives no weights.
    preprocessor : transformer, optional
        Fitted on X, and applied to every sample before the ratio is estimated.
    clip : "auto", float, "cv" or None
        The largest weight, where the mean is 1. "auto" is the cube root of the number of rows,
        and at least 5, with density_ratio="auto"; any other ratio is used as it is.
    exponent : float or "cv"
        Flattens the weights to r^exponent: 1 leaves them, 0 makes them equal. For either option,
        "cv" chooses by importance-weighted cross-validation of the squared error.
    check_overlap : bool
        Refuse an `X_target` that X does not cover.
    random_state, n_jobs, progress
        For the checks and for the estimators that this class creates; yours keep their own.

    Attributes
    ----------
    estimator_, preprocessor_, density_ratio_
        The fitted parts.
    weights_ : ndarray of shape (n,)
        The weights of the fit. Their mean is 1.
    effective_sample_size_ : float
    clip_, exponent_
        The values used.
    cv_results_ : DataFrame or None
        The risk of each clip and exponent that was tried.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.linspace(-1, 1, 201)[:, None]
    >>> model = CovariateShiftRegressor(LinearRegression(), density_ratio="matching")
    >>> model.fit(X, abs(X[:, 0]), X_target=X[130:]).estimator_.coef_.round(1)
    array([1.])
    """

    _set_last = "estimator_"

    def __init__(
        self,
        estimator: Any = None,
        density_ratio: Any = "auto",
        preprocessor: Any = None,
        *,
        clip: float | str | None = "auto",
        exponent: float | str = 1.0,
        check_overlap: bool = True,
        random_state: int = 0,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.estimator = estimator
        self.density_ratio = density_ratio
        self.preprocessor = preprocessor
        self.clip = clip
        self.exponent = exponent
        self.check_overlap = check_overlap
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any, *, X_target: Any = None, X_source: Any = None) -> Self:
        """Fit on labelled source rows.

        `X_target` holds unlabelled target rows. `X_source` holds unlabelled source rows on which
        to estimate the ratio in place of X.
        """
        self.__dict__.pop("estimator_", None)
        runtime = Runtime(self.n_jobs, self.random_state, self.progress)
        estimator = self._learner(runtime)
        clips, exponents = self._tempering()
        X, outcome = self._read_training(X, y)
        samples = self._read_unlabelled({"X_target": X_target, "X_source": X_source}, X)

        self.preprocessor_, features = None, X
        if self.preprocessor is not None:
            preprocessor = self.preprocessor_ = clone(self.preprocessor)
            features = preprocessor.fit_transform(X, outcome)
        source = _dense(features)
        samples = {name: _dense(self._preprocess(rows)) for name, rows in samples.items()}
        target = samples.get("X_target")
        if flag("check_overlap", self.check_overlap) and target is not None:
            frames = as_features(source, "X"), as_features(target, "X_target")
            Coverage.assess(read_pair(*frames, ("X", "X_target"), runtime), len(X)).enforce()
        weights = self._weigh(X, source, samples, runtime)

        if _is_auto(self.clip) and _is_auto(self.density_ratio):
            clips = (automatic_clip(weights),)

        self._encoding = _encoding_for(estimator, source, target)
        features = self._encode(features)
        self.clip_, self.exponent_, self.cv_results_ = clips[0], exponents[0], None
        if len(clips) * len(exponents) > 1:
            tried = fitting.cross_validate_tempering(
                estimator, features, outcome, weights, clips, exponents, runtime
            )
            self.clip_, self.exponent_, _ = min(tried, key=lambda trial: trial[2])
            self.cv_results_ = pd.DataFrame(tried, columns=["clip", "exponent", "risk"])
        self.weights_ = tempered(weights, self.clip_, self.exponent_)
        self.effective_sample_size_ = effective_size(self.weights_)
        if self.density_ratio is None:
            self.estimator_ = clone(estimator).fit(features, outcome)
        else:
            self.estimator_ = user_model.fit_weighted(estimator, features, outcome, self.weights_)
        return self

    def predict(self, X: Any) -> Floats:
        features = self._encode(self._preprocess(self._read_new(X)))
        return self.estimator_.predict(features)  # type: ignore[no-any-return]

    def set_params(self, **params: Any) -> Self:
        nested = [name for name in params if name.startswith("density_ratio__")]
        if nested and is_known(params.get("density_ratio", self.density_ratio)):
            raise ValueError(
                f"{nested[0]} cannot change a ratio that is fitted already; pass an unfitted one."
            )
        return super().set_params(**params)  # type: ignore[no-any-return]

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if hasattr(self.density_ratio, "fit") and is_known(self.density_ratio):
            twin.density_ratio = copy(self.density_ratio)
        return twin

    def _learner(self, runtime: Runtime) -> Any:
        if self.estimator is None:
            return DeepReLURegressor(**vars(runtime))
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "predict"):
            raise ValueError(
                f"{setting('estimator', self.estimator)} is not a regressor; pass one such as "
                "Ridge()."
            )
        if self.density_ratio is not None:
            user_model.require_weights(self.estimator)
        return self.estimator

    def _tempering(self) -> tuple[tuple[float | None, ...], tuple[float, ...]]:
        """The clips and the exponents to choose among."""
        clips: tuple[float | None, ...] = (None,)
        if isinstance(self.clip, str):
            if choose("clip", self.clip, ["auto", "cv"], "a number above 1, or None") == "cv":
                clips = fitting.CLIPS
        elif self.clip is not None:
            clips = (number_between("clip", self.clip, 1, np.inf),)
        exponents: tuple[float, ...] = fitting.EXPONENTS
        if isinstance(self.exponent, Real) and 0 <= float(self.exponent) <= 1:
            exponents = (float(self.exponent),)
        else:
            choose("exponent", self.exponent, ["cv"], "a number from 0 to 1")
        if self.density_ratio is None and (clips, exponents) != ((None,), (1,)):
            raise ValueError(
                f"{option('clip')} and {option('exponent')} change the weights, and "
                f"{setting('density_ratio', None)} has none; leave them out, or choose a ratio."
            )
        return clips, exponents

    def _read_unlabelled(self, given: dict[str, Any], X: Any) -> dict[str, Any]:
        names = [name for name, rows in given.items() if rows is not None]
        known = is_known(self.density_ratio)
        if known or self.density_ratio is None:
            if "X_source" in names:
                raise ValueError(
                    "X_source is for estimating the ratio, and this one is not estimated here; "
                    f"leave X_source out, or use {setting('density_ratio', 'auto')}."
                )
        elif "X_target" not in names:
            raise ValueError(
                f"{setting('density_ratio', self.density_ratio)} needs target rows; call "
                f"fit(X, y, X_target=...), or use {setting('density_ratio', None)} for no weights."
            )
        return {
            name: self._read_other(unlabelled_rows(given[name], name, X), name) for name in names
        }

    def _weigh(self, X: Any, source: Any, samples: dict[str, Any], runtime: Runtime) -> Floats:
        """`source` is X after the preprocessor."""
        self.density_ratio_ = ratio = self.density_ratio
        if ratio is None:
            return np.ones(len(X))
        if is_known(ratio):
            weights = known_weights(ratio, X)
            if hasattr(ratio, "weights_"):
                check_fitted_ratio(ratio, X, weights)
            return weights
        self.density_ratio_ = ratio = new_ratio(ratio, runtime)
        weights = fitted_weights(ratio, samples.get("X_source", source), samples["X_target"])
        return known_weights(ratio, source) if "X_source" in samples else weights

    def _preprocess(self, X: Any) -> Any:
        return X if self.preprocessor_ is None else self.preprocessor_.transform(X)

    def _encode(self, features: Any) -> Any:
        if self._encoding is None:
            return as_frame(features) if is_table(features) else _by_rows(features)
        return self._encoding.encode(Fields.of(as_features(features, "X")), "X")


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value.lower() == "auto"


def _dense(features: Any) -> Any:
    return features.toarray() if hasattr(features, "toarray") else features


def _by_rows(features: Any) -> Any:
    return features.tocsr() if hasattr(features, "tocsr") else features


def _encoding_for(estimator: Any, source: Any, target: Any) -> Encoding | None:
    """How to turn categories into numbers, if there are any and the learner would not do it."""
    learner = user_model.wrapped_learner(estimator)
    listed = getattr(learner, "categorical_features", None)
    if isinstance(learner, Pipeline) or not isinstance(listed, str | None):
        return None
    fields = Fields.of(as_features(source, "X"))
    if all(field.holds_numbers for field in fields):
        return None
    others = [] if target is None else [Fields.of(as_features(target, "X_target"))]
    return Encoding.learn([fields, *others])
