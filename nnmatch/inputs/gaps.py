"""Missing and infinite values: finding them, and counting them by arm for the messages."""

from collections.abc import Hashable, Mapping

import numpy as np

from nnmatch.inputs.arms import Arms, RowCount
from nnmatch.inputs.fields import Fields
from nnmatch.support.arrays import Bools, Ints
from nnmatch.support.blocks import add_up
from nnmatch.support.spelling import advice, brief, setting

Gaps = Mapping[Hashable, RowCount]
_FOR_CENSORED = 'To impute for a time to an event, follow "Missing data" in the manual.'


def count_gaps(fields: Fields, names: list[Hashable], arms: Arms) -> Gaps:
    """For each of the named fields that has gaps. Infinite values are an error."""
    counts = add_up(count_faults, fields, arms.codes, len(arms))
    gaps = {}
    for at in np.flatnonzero(counts.any(axis=(1, 2))):
        missing, infinite = map(arms.row_count, counts[at])
        if infinite:
            raise ValueError(
                f"Column {brief(names[at])} is infinite in {infinite}; "
                "correct those values, or set them to missing."
            )
        gaps[names[at]] = missing
    return gaps


def has_gaps(fields: Fields) -> Bools:
    """Per row: whether any of the fields is missing."""
    return np.logical_or.reduce([field.gaps for field in fields])  # type: ignore[no-any-return]


def describe_gaps(gaps: Gaps) -> str:
    listed = [f"{brief(name)} in {rows}" for name, rows in gaps.items()]
    return "; ".join(listed[:8]) + (
        f"; and {len(listed) - 8} more columns" if len(listed) > 8 else ""
    )


def unfilled_gaps(subject: str, gaps: Gaps, missing: str) -> ValueError:
    """For a study's columns. If `missing` is "impute", the call is one that cannot."""
    impute, problem = setting("missing", "impute"), f"{subject} are missing: {describe_gaps(gaps)}."
    if missing == "impute":
        call = advice(
            in_python=f"call nnmatch.estimate_effect(data, outcome=..., {impute}), which takes "
            "the same options and any one `scheme`",
            on_command_line=f"run `nnmatch effect` with --outcome and {impute}",
        )
        return ValueError(
            f"{problem} Imputation draws on the outcome and builds a design in each completed "
            f"copy, so it is done in one step: {call}. {_FOR_CENSORED}"
        )
    call = advice(in_python="nnmatch.estimate_effect", on_command_line="`nnmatch effect`")
    return ValueError(
        f"{problem} Pass {impute} to {call} for multiple imputation. Or pass "
        f"{setting('missing', 'drop')} to leave those rows out, or "
        f"{setting('missing', 'indicator')} to fill and flag the covariates. {_FOR_CENSORED}"
    )


def unfilled_error(name: Hashable, table: str, missing: int, infinite: int) -> ValueError:
    """For the samples of a density ratio, which have no arms and no option to fill or drop."""
    counts = {"missing (NaN)": missing, "infinite": infinite}
    found = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return ValueError(
        f"Column {brief(name)} of {table} has {found} values; fill them in or leave out those rows."
    )


def count_faults(fields: Fields, arm: Ints, n_arms: int) -> Ints:
    """Shape (fields, missing and infinite, arms)."""
    counts = np.zeros((len(fields.by_name), 2, n_arms), np.int64)
    for at, field in enumerate(fields):
        if not field.is_complete:
            faulty = field.gaps, field.infinite
            counts[at] = [np.bincount(arm[rows], minlength=n_arms) for rows in faulty]
    return counts
