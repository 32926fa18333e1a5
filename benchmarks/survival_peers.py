"""`survival` beside riskRegression::ate, R's survival and lifelines.

python -m benchmarks.survival_peers [speed] [million] [accuracy] [--runs 100] [--rscript PATH]
"""

import argparse
import json
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import nnmatch
from benchmarks.survival_cases import COVARIATES, Truth, study
from benchmarks.survival_coverage import markdown
from benchmarks.timing import measure, seconds

TIMES = [2, 5]
ROLES = {"treatment": "treated", "covariates": COVARIATES}


def in_r(task, table, options):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "studies.csv", index=False)
        command = [options.rscript, Path(__file__).with_suffix(".R"), task, path]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def default(table, design=nnmatch.match):
    return design(table, **ROLES).survival("time", "status").risk(TIMES).to_frame()["estimate"]


def weighted(table):
    design = nnmatch.weight(table, **ROLES, scheme="w", check_overlap=False)
    curves = design.survival("time", "status", outcome_model=None, censoring="independent")
    return curves.risk(TIMES), curves.restricted_mean(5), curves.hazard_ratio()


def in_lifelines(table):
    """Its Kaplan-Meier errors take weights for counts, which is less work than robust ones."""
    from lifelines import CoxPHFitter, KaplanMeierFitter
    from lifelines.utils import restricted_mean_survival_time

    for _, arm in table.groupby("treated"):
        curve = KaplanMeierFitter().fit(arm["time"], arm["status"], weights=arm["w"])
        restricted_mean_survival_time(curve, 5)
    columns = table[["time", "status", "treated", "w"]]
    CoxPHFitter().fit(columns, "time", "status", weights_col="w", robust=True)


def speed(options):
    rows = {}

    def add(task, n, peer, ours, theirs):
        rows[f"{task}, {n:,} rows"] = {
            "peer": peer, "nnmatch (s)": ours, "peer (s)": theirs, "times as fast": theirs / ours
        }  # fmt: skip

    for n in (2000, 4000):
        table = study("Cox is right", n, 0)
        ours = seconds(partial(default, table))
        add("default", n, "riskRegression::ate", ours, in_r("ate", table, options))
    for n in (10_000, 100_000):
        table = study("Cox is right", n, 0)
        table["w"] = nnmatch.weight(table, **ROLES).weights
        ours = seconds(partial(weighted, table))
        add("weighted", n, "survival", ours, in_r("weighted", table, options))
        if n <= 10_000:  # its robust errors take time in proportion to the square of the rows
            add("weighted, again", n, "lifelines", ours, seconds(partial(in_lifelines, table), 1))
    return pd.DataFrame.from_dict(rows, orient="index")


def million(options):
    """The design, the models, the summary's effects and the curves with their bands."""
    table = study("all at once", 1_000_000, 0, width=10)
    roles = {"treatment": "treated", "covariates": list(table.columns[:10])}

    def analyse(design):
        curves = design(table, **roles).survival("time", "status")
        return curves.summary(TIMES), curves.to_frame()

    designs = {"matching": nnmatch.match, "ipw": nnmatch.weight}
    rows = {name: measure(partial(analyse, design)) for name, design in designs.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["seconds", "megabytes"])


def accuracy(options):
    """The root mean squared error of the risk difference, over both times."""
    rows = {}
    for case in options.cases:
        truth = Truth(case)
        differences = [np.diff(truth.risks(at))[0] for at in TIMES]
        tables = [study(case, options.rows, run).assign(run=run) for run in range(options.runs)]
        estimates = {
            "matching": [default(table) for table in tables],
            "ipw": [default(table, nnmatch.weight) for table in tables],
            "ate": in_r("estimates", pd.concat(tables), options),
        }
        row = {
            name: np.sqrt(np.mean((np.array(found) - differences) ** 2))
            for name, found in estimates.items()
        }
        rows[case] = row | {f"{name} / ate": row[name] / row["ate"] for name in ("matching", "ipw")}
    return pd.DataFrame.from_dict(rows, orient="index")


def main():
    parts = {"speed": speed, "million": million, "accuracy": accuracy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed"])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--cases", nargs="+", default=["Cox is right", "non-linear"])
    parser.add_argument("--rscript", default="Rscript")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        print(markdown(parts[part](options).rename_axis(part)), flush=True)


if __name__ == "__main__":
    main()
