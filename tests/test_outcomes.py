"""Several outcomes in one call, and outcomes that are events."""

import numpy as np
import pytest

import nnmatch
from nnmatch.designs import matches
from tests.conftest import answer, assert_same, effect, match, weight

NAMES = ["y", "event", "y_gaps"]


@pytest.mark.parametrize("options", [{"missing_outcome": "drop"}, {"missing_outcome": "weight"}])
def test_each_outcome_gets_the_result_of_its_own_call(data, options):
    fits = effect(data, outcome=NAMES, outcome_model="auto", **options)
    for name in NAMES:
        assert_same(fits[name], effect(data, outcome=name, outcome_model="auto", **options))
    correlation = np.corrcoef([fits[name].influence for name in NAMES])
    errors = fits.to_frame().std_error.to_numpy()
    assert np.allclose(fits.covariance, correlation * np.outer(errors, errors))


def test_the_covariance_allows_for_clusters(data):
    fits = weight(data).estimate_effect(["y", "event"], cluster="school")
    sums = [fits[name].influence.groupby(data.school).sum() for name in fits]
    expected = np.corrcoef(sums)[0, 1] * fits["y"].std_error * fits["event"].std_error
    assert fits.covariance.loc["y", "event"] == pytest.approx(expected)


def test_outcomes_share_one_search(data, monkeypatch):
    searches, find = [], matches.find_balls
    monkeypatch.setattr(matches, "find_balls", lambda *a, **k: searches.append(1) or find(*a, **k))
    effect(data, outcome=["y", "event", "survey"], outcome_model="auto")
    assert len(searches) == 2  # one into each arm


def test_p_values_are_adjusted(data):
    fits = match(data).estimate_effect(["event", "survey", "school"])
    frame = fits.to_frame().sort_values("p_value")
    holm = np.maximum.accumulate(frame.p_value * [3, 2, 1]).clip(0, 1)
    assert frame.p_adjusted.to_numpy() == pytest.approx(holm.to_numpy())
    bonferroni = fits.to_frame("bonferroni")
    assert np.allclose(bonferroni.p_adjusted, (3 * bonferroni.p_value).clip(0, 1))
    assert fits["survey"].over_matches([1, 2]).to_frame().estimate[2] == fits["survey"].estimate


def test_outcomes_and_arms_together(data):
    options = {"treatment": "region", "reference": "north"}
    fits = effect(data, outcome=["y", "event"], **options)
    assert_same(fits["event", "west"], effect(data, outcome="event", **options)["west"])
    assert fits["y"].p_value == effect(data, **options).p_value
    assert fits.covariance.shape == (4, 4)


@pytest.mark.parametrize("codes", [(1, 2), (2, 1), (-1, 1), ("Alive", "Died")])
@pytest.mark.parametrize("scale", ["ratio", "odds-ratio"])
def test_an_event_is_named_before_a_ratio_is_taken(data, codes, scale):
    coded = data.assign(status=np.where(data.event, codes[1], codes[0]))
    with pytest.raises(ValueError, match="event="):
        effect(coded, outcome="status", scale=scale)
    fit = effect(coded, outcome="status", scale=scale, event=codes[1])
    assert_same(fit, effect(data, outcome="event", scale=scale))
    assert f"status = {codes[1]}" in fit.summary()


def test_each_outcome_can_have_its_own_event(data):
    coded = data.assign(status=np.where(data.event, "Died", "Alive"))
    with pytest.raises(ValueError, match=r"event=\{'status': 'Died'\}"):
        effect(coded, outcome=["y", "status"])
    fits = effect(coded, outcome=["y", "status"], event={"status": "Alive"})
    assert fits["status"].estimate == pytest.approx(-effect(data, outcome="event").estimate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": 1}, "two values"),
        ({"outcome": "event", "event": 2}, "use one of 0, 1"),
        ({"outcome": ["y"], "event": {"z": 1}}, "not an outcome"),
        ({"outcome": []}, "empty"),
        ({"outcome": ["y", "y"]}, "more than once"),
    ],
)
def test_bad_outcomes(data, options, message):
    with pytest.raises(ValueError, match=message):
        effect(data, **options)


def test_the_limits_of_a_risk_stay_within_0_and_1(data):
    rare = data.assign(y=(data.index < 3) | (data.d == 1))
    with pytest.warns(nnmatch.SmallSampleWarning):
        fit = effect(rare)
    means = fit.means().to_frame()
    assert (means.conf_low["control"], means.conf_high["treated"], fit.conf_int()[1]) == (0, 1, 1)


@pytest.mark.parametrize("model", ["linear", None])
def test_the_corrected_weights_give_the_estimate(data, model):
    fit = effect(data, outcome_model=model)
    assert (fit.weights * (2 * data.d - 1)) @ data.y / len(data) == pytest.approx(answer(fit)[0])
