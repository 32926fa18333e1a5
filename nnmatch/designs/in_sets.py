"""Matching without replacement. In each set, every arm is weighted to the target's total there."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from nnmatch.assignment.budget import TooMuchWork
from nnmatch.assignment.full import full_pairs
from nnmatch.assignment.greedy import greedy_pairs
from nnmatch.assignment.greedy_line import greedy_along
from nnmatch.assignment.line import line_of
from nnmatch.assignment.optimal import optimal_pairs
from nnmatch.designs.base import Request, Weighting
from nnmatch.designs.calipers import nobody_within
from nnmatch.designs.options import SCORES, DesignOptions
from nnmatch.designs.pools import require_partners
from nnmatch.designs.sets import FittedScore, Sets
from nnmatch.designs.space import SeededSpace, Space
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.covariates import Covariates
from nnmatch.learners.index.propensity import Propensity
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.errors import OverlapError, OverlapWarning
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import brief, option, setting, some

_FEWEST_SUBCLASSES = 5


def greedy(request: Request) -> Weighting:
    n_matches, metric = _matches_wanted(request), _metric(request.options)
    order = greedy_order(request.options, request.estimand)
    if metric in SCORES and order != "closest" and request.sample.strata.count == 1:
        # Where no choice is close, the order of the rows cannot matter.
        space = Space(request, metric)
        line = line_of(space.units)
        if line and (pairs := greedy_along(line, space.asks, n_matches, order == "largest")):
            labels = np.empty_like(line.rows)
            labels[line.rows] = _stars(len(labels), *pairs)
            return _weighting(space, labels, n_matches)
    space = SeededSpace(request, metric)
    priority = None if order == "closest" else space.logit * (1 if order == "largest" else -1)
    pairs = greedy_pairs(space.units, space.asks, n_matches, priority)
    return _weighting(space, _stars(len(space.sample), *pairs), n_matches)


def greedy_order(options: DesignOptions, estimand: Estimand) -> str:
    """On a score, the units that are hardest to match go first."""
    if options.order is not None:
        return options.order
    if _metric(options) not in SCORES:
        return "closest"
    return "largest" if estimand.population == 1 else "smallest"


def optimal(request: Request) -> Weighting:
    n_matches, space = _matches_wanted(request), SeededSpace(request, _metric(request.options))
    try:
        pairs = optimal_pairs(space.units, space.asks, n_matches, space.sample.runtime)
    except TooMuchWork:
        raise _too_much_work(request) from None
    return _weighting(space, _stars(len(space.sample), *pairs), n_matches)


def full(request: Request) -> Weighting:
    require_partners(request.sample, request.estimand, request.options, 1)
    space = SeededSpace(request, _metric(request.options))
    try:
        pairs = full_pairs(space.units, space.sample.arms.members[1], space.sample.runtime)
    except TooMuchWork:
        raise _too_much_work(request) from None
    return _weighting(space, _stars(len(space.sample), *pairs))


def subclass(request: Request) -> Weighting:
    """Cut at quantiles of the target's scores. A subclass that lacks an arm joins the next."""
    require_partners(request.sample, request.estimand, request.options, 1)
    space, smaller_arm = SeededSpace(request, "propensity"), int(request.sample.arms.sizes.min())
    sample, score = space.sample, space.propensity.score
    count = request.options.bins or max(round(smaller_arm**0.5), _FEWEST_SUBCLASSES)
    if not isinstance(count, int) or (request.options.bins and count > smaller_arm):
        raise ValueError(
            f"{setting('bins', count)} is not a number of subclasses that both arms can fill; use "
            f"a whole number up to {smaller_arm:,}."
        )
    cuts = np.quantile(score[space.asks], np.arange(1, count) / count)
    cell, found = pd.factorize(
        sample.strata.codes * count + cuts.searchsorted(score, "right"), sort=True
    )
    has_arms = np.array([np.bincount(cell, members) > 0 for members in sample.arms.members])
    return _weighting(space, _merged(found // count, has_arms.T)[cell])


def _merged(strata: Ints, has_arms: Bools) -> Ints:
    """For cells in order: their sets, each of which runs on until it holds both arms."""
    sets, n_sets = np.full(len(strata), -1), 0
    for cells in np.split(np.arange(len(strata)), np.flatnonzero(np.diff(strata)) + 1):
        start, held = cells[0], np.zeros(2, bool)
        for cell in cells:
            held |= has_arms[cell]
            if held.all():
                sets[start : cell + 1], n_sets = n_sets, n_sets + 1
                start, held = cell + 1, np.zeros(2, bool)
        if start > cells[0]:
            sets[start : cells[-1] + 1] = n_sets - 1
    return sets


def coarsened(request: Request) -> Weighting:
    """Match exactly on the categories, and on each numeric covariate's bin."""
    space = SeededSpace(request, "standardized")
    sample, cell = space.sample, space.sample.strata.codes
    for codes in _coarse_columns(sample.covariates, request.options.bins):
        cell = pd.factorize(cell * (codes.max() + 1) + codes, sort=True)[0]
    has_both = np.all([np.bincount(cell, members) for members in sample.arms.members], axis=0)
    if not has_both.any():
        raise OverlapError(
            f"No cell of the coarsened covariates holds both arms; use fewer {option('bins')} or "
            f"covariates, or {setting('method', 'full')}."
        )
    return _weighting(space, np.where(has_both[cell], cell, -1))


def _coarse_columns(
    covariates: Covariates, bins: int | Mapping[Hashable, int | list[float]] | None
) -> list[Ints]:
    """By default, Sturges's number of bins of equal width."""
    encoding, sturges = covariates.encoding, int(np.ceil(np.log2(covariates.n_rows) + 1))
    named = bins if isinstance(bins, Mapping) else {}
    numeric = [column.name for column in encoding.columns if column.levels is None]
    if unknown := [name for name in named if name not in numeric]:
        raise ValueError(
            f"{option('bins')} names {brief(unknown[0])}, which is not a numeric covariate; "
            f"those are {some(numeric) or 'none'}."
        )
    columns = []
    for at, values in enumerate(covariates.values.T):
        column = encoding.columns[encoding.source[at]]
        is_flag = column.levels is not None or (
            at and encoding.source[at - 1] == encoding.source[at]
        )
        rule = 2 if is_flag else named.get(column.name, bins if isinstance(bins, int) else sturges)
        columns.append(_bin(values, rule))
    return columns


def _bin(values: Floats, rule: int | list[float]) -> Ints:
    """A value on a cut belongs to the bin above."""
    if isinstance(rule, list):
        return np.searchsorted(rule, values, "right")
    position = (values - values.min()) / (np.ptp(values) or 1.0) * rule
    return np.minimum(position + 1e-9, rule - 1).astype(np.int64)


def _metric(options: DesignOptions) -> str:
    return "logit" if options.metric == "auto" else options.metric


def _matches_wanted(request: Request) -> int:
    options = request.options
    n_matches = 1 if options.n_matches == "auto" else int(options.n_matches)
    require_partners(request.sample, request.estimand, options, n_matches, per_stratum=1)
    return n_matches


def _stars(n_rows: int, first: Ints, second: Ints) -> Ints:
    """Each row's set, named by the row at its centre; -1 for a row in no pair."""
    centre = np.where(np.bincount(second, minlength=n_rows)[second] > 1, second, first)
    sets = np.full(n_rows, -1)
    sets[first], sets[second] = centre, centre
    return sets


def _too_much_work(request: Request) -> ValueError:
    return ValueError(
        f"{setting('method', request.options.method)} is past its limit of work for these "
        f"{len(request.sample):,} rows, as many units compete for the same partners; split them "
        f"by {option('exact')} columns, or match greedily, with {setting('method', 'nearest')} and "
        f"{setting('replace', False)}."
    )


def _weighting(space: Space, labels: Ints, n_matches: int | None = None) -> Weighting:
    """`labels` name each row's set, in the space's order, by any numbers from 0."""
    request, in_set = space.request, labels >= 0
    sample, estimand, caliper = request.sample, request.estimand, request.options.caliper
    if not in_set.any():
        assert caliper is not None
        raise nobody_within(caliper)
    renumbered = np.cumsum(np.bincount(labels[in_set]) > 0) - 1
    codes = np.where(in_set, renumbered[labels], -1)[space.place]
    coordinates = space.points.coordinates[space.place]
    focal = 1 if estimand.population is None else estimand.population
    model, fitted = space.used_propensity, None
    if model is not None and model.fit is not None and space.metric in SCORES:
        fitted = FittedScore(model, space.order)
    sets = Sets(codes, sample.arms, sample.survey, coordinates, focal, n_matches, fitted)

    wanted = sample.target(estimand)
    target, unmatched = wanted * (codes >= 0), (wanted > 0) & (codes < 0)
    return Weighting(
        sets.shares * sets.at_rows(sets.sums(target)),
        target,
        normalise=False,
        propensity=None if model is None else Propensity(model.chances[:, space.place]),
        sets=sets,
        metric=space.metric,
        n_unmatched=int(unmatched.sum()),
        notes=space.notes + _shortfalls(request, sets, target, unmatched),
    )


def _shortfalls(request: Request, sets: Sets, target: Floats, unmatched: Bools) -> Notes:
    arms, options, notes = request.sample.arms, request.options, []
    if unmatched.any():
        kept = arms.count(target > 0)
        cause, category = "The caliper", None
        if options.method == "coarsened":
            cause = "Cells that lack an arm"
        elif options.caliper is None:  # so the analyst did not expect to lose anyone
            cause, category = "A shortage of partners", OverlapWarning
        text = (
            f"{cause} left {arms.count(unmatched)} unmatched. "
            f"The effect is for the {kept.total:,} with a match."
        )
        notes.append(Note("unmatched", text, category, kept))
    n_matches = sets.n_matches
    if n_matches and (short := int((sets.sizes[1 - sets.focal] < n_matches).sum())):
        text = f"{short:,} of the {sets.count:,} sets have fewer than {n_matches} matches."
        notes.append(Note("short sets", text, facts=short))
    return tuple(notes)
