"""How a message names an option: as a Python keyword, or as a flag on the command line."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# The command line's flags while one of its commands runs, and otherwise none.
_flags: ContextVar[Collection[str]] = ContextVar("flags", default=())


@contextmanager
def spelled_as_flags(flags: Collection[str]) -> Iterator[None]:
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(name: str, quote: str = "`") -> str:
    """An option without a value: `exact`, or --exact."""
    return flag_of(name) if flag_of(name) in _flags.get() else f"{quote}{name}{quote}"


def setting(name: str, value: Any) -> str:
    """An option with a value: missing='drop', or --missing drop."""
    flag = flag_of(name)
    if flag not in _flags.get():
        return f"{name}={brief(value)}"
    if isinstance(value, bool):
        return flag if value else flag_of(f"no_{name}")
    if isinstance(value, tuple | list):
        return f"{flag} {','.join(map(str, value))}"
    text = "none" if value is None else str(value)
    is_one_word = text.replace("-", "").replace("_", "").replace(".", "").isalnum()
    return f"{flag} {text if is_one_word else brief(value)}"


def advice(*, in_python: str, on_command_line: str) -> str:
    """For a remedy that differs by more than an option's spelling."""
    return on_command_line if _flags.get() else in_python


def brief(value: Any) -> str:
    """A value as a message shows it: plain, on one line, and not too long."""
    plain = value.item() if getattr(value, "ndim", None) == 0 else value
    text = " ".join(repr(plain).splitlines())
    return text if len(text) <= 80 else text[:77] + "..."


def some(values: Any, most: int = 6) -> str:
    """The first few values, for a message."""
    listed = list(values)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(brief, listed[:most])) + more
