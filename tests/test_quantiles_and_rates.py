"""Effects on quantiles, and on rates over person-time."""

import numpy as np
import pandas as pd
import pytest

import nnmatch
from benchmarks.survival_cases import COVARIATES, costs

ROLES = {"treatment": "treated", "covariates": COVARIATES}
SHARES = [0.1, 0.5, 0.9]


def test_without_a_model_they_are_weighted_quantiles():
    table = costs("skewed", 500, 0)[0].round(2)
    design = nnmatch.weight(table, **ROLES)
    found = design.quantiles("cost", SHARES, outcome_model=None)
    for name, rows in (("treated", table["treated"] == 1), ("control", table["treated"] == 0)):
        weights = design.weights[rows]
        expected = np.quantile(table["cost"][rows], SHARES, weights=weights, method="inverted_cdf")
        assert [found[q].means()[name].estimate for q in SHARES] == list(expected)


def test_the_model_corrects_wrong_weights():
    table, both = costs("non-linear", 10_000, 0)
    design = nnmatch.weight(table, **ROLES, check_overlap=False)
    truth = np.diff(np.quantile(both, SHARES, axis=1))[:, 0]
    corrected, plain = (
        design.quantiles("cost", SHARES, outcome_model=model).to_frame() for model in ("auto", None)
    )
    assert (abs(corrected["estimate"] - truth) < 2.5 * corrected["std_error"]).all()
    assert (abs(plain["estimate"] - truth) > 3 * plain["std_error"]).all()


def test_the_error_of_a_normal_median_is_the_textbook_one():
    rng, n = np.random.default_rng(0), 100_000
    table = pd.DataFrame({"x": rng.normal(size=n), "d": np.arange(n) % 2, "y": rng.normal(size=n)})
    design = nnmatch.weight(table, treatment="d", covariates=["x"], scheme="none")
    assert design.quantiles("y", 0.5)[0.5].std_error == pytest.approx(np.sqrt(2 * np.pi / n), 0.08)


def test_quantiles_that_say_little_are_refused_or_named():
    table = costs("linear", 300, 0)[0]
    table = table.assign(spent=table["cost"].clip(0), any=table["cost"] > 0)
    design = nnmatch.match(table, **ROLES)
    with pytest.raises(ValueError, match="between 0 and 1"):
        design.quantiles("cost", [50])
    with pytest.raises(ValueError, match="fewer than three values"):
        design.quantiles("any")
    with pytest.warns(nnmatch.SmallSampleWarning, match="share its value, 0"):
        design.quantiles("spent", 0.1)


def admissions(n):
    """Treatment halves the rate, and doubles the time at risk."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    d = rng.random(n) < 1 / (1 + np.exp(-x))
    years = rng.uniform(0.5, 1.5, n) * (1 + d) * np.exp(-0.2 * x)
    count = rng.poisson(years * np.exp(0.6 * x) / (1 + d))
    return pd.DataFrame({"x": x, "d": d, "years": years, "count": count, "w": rng.uniform(1, 3, n)})


def test_with_given_weights_a_rate_ratio_is_that_of_a_robust_poisson_regression():
    import statsmodels.api as sm

    table = admissions(500)
    regression = sm.GLM(
        table["count"], sm.add_constant(1.0 * table["d"]), sm.families.Poisson(),
        exposure=table["years"].to_numpy(), var_weights=table["w"].to_numpy(),
    ).fit(cov_type="HC0", tol=1e-12)  # fmt: skip
    found = nnmatch.estimate_effect(
        table, outcome="count", treatment="d", covariates=["x"], scheme="w",
        person_time="years", scale="ratio", check_overlap=False,
    )  # fmt: skip
    assert np.log(found.estimate) == pytest.approx(regression.params["d"])
    assert found.std_error == pytest.approx(regression.bse["d"])


def test_matching_finds_the_rates_when_treatment_changes_the_time_too():
    design = nnmatch.match(admissions(5000), treatment="d", covariates=["x"])
    rate = np.exp((0.4**2 - 0.2**2) / 2)
    for scale, truth in (("ratio", 0.5), ("difference", -rate / 2)):
        low, high = design.estimate_effect("count", person_time="years", scale=scale).conf_int(0.01)
        assert truth - 0.15 < low < truth < high < truth + 0.15


@pytest.mark.parametrize(
    ("years", "message"), [(0, "is no rate"), (-1, "is no rate"), (np.nan, "is missing")]
)
def test_person_time_must_be_a_time(years, message):
    table = admissions(100)
    table.loc[table["count"].idxmax(), "years"] = years
    with pytest.raises(ValueError, match=message):
        nnmatch.estimate_effect(
            table, outcome="count", treatment="d", covariates=["x"], person_time="years"
        )


def test_the_e_value_of_a_rate_is_the_same_on_either_scale():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=800), "a": rng.random(800) < 0.5})
    data["years"] = rng.uniform(1, 5, 800)
    data["count"] = rng.poisson(data["years"] * np.where(data["a"], 0.3, 0.1))
    design = nnmatch.weight(data, treatment="a", covariates=["x"])
    difference, ratio = (
        design.estimate_effect("count", person_time="years", scale=scale)
        for scale in ("difference", "ratio")
    )
    expected = ratio.estimate + np.sqrt(ratio.estimate * (ratio.estimate - 1))
    assert difference.sensitivity().e_value == pytest.approx(expected)
