"""Makes the reference read as the docstrings do. `mkdocs.yml` loads it into Griffe."""

import inspect
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import griffe

_PAGE = Path(__file__).with_name("reference.md").read_text("utf-8")
_PATHS = {name: path for path, name in re.findall(r"^::: (\S+\.(\w+))$", _PAGE, re.MULTILINE)}
_NAME = re.compile(r"(\b[Aa]s in |\b[Ss]ee )?(?<!`)`([\w.]+)`")


class AsTyped(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for member in _members(pkg):
            if isinstance(member, griffe.Function):
                _show_values(member)
        for member in _members(pkg):
            if member.docstring:
                _link_names(member.docstring)
                _keep_wording(member.docstring)


def _members(parent: griffe.Object) -> Iterator[griffe.Object]:
    for member in parent.members.values():
        if isinstance(member, griffe.Object):  # and not an import
            yield member
            yield from _members(member)


def _show_values(function: griffe.Function) -> None:
    """A default that the source names by a constant is shown as its value."""
    named = [each for each in function.parameters if isinstance(each.default, griffe.ExprName)]
    if named and function.docstring:
        real = inspect.signature(resolve_name(function.path)).parameters
        for parameter in named:
            parameter.default = repr(real[parameter.name].default)


def _link_names(docstring: griffe.Docstring) -> None:
    """A class is always linked; a function only after "as in" or "see", as `weight` is a column."""

    def link(found: re.Match[str]) -> str:
        referral, shown = found[1] or "", found[2]
        name, dot, member = shown.removeprefix("nnmatch.").partition(".")
        if name in _PATHS and (referral or name[0].isupper()):
            return f"{referral}[`{shown}`][{_PATHS[name]}{dot}{member}]"
        return found[0]

    docstring.value = _NAME.sub(link, docstring.value)


def _keep_wording(docstring: griffe.Docstring) -> None:
    """Griffe reads a type as Python, and repeats a description for each name that shares it."""
    types = {}
    for names, kind in re.findall(r"^([\w, ]+) : (.+)$", docstring.value, re.MULTILINE):
        types |= dict.fromkeys([names, *names.split(", ")], kind)
    for section in docstring.parsed:
        if isinstance(section, griffe.DocstringSectionAttributes):
            for attribute in section.value:
                attribute.annotation = types.get(attribute.name)
        if isinstance(section, griffe.DocstringSectionParameters):
            section.value = [
                griffe.DocstringParameter(
                    ", ".join(each.name for each in alike), description=text, annotation=kind
                )
                for (text, kind), alike in groupby(
                    section.value, lambda each: (each.description, types.get(each.name))
                )
            ]
