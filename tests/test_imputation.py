"""Multiple imputation and Rubin's rules."""

import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nnmatch
from nnmatch.estimation.estimates import Estimate, Estimates
from nnmatch.estimation.pooling import PooledEstimates
from nnmatch.learners.imputation import Chain, Variable
from tests.conftest import X, assert_same, effect, match, simulate, weight

MICE = json.loads((Path(__file__).parent / "reference" / "r_pooling.json").read_text("utf-8"))


def with_gaps(data, *names, share=0.2):
    rng = np.random.default_rng(1)
    return data.assign(**{name: data[name].mask(rng.random(len(data)) < share) for name in names})


def imputed(data, **options):
    return effect(data, **{"missing": "impute", "n_imputations": 3} | options)


def tables(fit):
    return [copy.design.study.rows.table for copy in fit.imputations]


@pytest.mark.parametrize("term", range(4))
def test_pooling_agrees_with_mice(term):
    copies = [
        SimpleNamespace(estimate=values[term], std_error=covariance[term][term] ** 0.5)
        for values, covariance in zip(MICE["estimates"], MICE["covariances"], strict=True)
    ]
    fit = nnmatch.pool(copies, complete_df=MICE["complete_df"])
    ours = fit.to_frame().iloc[0].to_dict()
    ours |= {"df": fit.degrees_of_freedom, "fmi": fit.missing_information}
    assert ours == pytest.approx({name: MICE[name][term] for name in ours}, rel=1e-9)
    if term == 3:
        assert nnmatch.pool(copies).degrees_of_freedom == pytest.approx(MICE["last_df_if_infinite"])


def test_the_pooled_wald_test_agrees_with_mitml():
    copies = [
        Estimates(tuple(Estimate(value, 1.0) for value in values), np.array(covariance))
        for values, covariance in zip(MICE["estimates"], MICE["covariances"], strict=True)
    ]
    members = [Estimate(value, 1.0) for value in MICE["estimate"]]
    found = PooledEstimates.of(copies, members, np.inf).wald_test(np.eye(4)[1:3])
    assert found == pytest.approx((2 * MICE["age_f"], MICE["age_p"]), rel=1e-6)


def test_ratios_are_pooled_as_logarithms():
    fits = [effect(simulate(seed=seed), outcome="event", scale="ratio") for seed in range(3)]
    logs, pooled = np.log([fit.estimate for fit in fits]), nnmatch.pool(fits)
    variance = np.mean([fit.std_error**2 for fit in fits]) + 4 / 3 * logs.var(ddof=1)
    assert (pooled.estimate, pooled.std_error**2) == pytest.approx((np.exp(logs.mean()), variance))
    assert np.prod(pooled.conf_int()) == pytest.approx(pooled.estimate**2)
    smds = [fit.balance().to_frame()["smd_after"] for fit in fits]
    assert_allclose(pooled.balance().to_frame()["smd_after"], np.mean(smds, axis=0))
    assert_allclose(pooled.balance().to_frame()["worst_smd_after"], np.abs(smds).max(axis=0))


def test_unlike_results_are_not_pooled(data):
    fit = effect(data)
    for results, message in [
        (fit, "at least two"),
        ([fit], "at least two"),
        ([fit, effect(data, outcome="event")], "differ in their outcome"),
        ([fit, effect(data, estimand="ATT")], "differ in their estimand"),
        ([fit, effect(data, scale="ratio")], "differ in their scale"),
        ([fit, fit.means()], "differ in their kind"),
        ([fit.design, fit.design], "Cannot pool a Design"),
        ([nnmatch.pool([fit, fit])] * 2, "pooled already"),
    ]:
        with pytest.raises(ValueError, match=message):
            nnmatch.pool(results)


@pytest.mark.parametrize("is_category", [False, True])
def test_the_draws_carry_the_error_of_the_imputation_model(is_category):
    """With 50 values known and 2,000 drawn, the copies' means vary as the known mean would."""
    rng = np.random.default_rng(0)
    known = 1.0 * (np.arange(50) % 2) if is_category else rng.normal(size=50)
    values = np.append(known, np.full(2000, np.nan))
    chain = Chain([Variable(values, is_category)])
    means = [values[chain.donors(rng.exponential(size=2050), rng)[0]].mean() for _ in range(150)]
    assert np.std(means) == pytest.approx(known.std() / 50**0.5, rel=0.2)


