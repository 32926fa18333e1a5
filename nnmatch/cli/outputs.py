"""The files that a command writes: checked before the work starts, and written after it prints."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import click

from nnmatch.cli import flags
from nnmatch.cli.messages import explain
from nnmatch.display.axes import IMAGE_ENDINGS
from nnmatch.files.writing import ENDINGS, ending
from nnmatch.support.spelling import option

Writer = Callable[[Path], object]


@dataclass(frozen=True)
class Outputs:
    paths: dict[str, Path]  # by option

    @classmethod
    def take(cls, options: dict[str, Any], inputs: Iterable[Path]) -> Outputs:
        """Remove every option that names a file to write."""
        params = click.get_current_context().command.params
        given = [p for p in params if isinstance(p, flags.Output) and p.name in options]
        paths = {str(flag.name): options.pop(str(flag.name)) for flag in given}
        _check_paths(inputs, {option(name): path for name, path in paths.items()})
        for flag in given:
            path = paths[str(flag.name)]
            if flag.is_table and ending(path) not in ENDINGS:
                raise ValueError(f"{flag.opts[0]} {path} must end in one of {', '.join(ENDINGS)}.")
        return cls(paths)

    @property
    def copy_identifiers(self) -> bool:
        return "weights" in self.paths or "pairs" in self.paths

    def check_image(self, name: str) -> None:
        if name in self.paths and (path := self.paths[name]).suffix.lower() not in IMAGE_ENDINGS:
            listed = ", ".join(IMAGE_ENDINGS)
            raise ValueError(f"{option(name)} {path} must end in one of {listed}.")

    def deliver(self, show: Callable[[], object], **writers: Writer) -> None:
        """Print, then write each file that was asked for. No failure costs any of the others."""
        failures = []
        try:
            show()
        finally:
            for name, path in self.paths.items():
                try:
                    writers[name](path)
                except Exception as error:
                    reason = getattr(error, "strerror", None) or explain(error)
                    failures.append(f"Cannot write {option(name)} {path}: {reason.rstrip('.')}.")
        if failures:
            raise ValueError(" ".join([*failures, "The printed results stand."]))


def _check_paths(inputs: Iterable[Path], given: dict[str, Path]) -> None:
    """Refuse before the work starts, so that a slip costs neither time nor data."""
    for source in inputs:
        for flag, path in given.items():
            parts = source.rglob("*") if source.is_dir() else [source]
            if source.resolve() in path.resolve().parents or any(_same(path, p) for p in parts):
                raise ValueError(
                    f"{flag} would write over the input {source}; choose another path."
                )
    for (first, one), (second, other) in combinations(given.items(), 2):
        if _same(one, other):
            raise ValueError(f"{first} and {second} name the same file; give each its own.")
    for flag, path in given.items():
        if not path.resolve().parent.is_dir():
            raise ValueError(f"The folder of {flag} {path} does not exist; create it first.")


def _same(one: Path, other: Path) -> bool:
    # Only `samefile` sees hard links, and only `resolve` works before a file exists.
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else one.resolve() == other.resolve()
