"""The automatic distance and M balance the covariates, and keep the weights spread out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import nnmatch
from nnmatch.support.arrays import effective_size


def table(x, logit, seed=0):
    treated = np.random.default_rng([seed, 1]).random(len(x)) < expit(logit)
    return pd.DataFrame(x).add_prefix("x").assign(d=treated)


def match(data, **options):
    covariates = [name for name in data if name.startswith("x")]
    return nnmatch.match(data, treatment="d", covariates=covariates, check_overlap=False, **options)


def largest_gap(design):
    return design.balance().to_frame().smd_after.abs().max()


def wide(n=3000, p=30):
    x = np.random.default_rng(0).normal(size=(n, p))
    return table(x, 0.35 * x[:, :6].sum(axis=1) - 0.5)


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_a_wide_table_is_balanced_where_standardized_distance_is_not(estimand):
    design = match(wide(), estimand=estimand)
    assert largest_gap(design) < 0.1
    assert largest_gap(match(wide(), estimand=estimand, metric="standardized")) > 0.15
    assert "logit of the propensity and 3 directions" in " ".join(str(design).split())


@pytest.mark.parametrize("estimand", ["ATE", "ATT"])
def test_nhefs_is_balanced_with_nearly_the_effective_size_of_ipw(estimand):
    data = nnmatch.datasets.load_nhefs()
    names = [
        "sex",
        "race",
        "age",
        "education",
        "smokeintensity",
        "smokeyrs",
        "exercise",
        "active",
        "wt71",
    ]
    options = {"treatment": "qsmk", "covariates": names, "estimand": estimand}
    matched, weighted = nnmatch.match(data, **options), nnmatch.weight(data, **options)
    assert largest_gap(matched) < 0.1
    for arm in (data.qsmk == 0, data.qsmk == 1):
        assert effective_size(matched.weights[arm]) > 0.85 * effective_size(weighted.weights[arm])


def test_sparse_codes_do_not_give_a_few_donors_all_the_matches():
    rng = np.random.default_rng(0)
    codes = rng.random((2000, 100)) < 0.03 * rng.gamma(3, 1 / 3, (2000, 1))
    data = table(codes, 0.15 * codes.sum(axis=1) - 1)
    design = match(data)
    assert design.n_matches == 16
    assert effective_size(design.weights[data.d]) > 0.75 * data.d.sum()


def test_confounding_through_a_square_is_matched_on_among_many_columns():
    x = np.random.default_rng(0).normal(size=(4000, 20))
    data = table(x, 0.7 * (x[:, 0] ** 2 - 1).clip(max=3))

    def gap(weights):
        means = [np.average(x[arm, 0] ** 2, weights=weights[arm]) for arm in (data.d, ~data.d)]
        return means[0] - means[1]

    assert gap(match(data).weights) < 0.3 * gap(match(data, metric="propensity").weights)


def test_few_covariates_that_balance_keep_the_standardized_distance():
    data = wide(p=2)
    design = match(data)
    plain = match(data, metric="standardized", n_matches=design.n_matches)
    assert_allclose(design.weights, plain.weights)
    assert "standardized distance" in " ".join(str(design).split())


def test_naming_the_chosen_m_gives_the_same_design():
    data = nnmatch.datasets.load_lalonde(controls="cps")
    data = data.drop(columns="re78").add_prefix("x").rename(columns={"xtreat": "d"})
    design = match(data, estimand="ATT")
    assert design.n_matches < 16
    assert_allclose(match(data, estimand="ATT", n_matches=design.n_matches).weights, design.weights)


def test_several_arms_are_balanced():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 15))
    arm = (0.5 * x[:, :3] + rng.gumbel(size=(6000, 3))).argmax(axis=1)
    data = pd.DataFrame(x).add_prefix("x").assign(d=arm)
    design = match(data, reference=0)
    assert largest_gap(design) < 0.1 < largest_gap(match(data, reference=0, metric="standardized"))
    assert_allclose(match(data, reference=2).weights, design.weights)


def test_survey_weights_that_confound_are_balanced():
    data = wide(6000)
    data["w"] = np.exp(0.4 * data.x20 * data.d)
    assert largest_gap(match(data, sample_weight="w")) < 0.1


def test_the_logit_is_that_within_exact_strata():
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=(6000, 12)), rng.integers(2, size=6000)
    logit = 0.6 * x[:, 0] - 0.6 * x[:, 1] + 2 * site - 1
    x[:, 1] += 3 * site
    assert largest_gap(match(table(x, logit).assign(site=site), exact="site")) < 0.1


@pytest.mark.parametrize(("n", "p"), [(4, 8), (12, 40), (200, 8)])
def test_tiny_and_separated_tables_get_weights(n, p):
    data = wide(n, p)
    data["d"] = data.x0 > data.x0.median()
    assert_allclose(match(data).weights.groupby(data.d).sum(), n)


@pytest.mark.parametrize("kind", ["mixed", "flags", "levels"])
def test_order_units_labels_and_threads_change_nothing(kind):
    rng = np.random.default_rng(0)
    data = wide(400, 8)
    if kind != "mixed":
        data.iloc[:, :8] = 1.0 * (data.iloc[:, :8] > (0.8 if kind == "flags" else 2.2))
    data["xg"] = [f"g{code}" for code in rng.integers(60 if kind == "levels" else 4, size=400)]
    data = pd.concat([data, data[:50]], ignore_index=True)
    changed = data.assign(x0=5 - 1e3 * data.x0, x1=data.x1 / 7, xg="a" + data.xg.str[::-1])
    changed = changed.sample(frac=1, random_state=1)[data.columns[::-1]]
    weights = match(data, n_jobs=1).weights
    assert_allclose(match(changed, n_jobs=3).weights.sort_index(), weights, rtol=1e-9)
    assert_allclose(weights[:50], weights[400:], rtol=1e-12)
