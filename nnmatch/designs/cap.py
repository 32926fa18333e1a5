"""Capping each arm's weights at a quantile, which trades balance for a smaller variance."""

from dataclasses import replace

import numpy as np

from nnmatch.designs.base import Weighting
from nnmatch.inputs.sample import Sample
from nnmatch.support.notes import Note


def capped(weighting: Weighting, sample: Sample, quantile: float) -> Weighting:
    """The survey weights are left as they are; only the scheme's own factor is capped."""
    factor = weighting.weights / sample.survey
    caps = [np.quantile(factor[rows & (factor > 0)], quantile) for rows in sample.arms.members]
    cap = np.array(caps)[sample.arms.codes]
    is_above = factor > cap * (1 + 1e-12)  # an arm of equal weights differs by rounding
    count = sample.arms.count(is_above)
    text = (
        f"Capped the weights of {count} at their arm's {quantile:g} quantile. "
        "The balance shown is that of the capped weights."
    )
    return replace(
        weighting,
        weights=np.where(is_above, cap * sample.survey, weighting.weights),
        normalise=True,
        estimated=tuple(
            replace(part, weight_slope=part.weight_slope * ~is_above)
            for part in weighting.estimated
        ),
        notes=(*weighting.notes, Note("capped", text, facts=count)),
    )
