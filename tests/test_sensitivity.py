"""E-values and omitted-variable bounds."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from tests import brute_force
from tests.conftest import X, effect, weight

STRENGTH = {"cf_y": 0.04, "cf_d": 0.06, "rho": 0.8}
# DoubleML 0.11.4's DoubleMLIRM, given the shared study's in-sample logit and per-arm least squares
# as external predictions: the bounds, their one-sided 95% limits, and the robustness value.
DOUBLEML = {
    "ATE": ((0.8911767717, 1.0679112803), (0.6318010886, 1.3303053181), 0.4247993594),
    "ATT": ((1.0239481795, 1.2008926910), (0.7198788108, 1.5031665076), 0.4647979618),
}


def augmented(data, estimand="ATE"):
    design = weight(data, estimand=estimand)
    return design.estimate_effect("y", outcome_model="linear", variance="influence")


def residuals(data, names):
    d, y = data.d.to_numpy(), data.y.to_numpy()
    mu = brute_force.arm_fits(brute_force.basis(data[names]), d, y)
    return y - np.where(d == 1, mu[1], mu[0])


@pytest.mark.parametrize("estimand", DOUBLEML)
def test_bounds_agree_with_doubleml(data, estimand):
    bounds, limits, robustness = DOUBLEML[estimand]
    result = augmented(data, estimand).sensitivity(**STRENGTH)
    row = result.to_frame().loc["given"]
    assert result.bounds == pytest.approx(bounds, abs=1e-8)
    assert result.robustness_value == pytest.approx(
        robustness, abs=1e-5
    )  # its optimiser's tolerance
    # DoubleML's scaled score is minus the influence, so its two margins come out exchanged.
    assert row.low - row.conf_low == pytest.approx(limits[1] - bounds[1], abs=1e-8)
    assert row.conf_high - row.high == pytest.approx(bounds[0] - limits[0], abs=1e-8)


def test_each_limit_uses_its_own_bounds_influence(data):
    fit, d = augmented(data), data.d.to_numpy()
    e, noise = brute_force.logit_scores(data[X], d), residuals(data, X) ** 2
    representer = d / e - (1 - d) / (1 - e)
    spread = 2 / (e * (1 - e)) - representer**2
    strength = 0.8 * np.sqrt(0.04 * 0.06 / 0.94)

    def equations(theta):
        return np.column_stack([fit.influence, noise, spread]) - theta

    (_, sigma2, nu2), influence = brute_force.sandwich(equations, 3)
    row = fit.sensitivity(**STRENGTH).to_frame().loc["given"]
    for side, margin in ((-1, row.low - row.conf_low), (1, row.conf_high - row.high)):
        slopes = np.array([1, *(side * strength / 2 * np.sqrt([nu2 / sigma2, sigma2 / nu2]))])
        assert margin == pytest.approx(1.6448536269514722 * np.linalg.norm(slopes @ influence))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_robustness_values_erase_the_estimate_and_its_limit(data, sign):
    fit = effect(data.assign(y=sign * data.y))
    result, end = fit.sensitivity(), "low" if sign > 0 else "high"
    for value, column in (
        (result.robustness_value, end),
        (result.robustness_value_limit, f"conf_{end}"),
    ):
        erased = fit.sensitivity(cf_y=value, cf_d=value).to_frame()
        assert erased[column]["given"] == pytest.approx(0, abs=1e-9)
    assert fit.sensitivity(cf_y=0).bounds == (fit.estimate, fit.estimate)


def test_regression_adjustment_is_judged_by_its_implied_weights(data):
    b, d = brute_force.basis(data[X]), data.d.to_numpy()
    implied = (brute_force.smoother(b, 1.0 * d) - brute_force.smoother(b, 1.0 - d)).sum(axis=0)
    scale = np.sqrt(np.mean(residuals(data, X) ** 2) * np.mean(implied**2))
    fit = weight(data, "none").estimate_effect("y", outcome_model="linear")
    assert fit.sensitivity(cf_y=0.5, cf_d=0.5).bounds[1] - fit.estimate == pytest.approx(
        scale * np.sqrt(0.5)
    )


def test_benchmarks(data):
    def variation(names):
        e = brute_force.logit_scores(data[names], data.d.to_numpy())
        return np.mean(1 / (e * (1 - e)))

    fit = effect(data)
    table = fit.sensitivity(benchmarks=["x3", ["x2", "x3"]]).to_frame()
    for name, left in (("like x3", ["x1", "x2"]), ("like x2 + x3", ["x1"])):
        gain = np.sum(residuals(data, left) ** 2) / np.sum(residuals(data, X) ** 2) - 1
        assert table.cf_y[name] == pytest.approx(gain)
        assert table.cf_d[name] == pytest.approx(variation(X) / variation(left) - 1)
    with pytest.raises(ValueError, match="'school', which is not a covariate"):
        fit.sensitivity(benchmarks="school")


@pytest.mark.parametrize("model", ["auto", "linear", None, LinearRegression()])
def test_all_the_covariates_as_one_benchmark(data, model):
    row = effect(data, outcome_model=model).sensitivity(benchmarks=[X]).to_frame().iloc[-1]
    assert row.cf_y > 0.5
    assert row.cf_d > 0.05


def test_a_cross_fitted_benchmark_compares_like_with_like(data):
    data["y"] -= 0.5 * data.x1  # so that the share stays below its cap of 1
    fits = [effect(data, outcome_model="quadratic", cross_fit=2, adjust=a) for a in (X, X[1:])]
    long, short = (np.sum(fit._analysis.residuals**2) for fit in fits)
    table = fits[0].sensitivity(benchmarks="x1").to_frame()
    assert table.cf_y["like x1"] == pytest.approx(short / long - 1)


@pytest.mark.parametrize("scale", ["difference", "ratio", "odds-ratio"])
def test_e_values_come_from_the_risk_ratio(data, scale):
    data["event"] = data.event | (data.d * (data.school < 20))
    ratio = effect(data, outcome="event", scale="ratio")
    risks = np.array([ratio.estimate, ratio.conf_int()[0]])
    result = effect(data, outcome="event", scale=scale).sensitivity()
    assert (result.e_value, result.e_value_limit) == pytest.approx(
        risks + np.sqrt(risks * (risks - 1))
    )


def test_the_e_value_of_a_continuous_outcome(data):
    fit = effect(data)
    risk = np.exp(0.91 * fit.estimate / data.y.std())
    assert fit.sensitivity().e_value == pytest.approx(risk + np.sqrt(risk * (risk - 1)))


@pytest.mark.parametrize("options", [{"cf_y": 1}, {"cf_d": -0.1}, {"rho": 2}, {"alpha": 0.7}])
def test_bad_strengths(data, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}=.*between"):
        effect(data).sensitivity(**options)
