"""The numerical building blocks, against plain or outside versions of each."""

from threading import Event, Thread

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import LSQUnivariateSpline
from scipy.optimize import root
from scipy.special import expit, logit
from sklearn.neural_network import MLPClassifier, MLPRegressor
from threadpoolctl import threadpool_info, threadpool_limits

import nnmatch
from nnmatch.learners.auto.curves import Curves
from nnmatch.learners.auto.ridge import GroupRidge
from nnmatch.learners.gram import gram_matrix
from nnmatch.learners.index.logistic import logit_loss
from nnmatch.learners.index.newton import descend
from nnmatch.learners.networks.perceptrons import Adam, as_inputs
from nnmatch.learners.trees.binning import Binning
from nnmatch.learners.trees.grower import Grower, add_trees
from nnmatch.support.blas import serial_blas
from nnmatch.support.ordering import ascending
from nnmatch.support.runtime import SERIAL, Runtime
from tests.conftest import X, simulate


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("n", "p"), [(1, 1), (257, 2), (700, 7), (50_000, 13), (6000, 60)])
def test_gram_matrix(rng, n, p):
    basis, origin = rng.normal(size=(n, p)), rng.normal(size=p)
    weights = rng.random(n) * (np.arange(n) % 3 != 1)
    expected = (basis - origin).T * weights @ (basis - origin)
    assert_allclose(gram_matrix(basis, weights, Runtime(3), origin), expected, atol=1e-9)


@pytest.mark.parametrize("n", [1, 2, 3000])
def test_ascending(rng, n):
    x = rng.normal(size=n)
    some_close = np.where(np.arange(n) % 50, x, 1 + 2.0**-52 * rng.integers(5, size=n))
    for columns in ([x, x.round(), 0 * x, 1e300 * x, some_close], [1 + 1e-14 * x]):
        order, rises = ascending(np.array(columns))
        assert_array_equal(np.sort(order), np.tile(np.arange(n), (len(columns), 1)))
        assert_array_equal(np.take_along_axis(np.array(columns), order, 1), np.sort(columns))
        assert_array_equal(rises, np.diff(np.sort(columns), prepend=-np.inf) > 0)


def test_newton_finds_the_ridge_logit_from_far_away(rng):
    basis = np.asfortranarray(rng.normal(size=(400, 3)))
    label = 1.0 * (basis[:, 0] + rng.logistic(size=400) > 0)
    loss, start = logit_loss(label, np.ones(400)), np.array([-40.0, 30, 5])
    *_, fit = descend(basis, loss, start, SERIAL, penalty=np.full(3, 2.0))
    outside = root(lambda b: (expit(basis @ b) - label) @ basis + 2 * b, np.zeros(3))
    assert_allclose(fit.coefficients, outside.x, atol=1e-7)


@pytest.mark.parametrize("n_bins", [2, 10, 64, 256])
def test_bins(rng, n_bins):
    values = np.column_stack([rng.normal(size=1280), rng.integers(2, size=1280), np.ones(1280)])
    binning = Binning.learn(values, n_bins)
    assert binning.widths.tolist() == [n_bins, 2, 1]
    expected = [
        edges.searchsorted(column) for edges, column in zip(binning.edges, values.T, strict=True)
    ]
    assert_array_equal(binning.apply(values).T, expected)
    assert np.ptp(np.bincount(expected[0])) <= 2


def test_a_tree_takes_the_best_cut_at_every_node(rng):
    n, least, depth = 300, 3.0, 4
    bins = rng.integers([9, 2, 20], size=(n, 3)).astype(np.uint8)
    curvature = rng.random(n) * (rng.random(n) < 0.8)
    gradient = curvature * (rng.normal(size=n) + (bins[:, 0] > 3) * bins[:, 1])

    def merit(rows):
        return gradient[rows].sum() ** 2 / (curvature[rows].sum() + least)

    def plain(rows, levels):
        sides = [
            (rows & below, rows & ~below)
            for column in bins.T
            for below in column <= np.unique(column)[:, None]
            if min(curvature[rows & below].sum(), curvature[rows & ~below].sum()) >= least
        ]
        best = max(sides, key=lambda pair: sum(map(merit, pair)), default=None)
        if not levels or best is None or sum(map(merit, best)) <= merit(rows):
            return rows * gradient[rows].sum() / (curvature[rows].sum() + least)
        return sum(plain(side, levels - 1) for side in best)

    splits, leaves = np.zeros((1, 2**depth, 2), np.uint16), np.zeros((1, 2**depth))
    grown, applied = np.zeros((2, n))
    grower = Grower(bins, np.array([9, 2, 20]), depth, least, 1.0)
    grower.grow(gradient, curvature, splits[0], leaves[0], grown)
    add_trees(bins, splits, leaves, np.empty(n, np.uint32), applied)
    assert_allclose(grown, plain(np.ones(n, bool), depth), atol=1e-12)
    assert_array_equal(applied, grown)


