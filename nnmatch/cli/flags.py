"""The flags, in the groups that commands share. A flag that is not given is not passed on."""

import csv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from nnmatch.support.text_formats import decimal_mark, field_delimiter, text_encoding

INPUT = click.Path(exists=True, path_type=Path)
_METRICS = ("standardized", "mahalanobis", "euclidean", "rank")


class Flag(click.Option):
    """An option that knows its heading in the help."""

    section = ""


class Output(Flag):
    """An option that names a file to write."""

    is_table = True


class Document(Output):
    is_table = False


Group = list[Flag]


def _flag(
    names: str,
    help: str,
    *,
    parse: Callable[[Any], Any] | None = None,
    kind: type[Flag] = Flag,
    **more: Any,
) -> Flag:
    def convert(context: click.Context, flag: click.Parameter, value: Any) -> Any:
        try:
            return value if parse is None or value is None else parse(value)
        except (ValueError, csv.Error) as error:
            raise click.BadParameter(str(error)) from None

    return kind(names.split(), help=help, callback=convert, **more)


class _ChoiceOrFormula(click.Choice[str]):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value) if "~" in value else super().convert(value, param, ctx)


def _model(name: str, choices: str, help: str) -> Flag:
    kind = _ChoiceOrFormula(choices.split(), case_sensitive=False)
    return _flag(name, f"{help} Or a formula, as in '~ bs(age, df=4) + sex'.", type=kind)


def _choice(name: str, choices: str, help: str, **more: Any) -> Flag:
    return _flag(name, help, type=click.Choice(choices.split(), case_sensitive=False), **more)


def _items(text: str) -> list[str]:
    """A name that holds a comma goes in double quotes."""
    (row,) = csv.reader([text], skipinitialspace=True)
    return [item.strip() for item in row if item.strip()]


def _one_or_list(texts: tuple[str, ...]) -> str | list[str] | None:
    if not texts:
        return None
    names = [name for text in texts for name in _items(text)]
    return names[0] if len(names) == 1 else names


def _listing(name: str, help: str, metavar: str = "COLUMNS", each: Any = str, **more: Any) -> Flag:
    """Separated by commas, or repeated."""

    def split(texts: tuple[str, ...]) -> tuple[Any, ...]:
        return tuple(each(item) for text in texts for item in _items(text))

    return _flag(name, help, parse=split, multiple=True, metavar=metavar, **more)


def _column(name: str, help: str, **more: Any) -> Flag:
    return _flag(name, help, metavar="COLUMN", **more)


def _switch(name: str, help: str) -> Flag:
    return _flag(name, help, is_flag=True, default=None)


def _output(name: str, help: str, kind: type[Output] = Output) -> Flag:
    path = click.Path(dir_okay=False, path_type=Path)
    return _flag(name, help, type=path, parse=Path.expanduser, kind=kind)


def _section(title: str, *flags: Flag) -> Group:
    for flag in flags:
        flag.section = title
    return list(flags)


def _count(text: str) -> int | str:
    if text.lower() != "auto" and not text.isdecimal():
        raise ValueError(f"{text!r} is neither 'auto' nor a whole number.")
    return int(text) if text.isdecimal() else "auto"


def _trim(text: str) -> Any:
    if text.lower() == "crump":
        return "crump"
    try:
        bounds = tuple(map(float, text.split(",")))
    except ValueError:
        raise ValueError(f"{text!r} is not 'crump', 0.1 or 0.1,0.9.") from None
    return bounds[0] if len(bounds) == 1 else bounds


def _overall_or_by_column(texts: tuple[str, ...], each: Callable[[str], Any]) -> Any:
    """From one VALUE, or from any number of COLUMN=VALUE."""
    items = [item.rpartition("=") for text in texts for item in _items(text)]
    if len(items) == 1 and not items[0][1]:
        return each(items[0][2])
    by_column = {name.strip(): each(value) for name, _, value in items if name.strip()}
    if len(by_column) < len(items):
        raise ValueError("give one number, or COLUMN=NUMBER once for each column.")
    return by_column or None


def _by_column(name: str, help: str, each: Callable[[str], Any]) -> Flag:
    parse = partial(_overall_or_by_column, each=each)
    return _flag(name, help, parse=parse, multiple=True, metavar="[COLUMN=]NUMBER")


