"""The deep density ratio, and the choice between ratios."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from benchmarks.shift_cases import bimodal, dense, gauss
from nnmatch import AutoDensityRatio, DeepDensityRatio, MatchingDensityRatio
from nnmatch.ratios import choice


@pytest.fixture(scope="module")
def shifted():
    source, target, truth = gauss(np.random.default_rng(0), d=3, n=1500)
    return source, target, truth, DeepDensityRatio(n_jobs=1).fit(source, target)


def test_recovers_the_ratio_at_old_and_new_rows(shifted):
    _, _, truth, ratio = shifted
    new, _, new_truth = gauss(np.random.default_rng(1), d=3)
    assert ratio.weights_.mean() == pytest.approx(1)
    assert np.abs(ratio.weights_ - truth).mean() < 0.15  # the constant 1 errs by 0.54
    assert np.abs(ratio.predict(new) - new_truth).mean() < 0.15


def test_finds_one_shifted_column_among_ten():
    source, target, truth = bimodal(np.random.default_rng(0), d=10)
    ratio = AutoDensityRatio().fit(source, target)
    assert ratio.choice_ == "deep" == min(ratio.losses_, key=ratio.losses_.get)
    assert np.abs(ratio.weights_ - truth).mean() < 0.2


@pytest.mark.parametrize("sizes", [(3000, 300), (300, 3000)])
def test_unequal_samples(sizes):
    source, target, truth = gauss(np.random.default_rng(2), d=1, n=3000)
    ratio = DeepDensityRatio().fit(source[: sizes[0]], target[: sizes[1]])
    assert np.abs(ratio.predict(source) - truth).mean() < 0.2


@pytest.mark.parametrize("kind", [DeepDensityRatio, AutoDensityRatio])
def test_no_shift_gives_ones(kind):
    source, target = np.random.default_rng(3).normal(size=(2, 500, 4))
    for pair in [(source, target), (source, source), (np.ones((9, 4)), np.ones((9, 4)))]:
        ratio = kind().fit(*pair)
        assert_array_equal(ratio.weights_, 1)
        assert_array_equal(ratio.predict(target), 1)


def test_order_units_and_threads_change_nothing(shifted):
    source, target, _, ratio = shifted
    rows, units = np.random.default_rng(4).permutation(len(source)), [1e6, -3.3, 1e-4]
    other = DeepDensityRatio(n_jobs=2).fit(
        (source[rows] * units + 5)[:, ::-1], (target[::-1] * units + 5)[:, ::-1]
    )
    assert_allclose(other.weights_, ratio.weights_[rows], rtol=1e-6)


def test_weights_are_out_of_fold(shifted):
    source, _, _, ratio = shifted
    held_out, of_source = ratio.held_out_, ratio.held_out_.in_target == 0
    assert_allclose(ratio.weights_[held_out.rows[of_source]], held_out.ratio[of_source])
    assert np.abs(ratio.weights_ - ratio.predict(source)).mean() > 0.005


def test_rows_beyond_the_training_limit_get_weights(shifted, monkeypatch):
    source, target, truth, _ = shifted
    monkeypatch.setattr("nnmatch.ratios.deep._MOST_ROWS", 700)
    ratio = DeepDensityRatio().fit(source, target)
    assert len(ratio.held_out_.rows) == 1400
    assert np.abs(ratio.weights_ - truth).mean() < 0.25


def test_bounds_hold_everywhere(shifted):
    source, target, *_ = shifted
    ratio = DeepDensityRatio(bounds=(0.5, 1.3)).fit(source, target)
    values = np.append(ratio.weights_, ratio.predict(source * 1e9))
    assert (values.min(), values.max()) == (0.5, 1.3)
    assert ratio.weights_.mean() == pytest.approx(1)


def test_categories_give_the_ratio_of_frequencies():
    source = pd.DataFrame({"kind": np.repeat(["a", "b", "c"], [300, 200, 100]), "same": 1.0})
    target = pd.DataFrame({"same": 1.0, "kind": np.repeat(["a", "b", "c"], [50, 100, 150])})
    weights = pd.Series(DeepDensityRatio().fit(source, target).weights_).groupby(source["kind"])
    assert (weights.nunique() == 1).all()
    assert_allclose(weights.mean(), [1 / 3, 1, 3], rtol=0.1)


def test_auto_takes_matching_for_a_pattern_too_fine_for_the_network():
    rng = np.random.default_rng(5)
    source, target = rng.integers(10, size=(2, 6000, 2))
    target = target[target.sum(axis=1) % 2 == 0]
    ratio = AutoDensityRatio().fit(source, target)
    assert ratio.choice_ == "matching"
    assert_array_equal(ratio.weights_, MatchingDensityRatio().fit(source, target).weights_)


def test_pickles(shifted):
    source, *_, ratio = shifted
    assert_array_equal(pickle.loads(pickle.dumps(ratio)).predict(source), ratio.predict(source))


@pytest.mark.parametrize(
    ("options", "target", "message"),
    [
        ({"bounds": (2, 3)}, np.ones(9), r"bounds\[0\]"),
        ({"bounds": 5}, np.ones(9), "use a pair"),
        ({"hidden_layer_sizes": ()}, np.ones(9), "hidden_layer_sizes"),
        ({"random_state": None}, np.ones(9), "random_state"),
        ({}, np.ones(3), "X_target has 3 rows"),
        ({}, np.ones((9, 2)), "2 columns"),
        ({}, np.full(9, np.inf), "9 infinite"),
    ],
)
def test_bad_input(options, target, message):
    with pytest.raises(ValueError, match=message):
        DeepDensityRatio(**options).fit(np.arange(20), target)


@pytest.mark.parametrize("kind", [DeepDensityRatio, AutoDensityRatio])
def test_predict_needs_a_fit(kind):
    with pytest.raises(NotFittedError):
        kind().predict([1])


def test_no_more_folds_are_searched_when_matching_is_far_behind(monkeypatch):
    pools, search = [], choice.find_balls
    monkeypatch.setattr(
        choice, "find_balls", lambda pool, *rest: pools.append(len(pool)) or search(pool, *rest)
    )
    source, target = np.random.default_rng(0).normal(size=(2, 4000, 25))
    target[:, 0] += 1
    ratio = AutoDensityRatio().fit(source, target)
    assert pools == [3000]
    assert ratio.choice_ == "deep"
    assert ratio.losses_["deep"] < ratio.losses_["none"] < ratio.losses_["matching"]


def test_matching_is_chosen_for_repeated_rows_in_many_columns():
    rng = np.random.default_rng(0)
    patterns, odds = rng.integers(2, size=(1000, 21)), rng.choice([0.1, 1.9], 1000)
    source, target = (rng.choice(patterns, 50_000, p=p / p.sum()) for p in (odds**0, odds))
    assert AutoDensityRatio().fit(source, target).choice_ == "matching"


def test_a_linear_log_ratio_is_found_as_well_as_by_logistic_regression(shifted):
    ours, theirs = [], []
    for seed in range(5):
        source, target, truth = dense(np.random.default_rng(seed))
        plain = LogisticRegression().fit(np.vstack([source, target]), np.repeat([0, 1], 1000))
        odds = np.exp(plain.decision_function(source))
        theirs.append(np.abs(odds / odds.mean() - truth).mean())
        ours.append(np.abs(AutoDensityRatio().fit(source, target).weights_ - truth).mean())
    assert np.mean(ours) < 1.1 * np.mean(theirs)
    assert not shifted[-1].is_linear_
    assert not DeepDensityRatio(linear=False).fit(source, target).is_linear_
