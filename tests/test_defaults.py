"""Studies in which a default could give a wrong answer and say nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import nnmatch
from tests.conftest import X, assert_same, simulate

ROLES = {"treatment": "d", "covariates": ["x"]}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_arms_that_overlap_only_across_two_strata_are_refused(rng):
    g, d = rng.integers(2, size=(2, 1000))
    table = pd.DataFrame({"g": g, "d": d, "x": rng.random(1000) + 1.2 * (g ^ d)})
    assert not nnmatch.match(table, **ROLES).to_dict()["warnings"]
    with pytest.raises(nnmatch.OverlapError, match="'x'"):
        nnmatch.match(table, **ROLES, exact="g")


def test_a_cut_off_of_its_own_in_each_of_many_strata_is_refused(rng):
    school, merit = np.arange(3000) // 20, rng.normal(size=3000)
    table = pd.DataFrame({"school": school, "x": 5 * rng.normal(size=150)[school] + merit})
    table["d"] = table.x > table.groupby("school").x.transform("median")
    with pytest.raises(nnmatch.OverlapError, match="differ in 'x'"):
        nnmatch.match(table, **ROLES, exact="school")


@pytest.mark.parametrize("size", [2, 6, 50, 500])
def test_sound_strata_of_any_size_draw_no_warning(rng, size):
    stratum, d = np.arange(1000) // size, np.arange(1000) % 2
    x = rng.normal(size=1000)[stratum] + 0.4 * d + rng.normal(size=1000)
    table = pd.DataFrame({"stratum": stratum, "d": d, "x": x})
    facts = nnmatch.match(table, **ROLES, exact="stratum").to_dict()
    assert not facts["warnings"]
    shuffled = nnmatch.match(table.sample(frac=1, random_state=0), **ROLES, exact="stratum")
    assert shuffled.to_dict()["extrapolated_share"] == pytest.approx(facts["extrapolated_share"])


@pytest.mark.parametrize("model", ["linear", None])
def test_outcomes_that_are_missing_by_stratum(rng, model):
    g, d = rng.integers(2, size=(2, 4000))
    y = np.where(rng.random(4000) < 0.9 - 0.6 * g, 4 * g * d + rng.normal(size=4000), np.nan)
    table = pd.DataFrame({"g": g, "d": d, "y": y, "x": rng.normal(size=4000)})
    options = {"exact": "g", "missing_outcome": "weight", "outcome_model": model}
    fit = nnmatch.estimate_effect(table, outcome="y", **ROLES, **options)
    assert fit.estimate == pytest.approx(2, abs=0.25)


def test_groups_that_were_treated_as_a_whole_are_the_clusters(rng):
    town = np.arange(1200) // 20
    x, d, shock = rng.normal(size=60)[town], (rng.random(60) < 0.5)[town], rng.normal(size=60)[town]
    table = pd.DataFrame({"town": town, "x": x, "d": d, "y": shock + rng.normal(size=1200)})
    design = nnmatch.weight(table, **ROLES)
    fit = design.estimate_effect("y")
    assert_same(fit, design.estimate_effect("y", cluster="town"))
    assert "Those groups are the clusters" in " ".join(fit.to_dict()["notes"])
    assert nnmatch.compare(table, outcome="y", **ROLES)["ipw"].std_error == fit.std_error
    medians = [design.quantiles("y", [0.5], cluster=name)[0.5] for name in (None, "town")]
    assert_same(*medians)

    rows = nnmatch.weight(table.assign(row=table.index), **ROLES)
    assert rows.estimate_effect("y", cluster="row").std_error < fit.std_error / 2
    with pytest.warns(nnmatch.CovariateWarning, match="agree on 'x'.*too narrow"):
        nnmatch.estimate_effect(table, outcome="y", **ROLES, variance="abadie-imbens")


def people(rng, n, older=0.0):
    """No column tells them apart, but the three together do."""
    x = rng.normal(size=(3, n))
    age, bmi = (50 + 12 * (x[0] + older)).round(), (26 + 4 * x[1]).round(1)
    return pd.DataFrame({"age": age, "bmi": bmi, "male": x[2] > 0})


def visits(table, times=5):
    return table.loc[table.index.repeat(times)].assign(wave=np.tile(range(times), len(table)))


def test_a_panel_is_not_refused_for_lack_of_overlap(rng):
    table = people(rng, 400).assign(d=rng.random(400) < 0.5, own=rng.normal(size=400))
    table = visits(table).reset_index(names="person").assign(y=lambda t: t.own + t.d + t.wave)
    design = nnmatch.match(table, treatment="d", covariates=["age", "bmi", "male", "wave"])
    assert design.to_dict()["extrapolated_share"] < 0.05
    by_person = design.estimate_effect("y", cluster="person")
    assert by_person.estimate == pytest.approx(1, abs=0.35)
    assert design.estimate_effect("y").std_error == pytest.approx(by_person.std_error, rel=0.15)


def test_a_cut_off_in_whole_years_is_not_taken_for_a_panel(rng):
    table = people(rng, 2000).assign(d=lambda t: t.age >= 50, y=rng.normal(size=2000))
    with pytest.raises(nnmatch.OverlapError, match="differ in 'age'"):
        nnmatch.match(table, treatment="d", covariates=["age", "bmi", "male"])
    assert (
        nnmatch.DeepDensityRatio().fit(*(t[["age"]] for _, t in table.groupby("d"))).shift_detected_
    )


REPEATS = {
    "copies": lambda table, rng: table.loc[table.index.repeat(3)],
    "resampled": lambda table, rng: table.sample(600, replace=True, random_state=rng),
    "visits": lambda table, rng: visits(table).assign(pulse=rng.normal(70, 9, 1000).round()),
}


@pytest.mark.parametrize("kind", REPEATS)
def test_repeated_units_do_not_pass_for_a_shift_or_hide_one(rng, kind):
    source, same, older = (REPEATS[kind](people(rng, 200, by), rng) for by in (0, 0, 0.8))
    assert (nnmatch.shift_report(source, same).weights == 1).all()
    weights = nnmatch.AutoDensityRatio().fit(source, older).weights_
    moved = np.average(source.age, weights=weights) - source.age.mean()
    # On 200 independent rows, weights close 70 to 100% of such a gap; repeats add noise.
    assert 0.5 < moved / (older.age.mean() - source.age.mean()) < 1.1


@pytest.mark.parametrize("n", [300, 3000])
def test_the_network_keeps_small_effects_beside_a_large_one(rng, n):
    slopes, x, new = np.append(10, np.full(7, 0.5)), *rng.uniform(-2, 2, (2, n, 8))
    model = nnmatch.DeepReLURegressor().fit(x, x @ slopes + 0.3 * rng.normal(size=n))
    assert np.linalg.lstsq(new, model.predict(new))[0] == pytest.approx(slopes, rel=0.15)


def test_the_deep_scheme_corrects_what_its_network_misses(rng):
    a, b = rng.normal(size=(2, 1000))
    d = rng.random(1000) < expit(0.6 * a * b + 0.3 * a)
    table = pd.DataFrame({"a": a, "b": b, "d": d, "y": 3 * a * b + d + rng.normal(0, 0.3, 1000)})
    design = nnmatch.weight(table, treatment="d", covariates=["a", "b"], scheme="deep")
    assert design.estimate_effect("y").estimate == pytest.approx(1, abs=0.06)


def test_a_target_mean_speaks_of_its_source(rng):
    source, target = (pd.DataFrame({"x": x, "y": x > 9}) for x in rng.normal(size=(2, 200)))
    source.loc[0, "y"] = True
    with pytest.warns(nnmatch.SmallSampleWarning, match="200 source rows have 1 events"):
        nnmatch.target_mean(source, target, outcome="y", covariates=["x"])


def test_weights_that_do_not_balance_are_pointed_out(rng):
    x = rng.normal(size=4000)
    table = pd.DataFrame({"x": x, "d": rng.random(4000) < expit(x), "y": x + rng.normal(size=4000)})
    design = nnmatch.weight(table, **ROLES, scheme=rng.uniform(1, 2, 4000))
    with pytest.warns(nnmatch.CovariateWarning, match="still differ in 'x'"):
        design.estimate_effect("y")
    assert design.estimate_effect("y", outcome_model="auto").estimate == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_own_weights_keep_their_estimand(data, estimand):
    roles = {"treatment": "d", "covariates": X, "check_overlap": False}
    weights = nnmatch.weight(data, **roles, estimand=estimand).weights
    assert nnmatch.weight(data, **roles, scheme=weights).estimand == estimand
    assert nnmatch.weight(data, **roles, scheme=weights, estimand="ATE").estimand == "ATE"
    assert nnmatch.compare(data, **roles, schemes={"own": weights})["own"].estimand == estimand


def test_a_warning_names_the_users_line(data):
    with pytest.warns(nnmatch.CovariateWarning) as caught:
        nnmatch.match(data.assign(one=1), treatment="d", covariates=[*X, "one"])
    assert caught[0].filename == __file__


@pytest.mark.parametrize("outlier", [150, 5000])
def test_cbps_balances_a_long_tail(rng, outlier):
    x = rng.normal(size=500)
    table = pd.DataFrame({"x": [outlier, *x], "d": [True, *(rng.random(500) < expit(x))]})
    if outlier > 1000:
        table.loc[len(table)] = [outlier, False]
    design = nnmatch.weight(table, **ROLES, scheme="cbps", check_overlap=False)
    assert design.to_dict()["max_smd"] < 1e-8


@pytest.mark.parametrize("seed", range(10))
def test_an_arm_without_variance_has_no_variance_ratio(seed):
    table = simulate(200, seed)
    lone, flat = (
        table.assign(d=table.index == 0),
        table.assign(x1=table.x1.where(table.d == 1, 0.3)),
    )
    for study in (lone, flat):
        design = nnmatch.weight(
            study, treatment="d", covariates=["x1"], scheme=table.survey, check_overlap=False
        )
        assert design.balance().to_frame().filter(like="variance_ratio").isna().all(axis=None)


def test_equal_rows_with_unequal_survey_weights_in_any_order():
    table = simulate(6000).assign(d=lambda t: t.d * (t.x3 < 4))
    roles = {"treatment": "d", "covariates": ["x3"], "sample_weight": "survey"}
    first, second = (
        nnmatch.weight(rows, **roles, scheme="none", check_overlap=False).overlap()
        for rows in (table, table[::-1])
    )
    assert first.extrapolated_share == pytest.approx(second.extrapolated_share, rel=1e-9)
    assert first.extrapolated_share == pytest.approx(0.2, abs=0.03)


def oversampled(seed, n=3000):
    """A tenth of the rows stand for most people, and have a higher outcome. There is no effect."""
    rng = np.random.default_rng(seed)
    x, is_heavy = rng.normal(size=(n, 2)), rng.random(n) < 0.1
    return pd.DataFrame(x, columns=["a", "b"]).assign(
        d=rng.random(n) < 1 / (1 + np.exp(-x[:, 0])),
        w=np.where(is_heavy, 20.0, 1.0),
        y=x[:, 0] + 2 * is_heavy + rng.normal(size=n),
    )


def test_unequal_survey_weights_get_matches_enough_to_give_heavy_rows_their_share():
    roles = {"treatment": "d", "covariates": ["a", "b"], "sample_weight": "w", "estimand": "ATT"}
    gaps = []
    for seed in range(10):
        data = oversampled(seed)
        weights, controls = nnmatch.match(data, **roles).weights, ~data.d
        shares = [
            np.average((data.w > 1)[controls], weights=w[controls]) for w in (weights, data.w)
        ]
        gaps.append(shares[0] - shares[1])
    assert abs(np.mean(gaps)) < 0.03


def test_ties_stand_in_for_those_matches_only_if_they_are_many():
    roles = {"treatment": "d", "covariates": ["a", "b"], "sample_weight": "w", "estimand": "ATT"}
    data = oversampled(0)
    few_cells = data.assign(a=data.a > 0, b=data.b > 0)
    many_cells = data.assign(a=pd.qcut(data.a, 10, False), b=pd.qcut(data.b, 10, False))
    assert nnmatch.match(few_cells, **roles).n_matches == 1
    assert nnmatch.match(many_cells, **roles).n_matches > 100


@pytest.mark.parametrize("design", [{"n_matches": 1}, {"method": "full"}, {"replace": False}])
def test_too_few_matches_for_survey_weights_that_matter_are_pointed_out(design):
    data = oversampled(0).query("~d or index < 1000")
    roles = {"treatment": "d", "covariates": ["a", "b"], "sample_weight": "w", "estimand": "ATT"}
    matched = nnmatch.match(data.assign(other=data.y - 2 * (data.w > 1)), **roles, **design)
    with pytest.warns(nnmatch.CovariateWarning, match="'y' depends on `sample_weight`"):
        biased = matched.estimate_effect("y")
    assert biased.estimate > 2 * biased.std_error
    assert not matched.estimate_effect("other").to_dict()["warnings"]


def test_adjust_adds_to_the_covariates_of_the_default_model(data):
    roles = {"outcome": "y", "treatment": "d", "covariates": X}
    fit = nnmatch.estimate_effect(data, **roles, adjust=["school"])
    assert_same(fit, nnmatch.estimate_effect(data, **roles, adjust=[*X, "school"]))
    assert_same(fit, nnmatch.compare(data, **roles, adjust=["school"])["matching"])
    assert nnmatch.estimate_effect(data, **roles, adjust=X[:1]).estimate != pytest.approx(
        nnmatch.estimate_effect(data, **roles).estimate
    )


def test_a_case_control_sample_has_one_standard_error_whatever_the_model():
    rng = np.random.default_rng(0)
    a = rng.normal(size=100_000)
    data = pd.DataFrame({"a": a, "d": rng.random(len(a)) < 0.5, "y": rng.random(len(a)) < 0.01})
    data = data[data.y | (rng.random(len(a)) < 0.02)].assign(w=lambda rows: 50 - 49 * rows.y)
    design = nnmatch.match(data, treatment="d", covariates=["a"], sample_weight="w")
    errors = [design.estimate_effect("y", outcome_model=m).std_error for m in ("auto", "linear")]
    assert errors[1] == pytest.approx(errors[0], rel=0.2)


def test_the_default_model_does_not_find_structure_in_the_noise_of_heavy_rows():
    roles = {"treatment": "d", "covariates": ["a", "b"], "sample_weight": "w"}
    fits = [nnmatch.weight(oversampled(seed), **roles).estimate_effect("y") for seed in range(10)]
    assert sum(";" in fit.outcome_model for fit in fits) <= 1
