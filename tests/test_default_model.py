"""The default call: quick seeded checks of what benchmarks/accuracy.py measures at length."""

import numpy as np
import pandas as pd
import pytest

import nnmatch
from benchmarks import designs, hard_studies
from nnmatch.learners.auto.model import learn_outcome
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import whitener
from nnmatch.support.runtime import SERIAL

pytestmark = pytest.mark.filterwarnings("ignore::nnmatch.NnmatchWarning")


def fit(x, d, y, **options):
    data = pd.DataFrame(x).add_prefix("v").assign(d=np.asarray(d, int), y=y)
    covariates = list(data)[:-2]
    return nnmatch.estimate_effect(
        data, outcome="y", treatment="d", covariates=covariates, n_jobs=1, **options
    )


def z_scores(name, runs, **options):
    for run in range(runs):
        study = designs.draw(name, run, n=600)
        result = fit(study.x, study.treated, study.y, **options)
        yield (result.estimate - designs.truth(name, study, "ATE")) / result.std_error


def test_the_interval_covers_where_a_linear_correction_fails():
    scores = np.array(
        [z for name in ("friedman", "quadratic", "steps") for z in z_scores(name, 40)]
    )
    # Three Monte Carlo standard errors around 95% coverage, and around a spread of 1.
    assert np.mean(np.abs(scores) < 1.96) > 0.89
    assert 0.8 < np.sqrt(np.mean(scores**2)) < 1.2
    linear = list(z_scores("friedman", 10, outcome_model="linear"))
    assert np.median(np.abs(linear)) > 1.96


@pytest.fixture
def plain():
    rng = np.random.default_rng(3)
    return rng.normal(size=(600, 3)), np.arange(600) % 2, rng.normal(size=600), rng


def test_as_precise_as_linear_when_the_truth_is_linear(plain):
    x, d, noise, _ = plain
    auto, linear = (
        fit(x, d, x @ [2, -1, 1] + d + noise, outcome_model=m) for m in ("auto", "linear")
    )
    assert auto.std_error == pytest.approx(linear.std_error, rel=0.1)
    assert abs(auto.estimate - linear.estimate) < 0.3 * linear.std_error


def test_a_noiseless_linear_outcome_is_recovered(plain):
    x, d, *_ = plain
    assert fit(x, d, x @ [2, -1, 1] + 3 * d).estimate == pytest.approx(3, abs=1e-6)


def test_the_result_names_what_was_found(plain):
    x, d, noise, _ = plain
    found = fit(x, d, 3 * (x[:, 0] > 0.3) + 2 * x[:, 1] * x[:, 2] + noise).outcome_model
    assert "steps in v0" in found
    assert "v1 * v2" in found


def test_a_product_of_three_is_found_without_any_of_its_parts(plain):
    x, d, noise, _ = plain
    assert "v0 * v1 * v2" in fit(x, d, x.prod(axis=1) + noise).outcome_model


def test_rare_dummies_and_an_outlier_do_no_harm(plain):
    x, d, noise, rng = plain
    y = x[:, 0] + d + noise
    clean = fit(x, d, y)
    x = np.column_stack([x, np.eye(600)[:, :30], rng.random((600, 10)) < 0.005])
    x[100, 0] = 1e6
    messy = fit(x, d, y)
    assert abs(messy.estimate - clean.estimate) < clean.std_error
    assert messy.std_error == pytest.approx(clean.std_error, rel=0.2)


def test_more_columns_than_rows_do_not_shrink_the_standard_error():
    rng = np.random.default_rng(4)
    d, errors = (
        np.arange(80) < 25,
        [
            fit(rng.normal(size=(80, 100)), np.arange(80) < 25, rng.normal(size=80)).std_error
            for _ in range(5)
        ],
    )
    unadjusted = np.sqrt(1 / d.sum() + 1 / (~d).sum())
    assert 0.85 < np.mean(errors) / unadjusted < 2


def test_rare_events_and_skewed_outcomes_stay_near_the_plain_difference(plain):
    x, d, noise, rng = plain
    for y in (1.0 * (rng.random(600) < 0.03), np.exp(2 * noise)):
        result, error = fit(x, d, y), 2 * y.std() / np.sqrt(600)
        assert abs(result.estimate - (y[d == 1].mean() - y[d == 0].mean())) < error
        # One huge outcome can carry the variance, and its weight is between 1 and about 4.
        assert 0.5 < result.std_error / error < 2


def test_rows_beyond_the_training_sample_are_used(plain, monkeypatch):
    x, d, noise, _ = plain
    y = x[:, 0] ** 2 + d + noise
    whole = fit(x, d, y)
    monkeypatch.setattr("nnmatch.learners.auto.debiasing.TRAINING_ROWS", 200)
    partial = fit(x, d, y)
    assert 0 < abs(partial.estimate - whole.estimate) < whole.std_error
    assert partial.std_error == pytest.approx(whole.std_error, rel=0.25)


@pytest.mark.parametrize("n_strata", [5, 150])
def test_exact_strata_are_neither_slopes_nor_noise(plain, n_strata):
    x, d, noise, _ = plain
    stratum = np.arange(600) // 2 % n_strata
    level = 5 * stratum / n_strata
    data = pd.DataFrame(0.5 * (x + 0.5 * d[:, None]) + level[:, None]).assign(
        d=d, s=stratum, y=3 * level + d + noise
    )
    result = nnmatch.estimate_effect(
        data, outcome="y", treatment="d", covariates=[0, 1, 2], exact="s"
    )
    assert 0.07 < result.std_error < 0.14
    assert abs(result.estimate - 1) < 3 * result.std_error


