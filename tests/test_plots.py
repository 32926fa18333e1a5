"""The plots, judged by what they put on the axes."""

import subprocess
import sys
from io import BytesIO

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from nnmatch.display import plots

AWKWARD = ["_hidden", r"$\notacommand$", "cost in $ and $^"]


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def draw(ax):
    ax.figure.savefig(BytesIO(), format="png", dpi=30)
    return ax


def texts(artists):
    return [artist.get_text() for artist in artists]


def estimates(rows, index=None):
    return pd.DataFrame(rows, index, ["estimate", "conf_low", "conf_high"], dtype=float)


def units(n):
    rng = np.random.default_rng(0)
    chance = rng.beta(2, 4, n)
    return pd.DataFrame(
        {
            "treated": rng.random(n) < chance,
            "propensity": chance,
            "weight": rng.exponential(size=n),
            "unsupported": chance < 0.02,
        }
    )


def test_love_puts_the_worst_first_with_a_marker_per_scheme(ax):
    smd = pd.DataFrame(
        {"before": [0.1, -0.5, np.nan], "ipw": [0.02, 0.03, np.nan], "entropy": 0.0}, list("abc")
    )
    assert draw(plots.love(smd, ax=ax)) is ax
    assert texts(ax.get_yticklabels()) == ["b", "a", "c"]
    assert ax.yaxis_inverted()
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), [0.5, 0.1, np.nan])
    assert len({(line.get_marker(), line.get_mfc() == "white") for line in ax.lines[:3]}) == 3


def test_love_says_when_it_leaves_covariates_out(ax):
    plots.love(pd.DataFrame({"before": np.arange(500) / 500}), ax=ax)
    assert texts(ax.get_yticklabels())[0] == "499"
    assert ax.get_ylabel() == "The 80 worst balanced of 500"


def test_love_of_no_schemes_is_empty(ax):
    assert not texts(draw(plots.love(pd.DataFrame(), ax=ax)).get_yticklabels())


def test_sixty_long_names_stay_apart_and_on_the_page():
    from matplotlib import pyplot

    names = [f"{'a very long name ' * 8}: level {level}" for level in range(60)]
    ax = plots.love(pd.DataFrame({"before": np.linspace(1, 0, 60), "after": 0.01}, names))
    pyplot.close(ax.figure)
    ax.figure.draw_without_rendering()
    labels = ax.get_yticklabels()
    boxes = [label.get_window_extent() for label in labels]
    assert len(set(texts(labels))) == 60
    assert min(box.x0 for box in boxes) >= 0
    assert all(boxes[row].y0 >= boxes[row + 1].y1 for row in range(59))
    assert ax.get_position().width > 0.45


def test_names_are_not_typeset_or_hidden(ax):
    draw(plots.love(pd.DataFrame(np.diag([3.0, 2, 1]), AWKWARD, AWKWARD), ax=ax))
    assert texts(ax.get_yticklabels()) == texts(ax.get_legend().get_texts()) == AWKWARD
    ax.clear()
    frame = estimates([[1, 0, 2]] * 3, pd.Index(AWKWARD, name=AWKWARD[1]))
    draw(plots.forest(frame, scale="difference", ax=ax))
    assert texts(ax.get_yticklabels()) == AWKWARD
    assert ax.get_ylabel() == AWKWARD[1]


@pytest.mark.parametrize(
    ("scale", "kind", "null"),
    [("difference", "linear", 0), ("ratio", "log", 1), ("odds-ratio", "log", 1)],
)
def test_no_effect_is_marked_and_in_view(ax, scale, kind, null):
    frame = estimates([[3, 2, 4.5], [4, 3, 5]], [1, 8])
    draw(plots.forest(frame, scale=scale, ax=ax))
    assert (ax.get_xscale(), ax.lines[-1].get_xdata()[0]) == (kind, null)
    assert null - 1 < ax.get_xlim()[0] < null < 5 < ax.get_xlim()[1] < 7
    other = draw(plots.over_matches(frame, chosen=8, scale=scale, ax=Figure().subplots()))
    assert (other.get_yscale(), other.lines[-1].get_ydata()[0]) == (kind, null)
    assert null - 1 < other.get_ylim()[0] < null < 5 < other.get_ylim()[1] < 7
    assert other.lines[1].get_xydata().tolist() == [[8, 4]]


