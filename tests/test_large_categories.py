"""Large categories are kept as codes, mean what their columns would, and are never overlooked."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import nnmatch
from nnmatch.inputs import coded, encoding
from nnmatch.inputs.coded import CodedCovariates
from nnmatch.learners.fixed_effects import FixedEffects
from tests.conftest import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:An arm lacks some levels")
ROLES = {"outcome": "y", "treatment": "d", "covariates": ["a", "site", "b", "kind"]}


def study(n=4000, levels=70, strength=0.4, seed=0):
    """The effect is 1, and the site confounds it."""
    rng = np.random.default_rng(seed)
    site, (a, b) = rng.integers(levels, size=n), rng.normal(size=(2, n))
    level = strength * rng.normal(size=levels)[site]
    d = rng.random(n) < expit(0.4 * a + level)
    y = d + a + 0.5 * b**2 + 2 * level + rng.normal(size=n)
    return pd.DataFrame({"a": a, "b": b, "d": d, "y": y}).assign(
        site=[f"s{code}" for code in site],
        kind=rng.choice(["u", "v", "w"], n),
        arm=d * rng.integers(1, 3, n),
        survey=rng.uniform(0.5, 2, n),
        y_gaps=np.where(rng.random(n) < 0.6, y, np.nan),
    )


def effect(data, **options):
    return nnmatch.estimate_effect(data, **ROLES | options)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "standardized"},
        {"metric": "mahalanobis", "outcome_model": "matched-linear"},
        {"metric": "rank", "exact": "kind", "covariates": ["a", "site"]},
        {"metric": "propensity", "propensity_model": "probit"},
        {"scheme": "ipw", "sample_weight": "survey"},
        {"scheme": "ipw", "treatment": "arm", "reference": 0},
        {"scheme": "overlap", "outcome": "y_gaps", "missing_outcome": "weight"},
        {"scheme": "entropy", "estimand": "ATT"},
        {"scheme": "cbps", "covariates": ["site"]},
    ],
    ids=str,
)
def test_named_metrics_and_parametric_models_equal_those_on_columns(options, monkeypatch):
    options = {"outcome_model": "linear", "check_overlap": False} | options
    on_codes = effect(study(), **options)
    monkeypatch.setattr(coded, "MOST_DENSE_LEVELS", 100)
    on_columns = effect(study(), **options)
    assert isinstance(on_codes.design.sample.covariates, CodedCovariates)
    assert not isinstance(on_columns.design.sample.covariates, CodedCovariates)
    assert_allclose(on_codes.design.weights, on_columns.design.weights, rtol=1e-7)
    if "reference" in options:
        on_codes, on_columns = on_codes[2], on_columns[2]
    assert_same(on_codes, on_columns, rel=1e-7)
    tables = [fit.balance(squares=True).to_frame() for fit in (on_codes, on_columns)]
    pd.testing.assert_frame_equal(*tables, atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimand": "ATT", "sample_weight": "survey"},
        {"exact": "kind", "covariates": ["a", "b", "site"]},
        {"cross_fit": 2},
        {"cluster": "site"},
        {"outcome_model": "linear"},
        {"scheme": "ipw"},
        {"scheme": "entropy"},
    ],
    ids=str,
)
def test_the_confounding_is_removed_and_no_column_of_levels_is_made(options):
    data = study(6000, strength=0.6)
    fit = effect(data, **options)
    fit.summary(), fit.balance(), fit.design.overlap()
    assert "values" not in vars(fit.design.sample.covariates)
    assert abs(fit.estimate - 1) < 3 * fit.std_error < 0.2


def test_the_weights_alone_remove_it_too_and_the_corrected_ones_balance_each_level():
    data = study(6000, strength=0.6)
    fit = effect(data)
    signs = np.where(data.d, 1, -1) / len(data)
    assert effect(data, covariates=["a", "b"]).estimate > 1.5
    assert (signs * fit.design.weights) @ data.y == pytest.approx(1, abs=0.15)
    assert fit.balance().to_frame().smd_corrected.filter(like="site").abs().max() < 1e-3


def test_without_a_model_the_bias_that_small_levels_leave_is_named():
    with pytest.warns(nnmatch.CovariateWarning, match="still differ in 'site'"):
        effect(study(4000, 1000, strength=0.8), outcome_model=None)


def test_a_curve_is_not_lost_in_small_levels():
    data = study(8000, 2500)
    data["d"] = np.random.default_rng(1).random(8000) < expit(0.6 * (data.b**2).clip(0, 4) - 0.5)
    data["y"] = data.d + data.b**2 + np.random.default_rng(2).normal(0, 0.3, 8000)
    assert effect(data).estimate == pytest.approx(1, abs=0.03)


def test_many_small_levels_are_absorbed_in_little_memory():
    data = study(15_000, 3000, strength=0.8)
    effect(study(500))
    tracemalloc.start()
    fit = effect(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert abs(fit.estimate - 1) < 3 * fit.std_error < 0.08
    assert peak < 8 * 15_000 * 3000 / 4


def test_several_arms_share_the_levels():
    fits = effect(study(6000, strength=0.6), treatment="arm", reference=0)
    for arm in (1, 2):
        assert abs(fits[arm].estimate - 1) < 3 * fits[arm].std_error < 0.15


def test_fixed_effects_are_least_squares_and_know_the_weight_that_they_move():
    data = study(700).assign(ward=pd.Categorical(np.arange(700) % 67))
    sample = nnmatch.match(data, treatment="d", covariates=["a", "site", "ward"]).sample
    y, weights = data.y.to_numpy(), data.survey.to_numpy()
    effects = FixedEffects.of(sample, sample.covariates, weights)
    columns = pd.get_dummies(data[["d", "a", "site", "ward"]]).to_numpy(float)
    sloped = np.vstack(effects.log_odds * sample.arms.members[:, None]).T
    columns = np.hstack([columns, sloped])
    ridge = np.sqrt(2) * np.eye(columns.shape[1])[-sloped.shape[1] :]
    rows = np.vstack([columns * weights[:, None] ** 0.5, ridge])
    slopes = np.linalg.lstsq(rows, np.append(y * weights**0.5, np.zeros(len(ridge))))[0]
    assert np.ptp(sample.arms.own(effects.levels(y)) - columns[:, 2:] @ slopes[2:]) < 0.01
    shortfall = np.random.default_rng(1).normal(size=700)
    for arm, levels in enumerate(effects.levels(y)):
        assert effects.moved(shortfall, arm) @ y == pytest.approx(shortfall @ levels, rel=1e-6)


def test_an_effect_that_is_larger_in_levels_that_treat_more_is_averaged_over_them_all():
    rng = np.random.default_rng(0)
    site, a = rng.integers(1200, size=12_000), rng.normal(size=12_000)
    level = rng.normal(size=1200)[site]
    d = rng.random(12_000) < expit(level)
    y = level + a + d * (1 + level) + rng.normal(size=12_000)
    data = pd.DataFrame({"a": a, "site": pd.Categorical(site), "d": d, "y": y})
    fit = effect(data, covariates=["a", "site"], estimand="ATT")
    assert abs(fit.estimate - 1 - level[d].mean()) < 2.5 * fit.std_error < 0.09


@pytest.mark.parametrize("levels", [30, 300])
def test_levels_that_lack_an_arm_by_chance_seldom_warn(levels):
    warned = 0
    for seed in range(10):
        data = study(10 * levels, levels, strength=0, seed=seed).assign(a=0.0)
        design = nnmatch.weight(data, treatment="d", covariates=["b", "site"], scheme="none")
        warned += any("lacks some levels" in text for text in design.to_dict()["warnings"])
    assert warned <= 2


def test_a_large_category_is_no_benchmark():
    with pytest.raises(ValueError, match="too many levels for a benchmark"):
        effect(study()).sensitivity(benchmarks=["site"])


@pytest.mark.parametrize("names", [["a", "site", "b", "ward"], ["site", "kind"]], ids=str)
@pytest.mark.parametrize("outcome", ["y", "event"])
def test_order_labels_and_threads_change_nothing(names, outcome):
    data = study(1200, 150, 0.7)
    data = data.assign(ward=pd.Categorical(np.arange(1200) % 67), event=data.y > 1)
    changed = data.assign(site="t" + data.site.str[::-1], a=3 - 100 * data.a).sample(
        1200, random_state=1
    )
    first = effect(data, outcome=outcome, covariates=names, n_jobs=1)
    second = effect(changed, outcome=outcome, covariates=names[::-1], n_jobs=3)
    assert_allclose(first.design.weights, second.design.weights.sort_index())
    assert_same(first, second, rel=1e-6)
    assert first.to_dict()["extrapolated_share"] == second.to_dict()["extrapolated_share"]


def test_a_category_that_decides_the_treatment_is_named():
    data = study(3000, 300)
    data["d"] = data.site.str[-1].isin(list("01234"))
    with pytest.raises(nnmatch.OverlapError, match="differ in 'site'"):
        effect(data)


def test_small_levels_in_one_arm_by_chance_pass_the_overlap_check():
    assert effect(study(3000, 1000, strength=0)).to_dict()["extrapolated_share"] < 0.02


def test_a_category_that_holds_the_outcome_is_named():
    data = study()
    with pytest.warns(nnmatch.CovariateWarning, match="determined by 'site'"):
        effect(data.assign(y=data.groupby("site").y.transform("mean")))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("metric", "mahalanobis"),
        ("scheme", "ipw"),
        ("outcome_model", "linear"),
        ("trim", "crump"),
        ("method", "full"),
    ],
)
def test_what_needs_too_many_columns_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"{name}='{value}'.*'site'.*9,000 rows by 2,4.. columns"):
        effect(study(9000, 2500), **{name: value})


def test_limits_on_cells_are_refused_by_rows_and_columns(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_LEVEL_CELLS", 10_000)
    assert len(effect(study()).design.sample.covariates.categories) == 2
    with pytest.raises(ValueError, match=r"metric='rank'.*4,000 rows by 75 columns"):
        effect(study(), metric="rank")
    monkeypatch.setattr(encoding, "MAX_CELLS", 5000)
    with pytest.raises(ValueError, match="4,000 rows by 2 columns"):
        effect(study())
