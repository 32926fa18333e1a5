"""Whether a column can play its part: as a measurement or as a category."""

import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnmatch.inputs.fields import CodedLabel, Field
from nnmatch.inputs.numerals import TEXT, looks_numeric
from nnmatch.support.arrays import Floats
from nnmatch.support.spelling import advice, brief, option, some

MAX_LEVELS = 50_000
_FEW_LABELS = 10
_MISSING_LIKE = {"na", "n/a", "nan", "null", "none", "missing", "unknown", ".", "-", "?"}
_YES_NO = ({"1": True, "0": False}, {"yes": True, "no": False}, {"true": True, "false": False})
_STARTS_AS_NUMBER = re.compile(r"\W*\d")
_DATE = re.compile(
    r"(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|\d\d[A-Za-z]{3}\d{4}"
    r"|[A-Za-z]{3,9} \d{1,2}, \d{4})(?:[ T]\d.*)?|\d{1,2}:\d\d(?::.*)?"
)
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([A-Za-zµ°][A-Za-z/²]*?)s?")


class Disguise(NamedTuple):
    """Text that is really a quantity."""

    kind: str  # "numbers", "dates" or "numbers with a unit"
    alike: list[str]  # the labels of that kind
    strays: list[str]  # the others


def measurements(field: Field, role: str) -> Floats:
    """A column that must hold numbers (or yes and no), NaN where it is missing."""
    if field.holds_numbers and not field.is_time:
        return field.numbers
    codes, labels = field.levels
    distinct = Field(pd.Series(labels))
    meanings = labels if distinct.holds_numbers and not distinct.is_time else yes_or_no(labels)
    if meanings is None:
        words = [label for label in labels if not _STARTS_AS_NUMBER.match(str(label))]
        kind, example = "text", "0 and 1 for an event"
        if distinct.is_time:
            kind, example = "dates or times", "such as days or years"
        raise ValueError(
            f"The {role} {brief(field.name)} holds {kind}, such as {some(words or labels, 3)}; "
            f"convert it to numbers ({example})."
        )
    return np.array([*meanings, np.nan], np.float64)[codes]


def yes_or_no(labels: list[Any]) -> list[bool] | None:
    """What each label means, if all are yes or no. Failing that, codes of 0 and 1 decide."""
    words = [str(int(label) if label in (0, 1) else label).strip().lower() for label in labels]
    for vocabulary in _YES_NO:
        if set(words) <= vocabulary.keys():
            return [vocabulary[word] for word in words]
    if all(isinstance(label, CodedLabel) for label in labels):
        return yes_or_no([label.code for label in labels])
    return None


def refuse_times_beside_numbers(samples: list[Field]) -> None:
    """One column of several tables. Numbers may count days from any start, as Excel's do."""
    if len({field.is_time for field in samples}) > 1:
        raise ValueError(
            f"Column {brief(samples[0].name)} holds dates or times in one table and not in the "
            "other; give it one type in both."
        )


def is_identifier(n_labels: int, n_rows: int) -> bool:
    return n_labels >= _FEW_LABELS and n_labels > n_rows / 2


def can_be_category(n_labels: int, n_rows: int) -> bool:
    return n_labels <= MAX_LEVELS and not is_identifier(n_labels, n_rows)


def check_category(column: Hashable, labels: list[Any], n_rows: int, declared: bool) -> None:
    """Refuse a column that would make nonsense as categories."""
    name = brief(column)
    if not declared and (fault := _fault_of_text(labels)):
        declare = advice(
            in_python="give it a categorical dtype (or list it in `categorical`, if the call has "
            "that option)",
            on_command_line=f"list it in {option('categorical')}",
        )
        if can_be_category(len(labels), n_rows):
            fault += f", or, if these really are categories, {declare}"
        raise ValueError(f"Column {name} {fault}.")
    if is_identifier(len(labels), n_rows):
        raise ValueError(
            f"Column {name} has {len(labels):,} distinct values in {n_rows:,} rows, so it "
            "looks like an identifier; leave it out, or group its values."
        )
    if len(labels) > MAX_LEVELS:
        raise ValueError(
            f"Column {name} has {len(labels):,} categories and the limit is {MAX_LEVELS:,}; "
            f"group them, or move it from the covariates to {option('exact')}."
        )


def disguise(counts: Mapping[str, int], tolerated: int = 0) -> Disguise | None:
    """What these labels mostly are, if not categories.

    Up to `tolerated` labels of a kind may pass as categories, as 0 and 1 do beside "2+".
    """

    def found(kind: str, alike: list[str]) -> Disguise:
        return Disguise(kind, alike, sorted(counts.keys() - alike, key=order.__getitem__))

    order = {label: position for position, label in enumerate(counts)}
    dates = list(filter(_DATE.fullmatch, counts))
    if len(dates) > max(tolerated, len(counts) / 2):
        return found("dates", dates)
    if not (numbers := list(filter(_STARTS_AS_NUMBER.match, counts))):
        return None
    units = {label: unit[1].lower() for label in numbers if (unit := _WITH_UNIT.fullmatch(label))}
    text = pd.Series(numbers, dtype=TEXT)
    numbers = text[looks_numeric(text)].tolist()
    words = counts.keys() - numbers
    most_rows = 2 * sum(counts[number] for number in numbers) >= sum(counts.values())
    only_gaps = numbers and all(word.lower() in _MISSING_LIKE for word in words)
    if only_gaps or (len(numbers) > tolerated and (most_rows or len(numbers) >= len(words))):
        return found("numbers", numbers)
    if len(units) > max(tolerated, 2):
        in_one_unit = pd.Series(units).value_counts().max()
        if in_one_unit + len(numbers) > 0.75 * len(counts):
            return found("numbers with a unit", list(units))
    return None


def _fault_of_text(labels: list[Any]) -> str | None:
    """A quantity stored as text, or one label spelled in two ways; and the remedy."""
    if any(isinstance(label, complex) for label in labels):
        return "holds complex values; convert them to real numbers"
    texts = [str(label).strip() for label in labels]
    if found := disguise(dict.fromkeys(texts, 1), tolerated=_FEW_LABELS):
        strays = f" beside {some(found.strays, 3)}" if found.strays else ""
        example = brief(found.alike[0])
        return f"is text but looks like {found.kind} ({example}{strays}); {_conversion(found)}"
    first: dict[str, Any] = {}
    for label, text in zip(labels, texts, strict=True):
        if (twin := first.setdefault(text.casefold(), label)) is not label:
            return (
                f"has labels that differ only in case or spaces ({some([twin, label])}); "
                "spell them alike"
            )
    return None


def _conversion(found: Disguise) -> str:
    call = "pandas.to_datetime" if found.kind == "dates" else "pandas.to_numeric"
    if found.strays:
        call += "(..., errors='coerce')"
    is_bare = found.kind == "dates" or pd.to_numeric(pd.Series(found.alike), "coerce").notna().all()
    first = "" if is_bare else "leave only digits, a sign and a decimal point, then "
    return advice(
        in_python=f"{first}convert it with {call}",
        on_command_line=f"list it in {option('numeric')} (not with --scheduler)",
    )
