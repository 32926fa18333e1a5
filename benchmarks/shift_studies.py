"""Simulated sources and targets, for the mean of an outcome and for the loss of a fitted model.

The source's five columns are standard normal. A study says how far the first few move in the
target, and draws an outcome given the columns. No setting was chosen on the "untuned" studies.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from benchmarks.shift_cases import generator

COLUMNS = list("abcde")


class Study(NamedTuple):
    move: tuple[float, ...]
    outcome: Callable
    loss: str | None = None  # of a linear or logistic model; None for the outcome's own mean


def noise(x, rng):
    return rng.normal(size=len(x))


def curved(x, rng):
    return x.a**2 + x.a * x.b + np.sin(x.c) + noise(x, rng)


def event(x, rng):
    return (rng.random(len(x)) < expit(x.a**2 + x.b - 1)).astype(int)


STUDIES = {
    "mean, linear": Study((0.7, 0.5), lambda x, r: x.a + x.b + noise(x, r)),
    "mean, unrelated and skewed": Study((0.7, 0.5), lambda x, r: r.exponential(size=len(x))),
    "mean, curved": Study((0.5, 0), curved),
    "mean, exp(a) + exp(b)": Study((1, 1), lambda x, r: np.exp(x.a) + np.exp(x.b) + noise(x, r)),
    "mean, exp((a + b) / 2)": Study((1, 1), lambda x, r: np.exp((x.a + x.b) / 2) + noise(x, r)),
    "mean, exp(a + b)": Study((1, 1), lambda x, r: np.exp(x.a + x.b) + noise(x, r)),
    "mean, lognormal": Study((1, 1), lambda x, r: np.exp((x.a + x.b + noise(x, r)) / 2)),
    "mean, counts": Study((1, 1), lambda x, r: r.poisson(np.exp((x.a + x.b) / 2))),
    "squared error, curved": Study((0.7, 0.5), curved, "squared_error"),
    "squared error, growing noise": Study(
        (0.7, 0.5), lambda x, r: x.a + x.b + np.exp(x.a / 2) * noise(x, r), "squared_error"
    ),
    "squared error, skewed noise": Study(
        (0.7, 0.5), lambda x, r: x.a**2 + r.exponential(size=len(x)), "squared_error"
    ),
    "squared error, noise alone": Study(
        (0.7, 0), lambda x, r: np.exp(x.a / 2) * noise(x, r), "squared_error"
    ),
    "squared error, mild noise alone": Study(
        (0.7, 0), lambda x, r: np.exp(x.a / 4) * noise(x, r), "squared_error"
    ),
    "squared error, cubic": Study(
        (0.8, 0), lambda x, r: x.a**3 / 3 + x.b + noise(x, r), "squared_error"
    ),
    "absolute error": Study((0.7, 0.5), curved, "absolute_error"),
    "log loss": Study((0.7, 0.5), event, "log_loss"),
    "error rate": Study((0.7, 0.5), event, "zero_one"),
    "mean, gamma costs": Study(
        (0.6, 0.6, -0.6), lambda x, r: r.gamma(2, np.logaddexp(0, x.a + x.b - x.c) ** 2 / 2 + 0.2)
    ),
    "untuned squared error, threshold": Study(
        (0.6, 0.6), lambda x, r: x.a * np.maximum(x.b, 0) + x.c + noise(x, r), "squared_error"
    ),
    "untuned absolute error, skewed noise": Study(
        (0.8, -0.4), lambda x, r: (1 + x.a**2) * r.gamma(2, size=len(x)) - x.b, "absolute_error"
    ),
    "untuned mean, largest of three": Study(
        (0.7, 0.7, 0.7), lambda x, r: np.exp(0.8 * x[["a", "b", "c"]].max(axis=1)) + noise(x, r)
    ),
    "squared error, exponential": Study(
        (0.6, -0.5), lambda x, r: np.exp(0.6 * x.a) + np.abs(x.b) + noise(x, r) / 2, "squared_error"
    ),
    "squared error, products": Study(
        (0.5, 0.5, 0.5),
        lambda x, r: x.a * x.b + x.b * x.c + r.laplace(size=len(x)),
        "squared_error",
    ),
}


def rows(rng, n, move=(0, 0)):
    return pd.DataFrame(rng.normal(np.pad(move, (0, 5 - len(move))), size=(n, 5)), columns=COLUMNS)


def ratio(study, x):
    move = np.array(study.move)
    return np.exp(x[COLUMNS[: len(move)]].to_numpy() @ move - move @ move / 2)


@cache
def model(name):
    """Fitted once, on source rows of its own."""
    study, rng = STUDIES[name], generator(f"{name}, model", 0)
    x = rows(rng, 1000)
    learner = LogisticRegression() if study.outcome is event else LinearRegression()
    return learner.fit(x, study.outcome(x, rng))


def values(name, x, y):
    """What is to be averaged over the target."""
    loss, y = STUDIES[name].loss, np.asarray(y)
    if loss is None:
        return y
    if loss == "log_loss":
        return -np.log(model(name).predict_proba(x)[np.arange(len(y)), y])
    return np.abs(y - model(name).predict(x)) ** (2 if loss == "squared_error" else 1)


@cache
def truth(name):
    study, rng = STUDIES[name], generator(f"{name}, truth", 0)
    x = rows(rng, 2_000_000, study.move)
    return values(name, x, study.outcome(x, rng)).mean()


def draw(name, seed, n=2000):
    study, rng = STUDIES[name], generator(name, seed)
    source = rows(rng, n)
    return source, np.asarray(study.outcome(source, rng)), rows(rng, n, study.move)
