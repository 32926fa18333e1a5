"""Matching without replacement, calipers per variable and the analyst's own models."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import nnmatch
from nnmatch.assignment import budget
from tests.conftest import ROLES, X, answer, assert_same, simulate, weight

DESIGNS = {
    "greedy": {"replace": False, "caliper": 0.3},
    "closest": {"replace": False, "metric": "pooled-mahalanobis", "exact": ["event"], "caliper": 9},
    "optimal": {"method": "optimal", "n_matches": 2, "caliper": {"logit": 0.5, "x3": 2}},
    "line": {"method": "optimal", "caliper": 0.3},
    "full": {"method": "full"},
    "subclass": {"method": "subclass"},
    "coarsened": {"method": "coarsened", "bins": 2},
}
every_design = pytest.mark.parametrize("options", DESIGNS.values(), ids=DESIGNS)


def match(data, **options):
    return nnmatch.match(data, **ROLES | options)


@every_design
def test_sets_pairs_weights_and_the_matched_data_tell_one_story(data, options):
    design = match(data.set_axis(data.index[::-1] * 2), **options, sample_weight="survey")
    matched, pairs = design.matched_data(), design.matches()
    assert list(matched) == [*data, "weight", "set", "propensity"]
    assert matched["set"].equals(design.sets.dropna())
    totals = matched.pivot_table("weight", "set", "d", "sum")
    assert totals[0].to_numpy() == pytest.approx(totals[1].to_numpy())
    crossed = (
        matched.reset_index().query("d == 1").merge(matched.reset_index().query("d == 0"), on="set")
    )
    expected = crossed[["index_x", "index_y"]].to_numpy().tolist()
    assert sorted(pairs[["unit", "match"]].to_numpy().tolist()) == sorted(expected)
    slope = smf.wls("y ~ d", matched, weights=matched["weight"]).fit().params["d"]
    assert design.estimate_effect("y", outcome_model=None).estimate == pytest.approx(slope)


@every_design
def test_ties_depend_on_the_seed_and_on_neither_row_order_nor_the_outcome(data, options):
    tied = data.round({"x1": 0, "x2": 0})
    sets = match(tied, **options).sets
    shuffled = tied.sample(frac=1, random_state=1).assign(y=lambda table: -table["y"])
    assert match(shuffled, **options).sets.sort_index().equals(sets)

    def kinds_matched(table):
        return sorted(match(table, **options).matched_data()[[*X, "d", "set"]].to_numpy().tolist())

    assert kinds_matched(shuffled.reset_index(drop=True)) == kinds_matched(tied)
    if options.get("method") not in ("subclass", "coarsened"):
        assert not match(tied, **options, random_state=1).sets.equals(sets)


@every_design
def test_without_ties_the_sets_do_not_depend_on_row_order_or_labels(data, options):
    shuffled = data.sample(frac=1, random_state=1)
    sets = match(shuffled.reset_index(drop=True), **options).sets.set_axis(shuffled.index)
    assert sets.sort_index().equals(match(data, **options).sets)


def test_equal_controls_are_chosen_at_random_even_from_a_sorted_table():
    data = pd.DataFrame({"x1": [0, 1] * 600, "d": [1] * 200 + [0] * 1000, "y": range(1200)})
    for options in ({"replace": False}, {"method": "optimal"}):
        design = match(data, covariates=["x1"], metric="standardized", **options)
        assert abs(design.matched_data().query("d == 0")["y"].mean() - 700) < 60


@every_design
def test_each_design_has_the_bias_correction_diagnostics_and_a_report(data, options):
    fit = nnmatch.estimate_effect(data, outcome="y", **ROLES | options)
    assert_same(fit, match(data, **options).estimate_effect("y"))
    assert "within" in fit.to_dict()["variance"]
    assert fit.to_dict()["max_smd"] < fit.to_dict()["max_smd_before"]
    kind = "subclasses" if options.get("method") == "subclass" else "matched sets"
    assert f"This gave {fit.design.sets.max()} {kind}" in fit.report(schemes=[])


def test_compare_takes_the_methods_by_name(data):
    names = ["matching", "greedy", "optimal", "full", "subclass", "ipw"]
    table = nnmatch.compare(data, **ROLES, estimand="ATT", schemes=names, outcome="y")
    assert list(table) == names
    assert_same(table["optimal"], match(data, method="optimal").estimate_effect("y"))


def test_the_result_says_whose_effect_it_is(data):
    fit = match(data, replace=False, caliper=0.05).estimate_effect("y")
    assert "for the treated who found a match" in str(fit)
    assert fit.to_dict()["n_unmatched"] == data["d"].sum() - fit.design.sets.max()
    assert "everyone" not in str(match(data, method="coarsened", bins=4).estimate_effect("y"))
    with pytest.warns(nnmatch.OverlapWarning, match="shortage of partners"):
        scarce = match(data, method="optimal", estimand="ATC")
    assert scarce.sets.max() == data["d"].sum()
    assert scarce.to_dict()["population"] == "the controls who found a match"


def test_large_sets_have_the_stratified_standard_error():
    data = simulate(6000)
    design = match(data, method="coarsened", covariates=["region", "event"])
    cells = data.groupby(["region", "event", "d"])["y"].agg(["mean", "var", "size"]).unstack()
    share, gaps = cells["size"].sum(axis=1) / len(data), cells["mean"][1] - cells["mean"][0]
    within = share**2 @ (cells["var"] / cells["size"]).sum(axis=1)
    between = share @ (gaps - share @ gaps) ** 2 / len(data)
    assert answer(design.estimate_effect("y", outcome_model=None)) == pytest.approx(
        (share @ gaps, np.sqrt(within + between)), rel=0.003
    )


@pytest.mark.parametrize("how", [{"n_matches": 2}, {"replace": False}, {"method": "full"}])
def test_a_caliper_on_a_date_is_in_days_however_the_dates_are_stored(data, how):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(data["school"] * 10, "D")
    options = how | {"metric": "standardized"}
    pairs = match(data, **options, caliper={"school": 3}).matches()
    gaps = data["school"][pairs["unit"]].to_numpy() - data["school"][pairs["match"]].to_numpy()
    assert np.abs(gaps).max() == 3
    for column, width in [(dates, timedelta(30)), (dates.dt.date, 30), (dates.astype(str), 30)]:
        found = match(data.assign(day=column), **options, caliper={"day": width}).matches()
        assert found[["unit", "match"]].equals(pairs[["unit", "match"]])


@pytest.mark.parametrize("model", [None, "linear"])
def test_a_caliper_that_never_binds_changes_nothing(data, model):
    options = {"metric": "standardized", "n_matches": 3, "sample_weight": "survey"}
    plain, wide = (match(data, **options, caliper=width) for width in (None, {"school": 99}))
    assert_same(*(design.estimate_effect("y", outcome_model=model) for design in (plain, wide)))


def test_a_formula_is_the_model_of_its_terms_and_balance_is_of_the_covariates(data):
    formula = "~ x1 + I(x2 ** 2) + event * region"
    design = weight(data, propensity_model=formula)
    scores = smf.logit("d" + formula, data).fit(disp=False).predict()
    assert design.propensity.to_numpy() == pytest.approx(scores)
    assert list(design.balance().to_frame().index) == X
    assert list(design.balance(extra=["school"]).to_frame().index) == [*X, "school"]
    given = weight(data.assign(score=scores), propensity="score")
    assert given.weights.to_numpy() == pytest.approx(design.weights.to_numpy())

    fit = design.estimate_effect("y", outcome_model="~ x1 + I(x2 ** 2)")
    by_hand = weight(data.assign(square=data["x2"] ** 2), propensity_model=formula)
    assert_same(fit, by_hand.estimate_effect("y", outcome_model="linear", adjust=["x1", "square"]))
    assert fit.sensitivity(benchmarks=["x2"]).to_frame().loc["like x2", "cf_y"] > 0.1
    assert "outcome_model=&#39;~ x1 + I(x2 ** 2)&#39;" in fit.report(schemes=[])


def test_gaps_in_the_columns_that_options_name_are_refused_or_counted(data):
    options = {"replace": False, "caliper": {"y_gaps": 9}}
    with pytest.raises(ValueError, match=r"`caliper` needs are missing.*missing='drop'"):
        match(data, **options)
    design = match(data, **options, missing="drop")
    assert design.sets.dropna().equals(match(data.dropna(), **options).sets.dropna())
    assert any("Dropped" in note for note in design.to_dict()["notes"])


def test_a_cap_lowers_each_arms_largest_weights_and_says_so(data):
    plain, design = weight(data).weights, weight(data, cap=0.9)
    caps = plain.groupby(data["d"]).transform("quantile", 0.9)
    assert design.weights.to_numpy() == pytest.approx(np.minimum(plain, caps).to_numpy())
    assert f"Capped the weights of {(plain > caps).sum()} rows" in str(design)


def test_rosenbaums_bounds_start_from_the_usual_paired_tests(data):
    design = match(data, replace=False, caliper=0.3)
    for outcome in ("y", "event"):
        arms = design.matched_data().pivot_table(outcome, "set", "d")
        gaps, found = arms[1] - arms[0], design.estimate_effect(outcome).sensitivity(alpha=0.2)
        bounds = found.rosenbaum.to_frame()
        if outcome == "y":
            test = stats.wilcoxon(gaps, alternative="greater", method="approx")
        else:
            counts = int((gaps > 0).sum()), int((gaps != 0).sum())
            test = stats.binomtest(*counts, alternative="greater")
            biased = stats.binomtest(*counts, 2 / 3, alternative="greater")
            assert bounds.loc[2, "p_high"] == pytest.approx(biased.pvalue)
        assert bounds.loc[1, "p_high"] == pytest.approx(test.pvalue)
        assert bounds.loc[round(found.gamma, 3), "p_high"] == pytest.approx(0.2, abs=0.002)
    assert match(data, method="full").estimate_effect("y").sensitivity().gamma is None


def test_matched_data_overwrites_no_column(data):
    design = match(data.assign(weight=70), method="full")
    with pytest.raises(ValueError, match=r"already has 'weight'.*prefix='match_'"):
        design.matched_data()
    assert (design.matched_data(prefix="match_")["weight"] == 70).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replace": False, "estimand": "ATE"}, "pairs stand for one arm"),
        ({"replace": False, "n_matches": 500}, "exceeds the .* control units"),
        ({"replace": False, "caliper": 1e-9}, "No unit has a match"),
        ({"replace": False, "exact": ["x2"]}, "unmatched='drop'"),
        ({"method": "optimal", "replace": True}, "uses each unit once"),
        ({"method": "optimal", "order": "closest"}, "`order` does not apply"),
        ({"method": "full", "n_matches": 2}, "`n_matches` does not apply"),
        ({"method": "subclass", "bins": 500}, "whole number up to"),
        ({"method": "coarsened", "bins": {"age": 3}}, "not a numeric covariate"),
        ({"method": "coarsened", "bins": 500}, "No cell"),
        ({"method": "full", "treatment": "region", "reference": "west"}, "than two arms.*full"),
        ({"caliper": {"region": 1}}, "neither numbers nor dates"),
        ({"caliper": {"x1": -1}}, "use a number from 0"),
        ({"caliper": {"x1": timedelta(1)}}, "holds numbers"),
        ({"caliper": {"age": 1}}, "'age'"),
        ({"metric": "logit", "propensity": "y"}, "outside 0 to 1"),
        ({"metric": "logit", "propensity_model": "d ~ x1"}, "left-hand side"),
        ({"metric": "logit", "propensity_model": "~ x1 + d"}, "treatment is named"),
        ({"metric": "logit", "propensity_model": "~ x1 + (x2"}, "cannot be read"),
        ({"metric": "logit", "propensity_model": "~ np.log(x1)"}, "not a number in some rows"),
    ],
)
def test_a_refusal_names_its_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        match(data, **options)


def test_the_outcome_cannot_enter_the_design(data):
    with pytest.raises(ValueError, match="also named in `propensity_model`"):
        weight(data, propensity_model="~ x1 + y").estimate_effect("y")


def test_optimal_matching_past_its_limit_is_refused(monkeypatch):
    monkeypatch.setattr(budget, "MOST_STEPS", 1e6)
    with pytest.raises(ValueError, match=r"past its limit.*replace=False"):
        match(simulate(20_000), method="optimal", metric="standardized")


def test_a_dask_table_is_refused_by_the_methods_name(data):
    table = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=2)
    with pytest.raises(ValueError, match="method='optimal' on a Dask table"):
        nnmatch.estimate_effect(table, outcome="y", method="optimal", **ROLES)
