"""The sensitivity of a reported effect to unmeasured confounding."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display import plots
from nnmatch.display.table import Table, number
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.rosenbaum import SignedRanks
from nnmatch.estimation.sensitivity import (
    OmittedVariable,
    counterpart_weights,
    effect_e_values,
    omitted_variable,
    weight_variation,
)
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.tables import column_names
from nnmatch.learners.index.propensity import fit_propensity
from nnmatch.learners.outcome import fit_outcome
from nnmatch.pipeline import Plan
from nnmatch.support.arrays import Floats
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import number_between
from nnmatch.support.runtime import shows_progress
from nnmatch.support.spelling import some

STRENGTH, WORST_RHO, ALPHA = 0.03, 1.0, 0.05  # the defaults, which a report uses too
_GRID = 60
_GAMMAS = (1.0, 1.1, 1.25, 1.5, 2.0, 3.0, 5.0)


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Table):
    """What an unmeasured confounder could do to an effect.

    There is a row for the confounder that was asked about, then for one as strong as each
    benchmark. `low` and `high` bound the effect, and `conf_low` and `conf_high` add sampling error.

    Attributes
    ----------
    bounds : (float, float)
        `low` and `high` for the confounder that was asked about.
    robustness_value : float
        The least `cf_y` and `cf_d`, if they are equal, at which the effect could be nothing.
    robustness_value_limit : float
        The same for its one-sided confidence limit.
    e_value : float
        The least risk ratio, with both the treatment and the outcome, by which a confounder could
        explain the estimate away.
    e_value_limit : float
        The same for the end of the 95% interval that is nearest no effect.
    gamma : float or None
        After 1:1 matching, the factor by which the odds of treatment must differ within a pair for
        the one-sided p-value to reach `alpha`. It is None for other designs, and with survey
        weights, clusters or missing outcomes.
    rosenbaum : Table or None
        With `gamma`: Rosenbaum's bounds, the least and the largest p-value at each such factor.
    """

    e_value: float = field(kw_only=True)
    e_value_limit: float = field(kw_only=True)  # for the 95% interval's end nearest no effect
    robustness_value: float = field(kw_only=True)
    robustness_value_limit: float = field(kw_only=True)  # for the confidence limit
    bounds: tuple[float, float] = field(kw_only=True)
    _model: OmittedVariable = field(kw_only=True)
    _rho: float = field(kw_only=True)
    # After 1:1 matching: Rosenbaum's bounds by Gamma, and the Gamma at which p can reach alpha.
    rosenbaum: Table | None = field(kw_only=True, default=None)
    gamma: float | None = field(kw_only=True, default=None)

    def plot(self, ax: Any = None) -> Any:
        """Draw contours of the bound nearest no effect over `cf_d` and `cf_y`; return the axes."""
        effect, points = self._model.effect, self._labelled(self._frame[["cf_d", "cf_y"]])
        top = min(1.5 * max(self.robustness_value, points.to_numpy().max(), 0.03), 0.95)
        shares, side = np.linspace(0, top, _GRID), int(effect.center < 0)
        bound = [
            [effect.shown(self._model.bounds(y, d, self._rho)[side]) for d in shares]
            for y in shares
        ]
        return plots.contours(
            pd.DataFrame(bound, shares, shares), points, null=effect.shown(0), ax=ax
        )


@serial_blas()
@shows_progress("assessing sensitivity")
def sensitivity(
    plan: Plan,
    analysis: Analysis,
    contrast: Contrast,
    cf_y: float = STRENGTH,
    cf_d: float = STRENGTH,
    rho: float = WORST_RHO,
    benchmarks: Any = None,
    alpha: float = ALPHA,
) -> Sensitivity:
    plan.study.rows.require_memory("sensitivity()")
    for name, share in (("cf_y", cf_y), ("cf_d", cf_d)):
        if share != 0:
            number_between(name, share, 0, 1)
    if rho not in (-1, 1):
        number_between("rho", rho, -1, 1)
    number_between("alpha", alpha, 0, 0.5)
    sample, effect, weighting = plan.sample, contrast.estimate, plan.weighting
    options = analysis.options
    # Without a model the residuals would count all that the covariates explain as unexplained.
    has_model = options.outcome_model not in (None, "matched-linear")
    working = options if has_model else EffectOptions(outcome_model="linear")
    residuals = analysis.residuals if has_model else _residuals(plan, analysis, working)
    counterpart, is_plain = None, analysis.outcome.is_complete and plan.options.cap is None
    if plan.options.scheme == "ipw" and weighting.propensity and is_plain:
        counterpart = counterpart_weights(
            weighting.propensity, plan.population, sample.survey, weighting.target
        )
    model = omitted_variable(
        analysis,
        contrast,
        sample.survey,
        weighting.target,
        residuals,
        counterpart,
        by_regression=plan.options.scheme == "none",
    )

    strengths = {"given": (cf_y, cf_d)}
    labels: dict[Hashable, str] = {}
    if isinstance(benchmarks, str) or not isinstance(benchmarks, Iterable):
        benchmarks = column_names("benchmarks", benchmarks)
    for names in benchmarks:
        omitted = column_names("benchmarks", names)
        strength = _benchmark(plan, analysis, contrast, working, residuals, omitted)
        name = "like " + " + ".join(map(str, omitted))
        strengths[name] = strength
        labels[name] = "like " + " + ".join(plan.study.labels[each] for each in omitted)
    rows = [
        [y, d, *map(effect.shown, model.bounds(y, d, rho) + model.bounds(y, d, rho, alpha))]
        for y, d in strengths.values()
    ]
    frame = pd.DataFrame(
        rows,
        pd.Index(strengths, name="confounder"),
        ["cf_y", "cf_d", "low", "high", "conf_low", "conf_high"],
    )
    e_value, e_limit, basis = effect_e_values(analysis, contrast, sample.survey)
    value, limit = model.robustness_value(rho), model.robustness_value(rho, alpha)
    notes = [
        f"Robustness value: a confounder with cf_y = cf_d = {value:.1%} could erase the estimate, "
        f"and one with {limit:.1%} its one-sided {1 - alpha:.0%} limit.",
        f"E-value: {number(e_value, 3)} for the estimate, "
        f"{number(e_limit, 3)} for its 95% interval ({basis}).",
        "cf_y: the confounder's share of the outcome's residual variance"
        + ("" if has_model else " (from a linear fit)")
        + f". cf_d: its share of the weights' variation. rho = {rho:g}.",
    ]
    rosenbaum = gamma = None
    if (test := _signed_ranks(plan, analysis)) is not None:
        gamma = test.critical_gamma(alpha)
        rosenbaum = _rosenbaum_table(test, gamma, alpha)
        notes.insert(2, f"Rosenbaum's bounds. {rosenbaum.notes[0]}")
    return Sensitivity(
        f"Sensitivity of the estimate {number(effect.value)} to an unmeasured confounder",
        frame,
        tuple(notes),
        _labels=labels,
        e_value=e_value,
        e_value_limit=e_limit,
        robustness_value=value,
        robustness_value_limit=limit,
        bounds=(rows[0][2], rows[0][3]),
        _model=model,
        _rho=rho,
        rosenbaum=rosenbaum,
        gamma=gamma,
    )


def _signed_ranks(plan: Plan, analysis: Analysis) -> SignedRanks | None:
    """The bounds are for independent, unweighted pairs with both outcomes."""
    sets, outcome = plan.weighting.sets, analysis.outcome
    if sets is None or not sets.are_pairs or plan.sample.has_survey_weights:
        return None
    if outcome.clusters is not None or not outcome.is_complete:
        return None
    control, treated = sets.sums_by_arm(outcome.values)
    return SignedRanks.of(treated - control)


def _rosenbaum_table(test: SignedRanks, critical: float, alpha: float) -> Table:
    gammas = pd.Index(sorted({*_GAMMAS, round(critical, 3)}), name="gamma")
    rows = [(test.p_value(1 / gamma), test.p_value(gamma)) for gamma in gammas]
    finding = (
        f"The one-sided p-value for {'an increase' if test.is_increase else 'a decrease'}, by "
        f"{test.name} on the pairs' own outcomes,"
    )
    verdict = f"{finding} is above {alpha:g} even with no hidden bias."
    if critical > 1:
        verdict = (
            f"{finding} stays below {alpha:g} until the odds of treatment within a pair can "
            f"differ by a factor of Gamma = {critical:.2f}."
        )
    return Table("Rosenbaum's bounds", pd.DataFrame(rows, gammas, ["p_low", "p_high"]), (verdict,))


def _residuals(
    plan: Plan, analysis: Analysis, options: EffectOptions, predictors: Covariates | None = None
) -> Floats:
    sample, outcome = plan.sample, analysis.outcome
    if predictors is not None:
        outcome = replace(outcome, predictors=predictors)
    # Cross-fitted like the reported model, or the two's residuals could not be compared.
    fit = fit_outcome(
        options.outcome_model,
        sample,
        outcome,
        cross_fit=options.cross_fit,
        with_strata=not options.adjust,
    )
    return outcome.values - sample.arms.own(fit.means)


def _benchmark(
    plan: Plan,
    analysis: Analysis,
    contrast: Contrast,
    options: EffectOptions,
    residuals: Floats,
    omitted: tuple[Hashable, ...],
) -> tuple[float, float]:
    """How much these covariates add to the outcome model, and to a logit of the treatment."""
    sample, estimand, given = plan.sample, plan.population, plan.study.roles.covariates
    if unknown := [name for name in omitted if name not in given]:
        raise ValueError(
            f"benchmarks names {some(unknown)}, which is not a covariate; "
            f"use one of {some(given, 12)}."
        )
    large = [each.column.name for each in sample.covariates.categories]
    if refused := [name for name in omitted if name in large]:
        raise ValueError(
            f"{some(refused)} has too many levels for a benchmark, since they would fit noise as "
            "well as any confounder; use another covariate."
        )
    if (formula := analysis.options.formula) is not None:
        remaining = formula.terms(plan.study, without=omitted)
    else:
        names = [column.name for column in analysis.outcome.predictors.encoding.columns]
        remaining = plan.study.covariates([name for name in names if name not in omitted])
    # With no columns left any model is the arm's mean, and scikit-learn's would refuse to fit.
    short_model = options if remaining.values.size else replace(options, outcome_model="linear")
    short = _residuals(plan, analysis, short_model, remaining)
    seen = sample.survey * analysis.outcome.observed
    cf_y = (seen @ short**2) / (seen @ residuals**2) - 1 if residuals.any() else 0.0
    others = plan.study.covariates([name for name in given if name not in omitted])
    with_them, without = (
        weight_variation(fit_propensity(each, "logit"), estimand, sample.survey, contrast)
        for each in (sample, replace(sample, covariates=others))
    )
    cf_y, cf_d = np.clip([cf_y, with_them / without - 1], 0, 0.999)
    return float(cf_y), float(cf_d)
