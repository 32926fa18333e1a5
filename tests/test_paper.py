"""Variable labels, exported files, and what a notebook shows."""

import pickle
import sys
import threading
import zipfile
from html import unescape

import pandas as pd
import pytest
from matplotlib.figure import Figure
from python_calamine import CalamineWorkbook

import nnmatch
from nnmatch.display.table import Table
from nnmatch.support import progress
from nnmatch.support.runtime import Runtime
from tests.conftest import ROLES, effect, match, weight
from tests.test_report import Page

LABELS = {"d": "Training", "y": "Income", "x1": "Age", "region": "Home", "event": "Employed"}


def drawn(result, **options):
    ax = result.plot(Figure().subplots(), **options)
    legend = ax.get_legend().get_texts() if ax.get_legend() else []
    return [
        text.get_text() for text in [*ax.get_yticklabels(), ax.xaxis.label, ax.yaxis.label, *legend]
    ]


def sheet_rows(path):
    return (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )


def test_labels_reach_every_table_and_plot_but_no_frame(data):
    design = match(data, covariates=["x1", "x2", "region"], labels=LABELS)
    fit = design.estimate_effect("y", outcome_model="linear")
    both = design.estimate_effect(["y", "event"], outcome_model="linear")
    schemes = nnmatch.compare(data, **ROLES, schemes=["ipw"], labels=LABELS)
    for result, label in (
        (design.balance(), "Home: west"),
        (fit.balance(squares=True), "Age²"),
        (design.balance(products=True), "Age * Home: west"),
        (fit, "Income"),
        (both, "Employed"),
        (fit.by("region"), "Home"),
        (fit.by(["region"]), "Home"),
        (fit.curve("x1"), "Age"),
        (fit.sensitivity(benchmarks=["x1"]), "like Age"),
    ):
        assert label in str(result)
        assert label in drawn(result)
        assert label not in result.to_frame().to_csv()
    assert "Age" in drawn(schemes)
    assert "| Age |" in schemes.balance().to_markdown()
    assert "Age, mean (SD)" in str(design.table_one())
    assert "Years, mean (SD)" in str(design.table_one(labels={"x1": "Years"}))
    assert all("Income" in str(each) for each in (fit.means(), fit.over_matches([1, 2])))
    assert "of Training on Income" in str(fit)
    assert data.attrs == {}


def test_labels_and_the_flow_reach_curves_quantiles_and_rates(data, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *args, **options: None)
    table = data.assign(days=data["survey"].where(data.index > 4))
    design = weight(table, labels=LABELS | {"days": "Days", "survey": "Years"})
    curves = design.survival("days", "event", outcome_model=None, missing_outcome="drop")
    page = Page(nnmatch.report(curves, schemes=[], include=curves.by("region", 2)))
    assert page.row("Missing Days or Employed")[1] == "5"
    assert "of Training on the risk of Employed by Days 2 (difference), by Home" in page.text
    assert "of Training on Employed over Days" in str(pickle.loads(pickle.dumps(curves)))
    assert "Days" in drawn(curves)
    assert "events" not in curves.risk(2).to_dict()  # censored rows have no count
    assert "the hazard of Employed" in str(curves.hazard_ratio())
    assert "quantiles of Income" in str(design.quantiles("y", q=[0.5], outcome_model=None))
    rate = design.estimate_effect("event", person_time="survey", outcome_model=None)
    assert "Risk" not in str(rate)
    assert "change the rate of Employed per unit of Years" in Page(rate.report(schemes=[])).text


def test_a_tables_own_labels_survive_pickling_without_the_unused_ones(data):
    data.attrs = {"labels": LABELS | {"school": "Secret"}, "owner": "Private"}
    fit = effect(data, labels={"y": "Earnings"}, trim=0.2)
    stored = pickle.dumps(fit)
    again = pickle.loads(stored)
    assert "of Training on Earnings" in str(again)
    assert "Age" in str(again.design.table_one())
    assert not any(word in stored for word in (b"Secret", b"Private", b"Home"))
    assert "Secret" in str(pickle.loads(pickle.dumps(fit.design)).table_one("school"))


def test_columns_with_one_label_stay_apart(data):
    balance = weight(data, labels={"x1": "Score", "x2": "Score", "x3": " "}).balance()
    assert balance.shown().iloc[:, 0].tolist() == ["Score (x1)", "Score (x2)", "x3"]


def test_exports_have_readable_headers(data):
    means = effect(data).means()
    header = ["Arm", "Estimate", "Standard error", "Lower limit", "Upper limit"]
    assert Page(means.to_html()).rows[0] == header
    assert means.to_markdown().startswith(f"| {' | '.join(header)} |")
    assert " & ".join(header) in means.to_latex()
    assert "std_error" in means.to_frame()


