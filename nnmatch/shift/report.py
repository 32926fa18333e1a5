"""How far a target table is from a source table, and which columns carry the difference."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import rel_entr, xlogy

from nnmatch.display.shift_plot import plot_divergences, plot_shares
from nnmatch.display.table import Table, number
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.tables import aligned, as_features, is_table
from nnmatch.learners.canonical import canonical_order
from nnmatch.learners.folds import first_of_each_arm
from nnmatch.learners.trees.binning import Binning
from nnmatch.ratios.base import Samples
from nnmatch.shift.coverage import Coverage
from nnmatch.shift.survey import survey_weights
from nnmatch.shift.weights import evaluate, fitted_weights, is_known, known_weights, new_ratio
from nnmatch.support.arrays import Floats, Ints, effective_size
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import choose, flag
from nnmatch.support.runtime import Runtime

_SHUFFLED_ROWS = 1000  # of each table
_N_BINS = 10
_METHODS = {"DeepDensityRatio": "deep", "MatchingDensityRatio": "matching"}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ShiftReport(Table):
    """A row per column, the one that carries most of the shift first.

    `share` is the column's part in the ratio: how far the ratio moves when that column alone is
    shuffled among the rows of both tables, as a fraction of the sum over columns.
    `kl_before` and `kl_after` are the divergence of the column's own distribution (in ten bins,
    or by level, less what chance would give) from the source's, before and after weighting.

    Attributes
    ----------
    method : str
        "deep", "matching", "none", or the name of your own ratio.
    kl_divergence : float
        The size of the shift, as the Kullback-Leibler divergence in nats. It is 0 for no shift.
    effective_sample_size : float
        The number of equally weighted source rows that would be as precise.
    uncovered_share : float
        The share of the target's rows that have no comparable source rows.
    """

    method: str  # "deep", "matching", "none", or the name of the user's ratio
    kl_divergence: float  # of the target from the source, in nats: the mean of w log w
    effective_sample_size: float
    uncovered_share: float  # of the target's rows
    _weights: pd.Series
    _unchecked: Coverage | None

    @property
    def weights(self) -> pd.Series:
        """The ratio times any survey weight, on the source's index. Their mean is 1."""
        if self._unchecked is not None:
            self._unchecked.enforce()
        return self._weights.copy()

    def plot(self, ax: Any = None, *, kind: str = "share") -> Any:
        """Draw a row for each column.

        Parameters
        ----------
        ax : Matplotlib axes
            Where to draw; a new figure by default.
        kind : "share" or "balance"
            Each column's share of the shift, or its divergence before and after weighting.

        Returns
        -------
        Axes
            The Matplotlib axes that were drawn on.
        """
        if choose("kind", kind, ("share", "balance")) == "share":
            return plot_shares(self._frame, self.kl_divergence, ax)
        return plot_divergences(self._frame, ax)

    def _printed(self) -> pd.DataFrame:
        return self._frame.map("{:.3f}".format)


