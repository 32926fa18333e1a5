"""What one cell does in each step of the search; `nnmatch.distributed.search` runs them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnmatch.distributed import records
from nnmatch.distributed.cells import Cells
from nnmatch.distributed.counted import CountedBalls, CountedPool
from nnmatch.distributed.located import located, unlocated
from nnmatch.distributed.mail import (
    Mail,
    Order,
    Orders,
    Parcel,
    by_receiver,
    senders_of,
    side_by_side,
)
from nnmatch.distributed.records import COUNT
from nnmatch.distributed.routes import Route, reached_donors
from nnmatch.neighbors.metric import Metric
from nnmatch.neighbors.points import Points
from nnmatch.support.arrays import Floats, Ints

# A cell's tally starts with these rows. Then, for each kind of ball, come its size and the means of
# the carried values in it. The kinds are a record's neighbours, and its matches in each arm.
USES, USES_SQUARED, RADIUS = range(3)
WITHIN, ACROSS = range(2)
_WITNESS_NUMBERS = 100_000  # per arm, over all cells
_COUNT, _PLACE, _CARRIED = range(3)  # the facts about a donor


class Atlas(NamedTuple):
    """What every cell knows of the others."""

    boxes: Floats  # by cell and arm: the low corner and the high one
    witnesses: Mail  # a few records of each, with their counts


class Search(NamedTuple):
    """One arm's nearest among the donor arm, which can be that arm itself."""

    donor: int
    asker: int
    n_matches: int

    @property
    def kind(self) -> int:
        return WITHIN if self.donor == self.asker else ACROSS + self.donor


class Bounds(NamedTuple):
    radii: Floats  # shape (donor arms, records)
    routes: list[Route]  # the queries to send on
    visits: int  # by rows that seek matches, to other cells
    sent_on: int  # such rows


class Loan(NamedTuple):
    to: int
    arm: int
    places: Ints  # of the donors, within the arm
    copies: float  # that the borrower's search will make of them


class Settled(NamedTuple):
    tally: Floats
    debts: Floats  # for each borrowed donor in use: its cell, its place there, and its uses


