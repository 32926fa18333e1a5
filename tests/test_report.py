"""The HTML report, and tables as text for a terminal or a paper."""

import pickle
import re
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression, Ridge

import nnmatch
from nnmatch.display.table import Table, alike, number
from nnmatch.support.atomic import replacing

STUDY = {"treatment": "d", "covariates": ["a", "b"]}


class Page(HTMLParser):
    """What a browser would find: tags, addresses, text and table rows."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.rows, self.text, self.call = [], [], [], "", ""
        self.inside = None
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.inside = tag
        self.addresses += [value for name, value in attributes if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])
        if tag in ("th", "td"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self.inside = None

    def handle_data(self, data):
        self.text += data * (self.inside != "style")
        self.call += data * (self.inside == "pre")
        if self.inside in ("th", "td"):
            self.rows[-1][-1] += data

    def row(self, name):
        return next(row for row in self.rows if row[0] == name)

    def pictures(self):
        images = [address.partition(",")[2] for address in self.addresses if address[0] != "#"]
        return [ElementTree.fromstring(b64decode(image)) for image in images]


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 300
    a, b = rng.normal(size=(2, n))
    d = rng.random(n) < 0.3 + 0.4 * (a > 0)
    y = 2 * d + a + b + rng.normal(size=n)
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "d": d.astype(int),
            "y": y,
            "event": (y > 1).astype(int),
            "gappy": np.where(rng.random(n) < 0.1, np.nan, y),
            "site": rng.choice(["north", "south"], n),
            "clinic": [f"clinic-{i % 30}" for i in range(n)],
            "w": rng.uniform(0.5, 2, n),
            "surname": [f"Private{i}" for i in range(n)],
        },
        index=[f"patient-{i}" for i in range(n)],
    )


@pytest.fixture(scope="module")
def effect(data):
    return nnmatch.estimate_effect(
        data, outcome="y", outcome_model="linear", cluster="clinic", **STUDY
    )


@pytest.fixture(scope="module")
def html(effect):
    return effect.report()


@pytest.fixture
def unrendered(monkeypatch):
    """The plots are still built; turning them into images is most of a report's time."""
    monkeypatch.setattr(Figure, "savefig", lambda *args, **options: None)


def test_the_page_tells_the_whole_story(effect, html):
    page, (low, high) = Page(html), effect.conf_int()
    assert f"by +{effect.estimate:.3f} (95% interval {low:.3f} to {high:.3f})" in page.text
    assert "The interval excludes 0" in page.text
    assert "(Lin, Ding and Han, 2023)" in page.text
    assert "Econometrica 91" in page.text
    assert "Hainmueller" not in page.text
    assert f"{effect.sensitivity().robustness_value:.1%}" in page.text
    assert page.row("a")[1] == f"{effect.balance().to_frame().loc['a', 'smd_before']:.3f}"
    assert f"numpy {np.__version__}" in page.text
    assert len(page.pictures()) == 5
    assert all(f'id="{link[1:]}"' in html for link in page.addresses if link[0] == "#")


def test_the_page_stands_alone_and_holds_no_rows(html):
    page = Page(html)
    assert all(address.startswith(("#", "data:image/svg+xml")) for address in page.addresses)
    assert not re.search(r"<script|<link|url\(|@import|https?://", html)
    drawn = " ".join(text for picture in page.pictures() for text in picture.itertext())
    assert not re.search("surname|Private|patient-|clinic-|gappy|north", page.text + drawn)


def test_the_file_is_the_same_each_time_and_leaves_no_trace(effect, html, tmp_path):
    figures = pyplot.get_fignums()
    with matplotlib.rc_context({"font.size": 30, "svg.fonttype": "path"}):
        again = nnmatch.report(pickle.loads(pickle.dumps(effect)), tmp_path / "out.html")
        assert matplotlib.rcParams["font.size"] == 30
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert again == html == (tmp_path / "out.html").read_text(encoding="utf-8")
    assert [path.name for path in tmp_path.iterdir()] == ["out.html"]
    assert pyplot.get_fignums() == figures


