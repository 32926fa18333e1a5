"""A study's arms, and the population that an effect is about."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.inputs.columns import yes_or_no
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blocks import add_up, look_up, per_row
from nnmatch.support.spelling import brief, option, setting, some

MAX_ARMS = 20


@dataclass(frozen=True)
class RowCount:
    """A number of rows, which prints with its split by arm."""

    by_arm: tuple[int, ...]
    names: tuple[str, ...]

    @property
    def total(self) -> int:
        return sum(self.by_arm)

    def __bool__(self) -> bool:
        return self.total > 0

    def __str__(self) -> str:
        parts = [f"{count:,} {name}" for count, name in zip(self.by_arm, self.names, strict=True)]
        listed = ", ".join(reversed(parts) if len(parts) == 2 else parts)
        return f"{self.total:,} {'row' if self.total == 1 else 'rows'} ({listed})"


@dataclass(frozen=True, eq=False)
class Arms:
    """Arm 0 is the reference, with which the others are compared."""

    codes: Ints  # per row
    labels: tuple[Any, ...]  # per arm, as the treatment column has them
    treated: int | None = 1  # the arm that the ATT is about
    names: tuple[str, ...] | None = ("control", "treated")  # None if they go by their labels
    noun: str = "units"

    @classmethod
    def read(
        cls, treatment: Hashable, codes: Ints, labels: list[Any], treated: Any, reference: Any
    ) -> Arms:
        """From a column's codes and labels. A row without a treatment gets the code -1."""
        _check_count(treatment, labels, reference)
        if reference is None:
            first = 1 - _treated_level(treatment, labels, treated)
        else:
            first = level_of("reference", reference, treatment, labels)
        order = [first, *(level for level in range(len(labels)) if level != first)]
        if first:
            codes = look_up(np.append(np.argsort(order), -1), codes)
        ordered = tuple(labels[level] for level in order)
        if reference is None:
            return cls(codes, ordered)
        if treated is None:
            return cls(codes, ordered, 1 if len(ordered) == 2 else None, None)
        return cls(codes, ordered, level_of("treated", treated, treatment, list(ordered)), None)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def members(self) -> Bools:
        """Shape (arms, rows)."""
        return self.codes == np.arange(len(self))[:, None]  # type: ignore[no-any-return]

    @cached_property
    def sizes(self) -> Ints:
        return add_up(_count_by_arm, self.members)

    def count(self, rows: Bools) -> RowCount:
        return self.row_count(add_up(_count_by_arm, self.members & rows))

    def row_count(self, by_arm: Ints) -> RowCount:
        names = self.names or tuple(f"in arm {brief(label)}" for label in self.labels)
        return RowCount(tuple(by_arm.tolist()), names)

    def sums(self, values: Floats) -> Floats:
        """Each arm's total."""
        return add_up(sums_by_arm, self.members, values)

    def own(self, by_arm: Floats | list[Floats]) -> Floats:
        """From shape (arms, rows): each row's value for its own arm."""
        return per_row(_own, self.members, *(by_arm[arm] for arm in range(len(self))))

    @property
    def listed(self) -> list[int]:
        """The arms in the order in which tables show them."""
        return [1, 0] if self.names else list(range(len(self)))

    def key(self, arm: int) -> Any:
        """What a table calls the arm."""
        return self.names[arm] if self.names else self.labels[arm]

    def title(self, arm: int) -> str:
        """Such as "the control arm", or "arm 'high'"."""
        return f"the {self.names[arm]} arm" if self.names else f"arm {brief(self.labels[arm])}"

    def units(self, arm: int, noun: str | None = None) -> str:
        """Such as "control units", or "units of arm 'high'"."""
        noun = noun or self.noun
        return f"{self.names[arm]} {noun}" if self.names else f"{noun} of {self.title(arm)}"


@dataclass(frozen=True)
class Estimand:
    """A population, and the arms whose mean outcomes in it are wanted."""

    name: str
    population: int | None  # one arm's units, or None for those of all arms
    arms: tuple[int, ...]

    @classmethod
    def of(cls, name: str, arms: Arms) -> Estimand:
        if name == "ATT" and arms.treated is None:
            raise ValueError(
                "With several arms the ATT must say whose it is; name that arm, as in "
                f"{setting('treated', arms.labels[1])}."
            )
        if name in ("ATE", "ATC") and len(arms) > 2 and arms.treated is not None:
            raise ValueError(
                f"With several arms, {option('treated')} says whose effect the ATT is; leave it "
                f"out, or add {setting('estimand', 'ATT')}."
            )
        return cls(name, {"ATT": arms.treated, "ATC": 0}.get(name), tuple(range(len(arms))))

    @property
    def is_overlap(self) -> bool:
        return self.name == "ATO"

    @property
    def reweighted_arms(self) -> tuple[int, ...]:
        """Those that must stand in for other units."""
        return tuple(arm for arm in self.arms if arm != self.population)


def sums_by_arm(members: Bools, values: Floats) -> Floats:
    return np.einsum("ai,i->a", members, values)  # type: ignore[no-any-return]


def level_of(name: str, value: Any, column: Hashable, labels: list[Any]) -> int:
    """Which of a column's labels the option `name` gives."""
    if not isinstance(value, Hashable) or value is pd.NA or value not in labels:
        raise ValueError(
            f"{setting(name, value)} is not a value of {brief(column)}; use one of {some(labels)}."
        )
    return labels.index(value)


def _count_by_arm(members: Bools) -> Ints:
    return np.array([np.count_nonzero(arm) for arm in members])


def _own(members: Bools, *by_arm: Floats) -> Floats:
    own: Floats = by_arm[0]
    for arm in range(1, len(members)):
        own = np.where(members[arm], by_arm[arm], own)
    return own


def _check_count(treatment: Hashable, labels: list[Any], reference: Any) -> None:
    subject = f"The treatment {brief(treatment)} has"
    if len(labels) < 2:
        raise ValueError(
            f"{subject} only the value {some(labels) or 'missing'} in the rows used, so one arm "
            "is empty; both treated and control rows are needed."
        )
    if len(labels) > MAX_ARMS:
        raise ValueError(
            f"{subject} {len(labels):,} values ({some(labels)}) and the limit is {MAX_ARMS} arms; "
            f"recode it as 0/1, or group its values and name one in {option('reference')}."
        )
    if len(labels) > 2 and reference is None:
        raise ValueError(
            f"{subject} {len(labels):,} values ({some(labels)}); name the one to compare the "
            f"others with, as in {setting('reference', labels[0])}, or recode it as 0/1."
        )


def _treated_level(treatment: Hashable, labels: list[Any], treated: Any) -> int:
    if treated is not None:
        return level_of("treated", treated, treatment, labels)
    meanings = yes_or_no(labels)
    if meanings is None or meanings[0] == meanings[1]:
        raise ValueError(
            f"The treatment {brief(treatment)} has the values {some(labels)}, not 0/1; "
            f"say which is treated, as in {setting('treated', labels[1])}."
        )
    return meanings.index(True)
