"""A source and a target as one study, and the mean over the target of what the source measured."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch import pipeline
from nnmatch.designs.options import DesignOptions
from nnmatch.display.summary import estimate_lines, render
from nnmatch.display.table import Text
from nnmatch.estimation.analysis import Analysis, fit_model
from nnmatch.estimation.estimates import Estimate
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.small_samples import WeightSums, few_weights
from nnmatch.inputs.arms import Arms, Estimand
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.fields import Field
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.redundancy import redundancy
from nnmatch.inputs.rows import Rows
from nnmatch.inputs.sample import Groups, Sample
from nnmatch.inputs.study import Roles, Study
from nnmatch.inputs.tables import column_names, require_columns
from nnmatch.neighbors.count import refuse_too_many
from nnmatch.refusals import check_combination
from nnmatch.results.facts import estimate_facts
from nnmatch.results.family import Inference
from nnmatch.shift.coverage import Coverage
from nnmatch.shift.margins import combinations
from nnmatch.shift.tails import FEWEST_ROWS, Tails
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.notes import Note, announce, remarks, warnings_in
from nnmatch.support.spelling import option, some

SAMPLES = ("source", "target")
_IN_THE_TARGET = Estimand("target mean", population=1, arms=(0,))


@dataclass(frozen=True, eq=False, repr=False)
class TargetMean(Inference):
    """A mean over the target, with `estimate`, `std_error` and `conf_int()`.

    Attributes
    ----------
    n_matches : int
        The number of source rows that each target row was matched to.
    outcome_model : str
        The model that was fitted, in words.
    """

    _mean: Estimate
    n_matches: int
    outcome_model: str
    _outcome: Hashable
    _weights: pd.Series
    _notes: tuple[str, ...]
    _warnings: tuple[str, ...]

    @property
    def _estimate(self) -> Estimate:
        return self._mean

    @property
    def weights(self) -> pd.Series:
        """The matching weights on the source's index, with mean 1."""
        return self._weights.copy()

    def to_dict(self) -> dict[str, Any]:
        """What `summary` says, as plain values."""
        return {
            "outcome": str(self._outcome),
            **estimate_facts(self._estimate),
            "n_matches": int(self.n_matches),
            "outcome_model": self.outcome_model,
            "notes": list(self._notes),
            "warnings": list(self._warnings),
        }

    def to_frame(self) -> pd.DataFrame:
        """One row, with the estimate, its standard error and its 95% limits."""
        frame = pd.DataFrame([self._estimate.row()], pd.Index([self._outcome], name="outcome"))
        return frame.drop(columns="p_value")

    def summary(self) -> Text:
        """The estimate and how it was made, in the words that printing shows."""
        lines = estimate_lines(estimate_facts(self._estimate))
        lines |= {
            "Method": f"nearest-neighbour matching, M = {self.n_matches}",
            "Outcome model": self.outcome_model,
        }
        return render(self._title, lines, notes=self._notes, warnings=self._warnings)

    @property
    def _title(self) -> str:
        return f"Mean of {self._outcome} in the target"


