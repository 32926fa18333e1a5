"""Newton's method for a convex loss of a linear index."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from nnmatch.learners.gram import part_of_gram, totals_over
from nnmatch.support.arrays import Floats
from nnmatch.support.blocks import add_up
from nnmatch.support.runtime import Runtime

# At some rows, given their index: the loss, and its first and second derivatives in the index.
Loss = Callable[[Floats, slice], tuple[Floats, Floats, Floats]]
_MOST_STEPS, _MOST_HALVINGS = 60, 30


class Iterate(NamedTuple):
    coefficients: Floats
    loss: float
    gradient: Floats
    information: Floats
    step: Floats

    @classmethod
    def of(
        cls, coefficients: Floats, loss: float, gradient: Floats, information: Floats
    ) -> Iterate:
        return cls(coefficients, loss, gradient, information, -_solve(information, gradient))


def descend(
    basis: Floats,
    loss: Loss,
    start: Floats,
    runtime: Runtime,
    *,
    penalty: Floats | None = None,
    mixing: Floats | None = None,
) -> Iterator[Iterate]:
    """Ever better iterates, until none is found. The caller stops at one that is good enough.

    With `mixing`, the coefficients are those of the columns of `basis @ mixing`.
    """

    def at(coefficients: Floats) -> Iterate:
        slopes = coefficients if mixing is None else mixing @ coefficients
        value, gradient, information = add_up(_loss_sums, basis, loss, slopes, runtime)
        if mixing is not None:
            gradient, information = gradient @ mixing, mixing.T @ information @ mixing
        if penalty is not None:
            value += penalty @ coefficients**2 / 2
            gradient += penalty * coefficients
            information += np.diag(penalty)
        return Iterate.of(coefficients, value, gradient, information)

    return iterates(at, start, add_up(len, basis))


def _loss_sums(basis: Floats, loss: Loss, slopes: Floats, runtime: Runtime) -> tuple[Any, ...]:
    def sums(rows: slice) -> tuple[float, Floats, Floats]:
        value, slope, curvature = loss(basis[rows] @ slopes, rows)
        return value.sum(), slope @ basis[rows], part_of_gram(basis, rows, curvature)

    return tuple(totals_over(basis, sums, runtime))


def iterates(
    at: Callable[[Floats], Iterate], start: Floats, n_rows: int, scale: float = 1.0
) -> Iterator[Iterate]:
    """Newton's steps on any convex loss, which `at` evaluates. `scale` is a short step's length."""

    # Where the loss is flat a full step is huge, so steps start short and lengthen as they succeed.
    here, reach = at(start), 4.0 * scale
    for _ in range(_MOST_STEPS):
        yield here
        length = float(np.sqrt(here.step @ here.step)) or reach
        for _ in range(_MOST_HALVINGS):
            trial = at(here.coefficients + here.step * min(reach / length, 1))
            # Near the minimum the loss stops changing before the gradient is 0.
            if trial.loss <= here.loss + 1e-13 * (abs(here.loss) + n_rows):
                break
            reach = min(reach, length) / 2
        else:
            return
        here, reach = trial, max(reach, 2 * min(reach, length))


def bounded_exp(exponent: Floats) -> Floats:
    """For a loss: however wild a trial step, the square of this stays finite."""
    capped = np.minimum(exponent, 200.0)
    return np.exp(capped, out=capped)


def _solve(information: Floats, gradient: Floats) -> Floats:
    """With just enough damping that a singular matrix has a solution."""
    damped = information + np.eye(len(gradient)) * (1e-14 * information.trace() + 1e-100)
    return lapack.dgesv(damped, gradient)[2]  # type: ignore[no-any-return]
