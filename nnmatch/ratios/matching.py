"""The matching density ratio of Lin, Ding and Han (2023)."""

from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nnmatch.inputs.tables import is_distributed
from nnmatch.neighbors.balls import Balls, find_balls
from nnmatch.neighbors.count import dimension, is_discrete, ratio_matches
from nnmatch.neighbors.metric import METRICS, Metric
from nnmatch.ratios.base import DensityRatio, Samples
from nnmatch.support.arrays import Floats
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import choose
from nnmatch.support.runtime import Runtime

if TYPE_CHECKING:
    from nnmatch.distributed.ratio import ClusterBalls

_MOST_LEVELS = 1000  # matching gives a level its ratio of frequencies, however rare it is


class MatchingDensityRatio(DensityRatio):
    """Target density over source density, from how often a point is a near neighbour.

    The ratio says how many times more common a row's values are in the target than in the source,
    so source rows that are weighted by it resemble the target.

    Each of N1 target rows has a ball that reaches its M-th nearest of N0 source rows. With K(x) the
    number of balls that hold x, the ratio is (N0 / N1) K(x) / M. Rows tied with the M-th are all in
    the ball, and a ball of m rows counts 1 / m in place of 1 / M.

    Parameters
    ----------
    n_matches : "auto" or int
        M; a larger one gives a smoother ratio. For d columns, "auto" is
        max(N0^(2/(2+d)), N0 N1^(-d/(2+d))), at most a tenth of the source, and 1 if no column has
        more than ten values.
    metric : "standardized", "mahalanobis", "euclidean" or "rank"
        The distance between rows. Scales are taken from both samples together.
    n_jobs : int
        Threads; all usable cores by default. The result does not depend on it.
    progress : bool
        Show a bar on a terminal when the search is long.

    Attributes
    ----------
    weights_ : ndarray of shape (N0,)
        The ratio at the source rows. Its mean is 1. For Dask frames it is a Dask series.
    n_matches_ : int
        The M that was used.

    References
    ----------
    Lin, Z., Ding, P. and Han, F. (2023). Estimation based on nearest neighbor matching: from
    density ratio to average treatment effect. Econometrica 91, 2187-2217.
    See Algorithms 1 and 2, and Theorem B.4 for M.

    Examples
    --------
    >>> import nnmatch
    >>> nnmatch.MatchingDensityRatio(n_matches=1).fit([0, 1, 2, 3], [2.1, 2.9]).weights_
    array([0., 0., 2., 2.])
    """

    def __init__(
        self,
        n_matches: int | str = "auto",
        metric: str = "standardized",
        *,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.n_matches = n_matches
        self.metric = metric
        self.n_jobs = n_jobs
        self.progress = progress

    @serial_blas()
    def fit(
        self, X_source: Any, X_target: Any, *, sample_weight: Any = None, target_weight: Any = None
    ) -> Self:
        """Estimate the ratio from a sample of each population; see `AutoDensityRatio.fit`.

        Two Dask frames run on the cluster, without weights.
        """
        metric = choose("metric", self.metric, METRICS)
        runtime = Runtime(self.n_jobs, progress=self.progress)
        if is_distributed(X_source) or is_distributed(X_target):
            if sample_weight is not None or target_weight is not None:
                raise ValueError("Survey weights are for tables in memory; call .compute() first.")
            return self._fit_on_cluster(X_source, X_target, metric)
        samples = self._read(X_source, X_target, runtime, most_levels=_MOST_LEVELS)
        return self._fit(samples.weighted(sample_weight, target_weight), metric, runtime)

    def _fit(self, samples: Samples, metric: str, runtime: Runtime) -> Self:
        self._remember(samples)
        self._on_cluster: ClusterBalls | None = None
        both, n_source = samples.both, samples.n_source
        n_target = len(both.values) - n_source
        self.n_matches_ = ratio_matches(
            self.n_matches, n_source, n_target, dimension(both), is_discrete(both)
        )
        self._metric = Metric.learn(metric, both)
        source, target = runtime.map(
            self._metric.points, np.split(both.values, [n_source]), size=both.values.size / 4
        )
        self._balls = find_balls(source, target, self.n_matches_, runtime)
        if samples.survey is None:
            self._shares = n_source / n_target / self._balls.size
            self.weights_ = n_source / n_target * self._balls.uses
        else:
            self._shares = ball_shares(self._balls, *np.split(samples.survey, [n_source]))
            self.weights_ = self._balls.scatter(self._shares[None])[0]
        return self

    def predict(self, X: Any) -> Floats:
        """The ratio at each row of `X`, which may be new. New rows do not change the fit."""
        values = self._read_new(X)
        if self._on_cluster is not None:
            return self._on_cluster.predict(values)
        return self._balls.scatter(self._shares[None], self._metric.points(values))[0]  # type: ignore[no-any-return]

    def _fit_on_cluster(self, X_source: Any, X_target: Any, metric: str) -> Self:
        from nnmatch.distributed.ratio import fit_ratio  # Dask is optional

        fit = fit_ratio(X_source, X_target, metric, partial(ratio_matches, self.n_matches))
        self._on_cluster, self._encoding, self._named = fit.balls, fit.encoding, True
        self._seen = None
        self.feature_names_in_ = np.asarray(X_source.columns, object)
        self.n_features_in_ = len(self.feature_names_in_)
        self.n_matches_, self.weights_, self.traffic_ = fit.n_matches, fit.weights, fit.traffic
        return self


def ball_shares(balls: Balls, source: Floats, target: Floats) -> Floats:
    """What each ball adds to the ratio inside it, given the survey weights of both samples."""
    held = balls.size * source[0] if np.ptp(source) == 0 else balls.gather(source[None])[0]
    shares = np.divide(target, held, out=np.zeros(len(held)), where=held > 0)
    return shares * source.sum() / (target[held > 0].sum() or 1)  # type: ignore[no-any-return]
