"""The user's table, changed no more than the learner needs."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import InputTags, get_tags

from nnmatch.inputs.tables import as_features, as_frame, is_table
from nnmatch.learners.user_model import wrapped_parts
from nnmatch.ratios.coding import Coding, as_numbers

_LEVELS_FOR_ONE_HOT = 1000


@dataclass(frozen=True)
class AsGiven:
    def __call__(self, X: Any) -> Any:
        if is_table(X):
            return as_frame(X)
        return X.tocsr() if hasattr(X, "tocsr") else X


@dataclass(frozen=True)
class WithCategories:
    """For boosted trees: labels get the categorical dtype, where a new one counts as a gap."""

    types: dict[Hashable, pd.CategoricalDtype | None]  # of the columns to convert; None for numbers

    @classmethod
    def learn(cls, X: pd.DataFrame, most_levels: int | None) -> WithCategories:
        types: dict[Hashable, pd.CategoricalDtype | None] = {}
        for name, column in X.items():
            if as_numbers(column) is None:
                dtype = column.astype("category").dtype
                assert isinstance(dtype, pd.CategoricalDtype)
                if most_levels and len(dtype.categories) > most_levels:
                    counts = column.astype(dtype).value_counts(sort=False)
                    dtype = pd.CategoricalDtype(list(counts.nlargest(most_levels).index))
                types[name] = dtype
            elif column.dtype.kind not in "fiub" or isinstance(column.dtype, pd.ArrowDtype):
                types[name] = None
        return cls(types)

    def __call__(self, X: Any) -> pd.DataFrame:
        frame = as_features(X, "X").copy(deep=False)
        for name, dtype in self.types.items():
            if dtype is None:
                frame[name] = as_numbers(frame[name])
            else:
                codes = dtype.categories.get_indexer(pd.Index(frame[name].astype(object)))
                frame[name] = pd.Categorical.from_codes(codes, dtype=dtype)
        return frame


@dataclass(frozen=True)
class AsNumbers:
    """For a learner that takes only numbers. A table keeps its names."""

    coding: Coding
    keeps_gaps: bool

    def __call__(self, X: Any) -> Any:
        frame, encoding = as_features(X, "X"), self.coding.encoding
        values = self.coding.encode(frame)
        if self.keeps_gaps:
            for position, column in enumerate(encoding.columns):
                if column.levels is None:
                    first = encoding.source.searchsorted(position)
                    values[:, first] = as_numbers(frame.iloc[:, position])
        if not is_table(X):
            return values
        return pd.DataFrame(values, frame.index, _distinct(encoding.labels), copy=False)


@dataclass(frozen=True)
class FillingGaps:
    """For complete numbers: later rows are changed only if they have gaps."""

    coding: Coding

    def __call__(self, X: Any) -> Any:
        frame = as_features(X, "X")
        if not frame.isna().to_numpy().any():
            return AsGiven()(X)
        values = self.coding.encode(frame)
        return pd.DataFrame(values, frame.index, frame.columns) if is_table(X) else values


Presenter = AsGiven | WithCategories | AsNumbers | FillingGaps


def present(estimator: Any, X: Any) -> tuple[Any, Presenter]:
    """The estimator to fit, and what turns X or any later rows into its input."""
    learners = _first_to_see_the_rows(estimator)
    if hasattr(X, "toarray") or all(map(_reads_tables, learners)):
        return estimator, AsGiven()
    frame = as_features(X, "X")
    if all(map(_splits_categories, learners)):
        limits = [learner.max_bins for learner in learners if hasattr(learner, "max_bins")]
        typed = WithCategories.learn(frame, min(limits, default=None))
        if not typed.types:
            return estimator, AsGiven()
        return _with_categories_enabled(estimator), typed
    keeps_gaps = all(_input_tags(learner).allow_nan for learner in learners)
    only_numbers = all(dtype.kind in "fiub" for dtype in frame.dtypes)
    if only_numbers and keeps_gaps:
        return estimator, AsGiven()
    coding = Coding.learn({"X": frame}, _LEVELS_FOR_ONE_HOT)
    if only_numbers and len(coding.encoding.labels) == frame.shape[1]:
        return estimator, FillingGaps(coding)
    return estimator, AsNumbers(coding, keeps_gaps)


def _first_to_see_the_rows(estimator: Any) -> list[Any]:
    parts = [] if isinstance(estimator, Pipeline) else wrapped_parts(estimator)
    parts = [part for part in parts if part is not getattr(estimator, "final_estimator", None)]
    return [learner for part in parts for learner in _first_to_see_the_rows(part)] or [estimator]


def _input_tags(learner: Any) -> InputTags:
    return get_tags(learner).input_tags if hasattr(learner, "__sklearn_tags__") else InputTags()


def _libraries(learner: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(learner).__mro__}


def _reads_tables(learner: Any) -> bool:
    if "xgboost" in _libraries(learner):  # whose tags promise text, but which takes only categories
        return False
    return (
        isinstance(learner, Pipeline)
        or "catboost" in _libraries(learner)
        or (_input_tags(learner).string and _input_tags(learner).allow_nan)
    )


def _splits_categories(learner: Any) -> bool:
    if "xgboost" in _libraries(learner):
        return bool(learner.booster != "gblinear" and learner.tree_method != "exact")
    lists_them = getattr(learner, "categorical_features", None) is not None
    return lists_them or "lightgbm" in _libraries(learner)


def _with_categories_enabled(estimator: Any) -> Any:
    """XGBoost refuses categories unless it is told to take them."""
    switches = [name for name in estimator.get_params() if name.endswith("enable_categorical")]
    return clone(estimator).set_params(**dict.fromkeys(switches, True))


def _distinct(labels: list[str]) -> list[str]:
    """Names that any learner accepts: LightGBM and XGBoost refuse some punctuation."""
    names = pd.Series(labels).str.replace(": ", "_").str.replace(r'[\[\]{}<":,]', "_", regex=True)
    repeats = names.groupby(names).cumcount()
    return list(np.where(repeats > 0, names + "_" + repeats.astype(str), names).tolist())