@pytest.mark.parametrize(
    ("design", "options", "phrase"),
    [
        ({"estimand": "ATT"}, {"outcome_model": "auto"}, "Averaged over the treated"),
        ({"caliper": 0.2, "metric": "mahalanobis"}, {}, "caliper of 0.2 in Mahalanobis distance"),
        ({"exact": ["site"], "n_matches": 2}, {"variance": "abadie-imbens"}, "Imbens, 2006"),
        ({"exact": ["site"], "covariates": []}, {"outcome_model": None}, "no balance to show"),
        ({"n_matches": 1}, {"outcome": "gappy", "missing_outcome": "drop"}, "Missing gappy"),
        ({"random_state": 3}, {"cross_fit": 2, "outcome_model": Ridge(2.0)}, "in 2 folds"),
        ({"trim": "crump"}, {"outcome": "event", "scale": "ratio"}, "multiply the risk"),
        ({"scheme": "ipw", "trim": 0.2, "propensity_model": "probit"}, {}, "outside 0.2 to 0.8"),
        ({"scheme": "overlap", "propensity_model": LogisticRegression()}, {}, "a classifier,"),
        ({"scheme": "entropy", "sample_weight": "w"}, {"outcome_model": None}, "Hainmueller"),
        ({"scheme": "cbps"}, {"outcome": "event", "scale": "odds-ratio"}, "excludes 1"),
        ({"scheme": "deep"}, {}, "with a deep logistic"),
        ({"scheme": "none"}, {"outcome": "gappy", "missing_outcome": "weight"}, "by regression"),
        ({"replace": False, "caliper": {"logit": 0.2}}, {}, "allowed for the matched sets"),
        ({"method": "full", "metric": "logit"}, {}, "measured by the logit of the propensity"),
        ({"method": "coarsened"}, {"outcome_model": "~ a * b"}, "with the formula ~ a * b."),
        ({"scheme": "w"}, {"sample_effect": True}, "the given weights"),
    ],
)
def test_every_design_has_a_report_whose_call_reproduces_it(
    data, unrendered, design, options, phrase
):
    build = nnmatch.weight if "scheme" in design else nnmatch.match
    fit = build(data, **STUDY | design).estimate_effect(
        **{"outcome": "y", "outcome_model": "linear"} | options
    )
    page = Page(fit.report())
    assert phrase in page.text
    assert not re.search(r"\bnan\b|failed|could be run|[a-z]\.[A-Z][a-z]+ ", page.text)
    assert float(page.row(f"{fit.to_dict()['scheme']} (reported)")[2]) == pytest.approx(
        fit.estimate, rel=1e-3
    )
    names = {"nnmatch": nnmatch, "data": data, "weights": data["w"]}
    names |= {"Ridge": Ridge, "LogisticRegression": LogisticRegression}
    exec(page.call, names)
    assert names["effect"].to_dict() == fit.to_dict()


def test_the_sample_and_the_methods_read_as_prose(data, unrendered):
    fit = nnmatch.estimate_effect(
        data, outcome="event", **STUDY, estimand="ATT", n_matches=1, metric="propensity",
        caliper=0.01, labels={"a": "age", "event": "relapse"},
    )  # fmt: skip
    page, kept = Page(fit.report(schemes=[])), data["d"][fit.design.kept]
    for phrase in (
        f"the other {len(kept)}: {kept.sum()} treated units and {(kept == 0).sum()} controls.",
        f"change the risk of relapse by +{100 * fit.estimate:.1f} percentage points",
        "The covariates were age and b.",
        "Each treated unit was matched, with replacement, to its nearest neighbour",
        "a caliper of 0.01 standard deviations of the logit of the propensity.",
        f"The {data['d'].sum() - kept.sum()} units without a match were left out",
    ):
        assert phrase in page.text
    assert not re.search(r"auto:|\*|implied|\b0 control", page.text.partition("We estimated")[2])
    assert page.row("N")[4:6] == [str(kept.sum()), str((kept == 0).sum())]
    assert page.row("Risk ratio")[3].startswith(f"{fit.to_dict()['risk_ratio']['estimate']:.2f} (")


def test_further_results_can_be_included(effect, unrendered):
    by_site = effect.by("site")
    page = Page(nnmatch.report(effect, schemes=[], include=[by_site]))
    assert page.row("north")[1] == by_site.shown().iloc[0, 1]
    assert by_site.notes[0] in page.text
    assert "repeated within each subgroup" in page.text
    with pytest.raises(ValueError, match="not a str"):
        effect.report(include="site")


