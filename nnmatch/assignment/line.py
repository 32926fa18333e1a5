"""Optimal pairs on a single score, where some best matching has no two pairs that cross.

Askers join from left to right. The pairs so far lie in runs of neighbouring donors, and the best
way to add one touches only the last run: take a free donor beyond it, push the whole run one donor
to the left, or push part of it left over an asker that drops out.
"""

from typing import NamedTuple

import numpy as np

from nnmatch.assignment.budget import Budget
from nnmatch.assignment.units import Units
from nnmatch.neighbors.line import along_the_line
from nnmatch.support.arrays import Bools, Floats, Ints, expand_ranges
from nnmatch.support.compiler import kernel, step, summing_kernel

_TERMS_PER_STEP, _MOVES_PER_STEP = 64, 4  # passes along a run are quick


class Line(NamedTuple):
    """Units by stratum, then by position."""

    rows: Ints
    position: Floats
    strata: Ints
    gauges: Floats  # (gauges, rows); each rises with the position
    widths: Floats


class Askers(NamedTuple):
    """One entry for each partner that is wanted. Donors are numbered along the line."""

    position: Floats
    is_first: Bools  # the unit's first partner, which no later one may displace
    lowest: Ints  # the donors allowed
    highest: Ints
    nearest: Ints


class Runs(NamedTuple):
    """A stack. The t-th asker held, if it is in run r, has the donor t + shift[r]."""

    held: Ints
    position: Floats  # of those held
    first: Ints
    shift: Ints
    least_shift: Ints  # that keeps all of the run's pairs within the calipers
    counts: Ints  # askers held, and runs


def line_of(units: Units) -> Line | None:
    """None unless there is one axis, and every gauge rises along it."""
    if units.coordinates.shape[1] > 1:
        return None
    rows = along_the_line(units.coordinates, units.strata)
    position, strata, gauges = units.coordinates[rows, 0], units.strata[rows], units.gauges[rows].T
    if any(((np.diff(gauge) < 0) & (np.diff(strata) == 0)).any() for gauge in gauges):
        return None
    gauges, widths = np.vstack([position, gauges]), np.append(units.reach, units.widths)
    return Line(rows, position, strata, np.ascontiguousarray(gauges), widths)


def pairs_along(line: Line, demand: Ints, budget: Budget) -> tuple[Ints, Ints]:
    """The rows of each pair. `demand` is the partners that each row wants, or 0 for a donor."""
    demand = demand[line.rows]
    donors = np.flatnonzero(demand == 0)
    places, nth = expand_ranges(np.zeros_like(demand), demand)
    lowest, highest, nearest, held, first, shift, least_shift = np.empty((7, len(places)), np.int64)
    askers = Askers(line.position[places], nth == 0, lowest, highest, nearest)
    _locate(line, places, donors, askers)

    runs = Runs(held, np.empty(len(places)), first, shift, least_shift, np.zeros(2, np.int64))
    positions = line.position[donors]
    budget.serve(lambda start, end: _add(askers, positions, runs, start, end), len(places))
    n_held, n_runs = runs.counts
    shifts = np.repeat(shift[:n_runs], np.diff(first[:n_runs], append=n_held))
    return line.rows[places[held[:n_held]]], line.rows[donors[np.arange(n_held) + shifts]]


@kernel
def _locate(line: Line, places: Ints, donors: Ints, askers: Askers) -> None:
    low = high = above = 0
    for i, place in enumerate(places):
        while low < len(donors) and donors[low] < place and not allowed(line, place, donors[low]):
            low += 1
        while above < len(donors) and donors[above] < place:
            above += 1
        high = max(high, above)
        while high < len(donors) and allowed(line, place, donors[high]):
            high += 1
        nearest = above
        if above > low and (
            above == high
            or askers.position[i] - line.position[donors[above - 1]]
            < line.position[donors[above]] - askers.position[i]
        ):
            nearest = above - 1
        askers.lowest[i], askers.highest[i], askers.nearest[i] = low, high - 1, nearest


