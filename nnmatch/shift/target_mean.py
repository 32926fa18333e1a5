"""The mean of an outcome in a population where it was not measured."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch import pipeline
from nnmatch.designs.options import DesignOptions
from nnmatch.display.summary import estimate_lines, render
from nnmatch.display.table import Text
from nnmatch.estimation.estimates import Estimate
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.small_samples import WeightSums, few_weights
from nnmatch.inputs.arms import Arms, Estimand
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.covariates import read_pair
from nnmatch.inputs.fields import Field
from nnmatch.inputs.outcome import Outcome, check_outcome_role
from nnmatch.inputs.redundancy import redundancy, refuse_copies
from nnmatch.inputs.rows import Rows
from nnmatch.inputs.sample import Groups, Sample
from nnmatch.inputs.study import Roles, Study
from nnmatch.inputs.tables import as_frame, require_columns
from nnmatch.neighbors.count import refuse_too_many
from nnmatch.refusals import check_combination
from nnmatch.results.facts import estimate_facts
from nnmatch.results.family import Inference
from nnmatch.shift.coverage import Coverage
from nnmatch.support.blas import serial_blas
from nnmatch.support.blocks import Range
from nnmatch.support.choices import flag
from nnmatch.support.notes import announce, warnings_in
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief

# The source's outcome is wanted, over the target's rows.
_SAMPLES = ("source", "target")
_IN_THE_TARGET = Estimand("target mean", population=1, arms=(0,))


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
        return render(f"Mean of {self._outcome} in the target", lines, warnings=self._warnings)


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

    The options are those of `estimate_effect`.
    """
    roles = Roles(treatment=_SAMPLES, covariates=covariates, categorical=categorical)
    runtime = Runtime.of(n_jobs, random_state, progress)
    design = DesignOptions(n_matches=n_matches, metric=metric, check_overlap=False)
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

    in_target = np.arange(both.n_rows) >= len(source)
    refuse_copies(both, in_target.astype(np.float64), "split into source and target")
    refuse_copies(both[~in_target], values, f"outcome {brief(outcome)}")
    warnings = []
    if flag("check_overlap", check_overlap):
        coverage = Coverage.assess(both, len(source))
        coverage.enforce()
        warnings = [coverage.doubt] if coverage.doubt else []

    arms = Arms(in_target.astype(np.int64), _SAMPLES, names=_SAMPLES, noun="rows")
    sample = Sample(arms, both, Groups(np.zeros_like(arms.codes)), np.ones(both.n_rows))
    study = Study(Rows(source, runtime), roles, sample, (), redundancy(both))
    plan = pipeline.design(study, design, estimand=_IN_THE_TARGET)
    # The target's own outcomes play no part.
    measured = Outcome.of(outcome, np.append(values, np.zeros(len(target))), both)
    measured = replace(measured, range=Range.of(values))
    analysis = pipeline.estimate(plan, measured, options)
    notes = plan.notes + analysis.notes
    if check_overlap:
        notes += few_weights(arms, WeightSums.of(arms.members, plan.weighting.weights))
    announce(notes)

    assert plan.weighting.matches is not None
    ratio = plan.weighting.weights[: len(source)] * len(source) / len(target)
    return TargetMean(
        analysis.mean(0),
        plan.weighting.matches.n_matches,
        analysis.model,
        outcome,
        pd.Series(ratio, source.index.copy(), name="weight"),
        (*warnings, *warnings_in(notes)),
    )
