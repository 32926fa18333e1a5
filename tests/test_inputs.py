"""Tables of every kind give one answer; bad input gives a cause and a remedy, never a number."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nnmatch
from tests.conftest import X, assert_same, effect, match, weight

MIXED = [*X, "region"]
EQUIVALENT = {
    "duplicate index": lambda t: t.set_axis([0] * len(t)),
    "shuffled index": lambda t: t.set_axis(np.random.default_rng(0).permutation(len(t))),
    "multi-index": lambda t: t.set_index(["school", "event"]),
    "index named like a column": lambda t: t.set_index("x1", drop=False),
    "nullable": lambda t: t.convert_dtypes(),
    "arrow-backed": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda t: t.astype(object),
    "small integers": lambda t: t.astype({"x3": "uint8", "d": "int8"}),
    "boolean treatment": lambda t: t.astype({"d": "boolean"}),
    "text treatment": lambda t: t.assign(d=t.d.map({0: "No", 1: "YES"})),
    "categorical": lambda t: t.astype({"region": "category", "d": "category"}),
    "unused level": lambda t: t.astype(
        {"region": pd.CategoricalDtype(["x", "west", "north", "south"])}
    ),
    "unused columns named alike": lambda t: t.rename(columns={"school": "event"}),
    "polars": pl.from_pandas,
    "polars categorical": lambda t: pl.from_pandas(t).cast({"region": pl.Categorical}),
    "pyarrow": pa.Table.from_pandas,
}


@pytest.mark.parametrize("kind", EQUIVALENT)
def test_kinds_of_table(data, kind):
    fit = effect(EQUIVALENT[kind](data), covariates=MIXED)
    assert_same(fit, effect(data, covariates=MIXED))
    assert len(fit.design.matches()) == 2 * len(fit.influence) == 2 * len(data)
    assert "Estimate" in fit.summary()


def test_columns_named_by_numbers(data):
    fit = effect(
        data.set_axis(range(data.shape[1]), axis=1), covariates=[0, 1, 2], treatment=3, outcome=4
    )
    assert_same(fit, effect(data))
    assert "like 0" in fit.sensitivity(benchmarks=0).to_frame().index


def test_a_two_level_category_is_its_dummy(data):
    flags = [data.event, data.event == 1, data.event.map({0: "b", 1: "a"})]
    first, *others = (effect(data.assign(z=z), covariates=[*X, "z"]) for z in flags)
    for other in others:
        assert_same(other, first)


def test_numbers_declared_categorical(data):
    text = data.assign(x3=data.x3.map("level {}".format))
    assert_same(effect(data, categorical=["x3"]), effect(text))


@pytest.mark.parametrize("metric", ["standardized", "mahalanobis", "rank", "propensity"])
@pytest.mark.parametrize("constant", [0.1, "same", True])
def test_a_constant_column_is_reported_and_changes_nothing(data, metric, constant):
    with pytest.warns(nnmatch.CovariateWarning, match="Constant.*'c'"):
        fit = effect(data.assign(c=constant), covariates=[*X, "c"], metric=metric)
    assert_same(fit, effect(data, metric=metric))
    assert "Constant" in fit.summary()
    assert (fit.balance().to_frame().filter(like="smd").iloc[-1] == 0).all()


@pytest.mark.parametrize("scheme", ["ipw", "entropy", "cbps"])
def test_a_collinear_column_is_reported_and_changes_nothing(data, scheme):
    with pytest.warns(nnmatch.CovariateWarning, match="Collinear covariates: 'x1', 'x2', 'c'"):
        design = weight(data.assign(c=data.x1 - 3 * data.x2), scheme, covariates=[*X, "c"])
    assert_same(
        *(d.estimate_effect("y", outcome_model="linear") for d in (design, weight(data, scheme)))
    )


def spoiled(table, name, value):
    """Two treated rows and one control get this value."""
    rows = [*table.index[table.d == 1][:2], table.index[table.d == 0][0]]
    return table[name].mask(table.index.isin(rows), value)


COUNTS = r"3 rows \(2 treated, 1 control\)"
BAD_COLUMNS = [
    ("x2", lambda t: spoiled(t, "x2", np.nan), f"'x2' in {COUNTS}.*missing='drop'"),
    ("x3", lambda t: spoiled(t.convert_dtypes(), "x3", pd.NA), f"'x3' in {COUNTS}"),
    ("region", lambda t: spoiled(t, "region", " "), f"'region' in {COUNTS}"),
    ("x2", lambda t: spoiled(t, "x2", np.inf), f"'x2' is infinite in {COUNTS}; correct"),
    ("y", lambda t: spoiled(t, "y", np.nan), f"'y' in {COUNTS}.*missing_outcome='drop'"),
    ("y", lambda t: spoiled(t, "y", -np.inf), f"'y' is infinite in {COUNTS}"),
    ("y", lambda t: pd.to_timedelta(t.x3, unit="D"), "outcome 'y' holds dates or times"),
    ("x3", lambda t: [[1]] * len(t), "'x3' holds lists"),
    ("y", lambda t: t.region, "outcome 'y' holds text.*convert"),
    ("d", lambda t: spoiled(t, "d", np.nan), "'d' is missing in 3 rows.*missing='drop'"),
    ("d", lambda t: t.d + 1, "not 0/1.*treated=2"),
    ("d", lambda t: t.d.map({0: "a", 1: "b"}), "not 0/1.*treated='b'"),
    ("d", lambda t: t.x3, "'d' has 5 values"),
    ("d", lambda t: 1, "one arm is empty"),
    ("x2", lambda t: 5 - 2 * t.y, "'x2' is a copy of the outcome 'y'"),
    ("x2", lambda t: 1 - t.d, "'x2' is a copy of the treatment 'd'"),
    ("region", lambda t: t.d.map({0: "a", 1: "b"}), "'region' is a copy of the treatment"),
    ("x3", lambda t: t.x3.astype(str), "'x3' is text but looks like numbers.*to_numeric"),
    ("x2", lambda t: t.x2.map("${:,.2f}".format), "'x2' is text but looks like numbers"),
    ("x3", lambda t: spoiled(t.astype({"x3": str}), "x3", "n/a"), "numbers.*beside 'n/a'"),
    ("region", lambda t: t.index.map("id{}".format), "'region' has 240 distinct.*identifier"),
    ("region", lambda t: spoiled(t, "region", "North"), "differ only in case"),
    ("x3", lambda t: pd.to_datetime(t.school, unit="D").astype(str), "like dates.*to_datetime"),
]


@pytest.mark.parametrize(("name", "values", "message"), BAD_COLUMNS)
def test_bad_columns(data, name, values, message):
    with pytest.raises(ValueError, match=message):
        effect(data.assign(**{name: values}), covariates=MIXED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ["x1", "Region"]}, "covariates names 'Region'.*Did you mean 'region'"),
        ({"outcome": "evnt"}, "Did you mean 'event'"),
        ({"cluster": "schol"}, "Did you mean 'school'"),
        ({"treatment": ["d"]}, "one column"),
        ({"covariates": []}, "covariates is empty"),
        ({"covariates": ["x1", "x1"]}, "'x1' more than once"),
        ({"covariates": ["x1", "y"]}, "outcome 'y' is also listed in `covariates`"),
        ({"covariates": ["x1", "d"]}, "treatment 'd' is listed in `covariates`"),
        ({"adjust": ["y"]}, "listed in `adjust`"),
        ({"adjust": ["y_gaps"]}, "`adjust` are missing: 'y_gaps'"),
        ({"treated": np.array([0, 1])}, "is not a value of 'd'"),
        ({"cross_fit": 241}, "cross_fit=241 exceeds the 240 rows"),
        ({"cross_fit": 41, "cluster": "school"}, "exceeds the 40 clusters"),
        ({"variance": "abadie-imbens", "variance_neighbors": 200}, "too many for an arm of 114"),
        ({"treated": 2}, "treated=2 is not a value"),
        ({"categorical": ["school"]}, "'school', which nothing uses"),
        ({"n_matches": 200}, r"n_matches=200 exceeds the \d+ control units; use"),
        ({"n_matches": 60, "exact": "region"}, r"3 exact strata \(region='\w+' has \d+"),
        ({"n_matches": 0}, "n_matches=0"),
        ({"n_matches": True}, "n_matches=True"),
        ({"caliper": -1}, "caliper=-1"),
        ({"estimand": "LATE"}, "estimand='LATE'.*'ATT'"),
        ({"trim": True}, "trim=True.*'crump'"),
        ({"trim": (0.1, None)}, r"trim=\(0.1, None\).*'crump'"),
        ({"trim": (0.9, 0.1)}, "rising"),
        ({"check_overlap": "no"}, "True or False"),
        ({"progress": "no"}, "True or False"),
        ({"n_jobs": True}, "n_jobs=True"),
        ({"random_state": -1}, "random_state=-1"),
        ({"sample_weight": "x1"}, "'x1' is negative in"),
        ({"sample_weight": "y_gaps", "missing": "indicator"}, "'y_gaps' is missing in.*'drop'.$"),
        ({"sample_weight": "d"}, "sample weight of 0. No control rows are left"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(ValueError, match=message):
        effect(data, **options)


LEAKS = {
    "rounded": (lambda t: t.y.round(1), "'z'"),
    "transformed": (lambda t: -np.log(t.y), "'z'"),
    "with gaps": (lambda t: t.y_gaps, "'z'"),
    "a later measurement": (lambda t: t.y + t.x1, "'x1', 'z'"),
}


@pytest.mark.filterwarnings("ignore:'z' confounds")
@pytest.mark.parametrize("kind", LEAKS)
@pytest.mark.parametrize("role", ["covariates", "adjust"])
def test_an_outcome_that_leaks_into_the_covariates(data, kind, role):
    values, names = LEAKS[kind]
    with pytest.warns(nnmatch.CovariateWarning, match=f"'y' is determined by {names}, which"):
        effect(data.assign(z=values), missing="indicator", **{role: [*X, "z"]})


def test_an_outcome_that_leaks_into_exact(data):
    with pytest.warns(nnmatch.CovariateWarning, match="'event' is determined by 'z'"):
        effect(data.assign(z=data.event), outcome="event", exact="z")


def test_a_strong_predictor_is_not_a_leak(data):
    for values in (data.y + 100 * data.x1, data.y + 100 * data.x3):
        assert not effect(data.assign(y=values)).to_dict()["warnings"]


def test_emptying_an_arm_names_the_cause(data):
    data["z"] = data.x1.where(data.d == 0)
    with pytest.raises(ValueError, match=r"missing values: 'z'.*No treated rows are left"):
        effect(data, covariates=["x2", "z"], missing="drop")
    with pytest.raises(ValueError, match=r"with no 'z'\. No treated rows are left"):
        effect(data, outcome="z", missing_outcome="drop")


def test_unknown_options_get_a_hint(data):
    with pytest.raises(TypeError, match="Did you mean 'caliper'"):
        effect(data, calliper=1)
    with pytest.raises(ValueError, match="`n_matches` is for matching"):
        effect(data, scheme="ipw")


def test_things_that_are_not_usable_tables(data):
    for table, message in [
        (data.to_numpy(), "pandas, Polars or PyArrow"),
        (pl.from_pandas(data).lazy(), "collect"),
        (data.iloc[:0], "0 rows"),
        (data.rename(columns={"school": "x1"}), "Several columns are named 'x1'"),
    ]:
        with pytest.raises(ValueError, match=message):
            match(table)


def test_numpy_scalars_and_any_letter_case(data):
    fit = effect(
        data, n_matches=np.int32(2), estimand="att", sample_effect=np.False_, n_jobs=np.int8(1)
    )
    assert_same(fit, effect(data, estimand="ATT"))


def test_the_bundled_studies():
    load = nnmatch.datasets
    tables = load.load_lalonde(), load.load_lalonde("cps"), load.load_nhefs(), load.load_cattaneo()
    assert [len(table) for table in tables] == [445, 16_177, 1629, 4642]
    with pytest.raises(ValueError, match="'nsw', 'cps'"):
        load.load_lalonde("psid")
