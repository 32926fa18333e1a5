"""The public calls: `match`, `weight`, `estimate_effect`, `compare` and `report`."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import fields
from typing import Any

from nnmatch import pipeline
from nnmatch.designs.options import MATCHING, DesignOptions
from nnmatch.designs.registry import read_scheme
from nnmatch.estimation.options import DEFAULT_MODEL, EffectOptions
from nnmatch.imputation import N_IMPUTATIONS, imputation_count, run_imputed
from nnmatch.inputs.study import Roles
from nnmatch.inputs.tables import as_frame, is_distributed
from nnmatch.inputs.variable_labels import with_labels
from nnmatch.refusals import check_combination, refuse_unused_categorical
from nnmatch.results.comparison import Comparison, comparison
from nnmatch.results.design import Design
from nnmatch.results.effects import effects_of, outcome_names
from nnmatch.results.pooled import pooled_effects
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import hinting_at_options
from nnmatch.support.notes import announce
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import option


@hinting_at_options
def match(
    data: Any,
    *,
    treatment: Hashable,
    covariates: Any,
    estimand: str | None = None,
    n_matches: int | str = "auto",
    metric: str = "auto",
    exact: Any = None,
    caliper: float | dict[Hashable, Any] | None = None,
    method: str = "nearest",
    replace: bool | None = None,
    order: str | None = None,
    bins: Any = None,
    unmatched: str = "raise",
    treated: Any = None,
    reference: Any = None,
    categorical: Any = None,
    missing: str = "raise",
    check_overlap: bool = True,
    trim: Any = None,
    sample_weight: Hashable = None,
    propensity_model: Any = "logit",
    propensity: Hashable = None,
    labels: Mapping[Any, str] | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: bool = True,
) -> Design:
    """Match each unit to units like it in the other arms. No outcome is read.

    By default a unit is matched to its M nearest and all tied with them, and can itself serve as a
    match many times. Its weight is 1 + K/M, where K counts those uses, or K/M if it is outside the
    population that the effect is about. `method` and `replace` choose the designs without
    replacement, in which a unit belongs to one matched set at most.

    Parameters
    ----------
    data : pandas, Polars or PyArrow table
        One row for each unit.
    treatment : column name
        Unless it is boolean, 0/1, yes/no or true/false, name a level in `treated` or `reference`.
    covariates : list of column names
        What the arms must be alike in, measured before the treatment. Text, boolean and categorical
        columns are categories, as are those in `categorical`.
    estimand : "ATE", "ATT" or "ATC"
        Whose average effect is wanted: everyone's, the treated's or the controls'. The default is
        "ATE", except that greedy and optimal pairs estimate the "ATT".
    n_matches : "auto" or int
        M, the number of matches for each unit. "auto" chooses it from the data, and is 1 without
        replacement.
    metric : str
        The distance between units: "auto", "standardized", "mahalanobis", "pooled-mahalanobis",
        "euclidean", "rank", "propensity" (the chance of treatment, given the covariates) or its
        "logit". "auto" learns a distance, led by that logit, under which the weights balance the
        covariates; without replacement it is "logit". The summary says which was used.
    exact : list of column names
        Matches must agree on these.
    caliper : float, or dict from column to float
        The largest distance; for "propensity" and "logit", in standard deviations of the logit. A
        dict such as ``{"logit": 0.2, "age": 3}`` limits each difference, in the column's own units
        (days for a date). A unit with no match inside is left out of the target, and counted.
    method : "nearest", "optimal", "full", "subclass" or "coarsened"
        "optimal" makes the pairs with the least total distance, and "full" does so with sets of
        any size that hold every unit. "subclass" cuts the propensity at its quantiles, and
        "coarsened" matches exactly on bins of the covariates.
    replace : bool
        Whether a unit can be a match more than once. It is True by default for "nearest", which
        False makes greedy: each unit in turn takes the nearest partner that is still free.
    order : "largest", "smallest" or "closest"
        For greedy pairs: the propensity that chooses first, or the closest pair first. The
        default on a score is "largest" ("smallest" for the ATC), and otherwise "closest".
    bins : int, or dict from column to a count or a list of cuts
        The number of subclasses, or the bins of coarsened matching.
    unmatched : "raise" or "drop"
        For exact strata in which a unit has no partner. "drop" leaves them out, and counts them.
    treated : value
        The treated level. With several arms, the one whose population the ATT is about.
    reference : value
        The level that the others are compared with. It allows more than two arms, and makes the
        result of an analysis a family of effects, indexed by level.
    categorical : list of column names
        Numeric columns that are categories.
    missing : "raise", "drop" or "indicator"
        For gaps outside the outcome. "drop" leaves those rows out, and "indicator" fills a
        covariate's gaps and flags them. `estimate_effect` also offers "impute", which is better.
    check_overlap : bool
        Raise `OverlapError` when much of the target population has no comparable units, and warn
        of milder trouble.
    trim : "crump", (float, float) or float
        Leaves out the rows whose propensity is outside these bounds; 0.1 stands for (0.1, 0.9).
        "crump" chooses the bounds that should give the most precise estimate.
    sample_weight : column name
        Survey weights. Rows with weight 0 are left out, and counted.
    propensity_model : "logit", "probit", a formula or a scikit-learn classifier
        For the options that use a propensity. A formula such as ``"~ bs(age, df=4) + sex * race"``
        gives a logit of those terms. A classifier predicts out of fold, and its scores are
        recalibrated if they are too extreme.
    propensity : column name
        Propensities made elsewhere, in place of a model.
    labels : dict from column name to text
        What tables and plots call the columns. They add to those in ``data.attrs["labels"]``.
    n_jobs : int
        The number of threads; all usable cores by default. The result does not depend on it.
    random_state : int
        The seed of every random choice, such as folds and the breaking of ties.
    progress : bool
        Show a bar in a terminal or notebook when the work is long.

    Returns
    -------
    Design
        The weights and matches. Check its `balance()`, then call its `estimate_effect`.

    Raises
    ------
    OverlapError
        If much of the target population has no comparable units.
    ValueError
        If the data or the options are unusable. The message names the remedy.

    References
    ----------
    Lin, Z., Ding, P. and Han, F. (2023). Estimation based on nearest neighbor matching: from
    density ratio to average treatment effect. Econometrica 91, 2187-2217.

    Examples
    --------
    >>> import nnmatch
    >>> import pandas as pd
    >>> data = pd.DataFrame({"x": [0, 1, 2, 7], "d": [0, 1, 0, 0]})
    >>> design = nnmatch.match(data, treatment="d", covariates=["x"], estimand="ATT", n_matches=1)
    >>> design.weights.tolist()  # the two nearest controls tie
    [0.5, 1.0, 0.5, 0.0]
    """
    roles = Roles(
        treatment=treatment, covariates=covariates, treated=treated, reference=reference,
        categorical=categorical, exact=exact, sample_weight=sample_weight, missing=missing,
    )  # fmt: skip
    options = DesignOptions(
        estimand=estimand, n_matches=n_matches, metric=metric, caliper=caliper,
        unmatched=unmatched, check_overlap=check_overlap, trim=trim,
        propensity_model=propensity_model, propensity=propensity, method=method, replace=replace,
        order=order, bins=bins,
    )  # fmt: skip
    table = with_labels(as_frame(data), labels)
    return _design(table, roles, options, Runtime.of(n_jobs, random_state, progress))


@hinting_at_options
def weight(
    data: Any,
    *,
    treatment: Hashable,
    covariates: Any,
    scheme: Any = "ipw",
    estimand: str | None = None,
    treated: Any = None,
    reference: Any = None,
    categorical: Any = None,
    missing: str = "raise",
    check_overlap: bool = True,
    trim: Any = None,
    sample_weight: Hashable = None,
    propensity_model: Any = "logit",
    propensity: Hashable = None,
    cap: float | None = None,
    labels: Mapping[Any, str] | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: bool = True,
) -> Design:
    """Weight each arm to resemble the population that the effect is about. No outcome is read.

    Parameters
    ----------
    data, treatment, covariates
        As in `match`.
    scheme : "ipw", "overlap", "entropy", "cbps", "deep", "none", or your own weights
        "ipw" weights a unit by the inverse of its chance of being in its own arm, and "overlap"
        favours the units that could have been in any. "entropy" gives each arm the population's
        covariate means exactly, and "cbps" fits the propensity so that the arms' means agree.
        "deep" is "ipw" with a neural network's help. Your own weights are a column's name, a
        Series (aligned by index) or an array, and any `sample_weight` multiplies them.
    estimand : "ATE", "ATT", "ATC" or "ATO"
        The default is "ATE"; overlap weights always estimate the "ATO". Your own weights default
        to the "ATT" or "ATC" if they are equal within that arm alone.
    cap : float
        A quantile, such as 0.99, at which each arm's weights are capped. By default none is.
    treated, reference, categorical, missing, check_overlap, trim, sample_weight
        As in `match`.
    propensity_model, propensity, labels, n_jobs, random_state, progress
        As in `match`.

    Returns
    -------
    Design
        The weights. Check its `balance()`, then call its `estimate_effect`.

    Raises
    ------
    FitError
        If the covariates determine the treatment, or no weights can balance them.
    OverlapError
        If much of the target population has no comparable units.
    ValueError
        If the data or the options are unusable. The message names the remedy.

    References
    ----------
    Li, F., Morgan, K. L. and Zaslavsky, A. M. (2018). Balancing covariates via propensity score
    weighting. Journal of the American Statistical Association 113, 390-400.

    Hainmueller, J. (2012). Entropy balancing for causal effects. Political Analysis 20, 25-46.

    Imai, K. and Ratkovic, M. (2014). Covariate balancing propensity score. Journal of the Royal
    Statistical Society B 76, 243-263.

    Examples
    --------
    >>> import nnmatch
    >>> import pandas as pd
    >>> data = pd.DataFrame({"x": [0, 0, 0, 1, 1], "d": [0, 0, 1, 0, 1]})
    >>> nnmatch.weight(data, treatment="d", covariates=["x"]).weights.round(6).tolist()
    [1.5, 1.5, 3.0, 2.0, 2.0]
    """
    table = with_labels(as_frame(data), labels)
    roles = Roles(
        treatment=treatment, covariates=covariates, treated=treated, reference=reference,
        categorical=categorical, sample_weight=sample_weight, missing=missing,
    )  # fmt: skip
    options = DesignOptions(
        **read_scheme(table, scheme), estimand=estimand, check_overlap=check_overlap, trim=trim,
        propensity_model=propensity_model, propensity=propensity, cap=cap,
    )  # fmt: skip
    return _design(table, roles, options, Runtime.of(n_jobs, random_state, progress))


@hinting_at_options
@serial_blas()
def estimate_effect(
    data: Any,
    *,
    outcome: Hashable | list[Hashable],
    treatment: Hashable,
    covariates: Any,
    scheme: Any = MATCHING,
    estimand: str | None = None,
    n_matches: int | str = "auto",
    metric: str = "auto",
    exact: Any = None,
    caliper: float | dict[Hashable, Any] | None = None,
    method: str = "nearest",
    replace: bool | None = None,
    order: str | None = None,
    bins: Any = None,
    unmatched: str = "raise",
    treated: Any = None,
    reference: Any = None,
    categorical: Any = None,
    missing: str = "raise",
    check_overlap: bool = True,
    trim: Any = None,
    sample_weight: Hashable = None,
    propensity_model: Any = "logit",
    propensity: Hashable = None,
    cap: float | None = None,
    event: Any = None,
    person_time: Hashable = None,
    outcome_model: Any = DEFAULT_MODEL,
    adjust: Any = None,
    variance: str = "auto",
    variance_neighbors: int = 2,
    sample_effect: bool = False,
    cross_fit: int | None = None,
    scale: str = "difference",
    cluster: Any = None,
    missing_outcome: str = "raise",
    n_imputations: int = N_IMPUTATIONS,
    labels: Mapping[Any, str] | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: bool = True,
) -> Any:
    """Estimate a treatment's effect on an outcome, by default with bias-corrected matching.

    Each unit is compared with its nearest neighbours in the other arm, and a model of the outcome
    corrects for the differences that remain. This is ``match(...).estimate_effect(...)``, or
    ``weight(...)`` for another `scheme`, in one call. The result is a causal effect only if the
    covariates hold everything that influences both the treatment and the outcome.

    Parameters
    ----------
    data : pandas, Polars, PyArrow or Dask table
        One row for each unit.
    outcome : column name, or list of column names
        Measured after the treatment.
    treatment : column name
        Unless it is boolean, 0/1, yes/no or true/false, name a level in `treated` or `reference`.
    covariates : list of column names
        What the arms must be alike in, measured before the treatment.
    scheme : str, or your own weights
        How the arms are made comparable: "matching", or any scheme of `weight`.
    missing : "raise", "impute", "drop" or "indicator"
        For gaps outside the outcome. "impute" fills the covariates' gaps several times, within
        each arm and with the outcome's help. It builds the design in each copy, and combines the
        effects as `pool` does. The other values are as in `match`.
    n_imputations : int
        The number of completed copies, for "impute".
    estimand, n_matches, metric, exact, caliper, method, replace, order, bins, unmatched
        As in `match`.
    treated, reference, categorical, check_overlap, trim, sample_weight
        As in `match`.
    propensity_model, propensity, labels, n_jobs, random_state, progress
        As in `match`.
    cap
        As in `weight`.
    event, person_time, outcome_model, adjust, variance, variance_neighbors
        As in `Design.estimate_effect`.
    sample_effect, cross_fit, scale, cluster, missing_outcome
        As in `Design.estimate_effect`.

    Returns
    -------
    Effect
        Print it for a summary. It is an `ArmEffects` if there is a `reference`, an
        `OutcomeEffects` if `outcome` is a list, and their pooled kind if gaps were imputed.

    Raises
    ------
    OverlapError
        If much of the target population has no comparable units.
    FitError
        If the covariates determine the treatment, or no weights can balance them.
    ValueError
        If the data or the options are unusable. The message names the remedy.

    References
    ----------
    Lin, Z., Ding, P. and Han, F. (2023). Estimation based on nearest neighbor matching: from
    density ratio to average treatment effect. Econometrica 91, 2187-2217.

    Abadie, A. and Imbens, G. W. (2011). Bias-corrected matching estimators for average
    treatment effects. Journal of Business & Economic Statistics 29, 1-11.

    Examples
    --------
    >>> import nnmatch
    >>> births = nnmatch.datasets.load_cattaneo()
    >>> fit = nnmatch.estimate_effect(
    ...     births, outcome="bweight", treatment="mbsmoke", covariates=["mage", "medu"]
    ... )
    >>> low, high = fit.conf_int()
    >>> -350 < low < fit.estimate < high < -150  # grams
    True
    """
    table = with_labels(data if is_distributed(data) else as_frame(data), labels)
    roles = Roles(
        treatment=treatment, covariates=covariates, treated=treated, reference=reference,
        categorical=categorical, exact=exact, sample_weight=sample_weight, missing=missing,
    )  # fmt: skip
    options = DesignOptions(
        **read_scheme(table, scheme, method, replace),
        estimand=estimand, n_matches=n_matches, metric=metric,
        caliper=caliper, unmatched=unmatched, check_overlap=check_overlap, trim=trim,
        propensity_model=propensity_model, propensity=propensity, cap=cap,
        order=order, bins=bins,
    )  # fmt: skip
    effect = EffectOptions(
        event=event, outcome_model=outcome_model, adjust=adjust, variance=variance,
        variance_neighbors=variance_neighbors, sample_effect=sample_effect, cross_fit=cross_fit,
        scale=scale, cluster=cluster, missing_outcome=missing_outcome, person_time=person_time,
    )  # fmt: skip
    names, runtime = outcome_names(outcome, effect), Runtime.of(n_jobs, random_state, progress)
    if count := imputation_count(roles, n_imputations):
        copies = run_imputed(table, roles, runtime, options, effect, names, count)
        return pooled_effects(copies, is_list=isinstance(outcome, list))
    study = pipeline.open_study(table, roles, runtime, options, effect, names)
    fits = pipeline.run(study, options, names, effect)
    return effects_of(Design, fits, is_list=isinstance(outcome, list))


@hinting_at_options
@serial_blas()
def compare(
    data: Any,
    *,
    treatment: Hashable,
    covariates: Any,
    outcome: Hashable = None,
    schemes: Any = None,
    estimand: str | None = None,
    n_matches: int | str = "auto",
    metric: str = "auto",
    exact: Any = None,
    caliper: float | dict[Hashable, Any] | None = None,
    method: str = "nearest",
    replace: bool | None = None,
    order: str | None = None,
    bins: Any = None,
    unmatched: str = "raise",
    treated: Any = None,
    reference: Any = None,
    categorical: Any = None,
    missing: str = "raise",
    check_overlap: bool = True,
    trim: Any = None,
    sample_weight: Hashable = None,
    propensity_model: Any = "logit",
    propensity: Hashable = None,
    cap: float | None = None,
    event: Any = None,
    person_time: Hashable = None,
    outcome_model: Any = DEFAULT_MODEL,
    adjust: Any = None,
    variance: str = "auto",
    variance_neighbors: int = 2,
    sample_effect: bool = False,
    cross_fit: int | None = None,
    scale: str = "difference",
    cluster: Any = None,
    missing_outcome: str = "raise",
    labels: Mapping[Any, str] | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: bool = True,
) -> Comparison:
    """Set several schemes side by side: their balance, effective sample sizes and estimates.

    The options of a design go to the schemes that they apply to, and those of an effect to every
    scheme. Weighting schemes take `exact` columns as categorical covariates.

    Parameters
    ----------
    data, treatment, covariates
        As in `match`.
    outcome : column name
        Without one, only the designs are compared, so that you can choose before seeing a result.
    schemes : list or dict
        Any of "matching", "greedy", the other methods of `match`, the schemes of `weight`,
        ready-made designs and your own weights; a dict also names the rows. The default is "none",
        "matching", "ipw", "entropy", "cbps" (for two arms) and "overlap".
    estimand, n_matches, metric, exact, caliper, method, replace, order, bins, unmatched
        As in `match`.
    treated, reference, categorical, missing, check_overlap, trim, sample_weight
        As in `match`.
    propensity_model, propensity, labels, n_jobs, random_state, progress
        As in `match`.
    cap
        As in `weight`.
    event, person_time, outcome_model, adjust, variance, variance_neighbors
        As in `Design.estimate_effect`.
    sample_effect, cross_fit, scale, cluster, missing_outcome
        As in `Design.estimate_effect`.

    Returns
    -------
    Comparison
        A row for each scheme. One that fails shows its reason, and the rest still run.

    Raises
    ------
    ValueError
        If the data are unusable, or an option applies to none of the schemes.

    Examples
    --------
    >>> import nnmatch
    >>> births = nnmatch.datasets.load_cattaneo()
    >>> roles = {"treatment": "mbsmoke", "covariates": ["mage", "medu"]}
    >>> table = nnmatch.compare(births, **roles, schemes=["none", "entropy"])
    >>> table.to_frame()["max_smd"].round(2).to_dict()
    {'none': 0.55, 'entropy': 0.0}
    """
    roles = Roles(
        treatment=treatment, covariates=covariates, treated=treated, reference=reference,
        categorical=categorical, exact=exact, sample_weight=sample_weight, missing=missing,
    )  # fmt: skip
    options = DesignOptions(
        estimand=estimand, n_matches=n_matches, metric=metric, caliper=caliper,
        unmatched=unmatched, check_overlap=check_overlap, trim=trim,
        propensity_model=propensity_model, propensity=propensity, method=method, replace=replace,
        order=order, bins=bins, cap=cap,
    )  # fmt: skip
    effect = EffectOptions(
        event=event, outcome_model=outcome_model, adjust=adjust, variance=variance,
        variance_neighbors=variance_neighbors, sample_effect=sample_effect, cross_fit=cross_fit,
        scale=scale, cluster=cluster, missing_outcome=missing_outcome, person_time=person_time,
    )  # fmt: skip
    given = [field.name for field in fields(effect) if getattr(effect, field.name) != field.default]
    if outcome is None and given:
        listed = ", ".join(option(name, "'") for name in given)
        raise ValueError(f"{listed} needs an outcome; pass one, or leave it out.")
    if isinstance(outcome, list):
        raise ValueError(f"Schemes are compared on one {option('outcome')} at a time; name one.")
    refuse_unused_categorical(roles, effect.adjust + options.score_columns)
    table = with_labels(as_frame(data), labels)
    study = pipeline.open_study(table, roles, Runtime.of(n_jobs, random_state, progress))
    return comparison(study, Design, schemes, options, outcome, effect)


def report(
    effect: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    schemes: Any = None,
    call: str | None = None,
    include: Any = None,
) -> str:
    """Describe an effect in one self-contained HTML page, with its diagnostics and methods.

    It holds summaries of the columns that were used, and no rows of the data.

    Parameters
    ----------
    effect : result
        What `estimate_effect` returned for one outcome, or what `Design.survival` returned.
    path : str or path
        Where to write the page. Without it, nothing is written.
    schemes : list or dict
        Those to set beside the effect, with its options, as in `compare`. The default is the quick
        ones that accept those options, and none beyond 100 levels of `exact` columns. An empty
        list leaves them all out.
    call : str
        Shown as the way to reproduce the result, in place of the Python call.
    include : list of tables
        More results to show, each with its plot, such as ``effect.by(["sex", "region"])``.

    Returns
    -------
    str
        The page, which a notebook displays.

    Raises
    ------
    ValueError
        If `effect` is about several outcomes or a quantile, or was estimated on a Dask table.

    Examples
    --------
    >>> import nnmatch
    >>> data = nnmatch.datasets.load_lalonde()
    >>> fit = nnmatch.estimate_effect(data, outcome="re78", treatment="treat", covariates="age")
    >>> "re78" in nnmatch.report(fit, schemes=[])
    True
    """
    if not hasattr(effect, "report"):
        raise ValueError(
            f"There is no report for a {type(effect).__name__}; pass the result of estimate_effect "
            "or of design.survival. A table, such as quantile effects, can go in its `include`."
        )
    page: str = effect.report(path, schemes=schemes, call=call, include=include)
    return page


@serial_blas()
def _design(table: Any, roles: Roles, options: DesignOptions, runtime: Runtime) -> Design:
    check_combination(roles, options)
    plan = pipeline.design(pipeline.open_study(table, roles, runtime), options)
    announce(plan.notes)
    return Design.of(plan)
