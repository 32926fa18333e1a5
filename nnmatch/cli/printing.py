"""What goes to standard output: results as text, or as one JSON object."""

import json
from math import isfinite
from typing import Any

import click


def show_text(*results: object) -> None:
    click.echo("\n\n".join(map(str, results)))


def show_json(facts: dict[str, Any]) -> None:
    click.echo(json.dumps(_plain(facts), indent=2, allow_nan=False))


def records(table: Any) -> list[dict[str, Any]]:
    """A result table as one object per row."""
    return list(table.to_frame().reset_index().to_dict("records"))


def _plain(value: Any) -> Any:
    """Strict JSON has no NaN or infinity; they become null."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float):
        return value if isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
