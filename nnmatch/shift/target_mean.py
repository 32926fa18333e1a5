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
    """Estimate an outcome's mean in a population where it was not measured.

    Each target row is matched to source rows like it, and a model of the outcome corrects for the
    differences that remain. The outcome must depend on the covariates in the same way in both.

    Parameters
    ----------
    source, target : tables
        Both hold the covariates, and the source holds the outcome.
    outcome : column name
        A number or a 0/1 column, without gaps.
    covariates : list of column names
        Those that predict the outcome and may differ between the two populations.
    sample_weight, target_weight : column name or array
        The survey weights of the source and of the target.
    cluster : column name or list of them
        Rows that depend on each other. A target without these columns has independent rows.
    categorical, n_matches, metric, check_overlap, n_jobs, random_state, progress
        As in `match`.
    outcome_model
        As in `Design.estimate_effect`.

    Returns
    -------
    TargetMean
        With `estimate`, `std_error`, `conf_int()` and the source's `weights`.

    Raises
    ------
    OverlapError
        If much of the target has no comparable source rows.
    ValueError
        If a column is absent, or the outcome has gaps.

    References
    ----------
    Lin, Z., Ding, P. and Han, F. (2023). Estimation based on nearest neighbor matching: from
    density ratio to average treatment effect. Econometrica 91, 2187-2217.

    Examples
    --------
    >>> import nnmatch
    >>> import numpy as np
    >>> import pandas as pd
    >>> source = pd.DataFrame({"x": np.arange(100) % 10}).assign(y=lambda t: t["x"] ** 2)
    >>> target = pd.DataFrame({"x": [2, 4, 6, 8] * 5, "w": [0, 0, 1, 1] * 5})
    >>> mean = nnmatch.target_mean(source, target, outcome="y", covariates=["x"], target_weight="w")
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