@dataclass(frozen=True, eq=False)
class Pair:
    """The source's rows that have weight, then the target's, matched."""

    plan: pipeline.Plan
    options: EffectOptions
    source: pd.DataFrame
    rows: Ints  # those in use, among all the source's and then all the target's
    clusters: Groups | None
    coverage: Coverage | None

    @classmethod
    def of(
        cls,
        source: pd.DataFrame,
        both: Covariates,
        roles: Roles,
        design: DesignOptions,
        options: EffectOptions,
        *,
        survey: Floats | None,
        clusters: Groups | None,
        check_overlap: bool,
    ) -> Pair:
        """`both`, `survey` and `clusters` cover the rows of both tables."""
        check_combination(roles, design, options)
        weights = np.ones(both.n_rows) if survey is None else survey
        rows, history = np.flatnonzero(weights), []
        if n_weightless := both.n_rows - len(rows):
            history.append(Note("weightless", f"Left out {n_weightless:,} rows of weight 0."))
            both, weights = both[rows], weights[rows]
        if clusters is not None:
            found, codes = np.unique(clusters.codes[rows], return_inverse=True)
            clusters = Groups(codes, len(found), clusters.columns)
        arms = Arms((rows >= len(source)).astype(np.int64), SAMPLES, names=SAMPLES, noun="rows")
        if isinstance(design.n_matches, int):
            refuse_too_many(design.n_matches, int(arms.sizes[0]), "source rows")
        coverage = None
        if check_overlap:
            coverage = Coverage.assess(both, int(arms.sizes[0]), weights)
            coverage.enforce()
            if clusters is None and (clusters := coverage.units) is not None:
                text = (
                    f"Rows that agree on {some(clusters.columns)} seem to repeat a unit, and are "
                    f"one cluster; {option('cluster')} can name others."
                )
                history.append(Note("repeated units", text))

        weights = weights / (arms.sums(weights) / arms.sizes)[arms.codes]
        one_stratum = Groups(np.zeros_like(arms.codes))
        sample = Sample(arms, both, one_stratum, weights, survey is not None)
        study = Study(Rows(source, both.runtime), roles, sample, tuple(history), redundancy(both))
        plan = pipeline.design(study, design, estimand=_IN_THE_TARGET)
        return cls(plan, options, source, rows, clusters, coverage)

    def mean(self, name: Hashable, values: Floats) -> TargetMean:
        """`values` has one number for each row of the source."""
        sample, weighting, arms = self.plan.sample, self.plan.weighting, self.plan.sample.arms
        measured = values[self.rows[: arms.sizes[0]]]
        # The target's own outcomes play no part.
        padded = np.append(measured, np.full(arms.sizes[1], measured.min()))
        outcome = Outcome.of(name, padded, sample.covariates, clusters=self.clusters)
        analysis = self._analyse(outcome)
        notes = self.plan.notes + analysis.notes
        if self.coverage is not None:
            notes += few_weights(arms, WeightSums.of(arms.members, weighting.weights))
        announce(notes)
        uncovered = [self.coverage.doubt] if self.coverage and self.coverage.doubt else []

        weights, n_used = np.zeros(len(self.source)), arms.sizes[0]
        weights[self.rows[:n_used]] = weighting.weights[:n_used]
        assert weighting.matches is not None
        return TargetMean(
            analysis.mean(0),
            weighting.matches.n_matches,
            analysis.model,
            outcome.name,
            pd.Series(weights / weights.mean(), self.source.index.copy(), name="weight"),
            tuple(remarks(notes)),
            (*uncovered, *warnings_in(notes)),
        )

    def _analyse(self, outcome: Outcome) -> Analysis:
        sample, weighting = self.plan.sample, self.plan.weighting
        has_tails = not outcome.is_two_valued and sample.arms.sizes[0] >= FEWEST_ROWS
        if self.options.outcome_model != "auto" or not has_tails:
            return pipeline.estimate(self.plan, outcome, self.options)
        fit = fit_model(sample, _IN_THE_TARGET, outcome, self.options)
        in_source = sample.arms.members[0]
        assert fit.held_out is not None
        if fit.held_out[in_source].std() < 1e-6 * outcome.values[in_source].std():
            return pipeline.estimate(self.plan, outcome, self.options, fit)
        total = weighting.target.sum()
        tails = Tails.of(
            fit,
            outcome.predictors.standardized,
            outcome.values,
            sample.survey,
            weighting.weights * in_source / total,
            weighting.target / total,
            sample.runtime,
        )
        analysis = pipeline.estimate(self.plan, outcome, self.options, tails.fit)
        assert analysis.implied is not None
        skewed = tails.allow_for_skew(analysis.covariance, analysis.influence[0], analysis.implied)
        return replace(analysis, covariance=tails.allow_for_extrapolation(skewed))


def design_options(n_matches: int | str, metric: str) -> DesignOptions:
    """Coverage is checked apart from the design, and on the target's side alone."""
    return DesignOptions(n_matches=n_matches, metric=metric, check_overlap=False)


def read_clusters(source: pd.DataFrame, target: pd.DataFrame, cluster: Any) -> Groups | None:
    """A label means one cluster in both tables. A target without the columns has no clusters."""
    names = list(column_names("cluster", cluster))
    if not names:
        return None
    require_columns(source.columns, "cluster", names)
    tables = [source, target] if set(names) <= set(target.columns) else [source]
    labels = pd.concat([table[names].astype(object) for table in tables], ignore_index=True)
    codes = [Field(labels[name]).levels[0] for name in names]
    if gaps := np.count_nonzero(np.min(codes, axis=0) < 0):
        raise ValueError(f"{option('cluster')} is missing in {gaps:,} rows; give them a label.")
    cells, _ = combinations(codes)
    alone = cells.max() + 1 + np.arange(len(source) + len(target) - len(cells))
    cells = np.append(cells, alone)
    return Groups(cells, int(cells.max()) + 1, tuple(names))
