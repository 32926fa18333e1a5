"""Every vignette runs, draws the figures that its page shows, and finds what it says."""

import ast
import os
import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

FOLDER = Path(__file__).parents[1] / "vignettes"
PAGE = (FOLDER / "README.md").read_text(encoding="utf-8")


def covers(effect, value):
    low, high = effect.conf_int()
    return low < value < high


def check_nhefs(found):
    assert covers(found["gain"], 3.44)  # Hernán and Robins's estimate
    assert covers(found["death"], 1)
    assert found["schemes"]["matching"].estimate == pytest.approx(found["gain"].estimate)


def check_paper(found):
    ratio = found["death"].risks().to_frame().loc["ratio"]
    assert ratio["adjusted_low"] < 1 < ratio["crude_low"]
    assert "Age, years, mean (SD)" in Path("table_1.html").read_text("utf-8")
    assert "Exercise: Moderate" in str(found["subgroups"])


def check_lalonde(found):
    benchmark = found["benchmark"].estimate
    assert round(benchmark) == 1794
    assert found["table"]["unadjusted"].estimate < -8000
    assert all(covers(found["table"][name], benchmark) for name in ("matching", "ipw", "entropy"))


def check_survival(found):
    assert found["survival"]["weighted"] == pytest.approx((0.807, 0.805), abs=5e-4)  # the book's
    assert covers(found["default"].risk(120), -0.002)


def check_pension(found):
    income, quantiles = found["subgroups"]["income"], found["quantiles"]
    assert covers(found["assets"], 8000)
    assert income["highest"].conf_int()[0] > income["lowest"].conf_int()[1]
    assert found["by_income"].p_value < 0.05
    assert 0 < quantiles[0.5].estimate < found["assets"].estimate < quantiles[0.9].estimate


def check_weighting_schemes(found):
    table = found["effects"].to_frame()
    assert (table["conf_high"] < 0).all()
    assert table.loc["entropy", "max_smd"] < 1e-8
    assert list(table.index[~table["same_question"]]) == ["ipw, trimmed", "overlap"]


def check_density_ratio(found):
    assert found["slopes"] == pytest.approx({d: -1 / (2 + d) for d in (1, 2, 4)}, abs=0.07)


def check_double_robustness(found):
    at_most_units = found["rmse"].iloc[:, -1]
    assert at_most_units["Both wrong"] > 0.4
    assert at_most_units.drop("Both wrong").max() < 0.15


def check_why_the_interval_covers(found):
    errors = found["studies"].mean()
    assert errors["Default"] > 1.1 * errors["The paper's"]
    assert found["coverage"]("Default", 0.95) > 0.85


def check_covariate_shift(found):
    assert found["risk"](found["adapted"]) < found["risk"](found["plain"])


@pytest.mark.parametrize("script", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_vignette(script, tmp_path, monkeypatch):
    if script.stem == "pension":
        if "NNMATCH_DATA" not in os.environ:
            pytest.skip("NNMATCH_DATA does not name the folder with the 401(k) data")
        monkeypatch.setenv("NNMATCH_DATA", os.path.abspath(os.environ["NNMATCH_DATA"]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NNMATCH_QUICK", "1")
    try:
        found = runpy.run_path(str(script), run_name="__main__")
    finally:
        pyplot.close("all")
    globals()[f"check_{script.stem}"](found)
    drawn = {path.name for path in (tmp_path / "figures").iterdir()}
    assert drawn == set(re.findall(rf"\(figures/({script.stem}\w*\.png)\)", PAGE))
    assert all((FOLDER / "figures" / name).is_file() for name in drawn)
    assert f"({script.name})" in PAGE


@pytest.mark.parametrize("name", ["nhefs.py", "paper.py"])
def test_a_whole_study_takes_at_most_twelve_statements(name):
    _docstring, *body = ast.parse((FOLDER / name).read_text(encoding="utf-8")).body
    assert sum(isinstance(node, ast.stmt) for top in body for node in ast.walk(top)) <= 12
