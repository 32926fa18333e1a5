"""The default outcome model: an adaptive ridge regression, then boosted trees on what it leaves.

Its inputs are the covariates, their single index (if there is one) and the arm, in that order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from nnmatch.learners.auto.curves import Curves
from nnmatch.learners.auto.ridge import GroupRidge
from nnmatch.learners.auto.screening import MOST_SHAPES
from nnmatch.learners.auto.single_index import single_index
from nnmatch.learners.auto.term_search import Model, grow
from nnmatch.learners.auto.terms import Factor, Features, Term, rounded
from nnmatch.learners.folds import N_FOLDS, deal_folds
from nnmatch.learners.trees.boosting import Boosted, boost
from nnmatch.support.arrays import Floats, Ints, effective_size, take_rows
from nnmatch.support.runtime import SERIAL, Runtime

_SEARCHED_COLUMNS, _PAIRED_COLUMNS, _MOST_FEATURES = 40, 14, 300
_FOUND = slice(2, -3)  # the groups after intercepts and lines, and before the slight departures


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    index: Floats
    curves: list[Curves]
    groups: list[list[Term]]
    coefficients: Floats
    penalty: Floats
    trees: Boosted
    level: float
    scale: float
    bounds: tuple[float, float]
    held_out: Floats  # by arm, at the training rows, from fits that did not see the row

    def predict(self, values: Floats) -> Floats:
        """By arm, by row."""

        def means(rows: slice) -> Floats:
            return self.means(values[rows], self.features(values[rows]))

        return np.hstack(SERIAL.over_rows(means, len(values), len(self.coefficients)))

    def features(self, values: Floats) -> list[Floats]:
        """By arm, by feature, by row."""
        terms = [term for group in self.groups for term in group]
        control = Features(self.curves, list(_inputs(values, self.index, 0).T))
        control.prepare(terms, SERIAL)
        treated = control.with_arm(np.ones(len(values)))
        return [arm.of(terms, sized=True) for arm in (control, treated)]

    def means(self, values: Floats, features: list[Floats]) -> Floats:
        """By arm, by row."""
        fits = np.array([self.coefficients @ arm for arm in features])
        for arm in (0, 1) if self.trees.rounds else ():
            fits[arm] += self.trees.predict(_inputs(values, self.index, arm))
        return (self.level + self.scale * fits).clip(*self.bounds)

    def describe(self, names: Sequence[str]) -> str:
        """What the data chose, in words, given the covariates' names."""
        names = [*names, *["a linear index"] * self.index.shape[1], "treatment"]
        kinds: dict[str, dict[str, None]] = {"curves in": {}, "steps in": {}, "interactions": {}}
        terms = [term for (term,) in self.groups[_FOUND]]
        columns = [{factor.column for factor in term} for term in terms]
        for term, used in zip(terms, columns, strict=True):
            involved = [names[column] for column in used]
            if len(used) > 1 and any(used < others for others in columns):
                continue  # part of a larger product
            if len(involved) > 1:
                kinds["interactions"][" * ".join(sorted(involved))] = None
            elif any(factor.is_step for factor in term):
                kinds["steps in"][involved[0]] = None
            elif len(term) > 1 or term[0].last:
                kinds["curves in"][involved[0]] = None
        parts = [
            f"{kind} {', '.join(list(found)[:4])}"
            + f" and {len(found) - 4} more" * (len(found) > 4)
            for kind, found in kinds.items()
            if found
        ]
        trees = [f"boosted trees ({self.trees.rounds})"] * bool(self.trees.rounds)
        return "auto: " + "; ".join(["linear with shrunken quadratic terms", *parts, *trees])


