"""Whether the source has rows like the target's."""

from dataclasses import dataclass

import numpy as np

from nnmatch.diagnostics.support import Support
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.sample import Groups
from nnmatch.support.arrays import Floats
from nnmatch.support.blas import serial_blas
from nnmatch.support.errors import OverlapError, OverlapWarning, warn
from nnmatch.support.spelling import setting, some


@dataclass(frozen=True)
class Coverage:
    uncovered_share: float  # of the target
    verdict: str  # as `Support.verdict` gives it
    doubt: str | None
    units: Groups | None  # which rows of either table repeat, such as a person's visits

    @classmethod
    @serial_blas()
    def assess(cls, both: Covariates, n_source: int, weights: Floats | None = None) -> Coverage:
        """`both` and any survey `weights` have the source's rows, then the target's."""
        in_target = np.arange(len(both.values)) >= n_source
        support = Support.assess(both, in_target, both.runtime)
        population = np.where(in_target, 1.0 if weights is None else weights, 0.0)
        share = support.share(population)
        if (verdict := support.verdict(share)) == "fine":
            return cls(share, verdict, None, support.clusters())
        names = support.culprits()
        doubt = (
            f"The source does not cover the target: about {share:.0%} of the target's rows have no "
            f"comparable source rows, mainly because of column{'s' * (len(names) > 1)} "
            f"{some(names)}. No weights can stand in for them."
        )
        return cls(share, verdict, doubt, support.clusters())

    def enforce(self) -> None:
        """A large uncovered share is an error, and a smaller one a warning."""
        if self.verdict == "refuse":
            raise OverlapError(
                f"{self.doubt} Check that both samples have the same units and preprocessing, "
                "restrict the target to what the source covers, or pass "
                f"{setting('check_overlap', False)} to extrapolate."
            )
        if self.verdict == "warn":
            warn(OverlapWarning(f"{self.doubt} Results there are extrapolated."))
