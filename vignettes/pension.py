"""Who saves more when offered a 401(k)? The effect by income, and on each part of the distribution.

The data is not bundled. It is the 1991 Survey of Income and Program Participation, as used by
Chernozhukov and Hansen (2004), and is `data/sipp1991.dta` in https://github.com/aahrens1/ddml.
Put that file, or a copy saved as `sipp1991_401k.csv`, in a folder, and name it in NNMATCH_DATA.
"""

import os
import sys
from pathlib import Path

import pandas as pd

import nnmatch

files = sorted(Path(os.environ.get("NNMATCH_DATA", ".")).glob("sipp1991*"))
if not files:
    sys.exit(__doc__)
households = nnmatch.read(files[0])

# Whether an employer offers the plan (`e401`) is not the household's choice, but better-paid jobs
# offer it more often. So we compare households that are alike in income and in other ways.
design = nnmatch.match(
    households,
    treatment="e401",
    covariates=["age", "inc", "fsize", "educ", "marr", "twoearn", "db", "pira", "hown"],
)

# The effect of eligibility on net financial assets, in dollars.
assets = design.estimate_effect("net_tfa")

# By income. The quarters are made here, after the design; each is then a study of its own.
quarter = pd.qcut(households["inc"], 4, ["lowest", "second", "third", "highest"])
subgroups = assets.by([quarter.rename("income"), "marr", "hown"])

# The curve needs no cuts. Its band holds at every income at once, so its shape can be read.
by_income = assets.curve("inc", at=range(10_000, 90_001, 2500))

# A few wealthy households weigh heavily in a mean. Quantile effects compare the whole distribution
# of assets with and without eligibility; they are not the effects on particular households.
quantiles = design.quantiles("net_tfa", q=[0.1, 0.25, 0.5, 0.75, 0.9])

print(assets, subgroups, by_income, quantiles, sep="\n\n")

Path("figures").mkdir(exist_ok=True)
subgroups.plot().figure.savefig("figures/pension_subgroups.png")
by_income.plot().figure.savefig("figures/pension_income.png")
quantiles.plot().figure.savefig("figures/pension_quantiles.png")
