"""What every scheme is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass

from nnmatch.designs.matches import Matches
from nnmatch.designs.options import DesignOptions
from nnmatch.designs.sets import Sets
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.sample import Sample
from nnmatch.inputs.study import Study
from nnmatch.learners.index.model import IndexFit
from nnmatch.learners.index.propensity import Propensity
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.notes import Notes

Search = Callable[..., Matches]  # with the arguments of `Matches.by_metric`


@dataclass(frozen=True)
class Request:
    sample: Sample
    estimand: Estimand
    options: DesignOptions
    positions: Ints  # of the sample's rows in the table
    propensity: Callable[[], Propensity]  # fits the options' model, once for all who ask
    search: Search
    study: Study  # for the columns that the options name


@dataclass(frozen=True, eq=False)
class Estimated:
    """How weights depend on a fitted index, so that standard errors can allow for the fit."""

    fit: IndexFit
    weight_slope: Floats  # of the log weight
    target_slope: Floats | None = None  # of the log target weight


@dataclass(frozen=True, eq=False)
class Weighting:
    """Weights, their target, what their estimation adds, and how the rows depend on each other.

    The last chooses the variance: rows are independent, unless `matches` reuse them or they
    are in `sets`.
    """

    weights: Floats  # each row's weight within its arm
    target: Floats  # each row's weight in the population that the effect is about
    normalise: bool = True  # False when each arm's weights already estimate the target's total
    estimated: tuple[Estimated, ...] = ()
    propensity: Propensity | None = None
    matches: Matches | None = None
    sets: Sets | None = None
    metric: str | None = None
    distance: str | None = None  # in words, where the metric's name does not say it
    n_unmatched: int = 0  # units of the estimand's population that the target leaves out
    notes: Notes = ()

    @property
    def n_matches(self) -> int | None:
        matched = self.matches or self.sets
        return None if matched is None else matched.n_matches
