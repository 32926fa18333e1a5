"""Seconds to rake a sample to five margins, beside the `balance` package.

    python -m benchmarks.shift_calibration [PYTHON]

`balance` may need older libraries than ours. PYTHON is an interpreter that has it; by default this
one. It stops at its default tolerance, and its time is that of its `rake` function alone.
"""

import json
import subprocess
import sys
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd

SIZES = (1000, 10_000, 100_000, 1_000_000)
LEVELS = {"sex": 2, "age": 7, "education": 5, "region": 9, "income": 6}
MARGINS = {name: {f"{name} {k}": 1 / n for k in range(n)} for name, n in LEVELS.items()}


def ours(sample):
    import nnmatch

    return nnmatch.calibrate(sample, MARGINS).weights


def theirs(sample):
    from balance.weighting_methods.rake import rake

    start = pd.Series(1.0, sample.index)
    totals = {name: {k: len(sample) * v for k, v in m.items()} for name, m in MARGINS.items()}
    return rake(sample, start, None, None, transformations=None, target_margins=totals)["weight"]


def measure(rake, n):
    """The least of three times, and the largest miss of a margin."""
    rng, columns = np.random.default_rng(0), {}
    for name, margin in MARGINS.items():
        lean = np.linspace(1, 2, len(margin))
        columns[name] = rng.choice(list(margin), n, p=lean / lean.sum())
    sample, times = pd.DataFrame(columns), []
    for _ in range(3):
        started = perf_counter()
        weights = rake(sample)
        times.append(perf_counter() - started)
    shares = weights / weights.sum()
    misses = (shares.groupby(sample[name]).sum() - 1 / k for name, k in LEVELS.items())
    return min(times), max(miss.abs().max() for miss in misses)


if __name__ == "__main__":
    if sys.argv[1:] == ["--peer"]:
        print(json.dumps(list(map(partial(measure, theirs), SIZES))))
        sys.exit()
    # -P, or the balance.py beside this file would hide the package.
    command = [*(sys.argv[1:] or [sys.executable]), "-P", __file__, "--peer"]
    peer = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    table = pd.DataFrame(
        np.hstack([list(map(partial(measure, ours), SIZES)), json.loads(peer.splitlines()[-1])]),
        pd.Index(SIZES, name="rows"),
        ["nnmatch", "its miss", "balance", "its miss "],
    )
    table["times as fast"] = table["balance"] / table["nnmatch"]
    print(table.to_markdown(floatfmt=[".0f", *[".2g"] * 5]))
