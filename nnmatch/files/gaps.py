"""Which cells mean "missing"."""

from collections.abc import Collection

import pandas as pd

from nnmatch.files.header import fold
from nnmatch.files.records import Layout
from nnmatch.files.values import rows_meant

MISSING_WORDS = ["na", "n/a", "n.a.", "nan", "null", ".", "<na>", "#n/a", "#null!", "\\n"]
MISSING_WORDS += ["#div/0!", "#value!", "#ref!", "#name?", "#num!"]
# In a column of words these could be categories; among numbers they cannot.
_AMONG_NUMBERS = ["-", "--", "\u2013", "\u2014", "?", "..", "missing"]
_AMONG_NUMBERS += [f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]


def own_codes(name: str, names: Collection[str], layout: Layout) -> list[str]:
    """The user's codes for one column: those given alone, and those given as COLUMN=CODE."""
    known, codes = set(map(fold, names)), []
    for entry in map(fold, layout.na_values):
        column, _, code = entry.rpartition("=")
        if column not in known:
            codes.append(entry)
        elif column == fold(name):
            codes.append(code)
    return codes


def without_words(
    text: pd.Series, codes: list[str], layout: Layout, *, among_numbers: bool = False
) -> pd.Series:
    """The cells that are neither blank nor a missing code."""
    words = ["", *codes]
    if not layout.no_default_na:
        words += [*MISSING_WORDS, *_AMONG_NUMBERS] if among_numbers else MISSING_WORDS
    is_present = text.notna() & ~text.str.lower().isin(words)
    return text if is_present.all() else text[is_present]


def without_codes(column: pd.Series, codes: list[str]) -> pd.Series:
    """The cells that none of the user's codes means: -99 also stands for -99.0."""
    for code in codes:
        column = column[~rows_meant(column, code)]
    return column
