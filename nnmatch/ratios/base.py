"""What every density-ratio estimator does with its inputs."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.fields import Fields
from nnmatch.inputs.tables import aligned, as_features, is_table
from nnmatch.ratios.coding import MOST_LEVELS, Coding
from nnmatch.support.arrays import Floats
from nnmatch.support.runtime import SERIAL, Runtime
from nnmatch.support.spelling import option

_ROWS_KEPT = 2000  # of each sample, for a later check of coverage


class Samples(NamedTuple):
    both: Covariates  # the source's rows, then the target's
    n_source: int
    named: bool  # whether the source was a table
    coding: Coding
    survey: Floats | None = None  # by row, with mean 1 in each sample

    @classmethod
    def read(
        cls,
        source: Any,
        target: Any,
        runtime: Runtime,
        names: tuple[str, str] = ("X_source", "X_target"),
        most_levels: int = MOST_LEVELS,
    ) -> Samples:
        first, named = as_features(source, names[0]), is_table(source)
        frames = {names[0]: first, names[1]: aligned(target, names[1], first.columns, named)}
        coding = Coding.learn(frames, most_levels)
        return cls(coding.stack(frames, runtime), len(first), named, coding)

    def weighted(self, sample_weight: Any, target_weight: Any) -> Samples:
        if sample_weight is None and target_weight is None:
            return self
        given = {"sample_weight": sample_weight, "target_weight": target_weight}
        sizes, sides = (self.n_source, len(self.both.values) - self.n_source), []
        for (name, values), size in zip(given.items(), sizes, strict=True):
            own = np.ones(size) if values is None else checked_weights(values, size, option(name))
            sides.append(own / own.mean())
        return self._replace(survey=np.concatenate(sides))

    def thinned(self) -> Samples:
        """A few thousand evenly spaced rows of each sample."""
        sides = np.split(np.arange(len(self.both.values)), [self.n_source])
        source, target = (side[:: max(len(side) // _ROWS_KEPT, 1)] for side in sides)
        rows = np.append(source, target)
        both = Covariates(self.both[rows].values, self.both.encoding, SERIAL)
        survey = None if self.survey is None else self.survey[rows]
        return self._replace(both=both, n_source=len(source), survey=survey)


class DensityRatio(BaseEstimator):  # type: ignore[misc]
    """Subclasses set ``weights_`` in ``fit(X_source, X_target)`` and offer ``predict(X)``."""

    weights_: Floats
    _seen: Samples | None  # some of the rows; None after a fit on a cluster

    def _read(self, X_source: Any, X_target: Any, runtime: Runtime, **options: Any) -> Samples:
        samples = Samples.read(X_source, X_target, runtime, **options)
        samples.coding.warn_of_unused_columns()
        return samples

    def _remember(self, samples: Samples) -> None:
        self._encoding, self._named = samples.both.encoding, samples.named
        self._seen = samples.thinned()
        self.n_features_in_ = len(names := [column.name for column in self._encoding.columns])
        self.__dict__.pop("feature_names_in_", None)
        if self._named:
            self.feature_names_in_ = np.fromiter(names, object)

    def _read_new(self, X: Any) -> Floats:
        check_is_fitted(self, "weights_")
        names = [column.name for column in self._encoding.columns]
        frame = aligned(X, "X", names, self._named)
        if self._seen is None:
            return self._encoding.encode(Fields.of(frame), "X")
        return self._seen.coding.encode(frame)


def checked_weights(values: Any, n_rows: int, name: str) -> Floats:
    weights = np.array(np.asarray(values), np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name} has shape {weights.shape}; give {n_rows:,} numbers, one a row.")
    if bad := np.count_nonzero(~np.isfinite(weights) | (weights < 0)):
        raise ValueError(
            f"{name} has {bad:,} negative, missing or infinite values; give numbers from 0."
        )
    if not weights.any():
        raise ValueError(f"{name} is zero at every row; some weights must be positive.")
    return weights