def test_imputation_removes_the_bias_that_dropping_and_flagging_leave():
    full = simulate(4000)
    is_lost = np.random.default_rng(1).random(4000) < np.where(full.y > 12, 0.6, 0.15)
    data, options = full.assign(x1=full.x1.mask(is_lost)), {"outcome_model": "quadratic"}
    complete = effect(full, **options)
    with pytest.warns(nnmatch.CovariateWarning, match="'x1' confounds.*missing='impute'"):
        flagged = effect(data, missing="indicator", **options)
    errors = [
        abs(fit.estimate - complete.estimate) / complete.std_error
        for fit in (imputed(data, **options), effect(data, missing="drop", **options), flagged)
    ]
    assert errors[0] < 1.5 and min(errors[1:]) > 3


def test_flagging_a_column_that_does_not_confound_gives_no_warning():
    fit = effect(with_gaps(simulate(4000), "x3", share=0.4), missing="indicator")
    assert fit.to_dict()["warnings"] == []


def test_each_copy_is_a_completed_table_with_its_own_design(data):
    data = data.assign(flag=(data.x2 > 0).astype("boolean"), kind=data.region.astype("category"))
    data = with_gaps(data, "x1", "flag", "kind", "survey").set_axis(data.school)
    before, roles = data.copy(), {"covariates": [*X, "flag"], "exact": "kind"}
    roles["adjust"] = [*X, "survey"]
    fit = imputed(data, **roles)
    pd.testing.assert_frame_equal(data, before)
    for table in tables(fit):
        assert table.dtypes.equals(data.dtypes)
        for name in ("x1", "flag", "kind", "survey"):
            known = data[name].notna().to_numpy()
            assert table[name][known].equals(data[name][known])
            assert table[name].isin(data[name][known]).all()
        assert (table.flag == (table.x2 > 0))[data.flag.isna().to_numpy()].mean() > 0.8
    assert len({copy.estimate for copy in fit.imputations}) == 3
    assert_same(fit, nnmatch.pool([effect(table, **roles) for table in tables(fit)]))
    assert "3 imputations" in str(fit) and json.dumps(fit.to_dict())
    assert_same(pickle.loads(pickle.dumps(fit)), fit)
    with pytest.raises(AttributeError, match=r"imputations\[0\].weights"):
        _ = fit.weights


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster": "school"},
        {"sample_weight": "survey"},
        {"outcome": "y_gaps", "missing_outcome": "weight"},
    ],
)
def test_the_order_of_rows_and_columns_and_their_units_change_nothing(data, options):
    data, names = with_gaps(data, "x1", "region"), [*X, "region"]
    fit = imputed(data, covariates=names, **options)
    other = data.sample(frac=1, random_state=0).reset_index(drop=True).eval("x1 = 1000 * x1 + 5")
    assert_same(fit, imputed(other, covariates=names[::-1], **options), rel=1e-6)
    assert fit.estimate != imputed(data, covariates=names, random_state=1, **options).estimate


def test_a_missing_outcome_is_not_made_up(data):
    data = with_gaps(data, "x1")
    fit = imputed(data, outcome="y_gaps", missing_outcome="drop")
    assert fit.to_dict()["n_used"] == data.y_gaps.count()
    with pytest.raises(ValueError, match="The outcome is missing"):
        imputed(data, outcome="y_gaps")


def test_several_arms_and_outcomes(data):
    roles = {"treatment": "region", "reference": "north", "outcome": ["y", "event"]}
    fits = imputed(with_gaps(data, "x1"), **roles)
    centers = [copy.to_frame()["estimate"] for copy in fits.imputations]
    within = np.mean([copy.covariance for copy in fits.imputations], axis=0)
    assert_allclose(fits.to_frame()["estimate"], np.mean(centers, axis=0))
    assert_allclose(fits.covariance, within + 4 / 3 * np.cov(centers, rowvar=False))
    assert (fits.to_frame()["p_adjusted"] >= fits.to_frame()["p_value"]).all()
    arms = fits["y"]
    difference = arms["west"].estimate - arms["south"].estimate
    assert arms.contrast("west", "south").estimate == pytest.approx(difference)
    assert list(arms.means()) == ["north", "south", "west"] and 0 < arms.p_value < 1
    assert "Imputed missing values 3 times" in str(fits) and "Test that all" in str(arms)
    assert json.dumps(fits.to_dict())


