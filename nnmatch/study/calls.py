"""`match`, `weight` and `estimate_effect`."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import pandas as pd

from nnmatch.designs.fixed import implied_estimand
from nnmatch.estimation.checks import checked_outcome
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.outcome import with_outcome
from nnmatch.inputs.sample import read_sample
from nnmatch.inputs.tables import is_distributed, snapshot
from nnmatch.study.design import Design
from nnmatch.study.effect import Effect
from nnmatch.study.keywords import read_scheme, sort_options
from nnmatch.study.options import OWN_WEIGHTS, DesignOptions
from nnmatch.study.plan import make_plan, trimmed
from nnmatch.study.refusals import check_combination
from nnmatch.support.blas import serial_blas
from nnmatch.support.errors import unheard, warn


def match(
    data: Any,
    *,
    treatment: Hashable,
    covariates: Any,
    estimand: str = "ATE",
    n_matches: int | str = "auto",
    metric: str = "auto",
    exact: Any = None,
    caliper: float | None = None,
    treated: Any = None,
    categorical: Any = None,
    missing: str = "raise",
    check_overlap: bool = True,
    trim: Any = None,
    sample_weight: Hashable = None,
    propensity_model: Any = "logit",
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: bool = True,
) -> Design:
    """Match each unit, with replacement, to its M nearest in the other arm and all tied with them.

    A unit's weight is 1 + K/M, where K counts its uses as a match (K/M outside the target
    population). A unit with m tied matches gives each 1/m. No outcome is read.

    Parameters
    ----------
    data : pandas, Polars or PyArrow table
    treatment : column name
        Boolean, 0/1, yes/no or true/false; otherwise name the treated level in `treated`.
    covariates : list of column names
        Text, boolean and categorical columns are categories, as are those in `categorical`.
    estimand : "ATE", "ATT" or "ATC"
    n_matches : "auto" or int
    metric : "auto", "standardized", "mahalanobis", "euclidean", "rank" or "propensity"
    exact : list of column names
        Matches must agree on these.
    caliper : float
        The largest distance; for "propensity", in standard deviations of the logit. A unit with
        no match inside is left out of the target population, and counted.
    missing : "raise", "drop" or "indicator"
    check_overlap : bool
        Raise `OverlapError` when much of the target population has no comparable units.
    trim : "crump", a pair of propensity bounds, or a for (a, 1 - a)
    sample_weight : column name
        Survey weights.
    propensity_model : "logit", "probit" or a scikit-learn classifier
        Used by metric="propensity" and by `trim`.
    n_jobs, random_state, progress
        Threads (all cores), the seed of the folds, and whether long work shows a bar.

    Examples
    --------
    >>> data = pd.DataFrame({"x": [0, 1, 2, 7], "d": [0, 1, 0, 0]})
    >>> match(data, treatment="d", covariates=["x"], estimand="ATT", n_matches=1).weights.tolist()
    [0.5, 1.0, 0.5, 0.0]
    """
    options = dict(locals())
    return _design(snapshot(options.pop("data")), {}, options)


def weight(
    data: Any,
    *,
    treatment: Hashable,
    covariates: Any,
    scheme: Any = "ipw",
    estimand: str | None = None,
    treated: Any = None,
    categorical: Any = None,
    missing: str = "raise",
    check_overlap: bool = True,
    trim: Any = None,
    sample_weight: Hashable = None,
    propensity_model: Any = "logit",
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: bool = True,
) -> Design:
    """Weight the arms to resemble the target population. Nothing is clipped.

    Parameters
    ----------
    scheme : "ipw", "overlap", "entropy", "cbps", "deep", "none", or your own weights
        Your own are a column's name, a Series (aligned by index) or an array. Any
        `sample_weight` multiplies them.
    estimand : "ATE", "ATT", "ATC" or "ATO"
        The default is "ATE"; overlap weights always estimate the "ATO". Your own weights default
        to the "ATT" or "ATC" if they are equal within that arm alone.

    The other parameters are those of `match`.
    """
    options = dict(locals())
    table = snapshot(options.pop("data"))
    return _design(table, read_scheme(table, options.pop("scheme")), options)


@serial_blas()
def estimate_effect(
    data: Any, *, outcome: Hashable, treatment: Hashable, covariates: Any, **options: Any
) -> Effect:
    """The bias-corrected matching estimate of Lin, Ding and Han (2023).

    This is ``match(...).estimate_effect(...)``, and takes the options of both.

    Examples
    --------
    >>> from nnmatch.datasets import load_lalonde
    >>> fit = estimate_effect(
    ...     load_lalonde(), outcome="re78", treatment="treat", covariates=["age"],
    ...     n_matches=1, outcome_model=None,
    ... )
    >>> round(fit.estimate)
    1785
    """
    roles, runtime, design, effect = sort_options(
        options | {"treatment": treatment, "covariates": covariates}
    )
    design_options = DesignOptions(**design)
    effect_options = EffectOptions(**effect)
    check_combination(roles, design_options, effect_options)
    if is_distributed(data):
        from nnmatch.study.on_cluster import estimate_on_cluster

        return estimate_on_cluster(data, outcome, roles, design_options, effect_options, runtime)  # type: ignore[return-value]
    sample = read_sample(snapshot(data), roles, runtime)
    sample = with_outcome(sample, outcome, effect_options.adjust, effect_options.missing_outcome)
    sample = trimmed(sample, design_options, runtime)
    # The outcome is read before the search, so that a mistake in it costs no time.
    measured = checked_outcome(sample, outcome, effect_options)
    plan = make_plan(sample, design_options, runtime)
    warn(*plan.doubts)
    analysis = plan.analyse(measured, effect_options)
    warn(*unheard(analysis.doubts, plan.doubts))
    return Effect(Design(plan), analysis, effect_options)


@serial_blas()
def _design(table: pd.DataFrame, scheme: dict[str, Any], given: dict[str, Any]) -> Design:
    roles, runtime, design, _ = sort_options(given)
    options = DesignOptions(**design, **scheme)
    check_combination(roles, options)
    sample = read_sample(table, roles, runtime)
    if options.scheme == OWN_WEIGHTS and design["estimand"] is None:
        options = replace(options, estimand=implied_estimand(sample, options.own_weights))
    plan = make_plan(trimmed(sample, options, runtime), options, runtime)
    warn(*plan.doubts)
    return Design(plan)
