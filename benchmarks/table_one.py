"""Table 1 against the `tableone` package: the largest disagreement, and the time of each.

Ours describes the arms before and after weighting; `tableone` has no weights, and does the first.
Run it with `python -m benchmarks.table_one`.
"""

import warnings

import numpy as np
import pandas as pd
from tableone import TableOne

import nnmatch
from benchmarks.timing import seconds

NUMBERS = [f"x{j}" for j in range(6)]
SKEWED, CATEGORIES = ["cost", "days"], ["flag", "sex", "region", "stage"]


def simulate(n_rows, n_arms):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_rows, len(NUMBERS))), columns=NUMBERS)
    return table.assign(
        arm=np.digitize(table["x0"] + 2 * rng.normal(size=n_rows), np.arange(n_arms - 1)),
        cost=np.where(rng.random(n_rows) < 0.05, np.nan, np.exp(table["x0"] + table["x1"])),
        days=rng.poisson(4, n_rows),
        flag=(table["x0"] + rng.normal(size=n_rows) > 1).astype(int),
        sex=rng.choice(["female", "male"], n_rows),
        region=rng.choice(["north", "south", "east", "west"], n_rows),
        stage=np.digitize(table["x0"] + rng.normal(size=n_rows), [-1, 0, 1, 2]),
    )


def theirs(table, decimals=1):
    with warnings.catch_warnings(action="ignore"):
        return TableOne(
            table,
            [*NUMBERS, *SKEWED, *CATEGORIES],
            categorical=CATEGORIES,
            nonnormal=SKEWED,
            groupby="arm",
            smd=True,
            overall=False,
            include_null=False,
            decimals=decimals,
        )


def largest_gaps(ours, peer, arms):
    """In the figures of the cells, and in the SMDs, which `tableone` rounds to three places."""
    cells, smds = [], []
    for (heading, level), row in peer.tableone.droplevel(0, axis=1).iloc[1:].iterrows():
        name, kind = heading.split(", ", 1)
        names = {"n": ["n", "percent"], "mean": ["mean", "sd"], "median": ["median", "q1", "q3"]}
        own = next(values for key, values in ours.loc[name].iterrows() if str(key) == level)
        for code, arm in enumerate(arms):
            figures = row[str(code)].translate(str.maketrans("()[],", "     ")).split()
            for statistic, figure in zip(names[kind.split()[0]], figures, strict=True):
                cells.append(abs(own[f"{statistic}_{arm}_before"] - float(figure)))
        if pairs := [
            abs(float(text.replace("<0.001", "0"))) for text in row.filter(like="SMD") if text
        ]:
            smds.append(abs(abs(ours.loc[name].loc["", "smd_before"]) - max(pairs)))
    return max(cells), max(smds)


def compare(n_rows, n_arms):
    table = simulate(n_rows, n_arms)
    reference = 0 if n_arms > 2 else None
    design = nnmatch.weight(table, treatment="arm", covariates=NUMBERS, reference=reference)

    def ours():
        # On a fresh view of the table, so that no earlier call has read its columns already.
        fresh = design.on_table(table)
        fresh.whole.rows._fields = {}
        found = fresh.table_one([*SKEWED, *CATEGORIES], categorical=CATEGORIES, median=SKEWED)
        return found.to_frame(), str(found)

    arms = range(n_arms) if reference == 0 else ["control", "treated"]
    cell, smd = largest_gaps(ours()[0], theirs(table, decimals=8), arms)
    own, peer = seconds(ours), seconds(lambda: str(theirs(table)), repeats=2)
    return {
        "rows": f"{n_rows:,}",
        "arms": n_arms,
        "nnmatch, s": f"{own:.3f}",
        "tableone, s": f"{peer:.3f}",
        "times as fast": f"{peer / own:.1f}",
        "largest gap in a cell": f"{cell:.0e}",
        "in an SMD": f"{smd:.4f}",
    }


if __name__ == "__main__":
    rows = [compare(n_rows, n_arms) for n_rows, n_arms in ((2000, 2), (10**6, 2), (10**6, 3))]
    print(pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True))
