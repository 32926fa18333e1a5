"""Weighted least squares over deep ReLU networks."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from nnmatch.inputs.tables import as_features
from nnmatch.learners.canonical import canonical_order
from nnmatch.learners.folds import deal_folds
from nnmatch.learners.networks.training import N_NETWORKS, fit_networks
from nnmatch.ratios.base import checked_weights
from nnmatch.ratios.coding import Coding
from nnmatch.ratios.deep import layer_sizes
from nnmatch.shift.features import TableEstimator
from nnmatch.shift.sizes import network_size
from nnmatch.support.arrays import Floats
from nnmatch.support.choices import choose, number_between
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import setting


class DeepReLURegressor(RegressorMixin, TableEstimator):  # type: ignore[misc]
    """The mean of four ReLU networks, stopped on their held-out weighted squared error.

    Columns and outcome are scaled, and gaps, dates and labels encoded, inside. Predictions are
    bounded by the range of the outcome in training.

    Parameters
    ----------
    hidden_layer_sizes : "auto" or tuple of int
        The width of each hidden layer. For n rows and d columns, "auto" makes width times depth
        48 (n / Lambda)^(d / (2d + 4 beta)), up to three layers of 128, where Lambda is the largest
        sample weight over the mean one.
    smoothness : float
        beta: roughly, how many derivatives the regression function is assumed to have (its Hölder
        exponent). A larger one gives a smaller network. It is only for "auto".
    random_state, n_jobs, progress
        As in `DeepDensityRatio`.

    Attributes
    ----------
    hidden_layer_sizes_ : tuple of int
        The widths that were used.

    References
    ----------
    On convergence rates of deep nonparametric regression under covariate shift, an anonymous
    manuscript.

    Examples
    --------
    >>> import nnmatch
    >>> import numpy as np
    >>> X = np.linspace(-1, 1, 200)[:, None]
    >>> nnmatch.DeepReLURegressor().fit(X, abs(X[:, 0])).predict([[-0.5]]).round(1)
    array([0.5])
    """

    _set_last = "hidden_layer_sizes_"

    def __init__(
        self,
        hidden_layer_sizes: tuple[int, ...] | str = "auto",
        *,
        smoothness: float = 2.0,
        random_state: int = 0,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.smoothness = smoothness
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the networks.

        Parameters
        ----------
        X, y
            A table or an array, and one number a row.
        sample_weight : array
            One for each row. Only their relative size matters.

        Returns
        -------
        self
            Ready to predict.

        Raises
        ------
        ValueError
            If `y` has gaps, a weight is negative, or fewer than two rows have any weight.
        """
        self._runtime = runtime = Runtime(self.n_jobs, self.random_state, self.progress)
        X, outcome = self._read_training(X, y)
        given = np.ones(len(X)) if sample_weight is None else sample_weight
        weights = checked_weights(given, len(X), "sample_weight")
        layers = self._layers(weights / weights.mean())
        used = weights > 0
        if used.sum() < 2:
            raise ValueError(
                f"Only 1 sample of {len(used):,} has any weight; pass more rows, or weights "
                "that are positive for at least 2."
            )
        frames = {"X": as_features(X, "X")}
        self._coding = Coding.learn(frames)
        covariates = self._coding.stack(frames, runtime)[used]
        outcome, weights = outcome[used], weights[used] / weights.max()
        self._center = covariates.values.mean(axis=0)
        self._spread = np.where(covariates.varies, covariates.spread, np.inf)
        self._range = outcome.min(), outcome.max()
        self._level, self._unit = np.average(outcome, weights=weights), outcome.std()

        one_arm = np.zeros(len(outcome), np.int64)
        rows, self._arrange = canonical_order(covariates.values, one_arm, runtime, outcome, weights)
        self._networks = fit_networks(
            self._inputs(covariates.values[rows]),
            (outcome[rows] - self._level) / (self._unit or 1),
            weights[rows],
            deal_folds(np.arange(len(rows)), one_arm, N_NETWORKS),
            layers,
            runtime,
        )
        self.hidden_layer_sizes_ = layers
        return self

    def predict(self, X: Any) -> Floats:
        """The networks' mean prediction for each row of `X`."""
        frame = as_features(self._read_new(X), "X")
        inputs = self._inputs(self._coding.encode(frame))
        output = self._networks.predict(inputs, self._runtime)
        return np.clip(self._level + self._unit * output, *self._range)  # type: ignore[no-any-return]

    def _inputs(self, values: Floats) -> Floats:
        return self._arrange((values - self._center) / self._spread)

    def _layers(self, weights: Floats) -> tuple[int, ...]:
        smoothness = number_between("smoothness", self.smoothness, 0, np.inf)
        if isinstance(self.hidden_layer_sizes, str):
            choose("hidden_layer_sizes", self.hidden_layer_sizes, ["auto"], "a tuple of integers")
            return network_size(len(weights), self.n_features_in_, weights.max(), smoothness)
        if smoothness != 2:
            raise ValueError(
                f"{setting('smoothness', self.smoothness)} only sets the size of the network; "
                f"leave it out, or use {setting('hidden_layer_sizes', 'auto')}."
            )
        return layer_sizes(self.hidden_layer_sizes)
