"""Finding columns in a user's table."""

import os
from collections import Counter
from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nnmatch.inputs.arrow import from_polars, with_pandas_index
from nnmatch.support.spelling import brief, option, some


def as_frame(data: Any, name: str = "data") -> pd.DataFrame:
    """A pandas view of a pandas, Polars or PyArrow table. Callers must not write to it."""
    if isinstance(data, str | os.PathLike):
        raise ValueError(f"{name} must be a table, not a path; load it with nnmatch.read.")
    frame = _in_pandas(data)
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"{name} must be a pandas, Polars or PyArrow table in memory, not "
            f"{type(data).__module__.partition('.')[0]}'s {type(data).__name__}; "
            "convert it, or load it with .collect() or .compute()."
        )
    if frame.empty:
        raise ValueError(
            f"{name} has {len(frame)} rows and {frame.shape[1]} columns; pass some data."
        )
    return frame


def _in_pandas(data: Any) -> Any:
    if isinstance(data, pa.Table | pa.RecordBatch):
        return with_pandas_index(data)
    if hasattr(type(data), "get_columns") and hasattr(type(data), "to_arrow"):
        return from_polars(data)
    return data.to_pandas() if hasattr(type(data), "to_pandas") else data


def snapshot(data: Any) -> pd.DataFrame:
    """A copy that later edits to the user's table cannot reach."""
    return as_frame(data).copy()


def is_table(data: Any) -> bool:
    return hasattr(data, "columns")


def is_distributed(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def as_features(data: Any, name: str) -> pd.DataFrame:
    """A table, or an array (one column if it is flat) with columns 0, 1, ..."""
    if is_table(data):
        return as_frame(data, name)
    if hasattr(data, "toarray"):
        raise ValueError(f"{name} is sparse, which is not supported; pass {name}.toarray().")
    array = np.asarray(data)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} has {array.ndim} dimensions; pass rows by columns.")
    return as_frame(pd.DataFrame(array, copy=False).infer_objects(), name)


def aligned(data: Any, name: str, columns: Iterable[Hashable], named: bool) -> pd.DataFrame:
    """Features in the order of `columns`: by name if both sides are tables, else by position."""
    frame, expected = as_features(data, name), list(columns)
    if named and is_table(data):
        if frame.columns.tolist() == expected:
            return frame
        lacking = [label for label in expected if label not in frame.columns]
        extra = [label for label in frame.columns if label not in expected]
        if lacking or extra:
            found = {"lacks": lacking, "adds": extra}
            faults = [f"{verb} {some(labels)}" for verb, labels in found.items() if labels]
            raise ValueError(f"{name} {' and '.join(faults)}; give both tables the same columns.")
        require_columns(frame.columns, name, expected)
        return frame[expected]
    if frame.shape[1] != len(expected):
        raise ValueError(
            f"{name} has {frame.shape[1]} columns where {len(expected)} are expected; "
            "give both samples the same columns."
        )
    return frame.set_axis(pd.Index(expected), axis=1)


def column_names(role: str, names: Any) -> tuple[Hashable, ...]:
    """One name or several, as a tuple."""
    if names is None:
        return ()
    listed = (names,) if isinstance(names, str) or not isinstance(names, Iterable) else tuple(names)
    if not all(isinstance(name, Hashable) for name in listed):
        raise ValueError(f"{option(role, '')} must be a list of column names, not {brief(names)}.")
    if repeated := [name for name, count in Counter(listed).items() if count > 1]:
        raise ValueError(
            f"{option(role, '')} lists {some(repeated)} more than once; list each column once."
        )
    return listed


def require_columns(available: pd.Index, role: str, names: Iterable[Any]) -> None:
    for name in names:
        if not isinstance(name, Hashable):
            raise ValueError(
                f"{option(role, '')} must be the name of one column, not a {type(name).__name__}."
            )
        try:
            place = available.get_loc(name)
        except KeyError:
            spelled = {str(label).strip().lower(): label for label in available}
            near = get_close_matches(str(name).strip().lower(), spelled, n=1)
            hint = f"Did you mean {brief(spelled[near[0]])}?" if near else ""
            raise ValueError(
                f"{option(role, '')} names {brief(name)}, which is not a column. "
                + (hint or f"The columns are {some(available, 12)}.")
            ) from None
        if not isinstance(place, int):
            raise ValueError(f"Several columns are named {brief(name)}; rename all but one.")
