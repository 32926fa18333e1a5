"""Every public name and result is in the reference, and its docstring covers its signature."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

import nnmatch
from nnmatch.display.summary import Summarised
from nnmatch.display.table import Table

PAGE = (Path(__file__).parents[1] / "docs" / "reference.md").read_text("utf-8")
LISTED = {name: resolve_name(name) for name in re.findall(r"^::: (\S+)", PAGE, re.MULTILINE)}
CALLED = [
    name for name, found in LISTED.items()
    if not (inspect.isclass(found) and issubclass(found, Exception | Summarised | Table))
]  # fmt: skip


def sections(documented):
    parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(documented), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def described(documented):
    """The parameters that have an indented line of description."""
    text = sections(documented).get("Parameters", "")
    entries = re.findall(r"^([\w*, ]+?)(?: : .+)?\n +\S", text, re.MULTILINE)
    return sorted(
        name.lstrip("*") for entry in entries if entry[0] != " " for name in entry.split(", ")
    )


def parameters(function):
    return sorted(set(inspect.signature(function).parameters) - {"self"})


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def test_the_reference_lists_every_public_name_and_result():
    names = [name for name in nnmatch.__all__ if name != "datasets"]
    names += [f"datasets.{name}" for name in dir(nnmatch.datasets) if name.startswith("load_")]
    assert [name for name in names if f"nnmatch.{name}" not in LISTED] == []
    results = descendants(Table) | descendants(Summarised) - {Summarised}
    assert results - set(LISTED.values()) == set()


@pytest.mark.parametrize("name", CALLED)
def test_a_call_describes_each_parameter_and_has_an_example(name):
    call = LISTED[name]
    assert described(call) == parameters(call)
    assert ">>> " in sections(call)["Examples"]
    assert inspect.isclass(call) or "Returns" in sections(call)


@pytest.mark.parametrize("name", [name for name in LISTED if inspect.isclass(LISTED[name])])
def test_methods_are_described(name):
    for key, member in vars(LISTED[name]).items():
        if not key.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
            assert inspect.getdoc(member), key
            if "Parameters" in sections(member):
                assert described(member) == parameters(member), key
