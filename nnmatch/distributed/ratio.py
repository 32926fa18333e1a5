"""The matching density ratio of two Dask frames: the source gives matches, the target asks."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.distributed import records
from nnmatch.distributed.cluster import Cluster, columns_of
from nnmatch.distributed.placement import on_rows, place
from nnmatch.distributed.rows import ClusterRows, in_memory_instead
from nnmatch.distributed.search import Traffic, search
from nnmatch.distributed.series import series_on
from nnmatch.distributed.steps import ACROSS, RADIUS, USES, Search, size_row
from nnmatch.inputs.arms import Arms
from nnmatch.inputs.encoding import Encoding
from nnmatch.inputs.gaps import count_faults, unfilled_error
from nnmatch.inputs.sample import Sample
from nnmatch.inputs.tables import aligned, require_columns
from nnmatch.neighbors.balls import find_balls
from nnmatch.neighbors.count import dimension, is_discrete
from nnmatch.neighbors.metric import Metric
from nnmatch.neighbors.points import TIE_GROWTH, Points
from nnmatch.support.arrays import Floats
from nnmatch.support.blocks import Store, add_up, per_row
from nnmatch.support.runtime import SERIAL

_NAMES = ("X_source", "X_target")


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
            f"'euclidean', or {in_memory_instead()}."
        )
    cluster, listed = Cluster(), list(names)
    own, asking = (cluster.partitions(frame, listed) for frame in (source, target))
    rows = ClusterRows(source, cluster, own + asking, SERIAL, names)
    side = Store(cluster, [0] * len(own) + [1] * len(asking))
    arms = Arms(per_row(np.full_like, rows.positions, side), _NAMES)
    _screen(rows, arms, listed)
    covariates = rows.covariates(listed, (), fill=False)
    sample = Sample(arms, covariates, rows.groups(()), rows.constant(1.0), is_on_cluster=True)

    n_source, n_target = arms.sizes.tolist()
    n_matches = choose_matches(n_source, n_target, dimension(covariates), is_discrete(covariates))
    nothing = per_row(lambda codes: np.empty((0, len(codes))), arms.codes)
    placement = place(sample, Metric.learn(metric, covariates), n_matches, nothing, 0)
    tallies, traffic = search(placement, (Search(0, 1, n_matches),), n_target)
    balls = ClusterBalls(cluster, placement.metric, placement.tables, tallies, n_source / n_target)
    uses = on_rows(placement, cluster.map(itemgetter([USES]), tallies))
    ratios = balls.size_ratio * Store(cluster, uses.parts[: len(own)])[0]
    weights = series_on(source, Store(cluster, own), ratios, "weight", np.float64)
    return RatioFit(covariates.encoding, n_matches, weights, balls, traffic)


def _screen(rows: ClusterRows, arms: Arms, columns: list[Hashable]) -> None:
    faults = add_up(count_faults, rows.fields(columns), arms.codes, 2)
    for arm, table in enumerate(_NAMES):
        if not arms.sizes[arm]:
            raise ValueError(f"{table} has 0 rows; pass some data.")
        for name, counts in zip(columns, faults[:, :, arm], strict=True):
            if counts.any():
                raise unfilled_error(name, table, *counts)


def _uses_at(metric: Metric, new: Points, table: Floats, tally: Floats) -> Floats:
    asking = table[records.ARM] == 1
    if not asking.any():
        return np.zeros(len(new))
    centres = records.points(table[:, asking], metric)
    # The radii already allow for ties, so the engine must not widen them again.
    exact = Points(centres.coordinates, np.zeros(len(centres)), centres.strata)
    balls = find_balls(new, exact, len(new) + 1, SERIAL, tally[RADIUS, asking] / (1 + TIE_GROWTH))
    shares = table[records.COUNT, asking] / tally[size_row(ACROSS, 0), asking]
    return balls.scatter(shares[None])[0]  # type: ignore[no-any-return]
