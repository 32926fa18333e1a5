"""A cache of compiled kernels that is never stale, and never the reason that a call fails.

Numba dates a kernel by its own file, but compiles into it the steps and constants of other files.
"""

import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba.core import caching, serialize

# Parsing the files in full would add to every start.
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


def source_digest(function: Callable[..., Any]) -> bytes:
    """A hash of the function's file, and of every file of its package that imports lead to."""
    own = Path(function.__code__.co_filename).absolute()
    return _digest(own, own.parents[function.__module__.count(".")])


@cache
def _digest(own: Path, root: Path) -> bytes:
    files = [own]
    for file in files:  # which grows as imports are found
        files += [found for found in _read(file, root)[1] if found not in files]
    return sha256(b"".join(_read(file, root)[0] for file in files)).digest()


@cache
def _read(file: Path, root: Path) -> tuple[bytes, list[Path]]:
    """A file's hash, and the files of its package that it imports."""
    source, package = file.read_bytes(), file.relative_to(root).parts[0]
    modules = []
    for parent, listed in _IMPORT.findall(source.decode()):
        names = re.findall(r"[\w.]+", listed)
        if not parent:
            modules += [name for name in names if name.startswith(f"{package}.")]
        elif parent.partition(".")[0] == package:
            is_folder = root.joinpath(*parent.split(".")).is_dir()
            modules += [f"{parent}.{name}" for name in names] if is_folder else [parent]
    paths = (root / f"{module.replace('.', '/')}.py" for module in dict.fromkeys(modules))
    return sha256(source).digest(), [path for path in paths if path.is_file()]


class _SealedCode(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Machine code with a checksum: damaged code would crash the process, and old code mislead."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.sources = source_digest(function)

    def reduce(self, compiled: Any) -> tuple[bytes, bytes]:
        code = serialize.dumps(super().reduce(compiled))
        return self._seal(code), code

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        seal, code = stored
        return super().rebuild(context, pickle.loads(code)) if seal == self._seal(code) else None

    def _seal(self, code: bytes) -> bytes:
        return sha256(self.sources + code).digest()


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Whatever cannot be loaded is compiled, and whatever cannot be saved is still used."""

    _impl_class = _SealedCode

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = caching.IndexDataCacheFile(
            self.cache_path, self._impl.filename_base, self._impl.sources
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)

    def is_empty(self) -> bool:
        with suppress(Exception):
            return not self._cache_file._load_index()
        return True
