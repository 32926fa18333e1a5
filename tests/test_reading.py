"""Files as people save them give the clean file's values, or a message that names the flag."""

import gzip
import re
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

from nnmatch.cli import main
from nnmatch.cli.messages import tell
from nnmatch.files import delimited
from nnmatch.files.records import Layout, Wanted
from nnmatch.files.table import column_names, read_table
from nnmatch.files.values import level_meant
from nnmatch.inputs.arms import Arms
from nnmatch.support.spelling import spelled_as_flags

ROWS = [
    ["id", "d", "age", "pay", "town"],
    ["a", 1, 30, 1234.5, "Zürich"],
    ["b", 0, 41, -20.25, "Le Mans"],
    ["c", 1, 52, 7.0, "Zürich"],
    ["d", 0, 63, 0.125, "Le Mans"],
]
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
SEMICOLONS = CLEAN.replace(",", ";")
WANTED = Wanted(covariates=("age", "town"), amounts=("pay",), groups=("d",))
EXPECTED = {name: values for name, *values in zip(*ROWS, strict=True) if name != "id"}


@pytest.fixture(autouse=True)
def in_terms_of_flags():
    with spelled_as_flags([name for flag in main.commands["effect"].params for name in flag.opts]):
        yield


@pytest.fixture
def read(tmp_path):
    """Save text as CSV, or sheets of rows as a workbook, and read it back."""

    def read(content, wanted=WANTED, **layout):
        path = tmp_path / ("t.xlsx" if isinstance(content, dict) else "t.csv")
        if isinstance(content, dict):
            with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
                for title, rows in content.items():
                    sheet = book.add_worksheet(title)
                    for number, row in enumerate(rows):
                        sheet.write_row(number, 0, row)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        loaded = read_table(path, wanted, Layout(**layout))
        tell(loaded.notes)
        return loaded.table

    return read


@pytest.fixture(params=["text", "workbook"])
def column(read, request):
    """Read one covariate from its cells."""

    def column(cells, wanted=None, **layout):
        rows = [["id", "x"], *([f"r{n}", cell] for n, cell in enumerate(cells))]
        text = "".join(f"{key};{cell}\n" for key, cell in rows)
        content = text if request.param == "text" else {"s": rows}
        values = read(content, wanted or Wanted(covariates=("x",)), **layout)["x"]
        return [None if pd.isna(value) else value for value in values]

    return column


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN.replace("id,d", '"id",d'),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaced and quoted": CLEAN.replace(",", ", ").replace("Zürich", '"Zürich"', 1),
    "title": "Pay, by age\nExported: today,,\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "two header rows": ",,age,Money,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nc", "\n\n  \n,,,,\nc") + ",,,,\n\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "separator after data only": CLEAN.replace("\n", ",\n").replace("town,", "town"),
    "header case and spaces": CLEAN.replace("age,pay", " AGE ,Pay\u00a0"),
    "label spaces": CLEAN.replace("Le Mans", " Le\u00a0Mans ", 1),
    "label case": CLEAN.replace("Zürich", "zürich", 1),
    "separate accents": CLEAN.replace("ü", "u\u0308", 1),
    "control codes": CLEAN.replace("Zürich", "\x1b[1mZürich\x1b[0m\0", 1),
    "line break in a cell": CLEAN.replace("Le Mans", '"Le\nMans"', 1),
    "whole numbers with a point": CLEAN.replace("a,1,30", "a,1.0,30.0"),
    "workbook": {"data": ROWS},
    "workbook of text": {"data": [[str(cell).replace(".", ",") for cell in row] for row in ROWS]},
    "workbook with notes": {
        "empty": [],
        "notes": [["age", "in years"], ["pay", "in francs"]],
        "data": [
            [],
            ["", "Survey"],
            *(["", *row] for row in ROWS[:3]),
            [],
            ["", *ROWS[3]],
            ["", *ROWS[4]],
        ],
    },
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_form_gives_the_clean_values(read, form):
    table = read(SAVED_AS[form])
    assert table.to_dict("list") == EXPECTED
    assert table.index.tolist() == [1, 2, 3, 4]


