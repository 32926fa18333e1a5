"""The table that `compare` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display import plots
from nnmatch.display.table import Table
from nnmatch.estimation.contrasts import difference
from nnmatch.study.effect import Effect
from nnmatch.support.arrays import Floats
from nnmatch.support.choices import choose
from nnmatch.support.spelling import brief, some


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Table):
    """A row per scheme. Indexing by its name gives the effect or, with no outcome, the design."""

    _results: dict[str, Any] = field(kw_only=True)
    _smd: pd.DataFrame = field(kw_only=True)
    _scale: str | None = field(kw_only=True)  # None without an outcome

    def __getitem__(self, name: str) -> Any:
        if name not in self._frame.index:
            raise KeyError(f"There is no row {brief(name)}; use one of {some(self._frame.index)}.")
        if name not in self._results:
            raise KeyError(f"{name} failed: {self._frame['error'][name]}")
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        """The names of the schemes that ran."""
        return iter(self._results)

    def balance(self) -> Table:
        """Each covariate's standardized difference, before weighting and under each scheme."""
        return Table("Standardized differences", self._smd.round(12))

    def differences(self) -> Table:
        """Each pair's difference (or ratio), with an interval that allows for the shared data."""
        if self._scale is None:
            raise ValueError("Differences need an outcome; pass one to compare.")
        rows = {
            f"{a} vs {b}": difference(
                self[a]._estimate,
                self[b]._estimate,
                np.array([_influence(self[a]), _influence(self[b])]),
            ).row()
            for a, b in combinations(self._results, 2)
        }
        return Table(
            "Differences between schemes",
            pd.DataFrame.from_dict(rows, orient="index").rename_axis("schemes"),
        )

    def plot(self, ax: Any = None, *, kind: str | None = None) -> Any:
        """A "forest" plot of the estimates, or a "love" plot (the default with no outcome)."""
        allowed = ("love",) if self._scale is None else ("forest", "love")
        if choose("kind", kind or allowed[0], allowed) == "love":
            return plots.love(self._smd, ax=ax)
        return plots.forest(self._marked(), scale=str(self._scale), ax=ax)

    def _marked(self) -> pd.DataFrame:
        same = self._frame["same_question"]
        return self._frame.rename(index=lambda name: name if same[name] else f"{name} *")

    def _printed(self) -> pd.DataFrame:
        frame = self._marked().drop(columns=["same_question", "error"]).dropna(axis=1, how="all")
        return frame.rename(columns={"outcome_model": "model"})


def _influence(effect: Effect) -> Floats:
    """Per independent unit of the input: a row, or a cluster."""
    values = effect.influence.to_numpy()
    if (cluster := effect._options.cluster) is None:
        return values
    return np.bincount(
        pd.factorize(effect.design._plan.sample.table[cluster])[0] + 1, values
    ).astype(np.float64)
