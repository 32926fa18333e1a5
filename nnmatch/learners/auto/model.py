"""The default outcome model: an adaptive ridge regression, then boosted trees on what it leaves.

Its columns are the covariates on their scales, their summaries and the arm, in that order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from nnmatch.learners.auto.additive import add_bends, add_lines
from nnmatch.learners.auto.curves import Curves
from nnmatch.learners.auto.outliers import beyond_the_tails, own_misfit
from nnmatch.learners.auto.ridge import GroupRidge
from nnmatch.learners.auto.scales import Scales, learn_curves
from nnmatch.learners.auto.summaries import Index, Propensity, Summary, Tally
from nnmatch.learners.auto.term_search import Regression, grow
from nnmatch.learners.auto.terms import (
    ARM,
    Factor,
    Features,
    Term,
    count_features,
    involves_arm,
    lines,
)
from nnmatch.learners.folds import N_FOLDS, deal_folds
from nnmatch.learners.trees.boosting import Boosted, boost
from nnmatch.learners.units import assigned_together
from nnmatch.support.arrays import Floats, Ints, effective_size, take_rows
from nnmatch.support.runtime import SERIAL, Runtime

_SEARCHED_COLUMNS, _PAIRED_COLUMNS, _ROUNDS = 40, 14, 10
_ROWS_FOR_GROUPS = 4000
_CLEAR_GAIN = 2.0  # standard errors by which the trees must lower the held-out loss


@dataclass(frozen=True, eq=False)
class Part:
    """Some of the regression's terms, with the coefficient and the penalty of each feature."""

    terms: list[Term]
    coefficients: Floats
    penalty: Floats

    @classmethod
    def of(cls, regression: Regression, with_arm: bool) -> Part:
        terms, ridge = regression.terms, regression.ridge
        wanted = [involves_arm(term) == with_arm for term in terms]
        kept = np.repeat(wanted, [count_features([term]) for term in terms])
        chosen = [term for term, is_wanted in zip(terms, wanted, strict=True) if is_wanted]
        return cls(chosen, ridge.coefficients[kept], ridge.penalty[kept])


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    scales: Scales
    summaries: list[Summary]
    curves: list[Curves]
    shared: Part  # the terms without the arm
    by_arm: Part
    found: list[Term]  # by the search
    trees: Boosted | None
    level: float
    scale: float
    bounds: tuple[float, float]
    fitted: Floats  # (arms, training rows)
    held_out: Floats  # the same, less each row's own pull on the fit

    def predict(self, values: Floats) -> Floats:
        """Both arms' means, as (arms, rows)."""
        width = len(self.shared.coefficients)
        parts = SERIAL.over_rows(lambda rows: self.evaluate(values[rows])[0], len(values), width)
        return np.hstack(parts)

    def evaluate(self, values: Floats) -> tuple[Floats, Floats]:
        """Both arms' means, and the features of the shared terms as (features, rows)."""
        features = self._features(values)
        shared = features.of(self.shared.terms, sized=True)
        fits = self.shared.coefficients @ shared + _in_each_arm(self.by_arm, features)
        if self.trees is not None:
            fits += _trees_in_each_arm(self.trees, _tree_inputs(self.scales, features))
        return (self.level + self.scale * fits).clip(*self.bounds), shared

    def shared_features(self, values: Floats) -> Floats:
        return self._features(values).of(self.shared.terms, sized=True)

    def _features(self, values: Floats) -> Features:
        features = Features(self.curves, [*self.scales.columns(values), np.zeros(len(values))])
        features.prepare(self._covariates_shapes, SERIAL)
        features.columns[ARM:ARM] = [summary(features) for summary in self.summaries]
        return features

    @cached_property
    def _covariates_shapes(self) -> list[Term]:
        """Finding each column's shapes all at once is quicker than finding them as needed."""
        factors = {factor for term in self.shared.terms for factor in term}
        return [(factor,) for factor in factors if factor.column < len(self.scales.curves)]

    def describe(self, names: Sequence[str]) -> str:
        """What the data chose, in words, given the covariates' names."""
        names = [names[j] for j in self.scales.sources]
        names += [*(summary.name for summary in self.summaries), "treatment"]
        kinds: dict[str, dict[str, None]] = {"curves in": {}, "steps in": {}, "interactions": {}}
        columns = [{names[factor.column] for factor in term} for term in self.found]
        for term, used in zip(self.found, columns, strict=True):
            label = " * ".join(sorted(used))
            if len(used) > 1:
                if not any(used < others for others in columns):  # part of a larger product
                    kinds["interactions"][label] = None
            elif any(factor.is_step for factor in term):
                kinds["steps in"][label] = None
            elif len(term) > 1 or term[0].last:
                kinds["curves in"][label] = None
        parts = ["linear with shrunken quadratic terms"]
        for kind, labels in kinds.items():
            if labels:
                more = f" and {len(labels) - 4} more" if len(labels) > 4 else ""
                listed = ", ".join(list(labels)[:4]) + more
                parts.append(f"{kind} ({listed})" if kind == "interactions" else f"{kind} {listed}")
        if self.trees is not None:
            parts.append(f"boosted trees ({self.trees.rounds})")
        return "auto: " + "; ".join(parts)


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
    scales = Scales.learn(values, runtime)
    treated = arm.astype(np.float64)
    features = Features([*scales.curves, learn_curves(treated)], [*scales.columns(values), treated])
    regression = Regression(features, ridge := GroupRidge(target, weights, runtime))
    summaries, found = _choose_terms(regression, scales, arm, clusters)

    folds = deal_folds(np.arange(len(y)), arm, N_FOLDS, clusters)
    blocks = None if clusters is None else folds
    left_out = ridge.held_out(blocks)
    is_continuous = ((y != y.min()) & (y != y.max())).any()
    if not ridge.is_exact and is_continuous and (excess := beyond_the_tails(left_out)).any():
        # A few huge outcomes would otherwise decide the penalties. The caller still sees them.
        ridge.target = (target - excess) * ridge.root_weights
        ridge.tune(8)
        left_out = ridge.held_out(blocks)
    pull = left_out - ridge.residuals / ridge.root_weights

    inputs = _tree_inputs(scales, features)
    trees = None if ridge.is_exact else _helpful_trees(inputs, left_out, weights, folds, runtime)
    shared, by_arm = Part.of(regression, False), Part.of(regression, True)
    fits = _in_each_arm(by_arm, features)
    fits += (ridge.target - ridge.residuals) / ridge.root_weights - np.choose(arm, fits)
    if trees is not None:
        for fold in range(folds.max() + 1):
            out = folds == fold
            fits[:, out] += _trees_in_each_arm(trees, take_rows(inputs, out), fold)
    held_out = fits - pull
    if clusters is None and not ridge.is_exact:
        leverage = np.divide(pull, left_out, out=np.zeros(len(y)), where=left_out != 0)
        fits += own_misfit(target - np.choose(arm, fits), pull, leverage, arm)

    margin = np.ptp(y) if is_continuous else 0.0
    bounds = (-np.inf, np.inf) if ridge.is_exact else (y.min() - margin, y.max() + margin)
    fitted, held_out = (level + scale * np.array([fits, held_out])).clip(*bounds)
    return OutcomeModel(
        scales, summaries, features.curves, shared, by_arm, found, trees,
        level, scale, bounds, fitted, held_out,
    )  # fmt: skip


