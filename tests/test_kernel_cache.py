"""Compiled kernels are reused, but never when they are stale or damaged."""

import importlib
import sys

import pytest

from nnmatch.support import kernel_cache

FILES = {
    "__init__.py": "",
    "unrelated.py": "",
    "far/__init__.py": "",
    "far/constants.py": "FACTOR = 2\n",
    "steps.py": (
        "from nnmatch.support.compiler import step\n"
        "from toy.far.constants import (\n    FACTOR,\n)\n"
        "@step\ndef scaled(x):\n    return FACTOR * x\n"
    ),
    "entry.py": (
        "from nnmatch.support.compiler import kernel\n"
        "from toy import steps as s\n"
        "@kernel\ndef run(x):\n    return s.scaled(x)\n"
    ),
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    for name, source in FILES.items():
        (tmp_path / "toy" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "toy" / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    assert start() == (20, "compiled")
    return tmp_path / "toy"


def start():
    """The kernel's result and where its code came from, as a new process would find them."""
    kernel_cache._read.cache_clear()
    kernel_cache._digest.cache_clear()
    run = importlib.import_module("toy.entry").run
    result = run(10)
    for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
        del sys.modules[name]
    return result, "cached" if run.stats.cache_hits else "compiled"


def test_only_an_edit_that_a_kernel_can_see_recompiles_it(toy):
    (toy / "unrelated.py").write_text("EDITED = True\n")
    assert start() == (20, "cached")
    (toy / "steps.py").write_text(FILES["steps.py"].replace("*", "+"))
    assert start() == (12, "compiled")
    (toy / "far/constants.py").write_text("FACTOR = 3\n")
    assert [start(), start()] == [(13, "compiled"), (13, "cached")]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", ["emptied", "cut", "zeroed"])
def test_a_damaged_cache_is_replaced(toy, suffix, damage):
    (file,) = toy.glob(f"__pycache__/*.{suffix}")
    whole = file.read_bytes()
    third = len(whole) // 3
    zeroed = whole[:third] + bytes(third) + whole[2 * third :]
    file.write_bytes({"emptied": b"", "cut": whole[:third], "zeroed": zeroed}[damage])
    assert [start(), start()] == [(20, "compiled"), (20, "cached")]


def test_a_full_disk_neither_stops_a_call_nor_revives_old_code(toy, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    (toy / "far/constants.py").write_text("FACTOR = 3\n")
    with monkeypatch.context() as patch:
        patch.setattr("numba.core.caching.IndexDataCacheFile._save_data", full)
        assert start() == (30, "compiled")
    assert start() == (30, "compiled")


def test_no_folder_can_be_written(toy, monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    assert start() == (20, "compiled")
