"""The commands give the library's answers, write safely, and fail in one line."""

import inspect
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner
from python_calamine import CalamineWorkbook

import nnmatch
from nnmatch.cli import main
from nnmatch.cli.loading import load
from nnmatch.estimation.estimates import SCALES
from nnmatch.files import writing
from nnmatch.learners.outcome import MODELS
from nnmatch.neighbors.metric import METRICS
from nnmatch.support.atomic import replacing

X = ["x1", "x2", "x3"]
ROLES = {"treatment": "d", "covariates": X}
STUDY = "t.csv --treatment d --covariates x1,x2,x3"
EFFECT = f"effect {STUDY} --outcome y --outcome-model linear"


@pytest.fixture(autouse=True)
def folder(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.assign(key=[f"{n:04}" for n in range(len(data))]).to_csv("t.csv", index=False)


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line))
    assert result.exit_code == status, result.output
    return result


def effect_with(flags):
    """`EFFECT`, with these flags in place of its own."""
    own = {"--treatment": "d", "--outcome": "y", "--outcome-model": "linear"}
    kept = [f"{flag} {value}" for flag, value in own.items() if flag not in flags.split()]
    return " ".join(["effect t.csv --covariates x1,x2,x3", *kept, flags])


def facts(line):
    return json.loads(run(f"{line} --json").stdout, parse_constant=pytest.fail)


