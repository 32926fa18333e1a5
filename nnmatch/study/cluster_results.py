"""The design and the effect that a Dask DataFrame gives."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import pandas as pd

from nnmatch.display.summary import Summarised, design_summary, effect_summary
from nnmatch.display.table import Text
from nnmatch.estimation.scale import Estimate
from nnmatch.study.diagnostics import Balance
from nnmatch.study.inference import Inference, effect_row


@dataclass(frozen=True, eq=False, repr=False)
class ClusterDesign(Summarised):
    """Matching weights that live on a cluster, and their balance."""

    _facts: dict[str, Any]
    _balance: pd.DataFrame
    _weights: Any

    @property
    def weights(self) -> Any:
        """A Dask series on the input's index: 1 + K/M, K/M outside the target, 0 if dropped."""
        if self._weights is None:
            raise ValueError(
                "The weights stay on the cluster and are not pickled; save them first, with "
                "weights.to_frame().to_parquet(path)."
            )
        return self._weights.copy()

    @property
    def estimand(self) -> str:
        return str(self._facts["estimand"])

    @property
    def n_matches(self) -> int:
        return int(self._facts["n_matches"])

    def balance(self) -> Balance:
        """Means, standardized differences and variance ratios, before and after matching."""
        return self._table(self._balance.filter(regex="_(before|after)$"))

    def to_dict(self) -> dict[str, Any]:
        """What `summary` says, as plain values."""
        return deepcopy(self._facts)

    def summary(self) -> Text:
        return design_summary(self._facts)

    def _table(self, frame: pd.DataFrame) -> Balance:
        note = "From sums over all rows. eCDF gaps need a sort, and are left out on a cluster."
        return Balance(f"Balance: {self._facts['method']}, {self.estimand}", frame, (note,))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_weights": None}


@dataclass(frozen=True, eq=False, repr=False)
class ClusterEffect(Inference):
    """A treatment effect estimated on a cluster."""

    design: ClusterDesign
    _effect: Estimate
    _facts: dict[str, Any]

    @property
    def _estimate(self) -> Estimate:
        return self._effect

    @property
    def n_matches(self) -> int:
        return self.design.n_matches

    @property
    def weights(self) -> Any:
        """The design's weights, a Dask series."""
        return self.design.weights

    @property
    def outcome_model(self) -> str:
        """The model that was fitted, in words."""
        return str(self._facts["outcome_model"])

    def balance(self) -> Balance:
        """The design's balance, and that of the weights implied by the bias correction."""
        return self.design._table(self.design._balance)

    def to_dict(self) -> dict[str, Any]:
        """What `summary` says, as plain values; `traffic` is what the search sent between cells."""
        return deepcopy(self._facts)

    def to_frame(self) -> pd.DataFrame:
        """One row, so that several effects stack with ``pandas.concat``."""
        return effect_row(
            self._effect, self._facts["outcome"], self.design.estimand, self._facts["scale"]
        )

    def summary(self) -> Text:
        return effect_summary(self._facts)
