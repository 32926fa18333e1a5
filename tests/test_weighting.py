"""The weighting schemes, against stacked estimating equations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import nnmatch
from tests import brute_force
from tests.conftest import X, answer, assert_same, weight

POPULATIONS = ("ATE", "ATT", "ATC")
BALANCING = [(s, e) for s in ("entropy", "cbps") for e in POPULATIONS] + [("overlap", "ATO")]
SCHEMES = BALANCING + [("ipw", estimand) for estimand in POPULATIONS]


@pytest.mark.parametrize(("scheme", "estimand"), SCHEMES)
@pytest.mark.parametrize("model", [None, "linear"])
@pytest.mark.parametrize(
    ("survey", "outcome"), [(None, "y"), ("survey", "y"), ("survey", "y_gaps")]
)
def test_estimates_and_errors_match_the_sandwich(data, scheme, estimand, model, survey, outcome):
    means, influence = brute_force.weighted_means(
        data[X],
        data.d.to_numpy(),
        data[outcome].to_numpy(),
        scheme,
        estimand,
        augmented=model is not None,
        survey=data[survey].to_numpy() if survey else 1.0,
    )
    design = weight(data, scheme, estimand=estimand, sample_weight=survey)
    fit = design.estimate_effect(outcome, outcome_model=model, missing_outcome="weight")
    expected = means[1] - means[0], np.linalg.norm(influence[1] - influence[0])
    assert answer(fit) == pytest.approx(expected, rel=1e-7)
    arms = fit.means().to_frame().loc[["control", "treated"]]
    assert_allclose(arms.estimate, means, rtol=1e-7)
    assert_allclose(arms.std_error, np.linalg.norm(influence, axis=1), rtol=1e-7)


@pytest.mark.parametrize(("scheme", "estimand"), BALANCING)
def test_means_balance_exactly(scheme, estimand):
    data = nnmatch.datasets.load_nhefs().assign(
        grams=lambda t: t.wt71 * 1e3, age2=lambda t: t.age**2
    )
    names = ["sex", "race", "age", "age2", "smokeyrs", "grams", "education"]
    design = weight(
        data, scheme, treatment="qsmk", covariates=names, categorical="education", estimand=estimand
    )
    x = pd.get_dummies(data[names], columns=["education"])
    assert np.abs(brute_force.smd(x, data.qsmk.to_numpy(), design.weights, estimand)).max() < 1e-8
    assert design.balance().to_frame().smd_after.abs().max() < 1e-8


def test_entropy_reaches_a_distant_target():
    data = nnmatch.datasets.load_lalonde("cps")
    names = data.columns.drop(["treat", "re78"])
    design = weight(data, "entropy", treatment="treat", covariates=names, estimand="ATT")
    assert design.balance().to_frame().smd_after.abs().max() < 1e-8


@pytest.mark.parametrize("estimand", POPULATIONS)
def test_the_balance_table(data, estimand):
    design, d = weight(data, estimand=estimand), data.d.to_numpy()
    table = design.balance(squares=True, products=True).to_frame()
    terms = data[X].assign(**{"x1²": data.x1**2, "x1 * x3": data.x1 * data.x3})
    assert len(table) == 9
    for stage, weights in (("before", np.ones(len(d))), ("after", design.weights)):
        expected = brute_force.smd(terms, d, weights, estimand)
        assert_allclose(table.loc[terms.columns, f"smd_{stage}"], expected, atol=1e-12)


def test_the_overlap_table(data):
    design = weight(data)
    table, weights = design.overlap().to_frame(), design.weights[data.d == 1]
    assert table.loc["treated", "ess"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert table.loc["treated", "max_weight"] == pytest.approx(weights.max() / weights.mean())


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("scheme", ["ipw", "overlap"])
def test_complete_separation_is_an_error(data, scheme, link):
    with pytest.raises(nnmatch.FitError, match=r"Separation.*'x1'"):
        weight(data.assign(d=data.x1 > 0), scheme, propensity_model=link)


@pytest.mark.parametrize("scheme", ["ipw", "entropy", "cbps"])
def test_a_level_with_no_treated_blocks_only_the_estimands_that_need_it(data, scheme):
    data["rare"] = (data.d == 0) & (data.school < 4)
    for estimand in ("ATE", "ATC"):
        with pytest.raises(nnmatch.FitError, match=r"'rare'.*another estimand"):
            weight(data, scheme, covariates=[*X, "rare"], estimand=estimand)
    fit = weight(data, scheme, covariates=[*X, "rare"], estimand="ATT")
    without = weight(data[~data.rare], scheme, estimand="ATT")
    assert_same(
        *(each.estimate_effect("y", outcome_model=None) for each in (fit, without)), rel=1e-6
    )


@pytest.mark.parametrize("scheme", ["entropy", "cbps"])
def test_infeasible_balance_is_an_error(data, scheme):
    with pytest.raises(nnmatch.FitError, match=r"infeasible.*'x2'"):
        weight(data.assign(x2=data.x2 + 5 * data.d), scheme)


def test_a_classifier_as_the_propensity_model(data):
    design = weight(data, propensity_model=LogisticRegression())
    assert np.corrcoef(design.propensity, weight(data).propensity)[0, 1] > 0.9
    assert_allclose(1 / design.weights, np.where(data.d, design.propensity, 1 - design.propensity))
    with pytest.raises(nnmatch.FitError, match="exactly 0 or 1"):
        weight(data, propensity_model=DecisionTreeClassifier())


@pytest.mark.parametrize("estimand", POPULATIONS)
def test_no_weights_with_a_model_is_regression_adjustment(data, estimand):
    d = data.d.to_numpy()
    mu = brute_force.arm_fits(brute_force.basis(data[X]), d, data.y.to_numpy())
    fit = weight(data, "none", estimand=estimand).estimate_effect("y", outcome_model="linear")
    assert fit.estimate == pytest.approx((mu[1] - mu[0])[brute_force.in_target(d, estimand)].mean())


def test_own_weights_as_a_name_a_series_or_an_array(data):
    control, treated = (np.average(arm.y, weights=arm.survey) for _, arm in data.groupby("d"))
    for given in ("survey", data.survey[::-1], 7 * data.survey.to_numpy(), list(data.survey)):
        assert weight(data, given).estimate_effect("y").estimate == pytest.approx(treated - control)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda t: t.survey.to_numpy()[1:], "one for each of the 240 rows"),
        (lambda t: t.survey[1:], "index does not match"),
        (lambda t: t.x1, "negative in"),
        (lambda t: t.y_gaps, "missing"),
        (lambda t: t.d, "0 for a whole arm"),
        (lambda t: "entropi", "'entropy'"),
        (lambda t: None, "scheme=None.*'none'"),
    ],
)
def test_bad_weights(data, given, message):
    with pytest.raises(ValueError, match=message):
        weight(data, given(data))


def test_a_dominant_weight_is_a_warning(data):
    data.loc[data.d.idxmax(), "survey"] = 1e4
    with pytest.warns(nnmatch.SmallSampleWarning, match="treated arm, whose effective size is 1"):
        weight(data, "survey", check_overlap=True)


def test_a_refused_estimand_lists_the_supported_ones(data):
    with pytest.raises(ValueError, match="supports ATO"):
        weight(data, "overlap", estimand="ATT")
    with pytest.raises(ValueError, match="supports ATE, ATT, ATC"):
        weight(data, "entropy", estimand="ATO")