@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_forest_keeps_a_row_for_what_failed(ax, scale):
    frame = estimates([[2, 1.5, 3], [np.nan] * 3, [1.25, np.nan, np.nan], [2, 0, np.inf]])
    draw(plots.forest(frame, scale=scale, ax=ax))
    assert texts(ax.child_axes[0].get_yticklabels()) == [
        "2.00 (1.50 to 3.00)",
        "failed",
        "1.25 (no interval)",
        "2.00 (0.00 to inf)",
    ]
    nothing = draw(plots.forest(frame.iloc[[1]], scale=scale, ax=Figure().subplots()))
    assert texts(nothing.child_axes[0].get_yticklabels()) == ["failed"]


def test_a_million_units_become_a_few_bars(ax):
    many = units(1_000_000)
    draw(plots.overlap(many, ax=ax))
    shares = [bars.get_data().values.sum() for bars in ax.patches if bars.get_fill()]
    assert shares == pytest.approx([1, -1])
    assert "No comparable units" in texts(ax.get_legend().get_texts())
    other = draw(plots.weights(many, ax=Figure().subplots()))
    assert sum(bars.get_data().values.sum() for bars in other.patches) == len(many)
    assert len(ax.patches) + len(other.patches) < 10


def test_equal_and_zero_weights_are_drawn(ax):
    few = units(50).assign(treated=np.arange(50) < 20, weight=1.0 * (np.arange(50) < 43))
    draw(plots.weights(few, ax=ax))
    assert texts(ax.get_legend().get_texts()) == ["Treated", "Control (7 more at 0)"]


def test_contours_trace_no_effect_with_cf_d_across(ax):
    shares = np.linspace(0, 0.4, 30)
    bound = pd.DataFrame(2 - 8 * shares[:, None] - shares, shares, shares)
    points = pd.DataFrame({"cf_y": 0.1, "cf_d": 0.2}, AWKWARD)
    draw(plots.contours(bound, points, null=1, ax=ax))
    cf_d, cf_y = ax.collections[-1].get_paths()[0].vertices.T
    np.testing.assert_allclose(2 - 8 * cf_y - cf_d, 1)
    assert ax.lines[0].get_xydata().tolist() == [[0.2, 0.1]]
    assert texts(ax.get_legend().get_texts())[:3] == AWKWARD
    for flat in (0 * bound, np.nan * bound):
        assert not plots.contours(flat, points, null=1, ax=Figure().subplots()).collections


def test_no_setting_changes(ax):
    before = dict(matplotlib.rcParams.copy().items())
    plots.overlap(units(100), ax=ax)
    plots.forest(estimates([[2, 1, 3]]), scale="ratio", ax=Figure().subplots())
    assert dict(matplotlib.rcParams.copy().items()) == before


def test_matplotlib_loads_only_to_draw():
    code = "import sys, nnmatch.display.report; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_several_arms_get_a_band_each(ax):
    table = units(600).drop(columns="treated").assign(arm=AWKWARD * 200)
    table["weight"] /= table.groupby("arm")["weight"].transform("mean")
    draw(plots.overlap_of_arms(table, AWKWARD[1], ax=ax))
    assert texts(ax.get_yticklabels()) == [f"{name}\nn = 200" for name in sorted(AWKWARD)]
    bands = [patch.get_data() for patch in ax.patches]
    assert [band.baseline for band in bands] == [0, 1, 2] * 2
    assert np.ptp([(band.values - band.baseline).sum() for band in bands]) < 1e-12
    assert all((band.values < band.baseline + 1).all() for band in bands)

    table.loc[[0, 3], "weight"] = 0, 50
    other = draw(plots.weights(table, ax=Figure().subplots()))
    assert "_hidden\n(1 more at 0)" in texts(other.get_yticklabels())
    assert sum(p.get_data().values[-1] > p.get_data().baseline for p in other.patches) == 1
