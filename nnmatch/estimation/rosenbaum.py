"""Rosenbaum's bounds on the p-value of matched pairs, under hidden bias.

Gamma is the most by which the odds of treatment can differ within a pair. Pairs that do not differ
in the outcome carry no evidence, and are left out before ranking.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import bdtrc, ndtr

from nnmatch.support.arrays import Floats


@dataclass(frozen=True)
class SignedRanks:
    """Wilcoxon's statistic, for the direction that the pairs favour.

    When all differences are of one size, as for a binary outcome, it is McNemar's exact test.
    """

    n_pairs: int
    n_favouring: int
    share: float  # of the ranks' sum, in the pairs that favour the direction
    spread: float  # the ranks' root sum of squares, over their sum
    is_exact: bool
    is_increase: bool

    @classmethod
    def of(cls, differences: Floats) -> SignedRanks:
        differences = differences[differences != 0]
        if not len(differences):
            return cls(0, 0, 0.5, 1.0, True, True)
        # In single precision, so that 0.3 - 0.1 ties with 0.2.
        sizes = (np.abs(differences) / np.abs(differences).max()).astype(np.float32)
        _, size, counts = np.unique(sizes, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - (counts - 1) / 2)[size]
        is_increase = bool(ranks @ np.sign(differences) >= 0)
        favours = (differences > 0) == is_increase
        share, spread = ranks @ favours / ranks.sum(), np.sqrt(ranks @ ranks) / ranks.sum()
        return cls(
            len(ranks), int(favours.sum()), share, float(spread), len(counts) == 1, is_increase
        )

    @property
    def name(self) -> str:
        return "McNemar's exact test" if self.is_exact else "Wilcoxon's signed-rank test"

    def p_value(self, gamma: float) -> float:
        """The largest one-sided p-value that this bias allows; at 1 / gamma, the smallest."""
        chance = gamma / (1 + gamma)
        if self.is_exact:
            return float(bdtrc(self.n_favouring - 1, self.n_pairs, chance))
        return float(ndtr((chance - self.share) / (self.spread * np.sqrt(chance * (1 - chance)))))

    def critical_gamma(self, alpha: float) -> float:
        """The least bias at which the p-value can reach `alpha`; 1 if it does with none."""
        if self.p_value(1) >= alpha:
            return 1.0
        return float(np.exp(brentq(lambda log: self.p_value(np.exp(log)) - alpha, 0, 30)))
