"""The flow of rows: every one is accounted for, under its own reason."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib import pyplot

from tests.conftest import effect, match, weight


@pytest.fixture
def lossy(data):
    table = data.astype({"d": float})
    table.loc[:2, "d"] = np.nan
    table.loc[2:9, "x1"] = np.nan
    table.loc[8:11, "x2"] = np.nan
    table.loc[20:24, "survey"] = 0
    table.loc[table.index[table["d"] == 1][-6:], "region"] = "island"
    return table


@pytest.fixture
def design(lossy):
    return effect(
        lossy, outcome="y_gaps", missing="drop", missing_outcome="drop", sample_weight="survey",
        trim=(0.2, 0.7), exact="region", unmatched="drop", caliper=0.9, estimand="ATT",
        labels={"x1": "Age", "y_gaps": "Income"},
    ).design  # fmt: skip


def test_every_row_is_accounted_for(lossy, design):
    flow = design.flow()
    frame = flow.to_frame()
    assert frame.index.tolist() == [
        "In the table", "Missing d", "Missing Age or x2", "Survey weight of 0", "Missing Income",
        "Propensity outside 0.2 to 0.7", "No partner in the exact stratum",
        "No match within the caliper", "Not chosen as a match", "In the analysis",
    ]  # fmt: skip
    complete = lossy.iloc[12:].query("survey > 0")
    no_outcome = complete.loc[complete["y_gaps"].isna(), "d"]
    assert frame["excluded"].tolist()[:5] == [0, 3, 9, 5, len(no_outcome)]
    assert frame.loc["Missing Income", "excluded_treated"] == no_outcome.sum()
    assert frame.loc["Not chosen as a match", "excluded_treated"] == 0
    assert (frame["remaining"] == len(lossy) - frame["excluded"].cumsum()).all()
    kept = lossy["d"][design.kept]
    assert frame.iloc[-1].tolist()[3:] == [len(kept), kept.sum(), (kept == 0).sum()]
    assert frame["remaining_treated"].iloc[0] == lossy["d"].sum()
    assert "Age, 7; x2, 4" in flow.notes[0]


def test_a_subgroup_and_weights_of_zero_are_reasons(data):
    north = effect(data).by("region")["north"].design.flow().to_frame()
    assert north.loc["Outside the subgroup", "excluded"] == (data["region"] != "north").sum()
    own = weight(data, 1.0 * (data["x3"] > 0)).flow().to_frame()
    assert own.loc["Weight of 0", "excluded"] == (data["x3"] == 0).sum()
    assert weight(data).flow().to_frame()["remaining"].tolist() == [240, 240]


def test_several_arms_count_the_unmatched_who_serve_as_matches(data):
    design = match(data, treatment="region", reference="south", caliper=0.7)
    flow = design.flow()
    last = flow.to_frame().iloc[-1]
    assert last["remaining_west"] == (design.kept & (data["region"] == "west")).sum()
    donors = design.to_dict()["n_unmatched"] - (~design.kept).sum()
    assert donors > 0
    assert f"{donors} rows" in flow.notes[-1]


@pytest.mark.parametrize("n_arms", [2, 4, 8])
def test_the_diagrams_words_stay_in_their_boxes(data, design, n_arms):
    if n_arms > 2:
        arms = (data["school"] % n_arms).map(r"a $\long$ name for arm {}".format)
        table = data.assign(arm=arms, x1=data["x1"].where(data.index > 5))
        design = weight(table, treatment="arm", reference=arms[0], missing="drop")
    ax = design.flow().plot()
    pyplot.close(ax.figure)
    ax.figure.draw_without_rendering()
    boxes = [patch.get_window_extent() for patch in ax.patches]
    texts = [text for text in ax.texts if text.get_text()]
    assert any(f"In the analysis: {design.kept.sum()}" in text.get_text() for text in texts)
    for box, text in zip(boxes, texts, strict=True):
        assert all(box.contains(*corner) for corner in text.get_window_extent().corners())
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
