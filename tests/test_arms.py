"""More than two arms: every contrast describes one population, and they add up."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression, Ridge

import nnmatch
from tests.conftest import X, answer, simulate

LEVELS = ["none", "high", "low"]
ROLES = {"treatment": "dose", "covariates": X, "reference": "none", "check_overlap": False}
PLAIN = {"n_matches": 3, "metric": "standardized"}
NNET = json.loads((Path(__file__).parent / "reference" / "r_multinomial.json").read_text())


@pytest.fixture
def trial():
    table, rng = simulate(450), np.random.default_rng(1)
    chances = softmax(np.column_stack([0 * table.x1, 0.6 * table.x1, -0.4 * table.x2]), axis=1)
    arm = (rng.random(450)[:, None] > chances.cumsum(axis=1)).sum(axis=1)
    y = table.x1 + 0.5 * table.x2**2 + arm * (1 + 0.5 * table.x1) + rng.normal(size=450)
    return table.assign(dose=np.array(LEVELS)[arm], y=y)


def effects(table, **options):
    return nnmatch.estimate_effect(table, outcome="y", **ROLES | options)


@pytest.mark.parametrize(
    ("options", "population"),
    [
        ({}, LEVELS),
        ({"estimand": "ATT", "treated": "low"}, ["low"]),
        ({"estimand": "ATC"}, ["none"]),
    ],
)
def test_each_unit_is_matched_into_every_other_arm(trial, options, population):
    fits = effects(trial, outcome_model=None, **PLAIN, **options)
    z, in_target = (trial[X] / trial[X].std()).to_numpy(), trial.dose.isin(population).to_numpy()
    for level in LEVELS:
        own = (trial.dose == level).to_numpy()
        nearest = np.argsort(cdist(z, z[own]), axis=1)[:, :3]
        imputed = np.where(own, trial.y, trial.y[own].to_numpy()[nearest].mean(axis=1))
        assert fits.means()[level].estimate == pytest.approx(imputed[in_target].mean())
    pairs = fits.design.matches()
    assert len(pairs) == 6 * in_target.sum()
    received = pairs.groupby("match")["weight"].sum().reindex(trial.index, fill_value=0)
    assert np.allclose(received + in_target, fits.design.weights)


@pytest.mark.parametrize("scheme", ["matching", "ipw", "overlap", "entropy"])
@pytest.mark.parametrize("model", ["auto", "linear", Ridge(), None], ids=str)
def test_contrasts_add_up_whichever_the_reference(trial, scheme, model):
    fits = effects(trial, scheme=scheme, outcome_model=model)
    across = fits.contrast("high", "low")
    assert across.estimate == pytest.approx(fits["high"].estimate - fits["low"].estimate)
    assert np.diag(fits.covariance) == pytest.approx(fits.to_frame().std_error.to_numpy() ** 2)
    assert abs(fits["low"].estimate - 2) < 4 * fits["low"].std_error
    if model in ("linear", None) and scheme != "matching":
        other = effects(trial, scheme=scheme, outcome_model=model, reference="low")
        assert answer(other["high"]) == pytest.approx(answer(across), rel=1e-6)
        assert other.p_value == pytest.approx(fits.p_value, rel=1e-4)


@pytest.mark.parametrize("scheme", ["matching", "ipw", "cbps"])
def test_two_arms_with_a_reference_give_the_usual_effect(data, scheme):
    options = {"outcome": "y", "treatment": "d", "covariates": X, "scheme": scheme}
    fits = nnmatch.estimate_effect(data, reference=0, **options)
    assert answer(fits[1]) == pytest.approx(answer(nnmatch.estimate_effect(data, **options)))
    assert fits.p_value == pytest.approx(fits[1].p_value)


def test_the_multinomial_logit_is_that_of_r():
    births = nnmatch.datasets.load_cattaneo()
    design = nnmatch.weight(births, treatment="msmoke", covariates=NNET["covariates"], reference=0)
    assert design.weights[NNET["rows"]].to_numpy() == pytest.approx(NNET["weights"], rel=1e-6)
    assert np.allclose(design.propensity.sum(axis=1), 1)


@pytest.mark.parametrize("scheme", ["ipw", "overlap", "entropy"])
def test_the_influence_allows_for_the_fitted_weights(trial, scheme):
    """A row's influence is the estimate's slope in that row's survey weight."""
    options = {"scheme": scheme, "outcome_model": None, "sample_weight": "w"}
    fit = effects(trial.assign(w=1.0), **options)["high"]
    for row in range(4):
        nudged = effects(trial.assign(w=1 + 1e-4 * (trial.index == row)), **options)["high"]
        slope = (nudged.estimate - fit.estimate) / 1e-4 * len(trial)
        assert fit.influence[row] == pytest.approx(slope, rel=2e-3, abs=1e-3)


