"""Full matching: every unit joins a set in which one side has a single unit.

Such sets are a cheapest edge cover. If every unit linked to its nearest partner, two units could
save both links by linking to each other instead; the best savings are an assignment problem.
"""

import numpy as np

from nnmatch.assignment.budget import Budget
from nnmatch.assignment.pool import (
    Found,
    Pool,
    build_pools,
    nearest,
    room_for,
    rows_at,
    set_price,
)
from nnmatch.assignment.transport import Askers, transport
from nnmatch.assignment.units import Units
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.compiler import kernel
from nnmatch.support.runtime import Runtime


def full_pairs(units: Units, treated: Bools, runtime: Runtime) -> tuple[Ints, Ints]:
    """The treated and the control row of each pair in a set, at the least total distance.

    Only a unit with no partner within its stratum and the calipers is left out.
    """
    rows = np.flatnonzero(treated), np.flatnonzero(~treated)
    asking, pool = build_pools(units, *rows)
    (nearest_control, to_control), (nearest_treated, to_treated) = runtime.map(
        lambda sides: _nearest_partners(*sides), [(asking, pool), (pool, asking)], len(units)
    )
    _set_prices(pool, -to_treated)
    points = np.argsort(asking.turn)
    demands = Askers(
        asking.points[points],
        asking.strata[points],
        np.where(nearest_control >= 0, np.diff(asking.starts), 0)[points],
        to_control[points],
    )
    asker, donor, amount = transport(demands, pool, Budget(runtime))

    asker = points[asker]
    lone_askers, n_askers = _left_over(asking, nearest_control, asker, amount)
    lone_donors, n_donors = _left_over(pool, nearest_treated, donor, amount)
    # A point's own links come first, so that they reach each of its rows.
    asker = np.concatenate([asker, lone_askers, nearest_treated[lone_donors]])
    donor = np.concatenate([donor, nearest_control[lone_askers], lone_donors])
    amount = np.concatenate([amount, n_askers, n_donors])
    first, second = rows[0][rows_at(asking, asker, amount)], rows[1][rows_at(pool, donor, amount)]

    needed = np.ones(len(first), bool)
    _drop_spare_links(first, second, np.bincount(np.append(first, second)), needed)
    return first[needed], second[needed]


def _nearest_partners(asking: Pool, pool: Pool) -> tuple[Ints, Floats]:
    """For each point: the nearest in the pool and its distance, or -1 and 0."""
    partner, length = np.empty(len(asking.points), np.int64), np.zeros(len(asking.points))
    _search_all(asking, pool, room_for(1), partner, length)
    return partner, length


def _left_over(side: Pool, partner: Ints, linked: Ints, amount: Ints) -> tuple[Ints, Ints]:
    """The points with rows that must link to their nearest, and the number of those rows."""
    count = np.diff(side.starts) - np.bincount(linked, amount, len(partner)).astype(np.int64)
    points = np.flatnonzero((count > 0) & (partner >= 0))
    return points, count[points]


@kernel
def _search_all(asking: Pool, pool: Pool, found: Found, partner: Ints, length: Floats) -> None:
    for point in range(len(partner)):
        partner[point] = nearest(pool, asking.points[point], asking.strata[point], np.inf, found)
        if partner[point] >= 0:
            length[point] = found.costs[0]


@kernel
def _set_prices(pool: Pool, prices: Floats) -> None:
    for point, price in enumerate(prices):
        set_price(pool, point, price)


@kernel
def _drop_spare_links(first: Ints, second: Ints, links: Ints, needed: Bools) -> None:
    """Links of no length can be spare. Without them, every set has one unit at its centre."""
    for i in range(len(first) - 1, -1, -1):
        if links[first[i]] > 1 and links[second[i]] > 1:
            needed[i] = False
            links[first[i]] -= 1
            links[second[i]] -= 1
