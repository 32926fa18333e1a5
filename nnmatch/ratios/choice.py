"""Choosing among the deep ratio, the matching ratio and no weights."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nnmatch.inputs.covariates import Covariates
from nnmatch.learners.index.logistic import log_loss
from nnmatch.learners.units import design_effect
from nnmatch.neighbors.balls import find_balls
from nnmatch.neighbors.count import dimension, is_discrete, ratio_matches
from nnmatch.neighbors.metric import Metric
from nnmatch.ratios.base import DensityRatio
from nnmatch.ratios.deep import DeepDensityRatio, HeldOut
from nnmatch.ratios.matching import MatchingDensityRatio, ball_shares
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blas import serial_blas
from nnmatch.support.runtime import Runtime

# No further fold is searched after this many held-out rows, or after the fewest if matching is
# already behind by so many standard errors.
_ENOUGH_ROWS, _FEWEST_ROWS, _CLEAR = 20_000, 1000, 5
_FLOOR = 0.01  # matching can give 0, whose loss at a target row would be infinite


class AutoDensityRatio(DensityRatio):
    """Target density over source density, by whichever method best predicts held-out rows.

    The candidates are `DeepDensityRatio`, `MatchingDensityRatio` and the constant 1, which means no
    shift. All are scored by logistic loss on the same folds. The deep ratio stands if it detects a
    shift, and otherwise the constant. Matching replaces the deep ratio if its loss is lower by a
    standard error, and the constant if by two.

    Parameters
    ----------
    random_state, n_jobs, progress
        As in `DeepDensityRatio`.

    Attributes
    ----------
    weights_ : ndarray
        The chosen ratio at the source rows. Its mean is 1.
    choice_ : "deep", "matching" or "none"
        The candidate that was chosen.
    losses_ : dict
        Each candidate's held-out loss. The constant's is log 2.

    Examples
    --------
    >>> import nnmatch
    >>> import numpy as np
    >>> source, target = np.random.default_rng(0).normal(size=(2, 300))
    >>> nnmatch.AutoDensityRatio().fit(source, target).choice_
    'none'
    """

    def __init__(
        self, *, random_state: int = 0, n_jobs: int | None = None, progress: bool = True
    ) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @serial_blas()
    def fit(
        self, X_source: Any, X_target: Any, *, sample_weight: Any = None, target_weight: Any = None
    ) -> Self:
        """Estimate the ratio from a sample of each population.

        Parameters
        ----------
        X_source, X_target : table or array
            Rows of the same columns, which are aligned by name if both are tables.
        sample_weight, target_weight : array
            The survey weights of the source's rows and of the target's.

        Returns
        -------
        self
            With the ratio at the source rows in `weights_`.

        Raises
        ------
        ValueError
            If the samples' columns differ, or the weights or the options are unusable.
        """
        runtime = Runtime(self.n_jobs, self.random_state, self.progress)
        samples = self._read(X_source, X_target, runtime).weighted(sample_weight, target_weight)
        self._remember(samples)
        deep = DeepDensityRatio(**self.get_params())._fit(samples, runtime)
        self.choice_, margin = ("deep", 1) if deep.shift_detected_ else ("none", 2)
        self._chosen: DeepDensityRatio | MatchingDensityRatio = deep
        held_out = deep.held_out_
        for scored, losses in _losses_so_far(samples.both, held_out, runtime):
            label, gains = held_out.in_target[scored], losses[self.choice_] - losses["matching"]
            stakes = held_out.survey[scored]
            gain, error = _balanced_mean(gains * stakes, label)
            error *= design_effect(gains, label, held_out.units[scored]) ** 0.5
            if len(label) >= (_FEWEST_ROWS if gain < -_CLEAR * error else _ENOUGH_ROWS):
                break
        self.losses_ = {
            name: _balanced_mean(loss * stakes, label)[0] for name, loss in losses.items()
        }
        if gain > margin * error + 1e-9:
            self.choice_ = "matching"
            matching = MatchingDensityRatio(n_jobs=self.n_jobs, progress=self.progress)
            self._chosen = matching._fit(samples, matching.metric, runtime)
        self.weights_ = self._chosen.weights_
        return self

    def predict(self, X: Any) -> Floats:
        """The chosen ratio at each row of `X`, which may be new."""
        check_is_fitted(self, "weights_")
        return self._chosen.predict(X)


def _losses_so_far(
    both: Covariates, held_out: HeldOut, runtime: Runtime
) -> Iterator[tuple[Bools, dict[str, Floats]]]:
    """After each further fold's search: the rows scored so far, and each candidate's loss there."""
    sample, in_target, folds = both[held_out.rows], held_out.in_target, held_out.folds
    metric, shape = Metric.learn("standardized", sample), (dimension(sample), is_discrete(sample))
    points, matched = metric.points(sample.values, runtime=runtime), np.empty(len(folds))
    ratios = {"none": np.ones(len(folds)), "deep": held_out.ratio, "matching": matched}
    for fold in range(folds.max() + 1):
        out, scored = folds == fold, folds <= fold
        sides = [~out & (in_target == side) for side in (0, 1)]
        source, target = (points[side] for side in sides)
        n_matches = ratio_matches("auto", len(source), len(target), *shape)
        balls = find_balls(source, target, n_matches, runtime)
        shares = ball_shares(balls, *(held_out.survey[side] for side in sides))
        matched[out] = balls.scatter(shares[None], points[out])[0]
        label = in_target[scored].astype(float)
        logits = {name: np.log(ratio[scored].clip(_FLOOR)) for name, ratio in ratios.items()}
        yield scored, {name: log_loss(label, logit) for name, logit in logits.items()}


def _balanced_mean(losses: Floats, label: Ints) -> tuple[float, float]:
    """The mean in which the two samples count equally, and its standard error."""
    sides = [losses[label == side] for side in (0, 1)]
    variance = sum(side.var() / len(side) for side in sides)
    return float(sum(side.mean() for side in sides) / 2), float(np.sqrt(variance) / 2)
