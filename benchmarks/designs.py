"""Simulated observational studies whose true effect is known."""

import os
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

_BESIDE_THE_CLONE = Path(__file__).resolve().parents[2] / "shared" / "data"
OUTSIDE_DATA = Path(os.environ.get("NNMATCH_DATA", _BESIDE_THE_CLONE))


@dataclass
class Study:
    """One draw: covariates, treatment, outcome, and the functions behind them."""

    x: pd.DataFrame
    treated: np.ndarray
    y: np.ndarray
    propensity: np.ndarray | None
    mu0: np.ndarray
    mu1: np.ndarray

    def frame(self):
        return self.x.assign(d=self.treated.astype(int), y=self.y)


# Each returns covariates, propensity, control mean, effect, and noise sd (None for a 0/1 outcome).
def linear(rng, n):
    x = rng.normal(size=(5, n))
    e = expit(0.5 * x[0] - 0.4 * x[1] + 0.3 * x[2] + 0.2 * x[4])
    return x, e, x[0] + x[1] - x[2] + 0.5 * x[3], 1 + 0.5 * x[0], 1


def wave(rng, n):
    a, b = x = rng.uniform(-1, 1, (2, n))
    e = expit(1.5 * np.sin(2 * a) + a * b + b**2 - 0.5)
    return x, e, 2 * np.sin(3 * a) + 2 * a * b + np.exp(b), 1 + b, 1


def friedman(rng, n):
    x = rng.uniform(size=(10, n))
    ridge = np.sin(np.pi * x[0] * x[1])
    mean = 10 * ridge + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return x, ridge.clip(0.1, 0.9), mean, x[0] + x[1], 1


def quadratic(rng, n):
    x = rng.normal(size=(6, n))
    e = expit(0.5 * x[0] + 0.4 * (x[1] ** 2 - 1) - 0.4 * x[2] * x[3]).clip(0.05, 0.95)
    return x, e, x[0] + x[1] ** 2 - x[2] * x[3] + x[4], 2 + x[0], np.exp(0.3 * x[0])


def steps(rng, n):
    x = np.vstack([rng.normal(size=(4, n)), rng.integers(2, size=(4, n))])
    g = (x[0] > 0.5) + (x[1] < 0) * x[4]
    return x, expit(1.2 * g - 1.2 + 0.3 * x[2]), 2 * g + abs(x[2]) + x[5], 1 + x[4], 1


def small(rng, n):
    x = np.vstack([rng.normal(size=(3, n)), rng.exponential(size=n), rng.random((4, n)) < 0.3])
    e = expit(0.5 * x[0] + 0.4 * x[3] - 0.7 * x[4] - 0.8)
    return x, e, x[0] + 0.5 * x[3] + x[4] + 0.3 * x[1] ** 2, np.ones(n), 1.5


def mixed(rng, n):
    x = np.vstack([rng.normal(size=n), rng.integers(2, size=(6, n))])
    g = x[1] * x[2] + x[3] * x[4] * x[5] - x[2] * x[6]
    return x, expit(0.5 * x[0] + g - 0.3), x[0] + 2 * g + x[0] * x[1], 1 + x[1] * x[3], 1


def kang_schafer(rng, n):
    z = rng.normal(size=(4, n))
    x = [
        np.exp(z[0] / 2),
        z[1] / (1 + np.exp(z[0])) + 10,
        (z[0] * z[2] / 25 + 0.6) ** 3,
        (z[1] + z[3] + 20) ** 2,
    ]
    e = expit(-z[0] + 0.5 * z[1] - 0.25 * z[2] - 0.1 * z[3])
    return np.array(x), e, 210 + 27.4 * z[0] + 13.7 * z[1:].sum(axis=0), np.full(n, 10.0), 1


def kinks(rng, n):
    x = rng.uniform(-1, 1, (7, n))
    g = np.maximum(x[0], x[1]) + 2 * x[2] * x[3] * x[4] - abs(x[0] - x[5])
    return x, expit(1.2 * g), 2 * g + x[6], 1 + (x[1] > 0), 1


