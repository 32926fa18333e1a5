"""A column means the same in every kind of table and in every format of file."""

import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

import nnmatch
from nnmatch.inputs.fields import Field
from nnmatch.inputs.tables import as_frame
from tests.conftest import X, assert_same, effect

WITH_Z = [*X, "z"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def through_parquet(table):
    table.to_parquet("t.parquet")
    return nnmatch.read("t.parquet")


def arrow_backed(table):
    return pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


def through_csv(table):
    table.to_csv("t.csv", index=False)
    return nnmatch.read("t.csv")


CARRIERS = [pl.from_pandas, pa.Table.from_pandas, arrow_backed, through_parquet]


@pytest.mark.parametrize("carry", CARRIERS)
@pytest.mark.parametrize("labels", [str, int])
def test_a_category_with_digit_labels_stays_a_category(data, carry, labels):
    table = data.assign(z=pd.Categorical(data.x3.map(labels)))
    carried = carry(table)
    if carry is pl.from_pandas and labels is int:  # Polars has only categories of text
        carried = carried.with_columns(pl.col("z").cast(pl.String).cast(pl.Enum(list("43210"))))
    chosen = {"covariates": ["x1", "z"]}
    assert_same(
        effect(carried, **chosen), effect(data.assign(z=data.x3), categorical="z", **chosen)
    )


@pytest.mark.parametrize("carry", [*CARRIERS, through_csv])
@pytest.mark.parametrize(("start", "dtype"), [(10**18, "Int64"), (2**63, "UInt64")])
@pytest.mark.parametrize("shift", [0, 1])  # pandas looks only at the first of the largest keys
def test_long_keys_stay_apart_beside_a_gap(data, carry, start, dtype, shift):
    keys = pd.Series([start + int(code + shift) % 2 for code in data.x3], dtype=dtype)
    keys[0] = pd.NA
    chosen = {"exact": "z", "missing": "drop"}
    short = data.assign(z=(data.x3 % 2).mask(data.index == 0))
    assert_same(effect(carry(data.assign(z=keys)), **chosen), effect(short, **chosen))


TIMES = {
    "timestamps": lambda days: pd.to_datetime(days, unit="D"),
    "seconds": lambda days: pd.to_datetime(days, unit="D").astype("datetime64[s]"),
    "dates": lambda days: pd.to_datetime(days, unit="D").dt.date,
    "zoned": lambda days: pd.to_datetime(days, unit="D", utc=True).dt.tz_convert("Europe/Oslo"),
    "durations": lambda days: pd.to_timedelta(days, unit="D"),
}


@pytest.mark.parametrize("carry", [pd.DataFrame, *CARRIERS])
@pytest.mark.parametrize("kind", TIMES)
def test_times_are_days(data, carry, kind):
    days = (data.school * 50.0).mask(data.index == 3)
    table = carry(data.assign(z=TIMES[kind](days)))
    np.testing.assert_array_equal(Field(as_frame(table)["z"]).numbers, days)
    chosen = {"covariates": WITH_Z, "metric": "euclidean", "missing": "drop"}
    assert_same(effect(table, **chosen), effect(data.assign(z=days), **chosen))


@pytest.mark.parametrize(
    ("values", "days"),
    [
        ([date(9999, 12, 31), np.nan], [2_932_896, np.nan]),
        ([date(1970, 1, 2), datetime(1970, 1, 2, 12)], [1, 1.5]),
        ([datetime(1970, 1, 2, tzinfo=z) for z in (UTC, timezone(timedelta(hours=6)))], [1, 0.75]),
        ([time(6), None], [0.25, np.nan]),
        ([timedelta(hours=36), None], [1.5, np.nan]),
        (pd.PeriodIndex(["1970-02", None], freq="M"), [31, np.nan]),
    ],
)
@pytest.mark.parametrize("dtype", [object, None])
def test_other_forms_of_time(values, days, dtype):
    field = Field(pd.Series(values, dtype=dtype))
    np.testing.assert_array_equal(field.numbers, days)
    assert len(field.levels[1]) == np.isfinite(days).sum()


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%dT02:00+02:00", "%d.%m.%Y", "%m/%d/%Y", "%d%b%Y", "%b %d, %Y"],
)
def test_dates_written_as_text(form):
    dates = pd.Series(pd.to_datetime(["2020-02-01", None, "2021-03-25"]))
    read = through_csv(pd.DataFrame({"n": [1, 2, 3], "z": dates.dt.strftime(form)}))
    np.testing.assert_array_equal(Field(read.z).numbers, Field(dates).numbers)


WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


