"""Optimal pairs: as many units matched as possible, then as many pairs, at the least distance."""

import numpy as np

from nnmatch.assignment.budget import Budget, rehearse
from nnmatch.assignment.line import line_of, pairs_along
from nnmatch.assignment.pool import build_pools, rows_at
from nnmatch.assignment.transport import Askers, transport
from nnmatch.assignment.units import Units
from nnmatch.support.arrays import Bools, Ints
from nnmatch.support.runtime import Runtime


def optimal_pairs(units: Units, asks: Bools, n_matches: int, runtime: Runtime) -> tuple[Ints, Ints]:
    """The rows of each pair: the unit that asked, and one of its `n_matches` partners."""

    def trial(size: int, budget: Budget) -> None:
        if 0 < asks[:size].sum() < size:
            _solve(units[np.arange(size)], asks[:size], n_matches, budget)

    rehearse(trial, len(units))
    return _solve(units, asks, n_matches, Budget(runtime))


def _solve(units: Units, asks: Bools, n_matches: int, budget: Budget) -> tuple[Ints, Ints]:
    # Where nobody can have two partners the sides are alike, and the smaller is quicker to serve.
    surplus = np.bincount(units.strata, np.where(asks, 1, -1))[units.strata]
    swapped = (surplus > 0) & (n_matches == 1 or not units.has_calipers)
    demand = np.where(asks == swapped, 0, np.where(swapped, 1, n_matches))
    if (line := line_of(units)) is not None:
        asker, donor = pairs_along(line, demand, budget)
    else:
        asker, donor = _pairs_in_space(units, demand, budget)
    return np.where(asks[asker], asker, donor), np.where(asks[asker], donor, asker)


def _pairs_in_space(units: Units, demand: Ints, budget: Budget) -> tuple[Ints, Ints]:
    askers, donors = np.flatnonzero(demand), np.flatnonzero(demand == 0)
    asking, pool = build_pools(units, askers, donors)
    # Going without costs more than any rearrangement could save; a first partner, twice as much.
    longest = min(units.reach, float(np.linalg.norm(np.ptp(units.coordinates, axis=0))))
    penalty = (longest or 1.0) * (min(len(asking.points), len(pool.points)) + 1)

    firsts = np.argsort(asking.turn)
    copies, extra = np.diff(asking.starts), demand[askers[asking.turn]] - 1
    laters = firsts[extra[firsts] > 0]
    points = np.append(firsts, laters)
    demands = Askers(
        asking.points[points],
        asking.strata[points],
        np.append(copies[firsts], (copies * extra)[laters]),
        np.repeat([2 * penalty, penalty], [len(firsts), len(laters)]),
    )
    asker, point, amount = transport(demands, pool, budget)
    return askers[rows_at(asking, points[asker], amount)], donors[rows_at(pool, point, amount)]
