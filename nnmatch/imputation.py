"""`missing="impute"`: completed copies of the table, each taken through the whole pipeline."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.options import OWN_WEIGHTS, DesignOptions
from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.arms import RowCount
from nnmatch.inputs.gaps import Gaps, describe_gaps
from nnmatch.inputs.outcome import OutcomeRoles, read_clusters, read_outcome, with_outcome
from nnmatch.inputs.rows import Rows
from nnmatch.inputs.sample import Groups
from nnmatch.inputs.study import Roles, Study, read_study
from nnmatch.inputs.tables import is_distributed
from nnmatch.learners.canonical import canonical_order
from nnmatch.pipeline import Plan, open_study, run
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.choices import whole_number
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note, Notes
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief, option, setting, some
lazy from nnmatch.learners.imputation import Chain, Variable

N_IMPUTATIONS, MAX_IMPUTATIONS = 20, 1000
MAX_IMPUTED_LEVELS = 50
_FEWEST_DONORS = 10  # in each arm that has gaps
_ROWS_PER_LEVEL = 20  # of an `exact` column, for it to predict the others
_MOSTLY_MISSING = 0.6  # of an arm's rows

Fits = list[tuple[Plan, Analysis]]  # one for each outcome


def imputation_count(roles: Roles, n_imputations: int) -> int:
    """How many copies are asked for; 0 if the gaps are not to be imputed."""
    count = whole_number("n_imputations", n_imputations, 2)
    if count > MAX_IMPUTATIONS:
        raise ValueError(
            f"{setting('n_imputations', count)} is above the limit; use {MAX_IMPUTATIONS:,} or "
            "fewer."
        )
    if roles.missing == "impute":
        return count
    if count != N_IMPUTATIONS:
        raise ValueError(
            f"{option('n_imputations')} has no effect without {setting('missing', 'impute')}; add "
            "that, or leave it out."
        )
    return 0


def run_imputed(
    data: Any,
    roles: Roles,
    runtime: Runtime,
    options: DesignOptions,
    effect: EffectOptions,
    outcomes: Sequence[Hashable],
    count: int,
) -> list[Fits]:
    """What `run` gives in each of `count` copies; or once, if nothing is missing."""
    _refuse_unsupported(data, options)
    # Reading the table with its gaps flagged finds most other mistakes before the work starts.
    study = open_study(data, replace(roles, missing="indicator"), runtime, options, effect)
    plain = OutcomeRoles(event=effect.event)  # without a formula, which takes no gaps
    for name in outcomes:
        read_outcome(with_outcome(study, name, effect), name, plain)
    gaps: dict[Hashable, RowCount] = {}
    given = {"covariates": roles.covariates + roles.exact, "adjust": effect.adjust}
    given |= options.columns
    for role, columns in given.items():
        if columns:
            gaps |= study.gaps(role, list(dict.fromkeys(columns)))

    def analysed(table: pd.DataFrame, roles: Roles, notes: Notes) -> Fits:
        rows = Rows(table, runtime).restricted(study.rows.on_input_rows(True, False))
        return run(read_study(rows, roles, study.history + notes), options, outcomes, effect)

    if not gaps:
        note = Note("imputed", "No covariate has gaps, so nothing was imputed.")
        return [analysed(study.rows.table, roles, (note,))]
    time = [] if effect.person_time is None else [effect.person_time]
    names, notes = _modelled_columns(study, [*chain(*given.values()), *outcomes, *time])
    predictors = study.covariates(list(dict.fromkeys(roles.covariates + effect.adjust)))
    predictors.require_columns(setting("missing", "impute"))
    clusters = read_clusters(study, effect.cluster) if effect.cluster else None
    _check_gaps(study, gaps, names, clusters)
    notes = (*_imputed_notes(study, gaps, count), *notes)
    completed = replace(roles, imputed=tuple(gaps), imputed_from=tuple(names))
    copies: list[Fits] = []
    with runtime.bar("Imputations", count) as advance:
        for table in _completed(study, names, list(gaps), clusters, count):
            try:
                fits = analysed(table, completed, notes)
            except ValueError as error:
                if copies:
                    error.args = (f"In imputation {len(copies) + 1} of {count}: {error}",)
                raise
            # So many outcome models would not fit in memory together.
            copies.append([(plan, replace(analysis, fit=None)) for plan, analysis in fits])
            advance()
    return copies


def _completed(
    study: Study, names: list[Hashable], filled: list[Hashable], clusters: Groups | None, count: int
) -> Iterator[pd.DataFrame]:
    """Copies of the table. An outcome's gaps are drawn along with the rest, but stay gaps."""
    rows, arms = study.rows, study.sample.arms
    variables = {name: Variable(*_values(study, name)) for name in names}
    order, names = _canonical(study, {name: v.values for name, v in variables.items()}, clusters)
    by_arm = [order[members[order]] for members in arms.members]
    chains = [
        Chain([replace(variables[name], values=variables[name].values[own]) for name in names])
        for own in by_arm
    ]
    units = np.empty(len(order), np.int64)
    units[order] = pd.factorize(clusters.codes[order] if clusters else order)[0]

    for random in np.random.default_rng(rows.runtime.random_state).spawn(count):
        weights = random.exponential(size=units.max() + 1)[units]
        donors = np.tile(np.arange(rows.n_input), (len(names), 1))
        for own, model in zip(by_arm, chains, strict=True):
            positions = rows.positions[own]
            donors[:, positions] = positions[model.donors(weights[own], random)]
        table = rows.table.copy(deep=False)
        for name in filled:
            table[name] = rows.table[name].array.take(donors[names.index(name)])
        yield table