@pytest.mark.parametrize("ending", WRITERS)
def test_statistical_formats_keep_dates_gaps_and_variable_labels(ending):
    table = pd.DataFrame(
        {
            "x": [0, 1.5, np.nan],
            "day": [date(1970, 1, 3), None, date(1969, 12, 31)],
            "s": list("aba"),
        }
    )
    WRITERS[ending](table, f"t.{ending}", column_labels={"x": "Dose, mg", "day": "Entry"})
    read = nnmatch.read(f"t.{ending}")
    np.testing.assert_array_equal(read.x, table.x)
    np.testing.assert_array_equal(Field(read.day).numbers, [2, np.nan, -1])
    assert read.s.tolist() == list("aba")
    assert read.attrs["labels"] == {"x": "Dose, mg", "day": "Entry"}
    assert nnmatch.read(f"t.{ending}", ["X"]).attrs["labels"] == {"X": "Dose, mg"}


@pytest.mark.parametrize("codes", ["12", "21", "AB", "01"])
def test_value_labels_on_text(data, codes):
    yes, no = codes
    coded = data.assign(event=np.where(data.event, yes, no), d=np.where(data.d, yes, no))
    labels = {name: {yes: "Yes", no: "No"} for name in ("event", "d")}
    pyreadstat.write_sav(coded, "t.sav", variable_value_labels=labels)
    assert_same(effect(nnmatch.read("t.sav"), outcome="event"), effect(data, outcome="event"))


def test_labels_on_0_and_1_need_no_option(data):
    labels = {"d": {0: "Placebo", 1: "Aspirin"}, "event": {0: "Well", 1: "Ill"}}
    pyreadstat.write_dta(data, "t.dta", variable_value_labels=labels)
    table = pickle.loads(pickle.dumps(nnmatch.read("t.dta")))
    assert set(table.d) == {"Placebo", "Aspirin"}
    assert_same(effect(table, outcome="event"), effect(data, outcome="event"))


@pytest.mark.parametrize("code", [999.9, -9.99, 1e30, 99_999_999])
@pytest.mark.parametrize("ending", ["dta", "parquet"])
def test_a_missing_code_in_single_precision(code, ending):
    table = pd.DataFrame({"x": np.float32([0.1, code, 999.8])})
    table.to_stata("t.dta") if ending == "dta" else table.to_parquet("t.parquet")
    assert nnmatch.read(f"t.{ending}", na_values={"x": code}).x.isna().tolist() == [0, 1, 0]


def test_a_missing_code_spares_its_neighbours():
    keys = {"key": [10**18, 10**18 + 1], "x": [999.9, 999.9000001]}
    pd.DataFrame(keys).to_parquet("t.parquet")
    gaps = nnmatch.read("t.parquet", na_values=[10**18, 999.9]).isna()
    assert gaps.to_numpy().tolist() == [[True, True], [False, False]]


def test_merged_cells_fill_down_and_add_no_rows():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:D2", "A title")
        for cells, value in {"B3:B4": "site", "C3:C4": "x", "B5:B6": "a", "B7:B10": "b"}.items():
            sheet.merge_range(cells, value)
        sheet.write_column("D3", ["dose", "(mg)", 1, 2, 3, 4])
        sheet.merge_range("C5:C7", 0.5)
    table = nnmatch.read("t.xlsx", ["site", "x", "dose"]).fillna({"x": -1})
    assert table.to_dict("list") == {
        "site": list("aabb"),
        "x": [0.5, 0.5, 0.5, -1],
        "dose": [1, 2, 3, 4],
    }


ODD = {
    "list": pa.array([[1, 2]]),
    "struct": pa.array([{"a": 1}]),
    "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
    "bytes": pa.array([b"\xff"]),
    "nothing": pa.nulls(1),
    "far date": pa.array([2**31 - 1], pa.date32()),
    "far time": pa.array([2**62], pa.timestamp("us")),
    "unknown zone": pa.array([0], pa.timestamp("us", "Mars/Olympus")),
    "nanoseconds": pa.array([1], pa.time64("ns")),
    "wide decimal": pa.array([Decimal(10) ** 60], pa.decimal256(70, 0)),
}


@pytest.mark.parametrize("kind", ODD)
def test_an_unused_column_of_an_odd_type_stops_nothing(data, kind):
    table = pa.Table.from_pandas(data).append_column("z", ODD[kind].take([0] * len(data)))
    pq.write_table(table, "t.parquet")
    for carried in (table, nnmatch.read("t.parquet")):
        assert_same(effect(carried), effect(data))


