"""A cluster of worker processes must give the in-memory answers."""

import logging
import os
import pickle
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy.special import expit
from sklearn.linear_model import Ridge

import nnmatch
from tests.test_repeated_units import visits

ROLES = {"outcome": "y", "treatment": "t", "covariates": ["a", "b", "c"]}
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def study(n=1500, seed=0, step=None):
    """With `step`, the covariates lie on a grid, so that rows repeat and distances tie."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3))
    if step:
        x = np.round(x / step) * step
    frame = pd.DataFrame(x + np.array([0, 50, 0]), columns=["a", "b", "c"])
    frame["t"] = (rng.random(n) < expit(0.6 * x[:, 0] - 0.4)).astype(int)
    frame["region"] = rng.choice(["north", "south", "east"], n)
    frame["kind"] = pd.Categorical(rng.choice(["v", "u"], n), ["v", "u", "unused"])
    frame["y"] = x[:, 0] + x[:, 1] ** 2 + frame["t"] * (1 + x[:, 2]) + rng.normal(size=n)
    return frame.assign(e=x[:, 0] * x[:, 2])


def assert_close(facts, expected, name=None):
    if isinstance(expected, dict):
        for key in expected.keys() - {"extrapolated_share"}:
            assert_close(facts[key], expected[key], key)
    elif isinstance(expected, list):
        for ours, theirs in zip(facts, expected, strict=True):
            assert_close(ours, theirs, name)
    elif isinstance(expected, float):
        assert facts == pytest.approx(expected, rel=1e-9), name
    else:
        assert facts == expected, name


def agree(frame, partitions=3, cells=2, **options):
    """Estimate both ways, compare everything that both report, and return the cluster's result."""
    metric = {} if "scheme" in options else {"metric": "standardized"}
    options = ROLES | {"outcome_model": "linear"} | metric | options
    data = (
        dd.from_pandas(frame, partitions, sort=False) if isinstance(partitions, int) else partitions
    )
    with dask.config.set({"nnmatch.min-cells": cells}):
        fit = nnmatch.estimate_effect(data, **options)
    expected = nnmatch.estimate_effect(frame, **options)
    assert type(fit) is type(expected)
    assert_close(fit.to_dict(), expected.to_dict())
    if isinstance(options["outcome"], list):
        pd.testing.assert_frame_equal(fit.covariance, expected.covariance, rtol=1e-9)
        return fit
    balance = fit.balance().to_frame()
    pd.testing.assert_frame_equal(
        balance, expected.balance().to_frame()[balance.columns], rtol=1e-9, atol=1e-10
    )
    for ours, theirs in ((fit, expected), (fit.design, expected.design)):
        pd.testing.assert_series_equal(
            ours.weights.compute(), theirs.weights, rtol=1e-9, check_index_type=False
        )
    return fit


@pytest.mark.parametrize(
    ("step", "partitions", "cells", "options"),
    [
        (None, 1, 1, {"n_matches": 4}),
        (0.1, 3, 4, {"metric": "auto", "covariates": ["a", "b", "c", "region", "kind", "e"]}),
        (None, 5, 7, {"estimand": "ATT", "outcome_model": "quadratic", "metric": "mahalanobis"}),
        (0.1, 3, 12, {"estimand": "ATC", "variance": "influence", "metric": "euclidean"}),
        (0.7, 7, 5, {"n_matches": 3, "outcome_model": "quadratic"}),
        (0.01, 2, 3, {"covariates": ["b"], "outcome_model": None, "n_matches": 9}),
        (1, 4, 4, {"covariates": ["a", "c", "region", "kind"], "metric": "mahalanobis"}),
        (0.3, 3, 8, {"exact": ["region", "kind"], "n_matches": 2}),
    ],
)
def test_any_partitioning_gives_the_in_memory_answer(client, step, partitions, cells, options):
    facts = agree(study(step=step), partitions, cells, **options).to_dict()
    assert (facts["most_matches"] > facts["n_matches"]) == bool(step)
    assert (facts["traffic"]["share_sent_on"] > 0) == (cells > 1)


def test_cells_without_donors_and_lone_donors(client):
    frame = study().sort_values("a", ignore_index=True)
    frame.loc[frame["a"] > 0, "t"] = 1
    frame.loc[[0, 1000, 1400], ["region", "t"]] = [["west", 0], ["west", 1], ["west", 1]]
    agree(frame, cells=8, estimand="ATT", exact=["region"], n_matches=1, check_overlap=False)


