"""The default design: its balance, its error on sparse codes and large categories, and its time.

python -m benchmarks.balance balance
python -m benchmarks.balance codes --runs 200
python -m benchmarks.balance categories --runs 200
python -m benchmarks.balance timing --other ../nnmatch-0.2.0
"""

import argparse
import os
import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import nnmatch
from benchmarks.designs import OUTSIDE_DATA

ROOT = Path(__file__).resolve().parents[1]
# Rows, numeric columns, the levels of each category, and whether to time the other version too.
TIMED = [
    (1_000_000, 10, (), True),
    (100_000, 100, (), True),
    (1_000_000, 100, (), False),
    (1_000_000, 10, (150, 400), False),
    (1_000_000, 10, (50_000,), False),
]


def studies(folder):
    nhefs = nnmatch.datasets.load_nhefs().dropna(subset="wt82_71")
    names = "sex race age education smokeintensity smokeyrs exercise active wt71"
    yield "NHEFS", nhefs, "qsmk", names.split()
    if folder.exists():
        rhc = pd.read_csv(folder / "rhc.csv.gz")
        yield "RHC", rhc, "RHC", list(rhc.columns.drop(["RHC", "survival", "death30"]))
        names = "age inc fsize educ marr twoearn db pira hown"
        yield "401(k)", pd.read_csv(folder / "sipp1991_401k.csv"), "e401", names.split()


def balance(arguments):
    """Effective sizes are over IPW's. Together they are 1 / (1 / treated + 1 / control)."""
    for name, data, treatment, covariates in studies(arguments.data):
        for estimand in ("ATE", "ATT"):
            roles = {"treatment": treatment, "covariates": covariates, "estimand": estimand}
            plain = nnmatch.match(data, metric="standardized", **roles).to_dict()
            auto, ipw = (call(data, **roles).to_dict() for call in (nnmatch.match, nnmatch.weight))
            own, other = (np.array([f["ess_treated"], f["ess_control"]]) for f in (auto, ipw))
            yield {
                "Study": name,
                "Estimand": estimand,
                "Before": auto["max_smd_before"],
                "Standardized": plain["max_smd"],
                "Default": auto["max_smd"],
                "IPW": ipw["max_smd"],
                "Size, treated": own[0] / other[0],
                "Size, control": own[1] / other[1],
                "Size, together": (1 / other).sum() / (1 / own).sum(),
            }


def confounded(rng, n, width, levels):
    """The effect is 1. Each category moves both the treatment and the outcome."""
    x = rng.normal(size=(width, n))
    data, shift = pd.DataFrame(x.T).add_prefix("x"), np.zeros(n)
    for count in levels:
        codes = rng.integers(count, size=n)
        data[f"c{count}"] = pd.Categorical(codes)
        shift += 0.7 * rng.normal(size=count)[codes]
    d = rng.random(n) < expit(0.5 * x[0] - 0.4 * x[1] + 0.3 * (x[2] ** 2 - 1).clip(max=3) + shift)
    return data.assign(d=d, y=d + x[0] + x[1] + 0.5 * x[2] ** 2 + shift + rng.normal(size=n))


def effect(data, **options):
    covariates = list(data.columns.drop(["d", "y"]))
    return nnmatch.estimate_effect(
        data, outcome="y", treatment="d", covariates=covariates, **options
    )


def codes(arguments):
    """3,000 patients with 200 rare diagnoses, which the sicker have more of."""
    errors = []
    for run in range(arguments.runs):
        rng = np.random.default_rng(run)
        rate, harm = (
            np.exp(rng.uniform(np.log(0.003), np.log(0.1), 200)),
            rng.exponential(0.25, 200),
        )
        has, age = (
            rng.random((3000, 200)) < rate * rng.gamma(3, 1 / 3, (3000, 1)),
            rng.normal(size=3000),
        )
        pull = 0.5 * harm + rng.exponential(0.08, 200)
        d = rng.random(3000) < expit((has - rate) @ pull - 0.7 + 0.3 * age)
        y = d + has @ harm + 0.5 * age + 2 * rng.normal(size=3000)
        data = pd.DataFrame(np.c_[has, age]).add_prefix("x").assign(d=d, y=y)
        fit = effect(data, check_overlap=False)
        line = np.linalg.lstsq(np.c_[d, has, age, np.ones(3000)], y)[0][0]
        errors.append([fit.estimate - 1, line - 1, abs(fit.estimate - 1) < 1.96 * fit.std_error])
    own, line = np.sqrt(np.mean(np.square(errors), axis=0))[:2]
    covers = np.mean(errors, axis=0)[2]
    yield {"RMSE": own, "Least squares": line, "Ratio": own / line, "Coverage": covers}


def categories(arguments):
    for n, count in [(1000, 200), (5000, 150), (5000, 900), (100_000, 20_000)]:
        runs = arguments.runs if n < 10_000 else arguments.runs // 2
        draws = (confounded(np.random.default_rng(run), n, 3, [count]) for run in range(runs))
        fits = (effect(data, check_overlap=False) for data in draws)
        error, std_error = np.array([(fit.estimate - 1, fit.std_error) for fit in fits]).T
        yield {
            "Rows": n,
            "Levels": count,
            "Runs": runs,
            "Bias": error.mean(),
            "Spread": error.std(),
            "Standard error": std_error.mean(),
            "Coverage": np.mean(abs(error) < 1.96 * std_error),
        }


def timing(arguments):
    """Each case has a process of its own, whose peak memory includes the table."""

    def timed(folder, case):
        command = [sys.executable, "-P", __file__, "one", "--case", str(case)]
        environment = os.environ | {"PYTHONPATH": str(folder)}
        return list(map(float, subprocess.check_output(command, env=environment).split()))

    for case, (n, width, levels, is_compared) in enumerate(TIMED):
        row = {"Rows": n, "Columns": width, "Levels": ", ".join(map(str, levels))}
        row |= zip(["Seconds", "CPU seconds", "GB"], timed(ROOT, case), strict=True)
        if is_compared and arguments.other:
            row |= zip(["Other", "Other, CPU"], timed(arguments.other, case), strict=False)
        yield row


def one(arguments):
    rng, (n, width, levels, _) = np.random.default_rng(0), TIMED[arguments.case]
    effect(confounded(rng, 5000, width, ()))  # which loads the compiled kernels
    data = confounded(rng, n, width, levels)
    start = np.array([time.perf_counter(), time.process_time()])
    str(effect(data))
    seconds = np.array([time.perf_counter(), time.process_time()]) - start
    print(*seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def main():
    parts = {part.__name__: part for part in (balance, codes, categories, timing, one)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--data", type=Path, default=OUTSIDE_DATA)
    parser.add_argument("--other", type=Path, help="a checkout of another version to time")
    parser.add_argument("--case", type=int, help="for `one`, which `timing` calls")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if rows := parts[arguments.part](arguments):
        print(pd.DataFrame(rows).round(4).to_markdown(index=False))


if __name__ == "__main__":
    main()
