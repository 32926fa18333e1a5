"""Several schemes side by side."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression

import nnmatch
from tests import brute_force
from tests.conftest import ROLES, X, answer, assert_same, effect, match, weight


def compare(data, schemes, **options):
    return nnmatch.compare(data, schemes=schemes, **ROLES | {"outcome": "y"} | options)


def test_each_row_is_what_its_own_call_gives(data):
    table = nnmatch.compare(data, outcome="y", estimand="ATT", **ROLES)
    frame, d = table.to_frame(), data.d.to_numpy()
    assert list(table) == ["none", "matching", "ipw", "entropy", "cbps", "overlap"]
    for name, row in frame.iterrows():
        if name == "matching":
            design = nnmatch.match(data, estimand="ATT", **ROLES)
        else:
            design = weight(data, name, estimand=row.estimand)
        assert (row.estimate, row.std_error) == pytest.approx(answer(design.estimate_effect("y")))
        smd, controls = (
            brute_force.smd(data[X], d, design.weights, row.estimand),
            design.weights[d == 0],
        )
        assert row.max_smd == pytest.approx(np.abs(smd).max(), abs=1e-10)
        assert row.ess_control == pytest.approx(controls.sum() ** 2 / (controls**2).sum())
    assert frame.index[~frame.same_question].tolist() == ["overlap"]
    assert "* overlap answers another question: it estimates the ATO." in table.notes


def test_options_reach_the_rows_they_apply_to(data):
    options = {"n_matches": 4, "metric": "rank", "exact": "region", "outcome_model": "linear"}
    table = compare(data, ["matching", "ipw", "entropy"], propensity_model="probit", **options)
    assert_same(table["matching"], effect(data, **options))
    assert "ipw, entropy: The `exact` columns 'region' are categorical" in table.notes[-1]
    wider = {"covariates": [*X, "region"]}
    for name, design in (
        ("ipw", weight(data, propensity_model="probit", **wider)),
        ("entropy", weight(data, "entropy", **wider)),
    ):
        assert_same(table[name], design.estimate_effect("y", outcome_model="linear"))


@pytest.mark.parametrize("covariates", [X, [*X, "site"]])
def test_no_row_is_confounded_by_the_exact_columns(data, covariates):
    rng = np.random.default_rng(0)
    data["site"] = rng.integers(3, size=len(data))
    data["d"] = rng.random(len(data)) < np.where(data.site == 1, 0.75, 0.3)
    data["y"] = 10 * (data.site == 1) + data.d + rng.normal(size=len(data))
    frame = compare(
        data, ["matching", "ipw", "entropy", "cbps"], exact="site", covariates=covariates
    ).to_frame()
    assert frame.estimate.tolist() == pytest.approx([1] * 4, abs=0.5)


def test_too_many_exact_levels_fail_only_the_weighting_rows():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(8400, 2)), columns=["x", "y"])
    table = table.assign(d=table.index % 2, family=table.index // 4)
    options = {"treatment": "d", "covariates": ["x"], "exact": "family"}
    errors = nnmatch.compare(table, schemes=["matching", "ipw"], **options).to_frame().error
    assert pd.isna(errors["matching"])
    assert "each of the 2,100 levels of 'family'" in errors["ipw"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_matches": 3}, "'n_matches' applies to none"),
        ({"propensity_model": "probit"}, "'propensity_model' applies to none"),
        ({"outcome": None, "scale": "ratio"}, "'scale' needs an outcome"),
        ({"outcome": None, "categorical": "school"}, "'school', which nothing uses"),
    ],
)
def test_an_option_that_nothing_would_use_is_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        compare(data, ["entropy"], **options)


def test_a_misspelt_scheme_lists_them_all(data):
    with pytest.raises(ValueError, match="'matching', 'ipw'"):
        compare(data, ["match"])


def test_ready_made_designs_and_own_weights(data):
    narrow = match(data, covariates=["x3"])
    table = compare(
        data, {"narrow": narrow, "before": data.survey, "ipw": "ipw"}, outcome_model=None
    )
    assert_same(table["narrow"], narrow.estimate_effect("y", outcome_model=None))
    assert_same(table["before'"], weight(data, "survey").estimate_effect("y"))
    judged = brute_force.smd(data[X], data.d.to_numpy(), narrow.weights, "ATE")
    assert_allclose(table.balance().to_frame()["narrow"], judged, atol=1e-10)
    assert "before': The standard error treats the given weights as known." in table.notes
    assert list(compare(data, data.survey)) == ["survey"]
    with pytest.raises(ValueError, match="other rows"):
        compare(data.iloc[::-1], [narrow])


def test_rows_about_another_population_are_marked(data):
    schemes = {
        "trimmed": weight(data, trim=0.3),
        "caliper": match(data, caliper=0.5),
        "survey": weight(data, sample_weight="survey"),
        "ATT": weight(data, estimand="ATT"),
        "same": weight(data),
    }
    table = nnmatch.compare(data, treatment="d", covariates=X, schemes=schemes)
    assert table.to_frame().same_question.tolist() == [False, False, False, False, True]
    untouched = brute_force.smd(data[X], data.d.to_numpy(), np.ones(len(data)), "ATE")
    assert_allclose(table.balance().to_frame()["before"], untouched, atol=1e-10)


def test_a_failing_scheme_shows_its_reason_and_the_rest_run(data):
    data["rare"] = (data.d == 0) & (data.school < 4)
    table = compare(data, ["entropy", "none"], covariates=[*X, "rare"])
    frame = table.to_frame()
    assert "infeasible" in frame.error["entropy"]
    assert frame.estimate.isna().tolist() == [True, False]
    assert "entropy failed" in repr(table)
    with pytest.raises(KeyError, match="infeasible"):
        table["entropy"]


def test_dropped_rows_are_counted_whichever_schemes_run(data):
    table = compare(data, ["none"], outcome="y_gaps", missing_outcome="drop", outcome_model="auto")
    assert table.notes[0].startswith(f"Dropped {data.y_gaps.isna().sum()} rows")


def test_without_an_outcome(data):
    table = compare(data, ["matching", "entropy"], outcome=None)
    assert isinstance(table["entropy"], nnmatch.Design)
    assert table.to_frame().estimate.isna().all()
    with pytest.raises(ValueError, match="need an outcome"):
        table.differences()


def test_differences_allow_for_the_shared_data(data):
    arrays = data[X], data.d.to_numpy(), data.y.to_numpy()
    (first, of_first), (second, of_second) = (
        brute_force.weighted_means(*arrays, scheme, "ATE") for scheme in ("ipw", "entropy")
    )
    row = (
        compare(data, ["ipw", "entropy"], outcome_model=None)
        .differences()
        .to_frame()
        .loc["ipw vs entropy"]
    )
    assert row.estimate == pytest.approx(np.diff(first - second)[0])
    assert row.std_error == pytest.approx(np.linalg.norm(np.diff(of_first - of_second, axis=0)))


@pytest.mark.parametrize(
    ("option", "learner"),
    [("outcome_model", LinearRegression), ("propensity_model", LogisticRegression)],
)
def test_fitted_models_are_shared(data, monkeypatch, option, learner):
    fits, fit = [], learner.fit
    monkeypatch.setattr(learner, "fit", lambda self, x, y: fits.append(1) or fit(self, x, y))
    compare(data, ["ipw"], **{option: learner()})
    for_one = len(fits)
    assert (
        len(
            list(
                compare(
                    data, ["ipw", "matching", "entropy"], metric="propensity", **{option: learner()}
                )
            )
        )
        == 3
    )
    assert len(fits) == 2 * for_one > 0


def test_exports_and_pickling(data):
    table = compare(data, {"a_b & <c>": "ipw"})
    assert r"a\_b &amp; &lt;c&gt;" in table.to_markdown()
    assert r"a\_b \& \textless{}c" in table.to_latex()
    assert "a_b &amp; &lt;c&gt;" in table.to_html()
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