def _count_or_cuts(text: str) -> int | list[float]:
    return [float(cut) for cut in text.split(":") if cut] if ":" in text else int(text)


def _conditions(texts: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    pairs = []
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name.strip() and equals) or name.endswith(("<", ">", "!")) or value[:1] == "=":
            raise ValueError(f"{text!r} is not COLUMN=VALUE, as in sex=female.")
        pairs.append((name.strip(), value.strip()))
    return tuple(pairs)


def _where(name: str, help: str) -> Flag:
    return _flag(name, help, parse=_conditions, multiple=True, metavar="COLUMN=VALUE")


def _cluster() -> Flag:
    return _listing("--cluster", "Rows that agree on all of these are one cluster.")


def _categorical() -> Flag:
    return _listing("--categorical", "Numeric columns that are categories. Text always is.")


def _n_matches() -> Flag:
    return _flag("--n-matches", "Matches per unit. [default: auto]", parse=_count, metavar="M")


def _outcome_model(default: str, flag: Callable[[str, str, str], Flag] = _choice) -> Flag:
    choices = "auto linear quadratic matched-linear none"
    return flag("--outcome-model", choices, f"The bias correction. [default: {default}]")


def _check_overlap() -> Flag:
    help = "Refuse a comparison that the data cannot support. [default: on]"
    return _switch("--check-overlap/--no-check-overlap", help)


def question(*, outcome_required: bool | None) -> Group:
    """With None, there is no outcome."""
    outcome = [
        _flag(
            "--outcome",
            "Numbers, or two values. The effect command takes several, as in cost,visits.",
            parse=_one_or_list,
            multiple=True,
            metavar="COLUMNS",
            required=outcome_required,
        ),
        _flag(
            "--event",
            "The outcome's value that counts, unless it is 1, yes or true. Or COLUMN=VALUE.",
            metavar="VALUE",
            multiple=True,
        ),
    ]
    return _section(
        "The question",
        *([] if outcome_required is None else outcome),
        _column("--treatment", "Two values, or more with --reference.", required=True),
        _listing("--covariates", "What to adjust for, as in age,sex,income.", required=True),
        _flag("--treated", "The treated value, unless it is 1, yes or true.", metavar="VALUE"),
        _flag("--reference", "The arm that the others are compared with.", metavar="VALUE"),
        _choice("--estimand", "ATE ATT ATC ATO", "Whose effect. [default: ATE, everyone's]"),
        _categorical(),
        _column("--sample-weight", "Survey weights."),
        _choice(
            "--missing",
            "raise impute drop indicator",
            "For gaps outside the outcome; impute is for the effect command. [default: raise]",
        ),
    )


def design(*, several: bool = False) -> Group:
    schemes = "matching, ipw, overlap, entropy, cbps, deep, none, or a column of your own weights"
    return _section(
        "The design",
        _listing(
            "--schemes",
            f"Any of {schemes}. [default: none, matching, ipw, entropy, cbps, overlap]",
            "NAMES",
        )
        if several
        else _flag("--scheme", f"One of {schemes}. [default: matching]", metavar="NAME"),
        _choice("--method", "nearest optimal full subclass coarsened", "[default: nearest]"),
        _switch("--replace/--no-replace", "--no-replace makes greedy pairs. [default: replace]"),
        _choice("--order", "largest smallest closest", "Who chooses first in greedy pairs."),
        _by_column(
            "--bins", "Subclasses, or coarsened bins; cuts as in age=40:65.", _count_or_cuts
        ),
        _n_matches(),
        _choice(
            "--metric",
            f"auto {' '.join(_METRICS)} pooled-mahalanobis propensity logit",
            "The matching distance.",
        ),
        _listing("--exact", "Columns on which matches must agree."),
        _choice("--unmatched", "raise drop", "For exact cells with no partner. [default: raise]"),
        _by_column("--caliper", "In the units of --metric, or as in logit=0.2,age=3.", float),
        _flag(
            "--trim", "Keep propensities within 0.1,0.9, or 'crump'.", parse=_trim, metavar="RULE"
        ),
        _model("--propensity-model", "logit probit", "[default: logit]"),
        _column("--propensity", "Scores made elsewhere, in place of a model."),
        _flag("--cap", "Cap a scheme's weights at this quantile.", type=float, metavar="QUANTILE"),
        _check_overlap(),
    )


