"""A time to an event: how long each unit was followed, and how its follow-up ended."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from nnmatch.inputs.columns import measurements
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.fields import CodedLabel, Field
from nnmatch.inputs.outcome import (
    Outcome,
    OutcomeRoles,
    all_predictors,
    check_outcome_role,
    outcome_of,
    with_outcome,
)
from nnmatch.inputs.rows import Rows
from nnmatch.inputs.study import Study
from nnmatch.inputs.variable_labels import Labels
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.choices import choose
from nnmatch.support.notes import Note
from nnmatch.support.spelling import brief, option, setting, some

CENSORED, CAUSE, COMPETING = 0, 1, 2
_MOST_CODES = 50
_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class FollowUpRoles:
    """With no `event`, `time` is any measurement, and is seen in every row."""

    time: Hashable
    event: Hashable = None
    cause: Any = 1
    censoring: str = "auto"

    def __post_init__(self) -> None:
        kinds = ("auto", "independent", "none")
        vars(self).update(censoring=choose("censoring", self.censoring, kinds))
        if not isinstance(self.cause, Real | np.bool_) or self.cause == 0:
            raise ValueError(
                f"{setting('cause', self.cause)} is not the code of an event; use a number other "
                f"than 0, which stands for censoring, as in {setting('cause', 1)}."
            )

    def labelled(self, labels: Labels) -> FollowUpRoles:
        """For a title: with the columns' labels in place of their names."""
        event = None if self.event is None else labels[self.event]
        return replace(self, time=labels[self.time], event=event)

    @property
    def event_name(self) -> str:
        return str(self.event) if self.cause == 1 else f"{self.event} = {self.cause:g}"


@dataclass(frozen=True, eq=False)
class FollowUp:
    roles: FollowUpRoles
    times: Floats  # the distinct ones, rising
    slots: Ints  # per row: the position of its time among those
    endings: Ints  # per row: CENSORED, CAUSE or COMPETING
    outcome: Outcome  # the times, with the outcome model's columns and the clusters
    predictors: Covariates  # of the hazards: those columns and the design's
    is_duration: bool  # then the times are in days

    @property
    def n_causes(self) -> int:
        return int(self.endings.max())

    @property
    def has_censoring(self) -> bool:
        return bool(self.endings.min() == CENSORED)

    def read_time(self, at: Any) -> float:
        """A time that the user asks about, in the column's unit."""
        if isinstance(at, timedelta | np.timedelta64):
            if not self.is_duration:
                raise ValueError(
                    f"{setting('at', at)} is a duration, but {brief(self.roles.time)} holds plain "
                    "numbers; give a number in that column's unit."
                )
            at = pd.Timedelta(at) / _DAY
        if isinstance(at, bool) or not isinstance(at, Real) or not 0 <= float(at) < np.inf:
            raise ValueError(f"{setting('at', at)} is not a time; use a number from 0.")
        return float(at)


def with_follow_up(study: Study, follow_up: FollowUpRoles, roles: OutcomeRoles) -> Study:
    """The study itself, or what is left after dropping the rows that lack a time or an ending."""
    study.rows.require_memory("A time to an event, or a quantile,")
    if roles.missing_outcome == "weight":
        raise ValueError(
            f"{setting('missing_outcome', 'weight')} is for means; fill in the gaps, or use "
            f"{setting('missing_outcome', 'drop')}."
        )
    time, event = follow_up.time, follow_up.event
    if event is None:
        return with_outcome(study, time, roles)
    study.rows.require("time", [time])
    study.rows.require("event", [event])
    if time == event:
        raise ValueError(
            f"{option('time')} and {option('event')} are both {brief(time)}; one column must say "
            "how long a unit was followed, and another how that ended."
        )
    check_outcome_role(event, study.roles, roles.adjust)
    is_missing = np.isnan(_times(study.rows.field(time))) | study.rows.field(event).gaps
    if gaps := study.sample.arms.count(is_missing):
        if roles.missing_outcome == "raise":
            raise ValueError(
                f"The time {brief(time)} or the event {brief(event)} is missing in {gaps}. A unit "
                "without the event needs the time when it was last seen, and the code 0. Fill "
                f"those in, or leave the rows out with {setting('missing_outcome', 'drop')}."
            )
        text = f"Dropped {gaps} with no {brief(time)} or no {brief(event)}."
        study = study.restricted(~is_missing, Note("no outcome", text, facts=((time, event), gaps)))
    return with_outcome(study, time, roles)


