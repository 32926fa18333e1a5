"""Does quitting smoking prolong life? Hernán and Robins's weighted curves, then the default."""

from pathlib import Path

import nnmatch

# Deaths were recorded from January 1983 to December 1992. Survivors are censored at 120 months.
smokers = nnmatch.datasets.load_nhefs()
smokers["months"] = ((smokers["yrdth"] - 83) * 12 + smokers["modth"]).where(
    smokers["death"] == 1, 120
)
study = {
    "data": smokers,
    "treatment": "qsmk",
    "covariates": [
        "sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active",
        "wt71",
    ],
    "categorical": ["education", "exercise", "active"],
}  # fmt: skip

# With no models the curves are Kaplan-Meier's. Unadjusted, quitters die sooner: they were older.
plain = {"outcome_model": None, "censoring": "independent"}
unadjusted = nnmatch.weight(**study, scheme="none").survival("months", "death", **plain)

# Chapter 17 of "Causal Inference: What If" weights by a logit with these terms, and finds a
# ten-year survival of 80.7% with quitting and 80.5% without.
terms = (
    "~ sex + race + education + exercise + active + age + I(age**2) + wt71 + I(wt71**2)"
    " + smokeintensity + I(smokeintensity**2) + smokeyrs + I(smokeyrs**2)"
)
weighted = nnmatch.weight(**study, propensity_model=terms).survival("months", "death", **plain)

# The default matches, and corrects what imbalance is left with a model of the hazard.
default = nnmatch.match(**study).survival("months", "death")

survival = {}
for name, curves in {"unadjusted": unadjusted, "weighted": weighted, "default": default}.items():
    risks = curves.risk(at=120).means()
    quit, smoked = survival[name] = 1 - risks["treated"].estimate, 1 - risks["control"].estimate
    print(f"{name:>10}: {quit:.1%} of quitters live ten years, and {smoked:.1%} of the others")

# The summary adds the risk ratio, the months of life gained in ten years, and the hazard ratio.
print("", default.summary(at=[60, 120]), sep="\n")

Path("figures").mkdir(exist_ok=True)
ax = default.plot()
ax.set(xlabel="Months since January 1983", ylabel="Survival")
ax.figure.savefig("figures/survival.png", dpi=150)
