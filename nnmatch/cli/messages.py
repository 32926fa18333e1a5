"""What goes to standard error: notes, warnings and errors, one line each."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from nnmatch.support.errors import NnmatchWarning
from nnmatch.support.notes import Note


def note(text: str, kind: str = "Note") -> None:
    click.echo(f"{kind}: {_one_line(text)}", err=True)


def tell(notes: Iterable[Note]) -> None:
    for each in notes:
        note(each.text, "Note" if each.category is None else "Warning")


@contextmanager
def plain_reporting() -> Iterator[None]:
    """Show each warning once, and any failure without a traceback."""
    seen = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (text := str(message)) not in seen:
            seen.add(text)
            note(text, "Warning")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", NnmatchWarning)
            warnings.showwarning = show
            yield
    except click.exceptions.Exit, click.Abort, BrokenPipeError:
        raise
    except click.ClickException as error:
        # Without its context, a usage error prints no usage block.
        raise click.UsageError(_one_line(error.format_message())) from None
    except Exception as error:
        if os.environ.get("NNMATCH_DEBUG"):
            raise
        raise click.ClickException(_one_line(explain(error))) from None


def explain(error: Exception) -> str:
    if isinstance(error, ValueError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory; use fewer rows or columns, or a cluster (--scheduler)."
    return f"Unexpected {type(error).__name__}: {error}. Set NNMATCH_DEBUG=1 for a traceback."


def _one_line(text: str) -> str:
    return " ".join(text.split())
