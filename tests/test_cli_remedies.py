"""Each remedy that a refusal names works when it is pasted: as a flag, and as a keyword."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner

import nnmatch
from nnmatch.cli import main
from tests.conftest import X, assert_same, effect

FLAG = re.compile(r"(--[a-z-]+)(?: ('[^']*'|(?!if |or )[\w=-]+(?:,[\w=-]+)*))?")
KEYWORD = re.compile(r"\b[a-z_]+=(?:\[.*?\]|'[^']*'|True)")


def saved(table, **options):
    table.to_csv("t.csv", index=False, **options)
    return "t.csv"


def with_line(table, line):
    Path("t.csv").write_text(table.to_csv(index=False) + line + "\n")
    return "t.csv"


def with_cell(table, cell):
    return saved(table.assign(z=table.z.astype(str).mask(table.index == 7, cell)))


def with_refusals(table):
    labels = {"z": dict.fromkeys(range(90, 100), "Refused to answer this question")}
    codes = table.survey.round(2).mask(table.index < 10, table.index.to_series() + 90)
    pyreadstat.write_dta(table.assign(z=codes), "t.dta", variable_value_labels=labels)
    return "t.dta"


def in_two_sheets(table):
    with pd.ExcelWriter("t.xlsx", engine="xlsxwriter") as book:
        for title in ("Wave 1", "Wave 2"):
            table.to_excel(book, sheet_name=title)
    return "t.xlsx"


# How to spoil the file, and how many options the refusal must offer.
FAULTS = {
    "a word": (lambda t: with_cell(t, "refused"), 3),
    "words with a comma": (lambda t: with_cell(t, "no, thanks"), 3),
    "a word among many numbers": (lambda t: with_cell(t.assign(z=t.survey), "<LOD"), 2),
    "a word among dates": (lambda t: with_cell(t.assign(z=t.z.map("202{}-01-31".format)), "x"), 3),
    "units": (lambda t: saved(t.assign(z=t.z.map("{} kg".format))), 1),
    "short years": (lambda t: saved(t.assign(z=t.z.map("01/02/1{}".format))), 1),
    "decimal mark": (lambda t: saved(t[["d", "z"]].assign(z=t.z.map("1,00{}".format))), 2),
    "date order": (lambda t: saved(t.assign(z=t.z.map("01/02/201{}".format))), 2),
    "short row": (lambda t: with_line(t, "0.5,1"), 3),
    "repeated name": (lambda t: saved(t.rename(columns={"survey": "z"})), 1),
    "labelled codes": (with_refusals, 2),
    "two sheets": (in_two_sheets, 1),
}


@pytest.fixture(params=FAULTS)
def fault(request, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spoil, n_remedies = FAULTS[request.param]
    return spoil(data.assign(z=data.x3)[["survey", "d", "z"]]), n_remedies


def test_as_flags(fault):
    file, n_remedies = fault
    line = f"balance {file} --treatment d --covariates z --scheme none --missing drop"
    line += " --no-check-overlap"
    refusal = CliRunner().invoke(main, shlex.split(line))
    remedies = [found[0] for found in FLAG.finditer(refusal.stderr)]
    assert (refusal.exit_code, len(remedies)) == (1, n_remedies), refusal.stderr
    for remedy in remedies:
        result = CliRunner().invoke(main, shlex.split(f"{line} {remedy}"))
        assert result.exit_code == 0, (remedy, result.stderr)


def test_as_keywords(fault):
    file, n_remedies = fault
    with pytest.raises(ValueError) as refusal:
        nnmatch.read(file, ["d", "z"])
    remedies = KEYWORD.findall(str(refusal.value))
    assert len(remedies) == n_remedies, refusal.value
    for remedy in remedies:
        assert len(nnmatch.read(file, ["d", "z"], **eval(f"dict({remedy})"))) >= 239


@pytest.mark.parametrize(
    ("text", "call"),
    [
        (lambda z: z.astype(str), "pandas.to_numeric"),
        (lambda z: z.astype(str).mask(z.isna(), "n/a"), "pandas.to_numeric(..., errors='coerce')"),
        (lambda z: pd.to_datetime(z, unit="D").dt.strftime("%Y-%m-%d"), "pandas.to_datetime"),
    ],
)
def test_for_text_in_memory(data, text, call):
    numbers = data.school.mask(data.index == 0) if "coerce" in call else data.school
    table, chosen = data.assign(z=text(numbers)), {"covariates": [*X, "z"], "missing": "drop"}
    with pytest.raises(ValueError, match=re.escape(f"with {call}, or") + ".*`categorical`"):
        effect(table, **chosen)
    converted = eval(
        call.replace("...", "z") if "..." in call else f"{call}(z)", {"pandas": pd, "z": table.z}
    )
    assert_same(
        effect(table.assign(z=converted), **chosen), effect(data.assign(z=numbers), **chosen)
    )
    assert nnmatch.match(table, treatment="d", categorical="z", check_overlap=False, **chosen)
