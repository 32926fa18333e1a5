"""Survey weights, given as a column's name or as numbers."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.inputs.columns import measurements
from nnmatch.inputs.fields import Field
from nnmatch.inputs.tables import require_columns
from nnmatch.ratios.base import checked_weights
from nnmatch.support.arrays import Floats
from nnmatch.support.spelling import option


def survey_weights(table: pd.DataFrame, given: Any, name: str) -> Floats:
    """One for each row; equal if none are given."""
    if given is None:
        return np.ones(len(table))
    if isinstance(given, Hashable):
        require_columns(table.columns, name, [given])
        given = measurements(Field(table[given]), name)
    elif isinstance(given, pd.Series) and _is_reordered(given.index, table.index):
        given = given.reindex(table.index)
    return checked_weights(given, len(table), option(name))


def pair_weights(
    source: pd.DataFrame, target: pd.DataFrame, sample_weight: Any, target_weight: Any
) -> Floats | None:
    """The source's and then the target's; None if neither table has any."""
    if sample_weight is None and target_weight is None:
        return None
    return np.append(
        survey_weights(source, sample_weight, "sample_weight"),
        survey_weights(target, target_weight, "target_weight"),
    )


def _is_reordered(given: pd.Index, rows: pd.Index) -> bool:
    return not given.equals(rows) and given.is_unique and bool(rows.isin(given).all())
