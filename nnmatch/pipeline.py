"""The sequence of a study, which every call follows, in memory and on a cluster.

`open_study` reads the table, `select` trims it, `design` weights it without seeing an outcome, and
`estimate` analyses one outcome. `run` takes those steps in turn.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import pandas as pd

from nnmatch.designs.base import Request, Search, Weighting
from nnmatch.designs.cap import capped
from nnmatch.designs.fixed import implied_estimand
from nnmatch.designs.matches import Matches
from nnmatch.designs.options import OWN_WEIGHTS, DesignOptions
from nnmatch.designs.pools import with_partners
from nnmatch.designs.propensity import propensity_of
from nnmatch.designs.registry import scheme_of, without_unused_propensity
from nnmatch.designs.trimming import trim
from nnmatch.diagnostics.balance import ArmMoments, arm_moments
from nnmatch.diagnostics.overlap import OverlapCheck, one_arm_levels
from nnmatch.estimation.analysis import Analysis, analyse, fit_model, modelled_arms
from nnmatch.estimation.bias import uncorrected_bias
from nnmatch.estimation.filled import filled_confounders
from nnmatch.estimation.options import DEFAULT_MODEL, EffectOptions
from nnmatch.estimation.rates import rates
from nnmatch.estimation.scales import check_scale
from nnmatch.estimation.small_samples import WeightSums, few_weights
from nnmatch.estimation.survey_bias import survey_bias
from nnmatch.estimation.survival.conditional import fit_conditional
from nnmatch.estimation.survival.curves import Curves, check_model
from nnmatch.estimation.survival.endpoints import Endpoint
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.follow_up import FollowUpRoles, read_follow_up, with_follow_up
from nnmatch.inputs.outcome import Outcome, read_outcome, with_outcome
from nnmatch.inputs.rows import Rows
from nnmatch.inputs.sample import Sample
from nnmatch.inputs.study import Roles, Study, read_study
from nnmatch.inputs.tables import is_distributed, snapshot
from nnmatch.learners.index.propensity import Propensity
from nnmatch.learners.outcome_fit import OutcomeFit
from nnmatch.refusals import (
    check_combination,
    refusals,
    refuse_on_cluster,
    refuse_outcome_in_design,
    refuse_small_sample,
    refuse_wide_design,
    refuse_wide_model,
)
from nnmatch.support.blocks import add_up
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note, Notes
from nnmatch.support.runtime import Runtime, shows_progress
from nnmatch.support.spelling import setting


class Cache:
    """What several designs or analyses of one sample share. Pickles leave it behind."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def get[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]  # type: ignore[no-any-return]

    def copy(self) -> Cache:
        other = Cache()
        other._known.update(self._known)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that is settled before an outcome is seen."""

    whole: Study  # before `select`
    study: Study
    options: DesignOptions
    population: Estimand
    weighting: Weighting
    notes: Notes
    cache: Cache

    @classmethod
    def of(cls, plan: Plan) -> Self:
        if isinstance(plan, cls):
            return plan
        return cls(*(getattr(plan, field.name) for field in fields(Plan)))

    @property
    def sample(self) -> Sample:
        return self.study.sample

    @property
    def overlap_check(self) -> OverlapCheck:
        return _overlap_check(self.sample, self.cache)

    @cached_property
    def extrapolated_share(self) -> float:
        return max(self.overlap_check.shares(self.weighting.target).values())

    @cached_property
    def moments(self) -> ArmMoments:
        """For the balance before and after weighting."""
        stages = [self.sample.survey, self.weighting.weights]
        return arm_moments(self.sample.covariates, self.sample.arms, stages)

    def on_table(self, table: pd.DataFrame) -> Self:
        """The same plan, with other columns of the same rows to draw on."""
        whole = replace(self.whole, rows=self.whole.rows.of_table(table))
        if self.study is self.whole:
            return replace(self, whole=whole, study=whole)
        return replace(
            self, whole=whole, study=replace(self.study, rows=self.study.rows.of_table(table))
        )


def open_study(
    data: Any,
    roles: Roles,
    runtime: Runtime,
    options: DesignOptions | None = None,
    effect: EffectOptions | None = None,
    outcomes: Sequence[Hashable] = (),
) -> Study:
    """Read a table, after refusing options that do not suit it. A Dask table needs every option."""
    if options is None or effect is None:
        return read_study(Rows(snapshot(data), runtime), roles)
    effect = for_scheme(effect, options)
    if not is_distributed(data):
        check_combination(roles, options, effect)
        return read_study(Rows(snapshot(data), runtime), roles)
    refuse_on_cluster(options, effect)
    from nnmatch.distributed.rows import ClusterRows, refuse_unsupported  # Dask is optional

    refuse_unsupported(roles, options, effect)
    columns = [*roles.columns, *outcomes, *effect.cluster]
    return read_study(ClusterRows.of(data, columns, runtime), roles)


@shows_progress("estimating the effect")
def run(
    whole: Study,
    options: DesignOptions,
    outcomes: Sequence[Hashable],
    effect: EffectOptions,
    *,
    ready: Plan | None = None,
    shared: Cache | None = None,
) -> list[tuple[Plan, Analysis]]:
    """Design and analyse. Outcomes that use the same rows share one design.

    `ready` is a plan that `whole` and `options` already gave. `shared` keeps the outcomes and their
    models for further runs with the same `effect` options.
    """
    if isinstance(endpoint := outcomes[0], Endpoint):
        followed, curves = follow(whole, options, endpoint.roles, effect, ready, shared)
        return [(followed, endpoint.analyse(curves))]
    effect = _with_covariates(for_scheme(effect, options), whole.roles)
    check_combination(whole.roles, options, effect, len(whole.sample.arms))
    refuse_outcome_in_design(options, outcomes)
    if len(outcomes) > 1 and not isinstance(effect.event, Mapping):
        effect = replace(effect, event=dict.fromkeys(outcomes, effect.event))
    cache = shared or (ready.cache if ready else Cache())
    found: dict[Hashable, tuple[Plan, Analysis]] = {}
    for usable, names in _by_usable_rows(whole, outcomes, effect):
        plan = ready if usable is whole else None
        study = plan.study if plan else select(usable, options, cache)
        # The outcomes are read before the search, so that a mistake in one costs no time.
        read = [checked_outcome(study, name, effect, shared or Cache()) for name in names]
        own = _with_treated_groups(effect, study, options, read, cache)
        if own is not effect:
            read = [checked_outcome(study, name, own, shared or Cache()) for name in names]
        estimand = plan.population if plan else _estimand(usable, options)
        model_of = partial(_model, study.sample, estimand, own, shared)

        search: Search = Matches.by_metric
        if study.sample.is_on_cluster and scheme_of(options).reuses_rows:
            from nnmatch.distributed.matches import search_carrying

            model_of = partial(_model, study.sample, estimand, own, Cache())
            search = search_carrying(study.sample, estimand, own, read, model_of)
        plan = plan or design(usable, options, cache, selected=study, search=search)
        for outcome in read:
            analysis = estimate(plan, outcome, own, model_of(outcome))
            if len(outcomes) > 1:  # many outcomes' models would not fit in memory together
                analysis = replace(analysis, fit=None)
            found[outcome.name] = plan, analysis
    return [found[name] for name in outcomes]


@shows_progress("estimating the curves")
def follow(
    whole: Study,
    options: DesignOptions,
    roles: FollowUpRoles,
    effect: EffectOptions,
    ready: Plan | None = None,
    shared: Cache | None = None,
) -> tuple[Plan, Curves]:
    """As `run`, for an outcome of which whole curves are wanted."""
    effect = for_scheme(effect, options)
    check_model(effect)
    refuse_outcome_in_design(options, [roles.time, roles.event])
    check_combination(whole.roles, options, effect, len(whole.sample.arms))
    cache = shared or (ready.cache if ready else Cache())
    usable = with_follow_up(whole, roles, effect)
    plan = ready if usable is whole else None
    study = plan.study if plan else select(usable, options, cache)
    follow_up = read_follow_up(study, roles, effect)
    own = _with_treated_groups(effect, study, options, [follow_up.outcome], cache)
    if own is not effect:
        effect, follow_up = own, read_follow_up(study, roles, own)
    plan = plan or design(usable, options, cache, selected=study)
    models, model = None, effect.outcome_model
    if model is not None or (roles.censoring == "auto" and follow_up.has_censoring):
        models = fit_conditional(study.sample, follow_up, plan.weighting.weights, model)
    curves = Curves(plan.sample, plan.population, plan.weighting, follow_up, effect, models)
    notes = follow_up.outcome.notes + _on_treated_groups(plan, follow_up.outcome)
    if model is None and options.scheme != "none":
        notes += uncorrected_bias(plan.sample, plan.weighting, curves.halfway())
    return plan, curves.with_notes(notes)


@shows_progress("selecting rows")
def select(whole: Study, options: DesignOptions, cache: Cache) -> Study:
    """The rows that are left after trimming, in the exact strata that have partners."""
    refuse_wide_design(whole.sample.covariates, options)
    study, estimand = whole, _estimand(whole, options)
    for role, names in options.columns.items():
        study = study.with_complete(role, names)
    if options.trim is not None:
        model = _propensity(study, options, cache)
        study = study.restricted(*trim(study.sample, estimand, model, options.trim))
    if options.unmatched == "drop" and (partnered := with_partners(study.sample, estimand)):
        study = study.restricted(*partnered)
    return study


@shows_progress("building the design")
def design(
    whole: Study,
    options: DesignOptions,
    cache: Cache | None = None,
    *,
    selected: Study | None = None,
    estimand: Estimand | None = None,
    search: Search = Matches.by_metric,
) -> Plan:
    """Check the overlap, and apply the scheme. `selected` is what `select` gave, if it has run."""
    check_combination(whole.roles, options, n_arms=len(whole.sample.arms))
    cache, estimand = cache or Cache(), estimand or _estimand(whole, options)
    study = selected or select(whole, options, cache)
    sample, notes = study.sample, study.notes

    def overlap_notes(target: Any) -> Notes:
        check, is_trimmed = _overlap_check(sample, cache), options.trim is not None
        poor = check.judge(target, estimand, is_trimmed=is_trimmed)
        return poor if estimand.is_overlap else poor + one_arm_levels(sample, estimand, target)

    # Some designs choose their own population, so the check must wait for them.
    waits = options.caliper is not None or estimand.is_overlap or scheme_of(options).drops_units
    if options.check_overlap and not waits:
        notes += overlap_notes(sample.target(estimand))
    propensity = partial(_propensity, study, options, cache)
    request = Request(sample, estimand, options, study.rows.positions, propensity, search, study)
    weighting = scheme_of(options).weigh(request)
    if options.cap is not None:
        weighting = capped(weighting, sample, options.cap)
    notes += weighting.notes
    if weighting.propensity is not None:
        notes += weighting.propensity.notes
    if options.check_overlap:
        if waits:
            notes += overlap_notes(weighting.target)
        sums = add_up(WeightSums.of, sample.arms.members, weighting.weights)
        notes += few_weights(sample.arms, sums)
    return Plan(whole, study, options, estimand, weighting, notes, cache)


@shows_progress("fitting the outcome")
def estimate(
    plan: Plan, outcome: Outcome, effect: EffectOptions, fit: OutcomeFit | None = None
) -> Analysis:
    """`fit` is the outcome's model, if it has been fitted already."""
    of_outcome = partial(analyse, plan.sample, plan.population, plan.weighting, options=effect)
    analysis = of_outcome(outcome, fit=fit)
    if outcome.person_time is not None:
        analysis = rates(analysis, of_outcome, plan.weighting.weights)
    notes = analysis.notes
    if plan.study.roles.missing == "indicator":
        notes += filled_confounders(analysis, plan.sample.survey)
    notes += _on_treated_groups(plan, outcome)
    if effect.outcome_model is None and plan.options.scheme != "none":
        notes += uncorrected_bias(plan.sample, plan.weighting, analysis)
    notes += survey_bias(plan.sample, plan.weighting, analysis)
    return replace(analysis, notes=notes)


