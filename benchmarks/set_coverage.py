"""Coverage of the 95% interval after matching in sets, for the population that each design names.

python -m benchmarks.set_coverage [RUNS] [ROWS]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import nnmatch

X = ["x1", "x2", "x3", "x4"]
DESIGNS = {
    "greedy, caliper 0.2": {"replace": False, "caliper": 0.2},
    "greedy 1:2, Mahalanobis": {"replace": False, "n_matches": 2, "metric": "pooled-mahalanobis"},
    "optimal": {"method": "optimal"},
    "optimal, Mahalanobis": {"method": "optimal", "metric": "pooled-mahalanobis"},
    "full": {"method": "full"},
    "full, ATT": {"method": "full", "estimand": "ATT"},
    "subclass": {"method": "subclass"},
    "coarsened, 4 bins": {"method": "coarsened", "bins": 4},
}
MODELS = ("auto", "linear", None)


def simulate(n, seed):
    """About a quarter are treated. The outcome is curved, and the effect differs among units."""
    rng = np.random.default_rng(seed)
    x1, x2, x3 = rng.normal(size=(3, n))
    x4 = rng.integers(2, size=n)
    d = rng.random(n) < expit(-1.4 + 0.5 * x1 - 0.4 * x2 + 0.4 * x4)
    effect = 1 + 0.5 * x1 + 0.5 * x3
    y = x1 + 0.5 * x2 + 0.3 * x3**2 + 0.5 * x4 + d * effect + rng.normal(size=n)
    return pd.DataFrame({"x1": x1, "x2": x2, "x3": x3, "x4": x4, "d": d, "y": y, "effect": effect})


def cell(fits, truth):
    """Coverage, then the mean standard error over the estimates' standard deviation."""
    estimate, error, low, high = np.transpose(fits)
    covered = np.mean((low <= truth) & (truth <= high))
    return f"{covered:.1%} ({error.mean() / estimate.std():.2f})"


def main(runs=1000, n=1000):
    warnings.simplefilter("ignore", nnmatch.NnmatchWarning)
    print("| Design | " + " | ".join(map(str, MODELS)) + " |\n|---|" + "--:|" * len(MODELS))
    for name, options in DESIGNS.items():
        fits, effects = {model: [] for model in MODELS}, []
        for seed in range(runs):
            data = simulate(n, seed)
            design = nnmatch.match(
                data, treatment="d", covariates=X, check_overlap=False, n_jobs=1, **options
            )
            named = design.kept & (data["d"] | (design.estimand == "ATE"))
            effects.append(data["effect"][named].mean())
            for model in MODELS:
                fit = design.estimate_effect("y", outcome_model=model)
                fits[model].append([fit.estimate, fit.std_error, *fit.conf_int()])
        # The population is that of the units who find a match, over repeated samples.
        cells = [cell(fits[model], np.mean(effects)) for model in MODELS]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
