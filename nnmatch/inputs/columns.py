"""Whether a column can play its part: as a measurement or as a category."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from nnmatch.inputs.fields import Field
from nnmatch.support.arrays import Floats
from nnmatch.support.spelling import brief, some

MAX_LEVELS = 1000
_DATE_KINDS = {"date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period"}
_NUMBER_LIKE = re.compile(r"[-+($€£ ]*\.?\d[\d,.' \u00a0]*([eE][-+]?\d+)?[ %)€]*")
_MISSING_LIKE = {"na", "n/a", "nan", "null", "none", "missing", "unknown", ".", "-", "?"}
_YES_NO = ({"1": True, "0": False}, {"yes": True, "no": False}, {"true": True, "false": False})


def measurements(field: Field, role: str) -> Floats:
    """A column that must hold numbers (or yes and no), NaN where it is missing."""
    if field.holds_numbers:
        return field.numbers
    codes, labels = field.levels
    meanings = labels if Field(pd.Series(labels)).holds_numbers else yes_or_no(labels)
    if meanings is None:
        words = [label for label in labels if not _NUMBER_LIKE.fullmatch(str(label))]
        kind = "dates or times" if types.infer_dtype(labels) in _DATE_KINDS else "text"
        raise ValueError(
            f"The {role} {brief(field.name)} holds {kind}, such as {some(words or labels, 3)}; "
            "convert it to numbers (0 and 1 for an event)."
        )
    return np.array([*meanings, np.nan], np.float64)[codes]


def check_category(column: Hashable, labels: list[Any], n_rows: int, declared: bool) -> None:
    """Refuse a column that would make nonsense as categories."""
    name = brief(column)
    if not declared:
        _refuse_disguises(name, labels)
    if len(labels) >= 10 and len(labels) > n_rows / 2:
        raise ValueError(
            f"Column {name} has {len(labels):,} distinct values in {n_rows:,} rows, so it "
            "looks like an identifier; leave it out, or group its values."
        )
    if len(labels) > MAX_LEVELS:
        raise ValueError(
            f"Column {name} has {len(labels):,} categories and the limit is {MAX_LEVELS:,}; "
            "group them, or match on it with `exact`."
        )


def _refuse_disguises(name: str, labels: list[Any]) -> None:
    """Dates, numbers stored as text, and one label spelled in two ways."""
    accept = (
        "or, if these really are categories, give it a categorical dtype (or list it in "
        "`categorical`, if the call has that option)"
    )
    if (kind := types.infer_dtype(labels)) in _DATE_KINDS | {"complex"}:
        raise ValueError(
            f"Column {name} holds {kind} values; convert them to numbers "
            f"(such as days since a start), {accept}."
        )
    texts = [str(label).strip() for label in labels]
    words = [text for text in texts if not _NUMBER_LIKE.fullmatch(text)]
    n_numbers = len(texts) - len(words)
    only_gaps = n_numbers > 0 and all(word.lower() in _MISSING_LIKE for word in words)
    if only_gaps or n_numbers > max(10, len(words)):
        stray = f" beside {some(words, 3)}" if words else ""
        example = next(filter(_NUMBER_LIKE.fullmatch, texts))
        raise ValueError(
            f"Column {name} is text but looks like numbers ({example!r}{stray}); "
            f"convert it with pandas.to_numeric, {accept}."
        )
    first: dict[str, Any] = {}
    for label, text in zip(labels, texts, strict=True):
        if (twin := first.setdefault(text.casefold(), label)) is not label:
            raise ValueError(
                f"Column {name} has labels that differ only in case or spaces "
                f"({some([twin, label])}); spell them alike, {accept}."
            )


def yes_or_no(labels: list[Any]) -> list[bool] | None:
    words = [str(int(label) if label in (0, 1) else label).strip().lower() for label in labels]
    for vocabulary in _YES_NO:
        if set(words) <= vocabulary.keys():
            return [vocabulary[word] for word in words]
    return None
