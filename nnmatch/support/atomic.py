"""Writing a file so that a reader never finds half of it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block succeeds.

    The temporary file has the same name, so writers that go by the suffix still work.
    """
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file; give the name of a file to write.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: its folder does not exist; create it first.")
    # A rename is atomic only within one file system, hence a folder beside the target. It is
    # not from `tempfile`, whose folders are private: on Windows the file would stay so.
    folder = target.with_name(f".nnmatch-{uuid4().hex[:12]}")
    draft = folder / Path(path).name
    try:
        folder.mkdir()
        if target.exists():
            draft.touch(target.stat().st_mode | 0o600)  # never more open than what it replaces
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)
