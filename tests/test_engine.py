"""The search against its definition."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nnmatch.neighbors.balls import find_balls
from nnmatch.neighbors.points import Points
from nnmatch.support.runtime import Runtime
from tests import brute_force

DIMENSIONS = (1, 2, 3, 5, 10, 33)
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "ties": lambda rng, size: rng.integers(4, size=size) * 1.0,
    "rounded ties": lambda rng, size: rng.integers(1, 7, size=size) * 0.1,
    "near ties": lambda rng, size: rng.integers(3, size=size) + 1e-9 * rng.normal(size=size),
    "duplicates": lambda rng, size: rng.normal(size=(12, size[1]))[rng.integers(12, size=size[0])],
    "identical": lambda rng, size: np.ones(size),
    "heavy tails": lambda rng, size: rng.standard_cauchy(size=size) ** 3,
    "huge": lambda rng, size: 1e140 * rng.normal(size=size),
    "tiny": lambda rng, size: 1e-140 * rng.normal(size=size),
    "unequal scales": lambda rng, size: rng.normal(size=size) * np.logspace(-8, 8, size[1]),
    "far clusters": lambda rng, size: (
        rng.normal(size=size) + 1e7 * rng.integers(2, size=size[0])[:, None]
    ),
}


def draw(rng, shape, d, sizes, n_strata=1):
    values = SHAPES[shape](rng, (sum(sizes), d))
    slack = brute_force.ROUNDING * np.linalg.norm(values, axis=1)
    points = Points(values, slack, rng.integers(n_strata, size=len(values)))
    return [points[rows] for rows in np.split(np.arange(len(values)), np.cumsum(sizes)[:-1])]


def apart(queries, pool):
    distances = brute_force.distances(queries.coordinates, pool.coordinates)
    return np.where(queries.strata[:, None] == pool.strata, distances, np.inf)


def check(rng, pool, queries, new, m, limit=np.inf):
    distances = apart(queries, pool)
    radius = brute_force.radii(distances, m, queries.slack, limit)
    # Long doubles can tell on which side of the tolerance's last bit a row lies; doubles cannot.
    ends = radius[:, None] * (1 - 2.0**-52), radius[:, None] * (1 + 2.0**-52)
    clear = ~((ends[0] < distances) & (distances < ends[1])).any(axis=1)
    assert clear.mean() > 0.9
    queries, distances, radius = queries[clear], distances[clear], radius[clear]
    search = partial(
        find_balls, pool, queries, m, Runtime(1), limit[clear] if np.ndim(limit) else limit
    )
    balls, revisited = search(), search(revisited=True)
    held = brute_force.inside(distances, radius)
    size = held.sum(axis=1)
    assert_array_equal(balls.size, size)
    assert_allclose(balls.radius, radius.astype(float), rtol=1e-14)
    assert_allclose(balls.uses, 1 / np.maximum(size, 1) @ held, rtol=1e-12, atol=1e-12)
    assert not balls.uses[~held.any(axis=0)].any()

    for query, row in (balls.pairs(), revisited.pairs()):
        assert (np.diff(query) >= 0).all()
        assert_array_equal(np.sort(query * len(pool) + row), np.flatnonzero(held))
    group = np.arange(len(queries)) % 3
    by_group = [held[group == k].any(axis=0) for k in np.unique(group)]
    assert_array_equal(search().held_by(group), by_group)

    of_queries, of_pool = rng.normal(size=(2, len(queries))), rng.normal(size=(3, len(pool)))
    assert_allclose(balls.scatter(of_queries), of_queries @ held, atol=1e-11)
    for each in (balls, revisited, gathered_first := search()):
        assert_allclose(each.gather(of_pool), of_pool @ held.T, atol=1e-11)
    assert_array_equal(gathered_first.uses, balls.uses)
    holds_new = brute_force.inside(apart(queries, new), radius)
    assert_allclose(balls.scatter(of_queries, new), of_queries @ holds_new, atol=1e-11)


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_balls_are_those_of_the_definition(shape, d):
    rng = np.random.default_rng([d, len(shape)])
    for m in (1, 7, 32, 33, 150):  # up to 32, the nearest are kept sorted
        check(rng, *draw(rng, shape, d, (330, 90, 50)), m)


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("shape", ["normal", "ties", "duplicates"])
def test_strata_and_limits(shape, d):
    rng = np.random.default_rng([d, len(shape)])
    for n_strata in (1, 3, 60):  # with 60, some strata have too few rows, or none
        pool, queries, new = draw(rng, shape, d, (200, 80, 50), n_strata)
        whole = float(round(np.sqrt(d)))  # distances on a grid fall exactly on this limit
        for limit in (np.inf, whole, whole * (1 + np.sin(queries.coordinates[:, 0]))):
            check(rng, pool, queries, new, 4, limit)


@pytest.mark.parametrize("d", [1, 2, 10])
@pytest.mark.parametrize(
    ("n_pool", "n_queries", "m"), [(1, 1, 1), (5, 40, 5), (3, 9, 4), (40, 1, 2)]
)
def test_tiny_samples(d, n_pool, n_queries, m):
    rng = np.random.default_rng(d)
    check(rng, *draw(rng, "normal", d, (n_pool, n_queries, 3)), m)


@pytest.mark.parametrize(("d", "m", "n_strata"), [(2, 40, 1), (5, 20, 3)])
@pytest.mark.parametrize("shape", ["normal", "ties", "duplicates", "heavy tails", "far clusters"])
def test_deep_trees(shape, d, m, n_strata):
    rng = np.random.default_rng(d)
    check(rng, *draw(rng, shape, d, (12_000, 60, 2000), n_strata), m)
    check(rng, *draw(rng, shape, d, (150, 5000, 40), n_strata), m)


@pytest.mark.parametrize("d", [1, 3])
def test_new_points_far_beyond_the_samples(d):
    rng = np.random.default_rng(d)
    pool, queries, new = draw(rng, "normal", d, (100, 60, 40))
    new.coordinates[::2] *= 1e100
    check(rng, pool, queries, new, 3)


def test_a_limit_for_each_direction_on_a_line():
    rng = np.random.default_rng(0)
    pool, queries = draw(rng, "normal", 1, (60, 50))
    limit = rng.uniform(0, 0.2, (50, 2))
    offset = pool.coordinates.T - queries.coordinates
    nearest = brute_force.inside(np.abs(offset), brute_force.radii(np.abs(offset), 5))
    held = nearest & (-limit[:, :1] <= offset) & (offset <= limit[:, 1:])
    query, row = find_balls(pool, queries, 5, Runtime(1), limit).pairs()
    assert_array_equal(np.sort(query * 60 + row), np.flatnonzero(held))


@pytest.mark.parametrize(("shape", "d"), [("normal", 2), ("ties", 5), ("normal", 10)])
def test_threads_change_no_bit(shape, d):
    rng = np.random.default_rng(d)
    pool, queries = draw(rng, shape, d, (4000, 4000))
    values = rng.normal(size=(1, 4000))
    one, three = (
        (balls.radius, balls.uses, balls.scatter(values), balls.gather(values), *balls.pairs())
        for balls in (find_balls(pool, queries, 5, Runtime(threads)) for threads in (1, 3))
    )
    for ours, theirs in zip(one, three, strict=True):
        assert_array_equal(ours, theirs)
