"""How concentrated each arm's weights are, and how far its matches reach."""

import numpy as np
import pandas as pd

from nnmatch.designs.base import Weighting
from nnmatch.inputs.sample import ARMS
from nnmatch.support.arrays import Bools, Floats, effective_size


def relative_weights(weights: Floats, treated: Bools) -> Floats:
    """Weights with mean 1 in each arm, so that schemes can be compared."""
    arm = treated.astype(np.int64)
    return weights / (np.bincount(arm, weights) / np.bincount(arm))[arm]


def weight_table(weighting: Weighting, treated: Bools, unsupported: Bools) -> pd.DataFrame:
    """A row per arm."""
    rows, matches = {}, weighting.matches
    for arm in (1, 0):
        members = treated == arm
        weights = weighting.weights[members]
        row = rows[ARMS[arm]] = {
            "units": len(weights),
            "used": int(np.count_nonzero(weights)),
            "ess": effective_size(weights),
            "max_weight": weights.max() / weights.mean(),
            "unsupported": int(unsupported[members].sum()),
        }
        if matches is not None and (asking := matches.sides.get(1 - arm)) is not None:
            reach = asking.balls.radius[asking.balls.size > 0].round(12)
            row |= {
                "max_matches": asking.balls.size.max(),
                "median_distance": np.median(reach),
                "max_distance": reach.max(),
            }
        if matches is not None and (giving := matches.sides.get(arm)) is not None:
            row["max_reuse"] = matches.times_used(giving).max()
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("arm")
