"""Quantile effects: an outcome is a time that is never censored, and its curves are inverted."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.survival.endpoints import Quantile
from nnmatch.inputs.follow_up import FollowUpRoles
from nnmatch.results.curves import followed
from nnmatch.results.endpoints import EndpointEffects, announced, endpoint_effects
from nnmatch.support.choices import choose, number_between
from nnmatch.support.spelling import brief


def quantile_effects(
    design: Any, outcome: Hashable, q: Any, effect: EffectOptions
) -> EndpointEffects:
    shares = [number_between("q", share, 0, 1) for share in (q if np.ndim(q) else [q])]
    scale = choose("scale", effect.scale, ("difference", "ratio"))
    roles = FollowUpRoles(outcome)
    design, curves = followed(design, roles, effect)
    if len(curves.times) < 3:
        raise ValueError(
            f"The outcome {brief(outcome)} has fewer than three values, so its quantiles say "
            "little; estimate the effect on its mean."
        )
    endpoints = [Quantile(roles, share) for share in shares]
    title = f"the quantiles of {design.study.labels[outcome]}"
    found = endpoint_effects(design, curves, endpoints, scale, title, "q")
    return announced(found, curves)  # type: ignore[no-any-return]
