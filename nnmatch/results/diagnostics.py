"""A design's balance and overlap, as tables that plot."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from typing import Any

import pandas as pd

from nnmatch.designs.registry import scheme_of
from nnmatch.diagnostics.balance import arm_moments
from nnmatch.display import plots
from nnmatch.display.table import Table
from nnmatch.estimation.analysis import Analysis
from nnmatch.inputs.encoding import Encoding
from nnmatch.inputs.tables import column_names
from nnmatch.inputs.variable_labels import Labels
from nnmatch.pipeline import Plan
from nnmatch.results.facts import corrected_moments
from nnmatch.results.weight_table import relative_weights, weight_table
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import choose, flag
from nnmatch.support.runtime import shows_progress
from nnmatch.support.spelling import advice


@dataclass(frozen=True, repr=False, eq=False)
class Balance(Table):
    """How alike the arms are, with a row for each covariate.

    `to_frame()` has the arms' means and these measures. Their names end in `_before` or `_after`.
    For an effect, the means and `smd` after the bias correction end in `_corrected`.

    - `smd` is the standardized difference: the gap between the means, in standard deviations.
    - `variance_ratio` is 1 when the arms are equally spread.
    - `ecdf_mean` and `ecdf_max` are the mean and the largest gap between the arms' cumulative
      distributions.
    """

    def _printed(self) -> pd.DataFrame:
        shown = [
            self._frame.filter(regex=f"^{name}_") for name in ("smd", "variance_ratio", "ecdf_max")
        ]
        return pd.concat(shown, axis=1).rename(
            columns=lambda name: name.replace("variance_", "var_").replace("_max", "")
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw each covariate's standardized differences (a Love plot), and return the axes."""
        smd = self._labelled(self._frame.filter(regex="^smd_"))
        return plots.love(smd.rename(columns=lambda name: name.removeprefix("smd_")), ax=ax)


@dataclass(frozen=True, repr=False, eq=False)
class Overlap(Table):
    """How well each arm covers the population, with a row for each arm.

    `to_frame()` has these columns.

    - `units` and `used` count the arm's rows, and those whose weight is not 0.
    - `ess` is the effective size: the number of equally weighted rows that would be as precise.
    - `max_weight` is the largest weight over the arm's mean.
    - `unsupported` counts the units that had almost no chance of another treatment.
    - After matching with replacement, `max_matches` is the most matches that a unit has,
      `median_distance` and `max_distance` say how far off a unit's farthest match is, and
      `max_reuse` is the most times that one unit serves as a match.

    Attributes
    ----------
    extrapolated_share : float
        The share of the target population that lacks comparable units.
    has_own_propensity : bool
        Whether the propensities are the design's, and not those that the overlap check fitted.
    """

    extrapolated_share: float = field(kw_only=True)
    has_own_propensity: bool = field(kw_only=True)  # the design's, and not the check's
    _units: pd.DataFrame = field(kw_only=True)

    @property
    def units(self) -> pd.DataFrame:
        """Per row in use: `treated`, `propensity`, `weight` (mean 1 by arm) and `unsupported`.

        With several arms, `arm` replaces `treated`, and `propensity` is that of the rarest arm.
        """
        return self._units.copy()

    def _printed(self) -> pd.DataFrame:
        counts = self._frame.columns.intersection(["max_matches", "max_reuse"])
        return self._frame.astype(dict.fromkeys(counts, "Int64"))

    def plot(self, ax: Any = None, *, kind: str = "propensity") -> Any:
        """Draw the distribution of each arm's propensities or weights.

        Parameters
        ----------
        ax : Matplotlib axes
            Where to draw; a new figure by default.
        kind : "propensity" or "weights"
            Which of the two to draw.

        Returns
        -------
        Axes
            The Matplotlib axes that were drawn on.
        """
        if choose("kind", kind, ("propensity", "weights")) == "weights":
            return plots.weights(self._units, ax=ax)
        if "arm" in self._units:
            return plots.overlap_of_arms(self._units, self._frame["units"].idxmin(), ax=ax)
        return plots.overlap(self._units, ax=ax)


