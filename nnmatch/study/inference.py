"""What every result with an estimate offers."""

from collections.abc import Hashable

import pandas as pd

from nnmatch.display.summary import Summarised
from nnmatch.estimation.scale import Estimate


class Inference(Summarised):
    """An estimate with its uncertainty."""

    @property
    def _estimate(self) -> Estimate:
        raise NotImplementedError

    @property
    def estimate(self) -> float:
        return self._estimate.value

    @property
    def std_error(self) -> float:
        """On the ratio scales, that of the logarithm."""
        return self._estimate.std_error

    @property
    def p_value(self) -> float:
        """Two-sided; against 0, or against 1 on the ratio scales."""
        return self._estimate.p_value

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        return self._estimate.conf_int(alpha)


def effect_row(estimate: Estimate, outcome: Hashable, estimand: str, scale: str) -> pd.DataFrame:
    row = {"estimand": estimand, "scale": scale, **estimate.row()}
    return pd.DataFrame([row], pd.Index([outcome], name="outcome"))
