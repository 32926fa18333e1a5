"""The command line writes the library's own Table 1, flow and risks."""

from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from matplotlib.figure import Figure

import nnmatch
from tests.test_cli import EFFECT, ROLES, STUDY, folder, run  # noqa: F401


def test_table_one_and_the_flow_are_the_librarys(data):
    run(
        f"balance {STUDY} --trim 0.3 --table-one one.md --flow flow.tex "
        "--extra y_gaps,school,region "
        "--categorical school --median y_gaps --label 'x1=Age = years' --label school=School"
    )
    labels = {"x1": "Age = years", "school": "School"}
    design = nnmatch.match(data, **ROLES, trim=0.3, labels=labels)
    table = design.table_one(["y_gaps", "school", "region"], categorical="school", median="y_gaps")
    assert Path("one.md").read_text("utf-8") == table.to_markdown()
    assert Path("flow.tex").read_text("utf-8") == design.flow().to_latex()


def test_a_stata_files_labels_reach_the_tables_and_the_diagram(data):
    table = data.assign(event=data["event"].where(data["y_gaps"].notna()))
    labels = {"x1": "=Age", "event": "Employed", "d": "Training"}
    pyreadstat.write_dta(table, "t.dta", column_labels=labels)
    printed = run(
        "effect t.dta --treatment d --covariates x1,x2 --outcome event --missing-outcome drop "
        "--outcome-model linear --table-one one.csv --flow flow.svg --risks risks.html "
        "--extra event"
    ).stdout
    assert "effect of Training on Employed" in printed
    assert pd.read_csv("one.csv")["Characteristic"].tolist()[2:] == [
        "'=Age, mean (SD)", "x2, mean (SD)", "Employed, n (%)",
    ]  # fmt: skip
    assert f"Missing Employed: {table['event'].isna().sum()}" in Path("flow.svg").read_text("utf-8")
    assert "Risk of Employed, by Training" in Path("risks.html").read_text("utf-8")


def test_imputations_and_subgroups_reach_the_report_and_table_one(data, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *args, **options: None)
    data.assign(z=data["survey"].where(data["y_gaps"].notna())).to_csv("t.csv")
    run(
        f"{EFFECT} --covariates z --missing impute --n-imputations 2 --by region "
        "--label region=Home --report r.html --table-one one.md --flow flow.md"
    )
    assert "on y (difference), by Home" in Path("r.html").read_text("utf-8")
    assert "means over 2 imputations" in Path("one.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--table-one one.png", "end its name in .xlsx"),
        ("--extra region", "add --table-one"),
        ("--label age", "must be COLUMN=TEXT"),
        ("--outcome y,event --risks r.md", "give one --outcome"),
    ],
)
def test_mistakes_are_refused_before_the_work(flags, message):
    result = run(f"{EFFECT} {flags}", status=1)
    assert message in result.stderr
    assert not result.stdout