def test_a_huge_duplicate_group_is_one_record(client):
    frame = study(30_000)
    frame.loc[2000:, ["a", "b", "c"]] = [0.1, 50, 0]
    traffic = agree(frame, cells=4, n_matches=5).to_dict()["traffic"]
    assert traffic["largest_cell"] < 700


def test_in_many_dimensions_the_queries_go_in_waves(client):
    rng = np.random.default_rng(1)
    frame = study(600).join(pd.DataFrame(rng.normal(size=(600, 9))).add_prefix("z"))
    with dask.config.set({"nnmatch.rows-per-cell": 80}):
        fit = agree(frame, cells=4, covariates=["a", *frame.filter(like="z")], n_matches=2)
    assert fit.to_dict()["traffic"]["waves"] > 1


def test_parquet_with_gaps_text_and_an_empty_partition(client, tmp_path):
    frame = study()
    frame["t"] = frame["t"].map({1: "drug", 0: "none"})
    frame["y"] = 1.0 * (frame["y"] > 1)
    frame.loc[:20, "a"] = frame.loc[10:40, "y"] = frame.loc[50:55, "t"] = np.nan
    for number, part in enumerate([frame[:700], frame[:0], frame[700:]]):
        part.to_parquet(tmp_path / f"{number}.parquet", index=True)
    options = {"missing": "drop", "missing_outcome": "drop", "scale": "ratio", "treated": "drug"}
    fit = agree(frame, dd.read_parquet(tmp_path), covariates=["a", "region"], **options)
    assert "Dropped 21 rows" in fit.summary()
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.to_frame().equals(fit.to_frame())
    assert "smd_corrected" not in repr(copy.design.balance())
    with pytest.raises(ValueError, match="not pickled"):
        _ = copy.weights


def test_the_default_model_is_fitted_on_a_sample(client, monkeypatch):
    monkeypatch.setattr("nnmatch.learners.flexible._FEWEST_TRAINING_ROWS", 500)
    monkeypatch.setattr("nnmatch.learners.flexible._TRAINING_ROWS", 500)
    frame = study(4000, step=0.25)
    fit = nnmatch.estimate_effect(dd.from_pandas(frame, 3), **ROLES)
    expected = nnmatch.estimate_effect(frame, **ROLES)
    assert abs(fit.estimate - expected.estimate) < expected.std_error / 2
    assert fit.std_error == pytest.approx(expected.std_error, rel=0.1)
    assert "curves in b" in fit.to_dict()["outcome_model"]
    assert "c * treatment" in fit.to_dict()["outcome_model"]
    assert "of 4,000 rows" in fit.to_dict()["notes"][0]
    assert np.allclose(fit.design.weights.compute(), expected.design.weights)


@pytest.mark.parametrize("step", [None, 0.3])
def test_density_ratio(client, step):
    source, target = (study(900, seed, step)[["a", "b", "region"]] for seed in (1, 2))
    target = target[target["a"] > -0.5][["region", "b", "a"]]
    expected = nnmatch.MatchingDensityRatio().fit(source, target)
    ratio = nnmatch.MatchingDensityRatio().fit(dd.from_pandas(source, 3), dd.from_pandas(target, 2))
    assert ratio.n_matches_ == expected.n_matches_
    assert np.allclose(ratio.weights_.compute(), expected.weights_, rtol=1e-12)
    new = pd.concat([source, target])
    assert np.allclose(ratio.predict(new), expected.predict(new), rtol=1e-12)


