"""The curves on a grid of times, with pointwise intervals and a band that holds at all of them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri

from nnmatch.estimation.covariance import outer_products
from nnmatch.estimation.estimates import largest_errors
from nnmatch.estimation.survival.curves import Curves
from nnmatch.estimation.survival.endpoints import Risk
from nnmatch.support.arrays import Floats

_FEWEST_TIMES, _MOST_TIMES, _KEPT_NUMBERS = 15, 60, 30_000_000


class Bands(NamedTuple):
    """Each has shape (arms, times)."""

    estimate: Floats
    std_error: Floats
    conf_low: Floats
    conf_high: Floats
    band_low: Floats
    band_high: Floats


def grid(curves: Curves) -> Floats:
    """The times of the events, or evenly many of them; and the end of the curves."""
    events = curves.counts.ended[:, 1].sum(axis=0) * (curves.times <= curves.latest)
    count = _KEPT_NUMBERS // (len(curves.sample) * len(curves.sample.arms))
    count, slots = np.clip(count, _FEWEST_TIMES, _MOST_TIMES), np.flatnonzero(events)
    if len(slots) > 2 * count:
        slots = events.cumsum().searchsorted(np.arange(1, count) / count * events.sum())
    return np.unique(np.append(curves.times[slots], curves.latest))


def bands(curves: Curves, times: Floats) -> Bands:
    """Limits are symmetric in the log odds, which suits risks near 0 and 1."""
    n_arms, clusters = len(curves.sample.arms), curves.follow_up.outcome.clusters
    risks, errors = np.empty((2, n_arms, len(times)))
    influence = np.empty((n_arms, len(times), clusters.count if clusters else len(curves.sample)))
    for column, time in enumerate(times.tolist()):
        found = Risk(curves.follow_up.roles, time).analyse(curves)
        for arm, terms in enumerate(found.influence):
            mean = found.mean(arm)
            risks[arm, column], errors[arm, column] = mean.value, mean.std_error
            influence[arm, column] = found.outcome.by_cluster(terms)
    draws = [largest_errors(outer_products(terms)) for terms in influence]
    widest = np.maximum(np.quantile(draws, 0.95, axis=1, keepdims=True), ndtri(0.975))
    pointwise, band = _limits(risks, errors, ndtri(0.975)), _limits(risks, errors, widest)
    return Bands(risks, errors, *pointwise, *band)


def _limits(risks: Floats, errors: Floats, multiple: Floats | float) -> tuple[Floats, Floats]:
    margins = multiple * errors
    # Within a standard error of 0 or 1 the log odds say little, and plain margins serve.
    is_inside = np.minimum(risks, 1 - risks) > 0.9 * errors + 1e-12
    inside = np.where(is_inside, risks, 0.5)
    low, high = (
        np.where(
            is_inside,
            expit(logit(inside) + side * margins / (inside * (1 - inside))),
            np.clip(risks + side * margins, 0, 1),
        )
        for side in (-1, 1)
    )
    return low, high
