"""An outcome, with the columns that its model and its variance use."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from nnmatch.inputs.columns import measurements
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.gaps import by_arm, count_gaps, describe_gaps
from nnmatch.inputs.redundancy import (
    constant_within,
    determining_covariates,
    leak_warning,
    redundancy,
    refuse_copies,
)
from nnmatch.inputs.sample import Roles, Sample
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.errors import NnmatchWarning, unheard
from nnmatch.support.spelling import brief


@dataclass(frozen=True, eq=False)
class Outcome:
    name: Hashable
    values: Floats  # 0 where not observed
    observed: Bools
    predictors: Covariates
    clusters: Ints | None
    notes: tuple[str, ...] = ()
    doubts: tuple[NnmatchWarning, ...] = ()

    @property
    def is_binary(self) -> bool:
        return bool(((self.values == 0) | (self.values == 1)).all())


def check_outcome_role(name: Hashable, roles: Roles, adjust: tuple[Hashable, ...]) -> None:
    for role, names in (
        ("treatment", [roles.treatment]),
        ("covariates", roles.covariates),
        ("exact", roles.exact),
        ("adjust", adjust),
    ):
        if name in names:
            raise ValueError(
                f"The outcome {brief(name)} is also listed in `{role}`; remove it there."
            )
    if roles.treatment in adjust:
        raise ValueError(
            f"The treatment {brief(roles.treatment)} is listed in `adjust`; remove it there."
        )


def with_outcome(
    sample: Sample, name: Hashable, adjust: tuple[Hashable, ...], missing_outcome: str
) -> Sample:
    """The sample itself, or its rows with an outcome if the others are to be dropped."""
    fields = sample.fields("outcome", [name])
    check_outcome_role(name, sample.roles, adjust)
    if not (gaps := count_gaps(fields, sample.treated)) or missing_outcome == "weight":
        return sample
    if missing_outcome == "raise":
        raise ValueError(
            f"The outcome is missing: {describe_gaps(gaps)}. Pass missing_outcome='drop' to leave "
            "those rows out, or missing_outcome='weight' to weight the others by their chance of "
            "being observed."
        )
    return sample.restricted(~fields[name].gaps, f"Dropped {gaps[name]} with no {brief(name)}.")


def read_outcome(
    sample: Sample, name: Hashable, adjust: tuple[Hashable, ...], cluster: Hashable
) -> Outcome:
    values = measurements(sample.fields("outcome", [name])[name], "outcome")
    observed = ~np.isnan(values)
    if not all(by_arm(observed, sample.treated)):
        raise ValueError(f"The outcome {brief(name)} is missing for a whole arm; both are needed.")
    predictors, notes, doubts = _read_predictors(sample, adjust)
    doubts += _leaks(sample, predictors, name, values, observed)
    clusters = None if cluster is None else sample.labels("cluster", cluster)[0]
    values = np.where(observed, values, 0.0)
    return Outcome(name, values, observed, predictors, clusters, notes, doubts)


def _read_predictors(
    sample: Sample, adjust: tuple[Hashable, ...]
) -> tuple[Covariates, tuple[str, ...], tuple[NnmatchWarning, ...]]:
    """The outcome model's columns, with the notes and doubts that the design has not voiced."""
    roles = sample.roles
    if not adjust or adjust == roles.covariates:
        return sample.covariates, (), ()
    fields = sample.fields("adjust", adjust)
    if (
        described := describe_gaps(count_gaps(fields, sample.treated))
    ) and roles.missing != "indicator":
        raise ValueError(
            f"Values in `adjust` are missing: {described}. Fill them in, list those "
            "columns in `covariates` too, or pass missing='indicator'."
        )
    predictors = sample.encoded(fields)
    refuse_copies(
        predictors, sample.treated.astype(np.float64), f"treatment {brief(roles.treatment)}"
    )
    notes = (f"Filled and flagged in the outcome model: {described}.",) * bool(described)
    return predictors, notes, unheard(redundancy(predictors), sample.doubts)


def _leaks(
    sample: Sample, predictors: Covariates, name: Hashable, values: Floats, observed: Bools
) -> tuple[NnmatchWarning, ...]:
    """Refuse a copy of the outcome among the columns, and warn of those that determine it."""
    strata, tables = sample.strata, [sample.covariates]
    tables += [predictors] * (predictors is not sample.covariates)
    if not observed.all():
        strata, values, tables = strata[observed], values[observed], [t[observed] for t in tables]
    leaks = list(sample.roles.exact) * constant_within(strata, values)
    for table in tables:
        refuse_copies(table, values, f"outcome {brief(name)}")
        leaks += determining_covariates(table, values)
    return leak_warning(name, leaks)
