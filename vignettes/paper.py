"""From a raw table to a paper's flow, Table 1, main result, forest plot and sensitivity."""

from pathlib import Path

import nnmatch

# Did quitting smoking change the risk of death? The table holds codes, so we name their levels.
data = nnmatch.datasets.load_nhefs().replace(
    {
        "sex": {0: "Men", 1: "Women"},
        "race": {0: "White", 1: "Black or other"},
        "exercise": {0: "Much", 1: "Moderate", 2: "Little or none"},
    }
)

# The labels appear in every table and plot. A Stata, SPSS or SAS file brings its own.
design = nnmatch.match(
    data,
    treatment="qsmk",
    covariates=["age", "sex", "race", "smokeintensity", "smokeyrs", "exercise", "wt71", "price82"],
    missing="drop",
    trim=0.1,
    labels={
        "qsmk": "quitting", "death": "death by 1992", "age": "Age, years", "sex": "Sex",
        "race": "Race", "smokeintensity": "Cigarettes a day", "smokeyrs": "Years of smoking",
        "exercise": "Exercise", "wt71": "Weight, kg", "price82": "Price of tobacco",
    },
)  # fmt: skip

# Figure 1 and Table 1. The HTML keeps its layout when it is pasted into Word; .xlsx works too.
Path("figures").mkdir(exist_ok=True)
design.flow().save("figures/paper_flow.png")
design.table_one(median=["smokeintensity"]).save("table_1.html")

# The main result, read clinically: events, risks, their difference and ratio, crude and adjusted.
death = design.estimate_effect("death", scale="ratio")

# Figure 2: the effect in subgroups, with a test that each column's levels share one effect.
subgroups = death.by(["sex", "race", "exercise"])
subgroups.plot().figure.savefig("figures/paper_forest.png")

# `death.report("paper.html", include=[subgroups])` would put it all on a page, with the methods.
# Last, how strong would an unmeasured confounder have to be to change the answer?
print(design.table_one(), death.risks(), death.sensitivity(benchmarks=["age"]), sep="\n\n")
