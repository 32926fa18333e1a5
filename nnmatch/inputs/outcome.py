"""An outcome, with the columns that its model and its variance use."""

import shlex
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnmatch.inputs.arms import level_of
from nnmatch.inputs.columns import measurements, yes_or_no
from nnmatch.inputs.copies import copied_rows
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.encoding import MAX_COLUMNS
from nnmatch.inputs.formulas import Formula
from nnmatch.inputs.gaps import describe_gaps, unfilled_gaps
from nnmatch.inputs.redundancy import leaks, redundancy
from nnmatch.inputs.sample import Groups
from nnmatch.inputs.study import Roles, Study, refuse_copies_of_treatment
from nnmatch.inputs.tables import column_names
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blocks import Range, add_up, group_sums, look_up, per_row, stored, total
from nnmatch.support.choices import choose
from nnmatch.support.notes import Note, Notes, new_notes
from nnmatch.support.spelling import advice, brief, option, setting, some

_ROWS_PER_LEVEL = 20  # of an `exact` column, for it to predict which outcomes are observed


@dataclass(frozen=True, kw_only=True)
class OutcomeRoles:
    """How an outcome is to be read, and the columns that go with it."""

    event: Any = None
    adjust: tuple[Hashable, ...] = ()
    cluster: tuple[Hashable, ...] = ()
    missing_outcome: str = "raise"
    person_time: Hashable = None
    formula: Formula | None = None  # of the outcome model; `adjust` then lists its columns

    def __post_init__(self) -> None:
        vars(self).update(
            adjust=column_names("adjust", self.adjust),
            cluster=column_names("cluster", self.cluster),
            missing_outcome=choose(
                "missing_outcome", self.missing_outcome, ("raise", "drop", "weight")
            ),
        )

    def event_of(self, outcome: Hashable) -> Any:
        return self.event.get(outcome) if isinstance(self.event, Mapping) else self.event

    def naming_event(self, outcome: Hashable, level: Any) -> str:
        """How a user would name an outcome's event, for a message."""
        if not isinstance(self.event, Mapping):
            return setting("event", level)
        return advice(
            in_python=f"event={{{brief(outcome)}: {brief(level)}}}",
            on_command_line=f"--event {shlex.quote(f'{outcome}={level}')}",
        )


@dataclass(frozen=True, eq=False)
class Outcome:
    name: Hashable
    values: Floats  # 0 where not observed
    observed: Bools
    range: Range  # of the observed values
    is_two_valued: bool
    predictors: Covariates
    clusters: Groups | None = None
    response_predictors: Covariates | None = None  # of being observed, if some are not
    notes: Notes = ()
    person_time: Floats | None = None  # if the values are counts whose rate is wanted
    is_probability: bool = False  # the values stand in for a 0/1 outcome, and have its mean

    @classmethod
    def of(cls, name: Hashable, values: Floats, predictors: Covariates, **more: Any) -> Outcome:
        """`values` are NaN where they are not observed."""
        observed = ~np.isnan(values)
        span = add_up(Range.of, values[observed])
        n_between = total((values > span.low) & (values < span.high))
        values = per_row(np.where, observed, values, 0.0)
        return cls(name, values, observed, span, not n_between, predictors, **more)

    @property
    def cluster_codes(self) -> Ints | None:
        return None if self.clusters is None else self.clusters.codes

    def by_cluster(self, terms: Floats) -> Floats:
        """Summed within any clusters, along the last axis, which is the rows."""
        if (clusters := self.clusters) is None:
            return terms
        if terms.ndim > 1:
            return np.array([self.by_cluster(each) for each in terms])
        return group_sums(clusters.codes, terms, clusters.count)

    @property
    def is_complete(self) -> bool:
        return self.response_predictors is None

    @property
    def is_binary(self) -> bool:
        return self.is_two_valued and {self.range.low, self.range.high} <= {0, 1}

    @property
    def has_risk(self) -> bool:
        """Whether its mean is one."""
        return self.is_probability or self.is_binary


def check_outcome_role(name: Hashable, roles: Roles, adjust: tuple[Hashable, ...]) -> None:
    for role, names in (
        ("treatment", [roles.treatment]),
        ("covariates", roles.covariates),
        ("exact", roles.exact),
        ("adjust", adjust),
    ):
        if name in names:
            raise ValueError(
                f"The outcome {brief(name)} is also listed in {option(role)}; remove it there."
            )
    if roles.treatment in adjust:
        raise ValueError(
            f"The treatment {brief(roles.treatment)} is listed in {option('adjust')}; "
            "remove it there."
        )
    require_known_to_imputer(name, roles)


