"""The default outcome model's last step: undoing its shrinkage where that would bias an effect.

A penalty that is best for prediction leaves a bias in an average. So each arm's residuals are
regressed once more on the model's own features, with a lighter penalty. That step is linear, so
the weight that it moves is known exactly.
"""

import numpy as np
from scipy.linalg import lapack

from nnmatch.learners.auto.model import OutcomeModel, learn_outcome
from nnmatch.learners.auto.terms import rounded
from nnmatch.learners.gram import gram_matrix
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import Floats, Ints, blocks, take_rows
from nnmatch.support.runtime import Runtime

TRAINING_ROWS = 60_000
_TRAINING_CELLS, _FEWEST_TRAINING_ROWS = 3_000_000, 30_000  # wide tables give fewer rows
_RELAXATION = 4  # the prior variances are this many times those of the best predictor
# In rows' worth of data. However large a term, the arms are unlikely to differ much in it.
_LEAST_PENALTY = 20.0
_BLOCK = 8192
_BASIS_CELLS, _FEWEST_CURVES = 30_000_000, 12  # the last step's size, and its least beyond lines


def fit_debiased(
    values: Floats,
    arm: Ints,
    y: Floats,
    weights: Floats,
    rows: Ints,
    clusters: Ints | None,
    runtime: Runtime,
) -> tuple[OutcomeModel, Floats, tuple[Projection | None, ...], Floats]:
    """The model, both arms' means at every row, each arm's last step, and held-out residuals.

    `rows` lists all rows in a random order; those with weight 0 are predicted but not learned from.
    """
    n, p = values.shape
    most = min(TRAINING_ROWS, max(_TRAINING_CELLS // (p + 1), _FEWEST_TRAINING_ROWS))
    seen = _some_of_each_arm(rows[weights[rows] > 0], arm, most)
    model = learn_outcome(
        take_rows(values, seen), arm[seen], y[seen], weights[seen], runtime,
        None if clusters is None else clusters[seen],
    )  # fmt: skip
    chosen = _features_to_balance(model, _BASIS_CELLS // n)
    precision = np.maximum(model.shared.penalty[chosen], _LEAST_PENALTY)
    penalty = _relaxed(precision, len(model.scales.curves))
    means, basis = np.empty((2, n)), np.empty((len(chosen), n))

    def fill(block: slice) -> None:
        if len(seen) < n:
            means[:, block], features = model.evaluate(values[block])
        else:
            features = model.shared_features(values[block])
        basis[:, block] = features[chosen]

    runtime.map(fill, blocks(n, 1 + p, least=_BLOCK), size=basis.size / 4)

    def residuals(at_seen_rows: Floats) -> Floats:
        means[:, seen] = at_seen_rows
        return (y - np.where(arm, means[1], means[0])) * (weights > 0)  # type: ignore[no-any-return]

    held_out, left = residuals(model.held_out), residuals(model.fitted)

    def last_step(side: int) -> Projection | None:
        if not (own := weights * (arm == side)).any():
            return None
        own *= np.count_nonzero(own) / own.sum()
        gram = gram_matrix(basis.T, own, runtime)
        gram += np.diag(np.maximum(penalty, 1e-9 * gram.diagonal()))
        root = lapack.dtrtri(lapack.dpotrf(gram)[0])[0]
        projection = Projection(basis.T, own, root, penalty / np.sqrt(precision))
        means[side] += projection.predict(left)
        return projection

    return model, means, tuple(runtime.map(last_step, (0, 1), size=basis.size / 4)), held_out


def _some_of_each_arm(rows: Ints, arm: Ints, most: int) -> Ints:
    """The first rows, with as many from the smaller arm as an even split allows."""
    if len(rows) <= most:
        return rows
    is_treated = arm.astype(bool)[rows]
    treated = np.cumsum(is_treated)
    in_turn = np.where(is_treated, treated, np.arange(1, len(rows) + 1) - treated)
    return rows[in_turn <= max(most // 2, most - min(treated[-1], len(rows) - treated[-1]))]


def _features_to_balance(model: OutcomeModel, most: int) -> Ints:
    """The intercept, every line, and the largest of the other features."""
    sizes, n_lines = rounded(np.abs(model.shared.coefficients)), len(model.scales.curves)
    sizes[: 1 + n_lines] = np.inf
    return np.sort(np.argsort(-sizes, kind="stable")[: max(most, n_lines + _FEWEST_CURVES)])


def _relaxed(precision: Floats, n_lines: int) -> Floats:
    """Penalties that leave the covariates' means nearly balanced, whatever the outcome says."""
    penalty, lines = np.maximum(precision / _RELAXATION, _LEAST_PENALTY), slice(1, 1 + n_lines)
    penalty[0], penalty[lines] = 0, 1 / (1 / penalty[lines] + 1 / (1 + n_lines / 2))
    return penalty
