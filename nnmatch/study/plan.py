"""The steps of a study: trim, check the overlap, apply the scheme."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nnmatch.designs.base import Request, Weighting
from nnmatch.designs.fixed import own_weights
from nnmatch.designs.matching import matching
from nnmatch.designs.schemes import SCHEMES
from nnmatch.designs.trimming import trim
from nnmatch.diagnostics.balance import ArmMoments, arm_moments
from nnmatch.diagnostics.strata import with_strata
from nnmatch.diagnostics.support import Support
from nnmatch.estimation.analysis import Analysis, analyse
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.outcome import Outcome, with_outcome
from nnmatch.inputs.sample import Sample
from nnmatch.learners.folds import mean_over_equal_rows
from nnmatch.learners.outcome import OutcomeFit
from nnmatch.study.doubts import heavy_weights, imbalance, judge_overlap, unclustered
from nnmatch.study.options import MATCHING, OWN_WEIGHTS, DesignOptions
from nnmatch.study.refusals import check_combination
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.errors import NnmatchWarning
from nnmatch.support.runtime import Runtime


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that is settled before an outcome is seen."""

    sample: Sample
    options: DesignOptions
    runtime: Runtime
    weighting: Weighting
    doubts: tuple[NnmatchWarning, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        return self.sample.notes + self.weighting.notes

    @property
    def support(self) -> Support:
        return _support(self.sample, self.runtime)

    @property
    def extrapolated_share(self) -> float:
        return self.support.share(_population(self.sample, self.weighting.target))

    @property
    def unmatched(self) -> Bools:
        """The rows of the target population that a caliper left out."""
        wanted = self.sample.target(self.options.estimand) > 0
        return np.where(wanted, self.weighting.target == 0, False)

    def moments(
        self, corrected: Floats | None = None, covariates: Covariates | None = None, **terms: bool
    ) -> ArmMoments:
        """For the balance before and after weighting, and with the `corrected` weights."""
        sample = self.sample
        stages = [
            sample.survey,
            self.weighting.weights,
            *([] if corrected is None else [corrected]),
        ]
        return arm_moments(
            covariates or sample.covariates, sample.treated, stages, self.runtime, **terms
        )

    def analyse(
        self, outcome: Outcome, options: EffectOptions, fit: OutcomeFit | None = None
    ) -> Analysis:
        analysis = analyse(self.sample, self.weighting, outcome, options, self.runtime, fit)
        if not self.options.check_overlap:
            return analysis
        doubts = unclustered(self.support) if options.cluster is None else ()
        if options.outcome_model is None and self.options.scheme != "none":
            doubts += imbalance(self.sample, self.weighting)
        return replace(analysis, doubts=analysis.doubts + doubts)

    def ready_for(self, outcome: Hashable, options: EffectOptions) -> "Plan":
        """This plan, or one rebuilt without the rows whose outcome is to be dropped."""
        check_combination(self.sample.roles, self.options, options)
        whole = self.sample.untrimmed or self.sample
        sample = with_outcome(whole, outcome, options.adjust, options.missing_outcome)
        if sample is whole:
            return self
        return make_plan(trimmed(sample, self.options, self.runtime), self.options, self.runtime)

    def on_table(self, table: pd.DataFrame) -> "Plan":
        """The same plan, with other columns of the same rows to draw on."""
        whole = self.sample.untrimmed and replace(self.sample.untrimmed, table=table)
        return replace(self, sample=replace(self.sample, table=table, untrimmed=whole))


def trimmed(sample: Sample, options: DesignOptions, runtime: Runtime) -> Sample:
    if options.trim is None:
        return sample
    request = Request(sample, options.estimand, options.propensity_model, runtime)
    return replace(sample.restricted(*trim(request, options.trim)), untrimmed=sample)


def make_plan(sample: Sample, options: DesignOptions, runtime: Runtime) -> Plan:
    """The sample is trimmed already."""

    def overlap_doubts(target: Floats) -> tuple[NnmatchWarning, ...]:
        support, is_trimmed = _support(sample, runtime), options.trim is not None
        return judge_overlap(
            support, _population(sample, target), options.estimand, trimmed=is_trimmed
        )

    doubts = sample.doubts
    # A caliper and overlap weights choose their own population, so the check must wait for them.
    waits = options.caliper is not None or options.estimand == "ATO"
    if options.check_overlap and not waits:
        doubts += overlap_doubts(sample.target(options.estimand))
    weighting = _weigh(
        Request(sample, options.estimand, options.propensity_model, runtime), options
    )
    if options.check_overlap:
        doubts += overlap_doubts(weighting.target) if waits else ()
        doubts += heavy_weights(sample, weighting)
    return Plan(sample, options, runtime, weighting, doubts)


def _weigh(request: Request, options: DesignOptions) -> Weighting:
    if options.scheme == MATCHING:
        return matching(request, options.n_matches, options.chosen_metric, options.caliper)
    if options.scheme == OWN_WEIGHTS:
        return own_weights(request, options.own_weights)
    return SCHEMES[options.scheme].weigh(request)


def _support(sample: Sample, runtime: Runtime) -> Support:
    def assess() -> Support:
        covariates = with_strata(sample.covariates, sample.strata, sample.roles.exact)
        return Support.assess(covariates, sample.treated, runtime)

    return sample.shared("support", assess)


def _population(sample: Sample, target: Floats) -> Floats:
    """The check examines only some of any equal rows, so they pool their survey weights."""
    if sample.given_survey is None:
        return target
    cells = np.vstack([sample.covariates.values.T, sample.treated, sample.strata])
    return mean_over_equal_rows(target, cells.T)
