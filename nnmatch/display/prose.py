"""Lists and counts as they read in a sentence."""

from collections.abc import Iterable


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    """Such as "a, b and c". Items with commas of their own are parted by semicolons."""
    *others, last = [str(item) for item in items] or [""]
    if others[1:] and any("," in item for item in (*others, last)):
        return f"{'; '.join(others)}; {conjunction} {last}"
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
