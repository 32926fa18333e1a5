"""Table 1, against the tableone package's recorded figures and plain calculations."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nnmatch
from tests.conftest import match, weight

RECORDED = json.loads((Path(__file__).parent / "reference/tables/tableone.json").read_text())["by"]
STATISTICS = {"n": ["n", "percent"], "mean": ["mean", "sd"], "median": ["median", "q1", "q3"]}


def cells(table):
    return {name: row for name, *row in table.shown().to_numpy().tolist()}


@pytest.mark.parametrize(
    ("treatment", "options", "arms"),
    [
        ("qsmk", {}, ["control", "treated"]),
        ("qsmk", {"estimand": "ATT", "trim": 0.2}, ["control", "treated"]),
        ("active", {"reference": 1}, [0, 1, 2]),
    ],
)
def test_it_agrees_with_the_tableone_package(treatment, options, arms):
    design = nnmatch.weight(
        nnmatch.datasets.load_nhefs(),
        treatment=treatment,
        covariates=["age", "wt71", "sex", "race", "education", "smokeintensity"],
        categorical=["education"],
        check_overlap=False,
        **options,
    )
    ours = design.table_one(
        ["wt82_71", "price82", "exercise"],
        categorical=["exercise"],
        median=["smokeintensity", "price82"],
    ).to_frame()
    for heading, level, *texts in RECORDED[treatment]["rows"][1:]:
        theirs = pd.Series(texts, RECORDED[treatment]["columns"])
        name, kind = heading.split(", ", 1)
        row, whole = ours.loc[name].loc[int(level) if level else ""], ours.loc[name].loc[""]
        for code, arm in enumerate(arms):
            expected = list(map(float, re.findall(r"-?[\d.]+", theirs[str(code)])))
            found = [row[f"{each}_{arm}_before"] for each in STATISTICS[kind.split()[0]]]
            assert found == pytest.approx(expected, abs=1e-6)
        if theirs["Missing"]:
            assert sum(whole[f"missing_{arm}_before"] for arm in arms) == int(theirs["Missing"])
            smds = [abs(float(text)) for text in theirs.filter(like="SMD")]
            assert abs(whole["smd_before"]) == pytest.approx(max(smds), abs=5.1e-4)


def test_weighted_figures_are_those_of_the_weights(data):
    design = weight(data, sample_weight="survey", trim=0.3)
    frame = design.table_one(["y_gaps", "region"]).to_frame()
    for stage, weights in (("before", data["survey"]), ("after", design.weights)):
        for code, arm in enumerate(["control", "treated"]):
            used = (data["d"] == code) & (weights > 0)
            seen, row = used & data["y_gaps"].notna(), frame.loc["y_gaps"].loc[""]
            y, w = data["y_gaps"][seen], weights[seen]
            assert row[f"mean_{arm}_{stage}"] == pytest.approx(np.average(y, weights=w))
            assert row[f"sd_{arm}_{stage}"] == pytest.approx(np.cov(y, aweights=w) ** 0.5)
            assert row[f"missing_{arm}_{stage}"] == (used & ~seen).sum()
            share = np.average(data["region"][used] == "west", weights=weights[used])
            assert frame.loc[("region", "west"), f"percent_{arm}_{stage}"] == pytest.approx(
                100 * share
            )


def test_the_differences_keep_the_scale_from_before(data):
    design = match(data, covariates=["x1", "x2", "event", "region"])
    frame, balance = design.table_one().to_frame(), design.balance().to_frame()
    for name in ("x1", "x2", "event"):
        assert frame.loc[(name, ""), "smd_after"] == pytest.approx(balance.loc[name, "smd_after"])
    shares = frame.loc["region"].iloc[2:] / 100  # the first level is redundant
    before = shares[["percent_control_before", "percent_treated_before"]].to_numpy().T
    covariance = sum(np.diag(p) - np.outer(p, p) for p in before) / 2
    gap = (shares["percent_treated_after"] - shares["percent_control_after"]).to_numpy()
    expected = np.sqrt(gap @ np.linalg.solve(covariance, gap))
    assert frame.loc[("region", ""), "smd_after"] == pytest.approx(expected)


def test_weighted_quartiles_follow_the_weights_and_not_the_order(data):
    def quartiles(table, weights):
        found = weight(table, weights).table_one(["y"], median=["y", "x3"]).to_frame()
        return found.loc[["x3", "y"]].filter(regex="(q1|median|q3)_treated_after").to_numpy()

    treated, nearly_even = data["d"] == 1, 1 + 1e-9 * data["survey"]
    plain = data.loc[treated, ["x3", "y"]].quantile([0.5, 0.25, 0.75]).T
    np.testing.assert_allclose(quartiles(data, nearly_even), plain, atol=1e-6)
    tilted = np.exp(data["x1"] / 2)
    found = quartiles(data, tilted)
    np.testing.assert_allclose(quartiles(data.sample(frac=1, random_state=0), 7 * tilted), found)
    below = [np.average(data["y"][treated] <= q, weights=tilted[treated]) for q in found[1]]
    assert below == pytest.approx([0.5, 0.25, 0.75], abs=0.025)


def test_it_prints_as_a_journal_would():
    table = pd.DataFrame(
        {
            "d": ["drug", "drug", "drug", "usual", "usual", "usual"],
            "age": [50, 60, 70, 40, 50, 60],
            "smokes": [True, True, False, False, False, True],
            "stage": [1, 2, np.nan, 1, 1, 2],
            "cost": [100, 200, 900, 100, 300, 500],
            "w": [1, 1, 1, 1, 1, 2],
        }
    )
    design = nnmatch.weight(
        table, treatment="d", treated="drug", covariates=["age"], scheme="w", check_overlap=False
    )
    found = design.table_one(
        ["smokes", "stage", "cost"], {"age": "Age"}, categorical="stage", median="cost"
    )
    assert found.shown().columns[1:3].tolist() == [
        "Before weighting: drug",
        "Before weighting: usual",
    ]
    assert {name: row[:5] for name, row in cells(found).items() if "cost" not in name} == {
        "N": ["3", "3", "", "3", "3"],
        "Effective N": ["3", "3", "", "3", "3"],
        "Age, mean (SD)": ["60.0 (10.0)", "50.0 (10.0)", "1.000", "60.0 (10.0)", "52.5 (10.5)"],
        "smokes, n (%)": ["2 (66.7)", "1 (33.3)", "0.707", "2 (66.7)", "50.0%"],
        "stage, n (%)": ["", "", "0.343", "", ""],
        "1": ["1 (50.0)", "2 (66.7)", "", "1 (50.0)", "50.0%"],
        "2": ["1 (50.0)", "1 (33.3)", "", "1 (50.0)", "50.0%"],
        "Missing, n": ["1", "0", "", "1", "0"],
    }
    assert cells(found)["cost, median [IQR]"][:2] == ["200 [150, 550]", "300 [200, 400]"]
    assert cells(design.table_one(overall=True))["age, mean (SD)"][0] == "55.0 (10.5)"


def test_awkward_columns_give_no_false_balance(data):
    table = data.assign(
        constant=0.1,
        empty=np.nan,
        one_arm=data["y"].where(data["d"] == 1),
        apart=np.where(data["d"], data["region"], "elsewhere"),
        name=[f"person {i}" for i in range(len(data))],
    )
    found = weight(table).table_one(["constant", "empty", "one_arm", "apart", "name"])
    smd = found.to_frame().xs("", level="level")["smd_before"]
    np.testing.assert_array_equal(smd["constant":"apart"], [0, np.nan, np.nan, np.inf])
    assert "name (240 levels)" in cells(found)
    assert not re.search(r"person|\bnan\b", str(found))


def test_a_design_without_weights_has_one_stage(data):
    assert weight(data, "none").table_one().shown().columns.tolist() == [
        "Characteristic", "Treated", "Control", "SMD",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra": ["regoin"]}, "Did you mean 'region'"),
        ({"extra": ["d"]}, "heads the table"),
        ({"extra": ["far"]}, "infinite"),
        ({"median": ["y"]}, "add it to `extra`"),
        ({"extra": "region", "median": "region"}, "holds categories"),
        ({"labels": {"x9": "Age"}}, "not a column"),
        ({"labels": ["Age"]}, "must map column names to text"),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        weight(data.assign(far=np.inf)).table_one(**options)
