"""Importance weights: from the option `density_ratio` to checked numbers."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from nnmatch.ratios.base import checked_weights
from nnmatch.ratios.choice import AutoDensityRatio
from nnmatch.ratios.deep import DeepDensityRatio, scale_to_mean_one
from nnmatch.ratios.matching import MatchingDensityRatio
from nnmatch.support.arrays import Floats
from nnmatch.support.choices import choose
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import option, setting


def is_known(ratio: Any) -> bool:
    """Whether a ratio is a function or was fitted beforehand, and so needs no samples."""
    if isinstance(ratio, type):
        raise ValueError(
            f"{option('density_ratio')} is the class {ratio.__name__}; pass {ratio.__name__}()."
        )
    if not hasattr(ratio, "fit"):
        return callable(ratio)
    try:
        check_is_fitted(ratio)
    except NotFittedError:
        return False
    return True


def evaluate(ratio: Any, X: Any) -> Floats:
    """A known ratio's values at some rows."""
    return np.asarray(ratio.predict(X) if hasattr(ratio, "predict") else ratio(X), np.float64)


def known_weights(ratio: Any, X: Any) -> Floats:
    return checked_weights(evaluate(ratio, X), len(X), f"The output of {option('density_ratio')}")


def new_ratio(ratio: Any, runtime: Runtime) -> Any:
    """An unfitted estimator, from its name or as a copy of the user's."""
    if hasattr(ratio, "fit"):
        return clone(ratio)
    also = "a ratio estimator or a function"
    name = choose("density_ratio", ratio, ("auto", "matching", "deep"), also)
    if name == "matching":
        return MatchingDensityRatio(n_jobs=runtime.n_jobs, progress=runtime.progress)
    return (AutoDensityRatio if name == "auto" else DeepDensityRatio)(**vars(runtime))


def fitted_weights(ratio: Any, source: Any, target: Any, **survey: Floats) -> Floats:
    """Fit a ratio estimator, and return its values at the source rows."""
    if hasattr(ratio, "score"):  # a learner would take the target rows for its outcome
        raise ValueError(
            f"{setting('density_ratio', ratio)} is a regressor or classifier; pass an estimator "
            "with fit(X_source, X_target), weights_ and predict, such as DeepDensityRatio()."
        )
    if survey and not has_fit_parameter(ratio, "target_weight"):
        raise ValueError(
            f"{setting('density_ratio', ratio)} takes no survey weights; use "
            f"{setting('density_ratio', 'auto')}."
        )
    ratio.fit(source, target, **survey)
    if not hasattr(ratio, "weights_"):
        return known_weights(ratio, source)
    return checked_weights(ratio.weights_, len(source), f"weights_ of {option('density_ratio')}")


def can_clip(weights: Floats, clip: float | None, exponent: float) -> bool:
    """Rows without weight leave the rest to carry the mean of 1."""
    return clip is None or exponent == 0 or bool(clip * np.mean(weights > 1e-100) > 1)


def automatic_clip(weights: Floats) -> float | None:
    """The largest estimated ratios rest on the fewest rows. The cap lifts as the rows grow."""
    clip = max(float(np.cbrt(len(weights))), 5.0)
    return clip if can_clip(weights, clip, 1) else None


def tempered(weights: Floats, clip: float | None, exponent: float) -> Floats:
    """The weights to a power, scaled so that they have mean 1 after they are clipped."""
    flattened = weights**exponent
    flattened /= flattened.mean()
    if clip is None or flattened.max() <= clip:
        return flattened
    if not can_clip(weights, clip, exponent):
        used = np.count_nonzero(weights)
        raise ValueError(
            f"{setting('clip', clip)} is too low, as only {used:,} of {len(weights):,} rows have "
            f"any weight; use more than {len(weights) / used:.3g}."
        )
    return np.minimum(scale_to_mean_one(flattened, 0, clip) * flattened, clip)