AMBIGUOUS = {
    "encoding": (CLEAN.encode("cp1252"), "not UTF-8.*--encoding", {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
    "delimiter": (CLEAN.replace(",", ":"), "no column is named.*--delimiter", {"delimiter": ":"}),
    "totals": (CLEAN + "Total,2,186,1221,\n", "totals.*--skip-rows 5", {"skip_rows": (5,)}),
    "means": ({"s": [*ROWS, ["Mean", 0.5, 46]]}, "totals.*--skip-rows 5", {"skip_rows": (5,)}),
    "units": (CLEAN.replace("\na", "\n,,years,CHF,\na"), "units.*rows 1", {"skip_rows": (1,)}),
    "footnote": (CLEAN + "Source: us\n", "row 5.*1 field .*--skip-rows 5", {"skip_rows": (5,)}),
    "long row": (CLEAN + "e,1,20,3,5,Bern\n", "6 fields.*--uneven-rows", {"uneven_rows": "drop"}),
    "sheets": ({"a": ROWS[:3], "b": ROWS}, "'a', 'b'.*--sheet", {"sheet": "B"}),
    "duplicates": (
        CLEAN.replace("id", "age"),
        "columns 1, 3.*--duplicate-columns",
        {"duplicate_columns": "last"},
    ),
}


@pytest.mark.parametrize("form", AMBIGUOUS)
def test_an_ambiguous_form_names_the_flag_that_settles_it(read, form):
    content, message, remedy = AMBIGUOUS[form]
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **remedy).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv: the file is empty"),
        ("id,d,age,pay,town\n", "no data rows"),
        (CLEAN.replace("age", "ages"), "no column is named 'age'. Did you mean 'ages'"),
        (CLEAN.replace("Le Mans", '"Le Mans', 1), "quote that opens on line 3"),
        (CLEAN.replace("Le Mans", '"'), "quote that opens on line 3"),
        ({"s": []}, "empty"),
    ],
)
def test_broken_files_are_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["clean.xls", "clean.ods"])
def test_other_kinds_of_workbook(name):
    path = Path(__file__).parent / "workbooks" / name  # ROWS, as LibreOffice saves them
    assert read_table(path, WANTED, Layout()).table.to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    "name", ["t.xlsx", "t.xlsb", "t.dta", "t.sav", "t.xpt", "t.sas7bdat", "t.parquet", "t.csv.gz"]
)
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(CLEAN.encode())[:40])
    with pytest.raises(ValueError, match=f"^{name}: "):
        read_table(tmp_path / name, WANTED, Layout())


def test_no_row_goes_without_a_word(read, capsys):
    table = read(CLEAN + "\ne,,,,\nf,1,20\n", uneven_rows="pad")
    assert table.isna().sum(axis=1).tolist() == [0, 0, 0, 0, 4, 2]
    assert "1 empty row" in capsys.readouterr().err
    assert read(CLEAN.replace("\nb", "\nx,1\nb"), uneven_rows="drop").index.tolist() == [1, 3, 4, 5]
    assert "5 fields: 2." in capsys.readouterr().err


def test_totals_are_found_by_their_sums_and_categories_are_not_mistaken_for_them(read):
    body = "id,d,age,pay,town\n" + "r,1,30,2.5,Total\nr,0,40,3.5,Partial\n" * 6
    assert len(read(body)) == 12
    with pytest.raises(ValueError, match="data row 13 looks like a row of totals"):
        read(body + "Yhteensä,6,420,36,\n")
    assert len(read(body + "Total,6,420,36,\n", keep_all_rows=True)) == 13


