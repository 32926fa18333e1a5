"""Covariate shift on tables with gaps, dates and labels; classifiers, tempering and intervals."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import nnmatch
from nnmatch import CovariateShiftClassifier, CovariateShiftRegressor
from nnmatch.ratios.coding import Coding, as_numbers
from nnmatch.shift.conformal import weighted_radius


def table(seed, n=600, mean=0.0, gaps=0.1):
    rng = np.random.default_rng(seed)
    x = rng.normal(mean, size=n)
    frame = pd.DataFrame({"x": x, "kind": rng.choice(["p", "q", "r", None], n)})
    frame["income"] = np.where(rng.random(n) < gaps, np.nan, rng.normal(size=n))
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(365, size=n), "D")
    frame["code"] = pd.Categorical(rng.choice([10, 20, 30], n))
    return frame, x**2 + 3 * (frame["code"] == 20).to_numpy() + rng.normal(0, 0.3, n)


(SOURCE, Y), (TARGET, TARGET_Y) = table(0), table(1, mean=0.7)
ODD = TARGET[:3].assign(kind="new", code=99, x=[0, 1, np.nan], day=pd.NaT)


def ratio(rows):
    return np.exp(0.7 * np.asarray(rows)[:, 0].astype(float) - 0.7**2 / 2)


def boosted(library):
    if library == "sklearn":
        return HistGradientBoostingRegressor(max_iter=30)
    if library == "lightgbm":
        return pytest.importorskip(library).LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1)
    return pytest.importorskip(library).XGBRegressor(n_estimators=10, n_jobs=1)


@pytest.mark.parametrize("library", ["sklearn", "lightgbm", "xgboost"])
def test_boosted_trees_get_the_table_with_its_names_gaps_and_categories(library):
    before = SOURCE.copy()
    model = CovariateShiftRegressor(boosted(library)).fit(SOURCE, Y, X_target=TARGET)
    days = (SOURCE["day"] - pd.Timestamp(0)).dt.days.astype(float)
    typed = SOURCE.assign(kind=SOURCE["kind"].astype("category"), day=days)
    by_hand = boosted(library)
    if library == "xgboost":
        by_hand.set_params(enable_categorical=True)
    by_hand.fit(typed, Y, sample_weight=model.weights_)
    assert_allclose(model.predict(SOURCE), by_hand.predict(typed), rtol=1e-6)
    assert list(model.estimator_.feature_names_in_) == list(SOURCE)
    assert np.isfinite(model.predict(ODD)).all()
    pd.testing.assert_frame_equal(SOURCE, before)


@pytest.mark.parametrize("learner", [Ridge(), RandomForestRegressor(5, random_state=0)])
@pytest.mark.parametrize("density_ratio", [None, "matching"])
def test_other_learners_get_named_numbers(learner, density_ratio):
    model = CovariateShiftRegressor(learner, density_ratio).fit(SOURCE, Y, X_target=TARGET)
    assert {"x", "kind_p", "day", "code_20"} <= set(model.estimator_.feature_names_in_)
    gain = model.predict(SOURCE.assign(code=20)) - model.predict(SOURCE.assign(code=10))
    assert gain.mean() == pytest.approx(3, abs=0.4)
    assert np.isfinite(model.predict(ODD)).all()
    assert_allclose(model.predict(pl.from_pandas(TARGET)), model.predict(TARGET))


def test_a_new_label_is_an_average_one_and_a_new_gap_an_average_value():
    model = CovariateShiftRegressor(LinearRegression(), None).fit(SOURCE[["code"]], Y)
    assert model.predict(ODD[["code"]]) == pytest.approx(Y.mean())
    assert model.fit(SOURCE[["x"]], Y).predict(ODD[["x"]])[2] == pytest.approx(Y.mean())


def test_a_pipeline_survives_a_label_that_one_fold_holds():
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["x"]))
    source = SOURCE.assign(kind=["rare", *SOURCE["kind"][1:]])
    model = CovariateShiftRegressor(make_pipeline(encode, Ridge())).fit(source, Y, X_target=TARGET)
    assert len(model.cv_results_) > 1
    assert np.isfinite(model.predict_interval(TARGET)).all()
    assert model.estimator_[0].transformers_[0][1].handle_unknown == "error"


def test_sample_weights_and_fit_parameters_are_passed_on():
    given = np.random.default_rng(0).uniform(1, 3, 600)
    model = CovariateShiftRegressor(Ridge(), ratio).fit(SOURCE[["x"]], Y, given)
    expected = Ridge().fit(SOURCE[["x"]], Y, given * ratio(SOURCE) / ratio(SOURCE).mean())
    assert_allclose(model.estimator_.coef_, expected.coef_)
    learner = HistGradientBoostingRegressor(max_iter=3, early_stopping=True)
    model = CovariateShiftRegressor(learner).fit(
        SOURCE, Y, X_target=TARGET, X_val=TARGET, y_val=TARGET_Y
    )
    loss = np.mean((model.predict(TARGET) - TARGET_Y) ** 2) / 2
    assert model.estimator_.validation_score_[-1] == pytest.approx(-loss)


def test_lightgbm_takes_rows_to_watch_and_a_start_for_each_row():
    model = CovariateShiftRegressor(boosted("lightgbm"))
    model.fit(SOURCE, Y + 50, X_target=TARGET, init_score=np.full(600, 50))
    assert abs(model.predict(SOURCE).mean() - Y.mean()) < 0.5
    model = CovariateShiftRegressor(boosted("xgboost"))
    model.fit(SOURCE, Y, X_target=TARGET, eval_set=[(TARGET, TARGET_Y)], verbose=False)
    error = np.mean((model.predict(TARGET) - TARGET_Y) ** 2) ** 0.5
    assert model.estimator_.evals_result()["validation_0"]["rmse"][-1] == pytest.approx(error, 1e-4)


def test_the_frequency_of_gaps_can_be_the_shift():
    (source, _), (target, _) = table(2, 2000), table(3, 2000, gaps=0.4)
    report = nnmatch.shift_report(source, target)
    assert report.to_frame().index[0] == "income"
    assert report.to_frame()["kl_before"].iloc[0] == pytest.approx(0.31, abs=0.06)
    assert (report.weights * source["income"].isna()).mean() == pytest.approx(0.4, abs=0.04)


def test_a_time_is_the_same_number_of_days_in_any_form():
    days = pd.Series(pd.to_datetime(["1970-01-03", None]))
    forms = [days, days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), days.dt.to_period("D")]
    forms += [days.astype("datetime64[s]"), days.astype("timestamp[ms][pyarrow]")]
    forms += [pd.Series([datetime.date(1970, 1, 3), None]), days - pd.Timestamp(0)]
    forms += [pd.Series([datetime.date(1970, 1, 3), None], dtype="date32[pyarrow]")]
    for form in forms:
        assert_array_equal(as_numbers(form), [2, np.nan])


def test_numerous_labels_are_pooled_and_the_common_ones_still_compared():
    rng = np.random.default_rng(0)

    def postcodes(share):
        codes = np.where(rng.random(3000) < share, 0, rng.integers(1, 2500, 3000))
        return pd.DataFrame({"postcode": [f"{code:05}" for code in codes]})

    source, target = postcodes(0.1), postcodes(0.4)
    assert len(Coding.learn({"X": source}).encoding.labels) < 200
    weights = nnmatch.shift_report(source, target).weights
    assert (weights * (source["postcode"] == "00000")).mean() == pytest.approx(0.4, abs=0.05)
    named = [frame.assign(id=[f"{len(frame)}-{i}" for i in frame.index]) for frame in (SOURCE, ODD)]
    with pytest.warns(nnmatch.CovariateWarning, match="'id' has a label too rare"):
        nnmatch.MatchingDensityRatio().fit(*named)


def test_a_later_period_is_not_covered_unless_its_date_is_left_out():
    later = TARGET.assign(day=TARGET["day"] + pd.Timedelta(days=400))
    with pytest.raises(nnmatch.OverlapError, match="'day'"):
        CovariateShiftRegressor(Ridge()).fit(SOURCE, Y, X_target=later)
    model = CovariateShiftRegressor(Ridge(), covariates=["x"]).fit(SOURCE, Y, X_target=later)
    assert (model.density_ratio_.n_features_in_, model.exponent_ > 0) == (1, True)
    assert np.isfinite(model.predict_interval(later)).all()


def test_the_report_puts_first_the_column_that_sets_the_target_apart():
    rows = np.random.default_rng(0).normal(size=(3000, 4))
    rows[:, 1:] += 0.4 * rows[:, :1]
    frame = nnmatch.shift_report(rows[rows[:, 0] < 0], rows[rows[:, 0] >= 0]).to_frame()
    assert frame.loc[0, "share"] > 0.7


def test_the_scorer_refuses_what_it_cannot_score():
    x = SOURCE[["x"]]
    model, apart = Ridge().fit(x, Y), nnmatch.AutoDensityRatio().fit(x, x + 6)
    with pytest.raises(nnmatch.OverlapError, match="does not cover"):
        nnmatch.ImportanceWeightedScorer(apart)
    assert nnmatch.ImportanceWeightedScorer(apart, check_overlap=False)(model, x, Y) < 0
    with pytest.raises(nnmatch.OverlapError, match="effective sample of 2 of the 600"):
        nnmatch.ImportanceWeightedScorer(lambda rows: np.arange(600) < 2)(model, x, Y)
    with pytest.warns(nnmatch.OverlapWarning, match="effective sample of 20"):
        nnmatch.ImportanceWeightedScorer(lambda rows: np.arange(600) < 20)(model, x, Y)


def test_the_default_uses_weights_only_where_they_help():
    source, target = np.random.default_rng(0).normal(size=(2, 400, 41))
    target[:, 0] += 1
    model = CovariateShiftRegressor(LinearRegression())
    right = model.fit(source[:, :40], source.sum(axis=1), X_target=target[:, :40])
    assert (right.exponent_, right.weights_.std()) == (0, 0)
    wrong = model.fit(source[:, :1], source[:, 0] ** 2, X_target=target[:, :1])
    assert wrong.exponent_ == 1
    risks, rows = wrong.cv_results_["risk"], np.random.default_rng(1).permutation(400)
    model.fit(source[rows, :1], source[rows, 0] ** 2, X_target=target[::-1, :1])
    assert_allclose(model.cv_results_["risk"], risks)


def test_weights_that_would_send_a_line_astray_in_the_target_are_not_used():
    rng = np.random.default_rng(0)
    source, target = rng.uniform(0, 1, (600, 1)), rng.uniform(0.95, 6, (600, 1))
    y = np.sin(9 * source[:, 0]) + rng.normal(0, 0.1, 600)
    model = CovariateShiftRegressor(LinearRegression(), check_overlap=False)
    assert model.fit(source, y, X_target=target).exponent_ == 0


def test_a_classifier_gives_the_targets_probabilities():
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(1500, 1)), rng.normal(1, 0.6, (1500, 1))
    labels = np.where(rng.random(1500) < expit(2 * source[:, 0] ** 2 - 2), "yes", "no")
    model = CovariateShiftClassifier(LogisticRegression()).fit(source, labels, X_target=target)
    errors = [
        np.abs(fit.predict_proba(target)[:, 1] - expit(2 * target[:, 0] ** 2 - 2)).mean()
        for fit in (pickle.loads(pickle.dumps(model)), LogisticRegression().fit(source, labels))
    ]
    assert errors[0] < errors[1] / 2
    assert model.classes_.tolist() == ["no", "yes"]
    assert model.score(source, labels) == np.mean(model.predict(source) == labels)


def test_classifiers_of_several_classes_with_or_without_probabilities():
    labels = np.digitize(Y, [1, 3])
    labels[0] = 7  # which a fold's model never sees
    model = CovariateShiftClassifier(RidgeClassifier()).fit(SOURCE, labels, X_target=TARGET)
    assert not hasattr(model, "predict_proba")
    assert model.decision_function(ODD).shape == (3, 4)
    model = CovariateShiftClassifier(density_ratio=None).fit(SOURCE[:99], labels[:99])
    assert_allclose(model.predict_proba(ODD).sum(axis=1), 1)


def test_each_estimator_points_to_the_other():
    with pytest.raises(ValueError, match="use CovariateShiftClassifier"):
        CovariateShiftRegressor(make_pipeline(LogisticRegression()), None).fit(SOURCE, Y > 1)
    with pytest.raises(ValueError, match="use CovariateShiftRegressor"):
        CovariateShiftClassifier(Ridge(), None).fit(SOURCE, Y > 1)


def even(rows):
    return np.ones(len(rows))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_classifier_passes_scikit_learns_checks():
    check_estimator(CovariateShiftClassifier(LogisticRegression(tol=1e-10), even))


def test_the_radius_is_the_weighted_quantile_with_the_new_row_at_infinity():
    rng = np.random.default_rng(0)
    errors, weights, new = rng.random(40), rng.exponential(size=40), np.array([0, 1, 3, 50])
    for own, radius in zip(new, weighted_radius(errors, weights, new, 0.2), strict=True):
        enough = [e for e in errors if weights[errors <= e].sum() >= 0.8 * (weights.sum() + own)]
        assert radius == min(enough, default=np.inf)
    assert weighted_radius(np.arange(1.0, 20), np.ones(19), np.ones(1), 0.1) == 18


def test_intervals_cover_the_target_where_unweighted_ones_do_not():
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(3000, 1)), rng.normal(0.7, size=(3000, 1))
    y, new = (x[:, 0] + np.exp(x[:, 0]) * rng.normal(size=3000) for x in (source, target))

    def coverage(density_ratio):
        model = CovariateShiftRegressor(LinearRegression(), density_ratio)
        low, high = model.fit(source, y, X_target=target).predict_interval(target).T
        return np.mean((low <= new) & (new <= high))

    assert [coverage("auto"), coverage(ratio)] == pytest.approx([0.9, 0.9], abs=0.025)
    assert coverage(None) < 0.8
    with pytest.warns(nnmatch.OverlapWarning, match="1 of 2 intervals are infinite"):
        CovariateShiftRegressor(Ridge(), ratio).fit(source, y).predict_interval([[0], [20]])


def test_slips_in_a_call_are_named():
    X = pd.DataFrame({"a": np.linspace(0, 1, 200), "b": list("xy") * 100})
    y, model = X["a"] * 2, CovariateShiftRegressor(Ridge(), "matching")
    with pytest.raises(ValueError, match="X_target="):
        model.fit(X, y, X)
    with pytest.warns(nnmatch.NnmatchWarning, match="paired by position"):
        model.fit(X, y[::-1], X_target=X)
    trees = CovariateShiftRegressor(boosted("lightgbm"), "matching").fit(X, y, X_target=X)
    assert_allclose(trees.predict(X.to_numpy()), trees.predict(X))
