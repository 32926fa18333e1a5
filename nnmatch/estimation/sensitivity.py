"""How strong an unmeasured confounder would have to be.

The bounds are those of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis ("Long Story Short").
`cf_y` is the share of the outcome's residual variance that the confounder explains; `cf_d` is the
share of the true weights' variation that is lost by omitting it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.scale import Estimate
from nnmatch.learners.index.propensity import Propensity
from nnmatch.support.arrays import Bools, Floats, Ints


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
    treated: Bools,
    survey: Floats,
    residuals: Floats,
    counterpart: Floats | None,
    *,
    by_regression: bool = False,
) -> OmittedVariable:
    """`counterpart` is the weight that each row would have in each arm, where that is known.

    `by_regression` says that the outcome model alone adjusts, so its implied weights count.
    """
    share, scores = survey / survey.sum(), analysis.scores
    weights = scores.implied if by_regression else scores.weights
    representer = analysis.slopes[treated.astype(np.int64)] * weights / share
    seen = share * analysis.outcome.observed
    noise, spread = residuals**2, representer**2
    if counterpart is not None:
        debiased = 2 * scores.target / share * (analysis.slopes**2 @ counterpart) - spread
        spread = debiased if share @ debiased > 0 else spread
    sigma2, nu2 = seen @ noise / seen.sum(), share @ spread
    scale = float(np.sqrt(sigma2 * nu2))
    if scale == 0:
        return OmittedVariable(analysis.effect, 0.0, 0.0, 0.0)
    of_scale = (sigma2 * share * (spread - nu2) + nu2 * seen / seen.sum() * (noise - sigma2)) / (
        2 * scale
    )
    of_scale, of_effect = (
        _by_cluster(part, analysis.outcome.clusters) for part in (of_scale, analysis.influence)
    )
    error, norm = float(np.linalg.norm(of_scale)), float(np.linalg.norm(of_effect))
    return OmittedVariable(
        analysis.effect, scale, error, float(of_scale @ of_effect) / (error * norm or 1)
    )


def counterpart_weights(model: Propensity, estimand: str, survey: Floats, target: Floats) -> Floats:
    """By arm, by row: the inverse-propensity weight, with mean 1 over the sample."""
    chances = np.maximum([model.complement, model.score], 1e-300)
    return model.tilt(estimand) / chances * survey.sum() / target.sum()  # type: ignore[no-any-return]


def weight_variation(model: Propensity, estimand: str, survey: Floats) -> float:
    """The mean square of the weights that a propensity model implies."""
    product = np.maximum(model.score * model.complement, 1e-12)
    tilt = np.maximum(model.tilt(estimand), product * (estimand == "ATO"))
    return float(survey @ (tilt**2 / product) / (survey @ tilt) ** 2)


def effect_e_values(analysis: Analysis, scale: str, survey: Floats) -> tuple[float, float, str]:
    """The E-values of an effect on any scale, and the risk ratio that they rest on."""
    outcome, effect, means = analysis.outcome, analysis.effect, analysis.scores.means
    if scale == "ratio":
        return *e_values(effect, 1.0), "from the ratio"
    if outcome.is_binary and means.min() > 0:
        slopes = np.array([-1.0, 1.0]) / means
        ratio = Estimate(
            float(np.log(means[1] / means[0])), analysis.covariance.std_error(slopes), True
        )
        return *e_values(ratio, 1.0), "from the risk ratio"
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


def _by_cluster(values: Floats, clusters: Ints | None) -> Floats:
    return values if clusters is None else np.bincount(clusters, values).astype(np.float64)
