"""Dates written as text."""

import pandas as pd

from nnmatch.support.spelling import brief, setting

ORDERS = ("day-first", "month-first")
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?:[ T]\d.*)?"
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})( \d.*)?$"
_MONTH_BY_NAME = (
    r"(?:\d{1,2}[- ]?[A-Za-z]{3,9}[- ]?\d{4}|[A-Za-z]{3,9} \d{1,2}, \d{4})(?: \d{1,2}:.*)?"
)


def read_dates(cells: pd.Series, order: str | None) -> pd.Series | None:
    """The dates, in UTC, if every cell is one and has its century. Otherwise None."""
    text = cells.drop_duplicates()
    if not text.str.fullmatch(f"(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_MONTH_BY_NAME})").all():
        return None
    year_first = dict(zip(ORDERS, (r"\3-\2-\1\4", r"\3-\1-\2\4"), strict=True))
    readings = [
        dates
        for name in ([order] if order else ORDERS)
        if (dates := _parse(text.str.replace(_YEAR_LAST, year_first[name], regex=True))) is not None
    ]
    if len(readings) == 2 and (differs := readings[0] != readings[1]).any():
        raise ValueError(
            f"column {brief(text.name)} has {brief(text[differs].iloc[0])} in data row "
            f"{text.index[differs][0]}, a date that can be read in two ways; pass "
            f"{' or '.join(setting('date_order', name) for name in ORDERS)}."
        )
    return readings[0].take(pd.factorize(cells)[0]).set_axis(cells.index) if readings else None


def _parse(text: pd.Series) -> pd.Series | None:
    # The lenient parser would take 2020-13-01 for 13 January, so the days are checked first.
    days = text.str.extract(r"^(\d{4}[-/.]\d+[-/.]\d+)", expand=False).dropna()
    try:
        pd.to_datetime(days.str.replace("[/.]", "-", regex=True), format="%Y-%m-%d")
        return pd.to_datetime(text, format="mixed", utc=True).dt.tz_convert(None)
    except ValueError:
        return None
