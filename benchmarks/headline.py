"""The single timings that the README and the manual quote."""

import sys
import tempfile
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import expit

import nnmatch
from benchmarks import peers
from benchmarks.timing import measure, python, seconds

NHEFS = "sex,race,age,education,smokeintensity,smokeyrs,exercise,active,wt71"


def study(n, d):
    rng = np.random.default_rng(n)
    x = pd.DataFrame(rng.normal(size=(n, d))).add_prefix("x")
    treated = rng.random(n) < expit(0.5 * x.x0 - 0.4 * x.x1)
    data = x.assign(
        d=treated.astype(int), y=x.x0 + np.sin(x.x1) + x.x2 * x.x3 + treated + rng.normal(size=n)
    )
    roles = {"treatment": "d", "covariates": list(x), "estimand": "ATE"}
    effect = partial(nnmatch.estimate_effect, data, outcome="y", **roles)
    return SimpleNamespace(data=data, numbers=x, roles=roles, exact=None, effect=effect)


def show(label, ours, peer=None):
    print(
        f"{label}: {ours:.3f} s"
        + ("" if peer is None else f"; peer {peer:.2f} s, {peer / ours:.1f} times"),
        flush=True,
    )


def start_up():
    show("import nnmatch", seconds(python("-c", "import nnmatch")))
    show("nnmatch --help", seconds(python("-m", "nnmatch", "--help")))
    roles = [
        "--outcome",
        "wt82_71",
        "--treatment",
        "qsmk",
        "--covariates",
        NHEFS,
        "--categorical",
        "education,exercise,active",
        "--missing-outcome",
        "drop",
    ]
    command = ["-m", "nnmatch", "effect", "data/nhefs.csv", *roles]
    with tempfile.TemporaryDirectory() as cache:
        reporting = python(*command, "--report", f"{cache}/report.html", NUMBA_CACHE_DIR=cache)
        show("nnmatch effect on NHEFS with a report, compiling", seconds(reporting, 1))
        show("nnmatch effect on NHEFS with a report, cached", seconds(reporting))
        show("nnmatch effect on NHEFS, cached", seconds(python(*command, NUMBA_CACHE_DIR=cache)))


def effects():
    small = study(2000, 10)
    show(
        "default, 2,000 x 10, beside DoubleML's forests",
        seconds(small.effect, 5),
        seconds(peers.doubleml_forest(small)),
    )
    cps = nnmatch.datasets.load_lalonde("cps")
    roles = {
        "outcome": "re78",
        "treatment": "treat",
        "covariates": cps.columns.drop(["treat", "re78"]),
    }
    show(
        "default, NSW + CPS",
        seconds(partial(nnmatch.estimate_effect, cps, **roles, estimand="ATT")),
    )
    medium = study(20_000, 5)
    as_in_r = partial(
        medium.effect,
        n_matches=16,
        metric="mahalanobis",
        outcome_model="matched-linear",
        variance="abadie-imbens",
    )
    show(
        "as in R, 20,000 x 5, M = 16, beside statspai",
        seconds(as_in_r, 9),
        seconds(peers.statspai_matching(n_matches=16)(medium), 1),
    )


def million():
    large = study(1_000_000, 10)
    time, megabytes = measure(large.effect)
    show(f"default, 1,000,000 x 10 (peak {megabytes:,.0f} MB)", time)
    for scheme in ("ipw", "overlap", "entropy", "cbps"):
        design = partial(
            nnmatch.weight, large.data, treatment="d", covariates=list(large.numbers), scheme=scheme
        )
        ours = seconds(lambda design=design: design().estimate_effect("y", outcome_model=None))
        show(
            f"{scheme} without an outcome model, 1,000,000 x 10",
            ours,
            seconds(peers.statsmodels_ipw(large), 1) if scheme == "ipw" else None,
        )
    show("balance, 1,000,000 x 10", seconds(design().balance))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (start_up, effects, million):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