def test_pairs_formulas_and_calipers_take_imputed_columns(data):
    options = {"replace": False, "n_matches": 1, "metric": "logit", "caliper": {"survey": 2}}
    options |= {"propensity_model": "~ x1 + school", "outcome_model": "~ bs(x1, df=4) + region"}
    fit = imputed(with_gaps(data, "x1", "survey", "school", "region"), **options)
    assert_same(fit, nnmatch.pool([effect(table, **options) for table in tables(fit)]))
    assert fit.curve("x1", [0])[0].std_error > fit.std_error


def test_rows_without_survey_weight_are_left_out_with_their_gaps(data):
    data = with_gaps(data, "x1").assign(survey=data.survey * (data.school > 5))
    fit = imputed(data, sample_weight="survey")
    assert_same(fit, imputed(data[data.school > 5], sample_weight="survey"))
    assert fit.to_dict()["n_input"] == len(data) and "sample weight of 0" in str(fit)


def test_with_no_gaps_nothing_is_imputed(data):
    assert_same(imputed(data), effect(data))


def test_a_warning_is_given_once(data):
    with pytest.warns(nnmatch.CovariateWarning, match="leans heavily") as caught:
        imputed(with_gaps(data, "x3", share=0.75))
    assert len(caught) == 1


def test_what_cannot_be_imputed_is_refused(data):
    holed = with_gaps(data.assign(size=data.school % 7, code=data.index % 60), "x1", "size", "code")
    for options, message in [
        ({"missing": "raise", "n_imputations": 20}, "Pass missing='impute' to nnmatch.estimate"),
        ({"missing": "drop"}, "no effect without missing='impute'"),
        ({"n_imputations": 1}, "n_imputations"),
        ({"n_imputations": 10**6}, "above the limit"),
        ({"covariates": "size", "cluster": "school"}, "one value in each cluster"),
        ({"exact": "code"}, "60 categories are too many"),
    ]:
        with pytest.raises(ValueError, match=message):
            imputed(holed, **options)
    with pytest.raises(ValueError, match="known in 5 of the treated rows"):
        imputed(data.assign(x1=data.x1.mask((data.d == 1) & (data.d.cumsum() > 5))))
    roles = {"treatment": "d", "covariates": X, "outcome": "y", "missing": "impute"}
    with pytest.raises(ValueError, match="your own weights"):
        nnmatch.estimate_effect(holed, scheme="survey", **roles)
    with pytest.raises(ValueError, match="your own propensity"):
        nnmatch.estimate_effect(holed.assign(e=0.5), scheme="ipw", propensity="e", **roles)
    for design in (match, weight):
        with pytest.raises(ValueError, match=r"call nnmatch.estimate_effect\(data, outcome="):
            design(holed, missing="impute")


def followed_up(n=6000):
    """One confounder, two fifths of it missing, and no effect on the hazard."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=n)
    a = rng.random(n) < 1 / (1 + np.exp(-x))
    time = rng.exponential(np.exp(-1.2 * x))
    x[rng.random(n) < 0.4] = np.nan
    return pd.DataFrame({"x": x, "a": a, "time": time.clip(max=8), "died": time < 8})


def test_survival_is_pooled_from_imputations_that_saw_the_time_and_the_event():
    data = followed_up()
    options = {"treatment": "a", "covariates": ["x"], "scheme": "ipw", "missing": "impute"}
    options |= {"outcome": "died", "n_imputations": 5}
    rates = nnmatch.estimate_effect(data, person_time="time", **options)
    ratios = [copy.design.survival("time", "died").hazard_ratio() for copy in rates.imputations]
    assert nnmatch.pool(ratios).estimate == pytest.approx(1, abs=0.06)
    assert not rates.to_dict()["warnings"]  # copied values are no sign of treated groups

    design = nnmatch.estimate_effect(data, **options).imputations[0].design
    for analyse in (
        lambda: design.survival("time", "died"),
        lambda: design.estimate_effect("time"),
        lambda: design.quantiles("time"),
        lambda: design.estimate_effect("died", person_time="time"),
    ):
        with pytest.raises(ValueError, match="drawn without 'time'"):
            analyse()


def test_a_rate_is_not_pooled_with_a_risk():
    design = nnmatch.weight(followed_up(1000).dropna(), treatment="a", covariates=["x"])
    with pytest.raises(ValueError, match="differ in their person-time"):
        nnmatch.pool([design.estimate_effect("died", person_time=t) for t in ("time", None)])
