"""Coverage of the 95% interval with gaps in the confounders, and the time that imputing takes."""

import argparse
import time
import warnings
from importlib import import_module

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit

import nnmatch

COVARIATES = ["a", "b", "c", "k"]
CASES = {
    "matching": {},
    "matching, ATT": {"estimand": "ATT"},
    "ipw": {"scheme": "ipw", "outcome_model": "linear"},
    "ipw, a ratio of risks": {"scheme": "ipw", "outcome_model": "linear", "scale": "ratio"},
    "ipw, clusters": {"scheme": "ipw", "outcome_model": "linear", "cluster": "cluster"},
    "ipw, survey weights": {"scheme": "ipw", "outcome_model": "linear", "sample_weight": "w"},
}


def population(rng, n, options):
    """Two numbers, a 0/1 column and a category confound, and the effect differs with three."""
    cluster = np.arange(n) // (10 if "cluster" in options else 1)
    shared = rng.normal(size=(3, n))[:, cluster]
    b = rng.normal(size=n)
    a = 0.4 * b + 0.6 * shared[0] + 0.7 * rng.normal(size=n)
    c = 1.0 * (rng.random(n) < expit(0.5 * b))
    k = rng.integers(3, size=n)
    chance = expit(0.7 * a - 0.3 * b + 0.5 * c + 0.4 * (k == 1) - 0.7)
    y0 = a + 0.5 * b + c + (k == 1) + 0.6 * shared[1] + 0.8 * rng.normal(size=n)
    y1 = y0 + 1 + 0.7 * a + 0.5 * c - 0.5 * (k == 2) + 0.3 * shared[2]
    if "scale" in options:
        y0, y1 = 1.0 * (y0 > 1.5), 1.0 * (y1 > 1.5)
    d = rng.random(n) < chance
    columns = {"a": a, "b": b, "c": c, "k": np.array(list("xyz"))[k], "cluster": cluster}
    return pd.DataFrame(columns | {"d": d, "y": np.where(d, y1, y0), "y0": y0, "y1": y1})


def truth(options):
    data = population(np.random.default_rng(0), 2_000_000, options)
    data = data[data.d] if options.get("estimand") == "ATT" else data
    return data.y1.mean() / data.y0.mean() if "scale" in options else (data.y1 - data.y0).mean()


def sample(rng, options, n=600):
    """About a quarter of `a` is missing, at random given the outcome, the arm and `b`."""
    data = population(rng, 2 * n if "sample_weight" in options else n, options)
    if "sample_weight" in options:
        chance = 0.15 + 0.7 * expit(data.a + 0.3 * data.b)
        data = data.assign(w=1 / chance)[rng.random(len(data)) < chance]
    y = (data.y - data.y.mean()) / data.y.std()
    logits = {"a": 0.6 * y + 0.5 * data.d - 1.4, "c": 0.5 * data.b - 2, "k": -0.4 * y - 2}
    gaps = {name: rng.random(len(data)) < expit(logit) for name, logit in logits.items()}
    return data.assign(**{name: data[name].mask(rows) for name, rows in gaps.items()})


def one_run(seed, options, true, count):
    warnings.simplefilter("ignore", nnmatch.NnmatchWarning)
    data, rows = sample(np.random.default_rng(seed), options), []
    for missing in ("impute", "drop", "indicator"):
        own = {"n_imputations": count} if missing == "impute" else {}
        fit = nnmatch.estimate_effect(
            data, outcome="y", treatment="d", covariates=COVARIATES, missing=missing, n_jobs=1,
            check_overlap=False, random_state=seed, **options, **own,
        )  # fmt: skip
        low, high = fit.conf_int()
        error = np.log(fit.estimate / true) if "scale" in options else fit.estimate - true
        rows.append([low <= true <= high, error, fit.std_error])
    return rows


def coverage(name, runs, count, jobs):
    options = CASES[name]
    true, seeds = truth(options), range(1, runs + 1)
    found = Parallel(jobs)(delayed(one_run)(seed, options, true, count) for seed in seeds)
    covers, errors, std_errors = np.array(found).T
    return {
        "case": name,
        "impute": f"{covers[0].mean():.1%}",
        "its bias / sd": f"{errors[0].mean() / errors[0].std():.2f}",
        "its se / sd": f"{std_errors[0].mean() / errors[0].std():.2f}",
        "drop": f"{covers[1].mean():.1%}",
        "indicator": f"{covers[2].mean():.1%}",
    }


def seconds_on_nhefs(n_incomplete):
    """With a fifth of the values removed from some of the nine covariates."""
    data, rng = nnmatch.datasets.load_nhefs(), np.random.default_rng(0)
    names = "wt71 education sex age smokeintensity exercise smokeyrs active race".split()  # noqa: SIM905
    for name in names[:n_incomplete]:
        data[name] = data[name].mask(rng.random(len(data)) < 0.2)
    roles = {"outcome": "wt82_71", "treatment": "qsmk", "covariates": names}
    roles |= {"categorical": ["education", "exercise", "active"], "missing_outcome": "drop"}
    nnmatch.estimate_effect(data, **roles, missing="impute", n_imputations=2)  # loads the code
    start = time.perf_counter()
    nnmatch.estimate_effect(data, **roles, missing="impute")
    return {"covariates with gaps": n_incomplete, "seconds": round(time.perf_counter() - start, 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=0, help="of each case; 0 gives the times")
    parser.add_argument("--imputations", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    given = parser.parse_args()
    if given.runs:
        table = [coverage(name, given.runs, given.imputations, given.jobs) for name in given.cases]
    else:
        table = [seconds_on_nhefs(count) for count in (1, 3, 9)]
    print(pd.DataFrame(table).to_markdown(index=False))


if __name__ == "__main__":
    # Workers can find the functions only under the module's own name.
    import_module("benchmarks.imputation").main()
