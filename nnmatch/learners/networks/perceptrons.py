"""A ReLU network that takes its Adam steps in a kernel.

This is kept for speed. The networks are small, so in scikit-learn a step costs mostly calls, and
the public fits take at least three times as long (benchmarks/libraries.py).
A layer's matrix is by unit, by input, and its last input is the constant 1.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nnmatch.support.arrays import Floats, Ints, Singles, blocks
from nnmatch.support.compiler import blas_kernel, step

_RATE, _MOMENTUM, _SQUARES_MEMORY, _DECAY = 0.01, 0.9, 0.999, 1e-4
_ROWS_AT_ONCE = 256  # always as many, so that a row's output does not depend on the other rows
_FARTHEST = 1e15  # from 0; a larger input could overflow


class Network(NamedTuple):
    parameters: Singles  # layer after layer
    shapes: Ints
    starts: Ints

    @property
    def layers(self) -> list[Singles]:
        places = zip(pairwise(self.starts), self.shapes, strict=True)
        return [self.parameters[start:end].reshape(shape) for (start, end), shape in places]

    def outputs(self, inputs: Singles, rows: Ints) -> Floats:
        """At some rows of `as_inputs`."""
        padded = np.append(rows, np.zeros(-len(rows) % _ROWS_AT_ONCE, np.int64))
        outputs = np.empty(len(padded))
        _predict(self, inputs, padded, *self.scratch(_ROWS_AT_ONCE), outputs)
        return outputs[: len(rows)]

    def scratch(self, n_rows: int) -> tuple[Singles, Singles]:
        """For a batch, and for its signals by layer, unit and row. Spare units stay at 1."""
        batch = np.empty((n_rows, self.shapes[0, 1]), np.float32)
        return batch, np.ones((len(self.shapes), self.shapes[:, 0].max() + 1, n_rows), np.float32)


def as_inputs(values: Floats) -> Singles:
    inputs = np.ones((len(values), values.shape[1] + 1), np.float32)
    for rows in blocks(*inputs.shape):
        inputs[rows, :-1] = values[rows].clip(-_FARTHEST, _FARTHEST)
    return inputs


class Adam:
    """Trains a new network."""

    def __init__(
        self, widths: tuple[int, ...], batch: int, logistic: bool, rng: np.random.Generator
    ) -> None:
        """`widths` run from the inputs to the last hidden layer."""
        self._logistic, self._steps = logistic, 0
        shapes = np.array([(units, inputs + 1) for inputs, units in pairwise((*widths, 1))])
        starts = np.append(0, np.cumsum(shapes.prod(axis=1)))
        self.network = Network(np.empty(starts[-1], np.float32), shapes, starts)
        for layer in self.network.layers:  # Glorot's initialisation
            layer[:] = rng.uniform(-1, 1, layer.shape) * np.sqrt(6 / (sum(layer.shape) - 1))
        # The gradient, its running mean, and that of its square.
        self._state = np.zeros((3, starts[-1]), np.float32)
        self._batch, self._signals = self.network.scratch(batch)
        self._errors = np.empty((2, *self._signals.shape[1:]), np.float32)

    def train(self, inputs: Singles, labels: Singles, batches: Ints) -> None:
        """Take a step on each row of `batches`."""
        _train(
            self.network, inputs, labels, batches, self._logistic, self._steps, self._state,
            self._batch, self._signals, self._errors,
        )  # fmt: skip
        self._steps += len(batches)


@blas_kernel
def _layer(network: Network, numbers: Singles, depth: int) -> Singles:
    """Of the parameters, or of numbers laid out like them."""
    shape, start = network.shapes[depth], network.starts[depth]
    return numbers[start : network.starts[depth + 1]].reshape(shape[0], shape[1])


@blas_kernel
def _forward(
    network: Network, inputs: Singles, rows: Ints, batch: Singles, signals: Singles
) -> None:
    for i in range(len(rows)):
        given, copy = inputs[rows[i]], batch[i]
        for j in range(len(copy)):
            copy[j] = given[j]
    for depth in range(len(signals)):
        layer = _layer(network, network.parameters, depth)
        hidden = signals[depth, : len(layer)]
        if depth:
            np.dot(layer, signals[depth - 1, : layer.shape[1]], hidden)
        else:
            np.dot(layer, batch.T, hidden)
        if depth < len(signals) - 1:
            flat = hidden.reshape(-1)
            for i in range(len(flat)):
                flat[i] = max(flat[i], np.float32(0))


@blas_kernel
def _predict(
    network: Network, inputs: Singles, rows: Ints, batch: Singles, signals: Singles, outputs: Floats
) -> None:
    for first in range(0, len(rows), len(batch)):
        _forward(network, inputs, rows[first : first + len(batch)], batch, signals)
        for i in range(len(batch)):
            outputs[first + i] = signals[-1, 0, i]


@blas_kernel
def _train(
    network: Network, inputs: Singles, labels: Singles, batches: Ints, logistic: bool, taken: int,
    state: Singles, batch: Singles, signals: Singles, errors: Singles,
) -> None:  # fmt: skip
    last = len(signals) - 1
    for number in range(len(batches)):
        rows = batches[number]
        _forward(network, inputs, rows, batch, signals)
        for i in range(len(rows)):
            mean = signals[last, 0, i]
            if logistic:
                mean = np.float32(1) / (np.float32(1) + np.exp(-mean))
            errors[last % 2, 0, i] = mean - labels[rows[i]]
        for depth in range(last, -1, -1):
            slopes = _layer(network, state[0], depth)
            error = errors[depth % 2, : len(slopes)]
            if depth:
                below = signals[depth - 1, : slopes.shape[1]]
                back = errors[1 - depth % 2, : len(below)]
                np.dot(error, below.T, slopes)
                np.dot(_layer(network, network.parameters, depth).T, error, back)
                flat, active = back.reshape(-1), below.reshape(-1)
                for i in range(len(flat)):
                    flat[i] = flat[i] if active[i] > 0 else np.float32(0)
            else:
                np.dot(error, batch, slopes)
        _update(network.parameters, state[0], state[1], state[2], len(rows), taken + number + 1)


@step
def _update(
    parameters: Singles, total: Singles, mean: Singles, squares: Singles, batch: int, steps: int
) -> None:
    single = np.float32
    rate = single(_RATE * (1 - _SQUARES_MEMORY**steps) ** 0.5 / (1 - _MOMENTUM**steps))
    for i in range(len(parameters)):
        gradient = (total[i] + single(_DECAY) * parameters[i]) * single(1 / batch)
        mean[i] += single(1 - _MOMENTUM) * (gradient - mean[i])
        square = gradient * gradient + single(1e-20)
        squares[i] += single(1 - _SQUARES_MEMORY) * (square - squares[i])
        parameters[i] -= rate * mean[i] / (np.sqrt(squares[i]) + single(1e-8))
