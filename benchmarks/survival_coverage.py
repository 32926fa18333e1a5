"""How often the intervals of `survival` and `quantiles` cover the truth.

python -m benchmarks.survival_coverage [--runs 400] [--rows 2000] [--scheme matching] [PART ...]
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import nnmatch
from benchmarks.survival_cases import CASES, COVARIATES, Truth, costs, study
from nnmatch.display.table import Table

EARLY, LATE, SHARES = 2.0, 5.0, [0.1, 0.25, 0.5, 0.75, 0.9]


def design(table, scheme):
    roles = {"treatment": "treated", "covariates": COVARIATES, "check_overlap": False}
    if scheme == "matching":
        return nnmatch.match(table, **roles)
    return nnmatch.weight(table, scheme=scheme, **roles)


def covers(effect, truth):
    low, high = effect.conf_int()
    return low <= truth <= high


def effects(case, options):
    truth = Truth(case)
    early, late = (np.diff(truth.risks(at))[0] for at in (EARLY, LATE))
    mean = np.diff(truth.restricted_means(LATE))[0]
    for seed in range(options.runs):
        matched = design(study(case, options.rows, seed), options.scheme)
        curves = matched.survival("time", "status")
        plain = matched.survival("time", "status", outcome_model=None, censoring="independent")
        risk = curves.risk(LATE)
        yield {
            "risk at 2": covers(curves.risk(EARLY), early),
            "risk at 5": covers(risk, late),
            "restricted mean": covers(curves.restricted_mean(LATE), mean),
            "Kaplan-Meier, risk at 5": covers(plain.risk(LATE), late),
            "bias, in standard errors": (risk.estimate - late) / risk.std_error,
        }


def bands(case, options):
    truth = Truth(case)
    for seed in range(options.runs):
        matched = design(study(case, options.rows, seed), options.scheme)
        frame, row = matched.survival("time", "status").to_frame(), {}
        for arm, name in enumerate(("control", "treated")):
            curve = frame.loc[name]
            risks = truth.risks(curve.index)[arm]
            row[f"{name} band"] = (
                (curve["band_low"] <= risks) & (risks <= curve["band_high"])
            ).all()
        yield row


def quantiles(case, options):
    control, treated = np.quantile(costs(case, 2_000_000, 2**31)[1], SHARES, axis=1).T
    for seed in range(options.runs):
        table = costs(case, options.rows, seed)[0]
        found = design(table, options.scheme).quantiles("cost", SHARES)
        yield {
            f"q = {q}": covers(found[q], gap)
            for q, gap in zip(SHARES, treated - control, strict=True)
        }


PARTS = {
    "effects": (effects, CASES),
    "bands": (bands, (CASES[0], CASES[-1])),
    "quantiles": (quantiles, ("linear", "non-linear", "skewed")),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--scheme", default="matching")
    options = parser.parse_args()
    warnings.simplefilter("ignore", nnmatch.NnmatchWarning)
    for part in options.parts:
        runs, cases = PARTS[part]
        rows = {case: pd.DataFrame(runs(case, options)).mean() for case in cases}
        print(markdown(pd.DataFrame(rows).T.rename_axis(part).round(3)), flush=True)


def markdown(frame):
    return Table("", frame).to_markdown()


if __name__ == "__main__":
    main()
