"""Keeping the rows whose columns hold given values."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nnmatch.files.columns import interpret
from nnmatch.files.records import Cells, Layout, Wanted
from nnmatch.files.rows import counted
from nnmatch.files.values import levels_meant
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
    kept = np.ones(len(table), bool)
    for name, values in allowed.items():
        levels = [level for value in values for level in levels_meant(table[name], value, role)]
        kept &= table[name].isin(levels).to_numpy(bool)
    cells.notes.append(left_out_note(int(kept.sum()), len(kept), role))
    return replace(cells, frame=cells.frame[kept])


def left_out_note(n_kept: int, n_rows: int, role: str) -> Note:
    if not n_kept:
        raise ValueError(f"no row meets every condition of {option(role)}; remove one.")
    left_out = counted(n_rows - n_kept, "row")
    return Note("subset", f"{option(role)} left out {left_out} of {n_rows:,}, and kept {n_kept:,}.")