@serial_blas()
@shows_progress("checking balance")
def balance(
    plan: Plan,
    analysis: Analysis | None = None,
    *,
    squares: bool = False,
    products: bool = False,
    extra: Any = None,
) -> Balance:
    sample, estimand = plan.sample, plan.population
    squares, products = flag("squares", squares), flag("products", products)
    implied = None if analysis is None else analysis.implied
    gap = "treated minus control mean" if sample.arms.names else "the largest gap between two arms"
    scale = "the pooled"
    if estimand.population is not None:
        whose = ("the controls'", "the treated's") if sample.arms.names else None
        scale = (
            whose[estimand.population] if whose else f"{sample.arms.title(estimand.population)}'s"
        )
    notes = [f"SMD: {gap}, over {scale} standard deviation before weighting; 0/1 columns too."]
    if implied is not None:
        notes.append("Corrected: with the weight that the outcome model's last, linear step moves.")

    if squares or products:
        plan.study.rows.require_memory("The balance of squares and products")
    covariates = sample.covariates
    if extra := column_names("extra", extra):
        plan.study.rows.require_memory("The balance of extra columns")
        plan.study.rows.require("extra", extra)
        names = list(dict.fromkeys(plan.study.roles.covariates + extra))
        covariates = plan.study.rows.covariates(names, plan.study.roles.categorical, fill=True)
    if sample.is_on_cluster:
        moments = plan.moments if analysis is None else corrected_moments(plan, analysis)
        notes.append("eCDF gaps need a sort, and are left out on a cluster.")
    else:
        stages = [sample.survey, plan.weighting.weights, *([] if implied is None else [implied])]
        moments = arm_moments(
            covariates, sample.arms, stages, ecdf=True, squares=squares, products=products
        )
    title = f"Balance: {scheme_of(plan.options).title}, {estimand.name}"
    labels = covariate_labels(plan.study.labels, covariates.encoding, squares or products)
    return Balance(title, moments.to_frame(estimand), tuple(notes), _labels=labels)


def covariate_labels(
    labels: Labels, encoding: Encoding, with_terms: bool = False
) -> dict[Hashable, str]:
    """For the rows of a balance table: the encoded columns, and their squares and products."""
    found: dict[Hashable, str] = {}
    for column in encoding.columns if labels else ():
        found |= zip(column.labels, replace(column, name=labels[column.name]).labels, strict=True)
    terms: dict[Hashable, str] = {}
    for (a, one), (b, other) in (
        combinations_with_replacement(found.items(), 2) if with_terms else ()
    ):
        terms |= {f"{a}²": f"{one}²"} if a == b else {f"{a} * {b}": f"{one} * {other}"}
    return {**terms, **found}


@serial_blas()
@shows_progress("checking overlap")
def overlap(plan: Plan) -> Overlap:
    rows, arms, own = plan.study.rows, plan.sample.arms, plan.weighting.propensity
    rows.require_memory("overlap()")
    chances, unsupported = plan.overlap_check.rows()
    if own is not None:
        chances = own.chances
    if arms.names:
        units = {"treated": arms.members[1], "propensity": chances[1]}
    else:
        labels = pd.Categorical.from_codes(arms.codes, pd.Index(arms.labels, dtype=object))
        units = {"arm": labels, "propensity": chances[arms.sizes.argmin()]}
    units |= {"weight": relative_weights(plan.weighting.weights, arms), "unsupported": unsupported}
    notes = (
        f"{plan.extrapolated_share:.1%} of the {plan.population.name}'s population is "
        "extrapolated.",
        "ESS: effective sample size. The largest weight is relative to the arm's mean. "
        "Unsupported: units with almost no chance of another treatment"
        + advice(in_python="; `.units` lists them.", on_command_line="."),
    )
    return Overlap(
        f"Overlap: {scheme_of(plan.options).title}",
        weight_table(plan.weighting, arms, unsupported),
        notes,
        extrapolated_share=plan.extrapolated_share,
        has_own_propensity=own is not None,
        _units=pd.DataFrame(units, rows.table.index[rows.positions]),
    )
