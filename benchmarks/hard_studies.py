"""The default call on studies that each defeat a plain outcome model or a plain interval.

Also its error in randomised trials, beside Lin's regression on the same draws.
"""

import argparse
import zlib

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.external import default
from benchmarks.external_data import Instance


def _study(rng, x, logit, control, *, effect=1.0, truth=1.0, noise=1.0, estimand="ATE"):
    treated = rng.random(len(logit)) < expit(logit)
    y = control + treated * effect + noise * rng.normal(size=len(logit))
    return Instance(pd.DataFrame(x).add_prefix("x"), treated, y, estimand, truth)


def skewed_markers(rng, n=4000):
    """Many weak confounders that act on the log scale."""
    logs = rng.normal(size=(n, 24))
    burden = logs @ np.resize([1.0, -0.6, 0.8], 24) / 4
    return _study(rng, np.exp(logs * np.resize([0.8, 1.2], 24)), 0.8 * burden, burden)


def four_of_six(rng, n=15_000):
    """A diagnosis that needs four criteria."""
    x = rng.normal(size=(n, 9))
    met = (x[:, :3] > 0.2).sum(axis=1) + (x[:, 3:6] < -0.1).sum(axis=1) >= 4
    return _study(rng, x, 1.4 * met - 0.6, 1.5 * met + 0.3 * x[:, 0] - 0.2 * x[:, 6])


def many_bends(rng, n=4000):
    """Sixty readings that each do a little harm when far from normal."""
    x = rng.normal(size=(n, 60))
    strain = (np.abs(x) - 0.8).sum(axis=1) / 4.7
    return _study(rng, x, 0.7 * strain, strain)


def thin_tails(rng, n=2000):
    """The outcome grows fastest where there are hardly any controls."""
    x = rng.normal(size=(n, 6))
    risk = x[:, :3].sum(axis=1) / 3**0.5
    mean, truth = np.exp(0.75 * risk), 1 - 0.4 * np.exp(0.75**2 / 2)
    return _study(rng, x, 1.5 * risk, mean, effect=1 - 0.4 * mean, truth=truth)


def small_clinics(rng, n=900):
    """Six patients a clinic, and clinics differ in both practice and results."""
    quality, clinic = rng.normal(size=n // 6), rng.integers(n // 6, size=n)
    x = rng.normal(size=(n, 2))
    study = _study(rng, x, 0.5 * x[:, 0] + quality[clinic], x @ [1, 0.4] + quality[clinic])
    return study._replace(x=study.x.assign(clinic=pd.Categorical(clinic)))


def sparse_codes(rng, n=3000):
    """Rare diagnoses, which the frail have more of."""
    rates = np.geomspace(0.004, 0.1, 150)
    harms = np.random.default_rng(0).exponential(0.25, 150)
    codes = rng.random((n, 150)) < rates * rng.gamma(3, 1 / 3, (n, 1))
    age, burden = rng.normal(size=n), (codes - rates) @ harms
    logit = 0.7 * burden + 0.3 * age - 0.6
    return _study(rng, np.column_stack([codes, age]), logit, burden + 0.5 * age, noise=2.0)


def rare_spending(rng, n=5000):
    """Few are treated, and 97% spend nothing."""
    x = rng.normal(size=(n, 3))
    spent = (rng.random(n) < expit(0.5 * x[:, 0] - 3.6)) * rng.lognormal(3, 1, n)
    options = {"effect": 0.0, "truth": 0.0, "noise": 0.0, "estimand": "ATT"}
    return _study(rng, x, 0.5 * x[:, 0] - 4.1, spent, **options)


def huge_customers(rng, n=20_000):
    """Earlier spending has a very long tail, and mostly returns."""
    interest = rng.normal(size=n)
    earlier = (rng.random(n) < expit(interest - 1)) * rng.lognormal(2 + 0.5 * interest, 1.6)
    returns = rng.random(n) < np.where(earlier > 0, 0.65, 0.05)
    revenue = returns * (4 + earlier) ** 0.9 * rng.lognormal(0, 0.8, n)
    x = np.column_stack([rng.poisson(np.exp(1 + 0.6 * interest)), earlier, rng.normal(size=n)])
    logit = 0.5 * np.log1p(x[:, 0]) + 0.3 * np.log1p(earlier) - 4.8
    return _study(rng, x, logit, revenue, effect=0.0, truth=0.0, noise=0.0, estimand="ATT")


def trial(rng, n):
    x, treated = rng.normal(size=(n, 5)), rng.permutation(n) < n // 2
    y = x @ [1, 0.5, 0.5, 0.3, 0] + treated * (1 + 0.3 * x[:, 0]) + rng.normal(size=n)
    return Instance(pd.DataFrame(x).add_prefix("x"), treated, y, "ATE", 1.0)


# Each with its share of the runs.
STUDIES = {
    "skewed markers": (skewed_markers, 1),
    "four of six": (four_of_six, 1),
    "many bends": (many_bends, 1),
    "thin tails": (thin_tails, 4),
    "small clinics": (small_clinics, 1),
    "sparse codes": (sparse_codes, 1),
    "rare spending": (rare_spending, 4),
    "huge customers": (huge_customers, 2),
    "trial of 60": (lambda rng: trial(rng, 60), 10),
    "trial of 200": (lambda rng: trial(rng, 200), 10),
}


def least_squares(study, with_slopes_by_arm):
    """With each arm's own slopes on centred covariates, this is Lin's regression."""
    x = pd.get_dummies(study.x).to_numpy(float)
    x -= x.mean(axis=0)
    basis = np.column_stack([study.treated, np.ones(len(x)), x])
    if with_slopes_by_arm:
        basis = np.hstack([basis, x * study.treated[:, None]])
    return np.linalg.lstsq(basis, study.y)[0][0]


def measure(name, runs):
    errors, covers, plain = [], [], []
    for run in range(runs):
        study = STUDIES[name][0](np.random.default_rng([zlib.crc32(name.encode()), run]))
        estimate, low, high, _ = default(study)
        errors.append(estimate - study.truth)
        covers.append(low <= study.truth <= high)
        plain.append(least_squares(study, name.startswith("trial")) - study.truth)
    return {
        "study": name,
        "runs": runs,
        "bias": f"{np.mean(errors):.3f}",
        "RMSE": f"{np.linalg.norm(errors) / runs**0.5:.3f}",
        "coverage": f"{100 * np.mean(covers):.1f}",
        "RMSE over least squares'": f"{np.linalg.norm(errors) / np.linalg.norm(plain):.2f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="the quick studies get more")
    parser.add_argument("--studies", nargs="*", default=list(STUDIES))
    arguments = parser.parse_args()
    rows = [measure(name, arguments.runs * STUDIES[name][1]) for name in arguments.studies]
    print(pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    main()
