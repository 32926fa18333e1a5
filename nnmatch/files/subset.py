"""Keeping the rows whose columns hold given values."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.files.columns import interpret
from nnmatch.files.records import Cells, Layout, Wanted
from nnmatch.files.rows import counted
from nnmatch.files.values import levels_meant
from nnmatch.inputs.fields import Field
from nnmatch.support.arrays import Bools
from nnmatch.support.notes import Note
from nnmatch.support.spelling import option


def conditions(where: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """A row must hold one of the values in each of the columns."""
    by_column: dict[str, list[str]] = {}
    for name, value in where:
        by_column.setdefault(name, []).append(value)
    return by_column


def subset(cells: Cells, layout: Layout) -> Cells:
    """The other columns are judged afterwards, so that rows left out cannot spoil them."""
    if not (allowed := conditions(layout.where)):
        return cells
    role = f"{layout.prefix}where"
    table = interpret(cells, Wanted(groups=tuple(allowed)), replace(layout, numeric=()))
    kept = rows_holding(table, meant_levels(allowed, table.__getitem__, role))
    cells.notes.append(left_out_note(int(kept.sum()), len(kept), role))
    return replace(cells, frame=cells.frame[kept])


def meant_levels(
    allowed: dict[str, list[str]], column: Callable[[str], pd.Series], role: str
) -> dict[str, list[Any]]:
    return {
        name: [level for value in values for level in levels_meant(column(name), value, role)]
        for name, values in allowed.items()
    }


def rows_holding(table: pd.DataFrame, levels: dict[str, list[Any]]) -> Bools:
    kept = np.ones(len(table), bool)
    for name, wanted in levels.items():
        codes, labels = Field(table[name]).levels
        kept &= np.array([*(label in wanted for label in labels), False])[codes]
    return kept


def left_out_note(n_kept: int, n_rows: int, role: str) -> Note:
    if not n_kept:
        raise ValueError(f"no row meets every condition of {option(role)}; remove one.")
    left_out = counted(n_rows - n_kept, "row")
    return Note("subset", f"{option(role)} left out {left_out} of {n_rows:,}, and kept {n_kept:,}.")
