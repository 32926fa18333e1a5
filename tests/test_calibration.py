"""Weighting a sample to published margins."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import nnmatch
from nnmatch import FitError, calibrate
from nnmatch.cli.commands import main

ROOT = Path(__file__).parents[1]
SURVEY = json.loads((ROOT / "tests/reference/r_survey.json").read_text())
PANEL = pd.read_csv(ROOT / "data/nhefs.csv").assign(
    w=lambda t: 1 + t["wt71"] / 100, id=lambda t: (t.index + 1) % 60, old=lambda t: t["age"] >= 50
)
SEX = {0: 0.45, 1: 0.55}
MARGINS = {"sex": SEX, "exercise": {0: 0.3, 1: 0.35, 2: 0.35}, "age": 47.2}
CASES = {"plain": {}, "bounded": {"bounds": (0.5, 1.9)}, "clustered": {"cluster": "id"}}


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_rs_survey(case):
    panel, expected = calibrate(PANEL, MARGINS, sample_weight="w", **CASES[case]), SURVEY[case]
    assert_allclose(panel.weights[:5], expected["weights"], rtol=1e-7)
    means = panel.mean("smokeintensity"), panel.mean("wt82_71", missing="drop")
    for mean, key in zip(means, ("mean", "mean_with_gaps"), strict=True):
        assert [mean.estimate, mean.std_error] == pytest.approx(expected[key], rel=1e-7)
    assert_allclose(panel.to_frame()["weighted"], [0.45, 0.55, 0.3, 0.35, 0.35, 47.2])
    assert "exercise: 2" in repr(panel)


def test_shares_percentages_and_counts_differ_only_in_the_total():
    shares = calibrate(PANEL, MARGINS).weights
    percent = calibrate(PANEL[::-1], MARGINS | {"sex": pd.Series({0: 45, 1: 55})}).weights
    counts = calibrate(PANEL, MARGINS | {"sex": {0: 4500, 1: 5500}}).weights
    assert (shares.mean(), counts.sum()) == pytest.approx((1, 10_000))
    assert_allclose(percent.sort_index(), shares)
    assert_allclose(counts / counts.mean(), shares)
    rounded = calibrate(PANEL, {"exercise": {0: 0.33, 1: 0.33, 2: 0.33}})
    assert_allclose(rounded.to_frame()["weighted"], 1 / 3)


def test_crossed_margins_gaps_and_shares_of_zero():
    table = pd.DataFrame({"a": ["x", "x", "y", "y", None] * 20, "b": [0, 1, 0, 1, 1] * 20})
    cells = {("x", 0): 0.1, ("x", 1): 0.2, ("y", 0): 0.3, ("y", 1): 0, (None, 1): 0.4}
    panel = calibrate(table, {("a", "b"): cells, "b": {0: 0.4, 1: 0.6, 2: 0}})
    assert_allclose(panel.weights[:5], [0.5, 1, 1.5, 0, 2], atol=1e-8)
    assert (panel.mean("b").estimate, panel.mean("b").std_error) == pytest.approx((0.6, 0))


@pytest.mark.parametrize(
    ("margins", "options", "error", "message"),
    [
        ({"sex": {0: 50, 1: 40}}, {}, ValueError, "'sex' add up to 90, not 100"),
        ({"sex": {0: 0.5, 1: 0.4}}, {}, ValueError, "'sex' add up to 0.9"),
        ({"sex": {0: 50, 1: 70}, "old": {False: 60, True: 90}}, {}, ValueError, "120; 'old'"),
        ({"sex": {0: 1.0}}, {}, ValueError, "no share for 1"),
        ({"sex": {0: -0.5, 1: 1.5}}, {}, ValueError, "from 0"),
        ({"sex": "even"}, {}, ValueError, "give one number"),
        ({"sexx": SEX}, {}, ValueError, "Did you mean 'sex'"),
        ({"wt82_71": 2.0}, {}, ValueError, "missing or infinite in 63"),
        ({}, {}, ValueError, "must give each column"),
        (MARGINS, {"bounds": (2, 3)}, ValueError, r"bounds\[0\]"),
        ({"sex": {0: 0.4, 1: 0.5, 2: 0.1}}, {}, FitError, "no rows with 2"),
        ({"age": 99}, {}, FitError, "'age' cannot be met.*25 to 74"),
        (MARGINS | {"old": {False: 0.01, True: 0.99}}, {}, FitError, "of 'age', 'old' cannot"),
        (
            MARGINS | {("sex", "old"): dict.fromkeys([(0, 0), (0, 1), (1, 0), (1, 1)], 0.25)},
            {},
            FitError,
            r"of 'sex', \('sex', 'old'\) cannot",
        ),
        (MARGINS, {"bounds": (0.8, 1.3)}, FitError, "of '(exercise|age)' cannot be met within"),
    ],
)
def test_margins_that_are_wrong_are_named(margins, options, error, message):
    with pytest.raises(error, match=message):
        calibrate(PANEL, margins, **options)


def test_a_mean_with_gaps_and_a_tiny_effective_sample():
    with pytest.raises(ValueError, match="missing='drop'"):
        calibrate(PANEL, MARGINS).mean("wt82_71")
    with pytest.warns(nnmatch.SmallSampleWarning, match="effective sample of 4 "):
        calibrate(pd.DataFrame({"a": np.arange(100) > 0}), {"a": {False: 0.5, True: 0.5}})


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PANEL.to_csv("panel.csv", index=False)
    Path("margins.json").write_text(json.dumps(MARGINS))
    line = "calibrate panel.csv --margins margins.json --sample-weight w --bounds 0.5,1.9"
    line += " --outcome smokeintensity --weights w.csv --json"
    facts = json.loads(CliRunner().invoke(main, line).stdout)
    assert [facts["estimate"], facts["std_error"]] == pytest.approx(SURVEY["bounded"]["mean"])
    assert_allclose(pd.read_csv("w.csv")["weight"][:5], SURVEY["bounded"]["weights"])
    assert "within --bounds 0.9,1.9" in CliRunner().invoke(main, line.replace("0.5", "0.9")).stderr
