"""Matching estimates and their variances against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import nnmatch
from tests import brute_force
from tests.conftest import X, answer, assert_same, effect, match, simulate

estimands = pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
DEGREES = {"linear": 1, "quadratic": 2}


@pytest.fixture(params=["continuous", "tied"])
def study(request):
    data = simulate(160)
    return data.round({"x1": 0, "x2": 0}) if request.param == "tied" else data


def arrays(data, metric="standardized"):
    return brute_force.coordinates(data[X], metric), data.d.to_numpy(), data.y.to_numpy()


def fitted_means(model, data, share):
    _, d, y = arrays(data)
    if model is None:
        return np.zeros((2, len(y)))
    uses = share.sum(axis=0)
    weights = np.where(np.bincount(d, uses)[d] > 0, uses, 1) if model == "matched-linear" else 1
    return brute_force.arm_fits(brute_force.basis(data[X], DEGREES.get(model, 1)), d, y, weights)


def assert_pairs(design, share):
    pairs, found = design.matches(), np.zeros_like(share)
    np.add.at(found, (pairs.unit_row, pairs.match_row), pairs.weight)
    assert_allclose(found, share, atol=1e-12)
    assert_allclose(design.weights, share.any(axis=1) + share.sum(axis=0), atol=1e-12)


@estimands
@pytest.mark.parametrize("metric", ["standardized", "mahalanobis", "euclidean", "rank"])
def test_pairs_weights_and_distances(study, metric, estimand):
    z, d, _ = arrays(study, metric)
    design = match(study, metric=metric, estimand=estimand, n_matches=3)
    assert_pairs(design, brute_force.shares(z, d, 3, estimand))
    pairs = design.matches()
    assert_allclose(
        pairs.distance, np.linalg.norm(z[pairs.unit] - z[pairs.match], axis=1), atol=1e-12
    )


@estimands
def test_exact(study, estimand):
    z, d, _ = arrays(study)
    study["senior"] = study.school > 20
    strata = study.groupby(["region", "senior"]).ngroup().to_numpy()
    design = match(study, exact=["region", "senior"], estimand=estimand)
    assert_pairs(design, brute_force.shares(z, d, 2, estimand, strata))


def test_exact_alone_is_stratification(data):
    fit = effect(data, covariates=[], exact=["region"], outcome_model=None)
    cells = data.groupby(["region", "d"]).y.mean().unstack()
    assert fit.estimate == pytest.approx((cells[1] - cells[0])[data.region].mean())
    assert "exact on region" in " ".join(fit.summary().split())
    assert fit.balance().to_frame().empty


def test_a_category_has_total_variance_one(data):
    z, d, _ = arrays(data)
    levels = 1.0 * (data.region.to_numpy()[:, None] == np.array(["north", "south", "west"]))
    z = np.hstack([z, levels / np.sqrt(levels.var(axis=0, ddof=1).sum())])
    assert_pairs(match(data, covariates=[*X, "region"]), brute_force.shares(z, d, 2))


@estimands
@pytest.mark.parametrize("model", [None, "linear", "quadratic", "matched-linear"])
def test_outcome_models_and_variances(study, model, estimand):
    z, d, y = arrays(study)
    share = brute_force.shares(z, d, 2, estimand)
    mu, design = fitted_means(model, study, share), match(study, estimand=estimand)
    paper = design.estimate_effect("y", outcome_model=model, variance="influence")
    expected = brute_force.paper_effect(share.sum(axis=0), 1.0 * share.any(axis=1), d, y, mu)
    assert answer(paper) == pytest.approx(expected, rel=1e-9)
    for neighbors, in_sample in [(0, False), (0, True), (1, False), (3, True)]:
        fit = design.estimate_effect(
            "y",
            outcome_model=model,
            variance="abadie-imbens",
            variance_neighbors=neighbors,
            sample_effect=in_sample,
        )
        expected = brute_force.abadie_imbens(share, z, d, y, mu, neighbors, in_sample)
        assert answer(fit) == pytest.approx(expected, rel=1e-9)


@estimands
@pytest.mark.parametrize("model", [None, "linear", "quadratic"])
def test_the_automatic_variance(study, model, estimand):
    z, d, y = arrays(study)
    basis = model and brute_force.basis(study[X], DEGREES[model])
    expected = brute_force.implied_weight_effect(
        brute_force.shares(z, d, 2, estimand), z, d, y, basis
    )
    fit = effect(study, estimand=estimand, outcome_model=model)
    assert answer(fit) == pytest.approx(expected, rel=1e-9)


@estimands
def test_a_caliper_gives_the_effect_of_those_kept(study, estimand):
    z, d, y = arrays(study)
    share = brute_force.shares(z, d, 2, estimand, allowed=brute_force.distances(z, z) <= 0.75)
    unmatched = brute_force.in_target(d, estimand) & ~share.any(axis=1)
    fit = effect(study, estimand=estimand, caliper=0.75, variance="abadie-imbens")
    assert_pairs(fit.design, share)
    expected = brute_force.abadie_imbens(share, z, d, y, fitted_means("linear", study, share))
    assert answer(fit) == pytest.approx(expected, rel=1e-9)
    assert fit.to_dict()["n_unmatched"] == unmatched.sum() > 0
    assert (fit.design.kept == (share.any(axis=0) | share.any(axis=1))).all()


@estimands
@pytest.mark.parametrize("caliper", [None, 0.03])
def test_propensity_matching(study, estimand, caliper):
    d = study.d.to_numpy()
    score = brute_force.logit_scores(study[X], d)
    index = logit(score)
    allowed = np.abs(index[:, None] - index) <= (caliper or np.inf) * index.std(ddof=1)
    design = match(study, metric="propensity", estimand=estimand, caliper=caliper)
    assert_allclose(design.propensity, score, rtol=1e-9)
    assert_pairs(design, brute_force.shares(score[:, None], d, 2, estimand, allowed=allowed))


def test_a_caliper_that_matches_nobody(data):
    with pytest.raises(ValueError, match="No unit has a match within caliper"):
        match(data, caliper=1e-6)


class Remembering(RegressorMixin, BaseEstimator):
    """Predicts x1, and fails on any row that it was fitted on."""

    def fit(self, x, y):
        self.seen_ = set(x[:, 0])
        return self

    def predict(self, x):
        assert self.seen_.isdisjoint(x[:, 0])
        return x[:, 0]


def test_a_regressor_is_predicted_out_of_fold_and_left_unfitted(data):
    z, d, y = arrays(data)
    model, mu = Remembering(), np.tile(data.x1, (2, 1))
    expected = brute_force.paper_effect(
        brute_force.shares(z, d, 2).sum(axis=0), np.ones(len(d)), d, y, mu
    )
    assert answer(effect(data, outcome_model=model, variance="influence")) == pytest.approx(
        expected
    )
    assert not hasattr(model, "seen_")


@estimands
@pytest.mark.parametrize("model", ["linear", LinearRegression()])
def test_cross_fit(study, model, estimand):
    z, d, y = arrays(study)
    fit = effect(study, estimand=estimand, outcome_model=model, cross_fit=3, variance="influence")
    folds, target = fit._analysis.fit.folds, brute_force.in_target(d, estimand)
    uses, mu = np.zeros(len(d)), np.zeros((2, len(d)))
    for fold in range(3):
        out = folds == fold
        mu[:, out] = brute_force.arm_fits(brute_force.basis(study[X]), d, y, ~out)[:, out]
        for arm in (0, 1):
            pool, askers, new = (
                z[~out & (d == arm)],
                z[~out & (d != arm) & target],
                out & (d == arm),
            )
            if len(askers):
                ratio = brute_force.density_ratio(pool, askers, z[new], 2)
                uses[new] = ratio * len(askers) / len(pool)
    assert np.ptp(np.bincount(folds)) <= 1
    assert answer(fit) == pytest.approx(brute_force.paper_effect(uses, 1.0 * target, d, y, mu))


def test_adjust_chooses_the_models_columns(data):
    z, d, y = arrays(data)
    mu = brute_force.arm_fits(brute_force.basis(data[["x1", "school"]]), d, y)
    expected = brute_force.unit_effects(brute_force.shares(z, d, 2), d, y, mu).mean()
    assert effect(data, adjust=["x1", "school"]).estimate == pytest.approx(expected)


@pytest.mark.parametrize("model", [None, "linear", "matched-linear", KNeighborsRegressor()])
def test_the_outcomes_level_is_not_noise(data, model):
    moved = data.assign(y=data.y + 1e4)
    assert_same(effect(moved, outcome_model=model), effect(data, outcome_model=model), rel=1e-8)


def test_one_call_equals_two(data):
    roles = {"treatment": "d", "covariates": X}
    fit = nnmatch.estimate_effect(data, outcome="y", **roles)
    assert answer(fit) == answer(nnmatch.match(data, **roles).estimate_effect("y"))
    assert fit.influence.mean() == pytest.approx(0, abs=1e-12)
    margin = 1.6448536269514722 * fit.std_error
    assert fit.conf_int(0.1) == pytest.approx((fit.estimate - margin, fit.estimate + margin))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(), "needs predict_proba and a 0/1 target"),
        (LinearRegression, r"is a class; pass LinearRegression\(\)"),
        ("forest", "outcome_model='forest'.*'linear'"),
    ],
)
def test_unusable_models(data, model, message):
    with pytest.raises(ValueError, match=message):
        effect(data, outcome_model=model)
