"""Rows that repeat a unit must not pass for new units in any fold or standard error."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import nnmatch
from nnmatch.cli import main

X = ["a", "b", "c"]


def visits(seed, n_people, n_visits, shift=0.0):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(rng.normal(size=(n_people, 3)) + np.array([shift, 0, 0]), columns=X)
    people["d"] = rng.random(n_people) < expit(people.a)
    people["y"] = people.a + rng.normal(size=n_people)
    table = people.loc[people.index.repeat(n_visits)].rename_axis("person").reset_index()
    return table.assign(y=table.y + rng.normal(0, 0.5, len(table)))


@pytest.fixture(scope="module")
def source():
    return visits(0, 400, 8)


@pytest.fixture(scope="module")
def target():
    return visits(1, 1500, 1, shift=0.4)


def test_a_propensity_classifier_cannot_learn_people_by_heart(source):
    model = LGBMClassifier(verbose=-1, n_jobs=1)
    design = nnmatch.weight(source, treatment="d", covariates=X, propensity_model=model)
    assert roc_auc_score(source.d, design.propensity) < roc_auc_score(source.d, source.a) + 0.02


@pytest.mark.parametrize("is_named", [False, True])
def test_prediction_intervals_hold_for_new_people(source, target, is_named):
    unseen = {"check_overlap": False, "exponent": 1} if is_named else {}  # so none are looked for
    model = nnmatch.CovariateShiftRegressor(LGBMRegressor(verbose=-1, n_jobs=1), **unseen)
    model.fit(source[X], source.y, X_target=target[X], cluster=source.person if is_named else None)
    low, high = model.predict_interval(target[X], alpha=0.1).T
    assert target.y.between(low, high).mean() == pytest.approx(0.9, abs=0.05)


def test_a_target_mean_finds_the_clusters(source, target):
    found = nnmatch.target_mean(source, target, outcome="y", covariates=X)
    named = nnmatch.target_mean(source, target, outcome="y", covariates=X, cluster="person")
    assert found.std_error == pytest.approx(named.std_error, rel=0.05)
    assert "repeat a unit" in found.summary()


@pytest.mark.parametrize(
    "command", ["calibrate s.csv --margins m.json", "reweight s.csv t.csv --covariates a,b,c"]
)
def test_an_id_that_repeats_is_the_cluster(source, target, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).normal(0, 0.1, (len(source), 3))
    source.assign(**(source[X] + noise)).to_csv("s.csv", index=False)
    target[X].to_csv("t.csv", index=False)
    (tmp_path / "m.json").write_text('{"a": 0.2}')

    def std_error(flags):
        result = CliRunner().invoke(main, shlex.split(f"{command} --outcome y --json {flags}"))
        return json.loads(result.stdout)["std_error"]

    assert std_error("--id person") == pytest.approx(std_error("--cluster person"), rel=0.01)
    assert std_error("--id person") > 1.3 * std_error("")


@pytest.mark.parametrize("n_visits", [1, 8])
def test_an_overconfident_classifier_is_recalibrated(n_visits):
    table, model = visits(2, 4000 // n_visits, n_visits), LGBMClassifier(verbose=-1, n_jobs=1)
    roles = {"outcome": "y", "treatment": "d", "covariates": X, "scheme": "ipw"}
    fit = nnmatch.estimate_effect(table, **roles, propensity_model=model)
    assert "recalibrated" in fit.summary()
    assert fit.std_error < 1.25 * nnmatch.estimate_effect(table, **roles).std_error
    assert fit.conf_int()[0] < 0 < fit.conf_int()[1]
