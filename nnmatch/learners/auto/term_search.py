"""Growing a regression one clear term at a time.

Each round scores every product of a term already in use with a shape or a step of one column,
and keeps the few whose evidence no search of noise would find.
"""

from dataclasses import dataclass, field
from functools import cache, partial
from itertools import combinations

import numpy as np

from nnmatch.learners.auto.curves import MOST_SHAPES
from nnmatch.learners.auto.ridge import GroupRidge
from nnmatch.learners.auto.screening import Screen
from nnmatch.learners.auto.terms import Factor, Features, Term, count_features, lines, rounded
from nnmatch.support.arrays import Floats

_PRODUCT_SHAPES, _PARENTS, _PER_ROUND = 5, 24, 6
_MOST_FACTORS, _MOST_FEATURES = 3, 300


@dataclass(frozen=True)
class Regression:
    features: Features
    ridge: GroupRidge
    groups: list[list[Term]] = field(default_factory=list)  # terms that share a prior

    @property
    def terms(self) -> list[Term]:
        return [term for group in self.groups for term in group]

    def add(self, groups: list[list[Term]], iterations: int) -> None:
        """Add terms, and tune all the penalties again."""
        self.groups.extend(groups)
        terms = [term for group in groups for term in group]
        self.features.prepare(terms, self.ridge.runtime)
        values = partial(self.features.of, terms, sized=True)
        self.ridge.add(list(map(count_features, groups)), values)
        self.ridge.tune(iterations)


def grow(model: Regression, columns: list[int], rounds: int) -> list[Term]:
    """Add terms in these columns, and return them."""
    ridge, features = model.ridge, model.features
    most_features = len(ridge.gram) + min(_MOST_FEATURES, features.n_rows // 5)
    screen = Screen(features, columns, ridge.runtime)
    found: list[Term] = []
    for _ in range(rounds):
        if ridge.is_exact or len(ridge.gram) >= most_features:
            break
        parents = _parents(model, columns)
        threshold = 2 * np.log(len(parents) * screen.n_factors + 20) + 3
        # The fit shrinks its own residuals, and few free rows give the scores heavy tails.
        threshold *= ridge.design_effect * (len(ridge.target) + threshold) / ridge.free_rows
        known = {group[0] for group in model.groups if len(group) == 1}
        shortlist = screen.shortlist(parents, ridge.residuals * ridge.root_weights)
        chosen = _confirm([t for t in shortlist if t not in known], features, ridge, threshold)
        family = dict.fromkeys(
            kin for term in chosen for kin in _family(term, features) if kin not in known
        )
        if not family:
            break
        model.add([[term] for term in family], 3)
        found += family
    return found


def _parents(model: Regression, columns: list[int]) -> list[Term]:
    """The constant, the strongest single features in use, and the lines of the leading columns."""
    ridge = model.ridge
    strength = np.bincount(ridge.group, ridge.coefficients**2).astype(np.float64)
    singles = [
        model.groups[g][0]
        for g in np.argsort(-rounded(strength), kind="stable")
        if len(model.groups[g]) == 1
        and len(model.groups[g][0]) < _MOST_FACTORS
        and all(f.first == f.last for f in model.groups[g][0])
    ]
    return list(dict.fromkeys([(), *lines(columns[: _PARENTS // 2]), *singles]))[:_PARENTS]


def _confirm(
    terms: list[Term], features: Features, ridge: GroupRidge, threshold: float
) -> list[Term]:
    """Forward selection on exact scores, given the model and the terms taken before.

    The threshold is in units of the left-out residuals where a term acts, so no outlier passes it.
    """
    if not terms:
        return []
    shape = len(ridge.target), len(terms) + len(ridge.gram)

    def weighted(rows: slice) -> Floats:
        values = features.of(terms, rows)
        values *= ridge.root_weights[rows]
        return values

    def products(rows: slice) -> list[Floats]:
        values = weighted(rows)
        return [
            ridge.features[:, rows] @ values.T,
            values @ values.T,
            values @ ridge.residuals[rows],
        ]

    cross, gram, moment = ridge.runtime.totals(products, *shape)
    known = ridge.root @ cross
    covariance, floor = gram - known.T @ known, 1e-6 * gram.diagonal() + 1e-9
    explained = known.T @ ridge.root  # each term's regression on the model
    sizes = covariance.diagonal() - explained**2 @ ridge.penalty + floor
    slopes = (moment - explained @ (ridge.penalty * ridge.coefficients)) / sizes

    @cache
    def noise(term: int) -> float:
        novel = (
            features.of([terms[term]])[0] * ridge.root_weights - explained[term] @ ridge.features
        )
        leverage = novel**2 / sizes[term]
        left_out = (ridge.residuals - slopes[term] * novel) / (1 - leverage)
        return float(max(leverage @ left_out**2, ridge.noise / 2))

    # Among equally good terms the simplest is the likeliest to hold in new rows.
    price = np.array([2 * len(term) + 3 * sum(f.is_step for f in term) - 2 for term in terms])
    chosen, first = [], 0.0
    for _ in range(_PER_ROUND):
        gains = moment**2 / np.maximum(covariance.diagonal(), floor)
        scores = rounded(gains / ridge.noise - price)
        hopeful = (scores > 0.1 * first) & (2 * gains / ridge.noise - price > threshold)
        ranked = [t for t in np.argsort(-scores, kind="stable").tolist() if hopeful[t]]
        best = next((t for t in ranked if gains[t] / noise(t) - price[t] > threshold), None)
        if best is None:
            break
        first = first or scores[best]
        chosen.append(terms[best])
        share = covariance[best] / max(covariance[best, best], floor[best])
        moment = moment - share * moment[best]
        covariance = covariance - np.outer(share, covariance[best])
    return chosen


def _family(term: Term, features: Features) -> list[Term]:
    """A term, its parts, and the whole curve or surface that it is one shape of."""
    family = [part for size in range(1, len(term) + 1) for part in combinations(term, size)]
    for part in list(family):
        curved = [f for f in part if not f.is_step and len(features.curves[f.column]) > 1]
        columns = {f.column for f in curved}
        if curved and len(columns) == len(curved) <= 2 and (len(curved) == 2 or curved[0].first):
            most = _PRODUCT_SHAPES if len(part) > 1 else MOST_SHAPES
            whole = [Factor(j, 0, min(len(features.curves[j]), most) - 1) for j in columns]
            family.append(tuple(sorted([f for f in part if f not in curved] + whole)))
    return family
