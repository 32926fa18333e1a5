"""Changes to the data that carry no information move no result."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nnmatch
from tests.conftest import simulate

NAMES = {"mixed": ["x1", "x2", "x3", "region", "event"], "discrete": ["x3", "region", "event"]}
CHANGES = {
    "rows": lambda t: t.sample(frac=1, random_state=1),
    "columns": lambda t: t[t.columns[::-1]],
    "units": lambda t: t.assign(x1=1e6 * t.x1, x2=32 - 1.8 * t.x2, x3=t.x3 / 10),
    "offset": lambda t: t.assign(x3=t.x3 + 10**9),
    "labels": lambda t: t.assign(
        region=t.region.map({"north": "z", "south": "a", "west": "m"}),
        event=t.event.map({0: "b", 1: "a"}),
    ),
    "threads": lambda t: t,
}
MATCHING = {"n_matches": 3, "outcome_model": "linear", "check_overlap": False}
CALLS = {
    "default": {},
    "default ATT": {"estimand": "ATT"},
    "standardized": MATCHING | {"metric": "standardized", "variance": "abadie-imbens"},
    "mahalanobis": MATCHING | {"metric": "mahalanobis", "outcome_model": "matched-linear"},
    "rank": MATCHING | {"metric": "rank", "outcome_model": None},
    "propensity": MATCHING | {"metric": "propensity", "caliper": 0.2},
    "cross-fitted": MATCHING | {"metric": "standardized", "cross_fit": 3},
    "survey": MATCHING | {"sample_weight": "survey", "cluster": "school", "trim": "crump"},
    "ipw": {"scheme": "ipw"},
    "entropy": {"scheme": "entropy"},
}


@cache
def results(call, kind, change=None):
    table = CHANGES[change](simulate(300)) if change else simulate(300)
    options = CALLS[call] | {
        "treatment": "d",
        "covariates": [name for name in table.columns if name in NAMES[kind]],
        "n_jobs": 3 if change == "threads" else 1,
    }
    if "scheme" in options:
        fit = nnmatch.weight(table, **options).estimate_effect("y")
    else:
        fit = nnmatch.estimate_effect(table, outcome="y", **options)
    facts = fit.to_dict()
    numbers = [facts[key] for key in ("estimate", "std_error", "max_smd", "extrapolated_share")]
    return numbers, fit.design.weights.sort_index()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize("call", CALLS)
def test_effects(call, kind, change):
    for changed, original in zip(results(call, kind, change), results(call, kind), strict=True):
        assert_allclose(changed, original, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize("metric", ["standardized", "mahalanobis", "rank"])
def test_density_ratios(data, metric, kind, change):
    def ratio(table, n_jobs):
        x = table[[name for name in table.columns if name in NAMES[kind]]]
        source, target = x[table.d == 0], x[table.d == 1]
        model = nnmatch.MatchingDensityRatio(metric=metric, n_jobs=n_jobs).fit(source, target)
        return model.weights_[np.argsort(source.index)]

    assert_allclose(ratio(CHANGES[change](data), 3), ratio(data, 1), atol=1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units(data, unit):
    changed, original = (
        nnmatch.match(table, treatment="d", covariates=["x1", "x2"]).balance().to_frame()
        for table in (data.assign(x1=unit * data.x1), data)
    )
    unitless = original.filter(regex="^(smd|variance|ecdf)").columns
    assert_allclose(changed[unitless], original[unitless], rtol=1e-8)


def test_the_default_follows_the_outcomes_units(data):
    changed, original = (
        nnmatch.estimate_effect(table, outcome="y", treatment="d", covariates=NAMES["mixed"])
        for table in (data.assign(y=1e3 * data.y + 1e6), data)
    )
    assert changed.estimate == pytest.approx(1e3 * original.estimate)
    assert changed.std_error == pytest.approx(1e3 * original.std_error)


def test_rounding_in_the_mahalanobis_matrix_breaks_no_tie():
    # Every control is exactly as far from the one treated unit as from the other.
    rows = ["1100011", "1110001", "1111000", "1000110", "0100010", "0111010", "0100010", "0011010"]
    table = pd.DataFrame([list(map(int, row)) for row in rows], columns=list("uvwxyzd"))
    options = {"metric": "mahalanobis", "n_matches": 1, "check_overlap": False}
    for seed in range(30):
        shuffled = table.sample(frac=1, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=nnmatch.CovariateWarning):
            design = nnmatch.match(shuffled, treatment="d", covariates=list("uvwxyz"), **options)
        assert design.weights[[0, 1]].tolist() == [4, 4]
