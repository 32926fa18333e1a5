"""Coverage of the effect curve's band and intervals, and the size of its test."""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit

import nnmatch

AT = np.linspace(-1.5, 1.5, 13)
SHAPES = {
    "flat": lambda a: 1 + 0 * a,
    "parabola": lambda a: 1 + 0.5 * a + 0.4 * a**2,
    "wave": lambda a: 1 + np.sin(1.5 * a),
    "kink": lambda a: np.maximum(a, 0),
}
LINEAR = {"scheme": "ipw", "outcome_model": "linear"}
CASES = {
    "matching, parabola": ("parabola", 1000, {}),
    "matching, wave": ("wave", 1000, {}),
    "matching, kink, ATT": ("kink", 1000, {"estimand": "ATT"}),
    "matching, flat, 300 rows": ("flat", 300, {}),
    "ipw with a wrong model, wave": ("wave", 1000, LINEAR),
    "ipw with a wrong model, wave, 10,000 rows": ("wave", 10_000, LINEAR),
    "entropy with no model, parabola": (
        "parabola",
        1000,
        {"scheme": "entropy", "outcome_model": None},
    ),
    "ipw, clusters": ("parabola", 1000, LINEAR | {"cluster": "cluster"}),
    "ipw, survey weights": ("parabola", 2000, LINEAR | {"sample_weight": "w"}),
    "ipw, a ratio of risks": ("flat", 2000, LINEAR | {"scale": "ratio"}),
}


def sample(rng, shape, n, options):
    """The effect is `shape` of `a`, plus a part that averages to 0 at each `a`."""
    cluster = np.arange(n) // (10 if "cluster" in options else 1)
    a, b, c, noise = rng.normal(size=(4, n))
    shared = rng.normal(size=(2, n))[:, cluster]
    d = rng.random(n) < expit(0.5 * a - 0.5 * b - 0.3)
    y = a + b + 0.6 * shared[0] + 0.8 * noise + d * (SHAPES[shape](a) + 0.5 * c + 0.3 * shared[1])
    if "scale" in options:
        y = rng.random(n) < (0.1 + 0.4 * expit(a + b)) * 1.5**d
    data = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "y": y, "cluster": cluster})
    if "sample_weight" in options:
        chance = 0.2 + 0.6 * expit(2 * c)
        data = data.assign(w=1 / chance)[rng.random(n) < chance]
    return data


def one_run(seed, shape, n, options):
    warnings.simplefilter("ignore", nnmatch.NnmatchWarning)
    data = sample(np.random.default_rng(seed), shape, n, options)
    reach = data.groupby("d").a.agg(["min", "max"])
    at = AT[(reach["min"].max() <= AT) & (reach["max"].min() >= AT)]  # nearly always all of them
    curve = nnmatch.estimate_effect(
        data, outcome="y", treatment="d", covariates=["a", "b", "c"], n_jobs=1,
        check_overlap=False, **options,
    ).curve("a", at=at)  # fmt: skip
    rows, true = curve.to_frame(), 1.5 if "scale" in options else SHAPES[shape](at)
    return (
        ((rows.band_low <= true) & (true <= rows.band_high)).all(),
        ((rows.conf_low <= true) & (true <= rows.conf_high)).mean(),
        curve.p_value < 0.05,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    given = parser.parse_args()
    print("| case | band | intervals | rejects a constant effect |\n|:--|--:|--:|--:|")
    for name in given.cases:
        case = CASES[name]
        runs = Parallel(given.jobs)(delayed(one_run)(seed, *case) for seed in range(given.runs))
        print(f"| {name} | {' | '.join(f'{s:.1%}' for s in np.mean(runs, axis=0))} |", flush=True)
