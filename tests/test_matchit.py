"""The MatchIt rows of docs/translation.md, each held to what MatchIt gave."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nnmatch
from benchmarks.designs import OUTSIDE_DATA

REFERENCE = Path(__file__).parent / "reference"
RECORDED = json.loads((REFERENCE / "matchit.json").read_text("utf-8"))
DATA = pd.read_csv(REFERENCE / "matchit.csv").assign(score=lambda data: np.sqrt(data["lab"]) / 4)
X = ["age", "bmi", "lab", "sex", "site"]
PAGE = (Path(__file__).parents[1] / "docs" / "translation.md").read_text("utf-8")
SECTION = PAGE.split("## MatchIt\n")[1].split("\n## ")[0]
ROWS = dict(re.findall(r"^\| `(.*?)` \| `(.*?)` \|", SECTION, re.MULTILINE))


def test_the_page_lists_every_recorded_call():
    assert set(ROWS) == set(RECORDED["cases"])


def design_for(call):
    options = {"covariates": X, "check_overlap": False} | eval(f"dict({ROWS[call]})")
    return nnmatch.match(DATA, treatment="d", **options)


@pytest.mark.parametrize("call", ROWS)
def test_a_row_gives_matchits_pairs_and_weights(call):
    design, case = design_for(call), RECORDED["cases"][call]
    if case["pairs"] is not None:
        pairs = design.matches()[["unit_row", "match_row"]].to_numpy().tolist()
        assert sorted(pairs) == sorted(case["pairs"])
    if "s.weights" not in call:  # MatchIt scales each arm's weights to a mean of 1
        ours = design.weights / design.weights[design.kept].groupby(DATA["d"]).transform("mean")
        theirs = pd.Series(case["weights"], dtype=float)
        theirs /= theirs[theirs > 0].groupby(DATA["d"]).transform("mean")
        assert ours.fillna(0).to_numpy() == pytest.approx(theirs.fillna(0).to_numpy(), rel=1e-6)


def test_the_paired_standard_error_is_that_of_a_regression_clustered_by_pair():
    scores = design_for('link = "linear.logit"').propensity  # known, as that regression has them
    design = nnmatch.match(
        DATA.assign(score=scores),
        treatment="d",
        covariates=X,
        check_overlap=False,
        replace=False,
        propensity="score",
    )
    fit = design.estimate_effect("y", outcome_model=None)
    student = stats.t.ppf(0.975, design.sets.max() - 1) / stats.norm.ppf(0.975)
    recorded = RECORDED["paired"]
    assert (fit.estimate, fit.std_error / student) == pytest.approx(
        (recorded["estimate"], recorded["std_error"])
    )


def test_the_right_heart_catheter_study_gives_matchits_pairs_and_risk_difference():
    path = OUTSIDE_DATA / "rhc.csv.gz"
    if not path.exists():
        pytest.skip("the data are not bundled")
    data = pd.read_csv(path)
    x = list(data.columns.drop(["RHC", "survival", "death30"]))
    design = nnmatch.match(
        data, treatment="RHC", covariates=x, replace=False, metric="logit", caliper=0.2
    )
    assert design.sets.max() == 1720  # as MatchIt 4.7.2 has it
    assert design.estimate_effect("death30").to_dict()["weights_alone"] == pytest.approx(0.05116279)