@dataclass(frozen=True, eq=False)
class Steps:
    metric: Metric
    cells: Cells
    n_arms: int
    searches: tuple[Search, ...]
    wave: int = 0  # this round serves the records whose place in their arm is this, modulo `waves`
    waves: int = 1

    @property
    def most_matches(self) -> int:
        return max(search.n_matches for search in self.searches)

    def outline(self, table: Floats, cell: int) -> Atlas:
        """Each arm's bounding box, and a few of its records to serve any cell as witnesses."""
        corners, witnesses = [], []
        for arm, span in enumerate(records.spans(table, self.n_arms)):
            points = records.points(table[:, span], self.metric)
            axes = points.coordinates.T.copy()
            corners.append([axes.min(axis=1, initial=np.inf), axes.max(axis=1, initial=-np.inf)])
            quota = max(_WITNESS_NUMBERS // ((1 + len(axes)) * self.cells.count), 1)
            some = points[:quota]
            witnesses.append(Parcel(located(some, table[COUNT, span][:quota]), cell, arm))
        return Atlas(np.array([corners]), witnesses)

    def bound(self, table: Floats, cell: int, atlas: Atlas) -> Bounds:
        """A radius that is sure to hold each record's matches, from the donors known here.

        The witnesses keep it finite in a cell that has too few donors of its own.
        """
        spans, points = records.spans(table, self.n_arms), self._points(table)
        radii = np.zeros((self.n_arms, table.shape[1]))
        for donor, searches in self._by_donor():
            others = [each for each in _of_arm(atlas.witnesses, donor) if each.sender != cell]
            pool = self._pool(points[donor], table[:1, spans[donor]], others)[0]
            for search in searches:
                if len(queries := points[search.asker]):
                    radii[donor, spans[search.asker]] = (
                        CountedBalls(pool, queries, search.n_matches, np.inf).radius
                        if pool
                        else np.inf
                    )
        routes, visits = [], np.zeros(table.shape[1])
        for arm in {search.asker for search in self.searches}:
            boxes = {s.donor: atlas.boxes[:, s.donor] for s in self.searches if s.asker == arm}
            reached = reached_donors(self.cells, cell, points[arm], radii[:, spans[arm]], boxes)
            for other, near, touches in reached:
                if len(sent := near[touches.any(axis=0)]):
                    routes.append(Route.of(other, arm, sent))
                    visits[spans[arm]][near[np.delete(touches, arm, axis=0).any(axis=0)]] += 1
        return Bounds(radii, routes, int(table[COUNT] @ visits), int(table[COUNT] @ (visits > 0)))

    def ask(self, table: Floats, cell: int, bounds: Bounds) -> Orders:
        """Send each query to the other cells that its balls reach."""
        spans, points = records.spans(table, self.n_arms), self._points(table)
        queries = [
            located(own, own.slack, bounds.radii[:, span])
            for own, span in zip(points, spans, strict=True)
        ]
        for route in bounds.routes:
            places = route.places(self.wave, self.waves)
            yield Order(route.to, queries[route.arm], places, cell, route.arm)

    def select(self, mail: Mail, table: Floats) -> list[Loan]:
        """The donors that could match a query from elsewhere."""
        spans, points, loans = records.spans(table, self.n_arms), self._points(table), []
        cells = np.unique([parcel.sender for parcel in mail])
        by_arm = {arm: _of_arm(mail, arm) for arm in range(self.n_arms)}
        asked = {arm: _asked(some, cells, self.n_arms) for arm, some in by_arm.items() if some}
        for donor, searches in self._by_donor():
            counts = table[COUNT, spans[donor]]
            pool = CountedPool(points[donor], counts, self.most_matches)
            held = np.zeros((len(cells), len(counts)), bool)
            for search in searches:
                if pool and search.asker in asked:
                    queries, radii, group = asked[search.asker]
                    balls = CountedBalls(pool, queries, search.n_matches, radii[donor])
                    held[: group.max() + 1] |= balls.held_by(group)
            for other, places in zip(cells.tolist(), map(np.flatnonzero, held), strict=True):
                copies = np.minimum(counts[places], self.most_matches).sum()
                loans.append(Loan(other, donor, places.astype(np.int32), copies))
        return loans

    def lend(self, table: Floats, cell: int, loans: list[Loan], carried: Floats) -> Orders:
        spans, points = records.spans(table, self.n_arms), self._points(table)
        donors = [
            located(own, _donor_facts(table, carried, span))
            for own, span in zip(points, spans, strict=True)
        ]
        for loan in loans:
            yield Order(loan.to, donors[loan.arm], loan.places, cell, loan.arm)

    def settle(self, mail: Mail, table: Floats, bounds: Bounds, carried: Floats) -> Settled:
        """Search own and borrowed donors together."""
        spans, points = records.spans(table, self.n_arms), self._points(table)
        askers = [slice(span.start + self.wave, span.stop, self.waves) for span in spans]
        asking = [own[self.wave :: self.waves] for own in points]
        tally = np.zeros((size_row(ACROSS + self.n_arms, len(carried)), table.shape[1]))
        debts = [np.empty((4, 0))]
        for donor, searches in self._by_donor():
            lent, own = _of_arm(mail, donor), _donor_facts(table, carried, spans[donor])
            pool, facts = self._pool(points[donor], own, lent)
            for search in searches:
                if not len(queries := asking[search.asker]):
                    continue
                rows, first = askers[search.asker], size_row(search.kind, len(carried))
                balls = CountedBalls(pool, queries, search.n_matches, bounds.radii[donor, rows])
                # Gathering first lets one sweep find the sums, the sizes and the uses.
                # The carried values end with their squares, which only neighbours need.
                totals = (
                    facts[_CARRIED:]
                    if search.kind == WITHIN
                    else facts[_CARRIED:][: len(carried) // 2]
                )
                sums = balls.gather(totals) if len(totals) else np.empty((0, len(queries)))
                tally[first, rows] = size = balls.size()
                tally[first + 1 : first + 1 + len(sums), rows] = sums / size
                if search.kind == WITHIN:
                    continue
                tally[RADIUS, rows] = balls.radius
                mine, theirs = np.hsplit(balls.uses(table[COUNT, rows], size), [own.shape[1]])
                tally[USES : USES_SQUARED + 1, spans[donor]] += mine
                owners = senders_of(lent), facts[_PLACE, own.shape[1] :]
                debts.append(np.vstack([*owners, theirs]).compress(theirs[0] > 0, axis=1))
        return Settled(tally, np.hstack(debts))

    def _points(self, table: Floats) -> list[Points]:
        return [
            records.points(table[:, span], self.metric)
            for span in records.spans(table, self.n_arms)
        ]

    def _by_donor(self) -> Iterator[tuple[int, list[Search]]]:
        """The searches of one arm share its tree, and the donors that it borrows."""
        for donor in sorted({search.donor for search in self.searches}):
            yield donor, [search for search in self.searches if search.donor == donor]

    def _pool(self, own: Points, facts: Floats, others: Mail) -> tuple[CountedPool, Floats]:
        """A cell's points with others', and the facts about them all, whose first is the count."""
        coordinates, strata, facts = unlocated(
            others, len(facts), (own.coordinates, own.strata, facts)
        )
        points = Points(coordinates, np.zeros(len(strata)), strata)  # a pool needs no slack
        return CountedPool(points, facts[_COUNT], self.most_matches), facts


def size_row(kind: int, n_carried: int) -> int:
    """Where a tally has the sizes of a kind of ball."""
    return RADIUS + 1 + kind * (1 + n_carried)


def join_outlines(first: Atlas, second: Atlas) -> Atlas:
    return Atlas(np.concatenate([first.boxes, second.boxes]), first.witnesses + second.witnesses)


def owed(settled: Settled) -> Orders:
    return by_receiver(settled.debts[0], settled.debts[1:])


def repay(mail: Mail, settled: Settled, earlier: Floats | float) -> Floats:
    """The tally, with the uses that other cells made of these donors and with earlier waves."""
    tally, (places, *uses) = settled.tally + earlier, side_by_side(mail, 3)
    for row, more in zip((USES, USES_SQUARED), uses, strict=True):
        tally[row] += np.bincount(places.astype(np.int64), more, tally.shape[1])
    return tally


def _of_arm(mail: Mail, arm: int) -> Mail:
    return [parcel for parcel in mail if parcel.arm == arm]


def _asked(mail: Mail, cells: Ints, n_arms: int) -> tuple[Points, Floats, Ints]:
    """The queries that `Steps.ask` sent, their radii, and which of `cells` each came from."""
    coordinates, strata, facts = unlocated(mail, 1 + n_arms)  # the slack, and the radii
    senders = cells.searchsorted(senders_of(mail))
    return Points(coordinates, facts[0], strata), facts[1:], senders


def _donor_facts(table: Floats, carried: Floats, span: slice) -> Floats:
    """Count, place in the cell, and the carried totals."""
    return np.vstack([table[COUNT, span], np.arange(span.start, span.stop), carried[:, span]])
