"""The object that `estimate_effect` returns."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from nnmatch.display import plots
from nnmatch.display.summary import effect_summary
from nnmatch.display.table import Table, Text
from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.scale import Estimate
from nnmatch.study import diagnostics
from nnmatch.study.facts import design_facts, effect_facts
from nnmatch.study.inference import Inference, effect_row
from nnmatch.study.over_matches import OverMatches, over_matches
from nnmatch.study.plan import Plan
from nnmatch.study.sensitivity import Sensitivity, sensitivity
from nnmatch.study.subgroups import Subgroups, subgroups

if TYPE_CHECKING:
    from nnmatch.study.design import Design


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Inference):
    """A treatment effect, and the ways to examine it."""

    design: "Design"
    _analysis: Analysis
    _options: EffectOptions

    @property
    def _estimate(self) -> Estimate:
        return self._analysis.effect

    @property
    def n_matches(self) -> int | None:
        return self.design.n_matches

    @property
    def outcome_model(self) -> str:
        """The model that was fitted, in words."""
        return self._analysis.fit.description

    @property
    def influence(self) -> pd.Series:
        """Per input row, with mean 0: the estimate's error is about their mean."""
        sample = self.design._plan.sample
        return sample.on_input_index(self._analysis.influence * len(sample.table), "influence")

    def means(self) -> Table:
        """The target population's mean outcome with and without treatment."""
        control, treated = (arm.row() for arm in self._analysis.arms)
        frame = pd.DataFrame([treated, control], pd.Index(["treated", "control"], name="arm"))
        return Table(f"Mean of {self._analysis.outcome.name}", frame.drop(columns="p_value"))

    def balance(self, *, squares: bool = False, products: bool = False) -> diagnostics.Balance:
        """The design's balance, and that of the weights implied by the bias correction."""
        implied = self._analysis.corrected_weights
        return diagnostics.balance(self.design._plan, implied, squares=squares, products=products)

    def by(self, column: Hashable) -> Subgroups:
        """The effect in each level of a column, and a test that they are equal.

        Each level gets its own weights and outcome model, so no match crosses levels.
        """

        def wrap(plan: Plan, analysis: Analysis) -> Effect:
            return Effect(replace(self.design, _plan=plan), analysis, self._options)

        return subgroups(self.design._plan, self._analysis, self._options, column, wrap)

    def over_matches(self, n_matches: Iterable[int] | None = None) -> OverMatches:
        """The estimate, interval and balance at other values of M, with the same outcome model."""
        return over_matches(self.design._plan, self._analysis, self._options, n_matches)

    def sensitivity(
        self,
        *,
        cf_y: float = 0.03,
        cf_d: float = 0.03,
        rho: float = 1.0,
        benchmarks: Any = None,
        alpha: float = 0.05,
    ) -> Sensitivity:
        """The E-value, and bounds on the effect under an unmeasured confounder.

        The confounder explains the share `cf_y` of the outcome's residual variance and `cf_d` of
        the weights' variation; `rho` is the correlation of the two errors. `benchmarks` names
        covariates, or lists of them, to compare with. The limits are one-sided at level `alpha`.
        """
        return sensitivity(
            self.design._plan, self._analysis, self._options, cf_y, cf_d, rho, benchmarks, alpha
        )

    def to_dict(self) -> dict[str, Any]:
        """What `summary` says, as plain values."""
        analysis = self._analysis
        design = design_facts(self.design._plan, analysis.corrected_weights)
        model = analysis.outcome.name, analysis.fit.description
        return effect_facts(design, analysis, self._options, *model, analysis.notes)

    def to_frame(self) -> pd.DataFrame:
        """One row, so that several effects stack with ``pandas.concat``."""
        return effect_row(
            self._estimate, self._analysis.outcome.name, self.design.estimand, self._options.scale
        )

    def summary(self) -> Text:
        return effect_summary(self.to_dict())

    def plot(self, ax: Any = None) -> Any:
        return plots.forest(self.to_frame(), scale=self._options.scale, ax=ax)

    def report(self, path: Any = None, *, schemes: Any = None) -> str:
        """One self-contained HTML page about this effect, written to `path` if one is given.

        `schemes` are those to set beside it, as in `compare`; by default the quick ones.
        """
        from nnmatch.study.report import report

        return report(self, path, schemes=schemes)

    def __getstate__(self) -> dict[str, Any]:
        # A shared result must not carry columns, such as names, that the analysis never read.
        options, plan = self._options, self.design._plan
        used = [
            *plan.sample.roles.columns,
            self._analysis.outcome.name,
            *options.adjust,
            options.cluster,
        ]
        table = plan.sample.table.loc[:, plan.sample.table.columns.isin(used)].copy()
        table.attrs = {}
        return vars(self) | {"design": replace(self.design, _plan=plan.on_table(table))}