@step
def allowed(line: Line, first: int, second: int) -> bool:
    for k, width in enumerate(line.widths):
        if abs(line.gauges[k, first] - line.gauges[k, second]) > width:
            return False
    return line.strata[first] == line.strata[second]  # type: ignore[no-any-return]


@kernel
def _add(askers: Askers, donors: Floats, runs: Runs, start: int, end: int) -> int:
    steps = 0
    for asker in range(start, end):
        if askers.lowest[asker] > askers.highest[asker]:
            continue
        n_held, run = runs.counts[0], runs.counts[1] - 1
        last = n_held - 1 + runs.shift[run] if n_held else -1
        beyond = max(last + 1, askers.nearest[asker])
        has_free = beyond <= askers.highest[asker]
        reaches_last = last >= askers.lowest[asker]
        pushes = reaches_last and runs.shift[run] > runs.least_shift[run]
        if pushes and has_free:
            here = askers.position[asker]
            saving = abs(donors[beyond] - here) - abs(donors[last] - here)
            pushes = saving > 0  # a push never shortens the run's own pairs
            if pushes:
                first = runs.first[run]
                below = donors[first + runs.shift[run] - 1 : last + 1]
                pushes = _cost_of_push(runs.position[first:n_held], below) < saving
                steps += (n_held - first) // _TERMS_PER_STEP
        if pushes:
            runs.shift[run] -= 1
            _join_last_runs(runs)
            _hold(askers, runs, asker, last)
        elif has_free:
            _hold(askers, runs, asker, beyond)
        else:
            steps += _displace(askers, donors, runs, asker)
    return steps


@summing_kernel
def _cost_of_push(askers: Floats, donors: Floats) -> float:
    cost = 0.0
    for i in range(len(askers)):
        cost += abs(askers[i] - donors[i]) - abs(askers[i] - donors[i + 1])
    return cost


@step
def _hold(askers: Askers, runs: Runs, asker: int, donor: int) -> None:
    t, run = runs.counts[0], runs.counts[1]
    runs.held[t], runs.position[t] = asker, askers.position[asker]
    runs.first[run], runs.shift[run], runs.least_shift[run] = t, donor - t, askers.lowest[asker] - t
    runs.counts[0], runs.counts[1] = t + 1, run + 1
    _join_last_runs(runs)


@step
def _join_last_runs(runs: Runs) -> None:
    run = runs.counts[1] - 1
    if run > 0 and runs.shift[run] == runs.shift[run - 1]:
        runs.least_shift[run - 1] = max(runs.least_shift[run - 1], runs.least_shift[run])
        runs.counts[1] = run


@step
def _displace(askers: Askers, donors: Floats, runs: Runs, asker: int) -> int:
    """No pair can be added: let the asker drop out that it is best to lose. Returns the steps."""
    end, run = runs.counts[0], runs.counts[1] - 1
    shift = runs.shift[run]
    loser, loses_first, least = end, askers.is_first[asker], 0.0
    t, mover, position, change = end - 1, asker, askers.position[asker], 0.0
    while t >= runs.first[run] and t + shift >= askers.lowest[mover]:
        change += abs(position - donors[t + shift]) - abs(runs.position[t] - donors[t + shift])
        mover, position = runs.held[t], runs.position[t]
        is_first = askers.is_first[mover]
        if is_first < loses_first or (is_first == loses_first and change < least):
            loser, loses_first, least = t, is_first, change
        t -= 1
    for place in range(loser, end):
        mover = runs.held[place + 1] if place + 1 < end else asker
        runs.held[place], runs.position[place] = mover, askers.position[mover]
        runs.least_shift[run] = max(runs.least_shift[run], askers.lowest[mover] - place)
    return (end - t) // _MOVES_PER_STEP  # type: ignore[no-any-return]