def _values(study: Study, name: Hashable) -> tuple[Floats, bool]:
    """The column's numbers or codes, and whether it is a category."""
    field, roles = study.rows.field(name), study.roles
    is_label = name in roles.categorical or (name in roles.exact and name not in roles.covariates)
    if field.holds_numbers and not is_label and len(field.levels[1]) > 2:
        return field.numbers, False
    return np.where(field.gaps, np.nan, field.levels[0]), True


def _canonical(
    study: Study, columns: dict[Hashable, Floats], clusters: Groups | None
) -> tuple[Ints, list[Hashable]]:
    """An order of the rows and of the columns that depends on their values alone."""
    ranks = pd.DataFrame(dict(enumerate(columns.values()))).rank(method="dense").fillna(0)
    labels = [
        study.rows.levels(name)[0].astype(float) for name in (clusters.columns if clusters else ())
    ]
    order, arrangement = canonical_order(
        ranks.to_numpy(np.float64), study.sample.arms.codes, study.rows.runtime, *labels
    )
    names = list(columns)
    return order, [names[at] for at in arrangement.columns]


def _modelled_columns(study: Study, read: list[Hashable]) -> tuple[list[Hashable], Notes]:
    """All that the analysis reads, but no `exact` column with too many levels to fit."""
    roles, most = study.roles, min(len(study.sample) // _ROWS_PER_LEVEL, MAX_IMPUTED_LEVELS)
    left_out = [
        name
        for name in roles.exact
        if name not in roles.covariates and len(study.rows.levels(name)[1]) > max(most, 2)
    ]
    used = dict.fromkeys([*roles.columns[1:], *read])
    names = [name for name in used if name not in left_out]
    text = f"The imputations ignore {some(left_out)}, whose strata are too many to model."
    return names, (Note("unmodelled strata in imputation", text),) if left_out else ()


def _refuse_unsupported(data: Any, options: DesignOptions) -> None:
    impute = setting("missing", "impute")
    if is_distributed(data):
        raise ValueError(
            f"{impute} is not available on a cluster; load the table into memory, or use "
            f"{setting('missing', 'drop')}."
        )
    if options.scheme == OWN_WEIGHTS or options.propensity is not None:
        own = "your own weights" if options.propensity is None else "your own propensity scores"
        raise ValueError(
            f"Cannot use {impute} with {own}: they cannot be made again in each completed copy. "
            "Leave them out, or impute and analyse the copies yourself and combine their effects "
            "with nnmatch.pool."
        )


def _check_gaps(study: Study, gaps: Gaps, names: list[Hashable], clusters: Groups | None) -> None:
    arms, drop = study.sample.arms, setting("missing", "drop")
    for name, missing in gaps.items():
        subject, (codes, labels) = f"Cannot impute {brief(name)}", study.rows.levels(name)
        if name not in names or (_values(study, name)[1] and len(labels) > MAX_IMPUTED_LEVELS):
            raise ValueError(
                f"{subject}: its {len(labels):,} categories are too many. Group them, give the "
                f"gaps a label of their own, or use {drop}."
            )
        for arm, count in enumerate(missing.by_arm):
            if count and (known := arms.sizes[arm] - count) < _FEWEST_DONORS:
                raise ValueError(
                    f"{subject}: it is known in {known} of the {arms.units(arm, 'rows')}, and at "
                    f"least {_FEWEST_DONORS} are needed. Leave the column out, or use {drop}."
                )
        if clusters is not None and _is_constant_within(clusters.codes, codes):
            raise ValueError(
                f"{subject}: it has one value in each cluster, and rows are imputed one by one. "
                "Fill it in from the cluster's other rows, impute a table of clusters yourself and "
                f"combine the effects with nnmatch.pool, or use {drop}."
            )


def _is_constant_within(clusters: Ints, codes: Ints) -> bool:
    """Where most known values share their cluster with another, and always agree with it."""
    known = pd.Series(codes[codes >= 0]).groupby(clusters[codes >= 0])
    return bool(known.ngroups <= known.size().sum() / 1.5 and known.nunique().max() == 1)


def _imputed_notes(study: Study, gaps: Gaps, count: int) -> Notes:
    text = (
        f"Imputed missing values {count} times, within each arm, from the other columns and the "
        f"outcome: {describe_gaps(gaps)}. This assumes that they are missing at random."
    )
    notes = [Note("imputed", text, facts=tuple(gaps.items()))]
    most = _MOSTLY_MISSING * study.sample.arms.sizes
    if scarce := [name for name, rows in gaps.items() if (rows.by_arm > most).any()]:
        text = (
            f"Over {_MOSTLY_MISSING:.0%} of an arm's values are imputed in {some(scarce)}, so the "
            "result leans heavily on the imputation model."
        )
        notes.append(Note("mostly imputed", text, CovariateWarning, tuple(scarce)))
    return tuple(notes)
