"""Checks on single option values."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import wraps
from inspect import signature
from numbers import Integral, Real
from typing import Any

from nnmatch.support.spelling import setting


def hinting_at_options[**Options, Result](
    call: Callable[Options, Result],
) -> Callable[Options, Result]:
    """A misspelt keyword gets the nearest one that the call has."""
    known = list(signature(call).parameters)

    @wraps(call)
    def checked(*arguments: Options.args, **options: Options.kwargs) -> Result:
        for name in sorted(options.keys() - known):
            hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, known, 1))
            raise TypeError(f"{call.__name__} has no option {name!r}.{hint}")
        return call(*arguments, **options)

    return checked


def choose(name: str, value: Any, allowed: Iterable[str], also: str = "") -> str:
    """The allowed spelling of a value given in any letter case."""
    spellings = {option.lower(): option for option in allowed}
    if isinstance(value, str) and value.lower() in spellings:
        return spellings[value.lower()]
    listed = ", ".join(map(repr, spellings.values())) + (f", or {also}" if also else "")
    raise ValueError(f"{setting(name, value)} is not available; use one of {listed}.")


def whole_number(name: str, value: Any, least: int, also: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        other = f", or {also}" if also else ""
        raise ValueError(
            f"{setting(name, value)} is not valid; use an integer from {least}{other}."
        )
    return int(value)


def number_between(name: str, value: Any, low: float, high: float) -> float:
    """A number strictly between the bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        span = f"above {low:g}" if high == float("inf") else f"between {low:g} and {high:g}"
        raise ValueError(f"{setting(name, value)} is not valid; use a number {span}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, Iterable) and value in (True, False):
        return bool(value)
    raise ValueError(f"{setting(name, value)} is not valid; use True or False.")


def model_or_name(name: str, value: Any, allowed: Iterable[str], method: str, also: str) -> Any:
    """A scikit-learn estimator that has this method, or the allowed spelling of a name."""
    if isinstance(value, type) and hasattr(value, "fit"):
        raise ValueError(f"{name}={value.__name__} is a class; pass {value.__name__}().")
    if all(hasattr(value, needed) for needed in ("fit", "get_params", method)):
        return value
    return choose(name, value, allowed, also)
