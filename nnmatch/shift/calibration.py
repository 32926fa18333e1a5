"""Weighting a sample to a population's published margins (Deville and Särndal 1992)."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.entropy import dual_loss
from nnmatch.display.table import Table, nested_index, number
from nnmatch.estimation.estimates import Estimate
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.encoding import Column, Encoding
from nnmatch.inputs.fields import Field
from nnmatch.inputs.tables import require_columns, snapshot
from nnmatch.learners.index.model import fit_index
from nnmatch.learners.index.newton import Loss
from nnmatch.learners.least_squares import Projection
from nnmatch.results.family import Quantity
from nnmatch.shift.margins import Margin, combinations, population_size, read_margins
from nnmatch.shift.pairing import read_clusters
from nnmatch.shift.survey import survey_weights
from nnmatch.support.arrays import Floats, Ints, effective_size
from nnmatch.support.blas import serial_blas
from nnmatch.support.blocks import group_sums
from nnmatch.support.choices import choose, number_between
from nnmatch.support.errors import FitError, SmallSampleWarning, warn
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief, setting, some

_MET = 1e-7  # standard deviations from the margin
_FEW_ROWS = 20


@dataclass(frozen=True, eq=False)
class _Cells:
    """Rows that agree on every margin's column get one factor, so the solver sees them once."""

    of_row: Ints
    base: Floats  # each cell's starting weight
    columns: Covariates  # of the cells, and last of one more row that holds the margins

    @classmethod
    def of(cls, margins: list[Margin], start: Floats, runtime: Runtime) -> _Cells:
        encoding = Encoding(tuple(Column(m.name) for m in margins for _ in m.wanted)).within_limit()
        of_row, examples = combinations([margin.codes for margin in margins])
        values = np.vstack([np.column_stack([m.columns(examples), m.wanted]) for m in margins])
        base = group_sums(of_row, start, len(examples))
        return cls(of_row, base, Covariates(values.T, encoding, runtime))

    def factors(self, bounds: tuple[float, float]) -> Floats | None:
        """What multiplies each cell's weight, or None if the margins cannot be met."""
        size, values = len(self.base), self.columns.values
        shares = self.base / self.base.sum()
        is_excluded = np.zeros(size, bool)
        if bounds[0] == 0:  # a share of 0 is met only in the limit, so it is met beforehand
            is_flag = np.isin(values, (0, 1)).all(axis=0) & (values[-1] == 0)
            is_excluded = values[:-1, is_flag].sum(axis=1) > 0
        base, target = np.append(size * shares * ~is_excluded, 0), np.append(np.zeros(size), size)
        loss = dual_loss(base, target)
        if bounds != (0, np.inf):
            loss = _bounded(loss, bounds)
        fit = fit_index(self.columns, loss, self.columns.runtime)
        weights = fit.gradient[:-1] / size
        gaps = np.abs(weights @ (values[:-1] - values[-1]))[self.columns.varies]
        if (
            abs(weights.sum() - 1) < _MET
            and (gaps < _MET * self.columns.spread[self.columns.varies]).all()
        ):
            return np.divide(weights, shares, out=np.zeros(size), where=shares > 0)
        return None


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Calibration(Table):
    """A row for each margin: its value in the `sample`, the `population` and when `weighted`.

    Attributes
    ----------
    effective_sample_size : float
        The number of equally weighted rows that would be as precise.
    """

    effective_sample_size: float
    _data: pd.DataFrame
    _start: Floats
    _weights: Floats
    _cells: _Cells
    _clusters: Ints | None

    @property
    def weights(self) -> pd.Series:
        """Each row's weight, on the table's index."""
        return pd.Series(self._weights, self._data.index, name="weight", copy=True)

    def to_dict(self) -> dict[str, Any]:
        """What the table says, as plain values."""
        return {
            "n_rows": len(self._data),
            "effective_sample_size": float(self.effective_sample_size),
            "margins": self._frame.reset_index().to_dict("records"),
            "notes": list(self.notes),
        }

    @serial_blas()
    def mean(self, outcome: Hashable, *, missing: str = "raise") -> Quantity:
        """A column's mean in the population, with a standard error that allows for the margins.

        Parameters
        ----------
        outcome : column name
            A number, or a 0/1 column for a share.
        missing : "raise" or "drop"
            With "drop" it is the mean among those who would have answered.

        Returns
        -------
        Quantity
            With `estimate`, `std_error` and `conf_int()`.

        Raises
        ------
        ValueError
            If the column is not numeric, or has gaps that are not to be dropped.
        """
        require_columns(self._data.columns, "outcome", [outcome])
        values = measurements(Field(self._data[outcome]), "outcome")
        answered, drops = (
            np.isfinite(values),
            choose("missing", missing, ("raise", "drop")) == "drop",
        )
        weights = self._weights * answered
        if not (answered.all() or (drops and weights.any())):
            raise ValueError(
                f"The outcome {brief(outcome)} is missing or infinite in {np.sum(~answered):,} of "
                f"{len(values):,} rows; {setting('missing', 'drop')} gives the mean of the others."
            )
        mean = float(weights[answered] @ values[answered] / weights.sum())
        terms = self._weights * self._unexplained(np.where(answered, values - mean, 0))
        if self._clusters is not None:
            terms = group_sums(self._clusters, terms, int(self._clusters.max()) + 1)
        variance = terms.var(ddof=1) * len(terms) if len(terms) > 1 else np.nan
        is_share = np.isin(values[answered], (0, 1)).all()
        bounds = (0.0, 1.0) if is_share else (-np.inf, np.inf)
        estimate = Estimate(mean, float(np.sqrt(variance) / weights.sum()), bounds=bounds)
        return Quantity(f"Mean of {outcome} in the population", estimate)

    def _unexplained(self, values: Floats) -> Floats:
        """The residuals from the margins' columns: calibration removes the rest of the error."""
        cells = self._cells
        base = np.append(cells.base, 0)
        sums = np.append(np.bincount(cells.of_row, self._start * values), 0)
        means = np.divide(sums, base, out=np.zeros(len(base)), where=base > 0)
        fit = Projection.onto(cells.columns.regressors, base, cells.columns.runtime)
        return values - fit.predict(means)[cells.of_row]

    def _printed(self) -> pd.DataFrame:
        labels = [f"{name}: {level}" if level != "" else name for name, level in self._frame.index]
        return self._frame.set_axis(pd.Index(labels, name="margin", tupleize_cols=False))


