"""The Python examples in the README and the manual run, and the README shows their real output."""

import re
from pathlib import Path

import pytest

from tests.conftest import all_refusals

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        exec(code, names)
        printed = capsys.readouterr().out
        if shown and page.name == "README.md":
            assert printed == shown


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_manual_lists_every_refused_combination():
    manual = (ROOT / "docs" / "api.md").read_text("utf-8").replace("`", "")
    combinations = [refusal.combination.replace("`", "") for refusal in all_refusals()]
    assert [each for each in combinations if each not in manual] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(
        r"^python3 .*pytest.*$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE
    )
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")