def learn_outcome(
    values: Floats,
    arm: Ints,
    y: Floats,
    weights: Floats,
    runtime: Runtime,
    clusters: Ints | None = None,
) -> OutcomeModel:
    """`values` are standardized, and their rows are in a random order."""
    level, scale = float(y.mean()), float(y.std())
    target, weights = (y - level) / (scale or 1), weights * effective_size(weights) / weights.sum()
    folds = deal_folds(np.arange(len(y)), arm, N_FOLDS, clusters)
    blocks = None if clusters is None else folds
    index = single_index(values, arm, target, weights, runtime)
    inputs = _inputs(values, index, arm)
    model, features = _linear_start(inputs, values.shape[1], target, weights, blocks, runtime)
    _extend(model, features, values.shape[1], clusters)

    ridge, flipped = model.ridge, features.with_arm(1 - inputs[:, -1])
    residuals, _ = ridge.held_out(blocks)
    is_continuous = ((y != y.min()) & (y != y.max())).any()
    if not ridge.is_exact and is_continuous and (excess := _beyond_the_tails(residuals)).any():
        # A few huge outcomes would otherwise decide the penalties. The caller still sees them.
        target = target - excess
        ridge.target = target * ridge.root_weights
        ridge.tune(8)
    flipped.prepare(model.terms, runtime)
    residuals, other = ridge.held_out(blocks, partial(flipped.of, model.terms, sized=True))
    trees = boost(inputs, residuals * (not ridge.is_exact), weights, folds, runtime)
    own = target - residuals + trees.held_out
    for fold in range(folds.max() + 1 if trees.rounds else 0):
        out = folds == fold
        other[out] += trees.predict(_inputs(take_rows(values, out), index, 1 - arm[out]), fold)
    low, high = float(y.min()), float(y.max())
    margin = (high - low) * is_continuous
    bounds = (low - margin, high + margin) if not ridge.is_exact else (-np.inf, np.inf)
    held_out = (level + scale * np.where(arm == np.arange(2)[:, None], own, other)).clip(*bounds)
    return OutcomeModel(
        index,
        features.curves,
        model.groups,
        ridge.coefficients,
        ridge.penalty,
        trees,
        level,
        scale,
        bounds,
        held_out,
    )


def _beyond_the_tails(residuals: Floats) -> Floats:
    """The part of each residual beyond both 5 robust standard deviations and the largest 2%."""
    typical, large = np.quantile(np.abs(residuals), [0.5, 0.98])
    limit = max(5 * typical / 0.6745, large)
    excess: Floats = residuals - residuals.clip(-limit, limit)
    return excess


def _inputs(values: Floats, index: Floats, arm: Ints | int) -> Floats:
    return np.vstack([values.T, index.T @ values.T, np.full(len(values), arm)]).T


def _linear_start(
    inputs: Floats, p: int, target: Floats, weights: Floats, blocks: Ints | None, runtime: Runtime
) -> tuple[Model, Features]:
    """A linear model; on columns whose far outliers are pulled in, if that predicts better."""

    def features_of(n_shapes: int, clipped: list[bool]) -> Features:
        pairs = zip(inputs.T, clipped, strict=True)
        curves = runtime.map(
            lambda pair: Curves.learn(pair[0], n_shapes, pair[1]), pairs, inputs.size / 4
        )
        return Features(curves, list(inputs.T))

    def fit(features: Features) -> Model:
        model, arm = Model([], GroupRidge(target, weights, runtime)), Factor(inputs.shape[1] - 1)
        model.add([[(), (arm,)], [(Factor(j),) for j in range(p)]], features)
        model.ridge.tune(5)
        return model

    def error(model: Model) -> float:
        return float(weights @ model.ridge.held_out(blocks)[0] ** 2)

    n_shapes = int(np.clip(1.5 * len(target) ** 0.25, 4, MOST_SHAPES))
    features = features_of(n_shapes, [True] * inputs.shape[1])
    model = fit(features)
    ends = zip(features.curves, inputs.min(axis=0), inputs.max(axis=0), strict=True)
    is_whole = [curves.low <= low and high <= curves.high for curves, low, high in ends]
    if all(is_whole) or error(model) <= error(other := fit(features_of(1, is_whole))):
        return model, features
    return other, features_of(n_shapes, is_whole)


def _extend(model: Model, features: Features, p: int, clusters: Ints | None) -> None:
    """Search for the few clear departures from a line, then allow many slight ones."""
    ridge, n, width = model.ridge, features.n_rows, len(features.curves)
    if clusters is not None:
        ridge.allow_for_clusters(clusters)
    residuals = ridge.residuals * ridge.root_weights

    def curvature(j: int) -> float:
        return float(np.sum((features.curves[j](features.columns[j], 3)[1:] @ residuals / n) ** 2))

    curving = ridge.runtime.map(curvature, range(p), n * p)
    ranked = np.argsort(-rounded(ridge.coefficients[2:] ** 2 + curving + 1e-12), kind="stable")
    columns = ranked[:_SEARCHED_COLUMNS].tolist()
    room = len(ridge.gram) + min(_MOST_FEATURES, n // 5)
    grow(model, features, [*range(width - 1, p - 1, -1), *columns], room)
    slopes: list[Term] = [(Factor(j), Factor(width - 1)) for j in columns]
    bends: list[Term] = [(Factor(j, 1, 1),) for j in columns if len(features.curves[j]) > 1]
    pairs = combinations(sorted(columns[:_PAIRED_COLUMNS]), 2)
    products: list[Term] = [(Factor(j), Factor(k)) for j, k in pairs]
    model.add([slopes, bends, products], features)
    ridge.tune(6)
