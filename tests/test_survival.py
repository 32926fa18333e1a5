"""Survival curves under the default models, in every kind of design."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib import pyplot

import nnmatch
from benchmarks.survival_cases import COVARIATES, potential, study
from nnmatch.cli import main

ROLES = {"treatment": "treated", "covariates": COVARIATES}
PLAIN = {"outcome_model": None, "censoring": "independent"}


def curves_of(table, design=nnmatch.match, **options):
    return design(table, **ROLES, **options).survival("time", "status")


@pytest.fixture(scope="module")
def table():
    return study("competing", 600, 0).assign(name="private", half=np.arange(600) % 2)


@pytest.fixture(scope="module")
def design(table):
    return nnmatch.match(table, **ROLES)


@pytest.fixture(scope="module")
def curves(design):
    return design.survival("time", "status")


@pytest.mark.parametrize("case", ["non-linear", "censoring"])
def test_the_default_finds_the_truth_where_kaplan_meier_does_not(case):
    _, _, times, _, _ = potential(case, 400_000, np.random.default_rng(1))
    design = nnmatch.weight(study(case, 12_000, 0), **ROLES, check_overlap=False)
    curves = design.survival("time", "status")
    risk = np.diff((times <= 5).mean(axis=1))[0]
    mean = np.diff(np.minimum(times, 5).mean(axis=1))[0]
    for effect, truth in ((curves.risk(5), risk), (curves.restricted_mean(5), mean)):
        assert abs(effect.estimate - truth) < 2.5 * effect.std_error
    plain = design.survival("time", "status", **PLAIN).risk(5)
    assert abs(plain.estimate - risk) > 3 * plain.std_error


def test_censoring_weights_alone_are_right_for_times_in_whole_years():
    rng, n = np.random.default_rng(0), 40_000
    x = rng.integers(2, size=n)
    event, lost = rng.geometric(0.1 + 0.3 * x), rng.geometric(0.1 + 0.4 * x)
    table = pd.DataFrame({"x": x, "d": rng.integers(2, size=n), "status": event <= lost})
    table["time"] = np.minimum(event, lost)
    design = nnmatch.weight(table, treatment="d", covariates=["x"], scheme="none")
    for mean in design.survival("time", "status").risk(3).means().to_frame().itertuples():
        assert abs(mean.estimate - (1 - (0.9**3 + 0.6**3) / 2)) < 3 * mean.std_error


def test_without_censoring_or_models_a_risk_is_a_mean(table):
    seen = table.assign(status=1, early=table["time"] <= 2)
    for design in (nnmatch.match(seen, **ROLES), nnmatch.weight(seen, **ROLES)):
        risk = design.survival("time", "status", outcome_model=None).risk(2)
        mean = design.estimate_effect("early", outcome_model=None)
        assert (risk.estimate, risk.std_error) == pytest.approx((mean.estimate, mean.std_error))


def test_curves_rise_within_their_limits(curves):
    for _, curve in curves.to_frame().groupby("arm"):
        assert curve["estimate"].is_monotonic_increasing
        ordered = curve[["band_low", "conf_low", "estimate", "conf_high", "band_high"]].to_numpy()
        assert (np.diff(ordered, prepend=0, append=1) >= 0).all()


def test_the_restricted_mean_is_the_area_above_the_curve(table):
    curves = curves_of(table.assign(time=np.ceil(table["time"])))
    risks = curves.to_frame([0, 1, 2, 3])["estimate"].groupby("arm").sum()
    means = curves.restricted_mean(4).means().to_frame()["estimate"]
    np.testing.assert_allclose(means, 4 - risks[means.index])


def test_the_curve_is_the_doubly_robust_estimate_where_that_is_monotone(table):
    inner = curves_of(table.assign(time=np.ceil(table["time"])))._curves
    payoff = inner.payoff(inner.times <= 3)
    np.testing.assert_allclose(inner.analyse("", payoff).means, inner._scored("", payoff, 0).means)


def test_a_list_of_times_is_a_family(curves):
    family = curves.risk([2, 2.01, 5], scale="ratio")
    assert family[5].estimate == curves.risk(5, scale="ratio").estimate
    covariance = family.covariance.to_numpy()
    assert covariance[0, 1] > 0.95 * np.sqrt(covariance[0, 0] * covariance[1, 1])


def test_row_order_and_units_of_time_do_not_matter(table, curves):
    shuffled = table.sample(frac=1, random_state=0)
    other = curves_of(shuffled.assign(time=pd.to_timedelta(shuffled["time"], unit="h")), n_jobs=1)
    for found, expected in (
        (other.risk(pd.Timedelta(hours=4)), curves.risk(4)),
        (other.risk(4 / 24), curves.risk(4)),
        (other.hazard_ratio(), curves.hazard_ratio()),
    ):
        assert found.conf_int() == pytest.approx(expected.conf_int(), rel=1e-7)


def test_the_marginal_hazard_ratio_and_its_error_match_cox_in_a_trial():
    rng, n = np.random.default_rng(0), 4000
    table = pd.DataFrame({"x": rng.normal(size=n), "d": rng.integers(3, size=n)})
    event, lost = rng.exponential(2.0 ** -table["d"]), rng.uniform(0, 2, n)
    table = table.assign(time=np.minimum(event, lost), status=event < lost)
    design = nnmatch.weight(table, treatment="d", covariates=["x"], reference=0)
    ours, cox = (design.survival("time", "status", **kind).hazard_ratio() for kind in ({}, PLAIN))
    columns = ["estimate", "std_error"]
    np.testing.assert_allclose(ours.to_frame()[columns], cox.to_frame()[columns], rtol=0.06)
    low, high = ours.contrast(2, 1).conf_int(0.01)
    assert low < 2 < high


def test_crossing_hazards_are_named():
    with pytest.warns(nnmatch.NnmatchWarning, match="far from proportional"):
        curves_of(study("crossing", 1500, 0)).hazard_ratio()


def test_late_entrants_are_named():
    with pytest.warns(nnmatch.OverlapWarning, match="almost no chance of being followed"):
        curves_of(study("late entry", 1500, 0)).risk(6)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "optimal", "caliper": 0.5, "metric": "logit"},
        {"method": "full", "metric": "logit"},
        {"estimand": "ATT", "exact": ["half"]},
        {"scheme": "overlap"},
        {"scheme": "entropy"},
        {"scheme": "cbps"},
    ],
    ids=str,
)
def test_every_design_gives_much_the_same(table, curves, options):
    design = (nnmatch.weight if "scheme" in options else nnmatch.match)(table, **ROLES, **options)
    usual = curves.risk(4)
    for kind in ({}, PLAIN):
        found = design.survival("time", "status", **kind)
        assert abs(found.risk(4).estimate - usual.estimate) < 2 * usual.std_error
        assert 0.7 < found.risk(4).std_error / usual.std_error < 1.5
        assert 0.7 < found.hazard_ratio().std_error / curves.hazard_ratio().std_error < 1.5


def test_copies_count_once_as_a_cluster_or_as_survey_weights(table):
    copies = np.where(table["x0"] > 0, 3, 1)
    repeated = table.assign(unit=table.index).loc[table.index.repeat(copies)]
    clustered = nnmatch.weight(repeated, **ROLES).survival(
        "time", "status", **PLAIN, cluster="unit"
    )
    design = nnmatch.weight(table.assign(w=copies), **ROLES, sample_weight="w")
    weighted = design.survival("time", "status", **PLAIN)
    for ask in (lambda c: c.risk(4), lambda c: c.restricted_mean(4), lambda c: c.hazard_ratio()):
        assert ask(clustered).estimate == pytest.approx(ask(weighted).estimate)
        assert ask(clustered).std_error == pytest.approx(ask(weighted).std_error, rel=0.04)


def test_subgroups_and_schemes_are_estimated_anew(table, curves):
    alone = curves_of(table[table["half"] == 1]).risk(4)
    assert curves.by("half", 4)[1].conf_int() == pytest.approx(alone.conf_int())
    with pytest.raises(ValueError, match="measured before treatment"):
        curves.by("status", 4)
    schemes = curves.compare(4, ["ipw"])
    assert schemes["matching"].estimate == pytest.approx(curves.risk(4).estimate)
    by_weights = curves_of(table, nnmatch.weight).risk(4)
    assert schemes["ipw"].conf_int() == pytest.approx(by_weights.conf_int())


def test_e_values(curves):
    def e_value(ratio):
        ratio = max(ratio, 1 / ratio)
        return ratio + np.sqrt(ratio * (ratio - 1))

    ratio = curves.risk(4, scale="ratio").estimate
    assert curves.risk(4).sensitivity().e_value == pytest.approx(e_value(ratio))
    root = np.sqrt(curves.hazard_ratio().estimate)
    expected = e_value((1 - 0.5**root) / (1 - 0.5 ** (1 / root)))
    assert curves.hazard_ratio().sensitivity().e_value == pytest.approx(expected)


def test_the_plot_counts_those_at_risk(table):
    labelled = table.copy()
    labelled.attrs["labels"] = {"time": "Years since surgery"}
    ax = curves_of(labelled, nnmatch.weight).plot()
    assert ax.get_xlabel() == "Years since surgery"
    followed = table["time"][table["treated"] == 1]
    counts = [str((followed >= tick).sum()) for tick in ax.get_xticks()]
    assert [text.get_text() for text in ax.texts][2 : 2 + len(counts)] == counts
    pyplot.close(ax.figure)


def test_the_report_of_three_arms_repeats_itself(table):
    data = table.assign(dose=np.where(table["half"] & table["treated"], "<b>", table["treated"]))
    design = nnmatch.weight(data, treatment="dose", covariates=COVARIATES, reference="0")
    curves = design.survival("time", "status", cause=2)
    page = curves.report(at=4, schemes=["entropy"])
    assert "<b>" not in page
    assert "cause-specific" in page
    names = {"nnmatch": nnmatch, "data": data}
    exec(page.split("<pre>")[1].split("</pre>")[0].replace("&#39;", "'"), names)
    assert names["curves"].risk(4)["<b>"].estimate == curves.risk([4])[4, "<b>"].estimate


def test_a_pickle_keeps_only_the_columns_in_use(curves):
    for result in (curves, curves.risk(4)):
        assert b"private" not in pickle.dumps(result)
    assert pickle.loads(pickle.dumps(curves)).risk(4).estimate == curves.risk(4).estimate


def test_the_command(table, curves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("cohort.csv", index=False)
    words = (
        "survival cohort.csv --time time --event status --treatment treated --at 2,4 --by half "
        f"--covariates {','.join(COVARIATES)} --json --curves curves.csv --plot curves.svg "
        "--matched rows.csv --matched-prefix m_"
    )
    facts = json.loads(CliRunner().invoke(main, words).stdout)
    assert facts["risks"][1]["estimate"] == pytest.approx(curves.risk(4).estimate)
    assert len(facts["subgroups"]) == 2
    np.testing.assert_allclose(pd.read_csv("curves.csv")["band_low"], curves.to_frame()["band_low"])
    np.testing.assert_allclose(pd.read_csv("rows.csv")["m_weight"], curves.design.weights)
    assert "At risk" in (tmp_path / "curves.svg").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": lambda t: t["time"] - 1}, "negative or infinite"),
        ({"time": lambda t: t["time"].where(t["status"] > 0)}, "last seen"),
        ({"time": pd.Timestamp("2020-01-01")}, "holds dates"),
        ({"status": lambda t: t["status"].clip(upper=1) + 1}, "coded 1, 2, with no 0"),
        ({"status": lambda t: t["status"].replace(0, 9)}, "with no 0"),
        ({"status": lambda t: t["status"] * t["treated"]}, "None of the .* control units"),
        ({"status": lambda t: t["status"] * 2}, "cause=1 never occurs"),
        ({"status": lambda t: t["time"]}, "code it 0 for censored"),
    ],
)
def test_bad_columns_are_refused(table, change, message):
    with pytest.raises(ValueError, match=message):
        curves_of(table.assign(**change))


def test_rows_without_a_time_can_be_dropped(table):
    gaps = nnmatch.match(table.assign(time=table["time"].mask(table.index < 20)), **ROLES)
    found = gaps.survival("time", "status", missing_outcome="drop").risk(4)
    assert found.estimate == pytest.approx(curves_of(table[20:]).risk(4).estimate)


def test_a_time_that_is_too_late_names_the_latest(curves):
    with pytest.raises(ValueError, match=r"latest time that works is ([\d.]+)\.$") as refusal:
        curves.risk(9)
    assert curves.risk(float(str(refusal.value).split()[-1][:-1])).std_error > 0
    for at in (-1, "5", pd.Timedelta(days=1), [], [2, 2]):
        with pytest.raises(ValueError, match=r"^(at=|`at` must)"):
            curves.risk(at)


def test_events_without_a_zero_compete_only_if_the_user_says_that_nobody_is_censored(table):
    ended = table[table["status"] > 0]
    design = nnmatch.weight(ended, **ROLES, scheme="none")
    risk = design.survival("time", "status", censoring="none").risk(3)
    shares = ((ended["status"] == 1) & (ended["time"] <= 3)).groupby(ended["treated"]).mean()
    assert risk.estimate == pytest.approx(shares.diff().iloc[1])
    with pytest.raises(ValueError, match="has the code 0"):
        nnmatch.match(table, **ROLES).survival("time", "status", censoring="none")


def test_a_labelled_event_is_read_by_its_codes(table, curves, tmp_path):
    labels = {"status": {0: "Alive", 1: "Relapsed", 2: "Died"}}
    table.astype({"treated": int}).to_stata(tmp_path / "t.dta", value_labels=labels)
    labelled = curves_of(nnmatch.read(tmp_path / "t.dta"))
    assert labelled.risk(3).estimate == pytest.approx(curves.risk(3).estimate)


def test_curves_without_a_model_warn_of_the_bias_that_is_left():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    treated = rng.random(3000) < 0.15 + 0.5 * (np.abs(x) > 1)  # which a logit cannot see
    table = pd.DataFrame({"x": x, "d": treated, "t": rng.exponential(np.exp(-x * x)), "dead": 1})
    design = nnmatch.weight(table, treatment="d", covariates=["x"])
    with pytest.warns(nnmatch.CovariateWarning, match="still differ in 'x'"):
        design.survival("t", "dead", outcome_model=None)
    assert not design.survival("t", "dead").design.to_dict()["warnings"]
