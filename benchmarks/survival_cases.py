"""Simulated studies of a time to an event, and of quantiles, whose truth is known."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

COVARIATES = ["x0", "x1", "x2", "x3", "x4"]
CASES = (
    "Cox is right",
    "non-linear",
    "censoring",
    "crossing",
    "competing",
    "late entry",
    "all at once",
)
END = 8.0  # of the study


def potential(case, n, rng, width=5):
    """Covariates, the chance of treatment, both arms' times and causes, and censoring's rate."""
    x = rng.normal(size=(n, width))
    x0, x1, x2, x3 = x.T[:4]
    risk, lean = 0.6 * x0 + 0.4 * x1 - 0.3 * x2, 0.6 * x0 + 0.4 * x1
    if case in ("non-linear", "all at once"):
        risk = 0.4 * x0 + 0.9 * np.abs(x1) + 0.5 * x0 * x2 + 0.4 * np.sin(2 * x3) - 0.7
        lean = 0.4 * x0 + 1.0 * np.abs(x1) + 0.5 * np.tanh(x0 * x2) - 0.8
    dropping = np.full((2, n), 0.08)
    if case == "Cox is right":
        dropping = dropping * np.exp(0.3 * x0)
    if case in ("censoring", "competing", "all at once"):
        lost = 0.7 * np.tanh(risk) + 0.3 * np.tanh(x3)
        dropping = 0.12 * np.exp([-0.5 * lost, 1.3 * lost + 0.2])
    shapes = (0.8, 1.8) if case in ("crossing", "all at once") else (1.2, 1.2)
    times = np.array(
        [
            5 * (rng.exponential(size=n) * np.exp(0.35 * arm - risk)) ** (1 / shape)
            for arm, shape in enumerate(shapes)
        ]
    )
    others = np.full((2, n), np.inf)
    if case in ("competing", "all at once"):
        others = rng.exponential(size=(2, n)) / (0.07 * np.exp(0.4 * x1 + 0.3 * x3 + [[0], [0.3]]))
    return x, expit(lean), np.minimum(times, others), np.where(times < others, 1, 2), dropping


def study(case, n, seed, width=5):
    rng = np.random.default_rng(seed)
    x, chance, times, causes, dropping = potential(case, n, rng, width)
    own = (rng.random(n) < chance).astype(int), np.arange(n)
    censored = np.minimum(rng.exponential(size=n) / dropping[own], END)
    if case == "late entry":  # x4 is the date of entry, so half cannot be followed to time 5
        censored = np.minimum(censored, 2 + 6 * ndtr(x[:, 4]))
    table = pd.DataFrame(x).add_prefix("x")
    return table.assign(
        treated=own[0],
        time=np.minimum(times[own], censored),
        status=np.where(times[own] <= censored, causes[own], 0),
    )


class Truth:
    """From two million units who are seen under both treatments."""

    def __init__(self, case):
        _, _, times, causes, _ = potential(case, 2_000_000, np.random.default_rng(2**31))
        self.times = np.sort(np.where(causes == 1, times, np.inf))

    def risks(self, at):
        """By arm, control first."""
        return np.array([arm.searchsorted(at) / len(arm) for arm in self.times])

    def restricted_means(self, at):
        return np.minimum(self.times, at).mean(axis=1)


def costs(case, n, seed):
    """A table with a `cost`, and both potential costs."""
    rng = np.random.default_rng(seed)
    x, chance, *_ = potential("Cox is right" if case == "linear" else "non-linear", n, rng)
    x0, x1, x2 = x.T[:3]
    level = x0 + 0.5 * x1 if case == "linear" else 0.5 * x0 + np.abs(x1) + 0.5 * x0 * x2
    both = level + [[0], [0.5]] + np.array([[1], [1.4]]) * rng.normal(size=n)
    if case == "skewed":
        both = np.exp(both / 1.5)
    treated = (rng.random(n) < chance).astype(int)
    table = pd.DataFrame(x).add_prefix("x")
    return table.assign(treated=treated, cost=both[treated, np.arange(n)]), both
