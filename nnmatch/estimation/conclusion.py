"""From the two arms' means and their covariance to the effect on its scale."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.scale import Estimate, contrast
from nnmatch.estimation.small_samples import Doubts, few_events, few_units
from nnmatch.estimation.variance import Covariance, with_few_events
from nnmatch.inputs.sample import ARMS
from nnmatch.support.arrays import Floats, Ints


class ArmTotals(NamedTuple):
    """By arm, over the rows that have weight."""

    units: Ints
    effective_sizes: Floats
    plain_means: Floats  # weighted, without the outcome model
    events: Floats | None  # for a 0/1 outcome


@dataclass(frozen=True, eq=False)
class Conclusion:
    effect: Estimate
    arms: tuple[Estimate, ...]  # control, treated
    slopes: Floats  # of the effect in the two means
    covariance: Covariance
    doubts: Doubts


def conclude(
    means: Floats,
    covariance: Covariance,
    totals: ArmTotals,
    options: EffectOptions,
    cluster_doubts: Doubts = (),
    reported_arms: tuple[int, ...] = (0, 1),
) -> Conclusion:
    doubts = cluster_doubts or few_units(int(totals.units.min()))
    for arm in reported_arms:
        whose = f"{ARMS[arm]} units" if len(reported_arms) > 1 else "source rows"
        if totals.events is not None and (
            rare := few_events(totals.events[arm], totals.units[arm], whose)
        ):
            doubts += rare
            if options.variance == "auto":
                covariance = with_few_events(
                    covariance, arm, means[arm], totals.effective_sizes[arm]
                )
    if totals.units.min() < 2:
        covariance = replace(covariance, matrix=np.full((2, 2), np.nan))
    center, slopes = contrast(options.scale, means, totals.plain_means)
    effect = Estimate(center, covariance.std_error(slopes), options.scale != "difference")
    arms = tuple(Estimate(float(means @ unit), covariance.std_error(unit)) for unit in np.eye(2))
    return Conclusion(effect, arms, slopes, covariance, doubts)
