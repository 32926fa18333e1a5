"""Weights that are not fitted here: none, or the user's own."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.base import Request, Weighting
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.fields import Field
from nnmatch.inputs.gaps import by_arm
from nnmatch.inputs.sample import Sample
from nnmatch.support.arrays import Floats
from nnmatch.support.spelling import brief


def unweighted(request: Request) -> Weighting:
    return Weighting(request.sample.survey, request.sample.target(request.estimand))


def read_own_weights(table: pd.DataFrame, weights: Any) -> Floats:
    """One number per row of the table: a column's name, a Series (by index) or an array."""
    if isinstance(weights, Hashable) and weights in table.columns:
        weights = table[weights]
    if isinstance(weights, pd.Series) and not weights.index.equals(table.index):
        if not (
            weights.index.is_unique
            and table.index.is_unique
            and table.index.isin(weights.index).all()
        ):
            raise ValueError(
                "The weights' index does not match the data's; align them, "
                "or pass an array in row order."
            )
        weights = weights.reindex(table.index)
    if np.shape(weights) != (len(table),):
        raise ValueError(
            f"The weights have shape {np.shape(weights)}; "
            f"give one for each of the {len(table):,} rows."
        )
    return measurements(Field(pd.Series(weights, name="scheme")), "weight").copy()


def implied_estimand(sample: Sample, per_input_row: Floats) -> str:
    """Weights that leave one arm as it is, and not the other, aim at that arm."""
    weights = per_input_row[sample.rows]
    control, treated = (np.ptp(weights[sample.treated == arm]) == 0 for arm in (0, 1))
    return "ATE" if control == treated else "ATT" if treated else "ATC"


def own_weights(request: Request, per_input_row: Floats) -> Weighting:
    sample = request.sample
    weights = per_input_row[sample.rows]
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"The weights are missing, infinite or negative in {by_arm(bad, sample.treated)}; "
            "give every row a weight of 0 or more."
        )
    if not (weights[sample.treated].any() and weights[~sample.treated].any()):
        raise ValueError("The weights are 0 for a whole arm; both arms need some weight.")
    notes = ["The standard error treats the given weights as known."]
    if (survey := sample.roles.sample_weight) is not None:
        notes.append(
            f"The given weights are multiplied by {brief(survey)}, so they must not include it."
        )
    return Weighting(weights * sample.survey, sample.target(request.estimand), notes=tuple(notes))
