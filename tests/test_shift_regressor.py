"""The covariate-shift regressor, its default learner and its scorer."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nnmatch
from nnmatch import CovariateShiftRegressor as Shifted
from nnmatch import (
    DeepDensityRatio,
    DeepReLURegressor,
    ImportanceWeightedScorer,
    MatchingDensityRatio,
    Unsplit,
)

rng = np.random.default_rng(0)
X, TARGET = rng.normal(size=(600, 2)), rng.normal(size=(500, 2)) * [0.5, 1] + [1, 0]
Y = X[:, 0] ** 2 + rng.normal(scale=0.1, size=600)
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(kind=rng.choice(["p", "q", "r"], 600))
TARGET_TABLE = pd.DataFrame(TARGET, columns=["a", "b"]).assign(kind=rng.choice(["p", "q"], 500))


def true_ratio(rows):
    x = np.asarray(rows)[:, 0].astype(float)
    return 2 * np.exp(x**2 / 2 - 2 * (x - 1) ** 2)


def risk(model):
    return np.mean((model.predict(TARGET) - TARGET[:, 0] ** 2) ** 2)


@pytest.mark.parametrize("ratio", ["auto", "matching", "deep", true_ratio, MatchingDensityRatio(3)])
def test_the_weights_reach_the_learner_and_help(ratio):
    model = Shifted(LinearRegression(), ratio).fit(X, Y, X_target=TARGET)
    assert_allclose(model.estimator_.coef_, LinearRegression().fit(X, Y, model.weights_).coef_)
    assert risk(model) < risk(LinearRegression().fit(X, Y)) / 3
    assert model.weights_.mean() == pytest.approx(1)
    assert model.effective_sample_size_ == pytest.approx(600 / np.mean(model.weights_**2))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_no_ratio_is_the_plain_fit_of_any_learner():
    model = Shifted(KNeighborsRegressor(), None).fit(X, Y)
    assert_array_equal(model.predict(TARGET), KNeighborsRegressor().fit(X, Y).predict(TARGET))


def test_separate_unlabelled_rows_equal_a_ratio_fitted_beforehand():
    unlabelled = np.random.default_rng(1).normal(size=(900, 2))
    model = Shifted(Ridge(), "matching").fit(X, Y, X_target=TARGET, X_source=unlabelled)
    ratio = MatchingDensityRatio().fit(unlabelled, TARGET)
    assert_allclose(model.weights_, ratio.predict(X) / ratio.predict(X).mean())
    assert_allclose(clone(Shifted(Ridge(), ratio)).fit(X, Y).weights_, model.weights_)
    with pytest.raises(ValueError, match="fitted already"):
        Shifted(Ridge(), ratio).set_params(density_ratio__n_matches=2)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "learner",
    [
        make_pipeline(StandardScaler(), make_pipeline(LinearRegression())),
        TransformedTargetRegressor(transformer=StandardScaler()),
        VotingRegressor([("line", LinearRegression())]),
        GridSearchCV(LinearRegression(), {"fit_intercept": [True]}),
    ],
)
def test_weights_pass_through_wrappers(learner, routing):
    with config_context(enable_metadata_routing=routing):
        model = Shifted(learner, true_ratio).fit(X, Y)
    assert_allclose(model.predict(X), LinearRegression().fit(X, Y, true_ratio(X)).predict(X))


def test_clipping_and_flattening():
    flat = Shifted(Ridge(), true_ratio, exponent=0.5).fit(X, Y).weights_
    assert_allclose(flat, np.sqrt(true_ratio(X)) / np.sqrt(true_ratio(X)).mean())
    clipped = Shifted(Ridge(), true_ratio, clip=2).fit(X, Y).weights_
    assert (clipped.max(), clipped.mean()) == pytest.approx((2, 1))


def test_only_the_automatic_ratio_is_clipped_by_default():
    far = TARGET * [0.4, 1] + [1.2, 0]
    model = Shifted(Ridge()).fit(X, Y, X_target=far)
    assert model.weights_.max() == pytest.approx(600 ** (1 / 3))
    assert Shifted(Ridge(), "deep").fit(X, Y, X_target=far).weights_.max() > model.clip_


def test_cross_validation_keeps_useful_weights_and_tempers_useless_ones():
    useful = Shifted(LinearRegression(), true_ratio, clip="cv", exponent="cv").fit(X, Y)
    assert useful.exponent_ >= 0.75
    assert len(useful.cv_results_) == 25
    wide = np.random.default_rng(2).normal(size=(300, 41))
    model = Shifted(LinearRegression(), lambda rows: np.exp(rows[:, 0]), exponent="cv")
    assert model.fit(wide[:, :40], wide.sum(axis=1)).exponent_ <= 0.5


@pytest.mark.parametrize("learner", [Ridge(), HistGradientBoostingRegressor(max_iter=5)])
def test_tables_with_categories_in_any_column_order(learner):
    before, turned = TABLE.copy(), TARGET_TABLE[["kind", "b", "a"]]
    model = Shifted(learner, "matching").fit(TABLE, Y, X_target=TARGET_TABLE)
    other = clone(model).fit(TABLE, Y, X_target=pl.from_pandas(turned))
    assert_array_equal(other.predict(turned), model.predict(TARGET_TABLE))
    pd.testing.assert_frame_equal(TABLE, before)
    with pytest.raises(ValueError, match="X lacks 'b'"):
        model.predict(turned.drop(columns="b"))
    with pytest.raises(ValueError, match="X_target adds 'c'"):
        model.fit(TABLE, Y, X_target=turned.assign(c=1))


def test_a_pipeline_gets_the_table_itself():
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = Shifted(make_pipeline(encode, Ridge()), "matching").fit(TABLE, Y, X_target=TARGET_TABLE)
    assert model.estimator_[-1].n_features_in_ == 5


def test_the_preprocessor_reaches_every_sample():
    gappy, prepare = np.where(X > 2, np.nan, X), make_pipeline(SimpleImputer(), StandardScaler())
    model = Shifted(Ridge(), "matching", prepare).fit(9 * gappy, Y, X_target=9 * TARGET)
    by_hand = Shifted(Ridge(), "matching").fit(
        prepare.fit_transform(gappy), Y, X_target=prepare.transform(TARGET)
    )
    assert_allclose(model.predict(9 * TARGET), by_hand.predict(prepare.transform(TARGET)))


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), RobustScaler()])
def test_a_late_pipeline_step_is_refused_unless_the_target_is_transformed(scaler):
    late = make_pipeline(clone(scaler), Shifted(Ridge(), "matching", check_overlap=False))
    tables = TABLE[["a", "b"]], TARGET_TABLE[["a", "b"]]
    for source, target in [(40 + 9 * X, 40 + 9 * TARGET), tables]:
        with pytest.raises(ValueError, match="preprocessor"):
            late.fit(source, Y, covariateshiftregressor__X_target=target)
        fitted = Shifted(Ridge(), DeepDensityRatio(bounds=(0.001, 4)).fit(source, target))
        with pytest.raises(ValueError, match="preprocessor"):
            make_pipeline(clone(scaler), fitted).fit(source, Y)
    expected = Shifted(Ridge(), "matching", scaler).fit(X, Y, X_target=TARGET)
    alone = make_pipeline(clone(expected)).fit(X, Y, covariateshiftregressor__X_target=TARGET)
    with config_context(enable_metadata_routing=True):
        late[-1].set_fit_request(X_target=True)
        late.set_params(transform_input=["X_target"]).fit(X, Y, X_target=TARGET)
    for pipeline in (alone, late):
        assert_allclose(pipeline.predict(X), expected.predict(X))


def test_fainter_marks_of_a_pipeline_give_a_warning():
    model = Shifted(Ridge(), "matching", check_overlap=False)
    source, target = 1 + 2 * np.random.default_rng(1).normal(size=(2, 600, 3))
    for step, rows in [(StandardScaler(), target), (SimpleImputer(), pd.DataFrame(target))]:
        with pytest.warns(nnmatch.CovariateWarning, match="preprocessor"):
            make_pipeline(step, model).fit(source, Y, covariateshiftregressor__X_target=rows)


def test_a_search_that_slices_the_target_is_noticed():
    model = Shifted(Ridge(), "matching", check_overlap=False)
    search = GridSearchCV(model, {"estimator__alpha": [0.1, 1e6]}, cv=3, error_score="raise")
    with pytest.warns(nnmatch.CovariateWarning, match="Unsplit"):
        search.fit(TABLE[:500], Y[:500], X_target=TARGET_TABLE)
    search.fit(TABLE[:500], Y[:500], X_target=Unsplit(TARGET_TABLE))
    direct = clone(model).fit(TABLE[:500], Y[:500], X_target=TARGET_TABLE)
    assert_array_equal(search.best_estimator_.weights_, direct.weights_)
    model.fit(TABLE[100:], Y[100:], X_target=TABLE[100:].assign(a=X[100:, 0] + 0.5))


def test_a_target_as_long_as_a_training_fold_passes_on_any_number_of_jobs():
    model = Shifted(Ridge(), "matching", check_overlap=False)
    options = {"cv": 3, "params": {"X_target": TARGET_TABLE[:400]}, "error_score": "raise"}
    with parallel_config("threading"):
        scores = [cross_val_score(model, TABLE, Y, n_jobs=jobs, **options) for jobs in (1, 2)]
    assert_allclose(*scores)


def test_the_scorer_prefers_what_is_better_in_the_target():
    scorer = ImportanceWeightedScorer(MatchingDensityRatio().fit(X, TARGET))
    grid = {"density_ratio": [None, true_ratio]}
    for scoring, best in [(pickle.loads(pickle.dumps(scorer)), true_ratio), (None, None)]:
        search = GridSearchCV(Shifted(Ridge()), grid, scoring=scoring).fit(X, Y)
        assert search.best_params_["density_ratio"] is best
    scores = cross_val_score(Ridge(), X, Y, scoring=ImportanceWeightedScorer(true_ratio))
    assert -scores.mean() == pytest.approx(risk(Ridge().fit(X, Y)), rel=0.3)
    with pytest.raises(ValueError, match="neither fitted"):
        ImportanceWeightedScorer(MatchingDensityRatio())
    with pytest.raises(ValueError, match="not a score"):
        ImportanceWeightedScorer(true_ratio, "mse")


def test_an_uncovered_target():
    model, far = Shifted(Ridge(), "matching"), TARGET_TABLE.assign(b=TARGET[:, 1] + 10)
    with pytest.raises(nnmatch.OverlapError, match="column 'b'"):
        model.fit(TABLE, Y, X_target=far)
    with pytest.warns(nnmatch.OverlapWarning, match="about 23%.*'b'"):
        model.fit(TABLE, Y, X_target=pd.concat([TARGET_TABLE, far[:150]]))
    assert model.set_params(check_overlap=False).fit(TABLE, Y, X_target=far).weights_.max() > 1


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"estimator": KNeighborsRegressor()}, {}, "takes no sample_weight"),
        ({"estimator": make_pipeline(KNeighborsRegressor())}, {}, "takes no sample_weight"),
        ({"estimator": VotingRegressor([("k", KNeighborsRegressor())])}, {}, "no sample_weight"),
        ({"estimator": Ridge}, {}, "not a regressor"),
        ({}, {"X_target": None}, "needs target rows"),
        ({}, {"X_target": TARGET[:, :1]}, "1 columns"),
        ({}, {"y": Y[1:]}, "y has 599"),
        ({}, {"y": np.append(Y[1:], np.nan)}, "1 missing"),
        ({"density_ratio": "kliep"}, {}, "not available"),
        ({"density_ratio": MatchingDensityRatio}, {}, "is the class"),
        ({"density_ratio": LogisticRegression()}, {}, "regressor or classifier"),
        ({"density_ratio": true_ratio}, {"X_source": X}, "leave X_source out"),
        ({"density_ratio": lambda rows: rows[:, 0]}, {}, "negative"),
        ({"density_ratio": lambda rows: rows}, {}, "shape"),
        ({"density_ratio": lambda rows: rows[:, 0] > 1, "clip": 2}, {}, "too low"),
        ({"density_ratio": None, "clip": 5}, {}, "has none"),
        ({"clip": 0.5}, {}, "above 1"),
        ({"exponent": 2}, {}, "from 0 to 1"),
    ],
)
def test_bad_input(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        Shifted(**{"estimator": Ridge()} | options).fit(
            X, **{"y": Y, "X_target": TARGET} | arguments
        )


def even(rows):
    return np.ones(len(rows))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [Shifted(Ridge(), even), DeepReLURegressor((8,))])
def test_scikit_learn_checks(model, monkeypatch):
    monkeypatch.setattr("nnmatch.learners.networks.training._MOST_ROUNDS", 8)
    folds = {"check_sample_weight_equivalence_on_dense_data": "repeated rows change the folds"}
    excused = folds if isinstance(model, DeepReLURegressor) else {}
    check_estimator(model, expected_failed_checks=excused)


def test_the_default_learner_fits_a_curve_in_any_units_and_stays_bounded():
    model = Shifted(density_ratio=true_ratio).fit(TABLE.assign(b=1e9 * X[:, 1]), 1e6 * Y)
    predictions = model.predict(TARGET_TABLE.assign(b=1e9 * TARGET[:, 1])) / 1e6
    assert np.mean((predictions - TARGET[:, 0] ** 2) ** 2) < 0.03
    assert model.predict(TABLE.assign(a=1e6)).max() <= 1e6 * Y.max()


def test_the_network_minimises_the_weighted_loss():
    rows, y = np.zeros((200, 1)), np.tile([0.0, 1.0], 100)
    model = DeepReLURegressor((8,)).fit(rows, y, sample_weight=1 + 3 * y)
    assert model.predict(rows[:1]) == pytest.approx(0.8, abs=0.02)


def test_the_network_grows_as_the_theory_says(monkeypatch):
    monkeypatch.setattr("nnmatch.learners.networks.training._MOST_ROUNDS", 1)
    weights = np.arange(600) < 75  # Lambda = 8; d = 2 and beta = 2 give the power 1/6
    for given, n in [(None, 600), (weights, 75)]:
        sizes = DeepReLURegressor().fit(X, Y, given).hidden_layer_sizes_
        assert sum(sizes) == pytest.approx(48 * n ** (1 / 6), abs=1)
    with pytest.raises(ValueError, match="only sets the size"):
        DeepReLURegressor((8,), smoothness=1).fit(X, Y)


def test_unlabelled_rows_needed():
    needed = nnmatch.unlabelled_rows_needed
    assert needed(1000, 3, max_ratio=10) == 100**2
    assert needed(16, 2, smoothness=1, ratio_smoothness=2) == 16**1.5
    with pytest.raises(ValueError, match="max_ratio"):
        needed(1000, 3, max_ratio=0.5)
