"""Choosing how far to trust the weights, by importance-weighted cross-validation."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.learners.canonical import canonical_order
from nnmatch.learners.folds import N_FOLDS, deal_folds
from nnmatch.learners.user_model import fit_weighted
from nnmatch.shift.weights import can_clip, tempered
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import option

CLIPS = (None, 20.0, 10.0, 5.0, 2.0)
EXPONENTS = (1.0, 0.75, 0.5, 0.25, 0.0)


def cross_validate_tempering(
    estimator: Any,
    X: Any,
    y: Floats,
    weights: Floats,
    clips: tuple[float | None, ...],
    exponents: tuple[float, ...],
    runtime: Runtime,
) -> list[tuple[float | None, float, float]]:
    """Each clip and exponent with its held-out squared error under the untempered weights."""
    if np.count_nonzero(weights) < 2 * N_FOLDS:
        raise ValueError(
            f"Only {np.count_nonzero(weights)} rows have any weight, too few to cross-validate; "
            f"give {option('clip')} and {option('exponent')} as numbers."
        )
    has_weight = (weights > 0).astype(np.int64)
    rows, _ = canonical_order(np.array([y, weights]).T, has_weight, runtime)
    folds = deal_folds(rows, has_weight, N_FOLDS)
    usable = [pair for pair in product(clips, exponents) if can_clip(weights, *pair)]
    results = []
    risks: dict[bytes, float] = {}  # a clip that no weight reaches needs no fits of its own
    for clip, exponent in usable or [(clips[0], exponents[0])]:
        trial = tempered(weights, clip, exponent)
        if trial.tobytes() not in risks:
            errors = y - _held_out(estimator, X, y, trial, folds)
            risks[trial.tobytes()] = float(np.average(errors**2, weights=weights))
        results.append((clip, exponent, risks[trial.tobytes()]))
    return results


def _held_out(estimator: Any, X: Any, y: Floats, weights: Floats, folds: Ints) -> Floats:
    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    predictions = np.empty(len(y))
    for fold in range(N_FOLDS):
        out = folds == fold
        model = fit_weighted(estimator, rows[~out], y[~out], weights[~out])
        predictions[out] = model.predict(rows[out])
    return predictions
