"""Imports run downward, and each heavy dependency stays in its place."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "nnmatch"
LAYERS = [
    "support",
    "inputs",
    "files",
    "datasets",
    "display",
    "neighbors",
    "assignment",
    "learners",
    "ratios",
    "diagnostics",
    "designs",
    "estimation",
    "distributed",
    "refusals",
    "pipeline",
    "imputation",
    "results",
    "shift",
    "api",
    "cli",
    "__main__",
]
HOMES = {
    "numba": {"support", "neighbors"},
    "dask": {"distributed", "cli"},
    "distributed": {"distributed", "cli"},
    "matplotlib": {"display"},
    "click": {"cli"},
}
# The matching ratio passes a Dask table on.
HAND_OVERS = {("ratios", "distributed")}
MODULES = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.relative_to(PACKAGE).as_posix())
def test_a_module_imports_only_from_its_layer_and_those_before(path):
    layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    for top, *rest in imports(path):
        if top == "nnmatch" and rest and rest[0] in LAYERS and (layer, rest[0]) not in HAND_OVERS:
            assert LAYERS.index(rest[0]) <= LAYERS.index(layer), rest
        assert layer in HOMES.get(top, LAYERS), top


def test_no_modules_import_each_other_in_a_circle():
    """`Effect` names `Design` for type checkers alone, which is no import at run time."""
    names = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in MODULES
    }
    graph = {}
    for name, path in names.items():
        dotted = (".".join(parts[:end]) for parts in imports(path) for end in (len(parts), -1))
        graph[name] = set(dotted) & names.keys()
    graph["nnmatch.results.effect"].remove("nnmatch.results.design")
    assert len(list(TopologicalSorter(graph).static_order())) == len(names)


def test_a_default_estimate_loads_no_library_that_it_does_not_use():
    code = """if True:
        import sys, nnmatch
        study = nnmatch.datasets.load_lalonde()
        nnmatch.estimate_effect(study, outcome="re78", treatment="treat", covariates=["age"])
        print(*sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent, text=True)
    loaded = set(printed.split())
    assert "numba" in loaded
    assert not loaded & {"dask", "formulaic", "jinja2", "matplotlib", "sklearn", "statsmodels"}


@pytest.mark.parametrize("name", ["Effect", "weight"])
def test_no_module_is_loaded_twice(name):
    """A dataclass resolves the lazy imports in its annotations, and hides one that fails."""
    command = [sys.executable, "-X", "importtime", "-c", f"from nnmatch import {name}"]
    log = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True, check=True)
    loaded = [line.split()[-1] for line in log.stderr.splitlines() if " nnmatch." in line]
    assert "nnmatch.pipeline" in loaded
    assert len(loaded) == len(set(loaded))


def test_modules_can_be_inspected_without_dask():
    code = """if True:
        import importlib, inspect, sys
        sys.modules["dask"] = None
        for name in sys.argv[1:]:
            inspect.getmembers(importlib.import_module(name))"""
    paths = (path.relative_to(PACKAGE.parent).with_suffix("") for path in MODULES)
    names = [".".join(p.parts) for p in paths if not {"distributed", "__main__"} & set(p.parts)]
    subprocess.run([sys.executable, "-c", code, *names], cwd=PACKAGE.parent, check=True)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, nnmatch; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent).returncode == 0
