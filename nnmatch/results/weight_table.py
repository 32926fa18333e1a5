"""How concentrated each arm's weights are, and how far its matches reach."""

from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.base import Weighting
from nnmatch.designs.matches import Matches
from nnmatch.inputs.arms import Arms
from nnmatch.support.arrays import Bools, Floats, effective_size


def relative_weights(weights: Floats, arms: Arms) -> Floats:
    """Weights with mean 1 in each arm, so that schemes can be compared."""
    return weights / (arms.sums(weights) / arms.sizes)[arms.codes]


def weight_table(weighting: Weighting, arms: Arms, unsupported: Bools) -> pd.DataFrame:
    """A row per arm."""
    rows = []
    for arm, members in enumerate(arms.members):
        weights = weighting.weights[members]
        row = {
            "units": len(weights),
            "used": int(np.count_nonzero(weights)),
            "ess": effective_size(weights),
            "max_weight": weights.max() / weights.mean(),
            "unsupported": int(unsupported[members].sum()),
        }
        rows.append(row if weighting.matches is None else row | _reach(weighting.matches, arm))
    order = arms.listed
    return pd.DataFrame(
        [rows[arm] for arm in order], pd.Index([arms.key(a) for a in order], name="arm")
    )


def _reach(matches: Matches, arm: int) -> dict[str, Any]:
    """How many matches the arm's units have and how far off; and how often its own are used."""
    sizes, radii, row = [np.empty(0)], [np.empty(0)], {}
    for side in matches.sides.values():
        own = matches.sample.arms.members[arm, side.askers] & (side.balls.size > 0)
        sizes.append(side.balls.size[own])
        radii.append(side.balls.radius[own].round(12))
    if len(reach := np.concatenate(radii)):
        row["max_matches"] = np.concatenate(sizes).max()
        row["median_distance"], row["max_distance"] = np.median(reach), reach.max()
    if arm in matches.sides:
        row["max_reuse"] = matches.times_used(matches.sides[arm]).max()
    return row