@pytest.mark.parametrize("arms", [{}, {"treatment": "three", "reference": 0}])
def test_imputations_have_one_report_whose_call_reproduces_it(data, unrendered, arms):
    table = data.assign(a=data["a"].mask(data["gappy"].isna()), three=np.arange(300) % 3)
    fit = nnmatch.estimate_effect(
        table, outcome="event", **STUDY | arms, missing="impute", n_imputations=3, scheme="ipw",
        outcome_model="linear", labels={"a": "age"},
    )  # fmt: skip
    page, one = Page(fit.report()), fit[1] if arms else fit
    low, high = one.conf_int()
    assert f"(95% interval {100 * low:.1f} to {100 * high:.1f})" in page.text
    assert page.row("Risk difference, points")[3].endswith(f"({100 * low:.1f} to {100 * high:.1f})")
    assert one.to_dict()["risk_difference"]["conf_int"] == [low, high]
    assert "imputed 3 times by chained equations" in page.text
    assert f"Values imputed: age, {table['a'].isna().sum()}." in page.text
    frames = [copy.design.table_one().to_frame() for copy in fit.imputations]
    pd.testing.assert_frame_equal(fit.table_one().to_frame(), sum(frames) / 3, check_dtype=False)
    names = {"nnmatch": nnmatch, "data": table}
    exec(page.call, names)
    assert names["effect"].to_frame().equals(fit.to_frame())


def test_imputations_made_elsewhere_are_reproduced_in_a_loop(data, unrendered):
    tables = [data.assign(a=data["a"] + shift * data["w"]) for shift in (0, 1)]
    options = STUDY | {"outcome": "y", "outcome_model": "linear", "trim": 0.3}
    fit = nnmatch.pool([nnmatch.estimate_effect(table, **options) for table in tables])
    page, names = Page(fit.report()), {"nnmatch": nnmatch, "imputed_tables": tables}
    exec(page.call, names)
    assert names["effect"].estimate == fit.estimate
    assert "These counts are for the first of 2 imputations" in page.text
    with pytest.raises(ValueError, match="no other schemes"):
        fit.report(schemes=["ipw"])


def test_the_other_schemes_use_the_effects_options(data, unrendered):
    design = STUDY | {"estimand": "ATT", "trim": 0.15, "sample_weight": "w"}
    options = {"outcome": "event", "scale": "ratio", "cluster": "clinic", "outcome_model": None}
    page = Page(nnmatch.estimate_effect(data, n_matches=2, **design, **options).report())
    ipw = nnmatch.weight(data, **design).estimate_effect(**options)
    shown = [float(cell) for cell in page.row("ipw")[2:4]]
    assert shown == pytest.approx([ipw.estimate, ipw.std_error], abs=6e-4)
    assert page.row("overlap *")[1] == "ATO"


