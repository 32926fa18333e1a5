"""The matching density ratio of two Dask frames: the source gives matches, the target asks."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.distributed import records
from nnmatch.distributed.census import Census, Reader, Wanted
from nnmatch.distributed.cluster import Cluster, columns_of, lazily, partitions
from nnmatch.distributed.placement import Loader, load, on_input_rows, place
from nnmatch.distributed.search import Traffic, search
from nnmatch.distributed.steps import RADIUS, SIZE, USES, Search
from nnmatch.inputs.encoding import Encoding
from nnmatch.inputs.gaps import unfilled_error
from nnmatch.inputs.sample import Roles
from nnmatch.inputs.tables import aligned, require_columns
from nnmatch.neighbors.balls import find_balls
from nnmatch.neighbors.count import dimension
from nnmatch.neighbors.metric import Metric
from nnmatch.neighbors.points import TIE_GROWTH, Points
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import SERIAL

_NAMES = ("X_source", "X_target")
_IS_TARGET = "(is target)"
_SAMPLE_ROWS = 1000


@dataclass(frozen=True, eq=False)
class ClusterBalls:
    """The target's balls, which stay on the workers."""

    cluster: Cluster
    metric: Metric
    tables: Any
    tallies: Any
    size_ratio: float

    def predict(self, values: Floats) -> Floats:
        step = partial(_uses_at, self.metric, self.metric.points(values))
        uses: Floats = self.cluster.reduce(step, self.tables, self.tallies)
        return self.size_ratio * uses


@dataclass(frozen=True, eq=False)
class RatioFit:
    encoding: Encoding
    n_matches: int
    weights: Any  # a Dask series
    balls: ClusterBalls
    traffic: Traffic


def fit_ratio(
    source: Any, target: Any, metric: str, choose_matches: Callable[[int, int, int, bool], int]
) -> RatioFit:
    """`choose_matches` takes both sizes, the dimension, and whether the data are discrete."""
    names, others = columns_of(source, _NAMES[0]), columns_of(target, _NAMES[1])
    require_columns(names, _NAMES[0], names)
    aligned(pd.DataFrame(0, [0], others), _NAMES[1], names, named=True)
    if metric == "rank":
        raise ValueError(
            "metric='rank' is not available on a cluster; use 'standardized', 'mahalanobis' or "
            "'euclidean', or load the data with .compute()."
        )
    cluster, wanted = Cluster(), Wanted(Roles(treatment=_IS_TARGET, covariates=tuple(names)))
    own, asking = (
        lazily(partial(_mark, arm), partitions(frame, list(names)))
        for arm, frame in enumerate((source, target))
    )
    frames = own + asking
    census = cluster.reduce(partial(Census.take, wanted), frames)
    _screen(census, list(names))
    loader = Loader(Reader.learn(wanted, census, 1), _SAMPLE_ROWS, 0)
    encoding, (n_source, n_target) = loader.reader.encoding, loader.reader.counts[0].tolist()
    blocks, profile = load(cluster, loader, frames)
    d = dimension(profile.stand_in(encoding)[0])
    n_matches = choose_matches(n_source, n_target, d, profile.is_discrete(encoding))
    placement = place(
        cluster, blocks, profile.metric(metric, encoding), n_source + n_target, n_matches
    )
    tallies, traffic = search(placement, (Search(0, n_matches),), n_target)
    balls = ClusterBalls(cluster, placement.metric, placement.tables, tallies, n_source / n_target)
    values = cluster.map(partial(_ratios, balls.size_ratio), tallies)
    weights = on_input_rows(placement, values, loader, source, own)
    return RatioFit(encoding, n_matches, weights, balls, traffic)


def _mark(arm: int, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{_IS_TARGET: arm})


def _screen(census: Census, columns: list[Hashable]) -> None:
    for arm, table in enumerate(_NAMES):
        if not census.groups[arm,]:
            raise ValueError(f"{table} has 0 rows; pass some data.")
        for name in columns:
            counts = [census.count(kind, name, 1)[arm] for kind in ("missing", "infinite")]
            if any(counts):
                raise unfilled_error(name, table, *counts)


def _ratios(size_ratio: float, tally: Floats) -> Floats:
    return size_ratio * tally[USES]  # type: ignore[no-any-return]


def _uses_at(metric: Metric, new: Points, table: Floats, tally: Floats) -> Floats:
    asking = table[records.ARM] == 1
    if not asking.any():
        return np.zeros(len(new))
    centres = records.points(table[:, asking], metric)
    # The radii already allow for ties, so the engine must not widen them again.
    exact = Points(centres.coordinates, np.zeros(len(centres)), centres.strata)
    balls = find_balls(new, exact, len(new) + 1, SERIAL, tally[RADIUS, asking] / (1 + TIE_GROWTH))
    shares = table[records.COUNT, asking] / tally[SIZE, asking]
    return balls.scatter(shares[None])[0]  # type: ignore[no-any-return]