def test_a_clean_file_is_not_read_row_by_row_and_keeps_every_digit(read, monkeypatch):
    monkeypatch.delattr(delimited, "collect")
    values = np.random.default_rng(0).normal(size=5000)
    text = "Title\n" + pd.DataFrame({"x": values}).to_csv() + "\n"
    assert (read(text, Wanted(covariates=("x",)))["x"] == values).all()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["\u22121.5", "(2.5)", "3.5-", "+4e1", "\uff15"], [-1.5, -2.5, -3.5, 40, 5]),
        (["1\u00a0234,5", "1'000", "2"], [1234.5, 1000, 2]),
        (["1,234", "12,34,567"], [1234, 1234567]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12%", "50 %"], [0.12, 0.5]),
        ([1, "NA", ".", "", "#DIV/0!", ".a", "-"], [1, *[None] * 6]),
        (["None", "NA", "-", "Some"], ["None", None, "-", "Some"]),
        (["Yes", "y", "TRUE", "no", 0], ["yes", "yes", "yes", "no", "no"]),
        (["<5", "5-10", ">10"], ["<5", "5-10", ">10"]),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
    ],
)
def test_cells(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "12"], "'1,234' in data row 1.*--decimal"),
        (["12", "1.234"], "'1.234' in data row 2.*--decimal"),
        (["1,5", "2,5", "3.5"], "'3.5' in data row 3.*decimal mark"),
        ([1, 2, "about 3"], "'about 3' in data row 3.*--na-values.*--categorical"),
        (["$1", "€2"], "not in the units"),
        (["5%", "0.2"], "not in the units"),
        (["60 kg", "70 kg", "80kg"], "with a unit"),
        (["01/02/2020", "03/04/2021"], "'01/02/2020' in data row 1.*--date-order day-first"),
        (["01/02/20", "13/04/21"], "not every cell is a date in full"),
        (["13/02/2020", "02/13/2020"], "not every cell is a date in full"),
        ([date(2020, 1, 1), date(2021, 1, 1), "soon"], "'soon' in data row 3, among dates"),
    ],
)
def test_near_numbers_never_become_categories(column, cells, message):
    with pytest.raises(ValueError, match=message):
        column(cells)


@pytest.mark.parametrize("cells", [["Aa", "AA", "aa"], ["AaBb", "AABB"], ["A/a", "a/a"]])
def test_genotypes_keep_their_case(column, cells):
    assert column(cells) == cells


def test_flags_for_cells(column):
    assert column(["1,234", "12"], decimal=",") == [1.234, 12]
    assert column(["1,234", "12"], decimal=".") == [1234, 12]
    assert column([1, "-99.0", "Refused"], na_values=("-99", "refused")) == [1, None, None]
    assert column(["NA", "EU"], no_default_na=True) == ["NA", "EU"]
    assert column(["Ab", "AB", "ab "], keep_case=True) == ["Ab", "AB", "ab"]
    assert column([1, "01", "1.0", 2], Wanted(groups=("x",))) == [1, 1, 1, 2]
    assert column([1, 2, "3+"], Wanted(groups=("x",))) == ["1", "2", "3+"]
    long = ["12345678901234567890", "12345678901234567891"]
    assert column(long, Wanted(groups=("x",))) == long


def test_other_columns_settle_the_decimal_mark(read):
    wanted = Wanted(covariates=("a", "b"))
    assert read("a;b\n1.234;2,5\n", wanted).loc[1].tolist() == [1234, 2.5]
    assert read("a;b\n1.234;2.5\n", wanted).loc[1].tolist() == [1.234, 2.5]
    assert read("a,b\n1.234,2\n", wanted).loc[1].tolist() == [1.234, 2]
    assert read({"s": [["a", "b"], [1.234, 1], ["2,5", 1]]}, wanted)["a"].tolist() == [1.234, 2.5]


def test_a_missing_code_can_be_for_one_column(read):
    table = read("a,b\n99,99\n1,2\n", Wanted(covariates=("a", "b")), na_values=("A=99",))
    assert table.loc[1].isna().tolist() == [True, False]


def test_merged_and_lookalike_labels_are_mentioned(column, capsys):
    assert column(["ab c", "AB C", "ab c", "ab-c"]) == ["ab c", "ab c", "ab c", "ab-c"]
    assert re.search("read 'AB C' as 'ab c'.*\n.*'ab c', 'ab-c' are two", capsys.readouterr().err)


def test_gzip_and_parquet(tmp_path):
    (tmp_path / "t.TSV.GZ").write_bytes(gzip.compress(CLEAN.replace(",", "\t").encode()))
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0]).astype({"town": "category", "age": "Int8"})
    (tmp_path / "parts").mkdir()
    frame.set_index("d").rename(columns=str.upper).to_parquet(tmp_path / "parts/0.parquet")
    for name in ("t.TSV.GZ", "parts", "parts/0.parquet"):
        assert read_table(tmp_path / name, WANTED, Layout()).table.to_dict("list") == EXPECTED


