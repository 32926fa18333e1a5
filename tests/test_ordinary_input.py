"""Ordinary studies that must get the right answer, or a way forward, under the defaults."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import nnmatch
from tests.conftest import X, assert_same, effect, match, simulate, weight

CHECKED = {"outcome": "y", "treatment": "d", "covariates": X}


def notes_of(fit):
    return " ".join(fit.to_dict()["notes"])


@pytest.mark.parametrize("outcome", ["y", "event"])
def test_stacked_imputations_are_one_cluster_a_person(data, outcome):
    rng, has_gap = np.random.default_rng(0), data.index % 4 == 0
    copies = [data.assign(x2=data.x2.mask(has_gap, rng.uniform(-2, 2, 240))) for _ in range(5)]
    stacked = pd.concat(copies).rename_axis("person").reset_index()
    fit = effect(stacked, outcome=outcome)
    assert_same(fit, effect(stacked, outcome=outcome, cluster="person"))
    assert "copies of 240 units" in notes_of(fit)


@pytest.mark.parametrize("covariates", [["sex", "age"], ["sex", "age", "wt71"]])
def test_copies_stay_together_when_rows_are_lost_trimmed_or_split(covariates):
    people, rng = nnmatch.datasets.load_nhefs(), np.random.default_rng(0)
    has_gap = people.seqn % 7 == 0
    copies = [people.wt71.mask(has_gap, rng.normal(70, 15, len(people))) for _ in range(5)]
    stacked = pd.concat([people.assign(wt71=weights) for weights in copies]).iloc[1:]
    options = {"outcome": "death", "treatment": "qsmk", "covariates": covariates, "scheme": "ipw"}
    options |= {"outcome_model": "linear", "trim": (0.17, 0.85), "check_overlap": False}
    found, named = (
        nnmatch.estimate_effect(stacked.assign(heavy=stacked.wt71 > 70), **options, cluster=name)
        for name in (None, "seqn")
    )
    assert found.std_error == pytest.approx(named.std_error, rel=0.02)
    assert np.allclose(found.by("sex").covariance, named.by("sex").covariance, rtol=0.04)


def test_an_outcome_that_often_stays_at_its_baseline_shows_no_copies():
    rng = np.random.default_rng(4)
    before = np.where(rng.random(4000) < 0.2, 0, 10 * rng.lognormal(4, 1, 4000).round())
    after = np.where(rng.random(4000) < 0.7, before, before + rng.normal(0, 300, 4000).round())
    table = pd.DataFrame({"x": before, "y": after, "d": np.arange(4000) % 2})
    assert "copies" not in notes_of(effect(table, covariates=["x"]))


def test_rows_repeated_by_a_join_are_one_cluster(data):
    joined = data.loc[data.index.repeat(1 + data.index % 3)].rename_axis("person").reset_index()
    assert_same(effect(joined), effect(joined, cluster="person"))
    with pytest.warns(nnmatch.CovariateWarning, match="copies of 240 units"):
        effect(joined, variance="abadie-imbens")


def test_stacked_discrete_data_keep_their_chance_twins_apart():
    births = nnmatch.datasets.load_cattaneo()
    options = {"outcome": "bweight", "treatment": "mbsmoke", "covariates": ["medu", "mmarried"]}
    once, thrice = (effect(pd.concat([births] * k), **options, n_matches=1) for k in (1, 3))
    assert "copies" not in notes_of(once)
    assert thrice.std_error == pytest.approx(once.std_error, rel=0.05)


@pytest.mark.parametrize("noise", [0.5, 30])
def test_rows_that_agree_by_chance_are_not_copies(noise):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.integers(8, size=(3000, 3)), columns=X).assign(d=np.arange(3000) % 2)
    table["y"] = (table[X] @ [700, 80, 9] + rng.normal(0, noise, 3000)).round()
    with warnings.catch_warnings(action="ignore", category=nnmatch.CovariateWarning):
        assert "copies" not in notes_of(effect(table))


def test_a_cluster_can_be_a_combination_of_columns(data):
    combined = data.assign(both=data.region + data.school.astype(str), row=data.index)
    assert_same(effect(data, cluster=["region", "school"]), effect(combined, cluster="both"))
    with pytest.raises(ValueError, match="every row has its own"):
        effect(combined, cluster=["region", "row"])


@pytest.mark.parametrize("scheme", ["ipw", "overlap", "entropy", "cbps"])
def test_fitted_schemes_are_doubly_robust_by_default(scheme):
    rng = np.random.default_rng(1)
    x = rng.normal(size=3000)
    d = rng.random(3000) < expit(0.4 * (x**2 - 1))
    table = pd.DataFrame({"x": x, "d": d, "y": 0.5 * x**2 + d + rng.normal(size=3000)})
    design = nnmatch.weight(table, treatment="d", covariates=["x"], scheme=scheme)
    fit = design.estimate_effect("y")
    assert abs(fit.estimate - 1) < 3 * fit.std_error
    with pytest.warns(nnmatch.CovariateWarning, match="differ in 'x'.*bias"):
        alone = design.estimate_effect("y", outcome_model=None)
    assert alone.estimate > 1.25
    assert fit.to_dict()["weights_alone"] == pytest.approx(alone.estimate)
    assert "Weights alone" in fit.summary()


def test_no_weights_and_given_weights_have_no_model_by_default(data):
    table = nnmatch.compare(data, schemes=["none", "survey", "ipw"], **CHECKED, check_overlap=False)
    frame = table.to_frame()
    assert frame.outcome_model.tolist() == ["none", "none", "auto"]
    assert frame.weights_alone["ipw"] == pytest.approx(
        weight(data).estimate_effect("y", outcome_model=None).estimate
    )


def test_the_bias_of_matching_alone_is_announced():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 10))).add_prefix("x")
    names, total = list(table), table.sum(axis=1)
    table["d"] = rng.random(2000) < expit(0.2 * total)
    options = {"outcome": "y", "treatment": "d", "covariates": names, "metric": "standardized"}
    noise = rng.normal(size=2000)
    with pytest.warns(nnmatch.CovariateWarning, match="bias .* standard errors.*'auto'"):
        effect(table.assign(y=total + noise), outcome_model=None, **options)
    unrelated = table.assign(y=noise, d=table.index % 2)
    assert not nnmatch.estimate_effect(unrelated, outcome_model=None, **options).to_dict()[
        "warnings"
    ]


@pytest.mark.parametrize("model", ["linear", "matched-linear"])
def test_parametric_models_see_the_exact_columns(data, model):
    shifted = data.region.map({"north": 0, "south": 2, "west": 4})
    table = data.assign(x1=data.x1 + shifted, y=data.y - 5 * shifted)
    fit = effect(table, exact="region", outcome_model=model)
    listed = effect(table, exact="region", outcome_model=model, adjust=[*X, "region"])
    assert fit.estimate == pytest.approx(listed.estimate)
    assert "does not see" in notes_of(effect(table, exact="region", adjust=X))


def test_a_linear_model_still_corrects_within_pairs():
    rng = np.random.default_rng(3)
    pair, d = np.repeat(np.arange(300), 2), np.tile([0, 1], 300)
    level = rng.normal(size=300)[pair]
    x = level + 0.5 * d + rng.normal(size=600)
    table = pd.DataFrame({"pair": pair, "d": d, "x": x})
    table["y"] = d + x - 4 * level + rng.normal(0, 0.3, 600)
    fit = effect(table, covariates=["x"], exact="pair", n_matches=1)
    assert fit.estimate == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("estimand", ["ATE", "ATT"])
def test_kept_means_used(data, estimand):
    design = match(data, estimand=estimand, n_matches=1, caliper=0.5)
    used = data.index.isin(design.matches()[["unit", "match"]].to_numpy().ravel())
    assert design.kept.tolist() == used.tolist()


def test_the_overlap_plot_shows_the_designs_own_propensity(data):
    design = weight(data)
    assert design.overlap().units.propensity.tolist() == design.propensity.tolist()


@pytest.mark.parametrize("levels", [("gold", "plain"), (1, 0), (0, 1)])
def test_a_level_in_one_arm_is_named(levels):
    table = simulate(600)
    table["plan"] = np.where((table.d == 1) & (table.index < 40), *levels)
    options = CHECKED | {"covariates": [*X, "plan"], "outcome_model": "linear"}
    with pytest.warns(nnmatch.OverlapWarning, match=f"plan.{{2,3}}{levels[0]} .*no control"):
        nnmatch.estimate_effect(table, estimand="ATT", **options)
    assert not nnmatch.estimate_effect(table, estimand="ATC", **options).to_dict()["warnings"]


def test_one_tiny_stratum_leaves_the_others_their_matches(data):
    table = data.assign(country=data.groupby("d").cumcount() < 2)
    design = match(table, exact="country", n_matches="auto")
    assert design.n_matches == match(data, n_matches="auto").n_matches > 2
    pairs = design.matches()
    assert (table.country[pairs.unit].to_numpy() == table.country[pairs.match].to_numpy()).all()


@pytest.mark.parametrize("estimand", ["ATE", "ATT"])
def test_strata_without_partners_can_be_dropped(data, estimand):
    table = data.assign(cell=data.index % 70)
    options = {"exact": "cell", "estimand": estimand, "n_matches": 1}
    with pytest.raises(ValueError, match="unmatched='drop'"):
        effect(table, **options)
    fit, share = (
        effect(table, unmatched="drop", **options),
        table.groupby("cell").d.transform("mean"),
    )
    lost = (share == 1) | ((share == 0) & (estimand == "ATE"))
    assert_same(fit, effect(table[~lost], **options))
    assert fit.to_dict()["n_unmatched"] == lost.sum()
    assert "who found a match" in fit.summary().splitlines()[0]


@pytest.mark.parametrize("role", [{"cluster": "school"}, {"adjust": ["x1", "school"]}])
def test_missing_drop_covers_every_column_in_use(data, role):
    table = data.assign(school=data.school.mask(data.index < 4))
    expected = effect(table[4:], **role)
    assert_same(effect(table, missing="drop", **role), expected)
    late = match(table, missing="drop").estimate_effect("y", outcome_model="linear", **role)
    assert_same(late, expected)
    assert "Dropped 4 rows" in notes_of(late)


def test_a_subgroup_without_an_estimate_gets_a_row_with_its_reason(data):
    group = data.region.mask((data.d == 0) & (data.index < 20), "lone").mask(data.index > 235)
    subgroups = effect(data.assign(group=group), missing="drop").by("group")
    frame = subgroups.to_frame()
    assert frame.estimate.notna().tolist() == [False, True, True, True]
    assert "no treated units" in frame.error["lone"]
    assert "Dropped 4 rows" in repr(subgroups)
    assert 0 < subgroups.p_value < 1


def test_rare_levels_do_not_stop_matching_on_the_propensity():
    table = simulate(600)
    table["code"] = np.where(table.d.cumsum() <= 2, table.d, 0)
    fit = effect(table, covariates=[*X, "code"], metric="propensity", outcome_model=None)
    assert abs(fit.estimate - 1) < 3 * fit.std_error < 1
    assert "determined by 'code'" in notes_of(fit)


def test_reports_in_threads_leave_the_warning_filters_alone(data):
    fit = effect(data)
    fit.report(schemes=[])
    before = list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        pages = list(pool.map(lambda _: fit.report(schemes=["ipw"]), range(3)))
    assert warnings.filters == before
    assert len(set(pages)) == 1


def test_an_effect_without_some_rows_is_not_for_everyone(data):
    assert effect(data).to_dict()["population"] == "everyone"
    dropped = effect(data, outcome="y_gaps", missing_outcome="drop")
    assert dropped.to_dict()["population"] == "those who are kept"


@pytest.mark.parametrize(
    "design",
    [{"metric": "propensity", "n_matches": 2}, {"replace": False}, {"method": "full"}],
    ids=str,
)
def test_clusters_of_one_row_change_little_after_matching_on_a_score(design):
    """The score does not balance `b` pair by pair, so its share of the outcome stays noise."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(800, 2)), columns=["a", "b"]).reset_index()
    table["d"] = rng.random(800) < expit(0.6 * table.a - 1)
    table["y"] = 2 * table.a + 3 * table.b + table.d + rng.normal(size=800)
    matched = nnmatch.match(table, treatment="d", covariates=["a", "b"], **design)
    plain, clustered = (
        matched.estimate_effect("y", outcome_model=None, cluster=name) for name in (None, "index")
    )
    assert plain.std_error < 1.1 * clustered.std_error < 2 * plain.std_error
