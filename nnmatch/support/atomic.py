"""Writing a file so that a reader never finds half of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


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
    # A rename is atomic only within one file system, hence a folder beside the target.
    with TemporaryDirectory(prefix=".nnmatch-", dir=target.parent) as folder:
        draft = Path(folder, Path(path).name)
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