def test_shared_headings_and_levels_in_each_format(data):
    table = weight(data).table_one("region")
    assert r"\multicolumn{3}{c}{After weighting} \\" in table.to_latex()
    assert r"\cmidrule(lr){2-4} \cmidrule(lr){5-7}" in table.to_latex()
    assert r"\quad west &" in table.to_latex()
    assert "| &emsp;west |" in table.to_markdown()
    assert Page(table.to_html()).rows[0] == ["", "Before weighting", "After weighting"]
    assert Page(table.to_html()).rows[2:] == table.shown().to_numpy().tolist()


def test_a_workbook_holds_numbers_as_numbers_and_text_as_text(tmp_path):
    names = ["=1+1", "https://example.org", "007", "{=A1}"]
    frame = pd.DataFrame({"estimate": [1 / 3, -2, float("nan"), 4], "@x": names}, names)
    Table("=2+2", frame, ("=3+3",)).to_excel(tmp_path / "out.xlsx")
    rows = sheet_rows(tmp_path / "out.xlsx")
    assert [row[0] for row in rows] == ["=2+2", "", *names, "", "=3+3"]
    assert rows[1:3] == [["", "Estimate", "@x"], ["=1+1", pytest.approx(1 / 3, 1e-14), "=1+1"]]
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet
    assert b"hyperlink" not in sheet


def test_a_table_is_saved_by_its_paths_ending(data, tmp_path):
    table = weight(data, labels={"x1": "<b>Âge</b>"}).table_one()
    for name in ("t.html", "t.md", "t.tex", "t.XLSX"):
        table.save(tmp_path / name)
    html = (tmp_path / "t.html").read_text("utf-8")
    assert Page(html).row("<b>Âge</b>, mean (SD)")
    assert '<meta charset="utf-8">' in html
    assert (tmp_path / "t.tex").read_text("utf-8") == table.to_latex()
    assert sheet_rows(tmp_path / "t.XLSX")[1][1] == "Before weighting"
    for write in (table.save, table.to_excel):
        with pytest.raises(ValueError, match=r"end its name in \.xlsx"):
            write(tmp_path / "t.doc")


def test_a_notebook_shows_the_report_in_a_frame(data, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *args, **options: None)
    page = nnmatch.report(effect(data), schemes=[])
    assert Page(page._repr_html_()).tags == ["iframe"]
    assert page.partition("<head>")[2] in unescape(page._repr_html_())
    assert len(repr(page)) < 80


@pytest.fixture
def notebook(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", None)


def test_a_step_that_cannot_count_still_shows_on_one_line(notebook, monkeypatch, capsys):
    shown, write = threading.Event(), sys.stderr.write

    def watch(text):
        if "Comparing 25%, fitting" in text:
            shown.set()
        return write(text)

    monkeypatch.setattr(sys.stderr, "write", watch)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with Runtime().bar("Comparing", 4) as advance, Runtime().bar("fitting"):
        advance()
        assert shown.wait(60)
    assert "\n" not in capsys.readouterr().err


def test_each_slow_step_is_named_unless_progress_is_off(data, notebook, monkeypatch):
    named = []
    monkeypatch.setattr(progress, "_steps", progress.ContextVar("steps", default=Recorder(named)))
    effect(data, progress=False).by("region")
    assert not named
    nnmatch.compare(data, **ROLES, outcome="y", outcome_model="linear", schemes=["ipw"])
    assert {"comparing schemes", "building the design", "estimating the effect"} <= set(named)


class Recorder(list):
    def __init__(self, named):
        self.named = named

    def append(self, step):
        self.named.append(step.label)
        super().append(step)


def test_an_effect_exports_and_names_a_ratios_standard_error(data):
    fit = effect(data, outcome="event", scale="ratio", labels=LABELS)
    for result in (fit, nnmatch.pool([fit, fit])):
        header, row = Page(result.to_html()).rows
        cells = dict(zip(header, row, strict=True))
        assert cells["Outcome"] == "Employed"
        shown = float(cells["Standard error of the logarithm"])
        assert shown == pytest.approx(fit.std_error, abs=1e-3)


def test_counts_beside_matched_estimates_are_of_the_matched_rows(data):
    design = match(data, replace=False, metric="logit", caliper=0.2)
    fit, matched = design.estimate_effect("event"), design.matched_data()
    overall = fit.by(["region"]).to_frame().iloc[0]
    controls = matched[matched["d"] == 0]
    assert (overall["events_control"], overall["n_control"]) == (
        controls["event"].sum(),
        len(controls),
    )
    assert f"{controls['event'].sum()} / {len(controls)}" in fit.risks().notes[1]
