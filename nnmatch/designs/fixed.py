"""Weights that are not fitted here: none, or the user's own."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.base import Request, Weighting
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.fields import Field
from nnmatch.inputs.sample import Sample
from nnmatch.support.arrays import Floats
from nnmatch.support.notes import Note
from nnmatch.support.spelling import option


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


def implied_estimand(sample: Sample, weights: Floats) -> str:
    """Weights that leave one arm as it is, and no other, aim at that arm."""
    even = [arm for arm, rows in enumerate(sample.arms.members) if np.ptp(weights[rows]) == 0]
    if even == [sample.arms.treated]:
        return "ATT"
    return "ATC" if even == [0] else "ATE"


def own_weights(request: Request) -> Weighting:
    sample, weights = request.sample, request.options.own_weights[request.positions]
    if invalid := sample.arms.count(~(np.isfinite(weights) & (weights >= 0))):
        raise ValueError(
            f"The weights are missing, infinite or negative in {invalid}; "
            "give every row a weight of 0 or more."
        )
    if not sample.arms.sums(weights).all():
        raise ValueError("The weights are 0 for a whole arm; each arm needs some weight.")
    notes = [Note("known weights", "The standard error treats the given weights as known.")]
    if sample.has_survey_weights:
        text = (
            f"The given weights are multiplied by {option('sample_weight')}, "
            "so they must not include it."
        )
        notes.append(Note("multiplied weights", text))
    return Weighting(weights * sample.survey, sample.target(request.estimand), notes=tuple(notes))
