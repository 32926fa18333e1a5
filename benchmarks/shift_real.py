"""What weighting gains on real data with an induced shift, and what it costs without one.

    python -m benchmarks.shift_real

The shift is `induced` in shift_cases.py. The learner is linear, in all columns or in the shifted
one alone. Other packages' risks are kept in benchmarks/results/.
"""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from benchmarks.shift_cases import TABLES, induced
from benchmarks.shift_ratio import DRAWS, PEERS, cached, peer
from nnmatch import CovariateShiftRegressor

LEARNERS = ("all columns", "one column")


def risks(name, seed, strength):
    table, y, source, target, test, stakes, ratio = induced(name, seed, strength)
    X = pd.get_dummies(table, dtype=float).to_numpy()
    views = X, table[[TABLES[name][2]]].to_numpy(float)

    def error(predictions):
        return float(np.average((predictions - y[test]) ** 2, weights=stakes))

    def risk(weights):
        fits = (LinearRegression().fit(view[source], y[source], weights) for view in views)
        return [error(fit.predict(view[test])) for fit, view in zip(fits, views, strict=True)]

    def ours(learner, **options):
        model = CovariateShiftRegressor(learner, n_jobs=1, **options)
        return model.fit(X[source], y[source], X_target=X[target])

    position = pd.get_dummies(table).columns.get_loc(TABLES[name][2])
    one_column = make_column_transformer(("passthrough", [position]))
    defaults = ours(LinearRegression()), ours(make_pipeline(one_column, LinearRegression()))
    found = {
        "unweighted": risk(None),
        "true": risk(ratio),
        "default": [error(model.predict(X[test])) for model in defaults],
        "untempered": risk(defaults[0].density_ratio_.weights_),
        "matching": risk(ours(LinearRegression(), density_ratio="matching").weights_),
    }
    for method in PEERS:
        key = f"{name}/{strength}/{method}/{seed}"
        found[method] = cached(key, lambda m=method: risk(peer(m, X[source], X[target])))
    return pd.DataFrame(found, [f"{name}, {learner}" for learner in LEARNERS])


def changes(strength):
    """Percent change of the mean risk from the unweighted fit's."""
    runs = pd.concat(risks(name, seed, strength) for name in TABLES for seed in range(DRAWS))
    table = runs.groupby(level=0, sort=False).mean()
    return 100 * (table.div(table.pop("unweighted"), axis=0) - 1)


if __name__ == "__main__":
    shifted = changes(1.5)
    gain = shifted["true"].where(shifted["true"] < 0)
    shifted["default recovers"] = 100 * shifted["default"] / gain
    print("Percent change in risk under the shift\n" + shifted.to_markdown(floatfmt=".1f"))
    print("\nWith no shift\n" + changes(0.0).drop(columns="true").to_markdown(floatfmt=".1f"))
