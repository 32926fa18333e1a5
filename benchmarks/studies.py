"""The six kinds of study on which every call is timed."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import nnmatch
from benchmarks.timing import python

KINDS = ["skewed", "correlated", "categorical", "rare", "strata", "wide"]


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

    def fit_ratio(self):
        return nnmatch.MatchingDensityRatio().fit(self.source, self.target)

    def match(self, **options):
        return nnmatch.match(self.data, exact=self.exact, **self.roles | options)

    def estimate(self, **options):
        return nnmatch.estimate_effect(
            self.data, outcome="y", exact=self.exact, **self.roles, **options
        )

    def weigh(self, scheme, **options):
        roles = self.roles | options | ({"estimand": None} if scheme == "overlap" else {})
        return nnmatch.weight(self.data, scheme=scheme, **roles)

    def file(self, part):
        path = Path(self.folder.name) / f"{part}.parquet"
        if not path.exists():
            getattr(self, part).to_parquet(path)
        return str(path)

    def command(self, name):
        words = ["--covariates", ",".join(self.x)]
        if name == "reweight":
            words += [self.file("source"), self.file("target")]
        else:
            words += [self.file("data"), "--treatment", "d", "--estimand", self.roles["estimand"]]
            words += ["--outcome", "y"] * (name != "balance")
            words += ["--exact", "stratum"] * bool(self.exact and name != "compare")
        return python("-m", "nnmatch", name, *words)