def test_an_arm_without_events_is_not_taken_as_known(plain):
    x, *_ = plain
    d, y = np.arange(600) < 40, 1.0 * (np.arange(600) >= 578)
    with pytest.warns(nnmatch.SmallSampleWarning, match="0 events"):
        assert fit(x, d, y).p_value > 0.05  # Fisher's exact test gives 0.39


def test_one_dominant_survey_weight_cannot_erase_the_standard_error(plain):
    x, d, noise, _ = plain
    for heavy in range(8):
        data = pd.DataFrame(x).assign(
            d=d, y=x[:, 0] + noise, w=np.where(np.arange(600) == heavy, 1e6, 1)
        )
        design = nnmatch.match(data, treatment="d", covariates=[0, 1, 2], sample_weight="w")
        assert design.estimate_effect("y", outcome_model="linear").std_error > 0.05


def hard_fits(study, runs, **options):
    """The errors and standard errors of the default call."""
    for run in range(runs):
        drawn = study(np.random.default_rng(run), **options)
        result = nnmatch.estimate_effect(
            drawn.x.assign(d=drawn.treated, y=drawn.y), outcome="y", treatment="d",
            covariates=list(drawn.x), estimand=drawn.estimand, check_overlap=False, n_jobs=1,
        )  # fmt: skip
        yield result.estimate - drawn.truth, result.std_error


@pytest.mark.parametrize(
    ("study", "runs"),
    [
        (hard_studies.skewed_markers, 4),
        (hard_studies.four_of_six, 2),
        (hard_studies.many_bends, 2),
        (hard_studies.thin_tails, 20),
        (hard_studies.small_clinics, 10),
    ],
)
def test_hard_studies_have_no_clear_bias(study, runs):
    errors, std_errors = np.array(list(hard_fits(study, runs))).T
    assert abs(errors.mean()) < 3 * std_errors.mean() / runs**0.5


def test_the_interval_holds_for_amounts_that_are_nearly_always_0():
    errors, std_errors = np.array(list(hard_fits(hard_studies.rare_spending, 40, n=3000))).T
    assert np.mean(np.abs(errors) < 1.96 * std_errors) > 0.87


def test_a_rule_on_thresholds_is_learned():
    rng = np.random.default_rng(0)
    x, arm = np.asfortranarray(rng.normal(size=(12_000, 7))), np.arange(6000) % 2
    mean = 3.0 * ((x[:, :5] > 0.4).sum(axis=1) >= 3)
    model = learn_outcome(x[:6000], arm, mean[:6000] + rng.normal(size=6000), np.ones(6000), SERIAL)
    assert "tally" in model.describe(list("abcdefg"))
    assert np.mean((model.predict(x[6000:]) - mean[6000:]) ** 2) < 0.06 * mean.var()


def test_new_rows_are_predicted_as_the_training_rows_were(plain):
    x, d, noise, _ = plain
    x = np.asfortranarray(np.column_stack([np.exp(2 * x[:, 0]) / 20, x[:, 1:]]))
    y = np.log(x[:, 0]) + x[:, 1] * x[:, 2] + d * x[:, 1] + noise
    model = learn_outcome(x, d, y, np.ones(600), SERIAL)
    assert model.scales.scores and model.scales.whole and model.trees is None
    # They differ by each row's own pull, which is the same in both arms.
    gaps = model.predict(x) - model.held_out
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-9)
    assert np.abs(gaps).mean() < 0.1


@pytest.mark.parametrize("arm", [0, 1])
def test_one_huge_row_does_not_decide_the_effect(plain, arm):
    x, d, noise, _ = plain
    x = np.exp(x)
    y = x[:, 0] * (1 + 0.3 * x[:, 1]) + d + noise
    clean = fit(x, d, y, estimand="ATT")
    x[arm, 0], y[arm] = 5000, 0
    assert abs(fit(x, d, y, estimand="ATT").estimate - clean.estimate) < 3 * clean.std_error


def test_the_bias_variance_is_that_of_slopes_drawn_from_the_prior():
    rng = np.random.default_rng(0)
    basis, own, shortfall = rng.normal(size=(30, 4)), 1.0 * (np.arange(30) < 9), rng.normal(size=30)
    penalty, spreads = np.array([0, 2, 5, 9.0]), np.array([3, 1, 0.5, 0.2])
    root = whitener(basis.T * own @ basis + np.diag(penalty))
    ridge = Projection(basis, own, root, penalty * spreads)
    surfaces = basis @ (spreads[:, None] * rng.normal(size=(4, 20_000)))
    biases = (ridge.moved(shortfall) - shortfall) @ surfaces
    assert ridge.bias_variance(shortfall) == pytest.approx(np.mean(biases**2), rel=0.04)


def test_units_beyond_the_last_few_controls_count_as_extrapolated():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(0, 1, 1120), rng.uniform(1, 2, 80), np.linspace(1, 1.5, 4)])
    table = pd.DataFrame({"x": x, "d": (np.arange(1204) >= 1000) & (np.arange(1204) < 1200)})
    design = nnmatch.match(table, treatment="d", covariates=["x"], estimand="ATT")
    assert design.overlap().extrapolated_share == pytest.approx(0.4, abs=0.06)
