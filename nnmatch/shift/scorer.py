"""Scoring on source rows as if they were the target's."""

from dataclasses import dataclass
from typing import Any

from sklearn import config_context
from sklearn.metrics import get_scorer, get_scorer_names

from nnmatch.shift.coverage import Coverage
from nnmatch.shift.weights import is_known, known_weights
from nnmatch.support.arrays import Floats, effective_size
from nnmatch.support.choices import flag
from nnmatch.support.errors import OverlapError, OverlapWarning, warn
from nnmatch.support.spelling import setting

_REFUSED_SIZE, _WARNED_SIZE = 5, 30


@dataclass(frozen=True)
class ImportanceWeightedScorer:
    """A scikit-learn scorer that weights each held-out row by the density ratio.

    Pass it as `scoring` to `GridSearchCV` or `cross_val_score` to compare models by their error
    in the target population.

    Parameters
    ----------
    density_ratio : fitted ratio estimator or function
        It is given the rows of X as the search holds them.
    scoring : str or scorer
        A scikit-learn score that takes sample weights. Greater is better.
    check_overlap : bool
        Refuse a ratio whose source did not cover its target, and held-out rows of which a handful
        carry all the weight. Milder cases give a warning.

    Raises
    ------
    OverlapError
        In those two cases. No weighted score of source rows describes the target then.
    ValueError
        If the ratio is not fitted, or the score is unknown.

    Examples
    --------
    >>> import nnmatch
    >>> from sklearn.dummy import DummyRegressor
    >>> zero = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])
    >>> nnmatch.ImportanceWeightedScorer(lambda X: [3, 1])(zero, [[0], [1]], [0, 2])
    -1.0
    """

    density_ratio: Any
    scoring: Any = "neg_mean_squared_error"
    check_overlap: bool = True

    def __post_init__(self) -> None:
        if not is_known(self.density_ratio):
            raise ValueError(
                f"{setting('density_ratio', self.density_ratio)} is neither fitted nor a "
                "function; pass one such as AutoDensityRatio().fit(X, X_target)."
            )
        if not callable(self.scoring) and self.scoring not in get_scorer_names():
            raise ValueError(
                f"{setting('scoring', self.scoring)} is not a score; use a scorer, or a name "
                "from sklearn.metrics.get_scorer_names()."
            )
        seen = getattr(self.density_ratio, "_seen", None)
        if flag("check_overlap", self.check_overlap) and seen is not None:
            Coverage.assess(seen.both, seen.n_source, seen.survey).enforce()

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        weights = known_weights(self.density_ratio, X)
        if self.check_overlap:
            _check_effective_size(weights)
        with config_context(enable_metadata_routing=False):
            return float(get_scorer(self.scoring)(estimator, X, y, sample_weight=weights))


def _check_effective_size(weights: Floats) -> None:
    """Only where the weights, and not a small fold, are the cause."""
    size = effective_size(weights)
    fact = (
        f"The weights leave an effective sample of {size:.0f} of the {len(weights):,} rows scored"
    )
    if size < min(_REFUSED_SIZE, len(weights) / 50):
        raise OverlapError(
            f"{fact}, too few to describe the target. Restrict the target to what the source "
            f"covers, or pass {setting('check_overlap', False)}."
        )
    if size < min(_WARNED_SIZE, len(weights) / 5):
        warn(OverlapWarning(f"{fact}, so the score is unreliable; `target_score` is steadier."))
