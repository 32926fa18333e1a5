"""Deciding whether each column holds numbers or categories. Anything in between is refused."""

import pandas as pd
from pandas.api import types

from nnmatch.files import gaps, labels
from nnmatch.files.header import tidy
from nnmatch.files.numbers import Readings, looks_numeric, odd_symbols, read_numbers
from nnmatch.files.records import Cells, Layout, Wanted
from nnmatch.support.spelling import brief

_TEXT = pd.StringDtype("pyarrow")
_DATE = (
    r"(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4})(?:[ T]\d.*)?"
    r"|\d{1,2}:\d\d(?::.*)?"
)
_WITH_UNIT = r"[-+]?\d[\d.,]* ?[A-Za-zµ°][A-Za-z/²]*"


def interpret(cells: Cells, wanted: Wanted, layout: Layout) -> pd.DataFrame:
    """Every analysed column as numbers or as a categorical."""
    columns: dict[str, pd.Series] = {}
    written: dict[str, Readings] = {}
    missing = {name: gaps.own_codes(name, wanted.names, layout) for name in wanted.analysed}
    for name, codes in missing.items():
        column, is_group = cells.frame[name], name in wanted.groups
        if isinstance(column.dtype, pd.CategoricalDtype):
            column, is_group = column.astype(object), name not in wanted.amounts
        if not is_group and types.infer_dtype(column) in ("integer", "floating", "decimal"):
            column = column.astype(float)
        if types.is_numeric_dtype(column):
            columns[name] = _coded(gaps.mask_numbers(column, codes), cells, wanted, layout)
            continue
        text = _as_text(column)
        if is_group:
            found = labels.groups(gaps.without_words(text, codes, layout), layout.keep_case)
            columns[name] = gaps.mask_numbers(found, codes)
            continue
        # A workbook's own numbers are exact; only its text has a decimal mark to settle.
        stored = _stored_numbers(column)
        present = gaps.without_words(text, codes, layout, among_numbers=True)
        typed = present.drop(stored.index, errors="ignore") if len(stored) else present
        if (readings := read_numbers(typed, layout.decimal)) is not None:
            columns[name], written[name] = stored, readings
        else:
            _refuse_near_numbers(present, typed, layout)
            columns[name] = labels.categories(
                gaps.without_words(text, codes, layout), layout.keep_case
            )
    evidence = {mark for readings in written.values() for mark in readings.evidence}
    for name, readings in written.items():
        values = pd.Series(readings.settle(evidence, cells.point_is_usual), readings.text.index)
        whole = pd.concat([columns[name], values]) if len(columns[name]) else values
        columns[name] = gaps.mask_numbers(whole, missing[name])
    index = cells.frame.index
    return pd.DataFrame({name: column.reindex(index) for name, column in columns.items()})


def _coded(column: pd.Series, cells: Cells, wanted: Wanted, layout: Layout) -> pd.Series:
    name = str(column.name)
    is_group = name in wanted.groups
    if name in cells.value_labels and name not in layout.numeric:
        column = labels.apply_value_labels(
            column, cells.value_labels[name], is_amount=name in wanted.amounts, is_group=is_group
        )
    return labels.whole(column) if is_group else column


def _as_text(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(
            lambda cell: cell if isinstance(cell, str) else tidy(cell), na_action="ignore"
        )
    return column.astype(_TEXT).str.strip()


def _stored_numbers(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):
        return pd.Series(dtype=float)
    return column.loc[[type(cell) in (int, float) for cell in column]].astype(float)


def _refuse_near_numbers(present: pd.Series, typed: pd.Series, layout: Layout) -> None:
    """Read as categories, such a column would give a wrong answer and no sign of it."""
    distinct = present.drop_duplicates()
    numeric = looks_numeric(distinct)
    accept = "or list the column in --categorical"

    def refuse(cells: pd.Series, fault: str) -> ValueError:
        return ValueError(
            f"column {brief(present.name)} has {brief(cells.iloc[0])} in data row "
            f"{cells.index[0]}, {fault}"
        )

    if numeric.all():
        if (odd := odd_symbols(typed)).any():
            raise refuse(typed[odd], "which is not in the units of the others; make them agree.")
        mark = layout.decimal or max(".,", key=lambda mark: looks_numeric(typed, mark).sum())
        raise refuse(
            typed[~looks_numeric(typed, mark)],
            f"which does not fit the decimal mark {mark!r}; use one mark throughout, and check "
            "--decimal.",
        )
    if numeric.mean() >= 0.5 or present.isin(distinct[numeric]).mean() >= 0.5:
        if labels.is_answers(distinct):
            return
        words = distinct[~numeric]
        raise refuse(
            words,
            f"among numbers; correct it, or pass --na-values {brief(words.iloc[0])} if it means "
            f"missing, or {layout.skip_flag} {words.index[0]} if the row is not data, {accept}.",
        )
    if (dates := distinct.str.fullmatch(_DATE)).mean() > 0.5:
        raise refuse(distinct[dates], f"a date or time; give it as a number of days, {accept}.")
    measured = distinct[distinct.str.fullmatch(_WITH_UNIT)]
    units = measured.str.replace(r"^[-+\d., ]+", "", regex=True).str.lower().str.rstrip("s")
    if len(measured) > 2 and units.value_counts().max() + numeric.sum() > 0.75 * len(distinct):
        raise refuse(measured, f"a number with a unit; remove the units, {accept}.")
