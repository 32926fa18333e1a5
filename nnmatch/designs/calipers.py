"""Calipers: the largest distance between partners, or their largest difference in each column."""

from collections.abc import Hashable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.inputs.fields import Field
from nnmatch.inputs.study import Study
from nnmatch.support.arrays import Floats
from nnmatch.support.choices import number_between
from nnmatch.support.spelling import brief, option, setting

LOGIT = "logit"  # as a key: of the propensity, in standard deviations
Widths = dict[Hashable, float | timedelta]
_DAY = pd.Timedelta(days=1)


def checked_caliper(caliper: Any) -> float | Widths:
    if not isinstance(caliper, Mapping):
        return number_between("caliper", caliper, 0, np.inf)
    if not caliper:
        raise ValueError(f"{option('caliper')} is empty; name a column, or leave it out.")
    return {name: _checked_width(name, width) for name, width in caliper.items()}


def _checked_width(name: Hashable, width: Any) -> float | timedelta:
    if isinstance(width, timedelta | np.timedelta64):
        if name != LOGIT and pd.Timedelta(width) >= timedelta(0):
            return pd.Timedelta(width).to_pytimedelta()
    elif isinstance(width, Real) and not isinstance(width, bool) and 0 <= float(width) < np.inf:
        return float(width)
    raise ValueError(
        f"The {option('caliper')} on {brief(name)} is {brief(width)}; use a number from 0: "
        "standard deviations for the logit, days for a date, and a column's own units."
    )


def gauges(study: Study, widths: Widths) -> dict[Hashable, tuple[Floats, float]]:
    """Each caliper column as numbers, with its width. Dates and durations are in days."""
    return {name: _gauge(study, name, width) for name, width in widths.items() if name != LOGIT}


def _gauge(study: Study, name: Hashable, width: float | timedelta) -> tuple[Floats, float]:
    field = study.rows.field(name)
    if not field.holds_numbers:
        field = _as_dates(field)
    if not isinstance(width, timedelta):
        return field.numbers, width
    if not field.is_time:
        raise ValueError(
            f"The {option('caliper')} on {brief(name)} is a length of time, and that column holds "
            "numbers; give the caliper in its units."
        )
    return field.numbers, width / _DAY


def _as_dates(field: Field) -> Field:
    try:
        return Field(pd.to_datetime(field.column.astype(str), format="ISO8601", utc=True))
    except ValueError:
        raise ValueError(
            f"The {option('caliper')} column {brief(field.name)} holds neither numbers nor dates "
            f"such as 2024-01-31; convert it, or match a category by {option('exact')}."
        ) from None


def in_words(caliper: float | Widths, is_on_a_score: bool) -> str:
    if not isinstance(caliper, dict):
        if not is_on_a_score:
            return f"{caliper:g}"
        caliper = {LOGIT: caliper}
    return " and ".join(_width_in_words(name, width) for name, width in caliper.items())


def _width_in_words(name: Hashable, width: float | timedelta) -> str:
    if isinstance(width, timedelta):
        return f"{width / _DAY:g} days in {name}"
    return (
        f"{width:g} standard deviations of the logit" if name == LOGIT else f"{width:g} in {name}"
    )


def nobody_within(caliper: float | Widths) -> ValueError:
    return ValueError(
        f"No unit has a match within {setting('caliper', caliper)}; use a wider caliper."
    )
