"""Moving a table's records into cells, and a value per record back to the table's rows."""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.distributed import records
from nnmatch.distributed.cells import Cells, axes
from nnmatch.distributed.census import Reader
from nnmatch.distributed.cluster import Cluster, Parts, lazy_exchange, series_like
from nnmatch.distributed.mail import Mail, Order, Orders, by_receiver, senders_of, side_by_side
from nnmatch.distributed.profile import Profile
from nnmatch.neighbors.metric import Metric
from nnmatch.support.arrays import Floats, Ints

_SAMPLED_PER_CELL = 1000

Block = tuple[Floats, Profile]  # of one partition
Cell = tuple[Floats, Ints]  # records; and the partition, place there and place here of each source


@dataclass(frozen=True, eq=False)
class Loader:
    """Reads a partition, draws its share of the sample, and collapses its duplicates."""

    reader: Reader
    sample_rows: int  # per arm, on average
    seed: int
    keeps_tags: bool = False  # the sampled rows stay apart from their duplicates

    def load(self, frame: pd.DataFrame, number: int) -> Block:
        rows = self._tagged(frame, number)[0]
        profile = Profile.of(rows)
        return self._collapse(rows)[0], profile

    def places(self, frame: pd.DataFrame, number: int) -> Ints:
        """The record that each kept row became."""
        rows, order = self._tagged(frame, number)
        places = np.empty_like(order)
        places[order] = self._collapse(rows)[1]
        return places

    def _tagged(self, frame: pd.DataFrame, number: int) -> tuple[Floats, Ints]:
        rows, order = records.in_order(self.reader.read(frame))
        chance = self.sample_rows / self.reader.counts.sum(axis=0)
        draw = 1 - np.random.default_rng([self.seed, number]).random(len(order))
        rows[records.TAG] = draw * (draw <= chance[rows[records.ARM].astype(np.int64)])
        return rows, order

    def _collapse(self, rows: Floats) -> tuple[Floats, Ints]:
        rows[records.TAG] *= self.keeps_tags
        return records.collapse(rows)


@dataclass(frozen=True, eq=False)
class Placement:
    cluster: Cluster
    metric: Metric
    cells: Cells
    capacity: int  # the rows that one task can work on
    tables: Parts  # each cell's records
    origins: Parts  # for each record that a cell received: partition, place there, place here


def load(cluster: Cluster, loader: Loader, frames: Parts) -> tuple[list[Any], Profile]:
    blocks = cluster.map(loader.load, frames, range(len(frames)))
    return blocks, cluster.reduce(itemgetter(1), blocks)


def place(
    cluster: Cluster, blocks: list[Any], metric: Metric, n_rows: int, n_matches: int, terms: int = 0
) -> Placement:
    """Shuffle the blocks into cells. The list is emptied, so that the workers can forget them."""
    width, numbers = len(metric.center), range(len(blocks))
    capacity = cluster.capacity(8 * (60 + 12 * width + 4 * terms))
    fewest = cluster.fewest_cells()
    rate = min(_SAMPLED_PER_CELL / min(capacity, n_rows / fewest), 1.0)
    sample = cluster.reduce(
        partial(_sample, metric, n_matches, rate), blocks, numbers, merge=partial(np.append, axis=1)
    )
    cells = Cells.learn(sample, max(min(rate * capacity, sample.shape[1] / fewest), 1.0))
    filled = cluster.exchange(
        partial(_address, metric, cells),
        [blocks, numbers],
        _fill,
        [[records.VALUES.start + width] * cells.count],
    )
    blocks.clear()
    tables, origins = (cluster.map(itemgetter(part), filled) for part in (0, 1))
    return Placement(cluster, metric, cells, capacity, tables, origins)


def on_input_rows(
    placement: Placement, values: Parts, loader: Loader, data: Any, frames: Parts
) -> Any:
    """A lazy series of `values`, one per record of each cell, for the first frames: `data`'s."""
    send, receive = partial(_return, len(frames)), partial(_spread, loader)
    parts = lazy_exchange(send, [placement.origins, values], receive, [frames, range(len(frames))])
    return series_like(data, "weight", parts)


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


def _fill(mail: Mail, height: int) -> Cell:
    received = side_by_side(mail, 1 + height)
    table, order = records.in_order(received[1:])
    table, group = records.collapse(table)
    return table, np.array([senders_of(mail)[order], received[0, order], group], np.int32)


def _return(n_frames: int, origins: Ints, values: Floats) -> Orders:
    wanted = origins[:, origins[0] < n_frames]
    return by_receiver(wanted[0], np.vstack([wanted[1], values[wanted[2]]]))


def _spread(loader: Loader, mail: Mail, frame: pd.DataFrame, number: int) -> pd.Series:
    places, values = side_by_side(mail, 2)
    by_record, by_row = np.empty(len(places)), np.zeros(len(frame))
    by_record[places.astype(np.int64)] = values
    by_row[loader.reader.wanted.kept(frame)] = by_record[loader.places(frame, number)]
    return pd.Series(by_row, frame.index, name="weight")
