"""Matching without replacement, beside MatchIt and SciPy's dense solver.

python -m benchmarks.pairs [--cpu] [--ours]

`Rscript` (or the program in RSCRIPT) needs MatchIt and optmatch. --cpu reports CPU seconds, and
--ours leaves the peers out. Our times are of the whole call, once it is compiled.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import expit

import nnmatch

CPU = "--cpu" in sys.argv
POOLED = {"metric": "pooled-mahalanobis"}
OPTIMAL = {"method": "optimal", "metric": "euclidean", "check_overlap": False}
IN_R = """
suppressMessages({{library(MatchIt); library(optmatch)}}); setMaxProblemSize(Inf)
data <- as.data.frame(matrix(readBin("{path}", "double", {size}), {rows}))
cat(sum(system.time(matchit(V1 ~ ., data, {call}))[{clock}]))
"""


def confounded(n):
    """Ten normal covariates, and about 18% treated."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 10))
    return table(rng.random(n) < expit(0.25 * x.sum(axis=1) - 1.7), x)


def shifted(n_treated, n_control, width):
    rng = np.random.default_rng(0)
    treated = rng.permutation(n_treated + n_control) < n_treated
    x = rng.normal(size=(len(treated), width)) + 0.75 / np.sqrt(width) * treated[:, None]
    return table(treated, x)


def table(treated, x):
    return pd.DataFrame(np.column_stack([treated, x])).add_prefix("x").rename(columns={"x0": "d"})


def seconds(call):
    clock = time.process_time if CPU else time.perf_counter
    started = clock()
    call()
    return clock() - started


def matchit(call, data):
    with tempfile.TemporaryDirectory() as folder:
        path, clock = Path(folder, "data"), "1:2" if CPU else "3"
        data.to_numpy().T.tofile(path)
        code = IN_R.format(path=path, size=data.size, rows=len(data), call=call, clock=clock)
        command = [os.environ.get("RSCRIPT", "Rscript"), "-e", code]
        return float(subprocess.run(command, check=True, capture_output=True).stdout)


def dense(data):
    treated, controls = (data[data["d"] == arm].drop(columns="d") for arm in (1, 0))
    return seconds(lambda: linear_sum_assignment(cdist(treated, controls)))


def cases():
    yield (
        "greedy on the logit, 1,000,000 x 10", confounded(10**6),
        {"replace": False, "caliper": 0.2}, "MatchIt",
        partial(matchit, 'link = "linear.logit", caliper = 0.2'),
    )  # fmt: skip
    yield (
        "greedy, Mahalanobis, 50,000 x 10", confounded(50_000), {"replace": False} | POOLED,
        "MatchIt", partial(matchit, 'distance = "mahalanobis"'),
    )  # fmt: skip
    yield (
        "optimal, Mahalanobis, 5,000 x 10", confounded(5000), {"method": "optimal"} | POOLED,
        "MatchIt", partial(matchit, 'method = "optimal", distance = "mahalanobis"'),
    )  # fmt: skip
    yield (
        "full on the propensity, 5,000 x 10", confounded(5000),
        {"method": "full", "metric": "propensity"}, "MatchIt", partial(matchit, 'method = "full"'),
    )  # fmt: skip
    yield "optimal, 5,000 with 20,000, 4 columns", shifted(5000, 20_000, 4), OPTIMAL, "SciPy", dense
    yield "optimal, 3,000 with 3,000, 4 columns", shifted(3000, 3000, 4), OPTIMAL, "SciPy", dense
    large = shifted(100_000, 900_000, 5)
    yield "optimal, 100,000 with 900,000, 5 columns", large, OPTIMAL, None, None
    yield "the same, rounded to whole numbers", large.round(), OPTIMAL, None, None


def main():
    warnings.simplefilter("ignore", nnmatch.NnmatchWarning)
    print("| Design | nnmatch | Peak MB | Peer | Its time | Ratio |\n|---|--:|--:|---|--:|--:|")
    for name, data, options, peer, time_peer in cases():
        call = partial(nnmatch.match, treatment="d", covariates=list(data)[1:], **options)
        call(data.head(2000), check_overlap=False)
        tracemalloc.start()
        call(data)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        ours = min(seconds(partial(call, data)) for _ in range(2))
        cells = "| | |"
        if peer and "--ours" not in sys.argv:
            theirs = time_peer(data)
            cells = f"| {peer} | {theirs:.3g} s | {theirs / ours:.0f}"
        print(f"| {name} | {ours:.3g} s | {megabytes:.0f} {cells} |", flush=True)


if __name__ == "__main__":
    main()
