"""What a typed value means in a column: a label, the code behind a label, a number or a date."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.files.header import fold, tidy
from nnmatch.inputs.columns import yes_or_no
from nnmatch.inputs.fields import CodedLabel, Field
from nnmatch.support.arrays import Bools
from nnmatch.support.spelling import brief, option, some

_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # or decimals: it cannot be told


def number_in(value: Any) -> Decimal | None:
    """Exact, however many digits it has."""
    text = fold(value)
    is_number = _NUMBER.fullmatch(text) and not _THOUSANDS.fullmatch(text)
    return Decimal(text.replace(",", ".")) if is_number else None


def rows_meant(column: pd.Series, typed: str) -> Bools:
    """The rows that hold this value, as a missing code means it: 0 is not "no" here."""
    field = Field(column)
    if column.dtype.kind == "f":
        return _equal_floats(field.numbers, number_in(typed))
    if column.dtype.kind in "iu":
        number = number_in(typed)
        if number is None or number != int(number):
            return np.zeros(len(column), bool)
        return (column == int(number)).to_numpy(bool, na_value=False)
    codes, labels = field.levels
    return np.isin(codes, _positions(labels, typed))


def levels_meant(column: pd.Series, typed: str, role: str) -> list[Any]:
    """The column's own values that the text given for the option `role` stands for."""
    labels = Field(column).levels[1]
    positions = _positions(labels, typed)
    if not positions and (answers := yes_or_no(labels)) and (answer := yes_or_no([typed])):
        positions = [at for at, meaning in enumerate(answers) if [meaning] == answer]
    if not positions:
        raise ValueError(
            f"{option(role)} {typed} is not a value of {brief(column.name)}; "
            f"use one of {some(labels, 12)}."
        )
    return [labels[at] for at in positions]


def level_meant(column: pd.Series, typed: str, role: str) -> Any:
    level, *others = levels_meant(column, typed, role)
    if others:
        raise ValueError(
            f"{option(role)} {typed} could be any of {some([level, *others])} in "
            f"{brief(column.name)}; spell it exactly."
        )
    return level


def _positions(labels: list[Any], typed: str) -> list[int]:
    """By the closest reading that fits any label."""
    if labels and all(isinstance(label, float) for label in labels):
        return np.flatnonzero(_equal_floats(np.array(labels), number_in(typed))).tolist()
    for reading in (tidy, fold, number_in, _moment):
        if (meant := reading(typed)) is None:
            continue
        for values in (labels, [label.code for label in labels if isinstance(label, CodedLabel)]):
            if positions := [at for at, value in enumerate(values) if reading(value) == meant]:
                return positions
    return []


def _moment(value: Any) -> Any:
    is_date = re.match(r"\d{4}-\d\d-\d\d", str(value))
    return pd.to_datetime(str(value), errors="coerce", utc=True) if is_date else None


def _equal_floats(values: Any, number: Decimal | None) -> Bools:
    """In the precision that the column was saved in: single precision has no 999.9."""
    if number is None:
        return np.zeros(len(values), bool)
    with np.errstate(over="ignore"):
        is_single = np.array_equal(values.astype(np.float32), values, equal_nan=True)
        meant = float(np.float32(float(number))) if is_single else float(number)
    return np.asarray(values == meant)