def for_scheme(effect: EffectOptions, options: DesignOptions) -> EffectOptions:
    """With the scheme's own outcome model, unless another was named."""
    if effect.outcome_model != DEFAULT_MODEL:
        return effect
    return replace(effect, outcome_model=scheme_of(options).outcome_model)


def _with_covariates(effect: EffectOptions, roles: Roles) -> EffectOptions:
    """New columns join the automatic model's covariates, whose bias the design leaves to it."""
    is_new = effect.adjust and set(effect.adjust).isdisjoint(roles.covariates)
    if effect.outcome_model != "auto" or not is_new:
        return effect
    return replace(effect, adjust=roles.covariates + effect.adjust)


def _with_treated_groups(
    effect: EffectOptions,
    study: Study,
    options: DesignOptions,
    outcomes: Sequence[Outcome],
    cache: Cache,
) -> EffectOptions:
    """With groups that were treated as a whole as the clusters, unless there are clusters."""
    if not options.check_overlap or any(outcome.clusters is not None for outcome in outcomes):
        return effect
    names = _overlap_check(study.sample, cache).treated_groups(study.roles.imputed)
    given = set(study.roles.columns) - set(study.roles.imputed)
    if not names or not given.issuperset(names) or study.gaps("cluster", names):
        return effect
    clustered = replace(effect, cluster=names)
    if any(each.applies for each in refusals(study.roles, options, clustered, n_arms=2)):
        return effect
    return clustered