@serial_blas()
def shift_report(
    source: Any,
    target: Any,
    *,
    density_ratio: Any = "auto",
    sample_weight: Any = None,
    target_weight: Any = None,
    check_overlap: bool | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> ShiftReport:
    """Weigh the source's rows to resemble the target's, and describe the shift between them.

    Parameters
    ----------
    source, target : tables or arrays
        With the same columns, in any order if both are tables.
    density_ratio : "auto", "matching", "deep", ratio estimator or function
        How the weights are found, as in `CovariateShiftRegressor`.
    sample_weight, target_weight : column name or array
        The survey weights of each table. A column of weights is not compared. The report's
        `weights` are then the source's own times the ratio.
    check_overlap : bool
        A target that the source does not cover is noted in the report, and reading its `weights`
        raises `OverlapError`. With True the call itself raises, and with False nothing does.
    random_state, n_jobs, progress
        As in `DeepDensityRatio`.

    Returns
    -------
    ShiftReport
        A row for each column, with the source's `weights`.

    Raises
    ------
    OverlapError
        If `check_overlap` is True and much of the target has no comparable source rows.
    ValueError
        If the tables' columns differ, or the weights are unusable.

    Examples
    --------
    >>> import nnmatch
    >>> import numpy as np
    >>> source, target = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> shift = nnmatch.shift_report(source, target + [0, 1, 0])
    >>> int(shift.to_frame().index[0])  # the column that moved
    1
    """
    runtime = Runtime(n_jobs, random_state, progress)
    enforce = check_overlap is not None and flag("check_overlap", check_overlap)
    named = is_table(source)
    whole, other = as_features(source, "source"), as_features(target, "target")
    ours = survey_weights(whole, sample_weight, "sample_weight")
    theirs = survey_weights(other, target_weight, "target_weight")
    columns = [
        w for w in (sample_weight, target_weight) if w is not None and isinstance(w, Hashable)
    ]
    frame, other = (table.drop(columns=columns, errors="ignore") for table in (whole, other))
    other = aligned(other, "target", frame.columns, named and is_table(target))
    if not (used := ours > 0).all():
        frame, ours = frame[used], ours[used]
    is_weighted = sample_weight is not None or target_weight is not None
    survey = {"sample_weight": ours, "target_weight": theirs} if is_weighted else {}
    both = Samples.read(frame, other, runtime, ("source", "target")).both
    ratio = density_ratio if is_known(density_ratio) else new_ratio(density_ratio, runtime)
    coverage = Coverage.assess(both, len(frame), np.append(ours, theirs))
    if enforce:
        coverage.enforce()

    def as_given(rows: pd.DataFrame) -> Any:
        return rows if named else rows.to_numpy()

    if ratio is density_ratio:
        factors = known_weights(ratio, as_given(frame))
    else:
        factors = fitted_weights(ratio, as_given(frame), as_given(other), **survey)
    factors /= np.average(factors, weights=ours)
    weights, on_source = ours * factors / ours.mean(), np.zeros(len(whole))
    on_source[used] = weights * len(whole) / len(frame)
    divergences = partial(_divergences, both, [ours, weights], theirs)
    shares = _shares(lambda rows: evaluate(ratio, as_given(rows)), frame, other, both, runtime)
    table = pd.DataFrame(
        runtime.map(divergences, range(frame.shape[1]), both.values.size),
        pd.Index(frame.columns, name="column", tupleize_cols=False),
        ["kl_before", "kl_after"],
    )
    table.insert(0, "share", shares)

    own_name = getattr(ratio, "__name__", type(ratio).__name__)
    method = getattr(ratio, "choice_", _METHODS.get(own_name, own_name))
    divergence, size = max(float(xlogy(weights, factors).mean()), 0.0), effective_size(weights)
    unchanged = "1" if sample_weight is None else "in proportion to the survey's own"
    notes = [
        f"KL divergence {divergence:.3f} nats; effective sample size {size:,.0f} of "
        f"{len(frame):,} source rows; largest weight {number(float(weights.max()), 3)}.",
        f"No shift was detected, so every weight is {unchanged}."
        if np.ptp(factors) == 0
        else f"Ratio: {method}. share: the column's part in it. kl: the column's own divergence, "
        "before and after weighting.",
    ]
    if coverage.doubt:
        notes.append(f"{coverage.doubt} The divergence is understated.")
    return ShiftReport(
        f"Shift from {len(frame):,} source rows to {len(other):,} target rows",
        table.sort_values(["share", "kl_before"], ascending=False),
        tuple(notes),
        method=method,
        kl_divergence=divergence,
        effective_sample_size=size,
        uncovered_share=coverage.uncovered_share,
        _unchecked=coverage if check_overlap is None else None,
        _weights=pd.Series(on_source, whole.index, name="weight"),
    )


def _shares(
    ratio: Callable[[pd.DataFrame], Floats],
    source: pd.DataFrame,
    target: pd.DataFrame,
    both: Covariates,
    runtime: Runtime,
) -> Floats:
    """Among source rows alone, a column that sets the target apart would seem to do nothing."""
    in_target = (np.arange(len(both.values)) >= len(source)).astype(np.int64)
    rows, _ = canonical_order(both.values, in_target, runtime)
    rows = first_of_each_arm(rows, in_target, _SHUFFLED_ROWS)
    ours, theirs = rows[rows < len(source)], rows[rows >= len(source)] - len(source)
    sample = _stacked(source.iloc[ours], target.iloc[theirs])
    mixed = np.random.default_rng(runtime.random_state).permutation(len(sample))

    def chance(rows: pd.DataFrame) -> Floats:
        """Of the source. Unlike the ratio it is bounded, so a few rows cannot decide the shares."""
        return 1 / (1 + ratio(rows))

    base, moves = chance(sample), np.empty(sample.shape[1])
    for j in range(sample.shape[1]):
        changed = sample.copy(deep=False)
        changed.isetitem(j, sample.iloc[mixed, j].array)
        moves[j] = np.mean((chance(changed) - base) ** 2)
    return moves / (moves.sum() or 1)


def _stacked(source: pd.DataFrame, target: pd.DataFrame) -> pd.DataFrame:
    """A column whose type differs between the tables takes the type that holds both."""
    unlike = dict.fromkeys(source.columns[source.dtypes != target.dtypes], object)
    stacked = pd.concat([source.astype(unlike), target.astype(unlike)], ignore_index=True)
    return stacked.infer_objects()


def _divergences(
    both: Covariates, stages: list[Floats], theirs: Floats, column: int
) -> list[float]:
    """`stages` are the source's weights before and after, and `theirs` the target's."""
    block = both.values[:, both.encoding.source == column]
    is_numeric = both.encoding.columns[column].levels is None
    if block.shape[1] > 1 and not is_numeric:
        cells = block.argmax(axis=1)
    else:
        ordered = np.sort(block[:, 0])
        is_new = np.append(True, ordered[1:] != ordered[:-1])
        # Cuts are placed among the ranks, where the column's units play no part.
        edges = Binning.learn(np.cumsum(is_new, dtype=np.float64)[:, None], _N_BINS).edges[0]
        cells = ordered[is_new][edges[edges < np.inf].astype(np.int64)].searchsorted(
            block[:, 0], "right"
        )
    if block.shape[1] > 1 and is_numeric:  # gaps are a cell of their own
        cells = np.unique(np.where(block[:, 1] > 0, -1, cells), return_inverse=True)[1]
    return [_divergence(cells, ours, theirs) for ours in stages]


def _divergence(cells: Ints, ours: Floats, theirs: Floats) -> float:
    sizes, n_cells = (effective_size(ours), effective_size(theirs)), int(cells.max()) + 1
    # Half a row in every cell keeps an empty one from making the divergence infinite.
    source, target = (
        np.bincount(own, weights * size / weights.sum(), n_cells) + 0.5
        for own, weights, size in zip(
            np.split(cells, [len(ours)]), (ours, theirs), sizes, strict=True
        )
    )
    chance = (n_cells - 1) / 2 * (1 / sizes[0] + 1 / sizes[1])
    return max(float(rel_entr(target / target.sum(), source / source.sum()).sum()) - chance, 0.0)
