"""Why the default standard error is not the one in the matching paper.

The paper's variance counts each unit's noise at its matching weight, 1 + K/M. But the bias
correction moves weight too, most of all onto the few units that resemble the other arm, and a
fitted model's residuals understate the noise at just those units. Both effects fade as the sample
grows. The default allows for them; `variance="influence"` is the paper's formula.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import norm

import nnmatch

QUICK = bool(os.environ.get("NNMATCH_QUICK"))  # a smaller simulation, for the tests
EFFECT, COVARIATES = 1.0, [f"x{j}" for j in range(8)]
VARIANCES = {"The paper's": "influence", "Default": "auto"}
rng = np.random.default_rng(0)


# Eight covariates and 600 units: matches are not close, so the correction has real work to do.
# The quadratic outcome model is correct, so any shortfall is the standard error's alone.
def one_study(n=600):
    x = rng.normal(size=(n, 8))
    treated = rng.random(n) < 1 / (1 + np.exp(-0.5 * x[:, :4].sum(axis=1)))
    y = EFFECT * treated + x.sum(axis=1) + x[:, 0] * x[:, 1] + rng.normal(size=n)
    data = pd.DataFrame(x, columns=COVARIATES).assign(treated=treated, y=y)
    as_in_the_paper = {"metric": "standardized", "check_overlap": False}
    design = nnmatch.match(data, treatment="treated", covariates=COVARIATES, **as_in_the_paper)
    row = {}
    for name, variance in VARIANCES.items():
        fit = design.estimate_effect("y", outcome_model="quadratic", variance=variance)
        row[name] = fit.std_error
    return row | {"error": fit.estimate - EFFECT}  # the estimate is the same under both


studies = pd.DataFrame([one_study() for _ in range(30 if QUICK else 1000)])
spread = studies["error"].std()
print(f"Over {len(studies):,} studies the estimate's standard deviation is {spread:.3f}.")


def coverage(name, level):
    return (studies["error"].abs() <= norm.ppf(0.5 + level / 2) * studies[name]).mean()


# A good standard error is centred on that spread, and its intervals cover as often as they claim.
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
levels = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
for name, marker, colour, hatch in zip(
    VARIANCES, "so", ("#D55E00", "#0072B2"), ("///", None), strict=True
):
    print(
        f"{name}: mean standard error {studies[name].mean():.3f}; "
        f"the 95% interval covers {coverage(name, 0.95):.1%}."
    )
    left.hist(
        studies[name], 30, histtype="stepfilled", color=colour, alpha=0.6, hatch=hatch, label=name
    )
    covered = [100 * coverage(name, level) for level in levels]
    right.plot(100 * levels, covered, marker + "-", color=colour, label=name)

left.axvline(spread, color="black", linestyle="--", label="True spread")
left.set(xlabel="Standard error", ylabel="Studies")
right.plot([50, 100], [50, 100], "k--", label="As claimed")
right.set(xlabel="The interval's level (%)", ylabel="Studies covered (%)")
left.legend(frameon=False)
right.legend(frameon=False)
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/why_the_interval_covers.png")
