"""What every density-ratio estimator does with its inputs."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nnmatch.inputs.covariates import Covariates, read_pair
from nnmatch.inputs.fields import Fields
from nnmatch.inputs.tables import aligned, as_features, is_table
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import Runtime


class Samples(NamedTuple):
    both: Covariates  # the source's rows, then the target's
    n_source: int
    named: bool  # whether the source was a table

    @classmethod
    def read(cls, X_source: Any, X_target: Any, runtime: Runtime) -> "Samples":
        source, named = as_features(X_source, "X_source"), is_table(X_source)
        target = aligned(X_target, "X_target", source.columns, named)
        return cls(read_pair(source, target, ("X_source", "X_target"), runtime), len(source), named)


class DensityRatio(BaseEstimator):  # type: ignore[misc]
    """Subclasses set ``weights_`` in ``fit(X_source, X_target)`` and offer ``predict(X)``."""

    weights_: Floats

    def _remember(self, samples: Samples) -> None:
        self._encoding, self._named = samples.both.encoding, samples.named
        self.n_features_in_ = len(names := [column.name for column in self._encoding.columns])
        self.__dict__.pop("feature_names_in_", None)
        if self._named:
            self.feature_names_in_ = np.fromiter(names, object)

    def _read_new(self, X: Any) -> Floats:
        check_is_fitted(self, "weights_")
        names = [column.name for column in self._encoding.columns]
        return self._encoding.encode(Fields.of(aligned(X, "X", names, self._named)), "X")