ESTIMATE = _section(
    "The estimate",
    _outcome_model("auto; none for --scheme none or your own weights", _model),
    _listing("--adjust", "More columns for the auto model; for another, all of its columns."),
    _choice("--variance", "auto influence abadie-imbens", "[default: auto]"),
    _flag("--variance-neighbors", "For abadie-imbens; 0 is a constant. [default: 2]", type=int),
    _switch("--sample-effect", "Target these units, not their population."),
    _flag("--cross-fit", "Use the cross-fitted estimator.", type=int, metavar="FOLDS"),
    _choice("--scale", "difference ratio odds-ratio", "[default: difference]"),
    _cluster(),
    _choice("--missing-outcome", "raise drop weight", "For gaps in the outcome. [default: raise]"),
)

RATE = _section(
    "The estimate", _column("--person-time", "Each row's time at risk, for rates of a count.")
)

FOLLOW_UP = _section(
    "The outcome",
    _column("--time", "From the start to the event, or to the last contact.", required=True),
    _column("--event event_column", "0 if censored, or else the event's code.", required=True),
    _flag("--cause", "The code of interest; others compete with it. [default: 1]", type=int),
    _listing("--at", "When to compare, as in 365,1826. [default: a late time]", "TIMES", float),
    _choice(
        "--censoring", "auto independent none", "auto lets it depend on covariates. [default: auto]"
    ),
)
QUANTILES = _section(
    "The outcome",
    _column("--outcome", "Numbers.", required=True),
    _listing("--q", "Which quantiles. [default: 0.25,0.5,0.75]", "SHARES", float),
    _choice("--scale", "difference ratio", "[default: difference]"),
)
CURVE_MODELS = _section(
    "The estimate",
    _choice("--outcome-model", "auto linear none", "The bias correction, as for effect."),
    _listing("--adjust", "More columns for the models, beside the covariates."),
    _cluster(),
    _choice("--missing-outcome", "raise drop", "For gaps in the outcome. [default: raise]"),
)

UNIT = _section(
    "The estimate",
    _column("--id", "Each row's unit: the cluster if it repeats, and a key in written tables."),
)

SHIFT = _section(
    "The reweighting",
    _listing("--covariates", "The columns to compare. [default: all that both files have]"),
    _categorical(),
    _column("--sample-weight", "The source's survey weights."),
    _column("--target-weight", "The target's survey weights."),
    _choice("--missing", "raise drop indicator", "For rows with gaps. [default: raise]"),
    _choice("--density-ratio", "auto matching deep", "[default: auto, by held-out loss]"),
    _n_matches(),
    _choice("--metric", " ".join(_METRICS), "The matching distance. [default: standardized]"),
    _check_overlap(),
    _column("--outcome", "Also estimate this source column's mean in the target."),
    _outcome_model("auto"),
    _cluster(),
)

CALIBRATION = _section(
    "The calibration",
    _flag(
        "--margins",
        "A JSON file with each column's mean, or the shares of its levels.",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        required=True,
    ),
    _column("--sample-weight", "The starting weights."),
    _listing("--bounds", "Limits on the multiple of a starting weight.", "LOW,HIGH", float),
    _choice("--missing", "raise drop", "For rows with gaps. [default: raise]"),
    _column("--outcome", "Also estimate this column's mean in the population."),
    _cluster(),
)