@serial_blas()
def calibrate(
    data: Any,
    margins: Any,
    *,
    sample_weight: Any = None,
    bounds: tuple[float, float] | None = None,
    cluster: Any = None,
    n_jobs: int | None = None,
) -> Calibration:
    """Weight a sample so that it reproduces a population's published shares and means.

    Of all such weights, these are the nearest to the starting ones, in entropy. With shares alone
    this is raking.

    Parameters
    ----------
    data : pandas, Polars or PyArrow table
        The sample, one row for each unit.
    margins : dict
        For each column its mean, or a dict from each level to its share, percentage or count. A
        tuple of columns takes tuples of levels. The level None stands for a missing value.
    sample_weight : column name or array
        The starting weights, such as a survey's design weights. Equal by default.
    bounds : (float, float)
        The least and the greatest multiple of its starting weight that a row may get, once the
        starting weights are scaled to the final total.
    cluster : column name or list of them
        The primary sampling units, for the standard errors of means.
    n_jobs : int
        The number of threads; all usable cores by default.

    Returns
    -------
    Calibration
        With `weights`, `mean(column)`, `effective_sample_size` and `to_frame()`. The weights add
        up to the population if a margin gives counts, and otherwise to the starting total.

    Raises
    ------
    FitError
        If no weights meet the margins. It names those at fault.
    ValueError
        If the margins do not fit the table's columns and levels.

    References
    ----------
    Deville, J.-C. and Särndal, C.-E. (1992). Calibration estimators in survey sampling. Journal
    of the American Statistical Association 87, 376-382.

    Examples
    --------
    >>> import nnmatch
    >>> import pandas as pd
    >>> panel = pd.DataFrame({"sex": ["f", "m", "m", "m"], "votes": [1, 0, 1, 1]})
    >>> nnmatch.calibrate(panel, {"sex": {"f": 0.5, "m": 0.5}}).weights.round(2).tolist()
    [2.0, 0.67, 0.67, 0.67]
    """
    table, limits, runtime = snapshot(data), _read_bounds(bounds), Runtime(n_jobs)
    start = survey_weights(table, sample_weight, "sample_weight")
    clusters = read_clusters(table, table.iloc[:0], cluster)
    wanted = read_margins(table, margins, start)
    total = population_size(wanted) or start.sum()
    cells = _Cells.of(wanted, start, runtime)
    if (factors := cells.factors(limits)) is None:
        raise _infeasible(wanted, start, limits, runtime)
    weights = start * factors[cells.of_row]
    weights *= total / weights.sum()

    labels = [(margin.name, level) for margin in wanted for level in margin.levels or [""]]
    columns = {
        "sample": np.concatenate([margin.means(start) for margin in wanted]),
        "population": np.concatenate([margin.wanted for margin in wanted]),
        "weighted": np.concatenate([margin.means(weights) for margin in wanted]),
    }
    size, used = effective_size(weights), factors[cells.base > 0]
    if size < min(_FEW_ROWS, len(table) / 4):
        warn(
            SmallSampleWarning(
                f"The margins leave an effective sample of {size:.0f} of {len(table):,} rows, so "
                "means and their intervals are unreliable; merge rare levels."
            )
        )
    note = (
        f"Effective sample size {size:,.0f}; the weights are {number(float(used.min()), 3)} to "
        f"{number(float(used.max()), 3)} times the starting ones."
    )
    return Calibration(
        f"Calibration of {len(table):,} rows",
        pd.DataFrame(columns, nested_index(labels, ["column", "level"])),
        (note,),
        effective_sample_size=size,
        _data=table,
        _start=start,
        _weights=weights,
        _cells=cells,
        _clusters=None if clusters is None else clusters.codes,
    )


