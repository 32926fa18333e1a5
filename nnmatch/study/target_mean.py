"""The mean of an outcome in a population where it was not measured."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display.summary import estimate_lines, render
from nnmatch.display.table import Text
from nnmatch.estimation.analysis import analyse
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.scale import Estimate
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.covariates import read_pair
from nnmatch.inputs.fields import Field
from nnmatch.inputs.outcome import Outcome, check_outcome_role
from nnmatch.inputs.redundancy import redundancy, refuse_copies
from nnmatch.inputs.sample import Sample
from nnmatch.inputs.tables import as_frame, require_columns
from nnmatch.learners.outcome import fit_outcome
from nnmatch.neighbors.count import refuse_too_many
from nnmatch.shift.coverage import Coverage
from nnmatch.study.doubts import heavy_weights
from nnmatch.study.facts import estimate_facts
from nnmatch.study.inference import Inference
from nnmatch.study.keywords import sort_options
from nnmatch.study.options import DesignOptions
from nnmatch.study.plan import make_plan
from nnmatch.study.refusals import check_combination
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import flag
from nnmatch.support.errors import warn
from nnmatch.support.spelling import brief

_IN_TARGET = "(in target)"


@dataclass(frozen=True, eq=False, repr=False)
class TargetMean(Inference):
    _mean: Estimate
    n_matches: int
    outcome_model: str
    _outcome: Hashable
    _weights: pd.Series
    _warnings: tuple[str, ...]

    @property
    def _estimate(self) -> Estimate:
        return self._mean

    @property
    def weights(self) -> pd.Series:
        """The matching density ratio on the source's index."""
        return self._weights.copy()

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([self._estimate.row()], pd.Index([self._outcome], name="outcome")).drop(
            columns="p_value"
        )

    def summary(self) -> Text:
        lines = estimate_lines(estimate_facts(self._estimate))
        lines |= {
            "Method": f"nearest-neighbour matching, M = {self.n_matches}",
            "Outcome model": self.outcome_model,
        }
        return render(
            f"Mean of {self._outcome} in the target",
            lines,
            {"notes": [], "warnings": self._warnings},
        )


@serial_blas()
def target_mean(
    source: Any,
    target: Any,
    *,
    outcome: Hashable,
    covariates: Any,
    categorical: Any = None,
    n_matches: int | str = "auto",
    metric: str = "auto",
    outcome_model: Any = "auto",
    check_overlap: bool = True,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: bool = True,
) -> TargetMean:
    """The bias-corrected mean of the source's outcome over the target's covariates.

    It is the control mean of an ATT in which the target rows are the treated. The options are
    those of `estimate_effect`.
    """
    roles, runtime, _, _ = sort_options(
        {"treatment": _IN_TARGET, "covariates": covariates, "categorical": categorical}
        | {"n_jobs": n_jobs, "random_state": random_state, "progress": progress}
    )
    design = DesignOptions(estimand="ATT", n_matches=n_matches, metric=metric, check_overlap=False)
    options = EffectOptions(outcome_model=outcome_model)
    check_combination(roles, design, options)
    source = as_frame(source, "source")
    target = as_frame(target, "target")
    names = list(roles.covariates)
    if isinstance(design.n_matches, int):
        refuse_too_many(design.n_matches, len(source), "source rows")
    require_columns(source.columns, "outcome", [outcome])
    check_outcome_role(outcome, roles, ())
    for name, table in (("source", source), ("target", target)):
        require_columns(table.columns, f"covariates (in the {name})", names)
    both = read_pair(source[names], target[names], ("source", "target"), runtime, roles.categorical)
    values = measurements(Field(source[outcome]), "outcome")
    if gaps := int(np.sum(~np.isfinite(values))):
        raise ValueError(
            f"The outcome {brief(outcome)} is missing or infinite in {gaps:,} source rows; "
            "leave those out."
        )

    rows = np.arange(len(both.values))
    in_target, strata = rows >= len(source), np.zeros(len(rows), np.int64)
    refuse_copies(both, in_target.astype(np.float64), "split into source and target")
    sample = Sample(
        source, roles, rows, in_target, both, strata, np.ones(len(rows)), (), redundancy(both)
    )
    refuse_copies(sample.covariates[~sample.treated], values, f"outcome {brief(outcome)}")
    uncovered = None
    if flag("check_overlap", check_overlap):
        coverage = Coverage.assess(both, len(source))
        coverage.enforce()
        uncovered = coverage.doubt
    plan = make_plan(sample, design, runtime)
    # The target's outcomes are set to 0; only the source's side of the analysis is reported.
    padded = Outcome(
        outcome,
        np.append(values, np.zeros(len(target))),
        np.ones(len(sample), bool),
        sample.covariates,
        None,
    )
    fit = None
    if options.outcome_model != "matched-linear":
        fit = fit_outcome(
            options.outcome_model,
            sample,
            replace(padded, observed=~sample.treated),
            runtime,
            needed=(0,),
        )
    analysis = analyse(sample, plan.weighting, padded, options, runtime, fit, reported_arms=(0,))
    doubts = sample.doubts + analysis.doubts
    if check_overlap:
        doubts += heavy_weights(sample, plan.weighting)
    warn(*doubts)
    assert plan.weighting.matches is not None
    ratio = plan.weighting.weights[: len(source)] * len(source) / len(target)
    return TargetMean(
        analysis.arms[0],
        plan.weighting.matches.n_matches,
        analysis.fit.description,
        outcome,
        pd.Series(ratio, source.index.copy(), name="weight"),
        tuple(str(doubt) for doubt in (uncovered, *doubts) if doubt),
    )