def test_the_test_of_equal_arms_is_walds(trial):
    fits = effects(trial, scale="difference", cluster="school")
    gaps = fits.to_frame().estimate.to_numpy()
    assert fits.p_value == pytest.approx(chi2.sf(gaps @ np.linalg.solve(fits.covariance, gaps), 2))


def test_balance_is_the_largest_gap_between_two_arms(trial):
    table = nnmatch.weight(trial, scheme="entropy", **ROLES).balance().to_frame()
    by_arm = trial.groupby("dose")[X]
    gaps = (by_arm.mean().max() - by_arm.mean().min()) / np.sqrt(by_arm.var().mean())
    assert table.smd_before.to_numpy() == pytest.approx(gaps.to_numpy())
    assert table.smd_after.abs().max() < 1e-8
    assert table.mean_low_after.to_numpy() == pytest.approx(trial[X].mean().to_numpy())


def test_a_unit_beyond_the_caliper_in_one_arm_leaves_the_target(trial):
    design = nnmatch.match(trial, caliper=0.7, **PLAIN, **ROLES)
    totals = design.weights.groupby(trial.dose).sum()
    assert totals.to_numpy() == pytest.approx(450 - design.to_dict()["n_unmatched"])
    assert 0 < design.to_dict()["n_unmatched"] < 450


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "propensity"},
        {"trim": 0.15},
        {"trim": "crump", "scheme": "ipw", "propensity_model": LogisticRegression()},
        {"exact": "region", "variance": "abadie-imbens"},
        {"sample_weight": "survey", "cluster": "school"},
        {"cross_fit": 3, "outcome_model": "linear"},
    ],
    ids=str,
)
def test_the_other_options_apply(trial, options):
    fit = effects(trial, **options)["low"]
    assert abs(fit.estimate - 2) < 4 * fit.std_error < 1.5


def test_a_sparse_arm_is_named(trial):
    rare = trial.assign(dose=trial.dose.mask(trial.index < 3, "rare"))
    with pytest.warns(nnmatch.SmallSampleWarning, match="arm 'rare' rests on 3"):
        effects(rare, outcome_model=None, **PLAIN)
    narrow = trial.assign(dose=trial.dose.mask(trial.x1 > 1, "rare"))
    with pytest.raises(nnmatch.OverlapError, match="no comparable units in arm 'rare'"):
        effects(narrow[(narrow.dose == "rare") | (narrow.index % 9 > 0)], check_overlap=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": None}, "reference='high'"),
        ({"reference": "nil"}, "use one of 'high', 'low', 'none'"),
        ({"estimand": "ATT"}, "treated='high'"),
        ({"treated": "low"}, "add estimand='ATT'"),
        ({"treatment": "school"}, "limit is 20 arms"),
    ],
)
def test_unclear_arms_are_refused(trial, options, message):
    with pytest.raises(ValueError, match=message):
        effects(trial, **options)


def test_subgroups_comparisons_reports_and_pickles_take_every_arm(trial):
    fits = effects(trial, outcome_model="linear", **PLAIN)
    by_region = fits.by("region")
    north = effects(trial[trial.region == "north"], outcome_model="linear", **PLAIN)
    assert answer(by_region["north", "low"]) == pytest.approx(answer(north["low"]))
    table = nnmatch.compare(trial, outcome="y", outcome_model="linear", **PLAIN, **ROLES)
    assert table.to_frame().loc["matching", "estimate"].tolist() == [fits[a].estimate for a in fits]
    assert len(table.differences().to_frame()) == 2 * 10
    assert "low against none" in fits.report(schemes=["ipw"])
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fits)).to_frame(), fits.to_frame())


def test_trimming_separated_arms_gives_a_remedy_that_the_user_has(data):
    data["d"] = np.digitize(data["x1"], [-0.5, 0.5])
    with pytest.raises(nnmatch.OverlapError, match="units in every arm; remove the covariates"):
        nnmatch.weight(data, treatment="d", covariates=["x1", "x2"], reference=0, trim="crump")
