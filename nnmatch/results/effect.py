"""The object that `estimate_effect` returns for one outcome and two arms."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from nnmatch.display import plots
from nnmatch.display.risks import Risks
from nnmatch.display.summary import effect_summary
from nnmatch.display.table import Text
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.estimation.estimates import Estimate
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.variable_labels import stored_labels
from nnmatch.pipeline import Plan
from nnmatch.results import diagnostics
from nnmatch.results.curve import Curve, curve
from nnmatch.results.facts import analysis_facts, contrast_facts
from nnmatch.results.family import Family, Inference, arm_means
from nnmatch.results.over_matches import OverMatches, over_matches
from nnmatch.results.report import write_report
from nnmatch.results.risks import risks
from nnmatch.results.sensitivity import ALPHA, STRENGTH, WORST_RHO, Sensitivity, sensitivity
from nnmatch.results.subgroups import announced, subgroups

if TYPE_CHECKING:  # a dataclass would resolve a lazy import at once, and in a circle
    from nnmatch.results.design import Design


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Inference):
    """A treatment effect, and the ways to examine it. `estimate_effect` returns one.

    Attributes
    ----------
    design : Design
        The design that it was estimated with, without any rows dropped for their outcome.
    """

    design: Design
    _analysis: Analysis
    _contrast: Contrast

    @property
    def _estimate(self) -> Estimate:
        return self._contrast.estimate

    @property
    def n_matches(self) -> int | None:
        """M, the number of matches for each unit; None for a design that has no such number."""
        return self.design.n_matches

    @property
    def outcome_model(self) -> str:
        """The model that was fitted, in words."""
        return self._analysis.model

    @property
    def weights(self) -> pd.Series:
        """The design's weights with the bias correction, as far as that is a weight.

        They are on the input's index, and some can be negative.
        """
        return self.design.study.rows.series(self._analysis.corrected_weights, "weight")

    @property
    def influence(self) -> pd.Series:
        """Each input row's part in the estimate's error, from which to build other standard errors.

        The values have mean 0, and the estimate varies between samples about as their mean would.
        """
        rows = self.design.study.rows
        return rows.series(self._analysis.influence_on(self._contrast) * rows.n_input, "influence")

    def means(self) -> Family:
        """The target population's mean outcome with and without treatment, as a `Family`."""
        return arm_means(
            self.design, self._analysis, [self._contrast.arm, self._contrast.reference]
        )

    def risks(self) -> Risks:
        """Tabulate a 0/1 outcome's events and risks, each crude and adjusted.

        Returns
        -------
        Risks
            With the risks' difference and ratios, and the number needed to treat.

        Raises
        ------
        ValueError
            If the outcome is not 0/1, or has censoring or person-time.
        """
        return risks([(self.design, self._analysis)], [self._contrast])

    def balance(
        self, *, squares: bool = False, products: bool = False, extra: Any = None
    ) -> diagnostics.Balance:
        """The design's balance, and the balance after the bias correction.

        Parameters
        ----------
        squares, products, extra
            As in `Design.balance`.

        Returns
        -------
        Balance
            Its columns that end in `_corrected` are under the weights that the correction implies.
        """
        return diagnostics.balance(
            self.design, self._analysis, squares=squares, products=products, extra=extra
        )

    def by(self, column: Any) -> Any:
        """The effect in each level of a column, and a test that they are equal.

        Each level gets its own weights and outcome model, so no match crosses levels.

        Parameters
        ----------
        column : column name, Series or array; or a list of them
            A Series is aligned by index. A list gives one table, with the overall effect first.

        Returns
        -------
        Subgroups
            Or a `SubgroupTable`, for a list.

        Raises
        ------
        ValueError
            If a column has one level or more than 100, or no level can be estimated.

        Examples
        --------
        >>> import nnmatch
        >>> data = nnmatch.datasets.load_lalonde()
        >>> fit = nnmatch.estimate_effect(data, outcome="re78", treatment="treat", covariates="age")
        >>> list(fit.by(data["age"] > 25))
        [False, True]
        """
        return announced(self._by(column))

    def _by(self, column: Any) -> Any:
        return subgroups(self.design, self._analysis, [self._contrast], column, self._like)

    def curve(
        self, column: Hashable | pd.Series, at: Any = None, *, knots: int | None = None
    ) -> Curve:
        """The effect along a numeric column, with a band that covers it at all values at once.

        Parameters
        ----------
        column : column name, Series or array
            A number that was measured before the treatment.
        at : list of numbers
            Where to estimate it; by default, round steps over the middle 90% of the population.
        knots : int
            Of the natural cubic spline; 2 gives a line. By default 3 to 12, by the sample's size.

        Returns
        -------
        Curve
            A family on `at`, whose table adds `band_low` and `band_high`.

        Raises
        ------
        ValueError
            If the column is not numeric, or an arm has no units as far out as a value of `at`.

        Examples
        --------
        >>> import nnmatch
        >>> data = nnmatch.datasets.load_lalonde()
        >>> fit = nnmatch.estimate_effect(data, outcome="re78", treatment="treat", covariates="age")
        >>> list(fit.curve("age", at=[20, 30]))
        [20, 30]
        """
        return curve(self.design, self._analysis, self._contrast, column, at, knots)

    def over_matches(self, n_matches: Iterable[int] | None = None) -> OverMatches:
        """The estimate, interval and balance at other numbers of matches, with the same model.

        Parameters
        ----------
        n_matches : list of int
            By default the design's own M, and the powers of two up to 4M or at least 32, as far
            as there are units to match.

        Returns
        -------
        OverMatches
            A row for each M.

        Raises
        ------
        ValueError
            If the design has no number of matches.

        Examples
        --------
        >>> import nnmatch
        >>> data = nnmatch.datasets.load_lalonde()
        >>> fit = nnmatch.estimate_effect(data, outcome="re78", treatment="treat", covariates="age")
        >>> fit.over_matches([1, 4]).to_frame().index.tolist()
        [1, 4]
        """
        return over_matches(self.design, self._analysis, self._contrast, n_matches)

    def sensitivity(
        self,
        *,
        cf_y: float = STRENGTH,
        cf_d: float = STRENGTH,
        rho: float = WORST_RHO,
        benchmarks: Any = None,
        alpha: float = ALPHA,
    ) -> Sensitivity:
        """How far a confounder that was not measured could move the effect.

        Parameters
        ----------
        cf_y : float
            The share that the confounder explains of the outcome's residual variance.
        cf_d : float
            The share that it explains of the variation in the weights that would remove all bias.
            This measures how strongly it drives the treatment.
        rho : float
            The correlation between the errors that it causes in the outcome model and in the
            weights. 1 and -1 are the worst case.
        benchmarks : list of column names, or of lists of them
            Each adds a row for a confounder as strong as that covariate, or that group of them.
        alpha : float
            Each confidence limit is one-sided at this level.

        Returns
        -------
        Sensitivity
            Bounds on the effect, the robustness value and the E-value.

        Raises
        ------
        ValueError
            If a number is out of range, or a benchmark is not a covariate.

        References
        ----------
        Chernozhukov, V., Cinelli, C., Newey, W., Sharma, A. and Syrgkanis, V. (2022). Long story
        short: omitted variable bias in causal machine learning. NBER working paper 30302.

        VanderWeele, T. J. and Ding, P. (2017). Sensitivity analysis in observational research:
        introducing the E-value. Annals of Internal Medicine 167, 268-274.

        Examples
        --------
        >>> import nnmatch
        >>> data = nnmatch.datasets.load_lalonde()
        >>> fit = nnmatch.estimate_effect(data, outcome="re78", treatment="treat", covariates="age")
        >>> low, high = fit.sensitivity(cf_y=0.01, cf_d=0.01).bounds
        >>> 0 < low < fit.estimate < high
        True
        """
        return sensitivity(
            self.design, self._analysis, self._contrast, cf_y, cf_d, rho, benchmarks, alpha
        )

    def to_dict(self) -> dict[str, Any]:
        """What `summary` says, as plain values."""
        facts = analysis_facts(self.design, self._analysis)
        return contrast_facts(self._analysis, self._contrast) | facts

    def to_frame(self) -> pd.DataFrame:
        """One row, so that several effects stack with ``pandas.concat``."""
        analysis = self._analysis
        row = {"estimand": self.design.estimand, "scale": analysis.options.scale}
        index = pd.Index([analysis.outcome.name], name="outcome", tupleize_cols=False)
        return pd.DataFrame([row | self._estimate.row()], index)

    def summary(self) -> Text:
        """The estimate, how it was made and any warnings, in the words that printing shows."""
        return effect_summary(self.to_dict())

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimate and its interval, on `ax` or a new figure, and return the axes."""
        frame = self.to_frame().set_axis([self.design.study.labels[self._analysis.outcome.name]])
        return plots.forest(frame, scale=self._analysis.options.scale, ax=ax)

    def report(
        self, path: Any = None, *, schemes: Any = None, call: str | None = None, include: Any = None
    ) -> str:
        """One self-contained HTML page about this effect; see `nnmatch.report`."""
        return write_report(
            self.design, self._analysis, [self._contrast], path, schemes, call, include
        )

    @property
    def _title(self) -> str:
        study, outcome = self.design.study, self._analysis.outcome.name
        treatment = study.labels[study.roles.treatment]
        return f"{self.design.estimand} of {treatment} on {study.labels[outcome]}"

    @property
    def _labels(self) -> Mapping[Hashable, str]:
        return self.design.study.labels.of([self._analysis.outcome.name])

    @property
    def _outcome_columns(self) -> list[Hashable]:
        return [self._analysis.outcome.name, self._analysis.options.person_time]

    def _like(self, plan: Plan, analysis: Analysis, contrast: Contrast) -> Effect:
        return type(self)(self.design.of(plan), analysis, contrast)

    def __getstate__(self) -> dict[str, Any]:
        design = for_sharing(self.design, self._outcome_columns, self._analysis.options)
        return vars(self) | {"design": design}


def for_sharing(design: Design, outcome: list[Hashable], options: EffectOptions) -> Design:
    """A shared result must not carry columns, such as names, that the analysis never read."""
    study = design.study
    if study.sample.is_on_cluster:
        return design
    used = [*study.roles.columns, *outcome, *options.adjust, *options.cluster]
    table = study.rows.table.loc[:, study.rows.columns.isin(used)].copy()
    table.attrs = {"labels": stored_labels(table)}
    return design.on_table(table)
