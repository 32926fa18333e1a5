"""The matching density ratio."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from nnmatch import MatchingDensityRatio
from tests import brute_force

METRICS = ("standardized", "mahalanobis", "euclidean", "rank")


def samples(d, n_source=150, n_target=90):
    rng = np.random.default_rng(d)
    mixing = np.eye(d) + rng.uniform(0, 2, (d, d))
    return rng.normal(size=(n_source, d)) @ mixing, rng.normal(0.4, 0.8, (n_target, d)) @ mixing


@pytest.mark.parametrize("decimals", [0, 12])
@pytest.mark.parametrize("d", [1, 2, 6])
@pytest.mark.parametrize("metric", METRICS)
def test_algorithm_1(metric, d, decimals):
    source, target = (x.round(decimals) for x in samples(d))
    z = brute_force.coordinates(np.vstack([source, target]), metric)
    ratio = MatchingDensityRatio(4, metric).fit(source, target)
    expected = brute_force.density_ratio(z[:150], z[150:], z[:150], 4)
    assert_allclose(ratio.weights_, expected, atol=1e-12)
    assert_allclose(ratio.predict(source), expected, atol=1e-12)
    assert ratio.weights_.mean() == pytest.approx(1)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("metric", METRICS[:3])
def test_algorithm_2(metric, d):
    source, target = samples(d)
    both, new = np.vstack([source, target]), 1.3 * target[:40]
    turn = np.linalg.lstsq(both, brute_force.coordinates(both, metric))[0]
    ratio = MatchingDensityRatio(5, metric).fit(source, target)
    expected = brute_force.density_ratio(source @ turn, target @ turn, new @ turn, 5)
    assert_allclose(ratio.predict(new), expected, atol=1e-12)
    assert_allclose(ratio.predict(new[:1]), expected[:1], atol=1e-12)


def test_the_ratio_is_target_over_source_and_its_error_falls():
    rng, errors = np.random.default_rng(0), []
    for n in (500, 50_000):
        source, target = rng.normal(size=n), rng.normal(0.5, 0.7, n)
        truth = norm.pdf(source, 0.5, 0.7) / norm.pdf(source)
        errors.append(np.abs(MatchingDensityRatio().fit(source, target).weights_ - truth).mean())
    assert errors[1] < min(errors[0] / 2, 0.05)


@pytest.mark.parametrize(
    ("d", "n_source", "n_target", "expected"),
    [(2, 900, 900, 30), (4, 1000, 1000, 10), (2, 900, 400, 45), (1, 200, 200, 20), (3, 8, 50, 1)],
)
def test_automatic_m(d, n_source, n_target, expected):
    assert MatchingDensityRatio().fit(*samples(d, n_source, n_target)).n_matches_ == expected


def test_discrete_data_give_the_ratio_of_frequencies():
    ratio = MatchingDensityRatio().fit(["a"] * 60 + ["b"] * 30 + ["c"] * 10, ["a", "b", "b", "c"])
    assert ratio.n_matches_ == 1
    assert_allclose(ratio.predict(["c", "a", "b"]), [0.25 / 0.1, 0.25 / 0.6, 0.5 / 0.3])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_tables_are_aligned_by_name(data, convert):
    source, target = (data.loc[data.d == arm, ["x1", "x2", "region"]] for arm in (0, 1))
    expected = MatchingDensityRatio().fit(source, target).weights_
    turned = ["region", "x2", "x1"]
    tables = (convert(part.reset_index(drop=True)) for part in (source, target[turned]))
    ratio = MatchingDensityRatio().fit(*tables)
    assert_array_equal(ratio.weights_, expected)
    assert_allclose(ratio.predict(source[turned]), expected)
    assert list(ratio.feature_names_in_) == ["x1", "x2", "region"]


def test_clone_pickle_and_later_edits():
    source, target = samples(3)
    ratio = MatchingDensityRatio(3, "rank", n_jobs=1).fit(source, target)
    new, expected = target.copy(), ratio.predict(target)
    fresh = clone(ratio)
    assert fresh.get_params() == ratio.get_params()
    with pytest.raises(NotFittedError):
        fresh.predict(new)
    assert_array_equal(fresh.fit(source, target).weights_, ratio.weights_)
    source[:], target[:] = 0, 0
    assert_array_equal(pickle.loads(pickle.dumps(ratio)).predict(new), expected)


@pytest.mark.parametrize(
    ("options", "source", "target", "message"),
    [
        ({"n_matches": 4}, [1, 2, 3], [1], "n_matches=4 exceeds the 3 source rows"),
        ({"n_matches": 1.5}, [1, 2, 3], [1], "n_matches=1.5"),
        ({"metric": "cosine"}, [1, 2], [1], "metric='cosine'.*'rank'"),
        ({"n_jobs": 0}, [1, 2], [1], "n_jobs=0"),
        ({"progress": "no"}, [1, 2], [1], "progress='no'"),
        ({}, [1, 2], [np.inf], "X_target has 1 infinite"),
        ({}, [1, 2], [], "X_target has 0 rows"),
        ({}, [[1, 2], [2, 3]], [1], "1 columns where 2"),
        ({}, pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"b": [1]}), "lacks 'a' and adds 'b'"),
    ],
)
def test_bad_input(options, source, target, message):
    with pytest.raises(ValueError, match=message):
        MatchingDensityRatio(**options).fit(source, target)


def test_gaps_give_the_ratio_of_their_frequencies():
    for value in (1.0, "a", pd.Timestamp("2020-01-01")):
        source, target = (pd.DataFrame({"x": [value] * k + [None] * (10 - k)}) for k in (8, 4))
        assert_allclose(MatchingDensityRatio().fit(source, target).weights_[[0, -1]], [0.5, 3])
