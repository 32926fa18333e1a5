"""Finding the header, and the requested columns in it."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from nnmatch.support.spelling import brief, option, setting, some

SEARCHED_ROWS = 200
Row = Sequence[Any]
_INVISIBLE = re.compile(r"[\x00\u200b\u200e\u200f\u2060\ufeff]|\x1b\[[\d;]*m")
_NAME = re.compile(r"[^,;\t|]*[^\W\d_][^,;\t|]*")


class MissingColumnsError(ValueError):
    def __init__(self, names: list[str], header: list[str]) -> None:
        spelled = {fold(name): name for name in header if name}
        near = get_close_matches(fold(names[0]), spelled, n=1)
        hint = f"Did you mean {brief(spelled[near[0]])}? " if near else ""
        check = f" If that is several, pass {option('delimiter')}." if len(spelled) == 1 else ""
        super().__init__(
            f"no column is named {some(names)}. {hint}"
            f"The columns are {some(spelled.values(), 25)}.{check}"
        )
        self.names = names


def tidy(cell: Any) -> str:
    """A cell as text, with one spelling of each accent and no stray spaces."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", str(cell))).split())


def fold(cell: Any) -> str:
    return unicodedata.normalize("NFKC", tidy(cell)).casefold()


def names_held(row: Row, names: Sequence[str]) -> int:
    return len(_folded(tuple(names)).intersection(map(fold, row))) if names else 0


@lru_cache(maxsize=1)
def _folded(names: tuple[str, ...]) -> frozenset[str]:
    """Every row that could be the header is held against the same names."""
    return frozenset(map(fold, names))


def likeness(row: Row, names: Sequence[str]) -> tuple[int, int]:
    """How much a row looks like the header: requested names, then any distinct words."""
    words = {cell for cell in row if isinstance(cell, str) and _NAME.fullmatch(cell)}
    return names_held(row, names), len(words)


def find_header(rows: Sequence[Row], names: Sequence[str]) -> int:
    """The position of the first row that looks most like the header."""
    if not any(tidy(cell) for row in rows for cell in row):
        raise ValueError("the file is empty; export it again.")
    needed = len(_folded(tuple(names)))
    for position, row in enumerate(rows):
        if names and names_held(row, names) == needed:
            return position
    return max(range(len(rows)), key=lambda position: likeness(rows[position], names))


def locate(header: Row, names: Sequence[str], duplicates: str | None) -> dict[str, int]:
    """Each name's position. Letter case counts only where it tells two columns apart."""
    spelled, folded = list(map(tidy, header)), list(map(fold, header))
    if lacking := [name for name in names if fold(name) not in folded]:
        raise MissingColumnsError(lacking, spelled)
    taken: dict[int, str] = {}
    for name in names:
        heads, key = (spelled, tidy(name)) if tidy(name) in spelled else (folded, fold(name))
        found = [position for position, head in enumerate(heads) if head == key]
        if len(found) > 1 and not duplicates:
            raise ValueError(
                f"columns {some(position + 1 for position in found)} are all named {brief(name)}; "
                f"rename all but one, or pass {setting('duplicate_columns', 'first')} (or last)."
            )
        position = found[-1 if duplicates == "last" else 0]
        if taken.setdefault(position, name) != name:
            raise ValueError(f"{some([taken[position], name])} are one column; spell it one way.")
    return {name: position for position, name in taken.items()}
