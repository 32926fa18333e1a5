"""Means and losses in the target, with and without survey weights."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import nnmatch
from benchmarks import shift_coverage
from benchmarks import shift_studies as studies
from nnmatch.cli.commands import main
from tests.conftest import assert_same

X, Y, TARGET = studies.draw("squared error, curved", 0, n=600)
LINE = LinearRegression().fit(X + 0.1, Y)
LABELS = np.where(Y > 1, "high", "low")
LOGIT = LogisticRegression().fit(X + 0.1, LABELS)
ROLES = {"outcome": "y", "covariates": studies.COLUMNS}


def test_a_score_is_the_target_mean_of_the_losses():
    expected = nnmatch.target_mean(X.assign(y=(Y - LINE.predict(X)) ** 2), TARGET, **ROLES)
    assert_same(nnmatch.target_score(LINE, X, Y, TARGET[TARGET.columns[::-1]]), expected, 1e-6)
    own = nnmatch.target_score(LINE, X, Y, TARGET, loss=lambda y, guess: (y - guess) ** 2)
    assert_same(own, expected, 1e-6)


@pytest.mark.parametrize(
    ("model", "y", "loss", "expected"),
    [
        (LINE, Y, "absolute_error", metrics.mean_absolute_error(Y, LINE.predict(X))),
        (LOGIT, LABELS, "log_loss", metrics.log_loss(LABELS, LOGIT.predict_proba(X))),
        (LOGIT, LABELS, "brier", metrics.brier_score_loss(Y <= 1, LOGIT.predict_proba(X)[:, 1])),
        (LOGIT, LABELS, "zero_one", 1 - LOGIT.score(X, LABELS)),
    ],
)
def test_without_a_shift_each_loss_is_scikit_learns(model, y, loss, expected):
    score = nnmatch.target_score(model, X, y, X, loss=loss, n_matches=1, outcome_model=None)
    assert score.estimate == pytest.approx(expected)


def test_a_score_on_a_table_with_gaps_dates_and_clusters():
    def spoiled(rows):
        day = pd.Timestamp("2020") + pd.to_timedelta(rows["d"], "D")
        return rows.assign(e=rows["e"].where(rows["e"] < 1), d=day)

    model = nnmatch.CovariateShiftRegressor(LinearRegression(), None).fit(spoiled(X + 0.1), Y)
    score = nnmatch.target_score(model, spoiled(X), Y, spoiled(TARGET))
    clean = nnmatch.target_score(LINE, X, Y, TARGET)
    assert abs(score.estimate - clean.estimate) < 2 * score.std_error
    rows = np.repeat(np.arange(600), 4)
    options = {"outcome_model": "linear", "n_matches": 8, "check_overlap": False}
    loose, tied = (
        nnmatch.target_score(LINE, X.iloc[rows], Y[rows], TARGET, cluster=cluster, **options)
        for cluster in (np.arange(2400), rows)
    )
    assert tied.std_error > 1.5 * loose.std_error


@pytest.mark.parametrize(
    ("model", "y", "loss", "message"),
    [
        (LINE, Y, "mse", "not available"),
        (LINE, Y, "log_loss", "has predict_proba"),
        (LINE, Y, "zero_one", "does not suit a regressor"),
        (LOGIT, LABELS, "squared_error", "does not suit a classifier"),
        (LOGIT, Y > 1, "log_loss", "code them alike"),
        (LINE, Y, metrics.mean_squared_error, "a loss for each row"),
        (LINE, Y[1:], "squared_error", "one y a row"),
        (LINE, np.append(Y[1:], np.nan), "squared_error", "1 missing"),
    ],
)
def test_bad_input(model, y, loss, message):
    with pytest.raises(ValueError, match=message):
        nnmatch.target_score(model, X, y, TARGET, loss=loss)


def test_intervals_cover_an_outcome_that_keeps_rising():
    name, scores = "mean, lognormal", []
    for seed in range(25):
        x, y, target = studies.draw(name, seed, n=1000)
        mean = nnmatch.target_mean(x.assign(y=y), target, **ROLES, check_overlap=False)
        scores.append((mean.estimate - np.exp(1 + 3 / 8)) / mean.std_error)
    assert abs(np.mean(scores)) < 0.8
    assert 0.6 < np.std(scores) < 1.4


def test_order_and_units_do_not_change_the_correction():
    x, y, target = studies.draw("mean, lognormal", 0, n=1000)
    options = ROLES | {"check_overlap": False}
    mean = nnmatch.target_mean(x.assign(y=y), target, **options)
    turned = nnmatch.target_mean((3 - 2 * x).assign(y=5 - y)[::-1], 3 - 2 * target, **options)
    assert (5 - turned.estimate, turned.std_error) == pytest.approx(
        (mean.estimate, mean.std_error), rel=0.03
    )


@pytest.mark.filterwarnings("ignore::nnmatch.CovariateWarning")
@pytest.mark.parametrize("column", [np.arange(600) % 3, np.ones(600)])
@pytest.mark.parametrize("unit", [1, 1e100])
def test_a_model_with_nothing_to_learn_leaves_the_plain_standard_error(column, unit):
    source = pd.DataFrame({"x": column, "y": unit * np.random.default_rng(0).normal(size=600)})
    mean = nnmatch.target_mean(source, source, outcome="y", covariates=["x"])
    assert mean.std_error == pytest.approx(source["y"].sem(), rel=0.05)


def surveys(n=4000):
    """The weights take the samples back to their populations, N(0, 1) and N(0.5, 1)."""
    rng = np.random.default_rng(0)
    ours, theirs = rng.normal(0.3, size=n), rng.normal(-0.1, size=n)
    source = pd.DataFrame({"x": ours, "w": np.exp(-0.3 * ours)})
    source["y"] = 1 * (rng.random(n) < expit(1.5 * ours))
    return source, pd.DataFrame({"x": theirs, "v": 50 * np.exp(0.6 * theirs)})


def test_a_mean_under_survey_weights():
    (source, target), roles = surveys(), {"outcome": "y", "covariates": ["x"]}
    mean = nnmatch.target_mean(source, target, **roles, sample_weight="w", target_weight="v")
    truth = np.average(expit(1.5 * target["x"]), weights=target["v"])
    assert abs(mean.estimate - truth) < 2 * mean.std_error < 0.03
    assert mean.weights.mean() == pytest.approx(1)
    weights = np.arange(4000) >= 1000
    part = nnmatch.target_mean(source, target, **roles, sample_weight=weights)
    assert part.estimate == pytest.approx(
        nnmatch.target_mean(source[weights], target, **roles).estimate, abs=0.003
    )
    assert (part.weights[:1000] == 0).all()
    assert "1,000 rows of weight 0" in repr(part)
    with pytest.raises(ValueError, match=r"target_weight.*negative"):
        nnmatch.target_mean(source, target, **roles, target_weight="x")


@pytest.mark.parametrize("ratio", ["auto", "deep", "matching"])
def test_a_ratio_under_survey_weights(ratio):
    source, target = surveys()
    report = nnmatch.shift_report(
        source[["x", "w"]], target, sample_weight="w", target_weight="v", density_ratio=ratio
    )
    expected = np.exp(0.2 * source["x"])
    assert np.abs(report.weights - expected / expected.mean()).mean() < 0.15
    assert (report.weights * source["x"]).mean() == pytest.approx(0.5, abs=0.06)
    assert report.kl_divergence == pytest.approx(0.125, abs=0.04)
    assert report.to_frame().loc["x", "kl_after"] < 0.01


def test_whole_target_weights_are_repeated_rows():
    counts, ratio = np.arange(600) % 3, nnmatch.MatchingDensityRatio(3, "euclidean")
    expected = ratio.fit(X, TARGET.iloc[np.repeat(np.arange(600), counts)]).weights_
    assert_allclose(ratio.fit(X, TARGET, target_weight=counts).weights_, expected, atol=1e-9)
    assert_allclose(ratio.predict(X), expected, atol=1e-9)


def test_reweight_takes_the_weights_of_both_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source, target = surveys(1000)
    source.to_csv("s.csv", index=False)
    target.rename(columns={"v": "w"}).to_csv("t.csv", index=False)
    line = "reweight s.csv t.csv --sample-weight w --target-weight w --outcome y --weights w.csv"
    facts = json.loads(CliRunner().invoke(main, f"{line} --json").stdout)
    weights = {"sample_weight": "w", "target_weight": "v"}
    mean = nnmatch.target_mean(source, target, outcome="y", covariates=["x"], **weights)
    assert facts["estimate"] == pytest.approx(mean.estimate)
    report = nnmatch.shift_report(source[["x", "w"]], target, **weights)
    assert_allclose(pd.read_csv("w.csv")["weight"], report.weights, rtol=1e-6)


@pytest.mark.parametrize(
    "name", ["mean, exp(a) + exp(b)", "squared error, curved", "mean, gamma costs"]
)
def test_a_steep_rise_beyond_the_source_is_followed(name):
    found = shift_coverage.summary(name, range(30))
    assert abs(found["bias / error"]) < 0.6
    assert found["coverage"] > 85


@pytest.mark.parametrize("has_names", [True, False])
def test_weights_and_clusters_may_be_columns_that_the_model_never_saw(has_names):
    w, ids = 1 + np.arange(600) % 3, np.arange(600) // 2
    model = LINE if has_names else SimpleNamespace(predict=lambda x: LINE.predict(x))
    expected = nnmatch.target_score(
        model, X, Y, TARGET, sample_weight=w, target_weight=w, cluster=ids
    )
    source = X.assign(w=w, id=ids)
    for name in ("w", "v"):
        target = TARGET.assign(**{name: w})
        roles = {"sample_weight": "w", "target_weight": name, "cluster": "id"}
        assert_same(nnmatch.target_score(model, source, Y, target, **roles), expected)
    with pytest.raises(ValueError, match="X_target lacks 'a'"):
        nnmatch.target_score(model, source, Y, target.drop(columns="a"), **roles)
    with pytest.raises(ValueError, match=r"sample_weight.*'weight'"):
        nnmatch.target_score(model, X, Y, TARGET, sample_weight="weight")


def test_a_weight_may_also_be_a_feature():
    source, target = X.assign(w=1 + X["e"] ** 2), TARGET.assign(w=1 + TARGET["e"] ** 2)
    model = LinearRegression().fit(source + 0.1, Y)
    named, given = (
        nnmatch.target_score(model, source, Y, target, target_weight=w) for w in ("w", target["w"])
    )
    assert_same(named, given)


def test_a_mean_with_gaps_in_its_covariates():
    def spoiled(rows, share):
        """A gap raises the outcome by 2."""
        is_gap = np.arange(600) % 10 < 10 * share
        kind = pd.Series(np.where(rows["d"] > 0, "p", "q")).where(rows["c"] < 1)
        return rows.assign(e=rows["e"].mask(is_gap), d=kind, y=rows["a"] + 2 * is_gap)

    source, target = spoiled(X, 0.2), spoiled(TARGET, 0.5)
    mean = nnmatch.target_mean(source, target, **ROLES)
    assert mean.estimate == pytest.approx(target["y"].mean(), abs=0.02)
    with pytest.raises(nnmatch.OverlapError):
        nnmatch.target_mean(spoiled(X, 0).assign(y=Y), spoiled(TARGET, 0.7), **ROLES)


def test_results_as_plain_values():
    score = nnmatch.target_score(LINE, X, Y, TARGET)
    facts = json.loads(json.dumps(score.to_dict()))
    assert (facts["outcome"], facts["estimate"]) == ("squared_error", score.estimate)
    assert facts["conf_int"] == list(score.conf_int())
    panel = nnmatch.calibrate(
        X.assign(k=np.arange(600) % 2), margins={"a": 0.2, "k": {0: 0.3, 1: 0.7}}
    )
    facts = json.loads(json.dumps(panel.to_dict()))
    assert facts["effective_sample_size"] == panel.effective_sample_size
    assert [(row["column"], row["level"]) for row in facts["margins"]] == [
        ("a", ""),
        ("k", 0),
        ("k", 1),
    ]
    assert [row["weighted"] for row in facts["margins"]] == pytest.approx([0.2, 0.3, 0.7])
