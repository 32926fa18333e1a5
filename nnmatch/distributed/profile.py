"""What the whole table looks like: its moments, its ranges, and a bounded sample of its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnmatch.distributed.moments import Moments
from nnmatch.distributed.records import ARM, MEAN, TAG, VALUES
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.encoding import Encoding
from nnmatch.neighbors.count import FEW_VALUES, is_discrete
from nnmatch.neighbors.metric import Metric, are_whole, metric_matrix
from nnmatch.support.arrays import Bools, Floats

_DISTINCT = FEW_VALUES + 1  # values kept per column: enough to tell the discrete from the rest


@dataclass(frozen=True, eq=False)
class Profile:
    """Per column: the encoded covariates, then the arm, then the outcome."""

    moments: Moments
    low: Floats
    high: Floats
    whole: Bools
    distinct: list[Floats]
    sample: Floats  # records of single rows, each with its own tag

    @classmethod
    def of(cls, rows: Floats) -> "Profile":
        columns = np.vstack([rows[VALUES], rows[[ARM, MEAN]]])
        with np.errstate(over="ignore", invalid="ignore"):
            moments = Moments.of(columns, np.ones(rows.shape[1]))
        return cls(
            moments,
            columns.min(axis=1, initial=np.inf),
            columns.max(axis=1, initial=-np.inf),
            are_whole(columns),
            [_some_values(column) for column in columns],
            rows[:, rows[TAG] > 0],
        )

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(
            self.moments + other.moments,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.whole & other.whole,
            [_some_values(np.append(*p)) for p in zip(self.distinct, other.distinct, strict=True)],
            np.hstack([self.sample, other.sample]),
        )

    @cached_property
    def mean(self) -> Floats:
        return self.moments.mean.astype(np.float64)

    @cached_property
    def spread(self) -> Floats:
        """Standard deviations; 0 where a column is constant, up to rounding."""
        variance = np.diag(self.moments.products) / (self.moments.count - 1)
        if not np.isfinite(variance).all():
            raise ValueError("Some values are too large to take distances between; rescale them.")
        varies = self.high - self.low > 2.0**-51 * np.abs(self.mean)
        return np.where(varies, np.sqrt(variance), 0).astype(np.float64)

    def correlation(self, kept: Bools) -> Floats:
        products = self.moments.products[np.ix_(kept, kept)]
        scale = np.sqrt(np.diag(products))
        return np.asarray(products / np.outer(scale, scale), np.float64)

    def metric(self, name: str, encoding: Encoding) -> Metric:
        varies = np.append(self.spread[:-2] > 0, [False, False])
        matrix = metric_matrix(name, encoding, self.spread[:-2], self.correlation(varies))
        # The centre affects only rounding, so the sample's medians serve as well as the table's.
        return Metric(self.sampled(encoding).center, matrix, self.whole[:-2])

    def sampled(self, encoding: Encoding) -> Covariates:
        return Covariates(self.sample[VALUES].T, encoding)

    def stand_in(self, encoding: Encoding) -> tuple[Covariates, Floats, Floats]:
        """Covariates, arm and outcome in a few made-up rows that have the table's correlations.

        Checks that depend on nothing else give the same verdict on them as on the table.
        """
        varies = self.spread > 0
        values, vectors = np.linalg.eigh(self.correlation(varies))
        rows = np.zeros((len(values) + 4, len(varies)))
        rows[4:, varies] = (vectors * np.sqrt(np.maximum(values, 0))).T
        rows = np.vstack([rows, -rows])
        return Covariates(rows[:, :-2], encoding), rows[:, -2], rows[:, -1]

    def is_discrete(self, encoding: Encoding) -> bool:
        values = np.array([np.resize(column, _DISTINCT) for column in self.distinct[:-2]])
        return is_discrete(Covariates(values.reshape(-1, _DISTINCT).T, encoding))


def _some_values(column: Floats) -> Floats:
    first = np.unique(column[:500])
    return (first if len(first) >= _DISTINCT else np.unique(column))[:_DISTINCT].copy()
