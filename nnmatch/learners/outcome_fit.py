"""What every outcome model returns."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnmatch.learners.fixed_effects import FixedEffects
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.blocks import per_row
from nnmatch.support.notes import Notes
from nnmatch.support.runtime import Runtime


@dataclass(frozen=True, eq=False)
class OutcomeFit:
    description: str
    means: Floats  # shape (arms, rows)
    projections: dict[int, Projection] = field(default_factory=dict)  # each arm's last, linear step
    folds: Ints | None = None  # those of the cross-fitted estimator
    held_out: Floats | None = None  # residuals before the last step, if they are out of sample
    notes: Notes = ()
    fixed_effects: FixedEffects | None = None  # a linear step that the arms share
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def restored(self, residuals: Floats, arms: tuple[int, ...], runtime: Runtime) -> Floats:
        """Least-squares residuals with their variance restored; 0 where a row fits itself."""
        for arm in arms:
            if arm in self.projections:
                leverage = self.projections[arm].leverage(runtime)
                residuals = residuals * per_row(_restoring_factor, leverage)
        return residuals


def _restoring_factor(leverage: Floats) -> Floats:
    free = 1 - leverage
    return np.where(free > 1e-8, 1 / np.sqrt(np.maximum(free, 1e-8)), 0.0)
