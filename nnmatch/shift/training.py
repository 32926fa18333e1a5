"""A learner with its labelled rows, to be fitted under any weights, whole or fold by fold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from nnmatch.learners.canonical import canonical_order
from nnmatch.learners.folds import deal_folds
from nnmatch.learners.user_model import fit_weighted
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.runtime import Runtime

# The arguments of `fit` in which LightGBM, XGBoost and scikit-learn take rows to stop early on.
VALIDATION_ROWS = ("eval_set", "eval_X", "X_val")


def take(values: Any, rows: Ints | Bools) -> Any:
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.iloc[rows]
    return (values if hasattr(values, "shape") else np.asarray(values))[rows]


@dataclass(frozen=True)
class Training:
    estimator: Any
    X: Any  # as the estimator takes it
    y: Any
    sample_weight: Floats | None
    params: dict[str, Any]  # further arguments of `fit`
    classes: Any = None  # None for a regressor
    units: Ints | None = None  # which folds must keep whole

    def __getitem__(self, rows: Ints) -> Training:
        def is_by_row(value: Any) -> bool:
            is_array = isinstance(value, np.ndarray | pd.Series | list) and np.ndim(value) > 0
            return is_array and len(value) == len(self.y)

        params = {
            name: take(value, rows) if not _validates(name) and is_by_row(value) else value
            for name, value in self.params.items()
        }
        given = None if self.sample_weight is None else self.sample_weight[rows]
        units = None if self.units is None else self.units[rows]
        X, y = take(self.X, rows), self.y[rows]
        return replace(self, X=X, y=y, sample_weight=given, params=params, units=units)

    def combined(self, ratio: Floats) -> Floats:
        return ratio if self.sample_weight is None else ratio * self.sample_weight

    def fit(self, ratio: Floats | None) -> Any:
        """A fitted copy of the estimator. Without any weights it need not take them."""
        weights = self.sample_weight if ratio is None else self.combined(ratio)
        if weights is None:
            return clone(self.estimator).fit(self.X, self.y, **self.params)
        return fit_weighted(self.estimator, self.X, self.y, weights, **self.params)

    @property
    def goal(self) -> Floats:
        """The outcome as a column, or a 0/1 column for each class."""
        if self.classes is None:
            return self.y[:, None]  # type: ignore[no-any-return]
        return np.asarray(self.y[:, None] == self.classes, np.float64)

    def guess(self, model: Any, X: Any) -> Floats:
        """A fitted model's prediction of `goal`."""
        if self.classes is None:
            return np.asarray(model.predict(X), np.float64).reshape(-1, 1)
        if not hasattr(model, "predict_proba"):
            return np.asarray(model.predict(X)[:, None] == self.classes, np.float64)
        chances = np.zeros((X.shape[0], len(self.classes)))
        seen = np.searchsorted(self.classes, getattr(model, "classes_", self.classes))
        chances[:, seen] = model.predict_proba(X)
        return chances

    def shuffled(self, runtime: Runtime) -> Ints:
        """The rows that count, in a seeded order that their order in the table does not decide."""
        weights = self.combined(np.ones(len(self.y)))
        level = self.y if self.classes is None else self.goal.argmax(axis=1)
        keys = np.array([level, weights], np.float64).T
        rows, _ = canonical_order(keys, np.zeros(len(keys), np.int64), runtime, row_hashes(self.X))
        return rows[weights[rows] > 0]

    def cross_fit(self, ratio: Floats | None, n_folds: int) -> Iterator[tuple[Ints, Any]]:
        """Each fold's rows, and the model fitted without them. Classes are spread over folds."""
        dealt = np.argsort(self.goal.argmax(axis=1), kind="stable")
        tolerant = replace(self, estimator=_tolerating_new_labels(self.estimator))
        folds = deal_folds(dealt, np.zeros_like(dealt), n_folds, self.units)
        for fold in range(folds.max() + 1):
            out, kept = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            yield out, tolerant[kept].fit(None if ratio is None else ratio[kept])


def row_hashes(X: Any) -> Floats:
    """A number for each row that its values alone decide."""
    if hasattr(X, "toarray"):
        return np.asarray(X @ np.sqrt(2 + np.arange(X.shape[1])), np.float64).ravel()
    frame, total = pd.DataFrame(X), np.zeros(len(X), np.uint64)
    for name in frame:
        total += pd.util.hash_pandas_object(frame[name], index=False).to_numpy()
    return total.astype(np.float64)


def _tolerating_new_labels(estimator: Any) -> Any:
    """A fold may hold the only rows of a label, which should not stop the others' model."""
    copy = clone(estimator)
    for part in copy.get_params().values():
        if isinstance(part, OneHotEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="ignore")
        elif isinstance(part, OrdinalEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="use_encoded_value", unknown_value=-1)
    return copy


def _validates(name: str) -> bool:
    return "eval" in name or name.endswith("_val")