def assert_reports(printed, fit):
    assert [printed["estimate"], printed["std_error"], *printed["conf_int"]] == pytest.approx(
        [fit.estimate, fit.std_error, *fit.conf_int()], rel=1e-9
    )


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--estimand att --n-matches 3", {"estimand": "ATT", "n_matches": 3}),
        ("--outcome-model none --treated 0", {"outcome_model": None, "treated": 0}),
        ("--no-replace --caliper 0.2", {"replace": False, "caliper": 0.2}),
        (
            "--method full --caliper logit=0.5,school=9 --caliper x3=1",
            {"method": "full", "caliper": {"logit": 0.5, "school": 9, "x3": 1}},
        ),
        (
            "--method coarsened --bins x1=-1:1,x2=2",
            {"method": "coarsened", "bins": {"x1": [-1, 1], "x2": 2}},
        ),
        (
            "--scheme ipw --cap 0.9 --propensity-model '~ x1 * region' --outcome-model '~ school'",
            {"scheme": "ipw", "cap": 0.9, "propensity_model": "~ x1 * region"}
            | {"outcome_model": "~ school"},
        ),
        ("--metric propensity --caliper 0.1", {"metric": "propensity", "caliper": 0.1}),
        ("--trim .2,.8 --propensity-model probit", {"trim": 0.2, "propensity_model": "probit"}),
        ("--exact region --cluster school", {"exact": "region", "cluster": "school"}),
        (
            "--categorical x3 --sample-weight survey",
            {"categorical": "x3", "sample_weight": "survey"},
        ),
        ("--cluster school,region", {"cluster": ["school", "region"]}),
        (
            "--exact school --unmatched drop --n-matches 1",
            {"exact": "school", "unmatched": "drop", "n_matches": 1},
        ),
        ("--cross-fit 2 --random-state 5", {"cross_fit": 2, "random_state": 5}),
        ("--adjust x1,region --sample-effect", {"adjust": ["x1", "region"], "sample_effect": True}),
        ("--outcome event --scale ratio", {"outcome": "event", "scale": "ratio"}),
        (
            "--outcome y_gaps --missing-outcome drop",
            {"outcome": "y_gaps", "missing_outcome": "drop"},
        ),
        (
            "--variance abadie-imbens --variance-neighbors 0",
            {"variance": "abadie-imbens", "variance_neighbors": 0},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::nnmatch.NnmatchWarning")
def test_effect_passes_each_flag_on(data, flags, options):
    chosen = {"outcome": "y", "outcome_model": "linear"} | options
    assert_reports(facts(effect_with(flags)), nnmatch.estimate_effect(data, **ROLES | chosen))


@pytest.mark.parametrize("scheme", ["ipw", "overlap", "survey"])
@pytest.mark.filterwarnings("ignore::nnmatch.CovariateWarning")
def test_weighting_keeps_its_own_defaults(data, scheme):
    fit = nnmatch.weight(data, scheme=scheme, **ROLES).estimate_effect("y")
    assert_reports(facts(f"effect {STUDY} --outcome y --scheme {scheme}"), fit)


@pytest.mark.parametrize("ending", ["csv", "dta", "parquet", "xlsx"])
def test_the_matched_file_has_every_column_at_the_rows_in_use(data, ending):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(data["school"], "D")
    table = data.assign(day=days, key=[f"{n:04}" for n in range(len(data))], weight=70)
    table.to_csv("t.csv", index=False)
    line = f"balance {STUDY} --no-replace --caliper day=5 --extra region --matched m.{ending}"
    assert "--matched-prefix" in run(line, 1).output
    assert "region: west" in run(f"{line} --matched-prefix m_").output

    design = nnmatch.match(table, **ROLES, replace=False, caliper={"day": 5})
    expected, written = design.matched_data(prefix="m_"), nnmatch.read(f"m.{ending}")
    assert list(written) == list(expected)
    if ending == "csv":  # `read` would take these keys for numbers
        written["key"] = pd.read_csv("m.csv", dtype=str)["key"].to_numpy()
    if ending == "xlsx":
        sheet = CalamineWorkbook.from_path("m.xlsx").get_sheet_by_index(0, load_merged_cells=False)
        cells = sheet.to_python()
        written["key"] = [row[cells[0].index("key")] for row in cells[1:]]
    written["day"] = pd.to_datetime(written["day"])
    for name in ("key", "region", "day", "m_set"):
        assert written[name].tolist() == expected[name].tolist()
    for name in ("y_gaps", "m_weight", "m_propensity"):
        assert np.allclose(written[name].astype(float), expected[name], equal_nan=True)


@pytest.mark.parametrize("ending", ["dta", "xlsx"])
def test_columns_that_a_format_lacks_are_written_in_its_nearest_type(ending):
    noon, path = pd.Timestamp("2020-01-02 12:00"), Path(f"m.{ending}")
    table = pd.DataFrame(
        {
            "zoned": [noon.tz_localize("Etc/GMT-2"), None],
            "day": [noon.date(), None],
            "stay": pd.to_timedelta([36, None], "h"),
            "flag": pd.array([True, None], "boolean"),
            "dose": pd.Categorical([20, 5]),
            "blank": [None, None],
        }
    )
    writing.write_table(table, path)
    first = nnmatch.read(path).iloc[0]
    assert list(map(pd.Timestamp, first.iloc[:2])) == [noon, noon.normalize()]
    assert first.iloc[2:5].tolist() == [1.5, 1, 20]


def test_every_option_and_choice_of_the_library_is_a_flag():
    flags = {flag.name: flag for flag in main.commands["effect"].params}
    for call in (nnmatch.match, nnmatch.weight, nnmatch.Design.estimate_effect):
        assert set(inspect.signature(call).parameters) - {"data", "self"} <= flags.keys()
    for name, choices in {"metric": METRICS, "scale": SCALES, "outcome_model": MODELS}.items():
        assert set(choices) <= set(flags[name].type.choices)


@pytest.mark.parametrize(
    ("labels", "flag"),
    [(["no", " Yes"], ""), (["FALSE", "TRUE"], ""), (["pill", "drug"], "--treated DRUG")],
)
def test_a_european_export_gives_the_same_estimate(data, labels, flag):
    clean = facts(EFFECT)["estimate"]
    saved = data.assign(d=[labels[d] for d in data.d]).rename(columns=str.upper)
    saved.to_csv("t.csv", sep=";", decimal=",", encoding="utf-8-sig")
    assert facts(f"{EFFECT} {flag}")["estimate"] == pytest.approx(clean, rel=1e-9)


def test_subgroups_and_the_report(data):
    line = f"{EFFECT} --by region --report 'my report.html'"
    assert [row["region"] for row in facts(line)["subgroups"]] == ["north", "south", "west"]
    assert f"nnmatch {EFFECT} --by region" in Path("my report.html").read_text("utf-8")


def test_balance_and_compare(data):
    table = nnmatch.match(data, **ROLES).balance(squares=True).to_frame()
    printed = facts(f"balance {STUDY} --squares")["balance"]
    assert [row["smd_after"] for row in printed] == pytest.approx(table["smd_after"].tolist())
    ipw = nnmatch.weight(data, **ROLES).estimate_effect("y")
    rows = facts(f"compare {STUDY} --outcome y --schemes none,ipw")["schemes"]
    assert (rows[1]["scheme"], rows[1]["estimate"]) == ("ipw", pytest.approx(ipw.estimate))
    assert facts(f"compare {STUDY} --schemes ipw")["schemes"][0]["estimate"] is None


def test_reweight_aligns_two_files(data):
    names = ["x1", "region"]
    source, target = data[[*names, "y"]][:140], data[names][140:]
    pd.concat([source, source[:1].assign(x1=float("nan"))]).to_csv("s.csv", index=False)
    shouted = target.assign(region=target.region.str.upper()).rename(columns=str.upper)
    shouted.iloc[:, ::-1].to_csv("u.csv", sep=";", decimal=",")
    line = "reweight s.csv u.csv --n-matches 3 --outcome y --outcome-model linear --weights w.csv"
    assert "1 row of s.csv, in 'x1'" in run(line, 1).stderr
    mean = nnmatch.target_mean(
        source, target, outcome="y", covariates=names, n_matches=3, outcome_model="linear"
    )
    assert_reports(facts(f"{line} --missing drop"), mean)
    ratio = nnmatch.MatchingDensityRatio(3).fit(source[names], target)
    assert pd.read_csv("w.csv")["weight"].tolist() == pytest.approx([*ratio.weights_, 0])


def test_reweight_refuses_a_target_that_is_not_covered(data):
    data.assign(x1=data.x1 + 50).to_csv("u.csv")
    line = "reweight t.csv u.csv --covariates x1,x2 --density-ratio matching"
    assert "--no-check-overlap" in run(line, 1).stderr
    assert facts(f"{line} --no-check-overlap")["uncovered_share"] > 0.9


def test_weights_and_pairs_join_back(data):
    line = effect_with("--outcome y_gaps --missing-outcome drop --n-matches 1 --skip-rows 1")
    run(f"{line} --id key --weights w.parquet --pairs p.tsv.gz")
    fit = nnmatch.estimate_effect(
        data[1:], outcome="y_gaps", missing_outcome="drop", n_matches=1, outcome_model=None, **ROLES
    )
    weights, pairs = pd.read_parquet("w.parquet"), pd.read_csv("p.tsv.gz", sep="\t")
    assert weights.iloc[0, :2].tolist() == [2, "0001"]
    assert weights["weight"].tolist() == pytest.approx(fit.design.weights.tolist())
    assert weights["kept"].tolist() == data.y_gaps[1:].notna().tolist()
    assert pairs["match_id"].tolist() == fit.design.matches()["match"].tolist()
    assert (pairs["unit_row"] == pairs["unit_id"] + 1).all()


def test_text_is_never_written_as_a_formula(data):
    keys = ["=1+1", "{=2}", "@x", "-1+2", "-5", *map(str, range(len(data) - 5))]
    data.assign(**{"=key": keys}).to_csv("t.csv")
    for name in ("w.csv", "w.xlsx"):
        run(f"balance {STUDY} --scheme none --id =key --weights {name}")
    assert pd.read_csv("w.csv")["'=key"][:5].tolist() == ["'=1+1", "{=2}", "'@x", "'-1+2", "-5"]
    sheet = CalamineWorkbook.from_path("w.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert [row[1] for row in sheet.to_python()] == ["=key", *keys]


def test_weights_for_stata():
    run(f"balance {STUDY} --scheme none --id key --weights w.dta")
    assert pd.read_stata("w.dta").iloc[1].tolist() == [2, "0001", 1, 1]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_never_overwritten(link):
    before = Path("t.csv").read_bytes()
    link("t.csv", "other.csv")
    for flag in ("--weights ./t.csv", "--pairs other.csv", "--report other.csv"):
        assert "would write over the input" in run(f"{EFFECT} {flag}", 1).stderr
    assert Path("t.csv").read_bytes() == before


def test_a_failed_write_costs_neither_the_result_nor_any_file(monkeypatch):
    def fail(table, path):
        path.write_text("half")
        raise OSError("disk full")

    Path("w.csv").write_text("old")
    monkeypatch.setitem(writing._WRITERS, ".csv", fail)
    result = run(f"{EFFECT} --weights w.csv --pairs p.tsv --json", 1)
    assert "Cannot write --weights w.csv: disk full." in result.stderr
    assert json.loads(result.stdout) == facts(EFFECT)
    assert Path("w.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["p.tsv", "t.csv", "w.csv"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--covariates y_gaps", 1, "pass --missing drop to"),
        ("--outcome y_gaps", 1, "'y_gaps' in"),
        ("--outcome x1", 1, "listed in --covariates"),
        ("--outcome missing_outcome", 1, "no column is named 'missing_outcome'"),
        ("--treated 7", 1, "--treated 7 is not a value of 'd'"),
        ("--caliper 1", 1, "such as --metric propensity"),
        ("--scheme ipw --exact region", 1, "--exact is for matching"),
        ("--scheme ipw --pairs p.csv", 1, "--pairs is for matching"),
        ("--scheme ipww", 1, "'ipww' is neither a column of weights nor one of matching, ipw"),
        ("--sheet one", 1, "--sheet does not apply to t.csv"),
        ("--event 3 --outcome event", 1, "--event 3 is not a value of 'event'"),
        ("--event 1 --event 0", 1, "--event is given twice for 'y'"),
        ("--outcome y,event --report r.html", 1, "--report is about one outcome"),
        ("--outcome y,y_gaps --missing-outcome drop --weights w.csv", 1, "give one --outcome"),
        ("--treatment region", 1, "as in --reference north"),
        ("--where x3>=2", 2, "is not COLUMN=VALUE"),
        ("--where region=east", 1, "--where east is not a value of 'region'; use one of 'north'"),
        ("--where d=0 --where key=0000 --where y=1", 1, "--where 1 is not a value of 'y'"),
        ("--na-values x11=99", 1, "--na-values names 'x11', which is not a column"),
        ("--skip-rows 999", 1, "no such data row"),
        ("--weights w.csv --pairs ./w.csv", 1, "name the same file"),
        ("--weights w.doc", 1, "must end in one of .csv"),
        ("--report nowhere/r.html", 1, "does not exist"),
        ("--scheduler unused --weights w.csv", 1, "--weights cannot be used with --scheduler"),
        ("--label x1=Age --label x1=Height", 1, "lists 'x1' more than once"),
        ("--n-matches many", 2, "--n-matches"),
        ("--encoding klingon", 2, "unknown encoding"),
        ("--estimate ATT", 2, "--estimand"),
    ],
)
def test_a_refusal_is_one_line_in_terms_of_flags(flags, status, message):
    result = run(effect_with(flags), status)
    (line,) = result.stderr.splitlines()
    assert message in line
    assert not result.stdout


