"""Faults that have been reported in other matching, weighting and density-ratio software."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnmatch
from tests.conftest import X, answer, assert_same, effect, match, simulate, weight


def line(treated, controls, **columns):
    d = [1] * len(treated) + [0] * len(controls)
    return pd.DataFrame({"x": [*treated, *controls], "d": d, **columns})


def att(table, **options):
    return match(table, covariates=["x"], **{"estimand": "ATT", "n_matches": 1} | options)


@pytest.mark.parametrize("controls", [[1, 1, 9], [0, 2, 9], [2, 0, 9]])
def test_ties_share_the_weight(controls):
    assert att(line([1], controls)).weights.tolist() == [1, 0.5, 0.5, 0]


def test_ties_survive_decimal_rounding():
    assert att(line([0.2], [0.1, 0.3, 0.9])).weights.tolist() == [1, 0.5, 0.5, 0]


def test_identical_donors_are_used_evenly():
    assert_allclose(nnmatch.MatchingDensityRatio(1).fit([3] * 5, [3] * 5).weights_, 1)


def test_tie_expansion_and_the_metric_are_reported():
    design = att(line([0], [1] * 100 + [5]))
    assert "M = 1 (up to 100 with ties), standardized" in " ".join(design.summary().split())
    assert len(design.matches()) == 100


def test_no_hidden_randomness(data):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (effect(data, outcome_model="auto", check_overlap=True) for _ in range(2))
    assert answer(first) == answer(second)
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
@pytest.mark.parametrize("metric", ["mahalanobis", "propensity"])
def test_no_match_crosses_strata(data, estimand, metric):
    pairs = match(data, exact="region", estimand=estimand, metric=metric).matches()
    assert_array_equal(data.region[pairs.unit], data.region[pairs.match])


def test_the_caliper_holds_within_strata():
    table = line([26, 40], [55, 41, 27], g=list("ababb"))
    design = att(table, exact="g", metric="euclidean", caliper=10, n_matches=2)
    assert design.matches()[["unit", "match"]].to_numpy().tolist() == [[1, 3]]
    assert "left 1 row (1 treated, 0 control) unmatched" in design.to_dict()["notes"][0]


@pytest.mark.parametrize("focal", ["A", "B"])
@pytest.mark.parametrize("build", [match, weight])
def test_the_focal_group_has_unit_weights(data, build, focal):
    data["d"] = data.d.map({0: "A", 1: "B"})
    weights = build(data, treated=focal, estimand="ATT").weights
    assert_allclose(weights[data.d == focal], 1)
    assert weights[data.d != focal].std() > 0.1


@pytest.mark.parametrize("scheme", ["matching", "ipw", "entropy", "cbps", "none"])
def test_each_estimand_is_its_own(data, scheme):
    data["y"] = data.x2 + data.d * data.x1
    for estimand, rows in (("ATE", data), ("ATT", data[data.d == 1]), ("ATC", data[data.d == 0])):
        options = {"estimand": estimand} | ({} if scheme == "matching" else {"scheme": scheme})
        design = (match if scheme == "matching" else weight)(data, **options)
        fit = design.estimate_effect("y", outcome_model="linear")
        assert fit.estimate == pytest.approx(rows.x1.mean())


def test_all_views_keep_the_inputs_labels_and_agree():
    table = line([0, 10, 20], [19, 1, 9, 21, -1, 11, 22, 2, 12]).set_axis(range(120, 0, -10))
    design = att(table, n_matches=3)
    pairs = design.matches()
    assert design.weights.index.equals(table.index)
    assert pairs.groupby("unit").size().tolist() == [3, 3, 3]
    assert (table.x[pairs.unit].to_numpy() - table.x[pairs.match]).abs().max() == 2
    received = pairs.groupby("match").weight.sum()
    assert_allclose(design.weights[received.index], received)


def test_nothing_is_written_to_the_input_or_remembered(data):
    original = data.copy()
    first = weight(data, trim=0.1, missing="indicator")
    pd.testing.assert_frame_equal(data, original)
    data["d"] = data.d.to_numpy()[::-1]
    assert_array_equal(weight(data).weights, weight(data.copy()).weights)
    assert not np.allclose(weight(data).weights, first.weights)


def test_the_encoding_is_stored_and_new_rows_are_the_ones_evaluated():
    ratio = nnmatch.MatchingDensityRatio().fit(list("aabbcc"), list("abbccc"))
    assert_allclose(ratio.predict(["c", "b"]), [1.5, 1])


def test_a_full_set_of_dummies_in_any_order(data):
    table = data.join(pd.get_dummies(data.region))
    for names in (["x1", "north", "south", "west"], ["west", "south", "north", "x1"]):
        with pytest.warns(nnmatch.CovariateWarning):
            weights = weight(table, covariates=names).weights
        assert_allclose(weights, weight(data, covariates=["x1", "region"]).weights)


def test_rank_is_decided_on_standardized_columns(data):
    options = {"metric": "mahalanobis", "covariates": [*X, "event"]}
    plain = effect(data, **options)
    assert_same(effect(data.assign(x1=1e12 * data.x1), **options), plain)
    options["covariates"].append("mix")
    with pytest.warns(nnmatch.CovariateWarning, match="Collinear"):
        assert_same(effect(data.assign(mix=0.3 * data.x1 + 0.7 * data.x2), **options), plain)


def test_gaps_in_unused_columns_do_not_matter(data):
    assert_same(effect(data.assign(notes=None)), effect(data))


@pytest.mark.parametrize("scheme", ["ipw", "entropy", "cbps", "overlap"])
def test_separated_groups_never_give_weights(scheme):
    with pytest.raises(nnmatch.FitError, match="'x'"):
        weight(line([5, 6, 7], np.linspace(0, 1, 30)), scheme, covariates=["x"])


def test_small_groups_are_matched_or_refused_by_name():
    assert att(line([0, 1], [0.1, 0.9]), n_matches=2).weights.tolist() == [1, 1, 1, 1]
    with pytest.raises(ValueError, match="n_matches=4 exceeds the 3 treated units"):
        att(line([0, 1, 2], [0, 1, 2, 3]), n_matches=4, estimand="ATE")
    with pytest.raises(ValueError, match="g='b' has 1"):
        att(line([0, 1], [0, 1, 2], g=list("abaab")), n_matches=2, exact="g")


def test_one_treated_unit_has_distances_but_no_standard_error():
    design = att(line([1], [0, 1.5, 4], y=[5, 1, 2, 3]), metric="mahalanobis")
    assert np.isfinite(design.matches().distance).all()
    with pytest.warns(nnmatch.SmallSampleWarning, match="no standard error"):
        fit = design.estimate_effect("y", outcome_model=None)
    assert fit.estimate == pytest.approx(3)
    assert np.isnan(fit.std_error)
    assert "not available" in fit.summary()


def test_memory_is_linear_in_rows_and_does_not_grow_with_m():
    def peak(n, m):
        table = simulate(n)
        match(table.head(50), covariates=X[:2])  # anything lazy is loaded first
        tracemalloc.start()
        try:
            match(table, covariates=X[:2], n_matches=m, n_jobs=1).balance()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    base = peak(10_000, 1)
    assert peak(20_000, 1) < 2.5 * base
    assert peak(10_000, 500) < 1.5 * base


def test_a_million_rows():
    rng = np.random.default_rng(0)
    source, target = rng.integers(20, size=(2, 1_000_000))
    cells = np.column_stack(np.divmod(source, 5)), np.column_stack(np.divmod(target, 5))
    expected = (np.bincount(target) / np.bincount(source))[source]
    assert_allclose(nnmatch.MatchingDensityRatio().fit(*cells).weights_, expected)


def test_errors_are_analytic_named_and_use_survey_weights(data):
    assert weight(data).estimate_effect("y", outcome_model=None).to_dict()["variance"] == "sandwich"
    data["survey"] = np.where(data.school < 6, 100, 1)
    for estimand in ("ATT", "ATC"):
        weighted = effect(data, estimand=estimand, sample_weight="survey")
        assert weighted.std_error > 1.5 * effect(data, estimand=estimand).std_error


def test_extreme_scores_are_exposed_as_used(data):
    design = weight(data.assign(x1=data.x1 + 2.5 * data.d))
    assert design.propensity.min() < 1e-3
    assert_allclose(1 / design.weights, np.where(data.d, design.propensity, 1 - design.propensity))


def test_binary_covariates_are_standardized_and_the_table_says_how():
    table = line([1] * 4 + [0] * 196, [1] * 3 + [0] * 197)
    balance = weight(table, "none", covariates=["x"], estimand="ATT").balance()
    assert balance.to_frame().smd_before["x"] == pytest.approx(0.005 / np.sqrt(0.02 * 0.98))
    assert "over the treated's standard deviation" in balance.notes[0]
