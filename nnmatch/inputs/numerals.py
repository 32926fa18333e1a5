"""Numbers written as text: decimal marks, thousands, signs, currencies and percentages."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from nnmatch.support.arrays import Floats
from nnmatch.support.spelling import brief, setting

TEXT = pd.StringDtype("pyarrow")
_SYMBOLS = "$€£¥₹%"
_SAMPLE = 1000


def _pattern(mark: str, other: str) -> str:
    # Groups of two before the last three are the Indian style.
    grouped = rf"[1-9]\d{{0,2}}(?:[{other}' ]\d{{2,3}})*[{other}' ]\d{{3}}"
    return rf"[-+]?(?:(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity)"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


@dataclass(frozen=True)
class Readings:
    """A column's values under each decimal mark that fits all its cells."""

    text: pd.Series
    by_mark: dict[str, Floats]

    @property
    def evidence(self) -> set[str]:
        """The mark that this column proves, if any."""
        return set(self.by_mark) if len(self.by_mark) == 1 else set()

    def settle(self, evidence: Collection[str], point_is_usual: bool) -> Floats:
        """The values. Where both marks fit and disagree, the other columns decide."""
        first, *others = self.by_mark.values()
        if not others or not (differs := first != others[0]).any():
            return first
        if len(evidence) == 1:
            return self.by_mark[next(iter(evidence))]
        example = self.text[differs].iloc[0]
        if point_is_usual and not evidence and "." in example:
            return self.by_mark["."]
        raise ValueError(
            f"column {brief(self.text.name)} has {brief(example)} in data row "
            f"{self.text.index[differs][0]}, whose mark could be for decimals or for thousands; "
            f"pass {setting('decimal', 'point')} or {setting('decimal', 'comma')}."
        )


def read_numbers(text: pd.Series, decimal: str | None) -> Readings | None:
    """The readings of cells that are all numbers; otherwise None."""
    marks = decimal or ".,"
    if "." in marks and (plain := _read_plain(text)) is not None:
        if not text.str.contains(".", regex=False).any():
            return Readings(text, dict.fromkeys(marks, plain))
        if not _fits(text.iloc[:_SAMPLE], ",").all():
            return Readings(text, {".": plain})
    if not looks_numeric(text.iloc[:_SAMPLE]).all() or odd_symbols(text).any():
        return None
    bare = _bare(text)
    scale = 100 if text.iloc[:1].str.contains("%").any() else 1
    by_mark = {
        mark: _cast(bare.str.replace(rf"[^-+\w{mark}]", "", regex=True).str.replace(",", "."))
        / scale
        for mark in marks
        if _fits(bare, mark).all()
    }
    return Readings(text, by_mark) if by_mark else None


def looks_numeric(text: pd.Series, marks: str = ".,") -> pd.Series:
    bare = _bare(text)
    return _fits(bare, marks[0]) | _fits(bare, marks[-1])


def odd_symbols(text: pd.Series) -> pd.Series:
    """Cells in another currency than the first, or bare numbers among percentages."""
    symbols = text.str.replace(f"[^{_SYMBOLS}]", "", regex=True)
    first = symbols[symbols != ""].iloc[:1].tolist()
    return ~symbols.isin(first if first == ["%"] else [*first, ""])


def _fits(text: pd.Series, mark: str) -> pd.Series:
    return text.str.fullmatch(_PATTERNS[mark]).astype(bool)


def _bare(text: pd.Series) -> pd.Series:
    """Without symbols, and with the sign in front as a plain hyphen."""
    if text.str.contains(r"[^ -~]").any():
        text = text.str.normalize("NFKC").astype(text.dtype)
        text = text.str.replace("[\u2212\u2013]", "-", regex=True).str.replace("\u2019", "'")
    text = text.str.lower().str.replace(f" *[{_SYMBOLS}] *", "", regex=True).str.strip()
    if text.str.endswith((")", "-")).any():
        for negative in (r"^\((.+)\)$", r"^(.+)-$"):
            text = text.str.replace(negative, r"-\1", regex=True)
    return text


def _read_plain(text: pd.Series) -> Floats | None:
    try:
        _cast(text.iloc[:_SAMPLE])  # fails early on a column of words
        return _cast(text)
    except pa.ArrowInvalid:
        return None


def _cast(text: pd.Series) -> Floats:
    return np.asarray(pa.array(text).cast(pa.float64()), np.float64)
