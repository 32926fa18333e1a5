"""The units to be matched, with the calipers that say which of them may be partners."""

from dataclasses import dataclass, replace

import numpy as np

from nnmatch.neighbors.points import TIE_GROWTH, Points
from nnmatch.support.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Units:
    """Partners share a stratum, lie within `reach`, and differ by at most each gauge's width."""

    coordinates: Floats  # (rows, axes); Euclidean distance between them is the metric
    strata: Ints
    gauges: Floats  # (rows, gauges): the variables that have a caliper of their own
    widths: Floats
    reach: float

    @classmethod
    def of(
        cls,
        points: Points,
        reach: float = np.inf,
        gauges: Floats | None = None,
        widths: Floats | None = None,
    ) -> Units:
        """Calipers are widened by rounding error, so that 0.1 and 0.4 are within 0.3."""
        if gauges is None or widths is None:
            gauges, widths = np.empty((len(points), 0)), np.empty(0)
        return cls(
            points.coordinates,
            points.strata,
            np.ascontiguousarray(gauges, np.float64),
            widths + TIE_GROWTH * (widths + np.abs(gauges).max(axis=0)),
            float(reach * (1 + TIE_GROWTH) + points.slack.max()),
        )

    def __len__(self) -> int:
        return len(self.strata)

    def __getitem__(self, rows: Bools | Ints) -> Units:
        index = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(
            self,
            coordinates=self.coordinates.take(index, axis=0),
            strata=self.strata[index],
            gauges=self.gauges.take(index, axis=0),
        )

    @property
    def has_calipers(self) -> bool:
        return self.reach < np.inf or len(self.widths) > 0

    def distances(self, first: Ints, second: Ints) -> Floats:
        gaps = self.coordinates.take(first, axis=0) - self.coordinates.take(second, axis=0)
        lengths: Floats = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
        return lengths
