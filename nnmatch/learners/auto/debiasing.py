"""The default outcome model's last step: undoing its shrinkage where that would bias an effect.

A penalty that is best for prediction leaves a bias in an average. So each arm's held-out
residuals are regressed once more, with a lighter penalty, on the model's own features and on the
inverse propensity. That step is linear, so the weight that it moves is known exactly.
"""

import numpy as np
from scipy.special import expit

from nnmatch.learners.auto.model import OutcomeModel, learn_outcome
from nnmatch.learners.auto.terms import rounded
from nnmatch.learners.classifier import fit_classifier
from nnmatch.learners.gram import gram_matrix
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import Floats, Ints, blocks, take_rows, whitener
from nnmatch.support.runtime import Runtime

TRAINING_ROWS, _CLASSIFIER_ROWS = 100_000, 20_000
_RELAXATION = 4  # the prior variances are this many times those of the best predictor
# An inverse propensity that barely varies within an arm would be extrapolated wildly beyond it.
_LEAST_NOVELTY = 0.01
_BLOCK = 4096
_BASIS_CELLS = 30_000_000  # numbers in one arm's basis


def fit_debiased(
    values: Floats,
    arm: Ints,
    y: Floats,
    weights: Floats,
    rows: Ints,
    clusters: Ints | None,
    runtime: Runtime,
) -> tuple[OutcomeModel, Floats, tuple[Projection | None, ...], Floats]:
    """The model, both arms' means at every row, each arm's last step, and the residuals before it.

    `rows` lists all rows in a random order; those with weight 0 are predicted but not learned from.
    """
    seen = _some_of_each_arm(rows[weights[rows] > 0], arm, TRAINING_ROWS)
    model = learn_outcome(
        take_rows(values, seen), arm[seen], y[seen], weights[seen], runtime,
        None if clusters is None else clusters[seen],
    )  # fmt: skip
    n, p = values.shape
    chosen, penalty = _features_to_balance(model, p, max(_BASIS_CELLS // n, p + 1))
    means, bases = np.empty((2, n)), np.zeros((2, len(chosen) + 1, n))

    def fill(block: slice) -> None:
        features = model.features(values[block])
        for side in (0, 1):
            bases[side, :-1, block] = features[side][chosen]
        if len(seen) < n:
            means[:, block] = model.means(values[block], features)

    runtime.map(fill, blocks(n, 1 + p, least=_BLOCK), size=bases.size / 8)
    means[:, seen] = model.held_out
    # In clustered data the evidence for the inverse propensity would be mostly the clusters' noise.
    if clusters is None:
        bases[:, -1] = _inverse_chances(values, arm, rows, runtime)
    held_out = (y - np.where(arm, means[1], means[0])) * (weights > 0)

    def last_step(side: int) -> Projection | None:
        if not (own := weights * (arm == side)).any():
            return None
        projection = _project(bases[side].T, own, penalty, held_out, runtime)
        means[side] += projection.predict(held_out)
        return projection

    return model, means, tuple(runtime.map(last_step, (0, 1), size=bases.size / 8)), held_out


def _some_of_each_arm(rows: Ints, arm: Ints, most: int) -> Ints:
    """The first rows, with as many from the smaller arm as an even split allows."""
    if len(rows) <= most:
        return rows
    is_treated = arm.astype(bool)[rows]
    treated = np.cumsum(is_treated)
    in_turn = np.where(is_treated, treated, np.arange(1, len(rows) + 1) - treated)
    return rows[in_turn <= max(most // 2, most - min(treated[-1], len(rows) - treated[-1]))]


def _features_to_balance(model: OutcomeModel, p: int, most: int) -> tuple[Ints, Floats]:
    """The intercept, every line, and the largest of the other features; and their penalties."""
    others = 2 + p + np.argsort(-rounded(np.abs(model.coefficients[2 + p :])), kind="stable")
    chosen = np.concatenate([[0], 2 + np.arange(p), np.sort(others[: most - p - 1])]).astype(
        np.int64
    )
    penalty = np.maximum(model.penalty[chosen] / _RELAXATION, 0.3)
    penalty[0], penalty[1 : 1 + p] = 0, 1 / (1 / penalty[1 : 1 + p] + 1 / (1 + p / 4))
    return chosen, penalty


def _inverse_chances(values: Floats, arm: Ints, rows: Ints, runtime: Runtime) -> Floats:
    """By arm: its share over its propensity, kept below 4 so that a few rows cannot dominate.

    The overlap check's classifier will not do: it sees the design's columns, and fewer rows.
    """
    seen, counts = _some_of_each_arm(rows, arm, _CLASSIFIER_ROWS), np.bincount(arm, minlength=2)
    if counts.min() < 20 or not values.shape[1]:
        return np.zeros((2, len(arm)))
    classifier = fit_classifier(take_rows(values, seen), arm[seen], runtime)
    logits = np.empty(len(arm))
    if len(seen) < len(arm):
        logits = np.concatenate(
            runtime.over_rows(lambda some: classifier.predict(values[some]), *values.shape)
        )
    logits[seen] = classifier.held_out
    logits += np.diff(np.log(counts / np.bincount(arm[seen])))
    return 1 / np.maximum(expit([-logits, logits]) / (counts / len(arm))[:, None], 0.25)  # type: ignore[no-any-return]


def _project(
    basis: Floats, weights: Floats, penalty: Floats, residuals: Floats, runtime: Runtime
) -> Projection:
    """The last column, the inverse propensity, gets the prior variance that the residuals show."""
    gram = gram_matrix(basis, weights, runtime) + np.diag(np.append(penalty, 0))
    without = Projection(basis[:, :-1], weights, whitener(gram[:-1, :-1]))
    novel = weights * (basis[:, -1] - without.predict(basis[:, -1]))
    left = residuals - without.predict(residuals)
    evidence = (novel @ left) ** 2 / (np.sum((novel * left) ** 2) + 1e-300)
    if evidence <= 1 or (information := novel @ basis[:, -1]) < _LEAST_NOVELTY * weights.sum():
        return without
    gram[-1, -1] += information / (_RELAXATION * (evidence - 1))
    return Projection(basis, weights, whitener(gram))
