"""How strong an unmeasured confounder would have to be.

The bounds are those of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis ("Long Story Short").
`cf_y` is the share of the outcome's residual variance that the confounder explains; `cf_d` is the
share of the true weights' variation that is lost by omitting it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.estimation.estimates import Estimate
from nnmatch.inputs.arms import Estimand
from nnmatch.learners.index.propensity import Propensity
from nnmatch.support.arrays import Floats


@dataclass(frozen=True)
class OmittedVariable:
    effect: Estimate
    scale: float  # the bias of a confounder of strength 1
    scale_error: float
    correlation: float  # between the errors of the estimate and of the scale

    def bounds(
        self, cf_y: float, cf_d: float, rho: float, alpha: float | None = None
    ) -> tuple[float, float]:
        """The lowest and highest effect, or with `alpha` their one-sided confidence limits."""
        strength = abs(rho) * np.sqrt(cf_y * cf_d / (1 - cf_d))
        own, added = self.effect.std_error, strength * self.scale_error
        ends = []
        for side in (-1, 1):
            error = np.sqrt(own**2 + added**2 + 2 * side * self.correlation * own * added)
            margin = 0.0 if alpha is None else -ndtri(alpha) * error
            ends.append(float(self.effect.center + side * (strength * self.scale + margin)))
        return ends[0], ends[1]

    def robustness_value(self, rho: float, alpha: float | None = None) -> float:
        """The cf_y = cf_d at which the bound, or its confidence limit, reaches no effect."""

        def clearance(share: float) -> float:
            low, high = self.bounds(share, share, rho, alpha)
            return max(low, -high)

        if not clearance(0) > 0:
            return 0.0
        return 1.0 if clearance(1 - 1e-12) > 0 else float(brentq(clearance, 0, 1 - 1e-12))


def omitted_variable(
    analysis: Analysis,
    contrast: Contrast,
    survey: Floats,
    target: Floats,
    residuals: Floats,
    counterpart: Floats | None,
    *,
    by_regression: bool = False,
) -> OmittedVariable:
    """`counterpart` is the weight that each row would have in each arm, where that is known.

    `by_regression` says that the outcome model alone adjusts, so its implied weights count.
    """
    share, effect, weights = survey / survey.sum(), contrast.estimate, analysis.weights
    if by_regression and analysis.implied is not None:
        weights = analysis.implied
    representer = contrast.slopes[analysis.arms.codes] * weights / share
    seen = share * analysis.outcome.observed
    noise, spread = residuals**2, representer**2
    if counterpart is not None:
        debiased = 2 * target / target.sum() / share * (contrast.slopes**2 @ counterpart) - spread
        spread = debiased if share @ debiased > 0 else spread
    sigma2, nu2 = seen @ noise / seen.sum(), share @ spread
    scale = float(np.sqrt(sigma2 * nu2))
    if scale == 0:
        return OmittedVariable(effect, 0.0, 0.0, 0.0)

    of_square = sigma2 * share * (spread - nu2) + nu2 * seen / seen.sum() * (noise - sigma2)
    of_scale = analysis.outcome.by_cluster(of_square / (2 * scale))
    of_effect = analysis.outcome.by_cluster(analysis.influence_on(contrast))
    error, norm = float(np.linalg.norm(of_scale)), float(np.linalg.norm(of_effect))
    return OmittedVariable(effect, scale, error, float(of_scale @ of_effect) / (error * norm or 1))


def counterpart_weights(
    model: Propensity, estimand: Estimand, survey: Floats, target: Floats
) -> Floats:
    """Shape (arms, rows): the inverse-propensity weight, with mean 1 over the sample."""
    chances = np.maximum(model.chances, 1e-300)
    return model.tilt(estimand) / chances * survey.sum() / target.sum()


def weight_variation(
    model: Propensity, estimand: Estimand, survey: Floats, contrast: Contrast
) -> float:
    """The mean square of the weights that a propensity model implies for two arms."""
    first, second = model.chances[[contrast.arm, contrast.reference]]
    closeness = np.maximum(first * second, 1e-12) / np.maximum(first + second, 1e-12)
    tilt = np.maximum(model.tilt(estimand), 1e-12 if estimand.is_overlap else 0)
    return float(survey @ (tilt**2 / closeness) / np.sum(survey * tilt) ** 2)


def effect_e_values(
    analysis: Analysis, contrast: Contrast, survey: Floats
) -> tuple[float, float, str]:
    """The E-values of an effect on any scale, and the risk ratio that they rest on."""
    outcome, effect, scale = analysis.outcome, contrast.estimate, analysis.options.scale
    pair = [contrast.arm, contrast.reference]
    if scale == "ratio":
        return *e_values(effect, 1.0), "from the ratio"
    kind = "risk" if outcome.person_time is None else "rate"
    has_ratio = outcome.has_risk or kind == "rate"
    if has_ratio and min(*analysis.means[pair], *analysis.plain_means[pair]) > 0:
        ratio = analysis.contrast(contrast.arm, contrast.reference, "ratio").estimate
        return *e_values(ratio, 1.0), f"from the {kind} ratio"
    if scale == "odds-ratio":
        return *e_values(effect, 0.5), "from the square root of the odds ratio"
    spread = float(np.sqrt(np.cov(outcome.values, aweights=survey * outcome.observed)))
    per_unit = 0.91 / spread if spread else 0.0
    return *e_values(effect, per_unit), "approximate, from the standardized difference"


def e_values(effect: Estimate, as_log_ratio: float) -> tuple[float, float]:
    """VanderWeele and Ding (2017), for the estimate and for its interval's end nearest no effect.

    `as_log_ratio` converts the effect's scale to a log risk ratio.
    """
    size = abs(effect.center)
    ratios = np.exp(
        np.minimum(
            as_log_ratio * np.array([size, max(size + ndtri(0.025) * effect.std_error, 0)]), 300
        )
    )
    estimate, limit = ratios + np.sqrt(ratios * (ratios - 1))
    return float(estimate), float(limit)
