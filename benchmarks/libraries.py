"""Public calls with a hand-written general part, and with scikit-learn or NumPy in its place."""

import sys
import warnings
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor

from benchmarks.calls import CALLS
from benchmarks.studies import Study
from benchmarks.timing import seconds
from nnmatch.learners.networks.training import fit_networks
from nnmatch.learners.trees.boosting import boost
from nnmatch.support.ordering import ascending


@dataclass
class Members:
    """A fitted function for each fold."""

    members: list
    held_out: np.ndarray
    rounds: int = 1

    @classmethod
    def cross_fit(cls, fit, values, folds):
        members, held_out = [], np.empty(len(values))
        for fold in range(folds.max() + 1):
            members.append(fit(folds != fold))
            held_out[folds == fold] = members[-1](values[folds == fold])
        return cls(members, held_out)

    def predict(self, values, fold=None):
        members = [self.members[fold]] if isinstance(fold, int) else self.members
        return np.mean([member(values) for member in members], axis=0)


def library_trees(
    values, target, weights, folds, runtime, *,
    logistic=False, start=0.0, depth=4, rate=0.2, max_rounds=200, patience=4,
):  # fmt: skip
    """It takes no starting scores, so a logistic fit is one step of weighted least squares."""

    def fit(rows):
        goal, weight = target, weights
        if logistic:
            chance = 1 / (1 + np.exp(-np.broadcast_to(start, (folds.max() + 1, len(rows))).mean(0)))
            weight = weights * (chance * (1 - chance) + 1e-6)
            goal = weights * (target - chance) / weight
        trees = HistGradientBoostingRegressor(
            learning_rate=rate, max_iter=max_rounds, max_depth=depth, max_bins=64,
            n_iter_no_change=patience, early_stopping=True, random_state=0,
        )  # fmt: skip
        held_out = {
            "X_val": values[~rows],
            "y_val": goal[~rows],
            "sample_weight_val": weight[~rows],
        }
        return trees.fit(values[rows], goal[rows], weight[rows], **held_out).predict

    return Members.cross_fit(fit, values, folds)


def library_networks(values, target, weights, folds, layers, runtime, *, logistic=False):
    def fit(rows):
        kind = MLPClassifier if logistic else MLPRegressor
        network = kind(
            hidden_layer_sizes=layers, learning_rate_init=0.01, early_stopping=True, random_state=0
        ).fit(values[rows], target[rows], weights[rows] / weights.mean())
        if logistic:
            return lambda new: np.diff(network.predict_log_proba(new).clip(-30), axis=1)[:, 0]
        return network.predict

    return Members.cross_fit(fit, values, folds)


def library_sort(columns):
    order = np.argsort(columns)
    ordered, rises = np.take_along_axis(columns, order, axis=1), np.ones(columns.shape, bool)
    np.greater(ordered[:, 1:], ordered[:, :-1], out=rises[:, 1:])
    return order, rises


@contextmanager
def replacing(ours, theirs):
    """In every module that has imported it."""
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("nnmatch.") and vars(module).get(ours.__name__) is ours:
                stack.enter_context(patch.object(module, ours.__name__, theirs))
        yield


PARTS = {
    "boosted trees": (lambda: replacing(boost, library_trees), ["estimate_effect", "weight, ipw"]),
    "network trainer": (
        lambda: replacing(fit_networks, library_networks),
        ["DeepDensityRatio.fit", "DeepReLURegressor.fit"],
    ),
    "sort": (lambda: replacing(ascending, library_sort), ["balance"]),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| part | call | rows | seconds | with the library | ratio |\n|:--|:--|--:|--:|--:|--:|")
    for part in sys.argv[1:] or PARTS:
        swap, calls = PARTS[part]
        for n in (2_000, 20_000) if part == "network trainer" else (2_000, 50_000, 1_000_000):
            study = Study("skewed", n)
            for name in calls:
                ours = seconds(CALLS[name](study), 5)
                with swap():
                    theirs = seconds(CALLS[name](study), 3 if ours < 0.5 else 1)
                print(
                    f"| {part} | {name} | {n:,} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.1f} |"
                )
