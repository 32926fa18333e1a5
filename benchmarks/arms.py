"""Several arms and outcomes: coverage under non-linear confounding, and the cost of ten outcomes.

python -m benchmarks.arms --runs 400
python -m benchmarks.arms --outcomes 1 10
"""

import argparse
import resource
import time
import warnings
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import softmax

import nnmatch

SCHEMES = ("matching", "ipw", "entropy")


def study(rng, n, n_arms):
    """Arm a's effect averages a. Squares, a product and a sine drive both arm and outcome."""
    x = rng.normal(size=(n, 5))
    bent = np.column_stack(
        [x[:, 0] + 0.5 * (x[:, 1] ** 2 - 1), x[:, 1] * x[:, 2], np.sin(2 * x[:, 3])]
    )
    logits = np.column_stack([np.zeros(n), bent * [0.5, 0.4, 0.6]])[:, :n_arms]
    arm = (rng.random(n)[:, None] > softmax(logits, axis=1).cumsum(axis=1)).sum(axis=1)
    y = bent.sum(axis=1) + 0.5 * x[:, 4] + arm * (1 + 0.3 * x[:, 0]) + rng.normal(size=n)
    return pd.DataFrame(x).add_prefix("x").assign(arm=arm, y=y)


def coverage(runs, n):
    print("| Arms | Scheme | Lowest coverage | Highest | Largest bias, in standard errors |")
    print("|--:|---|--:|--:|--:|")
    for n_arms in (3, 4):
        pairs = list(combinations(range(n_arms), 2))
        scores = {scheme: [] for scheme in SCHEMES}
        for run in range(runs):
            table = study(np.random.default_rng([n_arms, run]), n, n_arms)
            fits = nnmatch.compare(
                table, outcome="y", treatment="arm", covariates=list(table)[:5], reference=0,
                schemes=SCHEMES, check_overlap=False,
            )  # fmt: skip
            for scheme in fits:
                contrasts = [fits[scheme].contrast(b, a) for a, b in pairs]
                scores[scheme].append(
                    [
                        (c.estimate - (b - a)) / c.std_error
                        for c, (a, b) in zip(contrasts, pairs, strict=True)
                    ]
                )
        for scheme, z in scores.items():
            covered, bias = (np.abs(z) < 1.96).mean(axis=0), np.abs(np.mean(z, axis=0)).max()
            print(
                f"| {n_arms} | {scheme} | {covered.min():.1%} | {covered.max():.1%} | {bias:.2f} |",
                flush=True,
            )


def outcomes(counts, n):
    """Peak memory only rises within a process, so give the counts in rising order."""
    rng = np.random.default_rng(0)
    table = study(rng, n, 2).join(pd.DataFrame(rng.normal(size=(n, 5))).add_prefix("z"))
    covariates = [name for name in table if name not in ("arm", "y")]
    table = table.assign(**{f"y{k}": table.y + rng.normal(size=n) for k in range(max(counts))})
    print("| Outcomes | Seconds | Peak GB |\n|--:|--:|--:|")
    for count in counts:
        started = time.perf_counter()
        names = [f"y{k}" for k in range(count)]
        nnmatch.estimate_effect(table, outcome=names, treatment="arm", covariates=covariates)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"| {count} | {time.perf_counter() - started:.1f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--outcomes", type=int, nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nnmatch.NnmatchWarning)
    if arguments.outcomes:
        outcomes(arguments.outcomes, 1_000_000)
    else:
        coverage(arguments.runs, 2000)
