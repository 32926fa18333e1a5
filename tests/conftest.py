"""A small study that most tests share."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import nnmatch

X = ["x1", "x2", "x3"]
ROLES = {"treatment": "d", "covariates": X, "check_overlap": False}

os.environ["MPLBACKEND"] = "agg"


def simulate(n=240, seed=0):
    """Confounded by `X`, with unequal effects; `y_gaps` is `y`, missing at random."""
    rng = np.random.default_rng(seed)
    x1, x2, x3 = rng.normal(size=n), rng.uniform(-2, 2, n), rng.integers(5, size=n)
    d = (rng.random(n) < expit(0.6 * x1 - 0.3 * x2 - 0.2)).astype(int)
    y = 10 + x1 + 0.5 * x2**2 + 0.3 * x3 + d * (1 + x1) + rng.normal(size=n)
    columns = {"x1": x1, "x2": x2, "x3": x3, "d": d, "y": y}
    return pd.DataFrame(columns).assign(
        y_gaps=np.where(rng.random(n) < expit(1.3 + 0.6 * x1), y, np.nan),
        event=(rng.random(n) < expit(0.5 * x1 + 0.6 * d - 0.5)).astype(int),
        region=rng.choice(["north", "south", "west"], n),
        school=rng.integers(40, size=n),
        survey=rng.uniform(0.5, 3, n),
    )


@pytest.fixture
def data():
    return simulate()


def effect(data, **options):
    """A quick matching estimate, with every choice explicit."""
    chosen = {"outcome": "y", "n_matches": 2, "metric": "standardized", "outcome_model": "linear"}
    return nnmatch.estimate_effect(data, **ROLES | chosen | options)


def match(data, **options):
    return nnmatch.match(data, **ROLES | {"n_matches": 2, "metric": "standardized"} | options)


def weight(data, scheme="ipw", **options):
    return nnmatch.weight(data, scheme=scheme, **ROLES | options)


def all_refusals():
    """Every refused combination, as its message words it."""
    from nnmatch.designs.options import DesignOptions
    from nnmatch.estimation.options import EffectOptions
    from nnmatch.inputs.study import Roles
    from nnmatch.refusals import refusals

    roles = Roles(treatment="d", covariates=X)
    return refusals(roles, DesignOptions(scheme="cbps"), EffectOptions(), 2)


def answer(fit):
    return fit.estimate, fit.std_error


def assert_same(first, second, rel=1e-9):
    assert answer(first) == pytest.approx(answer(second), rel=rel)
