"""Categories: one level for each meaning, however it was typed or coded."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from nnmatch.files.header import fold, tidy
from nnmatch.files.records import listing
from nnmatch.files.values import number_in
from nnmatch.inputs.columns import refuse_times_beside_numbers
from nnmatch.inputs.fields import CodedLabel, Field
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note
from nnmatch.support.spelling import brief, option, setting, some

_ANSWERS = dict.fromkeys(["yes", "y", "true", "1"], "yes") | dict.fromkeys(
    ["no", "n", "false", "0"], "no"
)
_DECORATION = re.compile(r"</?[a-z][^>]*>|&[a-z]+;|[*`]|(?<=[^\W\d])(?:[_. ]|-(?=\w))")
_NO_ANSWER = re.compile(
    r"\b(?:missing|refus\w+|declined|unknown|undetermined|inapplicable|skip(?:ped)?|dk|n/?a|niu"
    r"|(?:don\W?t|not) (?:know|answer|ask|appl|ascertain|record|report|stated)\w*"
    r"|not in universe|no (?:answer|response|data)|prefer not)\b"
)
_ALLELE_PAIRS = re.compile(r"(?:([a-z])/?\1 ?)+")
_CODE = r"-?\d{1,15}(?:[.,]0{1,2})?"  # longer codes do not survive as floats


def categories(text: pd.Series, keep_case: bool, notes: list[Note]) -> pd.Series:
    """Labels that differ only in spaces or case take their commonest spelling."""
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    key = tidy if keep_case or _are_genotypes(counts.index) else fold
    spelling: dict[str, str] = {}
    for label in counts.index:
        spelling.setdefault(key(label), tidy(label))
    if len(spelling) > 2 and is_answers(spelling):
        spelling = {word: _ANSWERS[fold(word)] for word in spelling}
    meaning = {label: spelling[key(label)] for label in counts.index}
    if merged := [f"{brief(a)} as {brief(b)}" for a, b in meaning.items() if tidy(a) != b]:
        more = f" and {len(merged) - 3:,} more" if len(merged) > 3 else ""
        remark = (
            f"Column {brief(text.name)}: read {', '.join(merged[:3])}{more}. "
            f"Pass {setting('keep_case', True)} if letter case matters."
        )
        notes.append(Note("merged labels", remark, CovariateWarning, text.name))
    levels = sorted(set(meaning.values()), key=lambda label: (fold(label), label))
    _mention_lookalikes(text.name, levels, notes)
    codes, labels = pd.factorize(text)
    position = {level: code for code, level in enumerate(levels)}
    recode = pd.Series([*(position[meaning[label]] for label in labels), -1]).to_numpy()
    return pd.Series(
        pd.Categorical.from_codes(recode[codes], pd.Index(levels)), text.index, name=text.name
    )


def _are_genotypes(labels: Iterable[str]) -> bool:
    """Such as AA, Aa and aa, which letter case alone tells apart."""
    folded = set(map(fold, labels))
    return len(folded) == 1 and bool(_ALLELE_PAIRS.fullmatch(folded.pop()))


def _mention_lookalikes(name: Any, levels: list[str], notes: list[Note]) -> None:
    """Punctuation can carry meaning, so such labels are not merged."""
    first: dict[str, str] = {}
    for level in levels:
        if (twin := first.setdefault(_DECORATION.sub("", level), level)) != level:
            remark = f"Column {brief(name)}: {some([twin, level])} are two categories."
            notes.append(Note("similar labels", remark, CovariateWarning, name))
            return


def groups(text: pd.Series, keep_case: bool, notes: list[Note]) -> pd.Series:
    """Categories, or whole numbers if every label is one, so that 1, 01 and 1.0 agree."""
    column = categories(text, keep_case, notes)
    levels = column.cat.categories
    if not all(re.fullmatch(_CODE, level) for level in levels):
        return column
    codes = {level: int(re.split("[.,]", level)[0]) for level in levels}
    return whole(column.map(codes).astype(float))


def whole(column: pd.Series) -> pd.Series:
    """Codes print as 3, not 3.0."""
    if column.dtype.kind != "f" or not (column.round() == column).all():
        return column
    return column.astype("int64") if (column.abs() < 2**53).all() else column


def is_answers(labels: Iterable[Any]) -> bool:
    """Whether every label is some way of writing yes or no."""
    return set(map(fold, labels)) <= _ANSWERS.keys()


def is_yes_or_no(labels: Iterable[Any]) -> bool:
    return set(map(fold, labels)) <= {"yes", "no", "true", "false"}


def with_numeric_codes(
    codes: pd.Series, labels: Mapping[Any, str]
) -> tuple[pd.Series, Mapping[Any, str]]:
    """SPSS labels text too. Codes such as "1" and "2" then follow the rules for numbers."""
    labels = {tidy(code): label for code, label in labels.items()}
    numbers = {code: number_in(code) for code in codes.unique()}
    exact = {code: float(n) for code, n in numbers.items() if n is not None and abs(n) < 2**53}
    if len(set(exact.values())) < len(numbers):
        return codes, labels
    by_number = {exact[code]: label for code, label in labels.items() if code in exact}
    return codes.map(exact).astype(float), by_number


def name_categories(
    codes: pd.Series, labels: Mapping[Any, str], *, is_amount: bool, is_group: bool
) -> bool:
    """Whether a column's value labels name categories, and not a few special amounts."""
    values = codes.unique().tolist()
    named = [labels[value] for value in values if value in labels]
    if not named:
        return False
    if any(isinstance(value, str) for value in values):
        return True
    if is_amount:
        return len(named) == len(values) and is_yes_or_no(named)
    return is_group or len(named) == len(values) or len(named) > max(2, len(values) / 2)


