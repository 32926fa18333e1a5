"""Greedy pairs: each asking unit in its turn takes the nearest partner that is still free."""

import numpy as np

from nnmatch.assignment.pool import Found, Pool, build_pools, nearest, room_for, set_price
from nnmatch.assignment.units import Units
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.compiler import announce_compilation, kernel, step


def greedy_pairs(
    units: Units, asks: Bools, n_matches: int, priority: Floats | None = None
) -> tuple[Ints, Ints]:
    """The rows of each pair: the unit that asked, and its partner.

    Units with a larger `priority` choose first. Without one, the closest pair is made first.
    Nobody gets a second partner until everyone has had the chance of a first.
    """
    announce_compilation(_in_turn)
    askers, donors = np.flatnonzero(asks), np.flatnonzero(~asks)
    if priority is not None:
        askers = askers[np.argsort(-priority[askers], kind="stable")]
    asking, pool = build_pools(units, askers, donors)
    next_free, found = pool.starts[:-1].copy(), room_for(1)
    partners = np.full((n_matches, len(askers)), -1)
    for partner in partners:
        if priority is None:
            chain = np.empty(2 * len(askers) + 1, np.int64)
            _closest_first(
                asking, asking.starts[:-1].copy(), pool, next_free, found, chain, partner
            )
        else:
            _in_turn(asking, pool, next_free, found, partner)
        if partner.max() < 0:
            break
    asker, turn = np.nonzero(partners.T >= 0)
    return askers[asker], donors[partners[turn, asker]]


@kernel
def _in_turn(asking: Pool, pool: Pool, next_free: Ints, found: Found, partner: Ints) -> None:
    for row, asker in enumerate(asking.point_of):
        point = nearest(pool, asking.points[asker], asking.strata[asker], np.inf, found)
        if point >= 0:
            partner[row] = _take(pool, next_free, point)


@kernel
def _closest_first(
    asking: Pool, next_waiting: Ints, pool: Pool, next_free: Ints, found: Found, chain: Ints,
    partner: Ints,
) -> None:  # fmt: skip
    """Follow nearest partners, side to side, until two points are each other's nearest.

    Closest-first matching makes that pair whatever else it does, so no pairs need be sorted.
    """
    for point in range(len(asking.points)):
        asking.turn[point] = asking.rows[asking.starts[point]]
        set_price(asking, point, 0.0)
    for first in range(len(asking.points)):
        stratum, length = asking.strata[first], 0
        while asking.price[first] == 0:
            if length == 0:
                chain[0], length = first, 1
            last, is_asker = chain[length - 1], length % 2 == 1
            if is_asker:
                point = nearest(pool, asking.points[last], stratum, np.inf, found)
            else:
                point = nearest(asking, pool.points[last], stratum, np.inf, found)
            if point < 0:  # only the first can have no partner
                break
            if length == 1 or point != chain[length - 2]:
                chain[length] = point
                length += 1
                continue
            asker, donor = (last, point) if is_asker else (point, last)
            partner[_take(asking, next_waiting, asker)] = _take(pool, next_free, donor)
            length -= 2


@step
def _take(pool: Pool, next_free: Ints, point: int) -> int:
    """Remove a point's first free row, and return it."""
    row = pool.turn[point]
    next_free[point] += 1
    if next_free[point] == pool.starts[point + 1]:
        set_price(pool, point, np.inf)
    else:
        pool.turn[point] = pool.rows[next_free[point]]
    return row  # type: ignore[no-any-return]
