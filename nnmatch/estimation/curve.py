"""Each arm's mean along a column, as a spline.

It is the doubly robust mean, with regressions on the spline in place of averages: of the outcome
model under the target's weights, and of each arm's residuals under that arm's weights.
"""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.interpolate import CubicSpline

from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.covariance import Covariance, VarianceWeights, outer_products
from nnmatch.estimation.estimates import Estimate
from nnmatch.estimation.scales import is_defined
from nnmatch.estimation.small_samples import WeightSums
from nnmatch.estimation.variance import clustered
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime

MOST_KNOTS = 20
_TAIL = 0.005  # of the population, beyond each outer knot
_MOST_LEVERAGE = 0.75


def quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    # Off the round shares, so that rounding in the weights' sums cannot choose between two rows.
    return np.quantile(values, shares - 1e-9, weights=weights, method="inverted_cdf")


def default_knots(analysis: Analysis, arms: list[int]) -> int:
    """More than would be best for prediction, so that the spline's bias stays below its noise."""
    size = WeightSums.of(analysis.arms.members[arms], analysis.weights).effective_sizes.min()
    return int(np.clip(round(1.8 * size**0.2), 3, 12))


def knot_shares(count: int) -> Floats:
    """Chebyshev's spacing, which is closer in the tails, where quantiles lie far apart."""
    return np.clip((1 - np.cos(np.linspace(0, np.pi, count))) / 2, _TAIL, 1 - _TAIL)  # type: ignore[no-any-return]


def natural_spline(knots: Floats, values: Floats) -> Floats:
    """Shape (values, knots), with an intercept first. It is straight beyond the outer knots."""
    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = values.clip(knots[0], knots[-1])
    basis = np.asfortranarray(spline(inside) + (values - inside)[:, None] * spline(inside, 1))
    basis[:, 0] = 1
    return basis


@dataclass(frozen=True, eq=False)
class MeanCurves:
    """The spline coefficients of some arms' means, and each row's share of their error."""

    analysis: Analysis
    arms: list[int]
    coefficients: Floats  # shape (arms, terms), over all arms
    influence: Floats  # shape (arms, terms, rows)
    implied: Floats  # shape (terms, rows): the weights on the outcomes

    @classmethod
    def fit(
        cls, analysis: Analysis, arms: list[int], basis: Floats, target: Floats, weights: Floats,
        runtime: Runtime,
    ) -> MeanCurves:  # fmt: skip
        model, members = analysis.fit, analysis.arms.members
        assert model is not None
        residuals = analysis.outcome.values - analysis.arms.own(model.means)
        noise = model.held_out
        if noise is None:
            noise = model.restored(residuals, tuple(arms), runtime)
        over_target = _coefficient_weights(Projection.onto(basis, target, runtime))
        coefficients = np.zeros((len(members), basis.shape[1]))
        influence = np.zeros((len(members), *over_target.shape))
        implied = np.zeros_like(over_target)
        for arm in arms:
            projection = Projection.onto(basis, weights * members[arm], runtime)
            own = _coefficient_weights(projection)
            modelled = over_target @ model.means[arm]
            coefficients[arm] = modelled + own @ residuals
            # A row pulls the spline towards itself, so it gets its left-out residual.
            free = 1 - np.minimum(projection.leverage(runtime), _MOST_LEVERAGE)
            influence[arm] = own * (noise - basis @ (own @ noise)) / free
            implied += own
            if arm in model.projections:
                moved = np.array([model.projections[arm].moved(gap) for gap in over_target - own])
                influence[arm] += moved * noise
                implied += moved
            if not analysis.options.sample_effect:
                influence[arm] += over_target * (model.means[arm] - basis @ modelled)
        return cls(analysis, arms, coefficients, influence, implied)

    def contrast(self, terms: Floats) -> tuple[Estimate, Floats] | None:
        """At one point: the first arm against the second, and its slopes in all the coefficients.

        None if the means there leave a ratio undefined.
        """
        analysis, means = self.analysis, self.coefficients @ terms
        if not is_defined(analysis.options.scale, means[self.arms]):
            return None
        influence, implied = terms @ self.influence, terms @ self.implied
        if (clusters := analysis.outcome.clusters) is None:
            weights = VarianceWeights.of_rows(analysis.arms.members, implied)
            covariance = Covariance(outer_products(influence), "", weights)
        else:
            others = ~analysis.arms.members[self.arms].any(axis=0)  # any weight will do for them
            covariance = clustered(influence, implied + others, analysis.arms, clusters)
        here = replace(analysis, means=means, plain_means=means, covariance=covariance)
        contrast = here.contrast(self.arms[0], self.arms[1])
        return contrast.estimate, np.outer(contrast.slopes, terms).ravel()

    def products(self) -> Floats:
        """Of the coefficients' errors, arm by arm and term by term."""
        return outer_products(self.analysis.outcome.by_cluster(np.concatenate(self.influence)))


def _coefficient_weights(projection: Projection) -> Floats:
    """Shape (terms, rows): what each coefficient gives to each outcome."""
    return projection.root @ (projection.basis @ projection.root).T * projection.weights