def require_known_to_imputer(name: Hashable, roles: Roles) -> None:
    """Values drawn without an outcome are unrelated to it, so they no longer adjust for much."""
    if roles.imputed and name not in roles.imputed_from:
        raise ValueError(
            f"The imputations were drawn without {brief(name)}, so an effect on it would be "
            "biased. Impute again with it listed in `outcome`, or for a time as `person_time`."
        )


def with_outcome(study: Study, name: Hashable, roles: OutcomeRoles) -> Study:
    """The study itself, or what is left after dropping the rows that this outcome cannot use."""
    study.rows.require("outcome", [name])
    check_outcome_role(name, study.roles, roles.adjust)
    if not (roles.cluster or study.sample.is_on_cluster):
        # Copies are looked for now, and remembered, because dropping rows could hide them.
        field = study.rows.field(name)
        values = field.numbers if field.holds_numbers else field.levels[0].astype(float)
        copied_rows(study, name, values)
    person_time = () if roles.person_time is None else (roles.person_time,)
    others = ("adjust", roles.adjust), ("cluster", roles.cluster), ("person_time", person_time)
    for role, names in others:
        if names and study.roles.missing == "drop" and (gaps := study.gaps(role, names)):
            study = study.without_gaps(gaps)
    gaps = study.gaps("outcome", [name])
    if not gaps or roles.missing_outcome == "weight":
        return study
    if roles.missing_outcome == "raise":
        raise ValueError(
            f"The outcome is missing: {describe_gaps(gaps)}. Pass "
            f"{setting('missing_outcome', 'drop')} to leave those rows out, or "
            f"{setting('missing_outcome', 'weight')} to weight the others by their chance of "
            "being observed. Neither is right for follow-up that was censored; for that, use "
            + advice(in_python="design.survival.", on_command_line="nnmatch survival.")
        )
    text = f"Dropped {gaps[name]} with no {brief(name)}."
    note = Note("no outcome", text, facts=((name,), gaps[name]))
    return study.restricted(per_row(lambda field: ~field.gaps, study.rows.field(name)), note)


def read_outcome(study: Study, name: Hashable, roles: OutcomeRoles) -> Outcome:
    outcome = outcome_of(study, name, _values(study, name, roles), roles)
    return outcome if roles.person_time is None else _as_counts(study, outcome, roles.person_time)


def outcome_of(study: Study, name: Hashable, values: Floats, roles: OutcomeRoles) -> Outcome:
    """`values` are NaN where they are not observed."""
    sample = study.sample
    unobserved = sample.arms.count(np.isnan(values))
    if (np.array(unobserved.by_arm) == sample.arms.sizes).any():
        raise ValueError(f"The outcome {brief(name)} is missing for a whole arm; each is needed.")
    predictors, notes = _predictors(study, roles.adjust)
    notes += leaks(sample, predictors, name, values)
    if roles.formula is not None:
        predictors = roles.formula.terms(study)

    clusters = response_predictors = None
    if roles.cluster:
        clusters = read_clusters(study, roles.cluster)
    elif clusters := copied_rows(study, name, values):
        text = (
            f"The {len(sample):,} rows are copies of {clusters.count:,} units, far beyond chance, "
            "so each unit's copies count as one cluster. If they are separate units after all, "
            f"name a column that tells them apart in {option('cluster')}."
        )
        notes += (Note("copied rows", text, facts=clusters.count),)
    if unobserved:
        response_predictors, remarks = all_predictors(study, roles.adjust)
        text = (
            f"The outcome is missing in {unobserved}; the others are weighted by their chance of "
            "being observed."
        )
        notes += (Note("weighted outcome", text, facts=unobserved), *remarks)
    return Outcome.of(
        name,
        values,
        predictors,
        clusters=clusters,
        response_predictors=response_predictors,
        notes=notes,
    )


def read_clusters(study: Study, names: tuple[Hashable, ...]) -> Groups:
    """Rows that agree on all of these columns are one cluster."""
    if gaps := study.gaps("cluster", names):
        name, rows = next(iter(gaps.items()))
        raise ValueError(
            f"The cluster column {brief(name)} has missing values in {rows}; give those rows a "
            f"label, or leave them out with {setting('missing', 'drop')}."
        )
    clusters = study.rows.groups(names)
    if len(names) > 1 and clusters.count == len(study.sample):
        raise ValueError(
            f"A cluster is one combination of {some(names)}, and every row has its own. Name "
            "only the column whose rows depend on each other, as in "
            f"{setting('cluster', names[0])}."
        )
    return clusters


