"""The examples in the package's docstrings run as they stand, without their module's names."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import nnmatch

ROOT = Path(nnmatch.__file__).parent
MODULES = [
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_examples(name):
    failed, attempted = doctest.testmod(import_module(name), globs={}, optionflags=doctest.ELLIPSIS)
    assert attempted
    assert not failed
