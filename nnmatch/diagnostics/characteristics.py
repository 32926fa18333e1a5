"""The statistics of Table 1: one column, in groups of weighted rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from nnmatch.support.arrays import Floats, Ints, effective_size

_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True, eq=False)
class Group:
    """One arm's rows that have weight, before or after the design."""

    rows: Ints
    weights: Floats

    @cached_property
    def is_even(self) -> bool:
        return bool(np.ptp(self.weights) <= 1e-12 * self.weights[0])


def describe_numbers(values: Floats, group: Group, with_median: bool) -> dict[str, float]:
    """With equal weights these are the usual mean, standard deviation and quartiles."""
    values, weights = values.take(group.rows), group.weights
    if (gaps := np.isnan(values)).any():
        values, weights = values[~gaps], weights[~gaps]
    found: dict[str, float] = {"n": len(values), "missing": len(gaps) - len(values)}
    if not len(values):
        return found
    shares, offsets = weights / weights.sum(), values - values[0]  # so that a constant is exact
    shift, divisor = shares @ offsets, 1 - shares @ shares
    offsets -= shift
    found["mean"] = values[0] + shift
    found["sd"] = np.sqrt(shares @ offsets**2 / divisor) if divisor > 1e-12 else np.nan
    if with_median:
        quartiles = np.quantile(values, _QUARTILES) if group.is_even else _quartiles(values, shares)
        found |= dict(zip(("q1", "median", "q3"), quartiles, strict=True))
    return found


def _quartiles(values: Floats, shares: Floats) -> Floats:
    """The mean of the quantile function over a window of one effective unit's width.

    With equal weights that is the usual interpolation between neighbouring values.
    """
    order, width = np.argsort(values), 1 / effective_size(shares)
    edges = np.append(0, np.cumsum(shares[order]))
    quartiles = []
    for start in _QUARTILES * (1 - width):
        first, last = np.searchsorted(edges, [start, start + width])
        first = max(first - 1, 0)
        overlaps = np.diff(edges[first : last + 1].clip(start, start + width))
        inside = values[order[first:last]]
        quartiles.append(inside[0] + overlaps @ (inside - inside[0]) / overlaps.sum())
    return np.array(quartiles)


def describe_levels(codes: Ints, n_levels: int, group: Group) -> tuple[Ints, Floats]:
    """Each level's rows, and its share of the weight of those rows that have a level."""
    codes = codes.take(group.rows) + 1  # gaps are -1
    counts = np.bincount(codes, minlength=n_levels + 1)[1:]
    mass = counts if group.is_even else np.bincount(codes, group.weights, n_levels + 1)[1:]
    return counts, mass / (mass.sum() or np.nan)


def mean_difference(means: Floats, variances: Floats) -> float:
    """Over the root of the two arms' mean variance. With more arms, the largest of any pair."""
    variances = np.nan_to_num(variances)  # a lone unit has no spread
    pairs = combinations(range(len(means)), 2)
    return _largest(
        [_over(means[b] - means[a], np.sqrt((variances[a] + variances[b]) / 2)) for a, b in pairs]
    )


def level_difference(shares: Floats, before: Floats) -> float:
    """The Mahalanobis distance between the arms' shares, which have shape (arms, levels).

    Its covariance is the mean of the two arms' multinomial ones, `before` weighting. That is a
    diagonal matrix less two of rank one, so the inverse has a closed form.
    """
    if shares.shape[1] == 2:
        return mean_difference(shares[:, 1], before.prod(axis=1))
    distances = []
    for a, b in combinations(range(len(shares)), 2):
        middle = (before[a] + before[b]) / 2
        gap, first = shares[b] - shares[a], before[b] - before[a]
        inverse = 1 / np.where(middle == 0, np.inf, middle)
        shared = (before[a] * before[b]) @ inverse  # 0 if the arms have no level in common
        square = gap**2 @ inverse + _over(((gap * first) @ inverse) ** 2 / 4, shared)
        distances.append(float(np.sqrt(square)))
    return _largest(distances)


def _over(gap: float, scale: float) -> float:
    """Arms that differ, though neither varies, are infinitely far apart."""
    if scale == 0:
        return 0.0 if gap == 0 else gap * np.inf
    return float(gap / scale)


def _largest(differences: Sequence[float]) -> float:
    """Two arms keep their sign."""
    return differences[0] if len(differences) == 1 else float(np.max(np.abs(differences)))
