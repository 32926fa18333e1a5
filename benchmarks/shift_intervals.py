"""Coverage of 90% prediction intervals under the airfoil shift of Tibshirani et al. (2019).

    python -m benchmarks.shift_intervals [DRAWS]

Frequency and thickness are logged. Half of the rows are the source. The target is a quarter of the
rows, drawn from the other half with replacement and in proportion to thickness over frequency.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression

from benchmarks.shift_cases import generator, real_table
from nnmatch import CovariateShiftRegressor

LEARNERS = {
    "linear": LinearRegression(),
    "LightGBM": LGBMRegressor(n_estimators=50, verbose=-1, n_jobs=1),
}


def tilt(rows):
    return np.exp(rows["thickness"] - rows["frequency"]).to_numpy()


def intervals(seed):
    (X, y), rng = real_table("airfoil"), generator("intervals", seed)
    X = X.assign(frequency=np.log(X["frequency"]), thickness=np.log(X["thickness"]))
    source, pool = np.array_split(rng.permutation(len(X)), 2)
    chance = tilt(X.iloc[pool])
    target = rng.choice(pool, len(X) // 4, p=chance / chance.sum())
    for learner, estimator in LEARNERS.items():
        for weights, ratio in {"none": None, "true": tilt, "default": "auto"}.items():
            model = CovariateShiftRegressor(estimator, ratio, check_overlap=False, n_jobs=1)
            model.fit(X.iloc[source], y[source], X_target=X.iloc[target])
            low, high = model.predict_interval(X.iloc[target]).T
            covered = np.mean((low <= y[target]) & (y[target] <= high))
            yield learner, weights, 100 * covered, np.median(high - low), 100 * np.isinf(low).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    draws = int(sys.argv[1]) if sys.argv[1:] else 100
    columns = ["learner", "weights", "coverage", "median width", "percent infinite"]
    runs = pd.DataFrame([run for seed in range(draws) for run in intervals(seed)], columns=columns)
    groups = runs.groupby(columns[:2], sort=False)
    table = groups.mean().assign(**{"median width": groups["median width"].median()})
    table.insert(1, "standard error", groups["coverage"].sem())
    print(table.reset_index().to_markdown(floatfmt=".1f", index=False))
