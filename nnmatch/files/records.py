"""What is asked of a file, and what a reader hands back."""

import csv
import io
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from nnmatch.support.notes import Note
from nnmatch.support.spelling import advice, flag_of


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The options that say how a file was saved, and which of its rows to take."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    na_values: tuple[str, ...] = ()
    no_default_na: bool = False
    keep_case: bool = False
    numeric: tuple[str, ...] = ()
    duplicate_columns: str | None = None
    uneven_rows: str | None = None
    skip_rows: tuple[int, ...] = ()
    keep_all_rows: bool = False
    where: tuple[tuple[str, str], ...] = ()  # columns and values
    prefix: str = ""  # of `sheet`, `skip_rows` and `where`, for a second file

    def skipping(self, *rows: int) -> str:
        """The option that leaves out these data rows as well."""
        return listing(f"{self.prefix}skip_rows", sorted({*self.skip_rows, *map(int, rows)}))


def listing(name: str, values: Iterable[Any]) -> str:
    """An option that takes a list, in full and quoted, so that it works when pasted."""
    listed, line = list(values), io.StringIO()
    csv.writer(line, lineterminator="").writerow(listed)
    return advice(
        in_python=f"{name}={listed!r}",
        on_command_line=f"{flag_of(name)} {shlex.quote(line.getvalue())}",
    )


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The columns to read, by what they must hold."""

    covariates: tuple[str, ...] = ()  # numbers or categories, as the cells decide
    amounts: tuple[str, ...] = ()  # numbers, or yes and no
    groups: tuple[str, ...] = ()  # categories, even if written as numbers
    others: tuple[str, ...] = ()  # as covariates, but perhaps unused: a doubtful one stays text
    are_copied: bool = False  # to another file, so codes such as 007 keep their zeros
    identifier: str | None = None  # copied as it stands

    @property
    def analysed(self) -> list[str]:
        return list(dict.fromkeys([*self.amounts, *self.groups, *self.covariates, *self.others]))

    @property
    def names(self) -> list[str]:
        extra = [] if self.identifier is None else [self.identifier]
        return list(dict.fromkeys(self.analysed + extra))


@dataclass(frozen=True)
class Cells:
    """The wanted columns as the file holds them, indexed by data row from 1."""

    frame: pd.DataFrame
    leading: pd.Series | None = None  # each row's first cell, where a table was laid out by hand
    point_is_usual: bool = True  # whether 1.234 may be taken for a decimal without evidence
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    variable_labels: Mapping[str, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)  # each step of the reading adds its own

    @property
    def has_types(self) -> bool:
        """Whether the format tells text from numbers, so that digits may be text on purpose."""
        return self.leading is None


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
