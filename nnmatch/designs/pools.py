"""The donors that each unit can choose from, in each arm of its exact stratum."""

import numpy as np

from nnmatch.designs.options import DesignOptions
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.redundancy import EXAMINED_ROWS
from nnmatch.inputs.sample import Sample
from nnmatch.learners.folds import equal_rows
from nnmatch.neighbors.count import dimension, effect_matches, is_discrete, refuse_too_many
from nnmatch.support.arrays import Bools, Ints
from nnmatch.support.blocks import look_up
from nnmatch.support.notes import Note
from nnmatch.support.spelling import option, setting


def match_count(sample: Sample, estimand: Estimand, options: DesignOptions) -> int:
    """Choose M, or check the user's. A stratum with fewer donors than the automatic M gives all."""
    least = 1 if options.n_matches == "auto" else int(options.n_matches)
    require_partners(sample, estimand, options, least)
    if options.n_matches != "auto":
        return least
    covariates, pool = sample.covariates, pool_size(sample, estimand, quantile=0.5)
    count = effect_matches(len(sample), dimension(covariates), is_discrete(covariates), pool)
    fewest = survey_matches(sample, estimand)
    if count >= fewest or (is_discrete(covariates) and 2 * _ties(sample, estimand) >= fewest):
        return count
    return fewest


def _ties(sample: Sample, estimand: Estimand) -> float:
    """The mean number of donors that are equal in the covariates and the exact columns."""
    examined = sample.in_memory(sample.drawn(EXAMINED_ROWS))
    cells = equal_rows(np.column_stack([examined.covariates.compact, examined.strata.codes]))
    return float(sample.arms.sizes[list(estimand.reweighted_arms)].min() / (cells.max() + 1))


def survey_matches(sample: Sample, estimand: Estimand) -> int:
    """The fewest matches that unequal survey weights call for, up to a third of the donors.

    A weighted mean of M matches gives heavy rows too little. Among n donors whose weights have the
    coefficient of variation v, that bias is at most about v √n / M standard errors.
    """
    if not sample.has_survey_weights:
        return 1
    arms = sample.arms
    mean_square = arms.sums(sample.survey**2) * arms.sizes / arms.sums(sample.survey) ** 2
    wanted = 2 * np.sqrt(np.maximum(mean_square - 1, 0) * arms.sizes)
    most = pool_size(sample, estimand, quantile=0.5) // 3
    return max(min(round(wanted[list(estimand.reweighted_arms)].max()), most), 1)


def require_partners(
    sample: Sample,
    estimand: Estimand,
    options: DesignOptions,
    n_matches: int,
    per_stratum: int | None = None,
) -> None:
    """Unless units may be left out, a stratum needs `per_stratum` donors, or `n_matches`."""
    for arm in estimand.reweighted_arms:
        refuse_too_many(n_matches, int(sample.arms.sizes[arm]), sample.arms.units(arm))
        if options.caliper is None and options.unmatched == "raise":
            _refuse_short_strata(sample, estimand, arm, per_stratum or n_matches)


def pool_size(sample: Sample, estimand: Estimand, quantile: float) -> int:
    """A quantile, over the units that ask, of their number of donors; in the scarcest arm."""
    sizes = []
    for arm in estimand.reweighted_arms:
        askers = _askers(sample, estimand, arm)
        pools, askers = sample.stratum_counts[askers > 0, arm], askers[askers > 0]
        sizes.append(np.quantile(pools, quantile, weights=askers, method="inverted_cdf"))
    return int(min(sizes))


def with_partners(sample: Sample, estimand: Estimand) -> tuple[Bools, Note] | None:
    """The rows outside the strata that lack an arm, and a note; None if no stratum does."""
    is_lacking = np.zeros(sample.strata.count, bool)
    for arm in estimand.reweighted_arms:
        is_lacking |= (_askers(sample, estimand, arm) > 0) & (sample.stratum_counts[:, arm] == 0)
    if not is_lacking.any():
        return None
    kept = look_up(~is_lacking, sample.strata.codes)
    text = (
        f"Left out {sample.arms.count(~kept)} in {is_lacking.sum():,} exact strata with no "
        f"partner. The effect is for those left: {sample.arms.count(kept)}."
    )
    n_unmatched = sample.arms.count(~kept & (sample.target(estimand) > 0)).total
    return kept, Note("no partner", text, facts=n_unmatched)


def _askers(sample: Sample, estimand: Estimand, arm: int) -> Ints:
    """Per stratum: the units that need matches in this arm."""
    counts = sample.stratum_counts
    if estimand.population is not None:
        return counts[:, estimand.population]
    return counts.sum(axis=1) - counts[:, arm]


def _refuse_short_strata(sample: Sample, estimand: Estimand, arm: int, least: int) -> None:
    pools = sample.stratum_counts[:, arm]
    short = np.flatnonzero((_askers(sample, estimand, arm) > 0) & (pools < least))
    if not len(short):
        return
    named = sorted(f"{sample.strata.describe(at)} has {pools[at]}" for at in short.tolist())
    listed, donors, fewest = "; ".join(named[:5]), sample.arms.units(arm), pools[short].min()
    if fewest:
        problem = f"{setting('n_matches', least)} exceeds the {donors}"
        remedy = f"use {setting('n_matches', fewest)} or {setting('n_matches', 'auto')}"
    else:
        problem = f"There are too few {donors}"
        remedy = f"leave out the units with no partner by {setting('unmatched', 'drop')}"
    raise ValueError(
        f"{problem} in {len(short):,} exact strata ({listed}); {remedy}, or coarsen the "
        f"{option('exact')} columns."
    )