def test_a_warning_is_one_line_beside_clean_json(data):
    data.assign(one=1).to_csv("t.csv")
    result = run(f"{EFFECT} --covariates one --json")
    assert result.stderr == f"Warning: {json.loads(result.stdout)['warnings'][0]}\n"


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "nnmatch", "effect", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--outcome-model" in result.stdout
    assert not {"numpy", "pandas"} & set(result.stderr.split())


def test_scheduler_says_how_to_install_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.dataframe", None)
    assert "pip install '.[dask]'" in run(f"{EFFECT} --scheduler unused", 1).stderr


ON_A_CLUSTER = [
    "--treated 0 --outcome Y",
    "--covariates site,code,day",
    "--exact key --missing drop",
    "--where region=NORTH --where region=west --where dose=0.1",
    "--outcome status --event 2 --scale ratio",
    "--treatment region --reference SOUTH",
    "--outcome y,event",
    "--cluster school,region",
]


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("dask.distributed")
    with distributed.LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster.scheduler_address


def test_what_a_cluster_lacks_is_refused_in_terms_of_flags(data, scheduler):
    data.to_parquet("t.parquet")
    line = f"{EFFECT} --scheme cbps --scheduler {scheduler}".replace("t.csv", "t.parquet")
    assert "run without --scheduler" in run(line, 1).stderr


