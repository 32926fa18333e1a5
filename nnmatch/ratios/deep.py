"""The density ratio as a ReLU network, fitted by logistic loss."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from nnmatch.learners.canonical import canonical_order
from nnmatch.learners.folds import deal_folds, first_of_each_arm, mean_over_equal_rows
from nnmatch.learners.index.logistic import log_loss, ridge_logit
from nnmatch.learners.networks.training import N_NETWORKS, Networks, fit_networks
from nnmatch.learners.units import design_effect, repeated_units
from nnmatch.ratios.base import DensityRatio, Samples
from nnmatch.ratios.linear import Line
from nnmatch.support.arrays import Floats, Ints, effective_size, take_rows
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import flag, number_between, whole_number
from nnmatch.support.ordering import ascending
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import setting

_MOST_ROWS, _MOST_CELLS = 100_000, 10_000_000  # of each sample, for training
_KNOTS = 200
_EVIDENCE = 4.0  # held-out log likelihood that a ratio must gain over the constant 1
_EVIDENCE_OF_CURVES = 2.0  # and that the networks must gain over a line


@dataclass(frozen=True)
class HeldOut:
    """The rows that a ratio was trained on, and its out-of-fold values there."""

    rows: Ints  # among the source's rows followed by the target's
    in_target: Ints
    folds: Ints
    units: Ints  # shared by rows that repeat one
    survey: Floats
    ratio: Floats


class DeepDensityRatio(DensityRatio):
    """Target density over source density, from a network that tells the samples apart.

    The ratio is exp(-u), where the ReLU network u minimises
    mean_source log(1 + exp(-u)) + mean_target log(1 + exp(u)), so the samples may differ in size.
    Four networks are trained, each without a quarter of the rows, and stopped on the log loss of
    those rows. Their out-of-fold output is recalibrated; unless it clearly beats a constant, the
    ratio is exactly 1. Columns enter by their ranks and need no scaling. At most 100,000 rows of
    each sample are used for training.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int
        The width of each hidden layer.
    bounds : (float, float)
        The least and the greatest ratio, one on each side of 1.
    linear : bool
        Use a logistic regression on the columns instead, unless the networks predict the held-out
        rows better.
    random_state : int
        The seed of the folds and of the training.
    n_jobs : int
        Threads; all usable cores by default. The result does not depend on it.
    progress : bool
        Show a bar on a terminal when training is long.

    Attributes
    ----------
    weights_ : ndarray
        The ratio at the source rows, out of fold if it is the networks'; equal rows share one
        value. Its mean is 1.
    shift_detected_ : bool
        False when the ratio is the constant 1.
    is_linear_ : bool
        Whether the logistic regression was used.

    References
    ----------
    On convergence rates of deep nonparametric regression under covariate shift, an anonymous
    manuscript.

    Examples
    --------
    >>> import nnmatch
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> ratio = nnmatch.DeepDensityRatio().fit(rng.normal(size=500), rng.normal(1, size=500))
    >>> ratio.predict([-1, 2]) > 1
    array([False,  True])
    """

    def __init__(
        self,
        hidden_layer_sizes: tuple[int, ...] = (32, 32),
        *,
        bounds: tuple[float, float] = (1e-3, 1e3),
        linear: bool = True,
        random_state: int = 0,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.bounds = bounds
        self.linear = linear
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @serial_blas()
    def fit(
        self, X_source: Any, X_target: Any, *, sample_weight: Any = None, target_weight: Any = None
    ) -> Self:
        """Estimate the ratio from a sample of each population; see `AutoDensityRatio.fit`."""
        runtime = Runtime(self.n_jobs, self.random_state, self.progress)
        samples = self._read(X_source, X_target, runtime).weighted(sample_weight, target_weight)
        return self._fit(samples, runtime)

    def _fit(self, samples: Samples, runtime: Runtime) -> Self:
        layers, self._bounds = layer_sizes(self.hidden_layer_sizes), _read_bounds(self.bounds)
        self._remember(samples)
        self._runtime, both, n_source = runtime, samples.both, samples.n_source
        in_target = (np.arange(len(both.values)) >= n_source).astype(np.int64)
        for name, count in zip(("X_source", "X_target"), np.bincount(in_target), strict=True):
            if count < N_NETWORKS:
                raise ValueError(
                    f"{name} has {count} rows, too few to hold any out; pass at least {N_NETWORKS}."
                )
        self._varies = both.varies
        values = both.values if both.varies.all() else both.values[:, both.varies]
        given = [] if samples.survey is None else [samples.survey]
        survey = given[0] if given else np.ones(len(values))
        rows, self._arrange = canonical_order(values, in_target, runtime, *given)
        most = min(_MOST_ROWS, _MOST_CELLS // max(values.shape[1], 1))
        rows = first_of_each_arm(rows, in_target, most)
        label, arranged = in_target[rows], self._arrange(take_rows(values, rows))
        found = repeated_units(arranged, label)
        folds = deal_folds(np.arange(len(rows)), label, N_NETWORKS, found.of_row if found else None)
        units = found.of_row if found else np.arange(len(rows))
        self.held_out_ = HeldOut(rows, label, folds, units, survey[rows], np.ones(len(rows)))

        self._model = model = self._choose(arranged, self.held_out_, layers)
        self.shift_detected_, self.is_linear_ = model is not None, isinstance(model, Line)
        if model is None:
            self.weights_ = np.ones(n_source)
            return self
        held_out = self._slope * model.held_out
        logits = np.full(n_source, np.nan)
        if isinstance(model, Networks):
            logits[rows[label == 0]] = held_out[label == 0]
        if len(unused := np.flatnonzero(np.isnan(logits))):
            logits[unused] = self._logits(model, take_rows(values, unused))
        logits = mean_over_equal_rows(logits, values[:n_source])
        self._scale = scale_to_mean_one(_odds(logits), *self._bounds, survey[:n_source])
        self.weights_ = self._ratio(logits)
        self.held_out_ = replace(self.held_out_, ratio=self._ratio(held_out))
        return self

    def predict(self, X: Any) -> Floats:
        """The ratio at each row of `X`, from the four networks together or from the regression."""
        values = self._read_new(X)
        if self._model is None:
            return np.ones(len(values))
        return self._ratio(self._logits(self._model, values[:, self._varies]))

    def _choose(
        self, values: Floats, rows: HeldOut, layers: tuple[int, ...]
    ) -> Networks | Line | None:
        """The networks or a line, or None if neither can tell the samples apart."""
        if not values.shape[1]:
            return None
        scored = self._runtime.map(_normal_scores, values.T, values.size)
        self._knots = [knots for knots, _ in scored]
        scores = np.array([column for _, column in scored]).T
        label = rows.in_target
        target, balanced = (
            label.astype(np.float64),
            rows.survey / np.bincount(label, rows.survey)[label],
        )
        networks = fit_networks(
            scores, target, balanced, rows.folds, layers, self._runtime, logistic=True
        )
        self._slope, gain = _recalibrate(networks.held_out, rows, self._runtime)
        if flag("linear", self.linear):
            line = Line.fit(values, target, rows.survey, rows.folds, self._runtime)
            _, line_gain = _recalibrate(line.held_out, rows, self._runtime)
            if line_gain > max(gain - _EVIDENCE_OF_CURVES, _EVIDENCE):
                self._slope = 1.0  # its penalty has shrunk it already
                return line
        return networks if gain > _EVIDENCE else None

    def _scores(self, arranged: Floats) -> Floats:
        pairs = zip(arranged.T, self._knots, strict=True)
        scores = self._runtime.map(lambda pair: np.interp(pair[0], *pair[1]), pairs, arranged.size)
        return np.array(scores).T

    def _logits(self, model: Networks | Line, values: Floats) -> Floats:
        arranged = self._arrange(values)
        if isinstance(model, Line):
            return model.predict(arranged)
        return self._slope * model.predict(self._scores(arranged), self._runtime)

    def _ratio(self, logits: Floats) -> Floats:
        return np.clip(self._scale * _odds(logits), *self._bounds)


def _odds(logits: Floats) -> Floats:
    return np.exp(np.clip(logits, -100, 100))


def _recalibrate(logits: Floats, rows: HeldOut, runtime: Runtime) -> tuple[float, float]:
    """The best multiple of held-out logits, and the log likelihood that it gains on a constant."""
    target = rows.in_target.astype(np.float64)
    basis = np.array([np.ones(len(target)), logits]).T
    line = ridge_logit(basis, target, np.array([1e-6, 0.01]), runtime, None, rows.survey)
    share = np.average(target, weights=rows.survey)
    constant = np.full(len(target), np.log(share / (1 - share)))
    gains = rows.survey * (log_loss(target, constant) - log_loss(target, basis @ line))
    # Unequal weights make chance gains larger.
    gain = gains.sum() * effective_size(rows.survey) / len(gains)
    gain /= design_effect(gains, rows.in_target, rows.units)
    return float(line[1]), float(gain) if line[1] > 0 else 0.0


def scale_to_mean_one(
    weights: Floats, low: float, high: float, survey: Floats | None = None
) -> float:
    """The factor after which the weights, clipped to [low, high], have mean 1.

    `survey` weighs that mean, and has mean 1 itself.
    """

    def excess(log_factor: float) -> float:
        clipped = np.clip(np.exp(log_factor) * weights, low, high)
        return float(clipped.mean() if survey is None else survey @ clipped / len(survey)) - 1

    return float(np.exp(brentq(excess, -300, 300, xtol=1e-13)))


def layer_sizes(sizes: Any) -> tuple[int, ...]:
    """The option `hidden_layer_sizes`, checked."""
    listed = sizes if isinstance(sizes, tuple | list) and sizes else [sizes]
    also = "a tuple of them"
    return tuple(whole_number("hidden_layer_sizes", size, 1, also) for size in listed)


def _read_bounds(bounds: Any) -> tuple[float, float]:
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise ValueError(
            f"{setting('bounds', bounds)} is not valid; use a pair such as (0.01, 100)."
        )
    low, high = bounds
    return number_between("bounds[0]", low, 0, 1), number_between("bounds[1]", high, 1, np.inf)


def _normal_scores(column: Floats) -> tuple[tuple[Floats, Floats], Floats]:
    """Knots of a rising map that makes the column about normal, and the column under that map.

    Such a map leaves the ratio as it is.
    """
    (order,), (rises,) = ascending(column[None])
    ordered, scores = column[order], np.empty(len(column))
    knots = np.unique(ordered[np.linspace(0, len(column) - 1, _KNOTS).astype(np.int64)])
    if np.count_nonzero(rises) <= _KNOTS:
        knots = ordered[rises]
    ranks = ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")
    levels = ndtri(ranks / (2 * len(column)))
    scores[order] = np.interp(ordered, knots, levels)  # which is quickest on sorted values
    return (knots, levels), scores
