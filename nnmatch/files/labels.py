"""Categories: one level for each meaning, however it was typed or coded."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from nnmatch.cli.messages import note
from nnmatch.files.header import fold, tidy
from nnmatch.support.spelling import brief, some

_ANSWERS = dict.fromkeys(["yes", "y", "true", "1"], "yes") | dict.fromkeys(
    ["no", "n", "false", "0"], "no"
)
_DECORATION = re.compile(r"</?[a-z][^>]*>|[*`]|(?<=[^\W\d])(?:[_. ]|-(?=\w))")
_NO_ANSWER = re.compile(
    r"\b(?:missing|refus\w+|declined|unknown|undetermined|inapplicable|skip(?:ped)?|dk|n/?a|niu"
    r"|(?:don\W?t|not) (?:know|answer|ask|appl|ascertain|record|report|stated)\w*"
    r"|not in universe|no (?:answer|response|data)|prefer not)\b"
)
_CODE = r"-?\d{1,15}(?:[.,]0{1,2})?"  # longer codes do not survive as floats


def categories(text: pd.Series, keep_case: bool) -> pd.Series:
    """Labels that differ only in spaces or case take their commonest spelling."""
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    key = tidy if keep_case else fold
    spelling: dict[str, str] = {}
    for label in counts.index:
        spelling.setdefault(key(label), tidy(label))
    if len(spelling) > 2 and is_answers(spelling):
        spelling = {word: _ANSWERS[fold(word)] for word in spelling}
    meaning = {label: spelling[key(label)] for label in counts.index}
    if merged := [f"{brief(a)} as {brief(b)}" for a, b in meaning.items() if tidy(a) != b]:
        more = f" and {len(merged) - 3:,} more" if merged[3:] else ""
        note(
            f"Column {brief(text.name)}: read {', '.join(merged[:3])}{more}. "
            "Pass --keep-case if letter case matters."
        )
    levels = sorted(set(meaning.values()), key=lambda label: (fold(label), label))
    _mention_lookalikes(text.name, levels)
    codes, labels = pd.factorize(text)
    position = {level: code for code, level in enumerate(levels)}
    recode = pd.Series([*(position[meaning[label]] for label in labels), -1]).to_numpy()
    return pd.Series(pd.Categorical.from_codes(recode[codes], pd.Index(levels)), text.index)


def _mention_lookalikes(name: Any, levels: list[str]) -> None:
    """Punctuation can carry meaning, so such labels are not merged."""
    first: dict[str, str] = {}
    for level in levels:
        if (twin := first.setdefault(_DECORATION.sub("", level), level)) != level:
            note(f"Column {brief(name)}: {some([twin, level])} are two categories.", "Warning")
            return


def groups(text: pd.Series, keep_case: bool) -> pd.Series:
    """Categories, or whole numbers if every label is one, so that 1, 01 and 1.0 agree."""
    column = categories(text, keep_case)
    levels = column.cat.categories
    if not all(re.fullmatch(_CODE, level) for level in levels):
        return column
    codes = {level: int(re.split("[.,]", level)[0]) for level in levels}
    return whole(column.map(codes).astype(float))


def whole(column: pd.Series) -> pd.Series:
    """Codes print as 3, not 3.0."""
    exact = column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all()
    return column.astype("int64") if exact else column


def is_answers(labels: Iterable[Any]) -> bool:
    """Whether every label is some way of writing yes or no."""
    return set(map(fold, labels)) <= _ANSWERS.keys()


def is_yes_or_no(labels: Iterable[Any]) -> bool:
    return set(map(fold, labels)) <= {"yes", "no", "true", "false"}


def apply_value_labels(
    codes: pd.Series, labels: Mapping[Any, str], *, is_amount: bool, is_group: bool
) -> pd.Series:
    """A Stata or SPSS column as its labels if they name categories, or else as its numbers."""
    values = sorted(codes.dropna().unique().tolist())
    named = {value: tidy(labels[value]) for value in values if value in labels}
    if not named:
        return codes
    complete, name = len(named) == len(values), brief(codes.name)
    mostly = len(named) > max(2, len(values) / 2)
    if (complete and is_yes_or_no(named.values())) if is_amount else is_group or complete or mostly:
        if not (is_group or is_amount) and len(values) > 2:
            note(f"Column {name} is read as categories, by its labels; --numeric uses its codes.")
        return _as_labels(codes, {value: named.get(value, tidy(value)) for value in values})
    is_unsigned = min((value for value in values if value not in named), default=-1) >= 0
    if gaps := {
        v: text
        for v, text in named.items()
        if _NO_ANSWER.search(fold(text)) or (is_unsigned and v < 0)
    }:
        listed = some((f"{tidy(value)} = {label}" for value, label in gaps.items()), 4)
        codes_as_flag = ",".join(f"{codes.name}={tidy(value)}" for value in gaps)
        raise ValueError(
            f"column {name} has labelled codes that look like missing values ({listed}); pass "
            f"--na-values {brief(codes_as_flag)}, or --numeric {name} if they are real amounts."
        )
    if not set(values) <= {0, 1}:
        listed = some((f"{tidy(value)} = {label}" for value, label in named.items()), 4)
        note(
            f"Column {name} is read as numbers, its labelled values too ({listed}); list any "
            "that mean missing in --na-values."
        )
    return codes


def _as_labels(codes: pd.Series, labels: dict[Any, str]) -> pd.Series:
    uses = Counter(labels.values())
    distinct = {
        code: label if label and uses[label] == 1 else f"{label} ({tidy(code)})"
        for code, label in labels.items()
    }
    return codes.map(distinct).astype(pd.CategoricalDtype(list(distinct.values())))


def treated_level(column: pd.Series, typed: str | None, labels: Mapping[Any, str]) -> Any:
    """The level that the user means, by label or by code. None leaves it to the usual rule."""
    levels = column.dropna().unique().tolist()
    by_code = {
        tidy(code): level
        for level in levels
        for code in [next((c for c, label in labels.items() if tidy(label) == level), level)]
    }
    if typed is None:
        labelled = labels and by_code.keys() == {"0", "1"} and not is_yes_or_no(levels)
        return by_code["1"] if labelled else None
    by_name = {fold(level): level for level in levels} | {tidy(level): level for level in levels}
    known = by_code | by_name
    number = re.sub(r"(?<=\d)[.,]0+$", "", tidy(typed))
    return next((known[key] for key in (tidy(typed), fold(typed), number) if key in known), typed)


def align(
    source: pd.DataFrame, target: pd.DataFrame, declared: Collection[str], keep_case: bool
) -> None:
    """Give two tables' categories the same levels, in place."""
    for name in target.columns:
        pair = [source[name], target[name]]
        kinds = [isinstance(column.dtype, pd.CategoricalDtype) for column in pair]
        if all(kinds) or (name in declared and not any(kinds)):
            both = pd.concat([whole(column).astype("string") for column in pair], ignore_index=True)
            levels = categories(both, keep_case).array
            source[name], target[name] = levels[: len(source)], levels[len(source) :]
        elif any(kinds):
            raise ValueError(
                f"Column {brief(name)} holds categories in the {('target', 'source')[kinds[0]]} "
                "and numbers in the other file; code it alike in both, or pass --numeric to use "
                "the codes behind value labels."
            )