@pytest.mark.parametrize("form", ["title", "decimal commas", "two header rows", "separator line"])
def test_the_header_is_found_without_names(tmp_path, form):
    (tmp_path / "t.csv").write_bytes(SAVED_AS[form].encode())
    assert column_names(tmp_path / "t.csv", Layout()) == ROWS[0]


@pytest.fixture(params=["t.dta", "t.sav", "t.zsav"])
def survey(tmp_path, request):
    path, is_stata = tmp_path / request.param, request.param == "t.dta"
    frame = pd.DataFrame(
        {
            "drug": [0, 1, 1, 0],
            "smokes": [1, 2, 2, 1],
            "age": [30, 90, 45, "a" if is_stata else -9],
            "race": [3, 1, 2, 4],
        }
    )
    labels = {
        "drug": {0: "Placebo", 1: "Aspirin"},
        "smokes": {1: "Yes", 2: "No"},
        "age": {90: "90 or older"},
        "race": {1: "White", 2: "Black", 3: "Other", 4: "Other"},
    }
    if is_stata:
        write, gaps = pyreadstat.write_dta, {"missing_user_values": {"age": ["a"]}}
    else:
        write = partial(pyreadstat.write_sav, compress=path.suffix == ".zsav")
        gaps = {"missing_ranges": {"age": [-9]}}
    write(frame, str(path), variable_value_labels=labels, **gaps)
    return path


def test_value_labels_and_missing_codes_keep_their_meaning(survey):
    wanted = Wanted(covariates=("AGE", "race"), amounts=("smokes",))
    loaded = read_table(survey, wanted, Layout())
    table = loaded.table
    np.testing.assert_array_equal(table["AGE"], [30, 90, 45, np.nan])
    assert table["race"].tolist() == ["Other (3)", "White", "Black", "Other (4)"]
    assert table["smokes"].tolist() == ["Yes", "No", "No", "Yes"]
    assert "90 = 90 or older" in loaded.notes[0].text
    by_code = read_table(survey, wanted, Layout(numeric=("race",))).table
    assert by_code["race"].tolist() == [3, 1, 2, 4]


@pytest.mark.parametrize(
    ("name", "typed", "level"),
    [
        ("drug", None, "Aspirin"),
        ("drug", "0", "Placebo"),
        ("drug", "placebo", "Placebo"),
        ("smokes", None, "Yes"),  # yes and no speak for themselves
        ("smokes", "2", "No"),
    ],
)
def test_a_labelled_treatment_is_named_by_label_or_code(survey, name, typed, level):
    column = read_table(survey, Wanted(groups=(name,)), Layout()).table[name]
    levels = list(column.cat.categories)
    meant = None if typed is None else level_meant(column, typed, "treated")
    assert Arms.read(name, column.cat.codes.to_numpy(), levels, meant, None).labels[1] == level


@pytest.mark.parametrize(
    ("code", "label"),
    [(99, "Refused"), (98, "Don't know"), (97, "NIU"), (96, "Not applicable"), (-1, "k. A.")],
)
@pytest.mark.parametrize("role", ["covariates", "amounts"])
def test_a_labelled_code_for_no_answer_is_not_an_amount(tmp_path, code, label, role):
    path, wanted = tmp_path / "t.dta", Wanted(**{role: ("age",)})
    frame = pd.DataFrame({"age": [30, code, 45, 50]})
    pyreadstat.write_dta(frame, str(path), variable_value_labels={"age": {code: label}})
    with pytest.raises(ValueError, match=f"--na-values age={code}, or --numeric age"):
        read_table(path, wanted, Layout())
    missing = read_table(path, wanted, Layout(na_values=(f"age={code}",))).table
    np.testing.assert_array_equal(missing["age"], [30, np.nan, 45, 50])
    assert read_table(path, wanted, Layout(numeric=("age",))).table["age"].tolist()[1] == code
