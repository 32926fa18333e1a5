"""Bias-corrected matching has two chances to be right, and needs only one."""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import nnmatch

QUICK = bool(os.environ.get("NNMATCH_QUICK"))  # a smaller simulation, for the tests
EFFECT = 1.0
rng = np.random.default_rng(0)


# The square of `a` drives both the treatment and the outcome, which a straight line cannot see.
def draw(n):
    a, b = rng.uniform(-1, 1, (2, n))
    treated = rng.random(n) < 1 / (1 + np.exp(0.8 - 2 * a**2 - 0.5 * b))
    y = EFFECT * treated + 3 * a**2 + b + rng.normal(size=n)
    return pd.DataFrame({"a": a, "b": b, "treated": treated, "y": y})


# The matching is right when it uses both covariates: its weights then tend to the inverse
# propensities, whatever their form. The outcome model is right when it includes the squares.
analyses = {
    "Both right": (["a", "b"], "quadratic"),
    "Only the matching right": (["a", "b"], "linear"),
    "Only the outcome model right": (["b"], "quadratic"),
    "Both wrong": (["b"], "linear"),
}


def errors(data):
    return {
        name: nnmatch.estimate_effect(
            data,
            outcome="y",
            treatment="treated",
            covariates=matched_on,
            metric="standardized",  # the paper's distance and M
            adjust=["a", "b"],  # the outcome model's columns
            outcome_model=model,
            check_overlap=False,  # it holds by construction
        ).estimate
        - EFFECT
        for name, (matched_on, model) in analyses.items()
    }


sizes, runs = ([250, 4000], 5) if QUICK else ([250, 1000, 4000, 16_000], 60)
rmse = pd.DataFrame(
    {n: (pd.DataFrame([errors(draw(n)) for _ in range(runs)]) ** 2).mean() ** 0.5 for n in sizes}
)
print(f"Root mean squared error over {runs} studies, by number of units", rmse.round(3), sep="\n")

# With either part right the error keeps falling. With neither, more data do not help.
figure, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
styles = [("o-", "#0072B2"), ("s--", "#D55E00"), ("^:", "#009E73"), ("x-.", "black")]
for name, (style, colour) in zip(analyses, styles, strict=True):
    ax.loglog(sizes, rmse.loc[name], style, color=colour, label=name)
ax.set(xlabel="Units", ylabel="Root mean squared error")
ax.set_xticks(sizes, [f"{n:,}" for n in sizes])
ax.set_yticks([0.02, 0.05, 0.1, 0.2, 0.5], ["0.02", "0.05", "0.1", "0.2", "0.5"])
ax.minorticks_off()
ax.legend(frameon=False)
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/double_robustness.png")
