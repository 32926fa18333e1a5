"""Subgroups over several columns, and the effect curve."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.stats import norm, t

import nnmatch
from nnmatch.estimation.estimates import Estimate, Estimates
from tests.conftest import X, assert_same, effect, simulate, weight

AT = [-1, 0, 0.5, 1]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_a_table_holds_the_whole_and_each_column(data):
    fit = effect(data.assign(old=1 * (data.x3 > 2)), outcome="event")
    table = fit.by(["region", "old", (data.x1 > 0).rename("high")])
    frame = table.to_frame()
    assert_same(table["overall"], fit)
    assert list(frame.index[:2]) == [("overall", ""), ("region", "north")]
    assert_same(table["region", "west"], effect(data[data.region == "west"], outcome="event"))
    assert table.p_interaction["old"] == table["old"].p_value == fit.by("old").p_value
    counts = data[data.d == 1].groupby("region").event.agg(["size", "sum"])
    assert_allclose(frame.loc["region"][["n_treated", "events_treated"]], counts)
    assert table.covariance.loc[("region", "north"), ("region", "west")] == pytest.approx(0)
    assert table.covariance.loc[("region", "north"), ("overall", "")] > 0
    assert "old: 1" in str(table) and "high: True" in str(table)
    ax = table.plot()
    names = [text.get_text() for text in ax.get_yticklabels()]
    assert names == "Overall region north south west old 0 1 high False True".split()  # noqa: SIM905
    assert f"{counts['sum'].iloc[0]} / {counts['size'].iloc[0]}" in [
        cell.get_text() for cell in ax.texts
    ]


def test_a_table_of_several_arms():
    data = simulate(600)
    fits = effect(data, treatment="region", reference="north")
    table = fits.by(["d", data.x1 > 0])
    assert_same(table["overall", "", "west"], fits["west"])
    assert_same(table["d", 1, "south"], fits.by("d")[1, "south"])
    assert "x1: True, west" in str(table) and table.plot()


def test_a_series_is_aligned_and_leaves_the_covariate_of_its_name_alone(data):
    data = data.set_axis(data.index[::-1] * 3)
    halves, fit = pd.cut(data.x1, [-9, 0, 9]), effect(data, trim=0.2)
    expected = effect(data.assign(half=halves), trim=0.2).by("half").to_frame()
    for given in (halves, halves.sample(frac=1, random_state=0), halves.array):
        assert_allclose(fit.by(given).to_frame().iloc[:, :-1], expected.iloc[:, :-1])
    for given, message in [
        (halves.reset_index(drop=True), "does not have the table's index"),
        (halves.to_numpy()[1:], "one for each row"),
        (data.y > 10, "before treatment"),
        (pd.cut(data.x1, [0, 1, 9]), "missing values in"),
        ([], "one column or more"),
        ([halves, data.x1 > 1], "different names"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.by(given)


@pytest.mark.parametrize("scale", ["difference", "ratio", "odds-ratio"])
@pytest.mark.parametrize("estimand", ["ATE", "ATT"])
def test_subgroups_add_up_to_the_whole_when_nothing_is_borrowed(data, estimand, scale):
    roles = {"covariates": "region", "estimand": estimand, "sample_weight": "survey"}
    fit = weight(data, **roles).estimate_effect("event", scale=scale, outcome_model=None)
    table = fit.by("region")
    (whole,) = table._wholes
    assert whole.estimate.shown(whole.average) == pytest.approx(fit.estimate)
    assert table.to_frame()["share"].sum() == pytest.approx(1)
    assert "can borrow" not in " ".join(table.notes)


def test_subgroups_that_miss_the_whole_say_why():
    data = simulate(1000)
    fit = effect(data, covariates=["x2", "x3"])  # the subgroups adjust for what the whole does not
    for table in (fit.by(data.x1 > 0), fit.by([data.x1 > 0])):
        assert "its own weights and outcome model" in " ".join(table.notes)


def test_a_curve_with_no_model_is_a_regression_in_each_arm(data):
    design = weight(data)
    curve = design.estimate_effect("y", outcome_model=None).curve("x1", AT, knots=2)
    lines = [
        np.polyval(np.polyfit(rows.x1, rows.y, 1, w=design.weights[rows.index] ** 0.5), AT)
        for _, rows in data.groupby("d")
    ]
    assert_allclose(curve.to_frame()["estimate"], lines[1] - lines[0])


def test_a_curve_with_a_knot_at_each_value_gives_each_values_difference(data):
    fit = weight(data, "none").estimate_effect("y")
    curve = fit.curve("x3", knots=9).to_frame()
    cells = data.groupby(["d", "x3"]).y.agg(["mean", "sem", "size"])
    assert_allclose(curve["estimate"], cells["mean"][1] - cells["mean"][0])
    left_out = cells["sem"] * np.sqrt(cells["size"] / (cells["size"] - 1))
    widest = t.ppf(0.975, cells["size"].min() - 1) / norm.ppf(0.975)
    assert (curve["std_error"] / np.hypot(left_out[1], left_out[0])).between(1, widest).all()


@pytest.mark.parametrize("options", [{"outcome_model": "auto"}, {"estimand": "ATT"}])
def test_the_band_holds_the_true_curve(options):
    curve = effect(simulate(4000), n_matches=8, **options).curve("x1", AT)
    frame, true = curve.to_frame(), 1 + np.array(AT)
    assert ((frame.band_low < true) & (true < frame.band_high)).all()
    assert ((frame.band_low < frame.conf_low) & (frame.std_error < 0.2)).all()
    assert_allclose(np.diag(curve.covariance), frame.std_error**2)
    assert curve.p_value < 0.001 and curve[0.5].estimate == frame.estimate[0.5]
    assert_allclose(curve.plot().lines[0].get_ydata(), frame.estimate)


def test_the_band_is_sidaks_for_independent_estimates_and_the_interval_for_equal_ones():
    members = (Estimate(0.0, 1.0),) * 5
    sidak = norm.isf((1 - 0.95**0.2) / 2)
    assert Estimates(members, np.eye(5)).band()[0, 1] == pytest.approx(sidak, rel=0.01)
    assert Estimates(members, np.ones((5, 5))).band()[0, 1] == pytest.approx(1.96, rel=0.02)
    pair = Estimates((Estimate(0.0, 1.0), Estimate(2.5, 1.0)), np.eye(2))
    assert pair.constancy_test() == pytest.approx(pair.difference(0, 1).p_value, abs=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "school", "sample_weight": "survey"},
        {"outcome": "y_gaps", "missing_outcome": "weight"},
        {"outcome": "event", "scale": "ratio", "outcome_model": "matched-linear"},
        {"cross_fit": 2},
    ],
)
def test_a_curve_depends_on_neither_row_order_nor_units(data, options):
    curve = effect(data, **options).curve("x1", AT)
    other = effect(data.sample(frac=1, random_state=0), **options).curve(
        1e6 * data.x1, 1e6 * np.array(AT)
    )
    assert_allclose(curve.to_frame(), other.to_frame(), rtol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(curve)).to_frame(), curve.to_frame())


def test_a_curve_of_one_arm_among_several_and_one_outcome_among_several(data):
    roles = {"treatment": "region", "reference": "north", "cluster": "school"}
    among = effect(data, outcome=["y", "event"], **roles)["y"]
    alone = effect(data, **roles)["west"].curve("x1", AT).to_frame()
    assert_allclose(among["west"].curve("x1", AT).to_frame(), alone)
    reverse = among.contrast("north", "west").curve("x1", AT).to_frame()
    assert_allclose(reverse["band_high"], -alone["band_low"])


def test_impossible_curves(data):
    fit = effect(data)
    for column, options, message in [
        ("region", {}, "holds text"),
        ("event", {}, "at least 3 values"),
        ("y", {}, "before treatment"),
        ("y_gaps", {}, "missing values in"),
        ("x1", {"at": [0, 50]}, "has 50, but the arms can be compared only"),
        ("x1", {"at": [np.nan]}, "compared only"),
        ("x1", {"at": []}, "must list 1 to"),
        ("x1", {"at": "low"}, "must list 1 to"),
        ("x1", {"knots": 1}, "knots"),
        ("x1", {"knots": 99}, "above the limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.curve(column, **options)


def test_subgroups_and_curves_are_pooled_over_imputations(data):
    data = data.assign(x1=data.x1.mask(data.school < 8), region=data.region.mask(data.school > 35))
    fit = effect(data, covariates=[*X, "region"], missing="impute", n_imputations=3)
    table, curve = fit.by(["region", "event"]), fit.curve("x1")
    west = nnmatch.pool([copy.by("region")["west"] for copy in fit.imputations])
    assert_same(table["region", "west"], west)
    assert_same(table["overall"], fit)
    assert table.to_frame().loc["event"]["n_treated"].sum() == data.d.sum()
    assert table.p_interaction["region"] == fit.by("region").p_value
    assert_same(curve[0], nnmatch.pool([copy.curve("x1", 0)[0] for copy in fit.imputations]))
    frame = curve.to_frame()
    assert (frame.band_low < frame.conf_low).all() and table.plot() and curve.plot()