def test_density_ratio_refuses_bad_input(client):
    frame = study(50)[["a", "b"]]
    data, fit = dd.from_pandas(frame, 2), nnmatch.MatchingDensityRatio().fit
    with pytest.raises(ValueError, match="X_target must be a Dask DataFrame"):
        fit(data, frame)
    with pytest.raises(ValueError, match="X_target lacks 'b'"):
        fit(data, data[["a"]])
    with pytest.raises(ValueError, match="'a' of X_target has 50 missing"):
        fit(data, data.assign(a=np.nan))
    with pytest.raises(ValueError, match="metric='rank' is not available on a cluster"):
        nnmatch.MatchingDensityRatio(metric="rank").fit(data, data)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        ({"a": lambda f: f["a"].mask(f.index % 9 == 0)}, {}),
        ({"a": lambda f: f["a"].mask(f.index % 9 == 0, np.inf)}, {}),
        ({"y": lambda f: f["y"].mask(f.index % 9 == 0)}, {}),
        ({"t": lambda f: f["t"].mask(f.index % 9 == 0)}, {}),
        ({"t": 1}, {}),
        ({"t": lambda f: f["region"]}, {}),
        ({"c": lambda f: 3 * f["y"] + 1}, {}),
        ({"c": lambda f: -f["t"]}, {}),
        ({"c": lambda f: "id" + f.index.astype(str)}, {}),
        ({"t": lambda f: f["a"] > 0}, {}),
        ({}, {"n_matches": 250}),
        ({}, {"n_matches": 60, "exact": ["region"]}),
        ({}, {"covariates": ["a", "regoin"]}),
        ({}, {"outcome": "a"}),
        ({}, {"scale": "ratio"}),
    ],
)
def test_bad_data_gets_the_in_memory_error(client, change, options):
    frame, errors = study(300).assign(**change), []
    for data in (frame, dd.from_pandas(frame, 3)):
        with pytest.raises(ValueError) as raised:
            nnmatch.estimate_effect(data, **ROLES | {"outcome_model": "linear"} | options)
        errors.append(raised.value)
    assert type(errors[0]) is type(errors[1])
    assert str(errors[0]) == str(errors[1])


def test_redundant_covariates_warn(client):
    frame = study(400).assign(c=lambda f: f["a"] - f["b"], k=2.5)
    with pytest.warns(nnmatch.CovariateWarning):
        fit = agree(frame, covariates=["a", "b", "c", "k"], metric="mahalanobis")
    assert len(fit.to_dict()["warnings"]) == 2


@pytest.mark.parametrize(
    "option",
    [
        {"metric": "rank"},
        {"metric": "propensity"},
        {"caliper": 0.5},
        {"trim": "crump"},
        {"sample_weight": "b"},
        {"missing": "indicator"},
        {"outcome_model": "matched-linear"},
        {"outcome_model": Ridge()},
        {"adjust": ["a"]},
        {"variance": "abadie-imbens"},
        {"sample_effect": True},
        {"cross_fit": 2},
        {"scheme": "deep"},
        {"missing_outcome": "weight"},
    ],
)
def test_other_options_are_refused_by_name(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))}=.* not available on a cluster"):
        nnmatch.estimate_effect(
            dd.from_pandas(study(20), 2), **ROLES | {"metric": "euclidean"} | option
        )


def test_a_worker_killed_in_mid_run_changes_nothing(client):
    def is_searching(dask_scheduler):
        """Whether the cells have been filled and searched once, and matches are not yet settled."""
        return any(
            task.prefix.name == "bound" and task.who_has for task in dask_scheduler.tasks.values()
        )

    victim = next(iter(client.cluster.workers.values())).pid
    frame = study(20_000, step=0.05)
    while client.run_on_scheduler(is_searching):  # an earlier test's results, being released
        time.sleep(0.01)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(agree, frame, 6, 8, n_matches=5)
        while not (running.done() or client.run_on_scheduler(is_searching)):
            time.sleep(0.005)
        assert not running.done()
        os.kill(victim, signal.SIGKILL)
        running.result(timeout=120)
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()


@pytest.mark.parametrize("model", ["linear", None])
def test_an_arm_with_few_events_gets_the_same_wider_error(client, model):
    frame = study(600)
    frame["y"] = (frame["t"] == 0) & (frame["y"] > 3)
    with pytest.warns(nnmatch.SmallSampleWarning, match="treated units have 0 events"):
        fit = agree(frame, outcome_model=model)
    assert fit.to_dict()["mean_treated"]["std_error"] > 0.003


def test_a_few_heavy_donors_get_the_same_error_and_warning(client):
    frame = study(400)
    frame["a"] += 6 * frame["t"]
    with pytest.warns(nnmatch.SmallSampleWarning, match="A few weights|rests on"):
        agree(frame, estimand="ATT", n_matches=3, check_overlap=False, covariates=["a"])


def test_a_leaked_outcome_is_noticed(client):
    frame = study(400).assign(c=lambda t: np.exp(t.y / 5))
    with pytest.warns(nnmatch.CovariateWarning, match="'y' is determined by 'c'"):
        agree(frame, check_overlap=False)


