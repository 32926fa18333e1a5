"""Moving a sample's rows into cells, and values for each record back to the rows."""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from nnmatch.distributed import records
from nnmatch.distributed.cells import Cells, axes
from nnmatch.distributed.cluster import Cluster, Parts
from nnmatch.distributed.mail import Mail, Order, Orders, by_receiver, senders_of, side_by_side
from nnmatch.inputs.sample import Sample
from nnmatch.neighbors.metric import Metric
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.blocks import Store, per_row, stored

_SAMPLED_PER_CELL = 1000
Block = tuple[Floats, Ints]  # a partition's records, and the record that each of its rows became


@dataclass(frozen=True, eq=False)
class Placement:
    cluster: Cluster
    metric: Metric
    cells: Cells
    capacity: int  # the rows that one task can work on
    n_arms: int
    tables: Parts  # each cell's records
    carried: Parts  # and their totals of the carried values
    origins: Parts  # for each record that a cell received: partition, place there, place here
    places: Parts  # for each partition: the record that each row became


def place(
    sample: Sample, metric: Metric, n_matches: int, carried: Floats, n_carried: int
) -> Placement:
    """`carried` has shape (values, rows); each record gets the totals of its rows."""
    values, arms = sample.covariates.values, sample.arms
    loaded: Any = stored(per_row(_load, arms.codes, sample.strata.codes, values, carried))
    cluster, blocks, width = loaded.cluster, loaded.parts, len(metric.center)
    numbers, height = range(len(blocks)), records.VALUES.start + width
    capacity = cluster.capacity(8 * (44 + 16 * width + 12 * len(arms) + 6 * len(arms) * n_carried))
    fewest = cluster.fewest_cells()
    rate = min(_SAMPLED_PER_CELL / min(capacity, len(sample) / fewest), 1.0)
    drawn = cluster.reduce(
        partial(_sample, metric, n_matches, rate), blocks, numbers, merge=partial(np.append, axis=1)
    )
    cells = Cells.learn(drawn, max(min(rate * capacity, drawn.shape[1] / fewest), 1.0))
    filled = cluster.exchange(
        partial(_address, metric, cells),
        [blocks, numbers],
        partial(_fill, height),
        [[height + n_carried] * cells.count],
    )
    tables, totals, origins = (cluster.map(itemgetter(part), filled) for part in range(3))
    places = cluster.map(itemgetter(1), blocks)
    return Placement(cluster, metric, cells, capacity, len(arms), tables, totals, origins, places)


def on_rows(placement: Placement, values: Parts) -> Any:
    """From each cell's table of values by record, to a table of values by row."""
    cluster = placement.cluster
    height = cluster.reduce(len, values[:1])
    senders = [placement.origins, values]
    return Store(
        cluster, cluster.exchange(_return, senders, partial(_spread, height), [placement.places])
    )


def _load(arm: Ints, strata: Ints, values: Floats, carried: Floats) -> Block:
    rows = np.vstack([np.ones(len(arm)), arm, strata, values.T, carried])
    return records.collapsed(rows, len(rows) - len(carried))


def _sample(metric: Metric, n_matches: int, rate: float, block: Block, number: int) -> Floats:
    """Records in proportion to what they cost a search, which sees up to M copies of each."""
    table = block[0]
    expected = rate * np.minimum(table[records.COUNT], n_matches)
    times = (expected + np.random.default_rng(number).random(len(expected))).astype(np.int64)
    return axes(records.points(table.repeat(times, axis=1), metric))


def _address(metric: Metric, cells: Cells, block: Block, number: int) -> Orders:
    points = records.points(block[0], metric)
    numbered = np.vstack([np.arange(len(points)), block[0]])
    for cell, places in cells.reached(points, np.zeros(len(points))):
        yield Order(cell, numbered, places, number)


def _fill(height: int, mail: Mail, with_carried: int) -> tuple[Floats, Floats, Ints]:
    received = side_by_side(mail, 1 + with_carried)
    table, places = records.collapsed(received[1:], height)
    origins = np.array([senders_of(mail), received[0], places], np.int32)
    return table[:height].copy(), table[height:].copy(), origins


def _return(origins: Ints, values: Floats) -> Orders:
    return by_receiver(origins[0], np.vstack([origins[1], values.take(origins[2], axis=1)]))


def _spread(height: int, mail: Mail, places: Ints) -> Floats:
    received = side_by_side(mail, 1 + height)
    place_in_mail = np.empty(received.shape[1], np.int64)
    place_in_mail[received[0].astype(np.int64)] = np.arange(received.shape[1])
    return received[1:].take(place_in_mail[places], axis=1)