def _read_bounds(bounds: Any) -> tuple[float, float]:
    if bounds is None:
        return 0.0, np.inf
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise ValueError(f"{setting('bounds', bounds)} is not valid; use a pair such as 0.3, 3.")
    low, high = bounds
    return (
        0.0 if low in (0, None) else number_between("bounds[0]", low, 0, 1),
        np.inf if high in (np.inf, None) else number_between("bounds[1]", high, 1, np.inf),
    )


def _bounded(loss: Loss, bounds: tuple[float, float]) -> Loss:
    """The loss, continued as a line where a factor would pass a bound."""
    low, high = np.log(bounds[0]) if bounds[0] else -np.inf, np.log(bounds[1])

    def bounded(index: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        held = index.clip(low, high)
        value, slope, curvature = loss(held, rows)
        # A trace of curvature keeps Newton's step finite when a level has all its rows at a bound.
        return value + slope * (index - held), slope, curvature * np.where(held == index, 1, 1e-6)

    return bounded


def _infeasible(
    margins: list[Margin], start: Floats, bounds: tuple[float, float], runtime: Runtime
) -> FitError:
    """Names margins that cannot be met together, though without any one of them the rest can."""

    def fails(chosen: list[Margin], within: tuple[float, float]) -> bool:
        return bool(chosen) and _Cells.of(chosen, start, runtime).factors(within) is None

    unbounded = 0.0, np.inf
    blames_bounds = bounds != unbounded and not fails(margins, unbounded)
    for margin in list(margins):
        others = [other for other in margins if other is not margin]
        if fails(others, bounds if blames_bounds else unbounded):
            margins = others
    names = some(margin.name for margin in margins)
    subject = f"The margins of {names}" if margins[1:] else f"The margin of {names}"
    if blames_bounds:
        return FitError(
            f"{subject} cannot be met within {setting('bounds', bounds)}; widen the bounds, or "
            "merge rare levels."
        )
    return FitError(
        f"{subject} cannot be met: no weighting of this sample gives them together. Check whether "
        "they disagree, merge rare levels, or leave one out."
    )
