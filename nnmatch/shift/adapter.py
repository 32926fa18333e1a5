"""Any learner, fitted for a target population: what the regressor and the classifier share."""

from abc import ABC, abstractmethod
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from nnmatch.inputs.fields import Field
from nnmatch.inputs.tables import as_features, column_names, is_table, require_columns
from nnmatch.learners import user_model
from nnmatch.ratios.base import Samples, checked_weights
from nnmatch.shift import tempering
from nnmatch.shift.coverage import Coverage
from nnmatch.shift.features import TableEstimator
from nnmatch.shift.learner_input import present
from nnmatch.shift.training import VALIDATION_ROWS, Training
from nnmatch.shift.unlabelled import check_fitted_ratio, unlabelled_rows
from nnmatch.shift.weights import (
    automatic_clip,
    evaluate,
    fitted_weights,
    is_known,
    known_weights,
    new_ratio,
    tempered,
)
from nnmatch.support.arrays import Floats, Ints, effective_size
from nnmatch.support.choices import choose, flag, number_between
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import option, setting


class ShiftAdapter(TableEstimator, ABC):
    """The parameters are described in `CovariateShiftRegressor`."""

    _set_last = "estimator_"

    def __init__(
        self,
        estimator: Any = None,
        density_ratio: Any = "auto",
        preprocessor: Any = None,
        *,
        covariates: Any = None,
        clip: float | str | None = "auto",
        exponent: float | str = "auto",
        check_overlap: bool = True,
        random_state: int = 0,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.estimator = estimator
        self.density_ratio = density_ratio
        self.preprocessor = preprocessor
        self.covariates = covariates
        self.clip = clip
        self.exponent = exponent
        self.check_overlap = check_overlap
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_target: Any = None,
        X_source: Any = None,
        cluster: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Fit on labelled source rows.

        Parameters
        ----------
        X, y
            The labelled rows: a table or an array, and one outcome a row.
        sample_weight : array
            Multiplies the ratio, which is estimated without it.
        X_target : table or array
            Unlabelled target rows, which are needed if the ratio is to be estimated. Wrap them in
            `Unsplit` for cross-validation.
        X_source : table or array
            Unlabelled source rows on which to estimate the ratio in place of X.
        cluster : array
            A label for each row of X, if rows repeat units such as people. Held-out errors then
            come from other units. By default, units are looked for in the columns.
        **fit_params
            For the estimator's own `fit`. Rows to stop early on are prepared as X is.

        Returns
        -------
        self
            Ready to predict.

        Raises
        ------
        OverlapError
            If much of `X_target` has no comparable rows in X.
        ValueError
            If `X_target` is needed and absent, or the estimator takes no weights.
        """
        self.__dict__.pop("estimator_", None)
        runtime = Runtime(self.n_jobs, self.random_state, self.progress)
        estimator = self._learner(runtime)
        clips, exponents = self._grid()
        X, outcome = self._read_training(X, y)
        if X_target is None and getattr(sample_weight, "ndim", 1) == 2:
            raise ValueError(
                "The third argument of fit is sample_weight, one number a row; pass the target's "
                "rows by name, as in fit(X, y, X_target=...)."
            )
        if sample_weight is not None:
            sample_weight = checked_weights(sample_weight, len(X), option("sample_weight"))
        if sample_weight is not None or self.density_ratio is not None:
            user_model.require_weights(estimator)
        samples = self._read_unlabelled({"X_target": X_target, "X_source": X_source}, X)

        self.preprocessor_, features = None, X
        if self.preprocessor is not None:
            preprocessor = self.preprocessor_ = clone(self.preprocessor)
            features = preprocessor.fit_transform(X, outcome)
        samples = {name: self._preprocess(rows) for name, rows in samples.items()}
        is_automatic = _is_auto(self.clip) and _is_auto(self.density_ratio)
        chooses_exponent = is_automatic and _is_auto(self.exponent)
        coverage = self._check_coverage(features, samples, chooses_exponent, runtime)
        is_covered = coverage is None or coverage.verdict != "refuse"
        units = _units(cluster, coverage, len(X))
        ratio = self._weigh(X, features, samples, runtime)
        if is_automatic:
            clips = (automatic_clip(ratio),)

        estimator, self._present = present(estimator, features)
        params = {name: self._fit_argument(name, value) for name, value in fit_params.items()}
        classes = np.unique(outcome) if is_classifier(self) else None
        training = Training(
            estimator, self._present(features), outcome, sample_weight, params, classes, units
        )
        chosen = tempering.Trial(clips[0], exponents[0], np.nan)
        trials: list[tempering.Trial] = []
        if chooses_exponent and np.ptp(ratio) > 0:
            target = self._present(samples["X_target"])
            chosen, trials = tempering.as_far_as_it_helps(
                training, ratio, clips[0], target, is_covered, runtime
            )
        elif len(clips) * len(exponents) > 1:
            chosen, trials = tempering.best_of_grid(training, ratio, clips, exponents, runtime)
        self.clip_, self.exponent_ = chosen.clip, chosen.exponent
        self.cv_results_ = pd.DataFrame(trials) if trials else None

        weights = tempered(ratio, self.clip_, self.exponent_)
        self.weights_ = training.combined(weights)
        self.effective_sample_size_ = effective_size(self.weights_)
        used = None if self.density_ratio is None else weights
        self._keep(training, used, ratio, runtime)
        self.estimator_ = training.fit(used)
        return self

    def predict(self, X: Any) -> Any:
        """The fitted estimator's prediction for each row of `X`."""
        features = self._features(X)
        return self.estimator_.predict(features)

    def set_params(self, **params: Any) -> Self:
        """Set options as in scikit-learn. Those of a ratio that is fitted already are refused."""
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

    @abstractmethod
    def _learner(self, runtime: Runtime) -> Any:
        """The user's estimator, checked, or the default."""

    @abstractmethod
    def _keep(
        self, training: Training, weights: Floats | None, ratio: Floats, runtime: Runtime
    ) -> None:
        """Store what later calls need of the training."""

    def _grid(self) -> tuple[tuple[float | None, ...], tuple[float, ...]]:
        """The clips and the exponents to choose among."""
        clips: tuple[float | None, ...] = (None,)
        if isinstance(self.clip, str):
            if choose("clip", self.clip, ["auto", "cv"], "a number above 1, or None") == "cv":
                clips = tempering.CLIPS
        elif self.clip is not None:
            clips = (number_between("clip", self.clip, 1, np.inf),)
        exponents: tuple[float, ...] = tempering.EXPONENTS
        if isinstance(self.exponent, Real) and 0 <= float(self.exponent) <= 1:
            exponents = (float(self.exponent),)
        elif choose("exponent", self.exponent, ["auto", "cv"], "a number from 0 to 1") == "auto":
            exponents = (1.0,)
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

    def _check_coverage(
        self, source: Any, samples: dict[str, Any], is_needed: bool, runtime: Runtime
    ) -> Coverage | None:
        """How far the target is covered, if that is to be enforced or `is_needed`."""
        enforce = flag("check_overlap", self.check_overlap)
        if "X_target" not in samples or not (enforce or is_needed):
            return None
        compared = self._compared(source), self._compared(samples["X_target"])
        both = Samples.read(*compared, runtime, ("X", "X_target"))
        coverage = Coverage.assess(both.both, both.n_source)
        if enforce:
            coverage.enforce()
        return coverage

    def _weigh(self, X: Any, source: Any, samples: dict[str, Any], runtime: Runtime) -> Floats:
        """The ratio at the labelled rows. `source` is X after the preprocessor."""
        self.density_ratio_ = ratio = self.density_ratio
        if ratio is None:
            return np.ones(len(X))
        if is_known(ratio):
            weights = known_weights(ratio, self._compared(X))
            if hasattr(ratio, "weights_"):
                check_fitted_ratio(ratio, self._compared(X), weights)
            return weights
        self.density_ratio_ = ratio = new_ratio(ratio, runtime)
        pair = samples.get("X_source", source), samples["X_target"]
        weights = fitted_weights(ratio, *map(self._compared, pair))
        return known_weights(ratio, self._compared(source)) if "X_source" in samples else weights

    def _ratio_at(self, X: Any) -> Floats:
        rows = self._read_new(X)
        if self.density_ratio_ is None:
            return np.ones(len(rows))
        seen = rows if is_known(self.density_ratio) else self._preprocess(rows)
        return evaluate(self.density_ratio_, self._compared(seen))

    def _compared(self, rows: Any) -> Any:
        """The columns on which the samples are compared."""
        rows = rows.toarray() if hasattr(rows, "toarray") else rows
        if self.covariates is None:
            return rows
        frame, names = as_features(rows, "X"), list(column_names("covariates", self.covariates))
        if self.preprocessor is not None and not is_table(rows) and not set(names) <= {*frame}:
            raise ValueError(
                f"{option('covariates')} names columns of the preprocessor's output, which has no "
                "names; call its set_output(transform='pandas'), or give positions."
            )
        require_columns(frame.columns, "covariates", names)
        return frame[names] if is_table(rows) else frame[names].to_numpy()

    def _preprocess(self, X: Any) -> Any:
        return X if self.preprocessor_ is None else self.preprocessor_.transform(X)

    def _features(self, X: Any) -> Any:
        """New rows, as the fitted estimator takes them."""
        rows = self._read_new(X)
        return self._present(self._preprocess(rows))

    def _fit_argument(self, name: str, value: Any) -> Any:
        """Rows to stop early on come alone, or in a sequence, or paired with their outcomes."""

        def prepared(rows: Any) -> Any:
            return self._present(self._preprocess(self._read_other(rows, name)))

        if name not in VALIDATION_ROWS or value is None:
            return value
        if name == "eval_set":
            pairs = [value] if isinstance(value, tuple) else value
            return [(prepared(rows), outcome) for rows, outcome in pairs]
        return tuple(map(prepared, value)) if isinstance(value, tuple) else prepared(value)


def _units(cluster: Any, coverage: Coverage | None, n_rows: int) -> Ints | None:
    """The labelled rows' units: those that were named, or else any that the columns show."""
    if cluster is None:
        units = coverage and coverage.units
        return units.codes[:n_rows] if units and np.ptp(units.codes[:n_rows]) else None
    if np.shape(cluster) == (n_rows,):
        codes, labels = Field(pd.Series(np.asarray(cluster))).levels
        if codes.min() >= 0 and len(labels) > 1:
            return codes
    raise ValueError(
        f"{option('cluster')} needs a label for each of the {n_rows:,} rows of X, with no gaps "
        "and not all the same; pass the column of your units, or leave it out."
    )


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value.lower() == "auto"
