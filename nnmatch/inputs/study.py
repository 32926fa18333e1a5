"""From a table and the roles of its columns to a checked sample, with a note for each row lost."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nnmatch.inputs.arms import Arms
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.gaps import Gaps, count_gaps, describe_gaps, has_gaps, unfilled_gaps
from nnmatch.inputs.redundancy import redundancy, refuse_copies
from nnmatch.inputs.rows import Rows
from nnmatch.inputs.sample import Sample
from nnmatch.inputs.tables import column_names
from nnmatch.inputs.variable_labels import Labels, labels_of
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.blocks import per_row, total
from nnmatch.support.choices import choose
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import brief, option, setting


@dataclass(frozen=True, kw_only=True)
class Roles:
    """Which column is what."""

    treatment: Hashable
    covariates: tuple[Hashable, ...]
    treated: Any = None
    reference: Any = None
    categorical: tuple[Hashable, ...] = ()
    exact: tuple[Hashable, ...] = ()
    sample_weight: Hashable = None
    missing: str = "raise"
    imputed: tuple[Hashable, ...] = ()  # in a completed copy: the columns whose gaps were filled
    imputed_from: tuple[Hashable, ...] = ()  # and all those that the imputer saw

    def __post_init__(self) -> None:
        vars(self).update(
            covariates=column_names("covariates", self.covariates),
            categorical=column_names("categorical", self.categorical),
            exact=column_names("exact", self.exact),
            missing=choose("missing", self.missing, ("raise", "impute", "drop", "indicator")),
        )
        if not self.covariates + self.exact:
            raise ValueError(
                f"{option('covariates', '')} is empty; list the columns to adjust for."
            )

    @property
    def columns(self) -> list[Hashable]:
        weight = [] if self.sample_weight is None else [self.sample_weight]
        return list(dict.fromkeys([self.treatment, *self.covariates, *self.exact, *weight]))

    def check_against(self, rows: Rows) -> None:
        rows.require("treatment", [self.treatment])
        if self.sample_weight is not None:
            rows.require("sample_weight", [self.sample_weight])
        for role in ("covariates", "exact", "categorical"):
            rows.require(role, getattr(self, role))
            if role != "categorical" and self.treatment in getattr(self, role):
                raise ValueError(
                    f"The treatment {brief(self.treatment)} is listed in {option(role)}; "
                    "remove it there."
                )


@dataclass(frozen=True, eq=False)
class Study:
    """A sample, with the table that it came from."""

    rows: Rows
    roles: Roles
    sample: Sample
    history: Notes  # how the rows in use were arrived at
    findings: Notes  # about those rows

    @property
    def notes(self) -> Notes:
        return self.history + self.findings

    @property
    def labels(self) -> Labels:
        """What tables and plots call each column."""
        return Labels() if self.sample.is_on_cluster else labels_of(self.rows.table)

    def gaps(self, role: str, names: Sequence[Hashable]) -> Gaps:
        """Those of more of the table's columns."""
        self.rows.require(role, names)
        return count_gaps(self.rows.fields(names), list(names), self.sample.arms)

    def covariates(self, names: Sequence[Hashable], categorical: Any = ()) -> Covariates:
        """More of the table's columns, encoded as the study's own covariates are."""
        declared = (*self.roles.categorical, *categorical)
        return self.rows.covariates(names, declared, fill=self.roles.missing == "indicator")

    def restricted(self, kept: Bools, *notes: Note) -> Study:
        """The study of these rows alone, encoded afresh."""
        _require_every_arm(self.sample.arms, kept, notes)
        # What passed as a category stays one, even if the labels that are left look like numbers.
        columns = self.sample.covariates.encoding.columns
        categories = [column.name for column in columns if column.levels is not None]
        declared = tuple(dict.fromkeys([*self.roles.categorical, *categories]))
        roles = replace(self.roles, categorical=declared)
        history = self.history + _counting(notes, self.sample.arms, ~kept)
        return read_study(self.rows.restricted(kept), roles, history)

    def with_complete(self, role: str, names: Sequence[Hashable]) -> Study:
        """The study, once more columns that can have no gaps are taken into account."""
        if not names or not (gaps := self.gaps(role, names)):
            return self
        if self.roles.missing != "drop":
            raise ValueError(
                f"Values that {option(role)} needs are missing: {describe_gaps(gaps)}. Fill them "
                f"in, or pass {setting('missing', 'drop')}."
            )
        return self.without_gaps(gaps)

    def without_gaps(self, gaps: Gaps) -> Study:
        dropped = per_row(has_gaps, self.rows.fields(list(gaps)))
        return self.restricted(~dropped, _dropped_note(self.sample.arms, dropped, gaps))