def read_follow_up(study: Study, follow_up: FollowUpRoles, roles: OutcomeRoles) -> FollowUp:
    field = study.rows.field(follow_up.time)
    if follow_up.event is None:
        values, endings = measurements(field, "outcome"), np.full(len(field), CAUSE)
    else:
        values, endings = _times(field), _endings(study.rows, follow_up)
        if invalid := study.sample.arms.count((values < 0) | np.isinf(values)):
            raise ValueError(
                f"The time {brief(field.name)} is negative or infinite in {invalid}; count it from "
                "the start of treatment to the event or the last contact, or leave those rows out."
            )
    outcome = outcome_of(study, follow_up.time, values, roles)
    predictors = outcome.predictors
    if roles.adjust or study.roles.exact:
        predictors = all_predictors(study, roles.adjust)[0]
    times, slots = np.unique(values, return_inverse=True)
    # What stands in for the outcome later takes many values, whatever the times do.
    outcome = replace(outcome, is_two_valued=False)
    return FollowUp(follow_up, times, slots, endings, outcome, predictors, _is_duration(field))


def _is_duration(field: Field) -> bool:
    return types.infer_dtype(field.column) in ("timedelta", "timedelta64")


def _times(field: Field) -> Floats:
    if _is_duration(field):
        return field.numbers
    if field.column.dtype.kind == "M":
        raise ValueError(
            f"The time {brief(field.name)} holds dates; subtract the date on which each unit's "
            "follow-up began."
        )
    return measurements(field, "time")


def _event_codes(field: Field) -> Floats:
    if field.is_categorical:
        positions, labels = field.levels
        if all(isinstance(each, CodedLabel) and isinstance(each.code, Real) for each in labels):
            return np.array([*(label.code for label in labels), np.nan])[positions]
    return measurements(field, "event")


def _endings(rows: Rows, follow_up: FollowUpRoles) -> Ints:
    values, name = _event_codes(rows.field(follow_up.event)), brief(follow_up.event)
    found = np.sort(pd.unique(values))
    codes = [int(code) if code.is_integer() else code for code in found[: _MOST_CODES + 1].tolist()]
    if len(found) > _MOST_CODES or found[0] < 0 or (found % 1).any():
        raise ValueError(
            f"The event {name} has the values {some(codes, 4)}; code it 0 for censored, 1 for the "
            "event, and 2, 3 and so on for events that compete with it."
        )
    if follow_up.censoring == "none" and 0 in codes:
        raise ValueError(
            f"The event {name} has the code 0, for a censored row; leave out "
            f"{setting('censoring', 'none')}."
        )
    # A subgroup can lack censored rows by chance, so the whole column shows how it is coded.
    is_doubtful = follow_up.censoring != "none" and len(codes) > 1 and 0 not in codes
    if is_doubtful and not (_event_codes(Field(rows.table[follow_up.event])) == 0).any():
        raise ValueError(
            f"The event {name} is coded {some(codes)}, with no 0. If one of those codes means "
            "censored, as 1 does in R, recode it as 0. If they are competing events and nobody is "
            f"censored, pass {setting('censoring', 'none')}."
        )
    if follow_up.cause not in codes:
        events = [code for code in codes if code]
        remedy = f"use one of {some(events)}" if events else "every row is censored"
        raise ValueError(f"{setting('cause', follow_up.cause)} never occurs in {name}; {remedy}.")
    return np.where(values == follow_up.cause, CAUSE, np.where(values == 0, CENSORED, COMPETING))
