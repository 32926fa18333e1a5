"""Greedy, optimal and full matching on arrays, against brute force and SciPy's dense solver."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from nnmatch.assignment.full import full_pairs
from nnmatch.assignment.greedy import greedy_pairs
from nnmatch.assignment.greedy_line import greedy_along
from nnmatch.assignment.line import line_of
from nnmatch.assignment.optimal import optimal_pairs
from nnmatch.assignment.units import Units
from nnmatch.assignment.within import BallsWithin
from nnmatch.neighbors.points import Points
from nnmatch.support.runtime import SERIAL

SEEDS = range(300)


def problem(seed):
    """Units, who asks, the matches wanted, and the distances, infinite where not allowed."""
    rng = np.random.default_rng(seed)
    n, d = rng.choice([4, 12, 60, 400], p=[0.1, 0.3, 0.4, 0.2]), rng.choice([1, 1, 2, 5])
    asks = rng.random(n) < rng.choice([0.15, 0.4, 0.5, 0.8])
    asks[:2] = True, False
    x = rng.normal(size=(n, d)) + rng.choice([-1, 0, 0.5, 3]) * asks[:, None]
    if rng.random() < 0.5:
        x = np.round(x * rng.choice([0.5, 2, 8])) / 2
    strata = rng.integers(rng.choice([1, 1, 3]), size=n)
    reach = rng.choice([np.inf, np.inf, 0.5, 1.5])
    gauges, widths = [
        (np.empty((n, 0)), np.empty(0)),
        (np.empty((n, 0)), np.empty(0)),
        (x[:, :1] ** 3, np.array([1.0])),
        (rng.integers(9, size=(n, 2)) * [1.0, 1e4], np.array([rng.integers(4), 3e4])),
    ][rng.integers(4)]
    distances = cdist(x, x)
    allowed = (distances <= reach) & (strata[:, None] == strata) & asks[:, None] & ~asks
    allowed &= (np.abs(gauges[:, None] - gauges) <= widths).all(axis=2)
    units = Units.of(Points(x, np.zeros(n), strata), reach, gauges, widths)
    return units, asks, int(rng.choice([1, 1, 2, 3])), np.where(allowed, distances, np.inf)


def greedy_by_hand(distances, k, priority):
    distances, pairs = distances.copy(), set()
    for _ in range(k):
        waiting = distances.copy()
        for turn in range(len(waiting)):
            if priority is None:
                asker = waiting.min(axis=1).argmin()
            else:
                asker = np.argsort(-priority, kind="stable")[turn]
            if waiting[asker, donor := waiting[asker].argmin()] < np.inf:
                pairs.add((asker, donor))
                waiting[asker] = waiting[:, donor] = distances[:, donor] = np.inf
    return pairs


@pytest.mark.parametrize("closest", [True, False])
def test_greedy_pairs_are_those_of_the_plain_rule(closest):
    for seed in SEEDS:
        units, asks, k, distances = problem(seed)
        priority = None if closest else units.coordinates[:, 0]
        found = list(zip(*greedy_pairs(units, asks, k, priority), strict=True))
        assert sorted(found) == sorted(greedy_by_hand(distances, k, priority)), seed


def test_greedy_pairs_along_a_line_are_the_same_unless_they_decline_a_tie():
    answered = 0
    for seed in SEEDS:
        units, asks, k, distances = problem(seed)
        line, sign = line_of(units), (-1) ** seed
        if line and not units.strata.any() and (pairs := greedy_along(line, asks, k, sign > 0)):
            expected = greedy_by_hand(distances, k, sign * units.coordinates[:, 0])
            assert set(map(tuple, line.rows[np.array(pairs)].T)) == expected, seed
            answered += 1
    assert answered > 20
    evenly_spaced = Units.of(Points(np.array([[0.1], [0.2], [0.3]]), np.zeros(3), np.zeros(3, int)))
    assert greedy_along(line_of(evenly_spaced), np.array([False, True, False]), 1, True) is None


def test_optimal_pairs_match_the_most_units_at_the_dense_solvers_total():
    for seed in SEEDS:
        units, asks, k, distances = problem(seed)
        dense = np.tile(distances[asks][:, ~asks], (k, 1))
        reward = np.where(np.arange(len(dense)) < asks.sum(), 2e4, 1e4)[:, None]
        rows, columns = linear_sum_assignment(np.minimum(dense - reward, 0))
        made = np.isfinite(dense[rows, columns])

        asker, donor = optimal_pairs(units, asks, k, SERIAL)
        assert len(set(donor)) == len(donor) == made.sum(), seed
        assert len(set(asker)) == len(set(rows[made] % asks.sum())), seed
        assert np.bincount(asker, minlength=1).max() <= k
        total = dense[rows, columns][made].sum()
        assert distances[asker, donor].sum() == pytest.approx(total, abs=1e-9), seed


def cheapest_cover(distances):
    """A dense assignment in which each unit may instead pay for the link to its nearest."""
    allowed = np.isfinite(distances)
    distances = distances[allowed.any(axis=1)][:, allowed.any(axis=0)]
    if not distances.size:
        return 0.0
    by_row, by_column = distances.min(axis=1), distances.min(axis=0)
    savings = np.minimum(distances - by_row[:, None] - by_column, 0)
    return by_row.sum() + by_column.sum() + savings[linear_sum_assignment(savings)].sum()


def test_the_dense_cover_is_the_cheapest_of_all_covers():
    for seed in range(20):
        distances = np.random.default_rng(seed).random((3, 4))
        links = (np.arange(2**12)[:, None] >> np.arange(12) & 1).reshape(-1, 3, 4)
        covers = links[links.any(axis=1).all(axis=1) & links.any(axis=2).all(axis=1)]
        assert cheapest_cover(distances) == pytest.approx((covers * distances).sum((1, 2)).min())


def test_full_matching_puts_everyone_it_can_in_a_star_at_the_dense_solvers_total():
    for seed in SEEDS:
        units, treated, _, distances = problem(seed)
        first, second = full_pairs(units, treated, SERIAL)
        links = np.bincount(np.append(first, second), minlength=len(units))
        allowed = np.isfinite(distances)
        assert ((links > 0) == (allowed.any(axis=0) | allowed.any(axis=1))).all(), seed
        assert (np.minimum(links[first], links[second]) == 1).all(), seed
        total = cheapest_cover(distances)
        assert distances[first, second].sum() == pytest.approx(total, abs=1e-9), seed


def test_matches_with_replacement_are_the_nearest_allowed_and_all_tied_with_them():
    for seed in SEEDS:
        units, asks, k, distances = problem(seed)
        distances = distances[asks][:, ~asks]
        kth = np.sort(distances)[:, min(k, distances.shape[1]) - 1, None]
        expected = np.isfinite(distances) & (distances <= kth)
        balls = BallsWithin(units, np.zeros(len(units)), *map(np.flatnonzero, (~asks, asks)), k)
        assert sorted(zip(*balls.pairs(), strict=True)) == list(map(tuple, np.argwhere(expected)))
        assert balls.size == pytest.approx(expected.sum(axis=1))
        assert balls.uses == pytest.approx(1 / np.maximum(balls.size, 1) @ expected)
