"""Giving each column of a file a type. What that type means is for `inputs.fields` to say."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from pandas.api import types

from nnmatch.files import gaps, labels
from nnmatch.files.dates import read_dates
from nnmatch.files.header import fold, tidy
from nnmatch.files.records import Cells, Layout, Wanted, listing
from nnmatch.inputs.columns import can_be_category, disguise, is_identifier
from nnmatch.inputs.fields import Field
from nnmatch.inputs.numerals import TEXT, Readings, looks_numeric, odd_symbols, read_numbers
from nnmatch.support.notes import Note
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief, option

_INTEGER = r"[-+]?\d+"


@dataclass(frozen=True)
class _Column:
    """One column of a file, and what is asked of it. Its readings leave out the gaps."""

    name: str
    cells: Cells
    layout: Layout
    missing: list[str]
    is_group: bool
    is_amount: bool
    may_be_unused: bool
    is_copied: bool

    @property
    def is_numeric(self) -> bool:
        return self.name in self.layout.numeric

    def text(self, *, among_numbers: bool = False) -> pd.Series:
        text = as_text(self.cells.frame[self.name])
        return gaps.without_words(text, self.missing, self.layout, among_numbers=among_numbers)


@dataclass(frozen=True)
class _Written:
    """Numbers whose decimal mark the file's other columns may have to settle."""

    readings: Readings
    stored: pd.Series  # a workbook's own numbers, which are exact


def interpret(cells: Cells, wanted: Wanted, layout: Layout) -> pd.DataFrame:
    """Every analysed column as numbers, dates or categories."""
    columns = [
        _Column(
            name,
            _alone(cells, name),
            layout,
            gaps.own_codes(name, wanted.names, layout),
            is_group=name in wanted.groups,
            is_amount=name in wanted.amounts,
            may_be_unused=name in wanted.others,
            is_copied=wanted.are_copied,
        )
        for name in wanted.analysed
    ]
    results = Runtime().map(_read_or_error, columns, len(cells.frame) * len(columns) / 4)
    found = {
        column.name: _left_as_text(column, result) if isinstance(result, ValueError) else result
        for column, result in zip(columns, results, strict=True)
    }
    written = [values for values in found.values() if isinstance(values, _Written)]
    evidence = {mark for values in written for mark in values.readings.evidence}
    table = {}
    for column in columns:
        if isinstance(values := found[column.name], _Written):
            try:
                values = _settled(column, values, evidence)
            except ValueError as error:
                values = _left_as_text(column, error)
        table[column.name] = _on_every_row(values, cells.frame.index)
        cells.notes.extend(column.cells.notes)
    return pd.DataFrame(table, cells.frame.index)


