"""Any regressor or classifier, fitted for a target population."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils.metaestimators import available_if

from nnmatch.learners.user_model import is_classifying
from nnmatch.shift.adapter import ShiftAdapter
from nnmatch.shift.conformal import Residuals
from nnmatch.shift.deep_regressor import DeepReLURegressor
from nnmatch.shift.training import Training
from nnmatch.support.arrays import Floats
from nnmatch.support.choices import number_between
from nnmatch.support.errors import OverlapWarning, warn
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import option, setting


class CovariateShiftRegressor(RegressorMixin, ShiftAdapter):  # type: ignore[misc]
    """A regressor that learns from one population (the source) to predict in another (the target).

    Each training row is weighted by the density ratio: how many times more common rows like it are
    in the target. The ratio can be estimated from unlabelled target rows, or be a known function.
    The outcome must depend on the columns in the same way in both populations.

    Parameters
    ----------
    estimator : regressor
        One that takes `sample_weight`, or a Pipeline that ends in one. `DeepReLURegressor` by
        default. A Pipeline gets the table as it is, and boosted trees get it with labels as
        categories and dates as days. Any other learner gets named numbers.
    density_ratio : "auto", "matching", "deep", ratio estimator, function or None
        The names stand for `AutoDensityRatio`, `MatchingDensityRatio` and `DeepDensityRatio`.
        A function, or an estimator that is fitted already, is given X before the preprocessor,
        and stays fitted through `clone`. None gives no weights.
    preprocessor : transformer
        Fitted on X, and applied to every sample before the ratio is estimated.
    covariates : list of column names
        The columns that the ratio and the coverage check see; all by default. The estimator sees
        all of them either way.
    clip : "auto", float, "cv" or None
        The largest weight, where the mean is 1. "auto" is the cube root of the number of rows,
        and at least 5, with density_ratio="auto"; any other ratio is used as it is.
    exponent : "auto", float or "cv"
        Flattens the weights to r^exponent: 1 leaves them, 0 makes them equal. If the ratio and the
        clip are both "auto", "auto" is 0 unless held-out weighted error favours 0.5 or 1;
        otherwise it is 1. For either option, "cv" searches a finer grid.
    check_overlap : bool
        Refuse an `X_target` that X does not cover.
    random_state, n_jobs, progress
        For the checks and for the estimators that this class creates; yours keep their own.

    Attributes
    ----------
    estimator_, preprocessor_, density_ratio_
        The fitted parts.
    weights_ : ndarray
        The weights of the fit: the tempered ratio, whose mean is 1, times any `sample_weight`.
    effective_sample_size_ : float
        The number of equally weighted rows that would be as informative.
    clip_, exponent_
        The values used.
    cv_results_ : DataFrame or None
        The held-out error of each clip and exponent that was tried.

    References
    ----------
    On convergence rates of deep nonparametric regression under covariate shift, an anonymous
    manuscript.

    Examples
    --------
    >>> import nnmatch
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.linspace(-1, 1, 201)[:, None]
    >>> model = nnmatch.CovariateShiftRegressor(LinearRegression(), density_ratio="matching")
    >>> model.fit(X, abs(X[:, 0]), X_target=X[130:]).estimator_.coef_.round(1)
    array([1.])
    """

    def predict_interval(self, X: Any, alpha: float = 0.1) -> Floats:
        """Intervals that hold the outcomes of a share 1 - alpha of the target's rows.

        They are weighted conformal intervals, from ten-fold held-out errors under the untempered
        ratio. The first call fits those folds.

        Parameters
        ----------
        X : table or array
            The rows to predict.
        alpha : float
            The share of outcomes that may fall outside; 0.1 gives 90% intervals.

        Returns
        -------
        ndarray of shape (rows, 2)
            The low and the high limit. Both are infinite at a row that has too few like it in
            the source, and a warning counts such rows.

        References
        ----------
        Tibshirani, R. J., Barber, R. F., Candès, E. J. and Ramdas, A. (2019). Conformal prediction
        under covariate shift. Advances in Neural Information Processing Systems 32.
        """
        alpha = number_between("alpha", alpha, 0, 1)
        predictions = np.ravel(self.predict(X))
        radius = self._residuals.radius(self._ratio_at(X), alpha)
        if count := np.count_nonzero(np.isinf(radius)):
            warn(
                OverlapWarning(
                    f"{count:,} of {len(radius):,} intervals are infinite, as the source has too "
                    f"few rows like theirs; label more such rows, or raise {option('alpha')}."
                )
            )
        return np.column_stack([predictions - radius, predictions + radius])

    def _learner(self, runtime: Runtime) -> Any:
        if self.estimator is None:
            return DeepReLURegressor(**vars(runtime))
        _require_instance(self.estimator, "regressor", "Ridge()")
        if is_classifying(self.estimator):
            raise ValueError(
                f"{setting('estimator', self.estimator)} is a classifier; use "
                "CovariateShiftClassifier."
            )
        return self.estimator

    def _keep(
        self, training: Training, weights: Floats | None, ratio: Floats, runtime: Runtime
    ) -> None:
        own_copy = training[np.arange(len(ratio))]  # which later edits to X cannot reach
        self._residuals = Residuals(own_copy, weights, ratio, runtime)


def _learner_has(method: str) -> Callable[[Any], bool]:
    def check(adapter: Any) -> bool:
        learner = getattr(adapter, "estimator_", adapter.estimator)
        return learner is None or hasattr(learner, method)

    return check


class CovariateShiftClassifier(ClassifierMixin, ShiftAdapter):  # type: ignore[misc]
    """A classifier that learns from one population to predict in another.

    It works as `CovariateShiftRegressor` does, and has the same attributes and `classes_`.

    Parameters
    ----------
    estimator : classifier
        One that takes `sample_weight`; scikit-learn's `HistGradientBoostingClassifier` by default.
    clip, exponent
        As in `CovariateShiftRegressor`. Held-out error is the Brier score, or the error rate if
        there are no probabilities.
    density_ratio, preprocessor, covariates, check_overlap, random_state, n_jobs, progress
        As in `CovariateShiftRegressor`.

    Attributes
    ----------
    classes_ : ndarray
        The labels of the outcome, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> import nnmatch
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = np.linspace(-2, 2, 201)[:, None]
    >>> y = np.where(abs(X[:, 0]) > 1, "outer", "inner")
    >>> model = nnmatch.CovariateShiftClassifier(LogisticRegression(), density_ratio="matching")
    >>> model.fit(X, y, X_target=X[110:]).predict([[0.5], [1.5]]).tolist()
    ['inner', 'outer']
    """

    @available_if(_learner_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes_`, by row."""
        features = self._features(X)
        return self.estimator_.predict_proba(features)

    @available_if(_learner_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """The fitted estimator's scores for each row of `X`, if it has such a method."""
        features = self._features(X)
        return self.estimator_.decision_function(features)

    def _learner(self, runtime: Runtime) -> Any:
        if self.estimator is None:
            return HistGradientBoostingClassifier(random_state=runtime.random_state)
        _require_instance(self.estimator, "classifier", "LogisticRegression()")
        if hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self.estimator):
            raise ValueError(
                f"{setting('estimator', self.estimator)} is a regressor; use "
                "CovariateShiftRegressor."
            )
        return self.estimator

    def _keep(
        self, training: Training, weights: Floats | None, ratio: Floats, runtime: Runtime
    ) -> None:
        self.classes_ = training.classes


def _require_instance(estimator: Any, kind: str, example: str) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, "predict"):
        raise ValueError(
            f"{setting('estimator', estimator)} is not a {kind}; pass one such as {example}."
        )
