"""The default call on ACIC 2016, 2017 and 2019 and on RealCause, beside BART and grf.

The peers need R with dbarts and grf. Finished runs are kept in results/external.csv, so the
command can be stopped and resumed. Delete that file to start again.
"""

import argparse
import os
import subprocess
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import nnmatch
from benchmarks import external_data

RESULTS = Path(__file__).parent / "results" / "external.csv"
COLUMNS = ["benchmark", "run", "method", "error", "covers", "length", "seconds"]
# How to draw a run, the number of runs, and how many of the first ones the defaults were tuned on.
BENCHMARKS = {
    "acic2016": (external_data.acic2016, 385, 154),
    "acic2017-weak": (partial(external_data.acic2017, 0), 80, 32),
    "acic2017-strong": (partial(external_data.acic2017, 1), 80, 32),
    "acic2019-binary": (partial(external_data.acic2019, "bin"), 200, 80),
    "acic2019-continuous": (partial(external_data.acic2019, "cont"), 200, 80),
    "realcause-psid": (partial(external_data.realcause, "psid"), 50, 20),
    "realcause-cps": (partial(external_data.realcause, "cps"), 20, 0),
}


def default(instance, check_overlap=True):
    """The estimate, its limits, and CPU seconds. A refused instance is scored all the same."""
    table, start = instance.x.assign(d=instance.treated, y=instance.y), time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            fit = nnmatch.estimate_effect(
                table, outcome="y", treatment="d", covariates=list(instance.x), n_jobs=1,
                estimand=instance.estimand, sample_effect=instance.in_sample,
                check_overlap=check_overlap,
            )  # fmt: skip
    except nnmatch.OverlapError:
        return default(instance, check_overlap=False)
    return fit.estimate, *fit.conf_int(), time.process_time() - start


@cache
def _r_session(rscript):
    command = [rscript, Path(__file__).with_name("external_peers.R")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def peer(instance, method, rscript):
    session = _r_session(rscript)
    first = pd.DataFrame({"d": instance.treated, "y": instance.y})
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        first.join(pd.get_dummies(instance.x)).astype(float).to_csv(file.name, index=False)
        print(method, instance.estimand, file.name, sep="\t", file=session.stdin, flush=True)
        return [float(number) for number in session.stdout.readline().split()]


def summary(rows):
    ours = rows[rows.method == "default"].set_index("run")
    line = {
        "runs": len(ours),
        "RMSE": f"{np.sqrt(np.mean(ours.error**2)):.3g}",
        "coverage": f"{100 * ours.covers.mean():.1f}",
        "length": f"{ours.length.mean():.3g}",
    }
    for method in ("bart", "grf"):
        theirs = rows[(rows.method == method) & rows.run.isin(ours.index)]
        if len(theirs):
            paired = ours.loc[theirs.run]
            ratio = np.sqrt(np.mean(paired.error**2) / np.mean(theirs.error**2))
            line[f"RMSE over {method}'s (runs)"] = f"{ratio:.2f} ({len(theirs)})"
            line[f"{method}'s coverage"] = f"{100 * theirs.covers.mean():.0f}"
            line[f"times as fast as {method}"] = round(theirs.seconds.sum() / paired.seconds.sum())
    return pd.Series(line, dtype=object)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=os.environ.get("NNMATCH_DATA"))
    parser.add_argument("--benchmarks", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--methods", nargs="*", default=["default", "bart", "grf"])
    parser.add_argument("--first", type=int, default=0, help="the first run")
    parser.add_argument("--runs", type=int, default=385, help="at most, per benchmark")
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    if arguments.folder is None:
        parser.error("give the data's folder, or set NNMATCH_DATA")
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.touch()
    done = set(pd.read_csv(RESULTS, names=COLUMNS)[COLUMNS[:3]].itertuples(index=False, name=None))
    for run in range(arguments.first, arguments.first + arguments.runs):
        for name in arguments.benchmarks:
            draw, n_runs, _ = BENCHMARKS[name]
            for method in arguments.methods:
                if run >= n_runs or (name, run, method) in done:
                    continue
                instance = draw(arguments.folder, run)
                estimate, low, high, seconds = (
                    default(instance)
                    if method == "default"
                    else peer(instance, method, arguments.rscript)
                )
                error, length = np.array([estimate - instance.truth, high - low]) / instance.unit
                row = [name, run, method, error, low <= instance.truth <= high, length, seconds]
                pd.DataFrame([row]).to_csv(RESULTS, mode="a", header=False, index=False)
    results = pd.read_csv(RESULTS, names=COLUMNS)
    tuned_on = results.run < results.benchmark.map(lambda name: BENCHMARKS[name][2])
    groups = results.groupby(["benchmark", tuned_on.map({True: "tuning", False: "held apart"})])
    lines = {key: summary(rows) for key, rows in groups if (rows.method == "default").any()}
    table = pd.DataFrame(lines).T.astype("string").fillna("")
    print(table.rename_axis(["benchmark", "part"]).reset_index().to_markdown(index=False))


if __name__ == "__main__":
    main()
