"""The mean of an outcome in a population where it was not measured."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.covariates import read_pair
from nnmatch.inputs.fields import Field
from nnmatch.inputs.outcome import check_outcome_role
from nnmatch.inputs.redundancy import refuse_copies
from nnmatch.inputs.study import Roles
from nnmatch.inputs.tables import as_frame, require_columns
from nnmatch.shift.pairing import SAMPLES, Pair, TargetMean, design_options, read_clusters
from nnmatch.shift.survey import pair_weights
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import flag
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief


@serial_blas()
def target_mean(
    source: Any,
    target: Any,
    *,
    outcome: Hashable,
    covariates: Any,
    categorical: Any = None,
    sample_weight: Any = None,
    target_weight: Any = None,
    cluster: Any = None,
    n_matches: int | str = "auto",
    metric: str = "auto",
    outcome_model: Any = "auto",
    check_overlap: bool = True,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: bool = True,
) -> TargetMean:
    """The bias-corrected mean of the source's outcome over the target's covariates.

    Parameters
    ----------
    source, target : tables
        Both hold the covariates, and the source holds the outcome.
    sample_weight, target_weight : column name or array, optional
        The survey weights of the source and of the target.
    cluster : column name or list of them, optional
        Rows that depend on each other. A target without these columns has independent rows.
    outcome, covariates, categorical, n_matches, metric, outcome_model, check_overlap
        As for `estimate_effect`; and so are `n_jobs`, `random_state` and `progress`.

    Returns
    -------
    TargetMean
        With `estimate`, `std_error`, `conf_int()` and the source's `weights`.

    Raises
    ------
    OverlapError
        If much of the target has no comparable source rows.

    Examples
    --------
    >>> import pandas as pd
    >>> source = pd.DataFrame({"x": np.arange(100) % 10}).assign(y=lambda t: t["x"] ** 2)
    >>> target = pd.DataFrame({"x": [2, 4, 6, 8] * 5, "w": [0, 0, 1, 1] * 5})
    >>> mean = target_mean(source, target, outcome="y", covariates=["x"], target_weight="w")
    >>> round(mean.estimate, 1)
    50.0
    """
    roles = Roles(treatment=SAMPLES, covariates=covariates, categorical=categorical)
    runtime = Runtime.of(n_jobs, random_state, progress)
    design, options = design_options(n_matches, metric), EffectOptions(outcome_model=outcome_model)
    source, target = as_frame(source, "source"), as_frame(target, "target")
    names = list(roles.covariates)
    require_columns(source.columns, "outcome", [outcome])
    check_outcome_role(outcome, roles, ())
    for name, table in zip(SAMPLES, (source, target), strict=True):
        require_columns(table.columns, f"covariates (in the {name})", names)
    both = read_pair(source[names], target[names], SAMPLES, runtime, roles.categorical)
    values = measurements(Field(source[outcome]), "outcome")
    if gaps := int(np.sum(~np.isfinite(values))):
        raise ValueError(
            f"The outcome {brief(outcome)} is missing or infinite in {gaps:,} source rows; "
            "leave those out."
        )
    in_target = np.arange(both.n_rows) >= len(source)
    refuse_copies(both, in_target.astype(np.float64), "split into source and target")
    refuse_copies(both[~in_target], values, f"outcome {brief(outcome)}")
    pair = Pair.of(
        source,
        both,
        roles,
        design,
        options,
        survey=pair_weights(source, target, sample_weight, target_weight),
        clusters=read_clusters(source, target, cluster),
        check_overlap=flag("check_overlap", check_overlap),
    )
    return pair.mean(outcome, values)
