"""The exact search across cells.

A search at home bounds each query's radius. The query goes on to the cells that this ball reaches,
and they lend the donors that could be its matches. The home cell then holds every candidate, so
one call of the in-memory engine settles matches and ties. Last, the lenders learn their uses.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nnmatch.distributed.cluster import Parts
from nnmatch.distributed.placement import Placement
from nnmatch.distributed.steps import Bounds, Loan, Search, Steps, join_outlines, owed, repay
from nnmatch.support.arrays import Floats, Ints

_MAIL_PER_CAPACITY = 4  # the most that a cell sends or receives at once


@dataclass(frozen=True)
class Traffic:
    """What the matching cost in communication."""

    cells: int
    largest_cell: int  # records
    waves: int
    share_sent_on: float  # of the queries
    cells_per_query: float  # other than its own


def search(
    placement: Placement, searches: tuple[Search, ...], n_queries: int
) -> tuple[Parts, Traffic]:
    """Each cell's tally."""
    cluster, tables, n_cells = placement.cluster, placement.tables, placement.cells.count
    steps = Steps(placement.metric, placement.cells, placement.n_arms, searches)
    numbers, carried = range(n_cells), placement.carried
    atlas = [cluster.merged(steps.outline, tables, numbers, merge=join_outlines)] * n_cells
    bounds = cluster.map(steps.bound, tables, numbers, atlas)
    sent, received, visits, sent_on, sizes = cluster.reduce(
        partial(_requests, n_cells), bounds, numbers
    )

    # In many dimensions a cell's queries need most of the other arm, so they go in waves.
    budget = _MAIL_PER_CAPACITY * max(placement.capacity, steps.most_matches)
    waves = max(math.ceil(max(sent.max(), received.max()) / budget), 1)
    pending = [replace(steps, wave=wave, waves=waves) for wave in range(waves)]
    tallies: Parts = [0.0] * n_cells
    while pending:
        now = pending.pop()
        loans = cluster.exchange(now.ask, [tables, numbers, bounds], now.select, [tables])
        load = cluster.reduce(partial(_loans, n_cells), loans, numbers)
        if load.max() > budget and now.waves < sizes.max():
            halves = (now.wave, now.wave + now.waves)
            pending += [replace(now, wave=wave, waves=2 * now.waves) for wave in halves]
            waves += 1
            continue
        settled = cluster.exchange(
            now.lend, [tables, numbers, loans, carried], now.settle, [tables, bounds, carried]
        )
        tallies = cluster.exchange(owed, [settled], repay, [settled, tallies])
        cluster.reduce(len, tallies)  # the next wave must not start before this one is done
    shares = (float(total.sum() / n_queries) for total in (sent_on, visits))
    return tallies, Traffic(n_cells, int(sizes.max()), waves, *shares)


def _requests(n_cells: int, bounds: Bounds, cell: int) -> Ints:
    """By cell: requests sent and received, visits, rows sent on, and records."""
    counts = np.zeros((5, n_cells), np.int64)
    for route in bounds.routes:
        counts[1, route.to] += route.size
    counts[[0, 2, 3, 4], cell] = (
        counts[1].sum(),
        bounds.visits,
        bounds.sent_on,
        bounds.radii.shape[1],
    )
    return counts


def _loans(n_cells: int, loans: list[Loan], cell: int) -> Floats:
    """By cell: the donors borrowed, with the copies that the search will make; and those lent."""
    counts = np.zeros((2, n_cells))
    for loan in loans:
        counts[0, loan.to] += loan.copies
        counts[1, cell] += len(loan.places)
    return counts