def test_many_strata_leave_the_other_schemes_out_unless_they_are_named(unrendered):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2020, 3)), columns=["a", "b", "y"])
    table = table.assign(d=np.arange(2020) % 2, school=np.arange(2020) // 20)
    fit = nnmatch.estimate_effect(table, outcome="y", **STUDY, exact="school")
    default = Page(fit.report()).text
    assert "the 101 levels of the `exact` columns" in default
    assert "(reported)" not in default
    assert Page(fit.report(schemes="ipw")).row("ipw")[1] == "ATE"


def test_a_subgroup_is_compared_within_itself(data, effect, unrendered):
    page = Page(effect.by("site")["north"].report(schemes="ipw"))
    ipw = nnmatch.weight(data[data["site"] == "north"], **STUDY)
    expected = ipw.estimate_effect("y", outcome_model="linear").estimate
    assert float(page.row("ipw")[2]) == pytest.approx(expected, abs=6e-4)
    assert "only the rows of this subgroup" in page.call


def test_schemes_and_call_can_be_chosen(data, effect, unrendered):
    schemes = {"mine": data["w"], "bad": -data["w"], "again": "matching"}
    page = Page(nnmatch.report(effect, schemes=schemes, call="nnmatch effect <file>"))
    assert page.call == "nnmatch effect <file>"
    assert page.row("again")[1:] == page.row("matching (reported)")[1:]
    assert "bad failed: The weights are missing, infinite or negative" in page.text
    assert "Schemes" not in Page(effect.report(schemes=[])).text
    with pytest.raises(ValueError, match="entropi"):
        effect.report(schemes=["entropi"])
    with pytest.raises(ValueError, match="no report for a Design"):
        nnmatch.report(effect.design)


def test_an_effect_without_a_standard_error_says_so(data):
    lone = pd.concat([data[data["d"] == 0], data[data["d"] == 1].head(1)])
    with pytest.warns(nnmatch.SmallSampleWarning):
        fit = nnmatch.estimate_effect(
            lone, outcome="y", estimand="ATT", outcome_model=None, **STUDY
        )
    text = Page(fit.report()).text
    assert "these data give no interval" in text
    assert "Warning. One arm's mean rests on 1" in text
    assert not re.search(r"\bnan\b", text)


def test_names_stay_text_in_the_page_and_its_plots(data):
    names = {
        "a": "<script>x()</script>",
        "b": r"$\bad$ {{7*7}} 年齢",
        "d": '"><i>',
        "y": "</title>",
    }
    level = "<img src=x>\x01&amp;"
    table = data.rename(columns=names).assign(site=np.where(data["w"] > 1, level, "_other"))
    table[names["d"]] = np.where(data["d"], "<u>yes", "no")
    fit = nnmatch.estimate_effect(
        table,
        outcome=names["y"],
        treatment=names["d"],
        treated="<u>yes",
        covariates=[names["a"], names["b"], "site"],
        outcome_model="linear",
    )
    page = Page(fit.report(schemes={"<b>x</b>": "ipw"}))
    assert not {"script", "i", "u", "b"} & set(page.tags)
    assert page.tags.count("img") == 5
    assert all(name in page.text for name in [*names.values(), "<u>yes", "<b>x</b>"])
    drawn = {text for picture in page.pictures() for text in picture.itertext()}
    assert {names["a"], names["b"], "<b>x</b>"} <= drawn


def test_names_stay_text_in_exported_tables():
    names = ["a|b\n<i>*c*", r"\input{x} 5% & $y_1$", "[k](x)"]
    frame = pd.DataFrame({"estimate": [-1.5, 2, 3], "<b>\n": names}, pd.Index(names, name="#"))
    table = Table("<u>", frame, ("# <u>\n\n- 50%",))
    page = Page(table._repr_html_())
    assert not {"i", "b", "u"} & set(page.tags)
    assert page.row(names[1]) == [names[1], "2.000", names[1]]
    markdown = table.to_markdown().splitlines()
    assert [len(re.findall(r"(?<!\\)\|", line)) for line in markdown] == [4] * 5 + [0, 0]
    assert markdown[2].startswith(r"| a\|b &lt;i&gt;\*c\* |")
    assert markdown[4].startswith(r"| \[k\](x) |")
    assert markdown[-1] == r"\# &lt;u&gt; - 50%"
    latex = table.to_latex()
    assert r"\textbackslash{}input\{x\} 5\% \& \$y\_1\$ & 2.000" in latex
    assert "& $-$1.500 &" in latex
    assert not re.search(r"(?<!\\)[%#_]|\\input|^\[", latex, re.MULTILINE)


def test_bands_reach_latex_in_signs_that_pdflatex_knows():
    latex = Table("", pd.DataFrame({"n": [1, 2]}, ["≤64", "≥65"])).to_latex()
    assert r"$\leq$64 & 1" in latex
    assert r"$\geq$65 & 2" in latex


def test_numbers_line_up():
    frame = pd.DataFrame(
        {
            "estimate": [12.3456, -0.0001, np.nan],
            "std_error": [1.0, 0.5, np.nan],
            "conf_high": [14.3, 11.0, np.nan],
            "p_value": [1e-9, 0.25, np.nan],
            "ess": [1234.56, 7.0, np.nan],
        }
    )
    assert Table("", frame).shown().to_numpy().tolist() == [
        ["0", "12.35", "1.00", "14.30", "<0.001", "1,235"],
        ["1", "0.00", "0.50", "11.00", "0.250", "7"],
        ["2", "", "", "", "", ""],
    ]
    assert alike([0.04, 29.4, 139.5]) == ["0.040", "29.400", "139.500"]
    assert alike([1000.002, 1000.004], std_error=0.001) == ["1,000.0020", "1,000.0040"]
    assert [number(x) for x in (9.99996, 1.2345e-7, 0.0, 12345)] == [
        "10.00",
        "1.235e-07",
        "0",
        "12,345",
    ]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.html"
    path.write_text("old")
    with pytest.raises(KeyError), replacing(path) as draft:
        draft.write_text("half")
        raise KeyError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    for wrong, message in ((tmp_path, "not a regular file"), (path / "x", "does not exist")):
        with pytest.raises(ValueError, match=message), replacing(wrong):
            pass
