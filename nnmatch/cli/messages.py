"""What goes to standard error: notes, warnings and errors, one line each, in terms of flags."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from nnmatch.support.errors import NnmatchWarning
from nnmatch.support.spelling import flag_of

# Quoted text comes first, so that a user's column names and labels are left as they are.
_ARGUMENT = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")
    | `(?P<ticked>\w+)`
    | (?<![\w-])(?P<name>[a-z_]+)=(?P<value>'[^']*'|"[^"]*"|\([^)]*\)|[-+\w]+(?:\.\d+)?)
    | (?<![\w-])(?P<bare>[a-z]+(?:_[a-z]+)+)\b
    | ^(?P<subject>[a-z]+)(?=\ (?:lists|names|is\ empty))""",
    re.VERBOSE,
)


def as_flags(text: str, *, assignments_only: bool = False) -> str:
    """Rewrite the Python arguments in a library message: missing='drop' becomes --missing drop."""
    root = click.get_current_context().find_root().command
    commands = root.commands.values() if isinstance(root, click.Group) else [root]
    flags = {flag for command in commands for param in command.params for flag in param.opts}

    def rewrite(found: re.Match[str]) -> str:
        mention = found["ticked"] or found["bare"] or found["subject"]
        flag = flag_of(found["name"] or (not assignments_only and mention) or "")
        if flag not in flags:
            return found[0]
        value = found["value"]
        if value in (None, "True"):
            return flag
        if value == "False":
            return flag.replace("--", "--no-")
        if value.startswith("("):
            value = re.sub(r"[() ]", "", value)
        return f"{flag} " + ("none" if value == "None" else re.sub(r"^'([\w.-]+)'$", r"\1", value))

    return _ARGUMENT.sub(rewrite, text)


def note(text: str, kind: str = "Note") -> None:
    click.echo(f"{kind}: {_one_line(text)}", err=True)


@contextmanager
def plain_reporting() -> Iterator[None]:
    """Show each warning once, and any failure without a traceback."""
    seen = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (text := str(message)) not in seen:
            seen.add(text)
            note(as_flags(text), "Warning")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", NnmatchWarning)
            warnings.showwarning = show
            yield
    except (click.exceptions.Exit, click.Abort, BrokenPipeError):
        raise
    except click.ClickException as error:
        # Without its context, a usage error prints no usage block.
        raise click.UsageError(_one_line(error.format_message())) from None
    except Exception as error:
        if os.environ.get("NNMATCH_DEBUG"):
            raise
        raise click.ClickException(_one_line(_explain(error))) from None


def _explain(error: Exception) -> str:
    if isinstance(error, ValueError):
        return as_flags(str(error))
    if isinstance(error, OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory; use fewer rows or columns, or a cluster (--scheduler)."
    return f"Unexpected {type(error).__name__}: {error}. Set NNMATCH_DEBUG=1 for a traceback."


def _one_line(text: str) -> str:
    return " ".join(text.split())
