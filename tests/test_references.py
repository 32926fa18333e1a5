"""Published and recorded results of R, Stata and the paper's replication code.

Cases on the bundled studies always run; the others need the outside data folder.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nnmatch
from benchmarks.designs import OUTSIDE_DATA

DATA = Path(__file__).parents[1] / "data"
BUNDLED = {
    "lalonde_nsw.csv": "nsw.csv",
    "lalonde_cps.csv": "cps.csv",
    "nhefs.csv": "nhefs.csv",
    "cattaneo2.csv": "cattaneo.csv",
}
METRICS = {"inverse_variance": "standardized", "mahalanobis": "mahalanobis"}


def cases(*files):
    folder = Path(__file__).parent / "reference"
    listed = [c for f in files for c in json.loads((folder / f"{f}.json").read_text("utf-8"))]
    return pytest.mark.parametrize("case", listed, ids=[case["id"] for case in listed])


@cache
def read(file):
    path = DATA / BUNDLED[file] if file in BUNDLED else OUTSIDE_DATA / file
    if not path.exists():
        pytest.skip(f"{file} is not bundled")
    return pd.read_csv(path)


def load(case):
    parts = [
        read(p["file"]).query(p["keep"]) if p["keep"] else read(p["file"]) for p in case["data"]
    ]
    return pd.concat(parts).dropna(subset=case["drop_missing"])


def terms(data, model):
    """A model's columns; the squares that it needs are added to the data."""
    for name in model["squared"]:
        data[f"{name}2"] = data[name] ** 2
    return model["covariates"] + [f"{name}2" for name in model["squared"]]


def assert_agrees(fit, case, tolerances=(1e-8, 1e-8)):
    for key, value, tolerance in zip(
        ("est", "se"), (fit.estimate, fit.std_error), tolerances, strict=True
    ):
        if printed := case.get(f"{key}_printed"):
            assert value == pytest.approx(
                case[key], abs=0.51 * 10.0 ** -len(printed.partition(".")[2])
            )
        elif case[key] is not None:
            assert value == pytest.approx(case[key], rel=tolerance)


def study(case, covariates):
    roles = {"treatment": case["treatment"], "covariates": covariates}
    return roles | {"estimand": case["estimand"], "check_overlap": False}


@cases("r_matching", "stata_matching")
def test_matching_as_in_r_and_stata(case):
    design = nnmatch.match(
        load(case),
        **study(case, case["covariates"]),
        n_matches=case["M"],
        metric=METRICS[case["metric"]],
        exact=case["exact"],
    )
    fit = design.estimate_effect(
        case["outcome"],
        outcome_model="matched-linear" if case["bias_adjust"] else None,
        adjust=case["bias_adjust"],
        variance="abadie-imbens",
        variance_neighbors=case["variance"]["J"],
        sample_effect=case["variance"]["target"] == "sample",
    )
    assert_agrees(fit, case)
    if "n_pairs" in case:
        assert len(design.matches()) == case["n_pairs"]


@cases("paper_matching")
def test_matching_as_in_the_paper(case):
    fit = nnmatch.estimate_effect(
        load(case),
        outcome=case["outcome"],
        **study(case, case["covariates"]),
        n_matches=case["M"],
        metric=METRICS[case["metric"]],
        outcome_model=None if case["outcome_model"] == "none" else case["outcome_model"],
        variance="influence",
    )
    assert_agrees(fit, case)


@cases("stata_psmatch")
def test_propensity_matching_as_in_stata(case):
    data = load(case)
    fit = nnmatch.estimate_effect(
        data,
        outcome=case["outcome"],
        **study(case, terms(data, case["propensity"])),
        n_matches=1,
        metric="propensity",
        outcome_model=None,
        variance="abadie-imbens",
    )
    if case["estimand"] == "ATT":
        # One term of Stata's variance matches on the covariates in raw units, and ours on
        # standardized ones, so these standard errors are close but cannot share every digit.
        case = case | {"se_printed": None}
    assert_agrees(fit, case, tolerances=(1e-8, 2e-3))


@cases("r_weighting", "stata_weighting")
def test_weighting_as_in_r_and_stata(case):
    data, method = load(case), case["method"]
    model = case["propensity"] or case["outcome_model"]
    design = nnmatch.weight(
        data,
        **study(case, terms(data, model)),
        categorical=model["categorical"],
        scheme="none" if method == "ra" else "overlap" if case["estimand"] == "ATO" else "ipw",
        propensity_model=model.get("link", "logit"),
    )
    fit = design.estimate_effect(
        case["outcome"],
        outcome_model={"ipw": None, "ipwra": "matched-linear"}.get(method, "linear"),
        adjust=case.get("outcome_model") and case["outcome_model"]["covariates"],
    )
    assert_agrees(fit, case, tolerances=(1e-7, 1e-5))
    facts = fit.to_dict()
    if "mean_control_se" in case:
        assert facts["mean_control"]["estimate"] == pytest.approx(case["mean_control"], rel=1e-7)
        assert facts["mean_control"]["std_error"] == pytest.approx(
            case["mean_control_se"], rel=1e-5
        )
    if "ess_control" in case:
        assert facts["ess_control"] == pytest.approx(case["ess_control"])
        known = design.estimate_effect(case["outcome"], variance="influence", outcome_model=None)
        assert known.std_error == pytest.approx(case["se_fixed_weights_hc0"])


@cases("r_balance")
def test_balance_as_in_matchit(case):
    table = nnmatch.weight(load(case), **study(case, case["covariates"])).balance().to_frame()
    expected = pd.DataFrame(case["table"]).set_index("covariate").astype(float)
    ours = table[expected.columns + ("_after" if case["weights"] else "_before")]
    np.testing.assert_allclose(ours.loc[expected.index], expected, atol=1e-8)
