"""Reading an estimator's inputs: tables by column name, arrays by scikit-learn's rules."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from nnmatch.inputs.columns import measurements
from nnmatch.inputs.fields import Field
from nnmatch.inputs.tables import aligned, as_frame, is_table, require_columns
from nnmatch.support.errors import NnmatchWarning, warn


def check_row_order(X: Any, y: Any) -> None:
    """scikit-learn pairs X and y by position, which pandas users may not expect."""
    if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.Series)) or X.index.equals(y.index):
        return
    if len(X) == len(y) and X.index.is_unique and X.index.isin(y.index).all():
        warn(
            NnmatchWarning(
                "X and y have the same row labels in different orders, and are paired by position. "
                "Pass y.loc[X.index] to pair them by label, or y.to_numpy() if position is right."
            )
        )


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """Rows stay the kind of object that `fit` saw: a pandas table or an array."""

    _set_last: str  # the attribute that shows that `fit` finished

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read_training(self, X: Any, y: Any) -> tuple[Any, Any]:
        self._columns: pd.Index | None = None
        if is_table(X):
            X = as_frame(X, "X")
            require_columns(X.columns, "X", X.columns)
            self._columns, self.n_features_in_ = X.columns, X.shape[1]
            self.feature_names_in_ = np.asarray(X.columns, object)
        else:
            X = self._read_array(X, reset=True)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None; pass y.")
        check_row_order(X, y)
        outcome = column_or_1d(y, warn=True)
        if not is_classifier(self):
            outcome = measurements(Field(pd.Series(outcome, name="y")), "outcome")
        if len(outcome) != len(X):
            raise ValueError(f"X has {len(X):,} rows and y has {len(outcome):,}; pass one y a row.")
        is_gap = ~np.isfinite(outcome) if outcome.dtype.kind == "f" else pd.isna(outcome)
        if gaps := np.count_nonzero(is_gap):
            raise ValueError(f"y has {gaps:,} missing (NaN) or infinite values; leave them out.")
        if is_classifier(self):
            check_classification_targets(outcome)
        return X, outcome

    def _read_other(self, X: Any, name: str) -> Any:
        """Another sample of the same columns."""
        if self._columns is not None:
            return aligned(X, name, self._columns, named=True)
        return aligned(X, name, range(self.n_features_in_), named=False).to_numpy()

    def _read_new(self, X: Any) -> Any:
        check_is_fitted(self, self._set_last)
        if self._columns is None and not is_table(X):
            return self._read_array(X, reset=False)
        return self._read_other(X, "X")

    def _read_array(self, X: Any, reset: bool) -> Any:
        array = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        if array.dtype == object and not any(isinstance(value, str) for value in array.flat):
            return array.astype(np.float64)
        return array
