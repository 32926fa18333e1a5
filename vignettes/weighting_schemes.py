"""Choosing among weighting schemes, on smoking in pregnancy and birthweight."""

from pathlib import Path

import nnmatch

Path("figures").mkdir(exist_ok=True)
births = nnmatch.datasets.load_cattaneo()
study = {
    "treatment": "mbsmoke",
    "covariates": ["mage", "medu", "mmarried", "mrace", "fage", "fedu", "fbaby"],
}

# Without an outcome, `compare` shows only what should guide the choice: the imbalance that is
# left (max_smd), and what removing the rest cost in effective sample size (ess).
designs = nnmatch.compare(births, **study, schemes=["matching", "ipw", "entropy", "overlap"])
print(designs, end="\n\n")
designs.plot().figure.savefig("figures/weighting_schemes_balance.png")

# Entropy balancing makes the means equal by construction. That promises nothing about the rest
# of the distribution, so look at the squares, and at how large the weights had to be.
entropy = designs["entropy"]
print(entropy.balance(squares=True), entropy.overlap(), sep="\n\n", end="\n\n")

# Only now bring in the outcome. A row can be a scheme's name, a design made earlier, or weights
# from anywhere else: here, inverse-propensity weights capped at 10.
ipw = nnmatch.weight(births, **study, scheme="ipw")
schemes = {
    "unadjusted": "none",
    "matching": "matching",
    "ipw": ipw,
    "ipw, capped": ipw.weights.clip(upper=10),
    "ipw, trimmed": nnmatch.weight(births, **study, scheme="ipw", trim="crump"),
    "entropy": entropy,
    "cbps": "cbps",
    "overlap": "overlap",
}
effects = nnmatch.compare(births, **study, outcome="bweight", schemes=schemes)
print(effects, end="\n\n")

# Trimming and overlap weights change whose effect is estimated, so those rows carry a star.
ax = effects.plot()
ax.set_xlabel("Effect on birthweight (g) and 95% interval")
ax.figure.savefig("figures/weighting_schemes.png")

# Each fitted scheme is corrected by an outcome model, and `weights_alone` is its estimate without.
# To ask whether two schemes disagree, do not compare their intervals: they share the data, and
# `differences` allows for that.
fitted = nnmatch.compare(births, **study, outcome="bweight", schemes=["ipw", "entropy", "cbps"])
print(fitted.differences())