def intervals(printed):
    members = printed.get("effects") or printed.get("outcomes") or [printed]
    return [limit for member in members for limit in member["conf_int"]]


@pytest.mark.parametrize("flags", ON_A_CLUSTER)
def test_scheduler_gives_the_in_memory_answer(data, scheduler, flags):
    table = data.assign(
        day=pd.to_datetime(data.school, unit="D"),
        dose=np.float32(np.where(data.index % 9, 0.1, 0.2)),
        key=pd.array([None, *(10**18 + int(n) % 2 for n in data.school[1:])], "Int64"),
        status=data.event + 1,
        code=data.school % 3,
        site=np.where(data.index < 100, data.school // 20, data.school // 10).astype(str),
    )
    os.mkdir("parts")
    for number, part in enumerate([table[:100], table[100:]]):
        part = part.astype({"site": "category", "code": "category"})
        part.to_parquet(f"parts/{number}.parquet", index=False)
    chosen = "--no-check-overlap --metric standardized --n-matches 2"
    line = effect_with(f"{chosen} {flags}").replace("t.csv", "parts")
    there = facts(f"{line} --scheduler {scheduler}")
    assert intervals(there) == pytest.approx(intervals(facts(line)), rel=1e-9)


@pytest.mark.parametrize(
    ("flags", "query"),
    [
        ("--where region=North", "region == 'north'"),
        ("--where region=north --where region=west --where event=no", "region != 'south' & ~flag"),
        ("--where dose=0.1", "x3 < 3"),
        ("--where flag=1", "flag"),
        ("--where sex=female", "sex == 2"),
        ("--where sex=2.0", "sex == 2"),
        ("--where day=1970-01-02", "sex == 1"),
    ],
)
def test_where_matches_labels_codes_numbers_and_dates(data, flags, query):
    table = data.assign(
        sex=1 + data.school % 2,
        flag=data.event == 1,
        dose=np.float32(np.where(data.x3 < 3, 0.1, 0.2)),
        day=lambda t: pd.to_datetime(t.sex, unit="D"),
    )
    labels = {"sex": {1: "Male", 2: "Female"}}
    table.to_stata("t.dta", value_labels=labels, convert_dates={"day": "td"})
    rows = table.query(query)
    chosen = "--no-check-overlap --json --weights w.csv"
    result = run(f"{EFFECT.replace('t.csv', 't.dta')} {flags} {chosen}")
    fit = nnmatch.estimate_effect(
        rows, outcome="y", outcome_model="linear", check_overlap=False, **ROLES
    )
    assert_reports(json.loads(result.stdout), fit)
    assert f"Note: --where left out {len(data) - len(rows)} rows of 240" in result.stderr
    assert np.flatnonzero(pd.read_csv("w.csv").kept).tolist() == rows.index.tolist()


def test_rows_left_out_cannot_spoil_the_others(data):
    data.assign(x1=data.x1.where(data.region == "west", "not asked")).to_csv("t.csv")
    printed = facts(f"balance {STUDY} --where region=west")
    assert printed["n_treated"] + printed["n_control"] == (data.region == "west").sum()


def test_reweight_takes_both_samples_from_one_file(data):
    line = "reweight t.csv t.csv --covariates x1 --n-matches 2 --where d=0 --target-where d=1"
    printed = facts(line)
    assert [printed["n_source"], printed["n_target"]] == np.bincount(data.d).tolist()


def test_reweight_refuses_dates_against_serial_numbers(data):
    data.assign(day=pd.to_datetime(data.school, unit="D")).to_csv("s.csv")
    data.assign(day=data.school + 25_569).to_csv("u.csv")
    assert "one type in both" in run("reweight s.csv u.csv --covariates x1,day", 1).stderr


def test_outcomes_can_come_in_several_flags():
    assert facts(f"{EFFECT} --outcome event") == facts(effect_with("--outcome y,event"))


def test_an_id_that_repeats_is_the_cluster(data):
    plain, clustered = facts(EFFECT), facts(f"{EFFECT} --cluster school")
    result = run(f"{EFFECT} --id school --json")
    assert "--id 'school' repeats (40 values in 240 rows)" in result.stderr
    assert json.loads(result.stdout)["std_error"] == pytest.approx(clustered["std_error"])
    assert facts(f"{EFFECT} --id x3 --cluster school")["std_error"] == clustered["std_error"]
    assert facts(f"{EFFECT} --id key")["std_error"] == plain["std_error"] != clustered["std_error"]
    compared = facts(
        f"compare {STUDY} --outcome y --outcome-model linear --schemes matching --id school"
    )
    assert compared["schemes"][0]["std_error"] == pytest.approx(clustered["std_error"])


def test_rows_without_an_id_are_units_of_their_own(data):
    gaps = data.index < 30
    own = data.school.mask(gaps, data.index.to_series() + 100)
    data.assign(key=data.school.mask(gaps), own=own).to_csv("t.csv", na_rep="NA")
    right = facts(f"{EFFECT} --cluster own")["std_error"]
    assert facts(f"{EFFECT} --id key")["std_error"] == pytest.approx(right)


@pytest.mark.parametrize("ending", ["dta", "csv", "xlsx", "parquet"])
@pytest.mark.parametrize("gap", [None, 10**18])
def test_long_keys_are_written_exactly(data, ending, gap):
    keys = [gap, *range(10**18 + 1, 10**18 + len(data))]
    data.assign(key=pd.Series(keys, dtype=object)).to_parquet("t.parquet")
    run(f"balance t.parquet --treatment d --covariates x1 --id key --weights w.{ending}")
    assert list(map(int, nnmatch.read(f"w.{ending}", id="key").key[1:])) == keys[1:]


def test_a_console_that_cannot_encode_a_name_still_gets_the_result(data):
    data.rename(columns={"y": "体重"}).to_csv("t.csv")
    result = CliRunner("cp1252").invoke(main, effect_with("--outcome 体重"))
    assert result.exit_code == 0, result.output
    assert "\\u4f53\\u91cd" in result.stdout


def test_patterns_are_not_expanded_on_windows(monkeypatch):
    passed = {}
    monkeypatch.setattr(click.Group, "main", lambda self, **options: passed.update(options))
    main()
    assert passed == {"windows_expand_args": False}


def test_a_draft_is_in_an_ordinary_folder_and_keeps_the_old_files_permissions():
    os.mkdir("ordinary")
    Path("old.csv").touch(0o600)
    before = Path("old.csv").stat().st_mode
    with replacing("old.csv") as draft:
        assert draft.parent.stat().st_mode == Path("ordinary").stat().st_mode
        assert draft.stat().st_mode == before
    assert Path("old.csv").stat().st_mode == before


@pytest.mark.parametrize("typed", ["Died", "died", "2", "2.0", "status=Died"])
def test_the_event_is_named_by_label_or_code(data, typed):
    data.assign(status=data.event + 1).to_stata(
        "t.dta", value_labels={"status": {1: "Alive", 2: "Died"}}
    )
    line = effect_with("--outcome status --scale ratio").replace("t.csv", "t.dta")
    assert "--event" in run(line, 1).stderr
    right = facts(effect_with("--outcome event --scale ratio"))
    assert facts(f"{line} --event {typed}")["conf_int"] == pytest.approx(right["conf_int"])


@pytest.mark.filterwarnings("ignore::nnmatch.NnmatchWarning")
def test_several_arms(data):
    line = effect_with("--treatment region --reference SOUTH")
    roles = {"outcome": "y", "treatment": "region", "covariates": X, "outcome_model": "linear"}
    fits = nnmatch.estimate_effect(data, reference="south", **roles)
    printed = facts(f"{line} --by d --weights w.csv --pairs p.csv --report r.html")
    for effect, arm in zip(printed["effects"], ["north", "west"], strict=True):
        assert_reports(effect, fits[arm])
    assert len(printed["subgroups"]) == 4
    assert pd.read_csv("w.csv").weight.tolist() == pytest.approx(fits.design.weights.tolist())
    assert run(line).stdout.strip() == fits.summary().strip()
    assert facts("balance t.csv --covariates x1 --treatment region --reference south")["balance"]
    assert facts(line.replace("effect", "compare") + " --schemes ipw")["schemes"]


def test_several_outcomes(data):
    data.assign(status=data.event.map({0: "well", 1: "ill"})).to_csv("t.csv")
    line = effect_with("--outcome y,status --event status=ill --by region")
    fits = nnmatch.estimate_effect(data, outcome=["y", "event"], outcome_model="linear", **ROLES)
    printed = facts(line)
    for outcome, name in zip(printed["outcomes"], ["y", "event"], strict=True):
        assert_reports(outcome, fits[name])
        assert len(outcome["subgroups"]) == 3
    assert printed["p_adjusted"] == pytest.approx(fits.to_frame().p_adjusted.tolist())
    assert "status" in run(line).stdout


def test_the_table_carries_its_variable_labels(data):
    data.to_stata("t.dta", variable_labels={"x1": "Age", "x2": "Unused"})
    table = load(Path("t.dta"), {"treatment": "d", "covariates": ("x1",)}).table
    assert table.attrs["labels"] == {"x1": "Age"}


def test_an_id_settles_ties_so_that_sorting_the_file_changes_no_pair():
    table, estimates = pd.read_csv("t.csv"), []
    for rising in (True, False):
        table.sort_values("y", ascending=rising).to_csv("sorted.csv", index=False)
        line = "effect sorted.csv --outcome y --treatment d --covariates x3 --id key --no-replace"
        estimates.append(facts(f"{line} --outcome-model linear")["estimate"])
    assert estimates[0] == pytest.approx(estimates[1])


def test_the_last_of_a_repeated_flag_counts_with_a_warning():
    result = run(f"{EFFECT} --estimand ATT --estimand=ATC --json")
    assert json.loads(result.stdout)["estimand"] == "ATC"
    assert "--estimand is given 2 times" in result.stderr


@pytest.mark.parametrize("command", ["effect", "compare", "quantiles"])
def test_the_estimates_are_written_as_a_table(command):
    run(f"{command} {STUDY} --outcome y --table estimates.csv")
    written = pd.read_csv("estimates.csv")
    assert written["Estimate"].notna().all()
    assert "Seconds" not in written


def test_matched_data_for_stata_keep_their_codes_labels_and_dates(data):
    table = data[["y", "d", *X]].assign(seen=pd.Timestamp("2020-03-01"), site=data.index % 3 * 5)
    labels = {"d": {0: "Usual care", 1: "Trained"}, "site": {0: "North", 5: "East", 10: "West"}}
    table.astype({"d": int}).to_stata(
        "t.dta", write_index=False, convert_dates={"seen": "td"},
        value_labels=labels, variable_labels={"y": "Income"},
    )  # fmt: skip
    run(f"{EFFECT.replace('.csv', '.dta')} --no-replace --matched m.dta")
    written, about = pyreadstat.read_dta("m.dta")
    assert about.variable_value_labels == labels
    assert about.column_names_to_labels["y"] == "Income"
    assert about.original_variable_types["seen"] == "%td"
    assert (written.merge(table, on="y").eval("d_x == d_y and site_x == site_y")).all()