def _as_counts(study: Study, outcome: Outcome, name: Hashable) -> Outcome:
    study.rows.require_memory(option("person_time"))
    if name in (outcome.name, study.roles.treatment):
        raise ValueError(
            f"{setting('person_time', name)} is the outcome or the treatment; name the column "
            "that holds each row's time at risk."
        )
    require_known_to_imputer(name, study.roles)
    if rows := study.gaps("person_time", [name]).get(name):
        raise ValueError(
            f"The person-time {brief(name)} is missing in {rows}; fill it in, or leave those rows "
            f"out with {setting('missing', 'drop')}."
        )
    times = measurements(study.rows.field(name), "person-time")
    counts = outcome.values
    if invalid := study.sample.arms.count(
        (times < 0) | (counts < 0) | ((times == 0) & (counts > 0))
    ):
        raise ValueError(
            f"{brief(outcome.name)} over {brief(name)} is no rate in {invalid}; counts and "
            "person-time must be 0 or more, and a row with an event needs some time."
        )
    text = f"Each mean is a rate: the total of {outcome.name} over the total of {name}."
    notes = (*outcome.notes, Note("rates", text, facts=(outcome.name, name)))
    return replace(outcome, person_time=times, notes=notes)


def _values(study: Study, name: Hashable, roles: OutcomeRoles) -> Floats:
    """The outcome as numbers, or as 1 at the level `event` and 0 at the other."""
    if (event := roles.event_of(name)) is None:
        try:
            values = stored(per_row(measurements, study.rows.field(name), "outcome"))
            add_up(len, values)  # on a cluster, nothing is read until it is summed
            return values
        except ValueError:
            labels = study.rows.levels(name)[1]
            if len(labels) != 2 or yes_or_no(labels):
                raise
            raise ValueError(
                f"The outcome {brief(name)} holds text, {some(labels)}; say which counts, as in "
                f"{roles.naming_event(name, labels[1])}."
            ) from None
    codes, labels = study.rows.levels(name)
    if len(labels) > 2:
        raise ValueError(
            f"{option('event')} is for an outcome with two values, and {brief(name)} has "
            f"{len(labels):,} ({some(labels, 3)}); recode it as 0/1, or name the events of the "
            f"other outcomes alone, as in {replace(roles, event={}).naming_event('died', 'yes')}."
        )
    is_event = np.arange(len(labels)) == level_of("event", event, name, labels)
    return look_up(np.append(is_event, np.nan), codes)  # type: ignore[no-any-return]


def _predictors(study: Study, adjust: tuple[Hashable, ...]) -> tuple[Covariates, Notes]:
    """The outcome model's columns, with what the design has not already said about them."""
    if not adjust or adjust == study.roles.covariates:
        return study.sample.covariates, ()
    notes: Notes = ()
    if gaps := study.gaps("adjust", adjust):
        if study.roles.missing != "indicator":
            raise unfilled_gaps(f"Values in {option('adjust')}", gaps, study.roles.missing)
        text = f"Filled and flagged in the outcome model: {describe_gaps(gaps)}."
        notes = (Note("filled predictors", text),)
    predictors = study.covariates(adjust)
    refuse_copies_of_treatment(predictors, study.sample.arms, study.roles.treatment)
    return predictors, notes + new_notes(redundancy(predictors), study.notes)


def all_predictors(study: Study, adjust: tuple[Hashable, ...]) -> tuple[Covariates, Notes]:
    """Every column that the study adjusts for, but no `exact` one with too many levels to fit."""
    most_levels = min(len(study.sample) // _ROWS_PER_LEVEL, MAX_COLUMNS // 2 - 1)
    given = tuple(dict.fromkeys(study.roles.covariates + adjust))
    exact = [name for name in study.roles.exact if name not in given]
    usable = tuple(name for name in exact if len(study.rows.levels(name)[1]) <= most_levels)
    predictors = study.covariates(given + usable, categorical=usable)
    if left_out := [name for name in exact if name not in usable]:
        text = (
            f"That chance ignores {some(left_out)}, whose strata are too small to estimate it in."
        )
        return predictors, (Note("unmodelled strata", text),)
    return predictors, ()