def _choose_terms(
    regression: Regression, scales: Scales, arm: Ints, clusters: Ints | None
) -> tuple[list[Summary], list[Term]]:
    """Search for the few clear departures from a line, and allow many slight ones."""
    features, ridge, treatment = regression.features, regression.ridge, Factor(ARM)
    columns = add_lines(regression, scales, [(), (treatment,)])
    if clusters is not None:
        ridge.allow_for_clusters(clusters)
    first = np.array([column[:_ROWS_FOR_GROUPS] for column in features.columns[:ARM]]).T
    propensity = None
    # Where whole groups are treated, a propensity would learn them by heart.
    if clusters is None and first.size and not assigned_together(first, arm[:_ROWS_FOR_GROUPS]):
        propensity = Propensity.learn(scales, features, arm, ridge.runtime)
    index = Index.learn(regression, columns, arm)
    learned = (index, Tally.learn(regression, columns), propensity)
    summaries: list[Summary] = [summary for summary in learned if summary is not None]
    for summary in summaries:
        features.columns.insert(ARM, column := summary(features))
        features.curves.insert(ARM, learn_curves(column))
    summed = range(len(scales.curves), len(features.curves) - 1)
    if propensity is not None:
        regression.add([lines(summed[-1:])], 2)
    add_bends(regression, columns, _SEARCHED_COLUMNS)
    leading = columns[:_SEARCHED_COLUMNS]
    found = grow(regression, [ARM, *summed, *leading], _ROUNDS)

    def shapes(j: int, first: int, last: int) -> Factor:
        return Factor(j, first, min(last, len(features.curves[j]) - 1))

    pairs = combinations(sorted(leading[:_PAIRED_COLUMNS]), 2)
    slight: list[list[Term]] = [
        [(treatment, Factor(j)) for j in leading],
        [(Factor(j), Factor(k)) for j, k in pairs],
        [(shapes(j, 1, 3),) for j in summed if len(features.curves[j]) > 1],
        [(treatment, shapes(j, 0, 1)) for j in summed],
    ]
    if index is not None:  # unlike a spline's first shapes, its powers steepen in the tails
        slight.append([(Factor(summed[0]),) * power for power in (2, 3)])
    regression.add(slight, 6)
    return summaries, found


def _in_each_arm(part: Part, features: Features) -> Floats:
    fits = np.empty((2, features.n_rows))
    for arm in (0, 1):
        features.set_arm(arm)
        fits[arm] = features.combined(part.terms, part.coefficients)
    return fits


def _tree_inputs(scales: Scales, features: Features) -> Floats:
    """Trees need each covariate on one scale only."""
    columns = features.columns
    return np.array([*columns[: scales.n_covariates], *columns[len(scales.curves) :]]).T


def _helpful_trees(
    inputs: Floats, residuals: Floats, weights: Floats, folds: Ints, runtime: Runtime
) -> Boosted | None:
    """A gain that chance could give would only make the estimate depend on the seed."""
    trees = boost(inputs, residuals, weights, folds, runtime)
    gains = weights * (residuals**2 - (residuals - trees.held_out) ** 2)
    return trees if gains.sum() > _CLEAR_GAIN * np.linalg.norm(gains) else None


def _trees_in_each_arm(trees: Boosted, inputs: Floats, fold: int | None = None) -> Floats:
    fits = np.empty((2, len(inputs)))
    for arm in (0, 1):
        inputs[:, ARM] = arm
        fits[arm] = trees.predict(inputs, fold)
    return fits
