"""Keeping BLAS to one thread: its own threads get in the way of ours, and change last digits."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_in_force = Lock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is process-wide, so of overlapping calls only the first sets and restores it."""
    if not _in_force.acquire(blocking=False):
        yield
        return
    try:
        with _libraries("scipy.linalg" in sys.modules).limit(limits=1):
            yield
    finally:
        _in_force.release()


@cache
def _libraries(with_scipy: bool) -> Any:
    """Finding the libraries is slow, so it is redone only when SciPy brings its own BLAS."""
    return ThreadpoolController().select(user_api="blas")