def as_labels(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """A category for each code, in the codes' order."""
    texts = {code: tidy(labels.get(code, code)) for code in sorted(codes.unique().tolist())}
    uses = Counter(texts.values())
    levels = [
        CodedLabel.of(text if text and uses[text] == 1 else f"{text} ({tidy(code)})", code)
        for code, text in texts.items()
    ]
    positions = pd.Index(list(texts)).get_indexer(pd.Index(codes))
    column = pd.Categorical.from_codes(positions.tolist(), pd.Index(levels, dtype=object))
    return pd.Series(column, codes.index, name=codes.name)


def check_labelled_amounts(codes: pd.Series, labels: Mapping[Any, str], notes: list[Note]) -> None:
    """Refuse to take a code for "no answer" as an amount, and mention any other label."""
    values, name = sorted(codes.unique().tolist()), str(codes.name)
    named = {value: f"{tidy(value)} = {tidy(labels[value])}" for value in values if value in labels}
    is_unsigned = min((value for value in values if value not in named), default=-1) >= 0
    if gaps := [v for v in named if _NO_ANSWER.search(fold(labels[v])) or (is_unsigned and v < 0)]:
        as_missing = listing("na_values", (f"{name}={tidy(value)}" for value in gaps))
        raise ValueError(
            f"column {brief(name)} has labelled codes that look like missing values "
            f"({some(map(named.get, gaps), 4)}); pass {as_missing}, or "
            f"{listing('numeric', [name])} if they are real amounts."
        )
    if named and not set(values) <= {0, 1}:
        remark = (
            f"Column {brief(name)} is read as numbers, its labelled values too "
            f"({some(named.values(), 4)}); list any that mean missing in {option('na_values')}."
        )
        notes.append(Note("labelled numbers", remark, facts=name))


def align(
    source: pd.DataFrame, target: pd.DataFrame, declared: Collection[str], keep_case: bool
) -> list[Note]:
    """Give two tables' categories the same levels, in place."""
    notes: list[Note] = []
    for name in target.columns:
        pair = [source[name], target[name]]
        fields = [Field(column) for column in pair]
        refuse_times_beside_numbers(fields)
        kinds = [field.is_categorical for field in fields]
        if all(kinds) or (name in declared and not any(kinds)):
            both = pd.concat([whole(column).astype("string") for column in pair], ignore_index=True)
            levels = categories(both, keep_case, notes).array
            source[name], target[name] = levels[: len(source)], levels[len(source) :]
        elif any(kinds):
            raise ValueError(
                f"Column {brief(name)} holds categories in the {('target', 'source')[kinds[0]]} "
                "and numbers in the other file; code it alike in both, or pass "
                f"{listing('numeric', [name])} to use the codes behind its labels."
            )
    return notes