_OUTPUT = "Output"
JSON = _section(_OUTPUT, _switch("--json", "Print one JSON object instead of text."))
WEIGHTS = _section(
    _OUTPUT,
    _output("--weights", "Write each row's weight (.csv, .tsv, .xlsx, .parquet or .dta)."),
)
KEY = _section(_OUTPUT, _column("--id", "Copy this column into the written tables, to join on."))
PAIRS = _section(
    _OUTPUT,
    _output("--pairs", "Write the matched pairs."),
    _output("--matched", "Write the rows in use, with weight, set and propensity."),
    _flag("--matched-prefix", "For the names of those three columns.", metavar="TEXT"),
)
EFFECT_OUTPUT = _section(
    _OUTPUT,
    _output("--report", "Write a self-contained HTML report.", Document),
)
IMPUTATION = _section(
    "Multiple imputation",
    _flag("--n-imputations", "For --missing impute. [default: 20]", type=int),
    _column("--pool", "Pool imputations made elsewhere, which this column numbers."),
)
VARIATION = _section(
    "Who benefits",
    _listing("--by", "Also estimate the effect in each level of each of these columns."),
    _output("--by-plot", "Write their forest plot (.png, .pdf or .svg).", Document),
    _column("--curve", "Also estimate the effect along this numeric column."),
    _listing("--at", "The curve's values. [default: over the middle 90%]", "NUMBERS", float),
    _flag("--knots", "Of the curve's spline; 2 is a line. [default: by sample size]", type=int),
    _output("--curve-plot", "Write the curve's plot (.png, .pdf or .svg).", Document),
)
_PAPER = "For a paper (.xlsx, .html, .md, .tex or .csv)"
LABELS = _section(
    _PAPER,
    _flag(
        "--labels --label",
        "What tables and plots call a column. Can repeat. [default: the file's own labels]",
        multiple=True,
        metavar="COLUMN=TEXT",
    ),
)
PAPER = LABELS + _section(
    _PAPER,
    _output("--table-one", "Write Table 1, before and after the design.", Document),
    _listing("--median", "Columns that Table 1 shows as median [IQR]."),
    _output("--flow", "Write the flow of rows; a diagram if .png, .pdf or .svg.", Document),
)
TABLE = _section(_PAPER, _output("--table", "Write the table of estimates.", Document))
OUTCOME_PAPER = PAPER + _section(_PAPER, _listing("--extra", "More columns for Table 1."))
EFFECT_PAPER = OUTCOME_PAPER + _section(
    _PAPER,
    _output("--risks", "Write a 0/1 outcome's table of risks.", Document),
)
CURVE_OUTPUT = _section(
    _OUTPUT,
    _listing("--by", "Also compare the risks by the last time in each level of these columns."),
    _output("--plot", "Draw the curves (.png, .pdf or .svg).", Document),
    _output("--curves", "Write the curves, with their intervals and bands, as a table."),
)
BALANCE_OUTPUT = _section(
    _OUTPUT,
    _switch("--squares", "Also show the balance of squares."),
    _switch("--products", "Also show the balance of pairwise products."),
    _listing("--extra", "Also show these columns, in the balance and in Table 1."),
)

_READING = "Reading the file (an error names the one that is needed)"
WHERE = _section("The rows", _where("--where", "Use only the rows with this value. Can repeat."))
READING = WHERE + _section(
    _READING,
    _flag("--encoding", "Such as cp1252. [default: UTF-8]", parse=text_encoding, metavar="NAME"),
    _flag("--delimiter", "[default: , ; tab or |]", parse=field_delimiter, metavar="CHARACTER"),
    _flag("--decimal", "Settles 1.234 and 1,234.", parse=decimal_mark, metavar="[point|comma]"),
    _choice("--date-order", "day-first month-first", "Settles 01/02/2024."),
    _flag("--sheet", "[default: the one that has the columns]", metavar="NAME"),
    _listing("--na-values", "More codes for missing, as in -99,refused or age=99.", "CODES"),
    _switch("--no-default-na", "Read NA, null and the like as labels."),
    _switch("--keep-case", "Labels that differ in letter case are different."),
    _listing("--numeric", "Columns to read by code, not by label or as text."),
    _choice("--duplicate-columns", "first last", "Which to use if a name repeats."),
    _choice("--uneven-rows", "pad drop", "For rows with too few or too many fields."),
    _listing("--skip-rows", "Data rows to leave out; the first is 1.", "NUMBERS", int),
    _switch("--keep-all-rows", "Rows that look like units or totals are data."),
)
TARGET_READING = _section(
    _READING,
    _flag("--target-sheet", "As --sheet, which is for the source.", metavar="NAME"),
    _listing("--target-skip-rows", "As --skip-rows, which is for the source.", "NUMBERS", int),
    _where("--target-where", "As --where, which is for the source."),
)

RUNNING = _section(
    "Running",
    _flag("--n-jobs", "Threads. [default: all cores]", type=int),
    _flag("--random-state", "The seed. [default: 0]", type=int),
    _switch("--progress/--no-progress", "Show a bar on a terminal when work is long."),
)
CLUSTER = _section(
    "Running", _flag("--scheduler", "Run a Parquet folder on this Dask cluster.", metavar="ADDRESS")
)


def take(options: dict[str, Any], group: Group) -> dict[str, Any]:
    """Remove a group's flags from those given, and return them."""
    return {flag.name: options.pop(flag.name) for flag in group if flag.name in options}
