"""Percent change in target error from no weights, over induced and natural shifts of real tables.

    python -m benchmarks.shift_tempering [DRAWS]

"Full" is the clipped ratio without tempering (exponent=1). Most natural shifts leave much of the
target uncovered, which the default refuses, so the check is off here.
"""

import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression

from benchmarks.shift_cases import NATURAL, TABLES, induced, natural
from nnmatch import CovariateShiftRegressor

LEARNERS = {"linear": LinearRegression(), "LightGBM": LGBMRegressor(verbose=-1, n_jobs=1)}
FITS = {"none": {"density_ratio": None}, "full": {"exponent": 1}, "default": {}}


def risks(case, seed):
    X, y, source, target, test, stakes, _ = (induced if case in TABLES else natural)(case, seed)
    for learner, estimator in LEARNERS.items():
        for fit, options in FITS.items():
            model = CovariateShiftRegressor(estimator, check_overlap=False, n_jobs=1, **options)
            model.fit(X.iloc[source], y[source], X_target=X.iloc[target])
            errors = model.predict(X.iloc[test]) - y[test]
            name = f"{case}, induced" if case in TABLES else case
            yield name, learner, fit, np.average(errors**2, weights=stakes)


if __name__ == "__main__":
    draws = int(sys.argv[1]) if sys.argv[1:] else 10
    runs = [run for case in [*TABLES, *NATURAL] for s in range(draws) for run in risks(case, s)]
    runs = pd.DataFrame(runs, columns=["shift", "learner", "fit", "risk"])
    table = runs.pivot_table("risk", ["shift", "learner"], "fit", sort=False)
    changes = 100 * (table.div(table.pop("none"), axis=0) - 1)
    wide = changes.unstack(sort=False).swaplevel(axis=1)[list(LEARNERS)]
    print(wide.set_axis(wide.columns.map(", ".join), axis=1).to_markdown(floatfmt=".1f"))
