"""Missing and infinite values: finding them, and counting them by arm for the messages."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from nnmatch.inputs.fields import Fields
from nnmatch.support.arrays import Bools
from nnmatch.support.spelling import brief


class RowCount(NamedTuple):
    control: int
    treated: int

    def __str__(self) -> str:
        total = self.control + self.treated
        noun = "row" if total == 1 else "rows"
        return f"{total:,} {noun} ({self.treated:,} treated, {self.control:,} control)"


def by_arm(rows: Bools, treated: Bools) -> RowCount:
    return RowCount(int(np.count_nonzero(rows & ~treated)), int(np.count_nonzero(rows & treated)))


def count_gaps(fields: Fields, treated: Bools) -> dict[Hashable, RowCount]:
    """For each column that has gaps. Infinite values are an error."""
    faulty = [field for field in fields if not field.is_complete]
    for field in faulty:
        refuse_infinite(field.name, by_arm(field.infinite, treated))
    return {field.name: by_arm(field.gaps, treated) for field in faulty}


def describe_gaps(gaps: Mapping[Hashable, RowCount]) -> str:
    listed = [f"{brief(name)} in {rows}" for name, rows in gaps.items()]
    return "; ".join(listed[:8]) + (f"; and {len(listed) - 8} more columns" if listed[8:] else "")


def refuse_infinite(name: Hashable, rows: RowCount) -> None:
    if any(rows):
        raise ValueError(
            f"Column {brief(name)} is infinite in {rows}; "
            "correct those values, or set them to missing."
        )


def drop_unknown_treatment(name: Hashable, count: int, missing: str) -> str:
    """The note for rows with no treatment, if they may be dropped."""
    gap = f"treatment {brief(name)} is missing in {count:,} rows"
    if missing != "drop":
        raise ValueError(f"The {gap}; fill it in, or leave them out with missing='drop'.")
    return f"Dropped rows: the {gap}."


def dropped_note(rows: RowCount, gaps: Mapping[Hashable, RowCount]) -> str:
    return f"Dropped {rows} with missing values: {describe_gaps(gaps)}."


def unfilled_error(name: Hashable, table: str, missing: int, infinite: int) -> ValueError:
    """For the samples of a density ratio, which have no arms and no option to fill or drop."""
    counts = {"missing (NaN)": missing, "infinite": infinite}
    found = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return ValueError(
        f"Column {brief(name)} of {table} has {found} values; fill them in or leave out those rows."
    )
