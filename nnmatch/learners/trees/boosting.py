"""Cross-fitted boosted trees, all folds stopped together on their held-out loss.

These are kept for speed: with scikit-learn's boosting, weighting a few thousand rows takes over
three times as long, though a million take only a third longer (benchmarks/libraries.py). Nor can it
start from a model's scores, as the classifier of the overlap check does.
"""

from dataclasses import dataclass

import numpy as np

from nnmatch.learners.index.logistic import log_loss
from nnmatch.learners.trees.binning import Binning
from nnmatch.learners.trees.grower import Grower, add_trees
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.runtime import Runtime

_N_BINS = 64


@dataclass(frozen=True)
class Boosted:
    binning: Binning
    splits: Ints  # fold, round, node, (column, threshold)
    leaves: Floats  # fold, round, leaf
    held_out: Floats  # the trees' sum at each training row, from the fold that did not see it

    @property
    def rounds(self) -> int:
        return int(self.leaves.shape[1])

    def predict(self, values: Floats, fold: int | None = None) -> Floats:
        """The sum of the trees that did not see a fold, or the mean over folds."""
        scores = np.zeros(len(values))
        folds = range(len(self.leaves)) if fold is None else [fold]
        if self.rounds:
            bins, nodes = self.binning.apply(values), np.empty(len(values), np.uint32)
            for k in folds:
                add_trees(bins, self.splits[k], self.leaves[k], nodes, scores)
        return scores / len(folds)


def boost(
    values: Floats,
    target: Floats,
    weights: Floats,
    folds: Ints,
    runtime: Runtime,
    *,
    logistic: bool = False,
    start: Floats | float = 0.0,
    depth: int = 4,
    rate: float = 0.2,
    max_rounds: int = 200,
    patience: int = 4,
) -> Boosted:
    """Boost from the scores `start`, on squared or logistic loss. The fit may have no trees."""
    binning = Binning.learn(values, _N_BINS)
    bins, n, n_folds = binning.apply(values), len(target), int(folds.max()) + 1
    splits = np.zeros((n_folds, max_rounds, 2**depth, 2), np.uint16)
    leaves = np.zeros((n_folds, max_rounds, 2**depth))
    least = 1.0 if logistic else 5.0  # curvature in a leaf
    growers = [Grower(bins, binning.widths, depth, least, rate) for _ in range(n_folds)]
    training = weights * (folds != np.arange(n_folds)[:, None])
    scores, own = np.zeros((n_folds, n)) + start, folds * n + np.arange(n)

    def loss(score: Floats) -> float:
        return float(weights @ (log_loss(target, score) if logistic else (target - score) ** 2))

    def add_round(done: int) -> None:
        means, curvature = scores, training
        if logistic:
            means = 0.5 + 0.5 * np.tanh(scores / 2)
            curvature = training * (means * (1 - means) + 1e-6)
        parts = training * (target - means), curvature, splits[:, done], leaves[:, done], scores
        runtime.map(lambda row: Grower.grow(*row), zip(growers, *parts, strict=True), bins.size / 2)

    best = scores.take(own)
    best_loss, best_round = loss(best), 0
    for done in range(max_rounds):
        add_round(done)
        held_out = scores.take(own)
        if (current := loss(held_out)) < best_loss * (1 - 1e-4):
            best, best_loss, best_round = held_out, current, done + 1
        elif done + 1 - best_round >= patience:
            break
    return Boosted(
        binning, splits[:, :best_round].copy(), leaves[:, :best_round].copy(), best - start
    )
