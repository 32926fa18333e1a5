"""The object that `match` and `weight` return."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display.summary import Summarised, design_summary
from nnmatch.display.table import Text
from nnmatch.estimation.checks import checked_outcome
from nnmatch.estimation.options import EffectOptions
from nnmatch.study import diagnostics
from nnmatch.study.effect import Effect
from nnmatch.study.facts import design_facts
from nnmatch.study.plan import Plan
from nnmatch.support.blas import serial_blas
from nnmatch.support.errors import unheard, warn

MAX_PAIRS = 50_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Design(Summarised):
    """Weights that make the arms comparable, built without seeing an outcome.

    It holds a copy of the table, so any of its columns can serve as an outcome later.
    """

    _plan: Plan

    @property
    def weights(self) -> pd.Series:
        """On the input's index, 0 if left out. Matching: 1 + K/M, or K/M outside the target."""
        return self._plan.sample.on_input_index(self._plan.weighting.weights, "weight")

    @property
    def estimand(self) -> str:
        return str(self._plan.options.estimand)

    @property
    def n_matches(self) -> int | None:
        """M, or None after weighting."""
        matches = self._plan.weighting.matches
        return None if matches is None else matches.n_matches

    @property
    def propensity(self) -> pd.Series | None:
        """The scores behind the weights, if there are any; NaN for rows left out."""
        model = self._plan.weighting.propensity
        return (
            None
            if model is None
            else self._plan.sample.on_input_index(model.score, "propensity", np.nan)
        )

    @property
    def kept(self) -> pd.Series:
        """False for rows that were dropped, trimmed, or left unmatched by a caliper."""
        return self._plan.sample.on_input_index(
            np.where(self._plan.unmatched, 0.0, 1.0), "kept"
        ).astype(bool)

    def matches(self) -> pd.DataFrame:
        """Every pair: `unit` and `match` (index labels), their row positions, `distance`, and the
        match's `weight` within the unit. Ties make more than M pairs for a unit."""
        sample, matches = self._plan.sample, self._plan.weighting.matches
        if matches is None:
            raise ValueError("A weighting design has no pairs; use `weights`, or nnmatch.match.")
        count = int(sum(side.balls.size.sum() for side in matches.sides.values()))
        if count > MAX_PAIRS:
            raise ValueError(
                f"There are {count:,} pairs and the limit is {MAX_PAIRS:,}; "
                "use `weights`, or fewer matches."
            )
        unit, match, distance, share = matches.pairs()
        if len(sample) < len(sample.table):
            unit, match = sample.rows[unit], sample.rows[match]
        labels = sample.table.index.to_flat_index()
        return pd.DataFrame(
            {
                "unit": labels.take(unit).array.copy(),
                "match": labels.take(match).array.copy(),
                "unit_row": unit,
                "match_row": match,
                "distance": distance,
                "weight": share,
            },
            copy=False,
        )

    def balance(self, *, squares: bool = False, products: bool = False) -> diagnostics.Balance:
        """Standardized differences, variance ratios and eCDF gaps, before and after weighting."""
        return diagnostics.balance(self._plan, squares=squares, products=products)

    def overlap(self) -> diagnostics.Overlap:
        """Effective sizes, largest weights, match distances, and who lacks comparable units."""
        return diagnostics.overlap(self._plan)

    @serial_blas()
    def estimate_effect(
        self,
        outcome: Hashable,
        *,
        outcome_model: Any = ...,
        adjust: Any = None,
        variance: str = "auto",
        variance_neighbors: int = 2,
        sample_effect: bool = False,
        cross_fit: int | None = None,
        scale: str = "difference",
        cluster: Hashable = None,
        missing_outcome: str = "raise",
    ) -> Effect:
        """Estimate the effect on one of the table's columns.

        Parameters
        ----------
        outcome_model : "auto", "linear", "quadratic", "matched-linear", None or a regressor
            The bias correction. The default is "auto" after matching and "deep", and else None.
            A scikit-learn model is fitted in each arm and predicted out of fold.
        adjust : list of column names
            The outcome model's columns; by default the covariates.
        variance : "auto", "influence" or "abadie-imbens"
            "auto" allows for the weight that the correction moves, and for fitted weights.
            "influence" is the formula of Lin, Ding and Han (2023).
        variance_neighbors : int
            Neighbours in Abadie and Imbens's local variance; 0 assumes a constant one.
        sample_effect : bool
            Target the effect in these units, not in their population.
        cross_fit : int
            Folds for the paper's cross-fitted estimator.
        scale : "difference", "ratio" or "odds-ratio"
        cluster : column name
            Makes the standard error cluster-robust.
        missing_outcome : "raise", "drop" or "weight"
            "drop" rebuilds the design on the other rows; "weight" weights them by their chance
            of being observed.
        """
        options = EffectOptions(
            outcome_model=self._plan.options.default_outcome_model
            if outcome_model is ...
            else outcome_model,
            adjust=adjust,
            variance=variance,
            variance_neighbors=variance_neighbors,
            sample_effect=sample_effect,
            cross_fit=cross_fit,
            scale=scale,
            cluster=cluster,
            missing_outcome=missing_outcome,
        )
        plan = self._plan.ready_for(outcome, options)
        analysis = plan.analyse(checked_outcome(plan.sample, outcome, options), options)
        warn(*unheard(plan.doubts + analysis.doubts, self._plan.doubts))
        return Effect(self if plan is self._plan else Design(plan), analysis, options)

    def to_dict(self) -> dict[str, Any]:
        """What `summary` says, as plain values."""
        return design_facts(self._plan)

    def summary(self) -> Text:
        return design_summary(self.to_dict())
