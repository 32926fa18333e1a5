"""With given weights and no model, the estimates and their robust errors are those of R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nnmatch

CASES = json.loads((Path(__file__).parent / "reference" / "r_survival.json").read_text())["cases"]


@pytest.fixture(params=CASES)
def case(request):
    case = CASES[request.param]
    table = pd.DataFrame(case["data"])
    design = nnmatch.weight(table, treatment="arm", covariates=["x"], scheme="w", reference=0)
    return design.survival("time", "status", outcome_model=None, censoring="independent"), case


def test_risks(case):
    curves, expected = case
    frame = curves.to_frame(expected["times"])
    for arm, in_r in enumerate(expected["arms"]):
        np.testing.assert_allclose(frame.loc[arm, "estimate"], in_r["risk"], atol=1e-10)
        np.testing.assert_allclose(frame.loc[arm, "std_error"], in_r["risk_error"], atol=1e-10)
    control, treated = expected["arms"][:2]
    effect = curves.risk(expected["times"][-1])[1]
    assert effect.estimate == pytest.approx(treated["risk"][-1] - control["risk"][-1], abs=1e-10)
    error = np.hypot(treated["risk_error"][-1], control["risk_error"][-1])
    assert effect.std_error == pytest.approx(error, abs=1e-10)


def test_restricted_means(case):
    curves, expected = case
    means = curves.restricted_mean(expected["times"][-1]).means()
    for arm, in_r in enumerate(expected["arms"]):
        assert means[arm].estimate == pytest.approx(in_r["mean"], abs=1e-10)
        assert means[arm].std_error == pytest.approx(in_r["mean_error"], abs=1e-10)


def test_hazard_ratios(case):
    curves, expected = case
    frame = curves.hazard_ratio().to_frame()
    np.testing.assert_allclose(np.log(frame["estimate"]), expected["log_hazard_ratio"], atol=1e-9)
    np.testing.assert_allclose(frame["std_error"], expected["log_hazard_ratio_error"], atol=1e-9)
