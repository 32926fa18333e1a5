"""Cross-fitted ReLU networks, all folds stopped together on their held-out loss."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nnmatch.learners.index.logistic import log_loss
from nnmatch.learners.networks.perceptrons import Adam, Network, as_inputs
from nnmatch.support.arrays import Floats, Ints, Singles
from nnmatch.support.blas import serial_blas
from nnmatch.support.runtime import Runtime

N_NETWORKS = 4  # a fifth adds no accuracy, and would leave one of two threads idle
_MEMORY = 0.8  # of the running average of the parameters, per round
_LEAST_ROUNDS, _MOST_SHRUNK_ROUNDS, _TRIAL_ROUNDS, _MOST_ROUNDS = 15, 100, 3, 150
_WATCHED_ROWS = 30_000


@dataclass(frozen=True)
class Networks:
    members: list[Network]  # one per fold
    held_out: Floats  # the output at each training row, from the member that did not see it

    @serial_blas()
    def predict(self, values: Floats, runtime: Runtime) -> Floats:
        """The members' mean output: a logit, if the loss was logistic."""

        def mean(rows: slice) -> Floats:
            inputs = as_inputs(values[rows])
            outputs = [member.outputs(inputs, np.arange(len(inputs))) for member in self.members]
            return np.mean(outputs, axis=0)

        return np.concatenate(runtime.over_rows(mean, len(values), values.shape[1] + 16))


@serial_blas()
def fit_networks(
    values: Floats,
    target: Floats,
    weights: Floats,
    folds: Ints,
    layers: tuple[int, ...],
    runtime: Runtime,
    *,
    logistic: bool = False,
) -> Networks:
    """Minimise the weighted squared or logistic loss. `values` are on a scale of about 1."""
    n, n_folds = len(target), int(folds.max()) + 1
    inputs, labels = as_inputs(values), target.astype(np.float32)
    # A small table takes smaller batches, so that a round of 12 steps passes over it about once.
    batch = int(np.clip(n // 12 // 16 * 16, 32, 256)) if n <= 20_000 else 1024
    steps = int(np.clip(n // (4 * batch), 12, 48))
    seeds = np.random.default_rng(runtime.random_state).spawn(n_folds)
    # Stopping needs only so many rows. They are drawn by weight, and then count equally.
    watched: Ints = np.arange(n)
    stakes = weights
    if n > _WATCHED_ROWS:
        watched, stakes = _draw(np.cumsum(weights), _WATCHED_ROWS, seeds[0]), np.ones(_WATCHED_ROWS)

    rows = _Rows(inputs, labels, weights, folds, watched, stakes)
    trainees = [
        _Trainee(rows, fold, layers, (steps, batch), logistic, rng)
        for fold, rng in enumerate(seeds)
    ]
    work = steps * batch * trainees[0].n_parameters / 40  # in passes over one number
    # Squared loss has no floor of noise to stop at, so it gets longer to settle.
    best = _best_round(trainees, 6 if logistic else 9, runtime, work)
    held_out = np.empty(n)

    def predict(fold: int) -> None:
        held_out[folds == fold] = best[fold].outputs(inputs, np.flatnonzero(folds == fold))

    runtime.map(predict, range(n_folds), inputs.size)
    return Networks(best, held_out)


def _best_round(
    trainees: list[_Trainee], patience: int, runtime: Runtime, work: float
) -> list[Network]:
    """The networks of the round with the least held-out loss.

    Shrinking little-used columns removes noise, but also part of a real effect that is small beside
    another. So once the loss stalls, training goes on without it for as long as that helps.
    """
    best: list[Network] = []
    best_loss, shrink, last = np.inf, True, _LEAST_ROUNDS
    with runtime.bar("Training networks", _MOST_ROUNDS) as advance:
        for done in range(1, _MOST_ROUNDS + 1):
            results = runtime.map(partial(_Trainee.train, shrink=shrink), trainees, work)
            members, losses = zip(*results, strict=True)
            if sum(losses) < best_loss * (1 - 1e-4):
                best, best_loss, last = list(members), sum(losses), max(last, done + patience)
            if shrink and done >= min(last, _MOST_SHRUNK_ROUNDS):
                shrink, last = False, max(last, done + _TRIAL_ROUNDS)
            if done >= last:
                break
            advance()
    return best


class _Rows(NamedTuple):
    inputs: Singles
    labels: Singles
    weights: Floats
    folds: Ints
    watched: Ints  # the rows that decide when to stop
    stakes: Floats  # their weights


class _Trainee:
    """One fold's network, and the running average of its parameters, which is what is kept."""

    def __init__(
        self, rows: _Rows, fold: int, layers: tuple[int, ...], round_shape: tuple[int, int],
        logistic: bool, rng: np.random.Generator,
    ) -> None:  # fmt: skip
        """`round_shape` is the steps in a round, and the rows in each."""
        self._rows, self._shape, self._logistic, self._rng = rows, round_shape, logistic, rng
        self._running_weight = np.cumsum(rows.weights * (rows.folds != fold))
        own = rows.folds[rows.watched] == fold
        self._watched, self._stakes = rows.watched[own], rows.stakes[own]
        self._adam = Adam((rows.inputs.shape[1] - 1, *layers), round_shape[1], logistic, rng)
        self.n_parameters = len(self._adam.network.parameters)
        self._first = self._adam.network.layers[0][:, :-1]
        self._first *= 0.3  # which starts the fit near a constant
        self._average: Singles | None = None

    def train(self, shrink: bool) -> tuple[Network, float]:
        """One round. Returns the averaged network, and its held-out loss."""
        (inputs, labels, *_), network = self._rows, self._adam.network
        drawn = _draw(self._running_weight, math.prod(self._shape), self._rng)
        self._adam.train(inputs, labels, drawn.reshape(self._shape))
        if shrink:
            use: Singles = np.linalg.norm(self._first, axis=0)
            self._first *= 1 - 0.8 * (1 - use / use.max(initial=1e-30)) ** 3
        earlier = network.parameters if self._average is None else self._average
        self._average = network.parameters + np.float32(_MEMORY) * (earlier - network.parameters)
        member = network._replace(parameters=self._average)
        outputs, goal = member.outputs(inputs, self._watched), labels[self._watched].astype(float)
        losses = log_loss(goal, outputs) if self._logistic else (goal - outputs) ** 2
        return member, float(self._stakes @ losses)


def _draw(total: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Rows in proportion to their weights, which is steadier than weighting within a batch."""
    marks = (np.arange(size) + rng.random()) * (total[-1] / size)
    return rng.permutation(total[:-1].searchsorted(marks, "right"))
