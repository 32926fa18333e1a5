"""Coverage and error of `target_mean` and `target_score`, beside plain importance weighting.

    python -m benchmarks.shift_coverage [RUNS [WORD]]

The simulated studies are in shift_studies.py; WORD keeps those with it in their name. On the real
tables, rows are drawn with replacement under the induced shift of shift_cases.py, so the true mean
is known. Importance weighting is normalised, and has the true ratio.
"""

import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import nnmatch
from benchmarks import shift_studies as studies
from benchmarks.shift_cases import TABLES, chance_of_target, generator, real_table

OPTIONS = {"n_jobs": 1, "check_overlap": False}


def simulated(name, seed):
    study, (x, y, target) = studies.STUDIES[name], studies.draw(name, seed)
    if study.loss:
        fit = nnmatch.target_score(studies.model(name), x, y, target, loss=study.loss, **OPTIONS)
    else:
        roles = {"outcome": "y", "covariates": studies.COLUMNS}
        fit = nnmatch.target_mean(x.assign(y=y), target, **roles, **OPTIONS)
    weighted = np.average(studies.values(name, x, y), weights=studies.ratio(study, x))
    return fit, weighted, studies.truth(name)


@cache
def population(table):
    """The rows that a linear model was not fitted on."""
    X, y = real_table(table)
    X, chance = pd.get_dummies(X, dtype=float), chance_of_target(table)
    training = generator(table, 0).random(len(y)) < (1 - chance) / 3
    model = LinearRegression().fit(X[training], y[training])
    return X[~training], y[~training], chance[~training], model


def real(name, seed):
    kind, table = name.split(", ")
    (X, y, chance, model), rng = population(table), generator(name, seed)
    size = min(len(y) // 3, 2000)
    source, target = (rng.choice(len(y), size, p=p / p.sum()) for p in (1 - chance, chance))
    if kind == "mean":
        values, roles = y, {"outcome": "y", "covariates": list(X)}
        fit = nnmatch.target_mean(X.assign(y=y).iloc[source], X.iloc[target], **roles, **OPTIONS)
    else:
        values = (y - model.predict(X)) ** 2
        fit = nnmatch.target_score(model, X.iloc[source], y[source], X.iloc[target], **OPTIONS)
    weighted = np.average(values[source], weights=(chance / (1 - chance))[source])
    return fit, weighted, np.average(values, weights=chance)


def summary(name, seeds):
    run = simulated if name in studies.STUDIES else real
    fits, weighted, truth = zip(*(run(name, seed) for seed in seeds), strict=True)
    errors = np.array([fit.estimate for fit in fits]) - truth
    low, high = np.array([fit.conf_int() for fit in fits]).T
    error = np.sqrt(np.mean(errors**2))
    return {
        "coverage": 100 * np.mean((low <= truth) & (truth <= high)),
        "truth above": 100 * np.mean(truth > high),
        "bias / error": errors.mean() / error,
        "median standard error / error": np.median([fit.std_error for fit in fits]) / error,
        "error / weighting's": error / np.sqrt(np.mean(np.subtract(weighted, truth) ** 2)),
    }


NAMES = [*studies.STUDIES, *(f"{kind}, {t}" for kind in ("mean", "squared error") for t in TABLES)]

if __name__ == "__main__":
    warnings.simplefilter("ignore", nnmatch.NnmatchWarning)
    runs, word = int(sys.argv[1]) if sys.argv[1:] else 100, "".join(sys.argv[2:])
    table = pd.DataFrame({name: summary(name, range(runs)) for name in NAMES if word in name}).T
    print(table.to_markdown(floatfmt=["", ".1f", ".1f", ".2f", ".2f", ".2f"]))
