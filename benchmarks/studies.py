"""The six kinds of study on which every call is timed."""

import json
import tempfile
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import Ridge

import nnmatch
from benchmarks.timing import python

KINDS = ["skewed", "correlated", "categorical", "rare", "strata", "wide"]
MARGINS = {"group": {0: 0.45, 1: 0.55}, "region": dict(enumerate([0.1, 0.15, 0.2, 0.25, 0.3]))}


class Study:
    """Ten covariates (100 if wide, 6 if categorical, 3 within strata), and reusable results."""

    def __init__(self, kind, n):
        rng = np.random.default_rng([KINDS.index(kind), n])
        x = rng.normal(size=(n, {"wide": 100, "categorical": 6, "strata": 3}.get(kind, 10)))
        if kind == "correlated":
            x = 0.6 * x + 0.8 * rng.normal(size=(n, 1))
        index = 0.4 * x[:, 0] - 0.3 * x[:, 1]
        share = max(0.01, 30 / n) if kind == "rare" else 0.4
        d = rng.random(n) < expit(index + np.log(share / (1 - share)))
        y = x[:, 0] + x[:, 1] * x[:, 2] + d + rng.normal(size=n)
        self.x = pd.DataFrame(np.exp(0.7 * x) if kind == "skewed" else x).add_prefix("x")
        if kind == "categorical":
            for name in self.x.columns[1:]:
                self.x[name] = pd.cut(
                    self.x[name], [-np.inf, -0.7, 0, 0.7, np.inf], labels=list("abcd")
                )
        self.data = self.x.assign(d=d.astype(int), y=y, group=rng.integers(2, size=n))
        self.data["time"], self.data["event"] = np.exp(-y / 3), rng.random(n) < 0.7
        self.data["arm"] = np.where(d, rng.integers(1, 3, size=n), 0)
        self.data["region"] = np.digitize(x[:, 0], [-1, -0.3, 0.3, 1])
        self.data["count"] = rng.poisson(expit(y))
        self.roles = {
            "treatment": "d",
            "covariates": list(self.x),
            "estimand": "ATT" if kind == "rare" else "ATE",
        }
        self.exact = None
        if kind == "strata":  # 10,000 of them at a million rows, each with both arms
            self.data["stratum"] = self.data.groupby("d").cumcount() % max(n // 100, 2)
            self.exact = ["stratum"]
        self.source, self.target = self.x[~d], self.x[d]
        self.numbers = pd.get_dummies(self.x, drop_first=True, dtype=float)
        self.effect = cache(self.estimate)
        self.ratio = cache(self.fit_ratio)
        self.folder = tempfile.TemporaryDirectory()

    @cached_property
    def with_gaps(self):
        """A fifth of the first covariate is missing."""
        is_missing = np.random.default_rng(0).random(len(self.data)) < 0.2
        return self.data.assign(x0=self.data.x0.mask(is_missing))

    @cached_property
    def shift(self):
        """The source's rows as numbers, its outcomes, and the target's rows."""
        is_target = self.data.d == 1
        return self.numbers[~is_target], self.data.y[~is_target], self.numbers[is_target]

    @cached_property
    def model(self):
        return Ridge().fit(self.numbers[::2], self.data.y[::2])

    def fit_ratio(self):
        return nnmatch.MatchingDensityRatio().fit(self.source, self.target)

    def match(self, **options):
        return nnmatch.match(self.data, exact=self.exact, **self.roles | options)

    def estimate(self, data=None, **options):
        options = {"outcome": "y", "exact": self.exact} | self.roles | options
        return nnmatch.estimate_effect(self.data if data is None else data, **options)

    def weigh(self, scheme, **options):
        roles = self.roles | options | ({"estimand": None} if scheme == "overlap" else {})
        return nnmatch.weight(self.data, scheme=scheme, **roles)

    def file(self, part, ending="parquet"):
        path = Path(self.folder.name) / f"{part}.{ending}"
        if not path.exists():
            getattr(getattr(self, part), f"to_{ending}")(path, index=False)
        return str(path)

    def command(self, name):
        words = ["--covariates", ",".join(self.x)]
        if name == "calibrate":
            margins = Path(self.folder.name) / "margins.json"
            margins.write_text(json.dumps(MARGINS))
            words = [self.file("data"), "--margins", str(margins), "--outcome", "y"]
        elif name == "reweight":
            words += [self.file("source"), self.file("target")]
        else:
            words += [self.file("data"), "--treatment", "d", "--estimand", self.roles["estimand"]]
            if name == "survival":
                words += ["--time", "time", "--event", "event"]
            elif name != "balance":
                words += ["--outcome", "y"]
            if self.exact and name != "compare":
                words += ["--exact", "stratum"]
        return python("-m", "nnmatch", name, *words)