def as_text(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(
            lambda cell: cell if isinstance(cell, str) else tidy(cell), na_action="ignore"
        )
    return column.astype(TEXT).str.strip()


def _alone(cells: Cells, name: str) -> Cells:
    """One column for a thread. Neither the notes nor a pandas index can safely be shared."""
    index = cells.frame.index.copy(deep=True)
    return replace(cells, frame=cells.frame[[name]].set_axis(index), notes=[])


def _read_or_error(column: _Column) -> pd.Series | _Written | ValueError:
    try:
        return _read(column)
    except ValueError as error:
        return error


def _read(column: _Column) -> pd.Series | _Written:
    field = Field(column.cells.frame[column.name])
    value_labels = column.cells.value_labels.get(column.name, {})
    if field.is_categorical:
        is_text = column.is_amount or column.is_numeric
    elif field.holds_numbers:
        is_text = False
    else:
        is_text = not column.cells.has_types or types.infer_dtype(field.column) == "string"
    if is_text and value_labels:
        codes = column.text(among_numbers=column.is_amount)
        return _coded(column, *labels.with_numeric_codes(codes, value_labels))
    if is_text:
        return _from_text(column)
    values = field.column.dropna()
    is_object = values.dtype == object and field.holds_numbers and not field.is_time
    if is_object and not (abs(field.numbers) >= 2**53).any():
        values = pd.to_numeric(values)
    return _coded(column, values, value_labels)


def _coded(column: _Column, codes: pd.Series, value_labels: Mapping[Any, str]) -> pd.Series:
    """Values that have a type already, as their labels if those name categories."""
    by_label = [tidy(code) for code, text in value_labels.items() if fold(text) in column.missing]
    codes = gaps.without_codes(codes, column.missing + by_label)
    if value_labels and not column.is_numeric:
        roles = {"is_amount": column.is_amount, "is_group": column.is_group}
        if labels.name_categories(codes, value_labels, **roles):
            if not any(roles.values()) and codes.dtype.kind in "fiu" and codes.nunique() > 2:
                remark = (
                    f"Column {brief(column.name)} is read as categories, by its labels; "
                    f"{option('numeric')} uses its codes."
                )
                column.cells.notes.append(Note("labelled categories", remark, facts=column.name))
            return labels.as_labels(codes, value_labels)
        labels.check_labelled_amounts(codes, value_labels, column.cells.notes)
    return labels.whole(codes) if column.is_group else codes


def _from_text(column: _Column) -> pd.Series | _Written:
    layout, notes = column.layout, column.cells.notes
    if column.is_group:
        groups = labels.groups(column.text(), layout.keep_case, notes)
        return gaps.without_codes(groups, column.missing)
    present = column.text(among_numbers=True)
    cells, stored = column.cells.frame[column.name], pd.Series(dtype=float)
    if cells.dtype == object:
        cells = cells.loc[present.index]
        if Field(cells).is_time:
            return cells
        stored = cells.loc[[type(cell) in (int, float) for cell in cells]].astype(float)
    typed = present.drop(stored.index) if len(stored) else present
    if column.is_copied and typed.str.fullmatch(r"0\d+").any():
        return column.text()
    if (readings := read_numbers(typed, layout.decimal)) is not None:
        # Whole numbers that were stored as text may be codes, and only the user can say.
        is_open = column.cells.has_types and not (column.is_amount or column.is_numeric)
        if is_open and typed.nunique() > 2 and typed.str.fullmatch(_INTEGER).all():
            return typed
        return _Written(readings, stored)
    if (dates := read_dates(present, layout.date_order)) is not None:
        return dates
    counts = present.value_counts(sort=False)
    _refuse_near_numbers(column, present, typed, dict(zip(counts.index, counts, strict=True)))
    if column.may_be_unused and is_identifier(len(counts), len(present)):
        return column.text()  # keys, in which letter case may matter
    return labels.categories(column.text(), layout.keep_case, notes)


def _settled(column: _Column, written: _Written, evidence: set[str]) -> pd.Series:
    text = written.readings.text
    numbers = written.readings.settle(evidence, column.cells.point_is_usual)
    values: pd.Series = pd.Series(numbers, text.index)
    if len(written.stored):
        values = pd.concat([written.stored, values])
    elif max(values.max(), -values.min()) >= 2**53 and text.str.fullmatch(_INTEGER).all():
        values = pd.Series(list(map(int, text)), text.index)  # keys, which floats would merge
    return labels.whole(gaps.without_codes(values, column.missing))


def _on_every_row(values: pd.Series, index: pd.Index) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype) and not values.value_counts().all():
        values = values.cat.remove_unused_categories()
    if len(values) < len(index) and values.dtype.kind in "iu" and (values.abs() >= 2**53).any():
        values = values.convert_dtypes()
    return values.reindex(index)


def _left_as_text(column: _Column, error: ValueError) -> pd.Series:
    """A doubtful column that nobody named stops nothing. As text, it is checked when used."""
    if not column.may_be_unused:
        raise error
    column.cells.notes.append(Note("left as text", f"Left as text: {error}", facts=column.name))
    value_labels = column.cells.value_labels.get(column.name, {})
    return column.text().replace({tidy(code): text for code, text in value_labels.items()})


def _refuse_near_numbers(
    column: _Column, present: pd.Series, typed: pd.Series, counts: dict[str, int]
) -> None:
    """Read as categories, such a column would give a wrong answer and no sign of it."""

    def row_of(cell: str) -> int:
        return int(present.index[present == cell][0])

    def refusal(cell: str, fault: str) -> ValueError:
        return ValueError(
            f"column {brief(column.name)} has {brief(cell)} in data row {row_of(cell)}, {fault}."
        )

    if (found := disguise(counts)) is None or labels.is_answers(counts):
        return
    accept = ""
    if not column.is_amount and can_be_category(len(counts), len(column.cells.frame)):
        accept = f", or {listing('categorical', [column.name])} if these are categories"
    if found.kind == "numbers with a unit":
        raise refusal(found.alike[0], f"a number with a unit; remove the units{accept}")
    if found.strays:
        stray = found.strays[0]
        raise refusal(
            stray,
            f"among {found.kind}; correct it, or pass "
            f"{listing('na_values', [*column.layout.na_values, stray])} if it means missing, or "
            f"{column.layout.skipping(row_of(stray))} if the row is not data{accept}",
        )
    if found.kind == "dates":
        raise refusal(
            found.alike[0],
            "but not every cell is a date in full, between the years 1678 and 2261; "
            f"write each like 2024-12-31{accept}",
        )
    if (odd := odd_symbols(typed)).any():
        raise refusal(
            typed[odd].iloc[0], "which is not in the units of the others; make them agree"
        )
    mark = column.layout.decimal or max(".,", key=lambda mark: looks_numeric(typed, mark).sum())
    raise refusal(
        typed[~looks_numeric(typed, mark)].iloc[0],
        f"which does not fit the decimal mark {mark!r}; use one mark throughout, and check "
        f"{option('decimal')}",
    )
