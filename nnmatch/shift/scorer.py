"""Scoring on source rows as if they were the target's."""

from dataclasses import dataclass
from typing import Any

from sklearn import config_context
from sklearn.metrics import get_scorer, get_scorer_names

from nnmatch.shift.weights import is_known, known_weights
from nnmatch.support.spelling import setting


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

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> zero = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])
    >>> ImportanceWeightedScorer(lambda X: [3, 1])(zero, [[0], [1]], [0, 2])
    -1.0
    """

    density_ratio: Any
    scoring: Any = "neg_mean_squared_error"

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

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        weights = known_weights(self.density_ratio, X)
        with config_context(enable_metadata_routing=False):
            return float(get_scorer(self.scoring)(estimator, X, y, sample_weight=weights))