def _on_treated_groups(plan: Plan, outcome: Outcome) -> Notes:
    if not plan.options.check_overlap:
        return ()
    return plan.overlap_check.on_treated_groups(plan.study.roles.imputed, outcome.clusters)


def without_trimming(plan: Plan) -> DesignOptions:
    """The options for another design on a plan's rows, which must not be trimmed twice."""
    return without_unused_propensity(
        replace(plan.options, trim=None, estimand=plan.population.name)
    )


def shared_with(plan: Plan, analysis: Analysis) -> Cache:
    """For further runs on the same rows, which need not read the outcome or fit its model again."""
    shared, sample, outcome = plan.cache.copy(), plan.sample, analysis.outcome
    if outcome.person_time is not None:  # a rate's analysis holds values that depend on its weights
        return shared
    shared.get(_outcome_key(sample, outcome.name, analysis.options), lambda: outcome)
    if analysis.fit is not None:
        shared.get(_model_key(plan.population, outcome, analysis.options), lambda: analysis.fit)
    return shared


def _estimand(study: Study, options: DesignOptions) -> Estimand:
    name = options.estimand or scheme_of(options).estimands[0]
    if options.estimand is None and options.scheme == OWN_WEIGHTS:
        name = implied_estimand(study.sample, options.own_weights[study.rows.positions])
    return Estimand.of(name, study.sample.arms)