def test_polars_types_that_arrow_lacks(data):
    table = pl.from_pandas(data).with_columns(
        thing=pl.Series([object()] * len(data), dtype=pl.Object),
        key=pl.Series([10**30 + int(code) % 2 for code in data.x3], dtype=pl.Int128),
        nested=pl.Series([[1]] * len(data)),
    )
    assert_same(effect(table, exact="key"), effect(data.assign(key=data.x3 % 2), exact="key"))
    with pytest.raises(ValueError, match="'nested' holds lists"):
        effect(table, covariates=["x1", "nested"])


def test_an_arrow_table_keeps_the_index_that_pandas_gave_it(data):
    for table in (data[5:], data.set_index("school")):
        pd.testing.assert_index_equal(as_frame(pa.Table.from_pandas(table)).index, table.index)


DOUBTFUL = {
    "a word among numbers": lambda t: t.school.astype(str).mask(t.index == 0, "about 3"),
    "units": lambda t: t.school.map("{} kg".format),
    "two currencies": lambda t: t.school.map("${}".format).mask(t.index == 0, "€1"),
    "either order": lambda t: t.school.map(lambda n: f"{n % 12 + 1}/{n // 12 + 1}/2020"),
}


@pytest.mark.parametrize("kind", DOUBTFUL)
def test_a_doubtful_column_stops_only_the_calls_that_use_it(data, kind):
    table = through_csv(data.assign(z=DOUBTFUL[kind]))
    assert_same(effect(table), effect(data))
    assert "'z'" in table.attrs["notes"][0]
    with pytest.raises(ValueError, match="'z' is text but looks like"):
        effect(table, covariates=WITH_Z)
    with pytest.raises(ValueError, match="column 'z' has"):
        nnmatch.read("t.csv", ["z"])


def test_a_code_for_no_answer_is_never_a_silent_amount(data):
    table = data.assign(z=data.school.mask(data.index == 0, 99))
    pyreadstat.write_dta(table, "t.dta", variable_value_labels={"z": {99: "Refused"}})
    with pytest.raises(ValueError, match="beside 'Refused'"):
        effect(nnmatch.read("t.dta"), covariates=WITH_Z)
    assert nnmatch.read("t.dta", na_values="refused").z.isna().sum() == 1


def test_digits_stored_as_text_are_judged_as_in_memory(data):
    table = data.assign(z=data.school.astype(str))
    for carried in (table, through_parquet(table)):
        with pytest.raises(ValueError, match="'z' is text but looks like numbers"):
            effect(carried, covariates=WITH_Z)
    assert nnmatch.read("t.parquet", numeric="z").z.tolist() == data.school.tolist()


def test_read_gives_a_plain_table_in_the_files_order(data):
    pd.testing.assert_frame_equal(through_csv(data), data.astype({"region": "category"}))
    data.assign(key=data.index.map("{:04}".format)).to_csv("t.csv")
    where = {"region": ["north", "WEST"], "d": 1}
    table = nnmatch.read("t.csv", ["key", "x3"], id="key", categorical="x3", where=where)
    rows = data[(data.region != "south") & (data.d == 1)]
    assert table.key.tolist() == rows.index.map("{:04}".format).tolist()
    assert (table.x3.dtype, table.x3.tolist()) == ("category", rows.x3.tolist())
    assert f"left out {len(data) - len(rows)} rows" in table.attrs["notes"][0]


def test_read_warns_of_what_it_merges_or_leaves_out(tmp_path):
    (tmp_path / "t.csv").write_text("gene,n,n,town\nAG,1,2,Bern\nAg,1,2,Bern\nAG,1,2,Bern\n")
    with pytest.warns(nnmatch.CovariateWarning, match="'Ag' as 'AG'.*keep_case=True"):
        nnmatch.read("t.csv", ["gene"])
    with pytest.warns(nnmatch.CovariateWarning, match="names repeat.*duplicate_columns='first'"):
        assert list(nnmatch.read("t.csv", keep_case=True)) == ["gene", "town"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimal": "dot"}, "'point' or 'comma'"),
        ({"uneven_rows": "skip"}, "'pad', 'drop'"),
        ({"sheet": "one"}, "`sheet` does not apply"),
        ({"columns": []}, "is empty"),
        ({"columns": ["x1"], "categorical": ["x3"]}, "'x3' is not among the columns read"),
        ({"na_values": {"age": 99}}, "names 'age', which is not a column"),
    ],
)
def test_bad_options_of_read(data, options, message):
    data.to_csv("t.csv")
    with pytest.raises(ValueError, match=message):
        nnmatch.read("t.csv", **options)
