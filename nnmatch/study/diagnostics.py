"""A design's balance and overlap, as tables that plot."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.diagnostics.weights import relative_weights, weight_table
from nnmatch.display import plots
from nnmatch.display.table import Table
from nnmatch.study.plan import Plan
from nnmatch.support.arrays import Floats
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import choose, flag

_SCALES = {"ATT": "the treated's", "ATC": "the controls'"}


@dataclass(frozen=True, repr=False, eq=False)
class Balance(Table):
    """A row per covariate. Columns end in `_before`, `_after` or, for an effect, `_corrected`."""

    def _printed(self) -> pd.DataFrame:
        shown = [
            self._frame.filter(regex=f"^{name}_") for name in ("smd", "variance_ratio", "ecdf_max")
        ]
        frame = pd.concat(shown, axis=1).map(
            lambda value: "" if np.isnan(value) else f"{round(value, 3) + 0.0:.3f}"
        )
        return frame.rename(
            columns=lambda name: name.replace("variance_", "var_").replace("_max", "")
        )

    def plot(self, ax: Any = None) -> Any:
        """A Love plot."""
        smd = self._frame.filter(regex="^smd_")
        return plots.love(smd.rename(columns=lambda name: name.removeprefix("smd_")), ax=ax)


@dataclass(frozen=True, repr=False, eq=False)
class Overlap(Table):
    """A row per arm."""

    extrapolated_share: float = field(kw_only=True)
    _units: pd.DataFrame = field(kw_only=True)

    @property
    def units(self) -> pd.DataFrame:
        """Per row in use: `treated`, `propensity`, `weight` (mean 1 by arm) and `unsupported`."""
        return self._units.copy()

    def _printed(self) -> pd.DataFrame:
        counts = self._frame.columns.intersection(["max_matches", "max_reuse"])
        return self._frame.astype(dict.fromkeys(counts, "Int64"))

    def plot(self, ax: Any = None, *, kind: str = "propensity") -> Any:
        """Each arm's propensities, or with ``kind="weights"`` its weights."""
        is_weights = choose("kind", kind, ("propensity", "weights")) == "weights"
        return (plots.weights if is_weights else plots.overlap)(self._units, ax=ax)


@serial_blas()
def balance(
    plan: Plan, implied: Floats | None = None, *, squares: bool = False, products: bool = False
) -> Balance:
    terms = {"squares": flag("squares", squares), "products": flag("products", products)}
    frame = plan.moments(implied, None, ecdf=True, **terms).to_frame(plan.options.estimand)
    scale = _SCALES.get(plan.options.estimand, "the pooled")
    notes = [
        f"smd: treated minus control mean, over {scale} standard deviation before weighting; "
        "0/1 columns too."
    ]
    if implied is not None:
        notes.append("corrected: with the weight that the outcome model's last, linear step moves.")
    return Balance(f"Balance: {plan.options.title}, {plan.options.estimand}", frame, tuple(notes))


@serial_blas()
def overlap(plan: Plan) -> Overlap:
    sample, support = plan.sample, plan.support
    chance = support.propensity(plan.runtime)
    unsupported, share = support.is_unsupported(chance, support.group), plan.extrapolated_share
    units = {
        "treated": sample.treated,
        "propensity": chance,
        "weight": relative_weights(plan.weighting.weights, sample.treated),
        "unsupported": unsupported,
    }
    notes = (
        f"{share:.1%} of the {plan.options.estimand}'s population is extrapolated.",
        "ess: effective sample size. max_weight: relative to the arm's mean. unsupported: units "
        "with almost no chance of the other treatment; `.units` lists them.",
    )
    return Overlap(
        f"Overlap: {plan.options.title}",
        weight_table(plan.weighting, sample.treated, unsupported),
        notes,
        extrapolated_share=share,
        _units=pd.DataFrame(units, sample.table.index[sample.rows]),
    )