def _by_usable_rows(
    whole: Study, outcomes: Sequence[Hashable], effect: EffectOptions
) -> list[tuple[Study, list[Hashable]]]:
    """Each set of rows that is left after dropping gaps, with the outcomes that use it."""
    groups: list[tuple[Study, list[Hashable]]] = []
    for name in outcomes:
        study = with_outcome(whole, name, effect)
        alike = [names for other, names in groups if study.rows.are(other.rows)]
        if alike:
            alike[0].append(name)
        else:
            groups.append((study, [name]))
    if len(groups) > 1:
        whole.rows.require_memory("Dropping different rows for each outcome")
    return groups


def checked_outcome(study: Study, name: Hashable, effect: EffectOptions, shared: Cache) -> Outcome:
    sample = study.sample
    outcome = shared.get(
        _outcome_key(sample, name, effect), lambda: read_outcome(study, name, effect)
    )
    check_scale(effect.scale, outcome, effect)
    refuse_wide_model(outcome, effect)
    if effect.variance == "abadie-imbens" and outcome.clusters is not None:
        text = (
            f"The rows are copies of {outcome.clusters.count:,} units, which "
            f"{setting('variance', 'abadie-imbens')} counts as independent; use "
            f"{setting('variance', 'auto')}."
        )
        notes = tuple(note for note in outcome.notes if note.kind != "copied rows")
        outcome = replace(
            outcome, clusters=None, notes=(*notes, Note("copied rows", text, CovariateWarning))
        )
    refuse_small_sample(sample, outcome, effect)
    return outcome


def _model(
    sample: Sample,
    estimand: Estimand,
    effect: EffectOptions,
    shared: Cache | None,
    outcome: Outcome,
) -> OutcomeFit | None:
    """The shared model of an outcome; None leaves its fit to the analysis."""
    if shared is None or effect.outcome_model == "matched-linear":
        return None
    fit = partial(fit_model, sample, estimand, outcome, effect)
    return shared.get(_model_key(estimand, outcome, effect), fit)


def _outcome_key(sample: Sample, name: Hashable, effect: EffectOptions) -> Hashable:
    return "outcome", sample, name, effect.adjust, effect.cluster


def _model_key(estimand: Estimand, outcome: Outcome, effect: EffectOptions) -> Hashable:
    needed = modelled_arms(estimand, outcome, effect)
    model = effect.outcome_model
    is_parametric = model in ("linear", "quadratic")  # which fail if a needed arm is too small
    return "model", outcome, model is None, effect.cross_fit, needed if is_parametric else None


def _propensity(study: Study, options: DesignOptions, cache: Cache) -> Propensity:
    model = options.propensity_model
    key = (
        "propensity",
        study.sample,
        options.propensity,
        model if isinstance(model, str) else id(model),
    )
    return cache.get(key, lambda: propensity_of(study, options))


def _overlap_check(sample: Sample, cache: Cache) -> OverlapCheck:
    return cache.get(("overlap", sample), lambda: OverlapCheck.of(sample))
