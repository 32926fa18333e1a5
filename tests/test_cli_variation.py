"""The flags for imputation, subgroups and the curve."""

from pathlib import Path

import pandas as pd
import pytest

import nnmatch
from tests.test_cli import EFFECT, ROLES, STUDY, assert_reports, facts, run

OPTIONS = ROLES | {"outcome": "y", "outcome_model": "linear"}
IMPUTE = f"{EFFECT} --missing impute --n-imputations 3"


@pytest.fixture(autouse=True)
def holed(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.assign(x1=data.x1.mask(data.school < 6)).to_csv("t.csv", index=False)
    return pd.read_csv("t.csv")


def test_imputing_with_subgroups_and_a_curve(holed):
    fit = nnmatch.estimate_effect(holed, **OPTIONS, missing="impute", n_imputations=3)
    line = f"{IMPUTE} --by region,event --curve x2 --at=-1,0,1 --knots 3"
    printed = facts(f"{line} --by-plot f.svg --curve-plot c.PNG")
    assert_reports(printed, fit)
    assert printed["imputation"]["n_imputations"] == 3
    subgroups = fit.by(["region", "event"]).to_frame()["estimate"]
    assert [row["estimate"] for row in printed["subgroups"]] == pytest.approx(list(subgroups))
    band = fit.curve("x2", [-1, 0, 1], knots=3).to_frame()["band_low"]
    assert [row["band_low"] for row in printed["curve"]] == pytest.approx(list(band))
    assert b"<svg" in Path("f.svg").read_bytes() and b"PNG" in Path("c.PNG").read_bytes()[:8]
    assert "region: west" in run(line).stdout


def test_pooling_stacked_imputations(holed):
    copies = [holed.fillna({"x1": holed.x2 * slope}) for slope in (0.2, 0.5, 1)]
    pd.concat(copies, keys=[1, 2, 3], names=["imp"]).reset_index(0).to_csv("t.csv", index=False)
    fit = nnmatch.pool([nnmatch.estimate_effect(copy, **OPTIONS) for copy in copies])
    assert_reports(facts(f"{EFFECT} --pool imp"), fit)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (EFFECT, "Pass --missing impute to `nnmatch effect`"),
        (f"balance {STUDY} --missing impute", "run `nnmatch effect` with --outcome"),
        (f"{EFFECT} --n-imputations 5", "no effect without --missing impute"),
        (f"{IMPUTE} --weights w.csv", "Each imputation has a design of its own"),
        (f"{IMPUTE} --pool school", "imputed already"),
        (f"{EFFECT} --pool region", "In the rows where 'region' is north: Values are missing"),
        (f"{EFFECT} --at 1", "--at needs --curve"),
        (f"{EFFECT} --by-plot f.png", "--by-plot needs --by"),
        (f"{EFFECT} --by region --by-plot f.doc", "must end in one of .png"),
    ],
)
def test_refusals(line, message):
    assert message in run(line, 1).stderr
