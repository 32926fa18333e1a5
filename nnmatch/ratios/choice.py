"""Choosing among the deep ratio, the matching ratio and no weights."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nnmatch.arrays import Floats, Ints
from nnmatch.blas import serial_blas
from nnmatch.inputs.covariates import Covariates
from nnmatch.learners.folds import first_of_each_arm
from nnmatch.learners.logistic import log_loss
from nnmatch.neighbors.balls import find_balls
from nnmatch.neighbors.count import dimension, is_discrete, ratio_matches
from nnmatch.neighbors.metric import Metric
from nnmatch.ratios.base import DensityRatio, Samples
from nnmatch.ratios.deep import DeepDensityRatio, HeldOut
from nnmatch.ratios.matching import MatchingDensityRatio
from nnmatch.runtime import Runtime

_ENOUGH_ROWS = 20_000  # held-out rows after which no further fold is examined
_WIDE, _ENOUGH_WIDE_ROWS = 20, 2000  # columns; rows of each sample
_FLOOR = 0.01  # matching can give 0, whose loss at a target row would be infinite


class AutoDensityRatio(DensityRatio):
    """The deep ratio, the matching ratio or the constant 1, chosen by held-out logistic loss.

    All three are scored on the same folds. The deep ratio stands if it detects a shift. Matching
    replaces it when its loss is lower by a standard error, and the constant when by two.
    Beyond 20 columns they are scored on at most 2,000 rows of each sample.

    Parameters
    ----------
    random_state, n_jobs, progress
        As for `DeepDensityRatio`.

    Attributes
    ----------
    weights_ : ndarray of shape (N0,)
        The chosen ratio at the source rows. Its mean is 1.
    choice_ : {"deep", "matching", "none"}
    losses_ : dict
        Each candidate's held-out loss. The constant's is log 2.

    Examples
    --------
    >>> AutoDensityRatio().fit(*np.random.default_rng(0).normal(size=(2, 300))).choice_
    'none'
    """

    def __init__(
        self, *, random_state: int = 0, n_jobs: int | None = None, progress: bool = True
    ) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @serial_blas()
    def fit(self, X_source: Any, X_target: Any) -> Self:
        """Take arrays or tables; tables are aligned by column name."""
        runtime = Runtime(self.n_jobs, self.random_state, self.progress)
        self._remember(samples := Samples.read(X_source, X_target, runtime))
        deep = DeepDensityRatio(**self.get_params())._fit(samples, runtime)
        held_out = deep.held_out_
        matched = _held_out_matching(samples.both, held_out, runtime)
        scored = ~np.isnan(matched)
        label = held_out.in_target[scored]
        ratios = {"none": np.ones(len(matched)), "deep": held_out.ratio, "matching": matched}
        losses = {
            name: log_loss(label.astype(np.float64), np.log(ratio[scored].clip(_FLOOR)))
            for name, ratio in ratios.items()
        }
        self.losses_ = {name: _balanced_mean(loss, label)[0] for name, loss in losses.items()}

        self.choice_, margin = ("deep", 1) if deep.shift_detected_ else ("none", 2)
        self._chosen: DeepDensityRatio | MatchingDensityRatio = deep
        gain, error = _balanced_mean(losses[self.choice_] - losses["matching"], label)
        if gain > margin * error + 1e-9:
            self.choice_ = "matching"
            matching = MatchingDensityRatio(n_jobs=self.n_jobs, progress=self.progress)
            self._chosen = matching._fit(samples, matching.metric, runtime)
        self.weights_ = self._chosen.weights_
        return self

    def predict(self, X: Any) -> Floats:
        """The chosen ratio at any points."""
        check_is_fitted(self, "weights_")
        return self._chosen.predict(X)


def _held_out_matching(both: Covariates, held_out: HeldOut, runtime: Runtime) -> Floats:
    """The matching ratio at each row, from the other folds; NaN at rows that were not needed."""
    # In many dimensions the search compares every pair, and more rows hardly raise M.
    most = _ENOUGH_WIDE_ROWS if dimension(both) > _WIDE else len(held_out.rows)
    used = first_of_each_arm(np.arange(len(held_out.rows)), held_out.in_target, most)
    sample = both[held_out.rows[used]]
    in_target = held_out.in_target[used]
    folds = held_out.folds[used]
    metric, shape = Metric.learn("standardized", sample), (dimension(sample), is_discrete(sample))
    ratio = np.full(len(held_out.rows), np.nan)
    for fold in range(folds.max() + 1):
        out = folds == fold
        source, target = (
            metric.points(sample.values[~out & (in_target == side)]) for side in (0, 1)
        )
        n_matches = ratio_matches("auto", len(source), len(target), *shape)
        balls = find_balls(source, target, n_matches, runtime)
        shares = len(source) / len(target) / balls.size
        ratio[used[out]] = balls.scatter(shares[None], metric.points(sample.values[out]))[0]
        if np.count_nonzero(folds <= fold) >= _ENOUGH_ROWS:
            break
    return ratio


def _balanced_mean(losses: Floats, label: Ints) -> tuple[float, float]:
    """The mean in which the two samples count equally, and its standard error."""
    sides = [losses[label == side] for side in (0, 1)]
    variance = sum(side.var() / len(side) for side in sides)
    return float(sum(side.mean() for side in sides) / 2), float(np.sqrt(variance) / 2)