def test_curves_are_orthonormal_cubic_splines(rng):
    column = np.sort(rng.lognormal(size=2000))
    curves = Curves.learn(column, 8, clip=False)
    shapes = curves(column, 8)
    assert_allclose(shapes @ shapes.T / 2000, np.eye(8), atol=1e-8)
    assert_allclose(shapes[0], (column - column.mean()) / column.std(), atol=1e-10)
    for shape in shapes:
        spline = LSQUnivariateSpline(column, shape, curves.knots[1:-1])
        assert_allclose(spline(column), shape, atol=1e-7)


@pytest.mark.parametrize("folds", [None, np.arange(40) % 4])
def test_held_out_ridge_equals_refitting(rng, folds):
    features = rng.normal(size=(5, 40))
    target, weights = features[1] + rng.normal(size=40), rng.uniform(0.5, 2, 40)
    ridge = GroupRidge(target, weights, SERIAL)
    ridge.add([1, 2], lambda rows: features[:3, rows])
    ridge.add([2], lambda rows: features[3:, rows])
    ridge.tune(3)
    residuals = ridge.held_out(folds)
    for row, fold in enumerate(labels := np.arange(40) if folds is None else folds):
        kept = features * weights * (labels != fold)
        slopes = np.linalg.solve(kept @ features.T + np.diag(ridge.penalty), kept @ target)
        assert residuals[row] == pytest.approx(target[row] - slopes @ features[:, row], abs=1e-7)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_perceptrons_take_scikit_learns_steps(rng, kind):
    x, is_logistic = rng.normal(size=(64, 3)), kind is MLPClassifier
    y, classes = 1.0 * (x[:, 0] * x[:, 1] > 0), {"classes": [0, 1]} if is_logistic else {}
    outside = kind(
        hidden_layer_sizes=(6, 5), learning_rate_init=0.01, shuffle=False, random_state=0
    )
    outside.partial_fit(x, y, **classes)
    del outside._optimizer  # so that both start without momentum
    adam = Adam((3, 6, 5), 64, is_logistic, rng)
    for layer, matrix, intercepts in zip(
        adam.network.layers, outside.coefs_, outside.intercepts_, strict=True
    ):
        layer[:] = np.vstack([matrix, intercepts]).T
    inputs = as_inputs(x)
    for steps in (2, 3):
        for _ in range(steps):
            outside.partial_fit(x, y, **classes)
        adam.train(inputs, y.astype(np.float32), np.tile(np.arange(64), (steps, 1)))
    for layer, matrix in zip(adam.network.layers, outside.coefs_, strict=True):
        assert_allclose(layer[:, :-1].T, matrix, atol=1e-4)
    expected = logit(outside.predict_proba(x)[:, 1]) if is_logistic else outside.predict(x)
    assert_allclose(adam.network.outputs(inputs, np.arange(5, 64)), expected[5:], atol=1e-3)


@pytest.mark.parametrize("scheme", ["matching", "ipw", "entropy"])
def test_threads_and_row_order_do_not_matter_in_a_long_table(scheme):
    def facts(table, n_jobs):
        options = {"treatment": "d", "covariates": [*X, "region"], "n_jobs": n_jobs}
        result = nnmatch.compare(table, outcome="y", schemes=scheme, **options)[scheme].to_dict()
        return [result[key] for key in ("estimate", "std_error", "extrapolated_share")]

    table = simulate(60_000).assign(d=lambda t: t.d * (t.x2 < 1.8))
    assert facts(table, 3) == (serial := facts(table, 1))
    changed = table.sample(frac=1, random_state=0).assign(x1=lambda t: 5 - 3 * t.x1)
    assert facts(changed, 2) == pytest.approx(serial, rel=1e-7)


def test_overlapping_calls_give_blas_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def other_call():
        with serial_blas():
            entered.set()
            released.wait()

    entered, released, other = Event(), Event(), Thread(target=other_call)
    with threadpool_limits(2, "blas"):
        before = threads()
        with serial_blas():
            other.start()
            entered.wait()
            during = threads()
        released.set()
        other.join()
        assert (during, threads()) == ({1}, before)
