"""Choosing how far to trust the weights, by importance-weighted cross-validation."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nnmatch.learners.folds import N_FOLDS
from nnmatch.shift.training import Training, row_hashes, take
from nnmatch.shift.weights import can_clip, tempered
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import option

CLIPS = (None, 20.0, 10.0, 5.0, 2.0)
EXPONENTS = (1.0, 0.75, 0.5, 0.25, 0.0)
_QUICK_FOLDS, _QUICK_ROWS, _TARGET_ROWS = 3, 30_000, 3000
# The standard errors by which weights must help, and the multiple of a change in predictions that
# held-out rows vouch for: in a covered target, and in any other.
_TRUSTING, _WARY = (0.25, 2.0), (2.0, 1.0)


class Trial(NamedTuple):
    clip: float | None
    exponent: float
    risk: float  # held-out weighted squared error, which for a classifier is the Brier score


def best_of_grid(
    training: Training,
    ratio: Floats,
    clips: tuple[float | None, ...],
    exponents: tuple[float, ...],
    runtime: Runtime,
) -> tuple[Trial, list[Trial]]:
    """The clip and exponent with the least risk under the untempered ratio, and all trials."""
    rows = training.shuffled(runtime)
    if (count := np.count_nonzero(training.combined(ratio))) < 2 * N_FOLDS:
        raise ValueError(
            f"Only {count} rows have any weight, too few to cross-validate; give "
            f"{option('clip')} and {option('exponent')} as numbers."
        )
    rows = rows[np.argsort(ratio[rows] > 0, kind="stable")]  # so that every fold has some weight
    part, stakes = training[rows], training.combined(ratio)[rows]
    usable = [pair for pair in product(clips, exponents) if can_clip(ratio, *pair)]
    trials = []
    risks: dict[bytes, float] = {}  # a clip that no weight reaches needs no fits of its own
    for clip, exponent in usable or [(clips[0], exponents[0])]:
        weights = tempered(ratio, clip, exponent)[rows]
        if weights.tobytes() not in risks:
            held_out, _ = _predictions(part, weights, N_FOLDS)
            losses = _squared(held_out - part.goal)
            risks[weights.tobytes()] = float(np.average(losses, weights=stakes))
        trials.append(Trial(clip, exponent, risks[weights.tobytes()]))
    return min(trials, key=lambda trial: trial.risk), trials


def as_far_as_it_helps(
    training: Training,
    ratio: Floats,
    clip: float | None,
    target: Any,
    is_covered: bool,
    runtime: Runtime,
) -> tuple[Trial, list[Trial]]:
    """The exponent 0, unless a half or 1 lowers the held-out error; and all trials.

    Held-out rows vouch for a change in the predictions only as far as they see it. So whatever
    more it changes them at the target's rows counts as error.
    """
    rows = training.shuffled(runtime)[:_QUICK_ROWS]
    part, stakes = training[rows], training.combined(tempered(ratio, clip, 1))[rows]
    is_varied = part.classes is None or np.sort(part.goal.sum(axis=0))[-2:].min() >= _QUICK_FOLDS
    if np.count_nonzero(stakes) < 10 * _QUICK_FOLDS or not is_varied:
        return Trial(clip, 0.0, np.nan), []
    stakes = stakes / stakes.sum()
    stride = max(target.shape[0] // _TARGET_ROWS, 1)
    target = take(target, np.argsort(row_hashes(target))[::stride])

    plain, plain_in_target = _predictions(part, np.ones(len(rows)), _QUICK_FOLDS, target)
    plain_losses = _squared(plain - part.goal)
    best = Trial(clip, 0.0, float(stakes @ plain_losses))
    trials = [best]
    margin, reach = _TRUSTING if is_covered else _WARY
    for exponent in (0.5, 1.0):
        weights = tempered(ratio, clip, exponent)[rows]
        held_out, in_target = _predictions(part, weights, _QUICK_FOLDS, target)
        changes = _squared(held_out - part.goal) - plain_losses
        change = stakes @ changes
        error = np.sqrt(stakes**2 @ (changes - change) ** 2)
        seen = stakes @ _squared(held_out - plain)
        change += np.maximum(_squared(in_target - plain_in_target).mean() - reach * seen, 0)
        trials.append(trial := Trial(clip, exponent, float(trials[0].risk + change)))
        if change >= error:
            break  # stronger weights would do more harm still
        if change < -error * margin:
            best = min(best, trial, key=lambda trial: trial.risk)
    return best, trials


def _predictions(
    training: Training, ratio: Floats, n_folds: int, target: Any = None
) -> tuple[Floats, Floats]:
    """Out of fold at the labelled rows, and from each fold's model at the target's."""
    held_out, in_target = np.empty(training.goal.shape), []
    for out, model in training.cross_fit(ratio, n_folds):
        held_out[out] = training.guess(model, take(training.X, out))
        if target is not None:
            in_target.append(training.guess(model, target))
    return held_out, np.array(in_target)


def _squared(differences: Floats) -> Floats:
    return np.sum(differences**2, axis=-1)