# The defaults were not tuned on the designs below, which are reported apart.
def network(rng, n):
    x = rng.normal(size=(6, n))
    units = np.maximum(np.random.default_rng(7).normal(size=(5, 6)) @ x / 2 + 0.3, 0)
    mean = units[0] - 1.5 * units[1] + units[2] * units[3] + units[4]
    return x, expit(0.6 * (units[0] - units[1] + units[2]) - 0.6), mean, 1 + 0.5 * units[4], 1


def events(rng, n):
    x = np.vstack([rng.normal(size=(3, n)), rng.gamma(2, size=n), rng.random((3, n)) < 0.25])
    risk = -2 + 0.8 * x[0] + 0.5 * x[1] * x[4] + 0.7 * np.log(x[3]) + x[5]
    e = expit(-1 + 0.6 * x[0] + 0.3 * x[3] - 0.8 * x[5] + 0.3 * x[1] * x[4])
    return x, e, expit(risk), expit(risk + 0.6) - expit(risk), None


def peaks(rng, n):
    x = rng.normal(size=(5, n))
    near = np.exp(-((x[0] - 0.5) ** 2 + (x[1] + 0.5) ** 2 + x[2] ** 2) / 2)
    mean = 4 * near + x[3] / (1 + x[4] ** 2)
    return x, expit(2.5 * near + 0.3 * x[3] - 1), mean, 1 + near, 1


def costs(rng, n):
    x = np.vstack([rng.lognormal(0, 0.7, (2, n)), rng.poisson(2, (2, n)), rng.random((2, n)) < 0.1])
    mean = np.sqrt(x[0] * (1 + x[2])) * np.exp(0.8 * x[4]) + 0.3 * x[3]
    e = expit(-2.8 + 0.5 * np.log(x[0]) + 0.25 * x[2] + 0.7 * x[4])
    return x, e, mean, 0.3 * mean, 0.5 * mean


DESIGNS = {
    "linear": (linear, 1000),
    "wave": (wave, 2000),
    "friedman": (friedman, 2000),
    "quadratic": (quadratic, 1000),
    "steps": (steps, 3000),
    "small": (small, 300),
    "mixed": (mixed, 2000),
    "kang-schafer": (kang_schafer, 1000),
    "kinks": (kinks, 1500),
}
UNSEEN = {
    "network": (network, 2000),
    "events": (events, 3000),
    "peaks": (peaks, 1500),
    "costs": (costs, 3000),
}
DESIGNS |= UNSEEN
SEMI_SYNTHETIC = ("ihdp", "acic")


def draw(name, run, n=None):
    rng = np.random.default_rng([zlib.crc32(name.encode()), run])
    if name in SEMI_SYNTHETIC:
        x, treated, mu0, mu1 = _instance(name, run % 10 + 1)
        e, sd = None, 1
    else:
        design, size = DESIGNS[name]
        columns, e, mu0, effect, sd = design(rng, n or size)
        x = pd.DataFrame(columns.T).rename(columns=lambda j: f"x{j + 1}")
        treated, mu1 = rng.random(len(e)) < e, mu0 + effect
    mean = np.where(treated, mu1, mu0)
    y = rng.binomial(1, mean) if sd is None else mean + sd * rng.normal(size=len(x))
    return Study(x, treated, y, e, mu0, mu1)


def truth(name, study, estimand):
    """The population effect; for real covariates, the effect on the treated in the sample."""
    if name in SEMI_SYNTHETIC:
        return (study.mu1 - study.mu0)[study.treated].mean()
    return _population_effects(name)[estimand]


@cache
def _population_effects(name):
    _, e, _, effect, _ = DESIGNS[name][0](np.random.default_rng(0), 2_000_000)
    return {"ATE": effect.mean(), "ATT": np.average(effect, weights=e)}


@cache
def _instance(name, number):
    if name == "ihdp":
        x = pd.read_csv(OUTSIDE_DATA / "ihdp_covariates.csv").drop(columns="treatment")
        rows = pd.read_csv(OUTSIDE_DATA / "ihdp_outcomes.csv").query(f"rep == {number}")
        treated = rows["treatment"]
    else:
        x = pd.read_csv(OUTSIDE_DATA / "acic2016_covariates.csv")
        rows = pd.read_csv(OUTSIDE_DATA / "acic2016_outcomes.csv.gz").query(f"instance == {number}")
        treated = rows["z"]
    return x, treated.to_numpy(bool), rows["mu0"].to_numpy(), rows["mu1"].to_numpy()
