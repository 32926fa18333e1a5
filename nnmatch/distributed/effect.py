"""A matching study on a cluster: read and check the table, then match it and add up."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nnmatch.designs.base import reweighted_arms
from nnmatch.diagnostics.balance import ArmMoments
from nnmatch.diagnostics.strata import with_strata
from nnmatch.diagnostics.support import Support
from nnmatch.distributed import records
from nnmatch.distributed.census import Census, Reader, Wanted, screen
from nnmatch.distributed.cluster import Cluster, Parts, columns_of, partitions
from nnmatch.distributed.outcome import Basis, Flexible, fit_regression
from nnmatch.distributed.placement import Loader, load, on_input_rows, place
from nnmatch.distributed.profile import Profile
from nnmatch.distributed.search import Traffic, search
from nnmatch.distributed.steps import Search
from nnmatch.distributed.sums import Scoring, add_up, covariance_of, moments_of, totals_of
from nnmatch.estimation.conclusion import ArmTotals
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.uncertainty import variance_form
from nnmatch.estimation.variance import LOCAL, Covariance
from nnmatch.inputs.outcome import check_outcome_role
from nnmatch.inputs.redundancy import (
    determining_covariates,
    leak_warning,
    redundancy,
    refuse_copies,
)
from nnmatch.inputs.tables import require_columns
from nnmatch.neighbors.count import dimension, effect_matches, smallest_pool
from nnmatch.support.arrays import Floats
from nnmatch.support.errors import NnmatchWarning
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief

# Rows sampled from each arm: for the overlap check, and for the default outcome model.
_CHECKED_ROWS, _TRAINING_ROWS, _TRAINING_NUMBERS = 5000, 25_000, 2_500_000


@dataclass(frozen=True, eq=False)
class Survey:
    """A table that has passed its checks, and waits on the workers to be matched."""

    cluster: Cluster
    data: Any
    frames: Parts
    loader: Loader
    blocks: list[Any]
    profile: Profile
    n_input: int
    n_matches: int
    notes: tuple[str, ...]
    doubts: tuple[NnmatchWarning, ...]

    @property
    def sizes(self) -> list[int]:
        """Of the control and the treated arm."""
        return [int(size) for size in self.loader.reader.counts.sum(axis=0)]

    def support(self, runtime: Runtime) -> Support:
        reader, strata = self.loader.reader, self.profile.sample[records.STRATUM].astype(np.int64)
        covariates = with_strata(
            self.profile.sampled(reader.encoding), strata, reader.wanted.roles.exact
        )
        treated = self.profile.sample[records.ARM] == 1
        return Support.assess(covariates, treated, runtime, np.array(self.sizes, np.float64))


@dataclass(frozen=True, eq=False)
class Matched:
    means: Floats
    covariance: Covariance
    totals: ArmTotals
    moments: ArmMoments
    most_matches: int
    outcome_model: str
    traffic: Traffic
    weights: Any  # a Dask series
    notes: tuple[str, ...]


def survey(
    data: Any, wanted: Wanted, estimand: str, n_matches: int | str, model: str | None, seed: int
) -> Survey:
    roles, columns = wanted.roles, columns_of(data, "data")
    roles.check_against(columns)
    require_columns(columns, "outcome", [wanted.outcome])
    check_outcome_role(wanted.outcome, roles, ())
    cluster, frames = Cluster(), partitions(data, wanted.columns)
    census = cluster.reduce(partial(Census.take, wanted), frames)
    treated, notes = screen(wanted, census)
    reader = Reader.learn(wanted, census, treated)
    least = 1 if n_matches == "auto" else int(n_matches)
    pool = smallest_pool(reader.counts, reweighted_arms(estimand), least, reader.stratum_name)
    encoding = reader.encoding

    rows = _CHECKED_ROWS
    if model == "auto":
        rows = max(min(_TRAINING_ROWS, _TRAINING_NUMBERS // max(len(encoding.labels), 1)), rows)
    loader = Loader(reader, rows, seed, keeps_tags=model == "auto")
    blocks, profile = load(cluster, loader, frames)
    covariates, arm, outcome = profile.stand_in(encoding)
    if profile.moments.count >= 8:  # in fewer rows, columns can be proportional by chance
        refuse_copies(covariates, arm, f"treatment {brief(roles.treatment)}")
        refuse_copies(covariates, outcome, f"outcome {brief(wanted.outcome)}")
    if n_matches == "auto":
        n, discrete = int(reader.counts.sum()), profile.is_discrete(encoding)
        least = effect_matches(n, dimension(covariates), discrete, pool)
    leaks = determining_covariates(profile.sampled(encoding), profile.sample[records.MEAN])
    doubts = redundancy(covariates) + leak_warning(wanted.outcome, leaks)
    return Survey(
        cluster, data, frames, loader, blocks, profile, census.n_input, least, tuple(notes), doubts
    )


def match_and_add_up(
    table: Survey, estimand: str, metric: str, options: EffectOptions, runtime: Runtime
) -> Matched:
    cluster, profile, sizes = table.cluster, table.profile, table.sizes
    model, arms = options.outcome_model, reweighted_arms(estimand)
    basis, encoding = Basis.of(profile, model), table.loader.reader.encoding
    distance = profile.metric(metric, encoding)
    placement = place(cluster, table.blocks, distance, sum(sizes), table.n_matches, basis.terms)
    starts: Parts = [0.0] * placement.cells.count
    description, notes = model or "none", []
    if model == "auto":
        flexible = Flexible.learn(basis, profile.sample, runtime)
        starts = cluster.map(flexible.predict, placement.tables)
        description = flexible.describe(encoding.labels)
        notes.append(
            "On a cluster the default outcome model is fitted on a bounded sample, here "
            f"{len(flexible.tags):,} of {sum(sizes):,} rows, then corrected by least squares on "
            "all rows. It can differ from the one chosen in memory."
        )
    regression = fit_regression(placement, starts, basis, model, arms)

    variance = variance_form(options, is_matching=True, complete=True)
    n_target = sum(sizes[1 - arm] for arm in arms)
    scoring = Scoring(regression, arms, n_target, variance, profile.mean[:-2])
    searches, carried = [Search(arm, table.n_matches) for arm in arms], None
    if variance == LOCAL:
        searches += [Search(arm, options.variance_neighbors + 1, within=True) for arm in arms]
        carried = cluster.map(scoring.carried, placement.tables, starts)
    tallies, traffic = search(placement, tuple(searches), n_target, carried)
    sums = add_up(placement, scoring, starts, tallies)
    values = cluster.map(scoring.weights, placement.tables, tallies)
    return Matched(
        sums["means"],
        covariance_of(sums, scoring),
        totals_of(sums, profile),
        moments_of(sums, profile, encoding.labels, corrected=model is not None),
        int(sums["most_matches"]),
        description,
        traffic,
        on_input_rows(placement, values, table.loader, table.data, table.frames),
        tuple(notes),
    )