def read_study(rows: Rows, roles: Roles, history: Notes = ()) -> Study:
    """Check and encode the rows. Every one that is left out is counted in a note."""
    roles.check_against(rows)
    codes, labels = rows.levels(roles.treatment)
    arms = Arms.read(roles.treatment, codes, labels, roles.treated, roles.reference)
    if n_unknown := int(total(codes < 0)):
        left_out, note = codes < 0, _unknown_treatment(roles, n_unknown)
        return read_study(rows.restricted(~left_out), roles, (*history, note))

    others = roles.columns[1:]
    gaps = count_gaps(rows.fields(others), others, arms)
    if gaps and roles.missing == "drop":
        left_out = per_row(has_gaps, rows.fields(list(gaps)))
        return _without(left_out, _dropped_note(arms, left_out, gaps), rows, roles, arms, history)
    findings = _filled(gaps, roles)

    survey = rows.constant(1.0)
    if roles.sample_weight is not None:
        survey = _survey_weights(rows, roles.sample_weight, arms)
        if weightless := arms.count(survey == 0):
            text = f"Left out {weightless} with a sample weight of 0."
            note = Note("weightless", text, facts=weightless)
            return _without(survey == 0, note, rows, roles, arms, history)
        survey = survey / (total(survey) / arms.sizes.sum())

    covariates = rows.covariates(roles.covariates, roles.categorical, roles.missing == "indicator")
    refuse_copies_of_treatment(covariates, arms, roles.treatment)
    strata = rows.groups(roles.exact)
    is_weighted, lottery = roles.sample_weight is not None, rows.lottery()
    sample = Sample(arms, covariates, strata, survey, is_weighted, lottery is not None, lottery)
    return Study(rows, roles, sample, history, findings + redundancy(covariates))


def refuse_copies_of_treatment(covariates: Covariates, arms: Arms, treatment: Hashable) -> None:
    for arm in range(len(arms)) if len(arms) > 2 else [1]:
        refuse_copies(covariates, 1.0 * arms.members[arm], f"treatment {brief(treatment)}")


def _without(
    left_out: Bools, note: Note, rows: Rows, roles: Roles, arms: Arms, history: Notes
) -> Study:
    _require_every_arm(arms, ~left_out, (note,))
    return read_study(
        rows.restricted(~left_out), roles, history + _counting((note,), arms, left_out)
    )


def _counting(notes: Notes, arms: Arms, left_out: Bools) -> Notes:
    """The first note gives the reason, so it is the one that counts the rows."""
    return (replace(notes[0], lost=arms.count(left_out).by_arm), *notes[1:]) if notes else ()


def _require_every_arm(arms: Arms, kept: Bools, reasons: Notes) -> None:
    counts = arms.count(kept).by_arm
    if empty := [arms.units(arm, "rows") for arm, count in enumerate(counts) if not count]:
        needed = "both arms are" if len(arms) == 2 else "every arm is"
        problem = f"No {' or '.join(empty)} are left, and {needed} needed."
        remedy = "Fill in the gaps, merge levels, or do without that column."
        raise ValueError(" ".join([*(note.text for note in reasons), problem, remedy]))


def _unknown_treatment(roles: Roles, count: int) -> Note:
    gap = f"treatment {brief(roles.treatment)} is missing in {count:,} rows"
    if roles.missing != "drop":
        raise ValueError(
            f"The {gap}; fill it in, or leave them out with {setting('missing', 'drop')}."
        )
    return Note("no treatment", f"Dropped rows: the {gap}.", facts=count)


def _dropped_note(arms: Arms, dropped: Bools, gaps: Gaps) -> Note:
    count = arms.count(dropped)
    text = f"Dropped {count} with missing values: {describe_gaps(gaps)}."
    return Note("missing values", text, facts=tuple(gaps.items()))


def _filled(gaps: Gaps, roles: Roles) -> Notes:
    """Gaps that are not dropped must be filled, and only covariates can be."""
    if not gaps:
        return ()
    drop = setting("missing", "drop")
    if roles.sample_weight is not None and roles.sample_weight in gaps:
        raise ValueError(
            f"The sample_weight {brief(roles.sample_weight)} is missing in "
            f"{gaps[roles.sample_weight]}; fill it in, or pass {drop}."
        )
    if roles.missing != "indicator":
        raise unfilled_gaps("Values", gaps, roles.missing)
    text = (
        f"Filled and flagged missing values: {describe_gaps(gaps)}. "
        f"Those rows stay confounded by what is missing; {setting('missing', 'impute')} adjusts "
        "for it."
    )
    return (Note("filled", text, facts=tuple(gaps.items())),)


def _survey_weights(rows: Rows, name: Hashable, arms: Arms) -> Floats:
    survey = per_row(measurements, rows.field(name), "sample_weight")
    if negative := arms.count(survey < 0):
        raise ValueError(
            f"The sample_weight {brief(name)} is negative in {negative}; weights must be 0 or more."
        )
    return survey
