"""Two ways in which scikit-learn hands `fit` the wrong unlabelled rows without an error.

A Pipeline does not pass them through its earlier steps, and cross-validation slices them by fold
when they are as many as the source's. The guards look for the marks that each leaves on the data.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.inputs.tables import is_table
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.errors import CovariateWarning, warn
from nnmatch.support.spelling import option

_EXACTLY = 1e-5  # allows for single precision
_ANOTHER_SCALE, _MOVED = 4.0, 0.25  # in the source's standard deviations, or as a ratio of them


@dataclass(frozen=True, eq=False)
class Unsplit:
    """Unlabelled rows that cross-validation passes whole to every fold.

    scikit-learn slices any argument of `fit` that has as many rows as X. This wrapper has no
    length, so it is left alone.

    Parameters
    ----------
    rows : table or array
        What you would pass as `X_target` or `X_source`.

    Examples
    --------
    >>> import nnmatch
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import GridSearchCV
    >>> X, X_target = np.random.default_rng(0).normal(size=(2, 200, 1))
    >>> model = nnmatch.CovariateShiftRegressor(Ridge(), density_ratio="matching")
    >>> search = GridSearchCV(model, {"estimator__alpha": [1, 1000]}, cv=2)
    >>> search.fit(X, 2 * X[:, 0], X_target=nnmatch.Unsplit(X_target)).best_params_
    {'estimator__alpha': 1}
    """

    rows: Any


def unlabelled_rows(rows: Any, name: str, X: Any) -> Any:
    """The rows, unwrapped, once they are checked against X as `fit` received it."""
    if isinstance(rows, Unsplit):
        rows = rows.rows
    elif _sliced_alike(rows, X):
        warn(
            CovariateWarning(
                f"{name} has the same row numbers as X, as it does when cross-validation slices "
                f"it by fold; pass {name}=nnmatch.Unsplit({name}) to use all of its rows."
            )
        )
    _check_preprocessing(X, rows, name)
    return rows


def check_fitted_ratio(ratio: Any, X: Any, weights: Floats) -> None:
    """A ratio has mean 1 over the source that it was fitted on, and was fitted on its names."""
    lost_names = hasattr(ratio, "feature_names_in_") and not is_table(X)
    is_elsewhere = not 1 / _ANOTHER_SCALE < weights.mean() < _ANOTHER_SCALE
    if lost_names or is_elsewhere:
        _report(
            bool(_is_rescaled(_numbers(X)).any()), f"the rows that {option('density_ratio')} saw"
        )


def _sliced_alike(rows: Any, X: Any) -> bool:
    """Whether two tables hold one selection of row numbers, though not the same rows."""
    if not (isinstance(rows, pd.DataFrame) and isinstance(X, pd.DataFrame)):
        return False
    if X.index.name is not None or X.index.dtype.kind != "i" or not X.index.equals(rows.index):
        return False
    is_whole = np.array_equal(X.index, np.arange(len(X)))
    return not is_whole and not any(name in rows and X[name].equals(rows[name]) for name in X)


def _check_preprocessing(X: Any, rows: Any, name: str) -> None:
    source = _numbers(X)
    rescaled = _is_rescaled(source)
    if is_table(rows) and not is_table(X):
        _report(bool(rescaled.any()), name)
    elif rescaled.any():
        if isinstance(rows, pd.DataFrame) and isinstance(X, pd.DataFrame):
            rows = rows.reindex(columns=X.columns)
        target = _numbers(rows)
        if target.shape[1] != source.shape[1] or len(target) < 30:
            return
        source, target = source[:, rescaled], target[:, rescaled]
        moved = np.abs(target.mean(axis=0) - source.mean(axis=0)) / source.std(axis=0)
        stretched = np.log((target.std(axis=0) / source.std(axis=0)).clip(1e-9))
        if np.mean((moved > _ANOTHER_SCALE) | (stretched > np.log(_ANOTHER_SCALE))) > 0.5:
            _report(True, name)
        elif source.shape[1] > 2 and (np.maximum(moved, np.abs(stretched)) > _MOVED).all():
            _report(False, name)


def _numbers(rows: Any) -> Floats:
    """Rows by columns, with NaN for a column that does not hold numbers."""
    if hasattr(rows, "toarray") or np.ndim(rows) != 2:
        return np.empty((0, 0))
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(np.asarray(rows))
    is_number = np.array([dtype.kind in "fiub" for dtype in frame.dtypes], bool)
    if is_number.all():
        return np.asfortranarray(frame.to_numpy(np.float64, na_value=np.nan))
    values = np.full(frame.shape, np.nan, order="F")
    values[:, is_number] = frame.loc[:, is_number].to_numpy(np.float64, na_value=np.nan)
    return values


def _is_rescaled(values: Floats) -> Bools:
    """The columns that a scaler fitted on these very rows has been applied to."""
    rescaled = np.zeros(values.shape[1], bool)
    for j, column in enumerate(values.T):
        if len(column) < 10 or not np.isfinite(column).all() or (column == column.round()).all():
            continue
        marks = [(column.mean(), column.std()), (column.min(), column.max())]
        if np.mean(column < -_EXACTLY) <= 0.5 <= np.mean(column <= _EXACTLY):  # the median is 0
            marks.append((0.0, np.ptp(np.quantile(column, [0.25, 0.75]))))
        rescaled[j] = (np.abs(np.array(marks) - [0, 1]) < _EXACTLY).all(axis=1).any()
    return rescaled


def _report(is_certain: bool, other: str) -> None:
    message = (
        f"X seems to have been transformed, and {other} not, which would make the weights wrong. "
        "The earlier steps of a Pipeline reach X alone: move them into "
        f"{option('preprocessor')}, or pass both samples in the same form."
    )
    if is_certain:
        raise ValueError(message)
    warn(CovariateWarning(message))
