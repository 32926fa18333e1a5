"""What `check_overlap` refuses or warns of: no overlap, heavy weights, imbalance, clusters."""

import numpy as np

from nnmatch.designs.base import Weighting
from nnmatch.diagnostics.support import Support
from nnmatch.estimation.small_samples import few_weights
from nnmatch.inputs.gaps import by_arm
from nnmatch.inputs.sample import Sample
from nnmatch.support.arrays import Floats, effective_size
from nnmatch.support.errors import CovariateWarning, NnmatchWarning, OverlapError, OverlapWarning
from nnmatch.support.spelling import some

_LARGE_GAP = 0.25  # standard deviations


def judge_overlap(
    support: Support, target: Floats, estimand: str, *, trimmed: bool = False
) -> tuple[NnmatchWarning, ...]:
    """Raise if the data cannot support the comparison; return a warning if they barely can."""
    share = support.share(target)
    if (verdict := support.verdict(share)) == "fine":
        return ()
    finding = (
        f"{share:.0%} of the {estimand}'s population has no comparable units in the other arm; "
        f"the arms differ in {some(support.culprits())}."
    )
    # A logit cannot see a hole that is not at the end of a line, but a classifier can.
    how = "tighter `trim` bounds or a flexible propensity_model" if trimmed else "trim='crump'"
    if verdict == "warn":
        return (
            OverlapWarning(
                f"{finding} That part is extrapolated; consider another estimand, or {how}."
            ),
        )
    sound = [
        name
        for name, arm in (("ATT", 1), ("ATC", 0))
        if name != estimand
        and support.verdict(support.share(1.0 * (support.group == arm))) != "refuse"
    ]
    other = (
        f"Use estimand={sound[0]!r}, which the data support"
        if sound
        else "No other estimand is supported either; remove covariates that are not confounders"
    )
    raise OverlapError(
        f"{finding} {other}, or keep the comparable units with {how}, "
        "or extrapolate anyway with check_overlap=False."
    )


def heavy_weights(sample: Sample, weighting: Weighting) -> tuple[NnmatchWarning, ...]:
    sizes = map(effective_size, sample.split_by_arm(weighting.weights))
    return few_weights(sizes, by_arm(weighting.weights > 0, sample.treated))


def imbalance(sample: Sample, weighting: Weighting) -> tuple[NnmatchWarning, ...]:
    """For an effect with no outcome model: gaps that are neither slight nor due to chance."""
    shares = sample.split_by_arm(weighting.weights)
    signed = shares[1] / shares[1].sum() - shares[0] / shares[0].sum()
    gaps = np.abs(signed @ sample.covariates.standardized)
    if not (large := np.flatnonzero(gaps > max(_LARGE_GAP, 4 * np.sqrt(signed @ signed)))).size:
        return ()
    message = (
        f"The weighted arms still differ in {some(sample.covariates.names_of(large))}, by up to "
        f"{gaps.max():.2f} standard deviations, and nothing corrects that bias; pass "
        "outcome_model='auto', or use weights that balance."
    )
    return (CovariateWarning(message),)


def unclustered(support: Support) -> tuple[NnmatchWarning, ...]:
    if not (names := support.grouping()):
        return ()
    message = (
        f"Rows that agree on {some(names)} also share their treatment, as if whole groups "
        "were treated. The interval then is too narrow; name those groups in `cluster`."
    )
    return (CovariateWarning(message),)
