"""The automatic distance and M: the most spread-out matching that balances the covariates.

The candidates are few and are tried in a fixed order, which reads the arms but never an outcome.
Each distance is a linear map of the encoded columns, so it runs on a cluster too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from nnmatch.designs.base import Request, Weighting
from nnmatch.designs.directions import Directions
from nnmatch.designs.pools import match_count, pool_size, survey_matches
from nnmatch.diagnostics.balance import arm_moments
from nnmatch.inputs.sample import Sample
from nnmatch.neighbors.count import dimension, is_discrete, spread_matches
from nnmatch.neighbors.metric import Metric
from nnmatch.support.arrays import Floats
from nnmatch.support.spelling import some

BALANCED = 0.1  # the largest standardized difference that ends the search
_FEW_COVARIATES, _FEW_COLUMNS = 5, 20  # up to which the distance keeps every covariate
_N_SPREADS = 3
_LOGIT_WEIGHTS = (1.2, 2.4, 4.8)  # per unit of log odds, relative to all other coordinates together
_CLEAR_GAIN = 0.9  # a candidate replaces a more spread-out one only below this share of its gap
_FEWEST_MATCHES = 4
_ROWS_PER_CELL = 5  # from which ties give each unit matches enough
_ROWS_ON_CLUSTER = 20_000  # of each arm, that the directions are learned from


class Candidate(NamedTuple):
    weighting: Weighting
    imbalance: float


def automatic_matching(request: Request) -> Weighting:
    """Raise the logit's weight in the distance, and then halve M, for as long as that helps."""
    sample, estimand, search = request.sample, request.estimand, _Search(request)
    count = match_count(sample, estimand, request.options)
    if search.ties_suffice:
        tied = search.attempt(0.0, count)
        if tied.imbalance < BALANCED or not sample.covariates.varies.any():
            return tied.weighting
    if request.options.n_matches != "auto":
        return search.with_count(count).weighting
    pool = pool_size(sample, estimand, quantile=0.5)
    count = spread_matches(len(sample), dimension(sample.covariates), pool)
    fewest = survey_matches(sample, estimand)
    counts = _halvings(max(count, fewest), max(fewest, _FEWEST_MATCHES))
    # Fewer matches cost precision, so they are not spent on a gap that chance would leave.
    by_chance = 1.5 * np.sqrt((1 / np.sort(sample.arms.sizes)[:2]).sum())
    return _settle(map(search.with_count, counts), max(BALANCED, by_chance)).weighting


def _halvings(count: int, fewest: int) -> Iterator[int]:
    yield count
    while (count := count // 2) >= fewest:
        yield count


def _settle(candidates: Iterable[Candidate], enough: float) -> Candidate:
    """The first that is balanced enough, or else the last that clearly gained on the one before."""
    best = None
    for candidate in candidates:
        if candidate.imbalance < enough:
            return candidate
        if best is not None and candidate.imbalance > _CLEAR_GAIN * best.imbalance:
            break
        best = candidate
    assert best is not None
    return best


class _Search:
    def __init__(self, request: Request) -> None:
        self.request, covariates = request, request.sample.covariates
        self.plain, self.categories = covariates.plain, covariates.categories
        self.standardized = Metric.learn("standardized", self.plain)
        self.width = int(self.plain.varies.sum())
        self.is_narrow = dimension(self.plain) <= _FEW_COVARIATES and self.width <= _FEW_COLUMNS

    @cached_property
    def examined(self) -> Sample:
        sample = self.request.sample
        return sample.in_memory(sample.drawn(_ROWS_ON_CLUSTER))

    @property
    def ties_suffice(self) -> bool:
        """Whether the covariates sort the rows into a few full cells."""
        if self.categories or not is_discrete(self.plain):
            return False
        rows = pd.DataFrame(self.examined.covariates.values, copy=False)
        return not self.width or bool(len(rows) >= _ROWS_PER_CELL * (~rows.duplicated()).sum())

    def with_count(self, count: int) -> Candidate:
        weights: tuple[float, ...] = _LOGIT_WEIGHTS
        if self.is_narrow and not self.categories:
            weights = (0.0, *weights) if self.width > 1 else (0.0,)
        return _settle((self.attempt(weight, count) for weight in weights), BALANCED)

    def attempt(self, logit_weight: float, count: int) -> Candidate:
        """With a weight of 0 the distance is the standardized one."""
        sample, estimand = self.request.sample, self.request.estimand
        metric, name, words = self.standardized, "standardized", None
        if logit_weight:
            sample, logits, others = self._learned
            n_others = dimension(self.plain) if self.is_narrow else others.shape[1]
            matrix = np.hstack([logits * logit_weight * np.sqrt(max(n_others, 1)), others])
            metric = Metric(sample.covariates.center, matrix, sample.covariates.is_whole)
            name, words = "auto", self._words(others.shape[1])
        target = sample.target(estimand)
        matches = self.request.search(sample, metric, estimand.reweighted_arms, target > 0, count)
        weights = target + matches.received
        # Small levels differ by chance and cannot be balanced, so large categories are not judged.
        gaps = arm_moments(self.plain, sample.arms, [sample.survey, weights]).smd(estimand)
        weighting = Weighting(
            weights, target, normalise=False, matches=matches, metric=name, distance=words
        )
        # Rounded, because whole counts can put a gap exactly on a threshold.
        return Candidate(weighting, round(float(np.abs(gaps[1]).max(initial=0)), 9))

    @cached_property
    def _learned(self) -> tuple[Sample, Floats, Floats]:
        """The sample to search, and on its columns the slopes of the logits and other coordinates.

        In that sample, large categories have given way to their part of each logit.
        """
        sample, covariates = self.request.sample, self.examined.covariates.plain
        varies, spread = covariates.varies, covariates.spread[covariates.varies]

        def on_columns(slopes: Floats) -> Floats:
            matrix = np.zeros((len(varies), slopes.shape[1]))
            matrix[varies] = slopes / spread[:, None]
            return matrix

        directions = Directions.of(self.examined, self.standardized.matrix[varies] * spread)
        if self.is_narrow:
            others = np.diag(self.standardized.matrix)[:, self.plain.varies]
        else:
            others = on_columns(directions.spreads(_N_SPREADS))
        slopes, of_levels = directions.logits()
        if not self.categories:
            return sample, on_columns(slopes), others
        count = len(of_levels)
        return (
            replace(sample, covariates=self.plain.with_columns(range(count), *of_levels)),
            np.vstack([on_columns(slopes), np.eye(count)]),
            np.pad(others, [(0, count), (0, 0)]),
        )

    def _words(self, n_others: int) -> str:
        words = "distance in the logit of the propensity"
        if not n_others:
            return words
        if self.is_narrow:
            words += " and the standardized covariates"
            if self.categories:
                words += f" other than {some([each.column.name for each in self.categories])}"
            return words
        directions = "1 direction" if n_others == 1 else f"{n_others} directions"
        return f"{words} and {directions} in which the arms' spreads differ"
