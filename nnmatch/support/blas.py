"""Keeping BLAS to one thread: its own threads get in the way of ours, and change last digits.

In most builds the limit is process-wide. So each thread asks for one, the lowest is in force, and
the last call to finish gives BLAS back the threads that it had.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock, Thread, get_ident
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = Lock()
_requests: dict[int, list[int]] = {}  # by thread, with the innermost last
_original: dict[str, tuple[Any, int]] = {}  # by file: a shared library, and the threads that it had


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Give BLAS this many threads, or fewer while a call in another thread needs that."""
    thread = get_ident()
    with _lock:
        shared, by_thread = _libraries("scipy.linalg" in sys.modules)
        for library in shared:
            _original.setdefault(library.filepath, (library, library.num_threads))
        before = [(library, library.num_threads) for library in by_thread]
        for library in by_thread:
            _set(library, count)
        _requests.setdefault(thread, []).append(count)
        _apply_requests()
    try:
        yield
    finally:
        with _lock:
            for library, own in before:
                _set(library, own)
            _requests[thread].pop()
            if not _requests[thread]:
                del _requests[thread]
            _apply_requests()


@contextmanager
def serial_blas() -> Iterator[None]:
    with blas_threads(1):
        yield


def _apply_requests() -> None:
    for library, original in _original.values():
        _set(library, min((counts[-1] for counts in _requests.values()), default=original))
    if not _requests:
        _original.clear()


def _set(library: Any, count: int) -> None:
    # Recent threadpoolctl ignores all threads but the first to limit OpenBLAS, so its public
    # method would not let the last call to finish restore the limit.
    if library.num_threads != count:
        getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


@cache
def _libraries(with_scipy: bool) -> tuple[list[Any], list[Any]]:
    """Those whose limit all threads share, and the rest.

    Finding them is slow, so it is redone only when SciPy brings its own BLAS.
    """
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    shared = [library for library in found if library.filepath in _original or _is_shared(library)]
    return shared, [library for library in found if library not in shared]


def _is_shared(library: Any) -> bool:
    """Whether a limit set in another thread shows in this one."""
    before = library.num_threads
    other = Thread(target=_set, args=(library, 2 if before == 1 else 1))
    other.start()
    other.join()
    after = library.num_threads
    _set(library, before)
    return bool(after != before)
