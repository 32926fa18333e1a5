"""A 0/1 outcome's clinical reading, against the textbook formulas for a two-by-two table."""

import numpy as np
import pytest

import nnmatch
from nnmatch.display.risks import number_needed, percent_places
from tests.conftest import effect, weight


def test_crude_figures_are_the_two_by_two_tables(data):
    data = data.assign(event=data["event"].where(data["y_gaps"].notna()))
    frame = effect(data, outcome="event", missing_outcome="weight").risks().to_frame()
    counts = data.groupby("d")["event"].agg(["sum", "count"])
    (c, m), (a, n) = counts.to_numpy()
    assert frame.loc["risk_treated", ["events", "n"]].tolist() == [a, n]
    p, q, z = a / n, c / m, 1.959964 * np.array([0, -1, 1])
    expected = {
        "difference": p - q + z * np.sqrt(p * (1 - p) / n + q * (1 - q) / m),
        "ratio": p / q * np.exp(z * np.sqrt(1 / a - 1 / n + 1 / c - 1 / m)),
        "odds_ratio": a * (m - c) / (c * (n - a))
        * np.exp(z * np.sqrt(1 / a + 1 / c + 1 / (n - a) + 1 / (m - c))),
    }  # fmt: skip
    for measure, values in expected.items():
        np.testing.assert_allclose(frame.filter(like="crude").loc[measure], values, rtol=1e-6)
    assert frame.loc["nnt", "crude"] == pytest.approx(1 / abs(p - q))


def test_adjusted_figures_are_the_effects_on_each_scale(data):
    design = weight(data, sample_weight="survey")
    options = {"outcome_model": "linear", "cluster": "school"}
    frame = design.estimate_effect("event", scale="ratio", **options).risks().to_frame()
    unweighted = weight(data, "none", sample_weight="survey")
    for scale in ("difference", "ratio", "odds-ratio"):
        adjusted = design.estimate_effect("event", scale=scale, **options)
        crude = unweighted.estimate_effect("event", scale=scale, cluster="school")
        expected = [x for fit in (crude, adjusted) for x in (fit.estimate, *fit.conf_int())]
        assert frame.loc[scale.replace("-", "_")].tolist()[2:] == pytest.approx(expected)


def test_the_summary_reads_in_percent(data):
    fit = effect(data, outcome="event")
    treated, text = data.query("d == 1")["event"], " ".join(str(fit).split())
    assert f"Risk if treated {fit.means()['treated'].estimate:.1%}" in text
    assert f"crude {treated.mean():.1%}, {treated.sum()} / {len(treated)}" in text
    assert f"Risk difference {100 * fit.estimate:.1f} points" in text
    assert f"Needed to treat {np.ceil(1 / fit.estimate):.0f} for one more event" in text
    assert "Risk" not in str(effect(data))
    with pytest.raises(ValueError, match="need a 0/1 outcome"):
        effect(data).risks()


def test_each_arm_has_its_risk_and_its_contrasts(data):
    fits = effect(data, outcome="event", treatment="region", reference="west")
    frame, pair = fits.risks().to_frame(), fits.contrast("north", "south")
    assert frame.loc["risk_north", "events"] == data.query("region == 'north'")["event"].sum()
    assert frame.loc["difference_south", "adjusted"] == fits["south"].estimate
    assert pair.risks().to_frame().loc["difference", "adjusted"] == pair.estimate
    assert "Risk if west" in str(fits)
    assert "Risk if west" not in str(pair)


def test_an_arm_without_events_has_no_ratio(data):
    with pytest.warns(nnmatch.SmallSampleWarning):
        fit = effect(data.assign(event=data["event"] * data["d"]), outcome="event")
    assert fit.risks().to_frame().loc["ratio"].isna().all()
    assert "Risk ratio undefined; crude undefined" in " ".join(str(fit).split())


@pytest.mark.parametrize(
    ("difference", "words"),
    [
        ((-0.1, -0.15, -0.05), "10 for one fewer event (7 to 20)"),
        ((0.03, -0.02, 0.08), "34 for one more event (13 or more)"),
        ((0.5, np.nan, np.nan), "2 for one more event"),
        ((0.0, -0.1, 0.1), "undefined"),
    ],
)
def test_the_number_needed_to_treat_rounds_up(difference, words):
    assert number_needed({"estimate": difference[0], "conf_int": difference[1:]}, True) == words


def test_rare_risks_keep_two_digits():
    assert [percent_places(0.0, risk) for risk in (0.0, 0.25, 0.0042, 0.00003)] == [1, 1, 2, 4]
