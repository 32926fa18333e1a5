"""Pairs of samples whose density ratio is known. A case returns source, target, true ratio."""

import zlib
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from scipy.stats import norm

from benchmarks.designs import OUTSIDE_DATA


def gauss(rng, d, n=4000):
    source, target = rng.normal(size=(2, n, d))
    target[:, 0] = 0.5 + 0.7 * target[:, 0]
    return source, target, norm.pdf(source[:, 0], 0.5, 0.7) / norm.pdf(source[:, 0])


def bimodal(rng, d, n=4000):
    source, target = rng.normal(size=(2, n, d))
    target[:, 0] = rng.choice([-1, 1], n) + 0.35 * target[:, 0]
    x = source[:, 0]
    return source, target, (norm.pdf(x, -1, 0.35) + norm.pdf(x, 1, 0.35)) / 2 / norm.pdf(x)


def dense(rng, d=20, n=1000):
    """Every mean moves a little: a linear classifier is exactly right."""
    source, target = rng.normal(size=(2, n, d))
    move = np.full(d, 0.8 / np.sqrt(d))
    return source, target + move, np.exp(source @ move - move @ move / 2)


def selected(draw, chance, rng, n_source=1000, n_target=1000):
    """The target keeps each row of the source's population with the given chance."""
    source, pool = draw(rng, n_source), draw(rng, 200_000)
    kept = chance(pool)
    return source, pool[rng.random(len(pool)) < kept][:n_target], chance(source) / kept.mean()


def _normal(rng, n):
    return rng.normal(size=(n, 4))


def _mixed(rng, n):
    return np.column_stack([rng.lognormal(size=(n, 3)), rng.random((n, 3)) < 0.4])


def _cells(rng, n):
    return rng.integers(4, size=(n, 2)).astype(float)


CASES = {
    "gauss 1-D": partial(gauss, d=1),
    "gauss 2-D": partial(gauss, d=2),
    "bimodal 2-D": partial(bimodal, d=2),
    "gauss 5-D": partial(gauss, d=5),
    "bimodal 5-D": partial(bimodal, d=5),
    "bimodal 10-D": partial(bimodal, d=10),
    "dense 20-D": dense,
    "interaction 4-D": partial(selected, _normal, lambda x: expit(2 * x[:, 0] * x[:, 1])),
    "skewed, unequal": partial(
        selected, _mixed, lambda x: expit(np.log(x[:, 0]) + 1.5 * x[:, 3] - 2), n_target=300
    ),
    "checkerboard": partial(selected, _cells, lambda x: 0.2 + 0.6 * (x.sum(axis=1) % 2)),
    "no shift": partial(selected, _normal, lambda x: np.ones(len(x))),
}


def generator(name, seed):
    return np.random.default_rng([zlib.crc32(name.encode()), seed])


MOST_ROWS = 4000  # in each pool of a real table
TABLES = {  # file, outcome, the column of the induced shift
    "airfoil": ("airfoil.csv", "sound_pressure", "frequency"),
    "abalone": ("abalone.csv", "rings", "whole_weight"),
    "wine": ("wine_quality.csv", "quality", "alcohol"),
    "California": ("california_housing.csv.gz", "median_house_value", "median_income"),
}
NATURAL = {  # table, the source's rows, a column that only marks the split
    "airfoil, slow to fast": ("airfoil", "velocity < 50", None),
    "airfoil, long to short": ("airfoil", "chord > 0.12", None),
    "abalone, young to adult": ("abalone", "sex == 'I'", "sex"),
    "abalone, adult to young": ("abalone", "sex != 'I'", "sex"),
    "wine, red to white": ("wine", "red == 1", "red"),
    "wine, white to red": ("wine", "red == 0", "red"),
    "California, south to north": ("California", "latitude < 36", None),
    "California, north to south": ("California", "latitude >= 36", None),
}


class Shift(NamedTuple):
    """Positions in a real table. A fit's risk is its mean loss at `test`, weighted by `stakes`."""

    X: pd.DataFrame
    y: np.ndarray
    source: np.ndarray
    target: np.ndarray
    test: np.ndarray
    stakes: np.ndarray
    ratio: np.ndarray | None  # at the source rows, where it is known


@cache
def real_table(name):
    file, outcome, _ = TABLES[name]
    data = pd.read_csv(OUTSIDE_DATA / file).dropna().reset_index(drop=True)
    return data.drop(columns=outcome), data[outcome].to_numpy(float)


def chance_of_target(name, strength=1.5):
    ranks = real_table(name)[0][TABLES[name][2]].rank().to_numpy()
    return expit(strength * ndtri((ranks - 0.5) / len(ranks))).clip(0.05, 0.95)


def induced(name, seed, strength=1.5):
    """The rows are split at random into two pools.

    The source keeps a row of the first with chance 1 - s and the target a row of the second with
    chance s, where s is the logistic function of `strength` times the normal score of one column,
    held to [0.05, 0.95]. So the true ratio is proportional to s / (1 - s).
    """
    (X, y), rng = real_table(name), generator(name, seed)
    chance = chance_of_target(name, strength)
    first, second = np.array_split(rng.permutation(len(X))[: 2 * MOST_ROWS], 2)
    source = first[rng.random(len(first)) > chance[first]]
    target = second[rng.random(len(second)) < chance[second]]
    return Shift(X, y, source, target, second, chance[second], (chance / (1 - chance))[source])


def natural(case, seed):
    """A random 70% of each side of a split that the table itself offers."""
    name, rule, marker = NATURAL[case]
    (X, y), rng = real_table(name), generator(case, seed)
    sides = np.flatnonzero(X.eval(rule)), np.flatnonzero(~X.eval(rule))
    source, target = (rng.permutation(s)[: min(int(0.7 * len(s)), MOST_ROWS)] for s in sides)
    X = X.drop(columns=[marker] if marker else [])
    return Shift(X, y, source, target, sides[1], np.ones(len(sides[1])), None)
