"""Scales, subgroups, clusters, survey weights, gaps, trimming, and the results as objects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from scipy.stats import chi2
from sklearn.linear_model import LinearRegression

import nnmatch
from nnmatch.designs import matches
from tests import brute_force
from tests.conftest import X, answer, assert_same, effect, match, simulate, weight

estimands = pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
designs = pytest.mark.parametrize("build", [match, weight])


def linear(design, outcome="y", **options):
    return design.estimate_effect(outcome, outcome_model="linear", **options)


@pytest.mark.parametrize("scale", ["ratio", "odds-ratio"])
def test_ratios_by_the_delta_method(data, scale):
    p, influence = brute_force.weighted_means(
        data[X], data.d.to_numpy(), data.event.to_numpy(float), "ipw", "ATE"
    )
    link, slope = (np.log(p), 1 / p) if scale == "ratio" else (logit(p), 1 / (p * (1 - p)))
    center, error = link[1] - link[0], np.linalg.norm(slope * [-1, 1] @ influence)
    fit = weight(data).estimate_effect("event", scale=scale, outcome_model=None)
    assert answer(fit) == pytest.approx((np.exp(center), error))
    assert fit.conf_int() == pytest.approx(np.exp(center + np.array([-1, 1]) * 1.959963985 * error))
    assert fit.p_value == pytest.approx(chi2.sf((center / error) ** 2, 1))


def test_undefined_ratios_are_refused(data):
    for values, scale, message in [
        (data.x2**3, "ratio", "0 or more"),
        (data.y, "odds-ratio", "from 0 to 1"),
        (data.event * data.d, "ratio", "no events"),
        (data.event | data.d, "odds-ratio", "only events"),
    ]:
        with pytest.raises(ValueError, match=message):
            effect(data.assign(z=values), outcome="z", scale=scale)


@designs
def test_subgroups_are_studies_of_their_own(data, build):
    data["y"] += 50 * (data.region == "west")
    table = linear(build(data)).by("region")
    fits = {name: linear(build(rows)) for name, rows in data.groupby("region")}
    assert list(table) == list(fits)
    for name, fit in fits.items():
        assert_same(table[name], fit)
        assert_allclose(table[name].balance().to_frame(), fit.balance().to_frame(), atol=1e-9)
    values, errors = np.array([answer(fit) for fit in fits.values()]).T
    cochran = np.sum((values - np.average(values, weights=errors**-2)) ** 2 / errors**2)
    assert (table.statistic, table.p_value) == pytest.approx((cochran, chi2.sf(cochran, 2)))


def test_subgroups_of_a_covariate_whose_labels_look_like_numbers(data):
    data["children"] = data.region.map({"north": "0", "south": "1", "west": "2+"})
    table = effect(data, covariates=[*X, "children"]).by("children")
    assert_same(table["0"], effect(data[data.children == "0"]))


def test_impossible_subgroups(data):
    fit = effect(data.assign(gaps=data.region.where(data.school > 0)))
    for column, message in [
        ("d", "before treatment"),
        ("x1", "pandas.cut"),
        ("gaps", "missing values in"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.by(column)


def test_clustered_errors_by_brute_force(data):
    d, y = data.d.to_numpy(), data.y.to_numpy()
    _, influence = brute_force.weighted_means(data[X], d, y, "ipw", "ATE")
    design, members = weight(data), pd.get_dummies(data.school).to_numpy(float)
    share = (design.weights.to_numpy() * np.array([1 - d, d])) @ members
    share /= share.sum(axis=1, keepdims=True)
    control, treated = influence @ members / np.sqrt(1 - share)
    expected = np.linalg.norm(treated - control) * brute_force.student_factor(
        (share**2).sum(axis=0)
    )
    assert design.estimate_effect(
        "y", cluster="school", outcome_model=None
    ).std_error == pytest.approx(expected)


@designs
def test_copies_within_a_cluster_add_no_information(data, build):
    data["person"] = data.index
    copies = build(pd.concat([data] * 4), **({"n_matches": 8} if build is match else {}))
    assert_same(linear(copies, cluster="person"), linear(build(data), cluster="person"))


def test_folds_keep_clusters_whole(data):
    folds = effect(data, outcome_model=LinearRegression(), cluster="school")._analysis.fit.folds
    assert (pd.Series(folds).groupby(data.school).nunique() == 1).all()


def test_too_few_clusters_is_said(data):
    with pytest.warns(nnmatch.SmallSampleWarning, match="only 3 clusters"):
        effect(data, cluster="region")
    with pytest.raises(ValueError, match="each arm needs at least 2"):
        effect(data, cluster="d")


@estimands
def test_survey_weights_in_matching(data, estimand):
    d, y, survey = (data[name].to_numpy() for name in ("d", "y", "survey"))
    z = brute_force.coordinates(data[X], "standardized")
    share = brute_force.shares(z, d, 2, estimand, survey=survey)
    mu = brute_force.arm_fits(brute_force.basis(data[X]), d, y, survey)
    expected = brute_force.paper_effect(survey @ share, survey * share.any(axis=1), d, y, mu)
    fit = effect(data, estimand=estimand, sample_weight="survey", variance="influence")
    assert answer(fit) == pytest.approx(expected)


@designs
def test_the_scale_of_survey_weights_changes_nothing(data, build):
    def fit(values):
        return linear(build(data.assign(survey=values), sample_weight="survey"))

    assert_same(fit(1e6 * data.survey), fit(data.survey))
    assert_same(fit(3), linear(build(data)))


def test_rows_without_survey_weight_are_counted(data):
    data.loc[:4, "survey"] = 0
    fit = effect(data, sample_weight="survey")
    assert_same(fit, effect(data[5:], sample_weight="survey"))
    assert fit.to_dict()["notes"][0].startswith("Left out 5 rows")


@designs
def test_dropping_rows(data, build):
    gaps = data.y_gaps.isna()
    expected, holed = linear(build(data[~gaps])), data.assign(x1=data.x1.mask(gaps))
    counts = f"{gaps.sum()} rows ({data.d[gaps].sum()} treated, {(1 - data.d[gaps]).sum()} control)"
    for fit in (
        linear(build(data), "y_gaps", missing_outcome="drop"),
        linear(build(holed, missing="drop")),
    ):
        assert_same(fit, expected)
        assert counts in fit.to_dict()["notes"][0]
        assert_array_equal(fit.design.kept, ~gaps)
        assert not fit.design.weights[gaps].any()


@pytest.mark.filterwarnings("ignore:'x1' confounds")
def test_indicators_for_missing_covariates(data):
    holed = data.assign(x1=data.x1.mask(data.school < 6), region=data.region.mask(data.school > 33))
    by_hand = holed.assign(flag=holed.x1.isna()).fillna({"x1": holed.x1.mean(), "region": "gap"})
    options = {"covariates": [*X, "region"], "missing": "indicator"}
    assert_same(effect(holed, **options), effect(by_hand, covariates=[*X, "region", "flag"]))
    notes = effect(holed, trim=0.2, **options).to_dict()["notes"]
    assert sum(note.startswith("Filled and flagged") for note in notes) == 1


def test_weighting_for_missing_outcomes_in_matching(data):
    d, seen, design = data.d.to_numpy(), data.y_gaps.notna().to_numpy(), match(data)
    chance, y = np.empty(len(d)), data.y_gaps.fillna(0).to_numpy()
    for arm in (0, 1):
        chance[d == arm] = brute_force.logit_scores(data[X][d == arm], seen[d == arm])
    mu = brute_force.arm_fits(brute_force.basis(data[X]), d, y, seen)
    uses = design.weights.to_numpy() * seen / chance - 1
    fit = linear(design, "y_gaps", missing_outcome="weight", variance="influence")
    assert answer(fit) == pytest.approx(brute_force.paper_effect(uses, np.ones(len(d)), d, y, mu))


def test_outcomes_that_are_missing_for_a_whole_level_cannot_be_weighted(data):
    data["y"] = data.y.mask(data.region == "west")
    with pytest.raises(
        nnmatch.FitError, match=rf"certain for {data.y.isna()[data.d == 0].sum()} rows.*'region'"
    ):
        effect(data, covariates=[*X, "region"], missing_outcome="weight")


@estimands
@pytest.mark.parametrize("seed", range(3))
def test_crumps_rule(estimand, seed):
    data = simulate(300, seed)
    data["d"] = 1 * (np.random.default_rng(seed + 9).random(300) < expit(2 * data.x1))
    d = data.d.to_numpy()
    kept = brute_force.crump_kept(brute_force.logit_scores(data[X], d), d, estimand)
    design = weight(data, estimand=estimand, trim="crump")
    assert_array_equal(design.kept, kept)
    assert f"Trimmed {np.sum(~kept)} rows" in design.to_dict()["notes"][0]
    assert_same(linear(design), linear(weight(data[kept], estimand=estimand)))


@pytest.mark.parametrize(("rule", "low", "high"), [(0.3, 0.3, 0.7), ((0.25, 0.9), 0.25, 0.9)])
def test_fixed_trimming(data, rule, low, high):
    score = brute_force.logit_scores(data[X], data.d.to_numpy())
    assert_same(effect(data, trim=rule), effect(data[(low <= score) & (score <= high)]))
    with pytest.raises(nnmatch.OverlapError, match="widen the bounds"):
        effect(data, trim=(0.99, 1))


@pytest.mark.parametrize(
    "options", [{}, {"outcome_model": "matched-linear"}, {"cross_fit": 3}, {"trim": 0.3}]
)
def test_over_matches(data, options):
    table = effect(data, **options).over_matches([5, 1, 2]).to_frame()
    assert table.index.tolist() == [1, 2, 5]
    for m, row in table.iterrows():
        assert (row.estimate, row.std_error) == pytest.approx(
            answer(effect(data, n_matches=m, **options))
        )


def test_over_matches_reuses_the_model_and_needs_matching(data, monkeypatch):
    fit = effect(data, outcome_model=LinearRegression())
    monkeypatch.setattr(LinearRegression, "fit", None)
    assert fit.over_matches().to_frame().estimate[2] == fit.estimate
    with pytest.raises(ValueError, match="needs a matching design"):
        linear(weight(data)).over_matches()


def test_several_outcomes_cost_one_search(data, monkeypatch):
    design = match(data)
    linear(design)
    monkeypatch.setattr(matches, "find_balls", None)
    second = linear(design, "event")
    monkeypatch.undo()
    assert_same(second, effect(data, outcome="event"))


@pytest.mark.parametrize("model", [None, "linear", "matched-linear"])
def test_the_target_mean_is_an_atts_control_mean(data, model):
    options = {"covariates": X, "n_matches": 2, "metric": "standardized", "outcome_model": model}
    source, target = data[data.d == 0], data.loc[data.d == 1, X]
    mean = nnmatch.target_mean(source, target, outcome="y", **options)
    expected = effect(data, estimand="ATT", **options).to_dict()["mean_control"]
    assert mean.estimate == pytest.approx(expected["estimate"])
    assert mean.std_error == pytest.approx(expected["std_error"])
    ratio = nnmatch.MatchingDensityRatio(2).fit(source[X], target)
    pd.testing.assert_series_equal(
        mean.weights, pd.Series(ratio.weights_, source.index, name="weight")
    )


def test_the_target_mean_keeps_categories_whose_levels_differ(data):
    source, target = data[data.d == 0], data[(data.d == 1) & (data.x3 > 0)]
    options = {"outcome": "y", "covariates": X, "outcome_model": "linear", "check_overlap": False}
    typed = (part.astype({"x3": "category"}) for part in (source, target))
    declared = nnmatch.target_mean(source, target, categorical="x3", **options)
    assert_same(nnmatch.target_mean(*typed, **options), declared)


def test_a_target_that_the_source_does_not_cover(data):
    with pytest.raises(nnmatch.OverlapError, match=r"does not cover.*'x2'"):
        nnmatch.target_mean(data, data.assign(x2=data.x2 + 9), outcome="y", covariates=X)


def test_results_are_immutable(data):
    fit = effect(data)
    for result, name in (
        (fit, "estimate"),
        (fit, "design"),
        (fit.design, "weights"),
        (fit.balance(), "title"),
    ):
        with pytest.raises(AttributeError):
            setattr(result, name, 0)
    weights, influence = fit.design.weights, fit.influence
    weights[:], influence[:] = 0, 0
    assert fit.design.weights.min() >= 1
    assert fit.influence.any()


@pytest.mark.parametrize("scheme", ["ipw", "survey"])
def test_later_edits_do_not_reach_a_design(data, scheme):
    expected = linear(weight(data, scheme), "y_gaps", missing_outcome="drop")
    given = data.survey.to_numpy().copy() if scheme == "survey" else scheme
    design = weight(data, given)
    data.loc[:, ["x1", "y_gaps", "survey"]] = 1.0
    if scheme == "survey":
        given[:] = 1
    assert answer(linear(design, "y_gaps", missing_outcome="drop")) == answer(expected)


@designs
def test_a_pickled_effect_holds_only_the_columns_it_used(data, build):
    data["name"] = "Ada Lovelace"
    data.attrs["owner"] = "Ada Lovelace"
    fit = linear(build(data, trim=0.2), "y_gaps", cluster="school", missing_outcome="drop")
    for result in (fit, fit.by("event"), fit.sensitivity(), fit.design.overlap()):
        assert b"Lovelace" not in pickle.dumps(result)
    restored = pickle.loads(pickle.dumps(fit))
    assert restored.summary() == fit.summary()
    assert restored.sensitivity().bounds == fit.sensitivity().bounds
    with pytest.raises(ValueError, match="not a column"):
        restored.by("region")
    assert len(fit.by("event").to_frame()) == 2
