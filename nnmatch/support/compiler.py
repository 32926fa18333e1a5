"""How kernels are compiled: lazily, without the GIL, and cached where a cache can be written."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from nnmatch.support.kernel_cache import KernelCache

# Kernels allocate nothing, so they can skip reference counting, which is slow in inner loops.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **more: Any) -> Any:
    """Compile a function that Python calls."""
    compiled = numba.njit(**_OPTIONS | more)(function)
    # A read-only install with no cache folder compiles on every run.
    with suppress(RuntimeError, OSError):
        compiled._cache = KernelCache(function)
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that they vectorise. It must decide no ties."""
    return kernel(function, fastmath={"reassoc", "contract"})


def blas_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that multiplies matrices, for which Numba needs its reference counts."""
    return kernel(function, _nrt=True)


def step(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call; it is cached as part of them."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def announce_compilation(entry: Any) -> None:
    """Explain the pause, on a terminal, if this kernel has never been compiled."""
    if entry.overloads or not sys.stderr.isatty():
        return
    if not isinstance(entry._cache, KernelCache) or entry._cache.is_empty():
        print("nnmatch: compiling the search, once (about ten seconds)...", file=sys.stderr)