@pytest.mark.parametrize(
    "options",
    [
        {"outcome": ["y", "z"]},
        {"estimand": "ATT", "treated": "south", "exact": ["kind"], "cluster": "site"},
    ],
)
def test_several_arms_and_outcomes(client, options):
    frame = study(900, step=0.3).assign(z=lambda f: f.y**2, site=lambda f: f.index % 50)
    agree(frame, cells=4, treatment="region", reference="north", n_matches=3, **options)


def test_the_checks_of_a_design_warn_on_a_cluster_too(client):
    frame = study(600)
    frame["c"] = frame.index // 20
    frame["t"] = frame["c"] % 2
    frame["a"] += frame["t"]
    frame["y"] += 5 * frame["a"]
    with pytest.warns(nnmatch.CovariateWarning):
        facts = agree(frame, outcome_model=None).to_dict()
    assert "whole groups were treated" in " ".join(facts["notes"])
    assert "nothing corrects that" in facts["warnings"][0]


def test_categories_with_digit_labels_an_event_and_strata_without_partners(client):
    frame = study(600)
    frame["site"] = pd.Categorical((frame.index % 13).astype(str))
    frame["y"] = np.where(frame["y"] > 1, "Died", "Alive")
    frame.loc[frame.index[frame["t"] == 1][:5], "region"] = "west"
    options = {"event": "Died", "exact": ["region"], "unmatched": "drop", "n_matches": 2}
    fit = agree(frame, covariates=["a", "site"], **options)
    assert fit.to_dict()["n_unmatched"] == 5
    assert "site: 12" in fit.balance().to_frame().index


@pytest.mark.parametrize("has_divisions", [False, True])
def test_weights_land_on_their_rows_however_dask_fuses_partitions(client, tmp_path, has_divisions):
    frame = study(1200).assign(**{f"unused{k}": float(k) for k in range(20)})
    for number in range(12):
        part = frame[100 * number : 100 * number + 100]
        part = part if has_divisions else part.reset_index(drop=True)
        part.to_parquet(tmp_path / f"{number:02}.parquet", index=has_divisions)
    data = dd.read_parquet(tmp_path, calculate_divisions=has_divisions)
    options = ROLES | {"outcome_model": "linear", "metric": "standardized"}
    weights = nnmatch.estimate_effect(data, **options).design.weights
    expected = nnmatch.estimate_effect(frame, **options).design.weights.set_axis(frame["y"])
    with dask.config.set({"dataframe.shuffle.method": "disk"}):
        whole = data.assign(weight=weights)
        for found in (whole.compute(), whole[["y", "weight"]].compute()):
            assert np.allclose(found["weight"], expected[found["y"]])


@pytest.mark.parametrize(
    "options",
    [
        {"scheme": "ipw", "estimand": "ATT", "propensity_model": "probit", "cluster": "site"},
        {"scheme": "overlap", "treatment": "region", "reference": "north", "outcome_model": None},
        {"scheme": "entropy", "sample_weight": "survey"},
    ],
)
def test_weighting_schemes(client, options):
    frame = study(600).assign(site=lambda f: f.index % 50, survey=lambda f: 1 + f.index % 3)
    agree(frame, **options)


def test_the_default_distance_without_a_model(client):
    frame = study(600).assign(site=lambda f: f.index % 50)
    frame["t"] = (frame["a"] + frame["c"] + np.random.default_rng(5).logistic(size=600) > 0) * 1
    options = ROLES | {"outcome_model": None, "cluster": "site", "check_overlap": False}
    fit = nnmatch.estimate_effect(dd.from_pandas(frame, 2), **options)
    expected = nnmatch.estimate_effect(frame, **options)
    assert fit.to_dict()["metric"] == "auto"
    assert fit.estimate == pytest.approx(expected.estimate, rel=1e-9)
    assert fit.std_error >= expected.std_error


def test_the_default_model_keeps_clusters_whole_in_its_folds(client):
    table = visits(0, 500, 4)
    roles = {"outcome": "y", "treatment": "d", "covariates": ["a", "b", "c"], "cluster": "person"}
    fit = nnmatch.estimate_effect(dd.from_pandas(table, 2), **roles)
    assert fit.std_error == pytest.approx(
        nnmatch.estimate_effect(table, **roles).std_error, rel=0.1
    )
