"""What is asked of a file, and what a reader hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The flags that say how a file was saved."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    na_values: tuple[str, ...] = ()
    no_default_na: bool = False
    keep_case: bool = False
    numeric: tuple[str, ...] = ()
    duplicate_columns: str | None = None
    uneven_rows: str | None = None
    skip_rows: tuple[int, ...] = ()
    keep_all_rows: bool = False
    skip_flag: str = "--skip-rows"  # a second file has its own flags
    sheet_flag: str = "--sheet"


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The columns to read, by what they must hold."""

    covariates: tuple[str, ...] = ()  # numbers or categories, as the cells decide
    amounts: tuple[str, ...] = ()  # numbers, or yes and no
    groups: tuple[str, ...] = ()  # categories, even if written as numbers
    identifier: str | None = None  # copied as it stands

    @property
    def analysed(self) -> list[str]:
        return list(dict.fromkeys([*self.amounts, *self.groups, *self.covariates]))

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


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
