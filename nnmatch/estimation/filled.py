"""The confounding that is left where a covariate's gaps were filled and flagged."""

import numpy as np

from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.bias import BEYOND_CHANCE, TOLERATED_BIAS
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.encoding import MISSING_LEVEL
from nnmatch.learners.gram import gram_matrix
from nnmatch.support.arrays import Bools, Floats
from nnmatch.support.blocks import add_up, per_row
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import brief, setting

_RIDGE = 1e-8  # per row; a category's columns are collinear


def filled_confounders(analysis: Analysis, survey: Floats) -> Notes:
    """Warn of each filled column whose known values move a linear model's effect.

    The rows with gaps would need as much adjustment as the others, and get none.
    """
    outcome, arms, predictors = analysis.outcome, analysis.arms, analysis.outcome.predictors.plain
    filled = [
        (at, column.name)
        for at, column in enumerate(predictors.encoding.columns)
        if column.fill is not None or MISSING_LEVEL in (column.levels or ())
    ]
    if not filled or outcome.range.low == outcome.range.high:
        return ()
    y = (outcome.values - outcome.range.low) / (outcome.range.high - outcome.range.low)
    basis = per_row(_with_arms, predictors.regressors, arms.members, y)
    gram = add_up(gram_matrix, basis, survey * outcome.observed, predictors.runtime)
    n_arms = len(arms) - 1
    full, errors, residual = _effects(gram, np.ones(len(gram) - 1, bool), n_arms)

    notes = []
    for at, name in filled:
        known, share = _known_part(predictors, at)
        if not known.any():
            continue
        kept = np.concatenate([[True], ~known, np.ones(n_arms, bool)])
        short, short_errors, short_residual = _effects(gram, kept, n_arms)
        change = np.abs(short - full)
        by_chance = short_errors * np.sqrt(max(short_residual - residual, 0))
        bias = change * share / (1 - share) * (change > BEYOND_CHANCE * by_chance)
        size = float(np.max(bias / np.maximum(errors * residual**0.5, 1e-12)))
        if size > TOLERATED_BIAS:
            text = (
                f"{brief(name)} confounds the effect on {brief(outcome.name)}, and the {share:.0%} "
                "of rows that lack it are not adjusted for it: a linear model puts the bias at "
                f"{size:.1f} of its standard errors. Use {setting('missing', 'impute')}."
            )
            notes.append(Note("filled confounder", text, CovariateWarning, (outcome.name, name)))
    return tuple(notes)


def _known_part(predictors: Covariates, at: int) -> tuple[Bools, float]:
    """Which standardized columns hold this one's known values, and the share that is missing."""
    is_own = predictors.encoding.source == at
    flag, summary = np.flatnonzero(is_own)[-1], predictors.summary
    is_own[flag] = False
    return is_own[predictors.varies], float(summary.center[flag] + summary.offset[flag])


def _with_arms(regressors: Floats, members: Bools, outcome: Floats) -> Floats:
    return np.vstack([regressors.T, members[1:], outcome]).T


def _effects(gram: Floats, kept: Bools, n_arms: int) -> tuple[Floats, Floats, float]:
    """The arms' coefficients, their errors per unit of noise, and the noise's variance."""
    n_rows, moments = gram[0, 0], gram[:-1, -1][kept]
    inverse = np.linalg.inv(
        gram[:-1, :-1][np.ix_(kept, kept)] + _RIDGE * n_rows * np.eye(len(moments))
    )
    slopes = inverse @ moments
    residual = max(gram[-1, -1] - slopes @ moments, 0) / max(n_rows - len(moments), 1)
    return slopes[-n_arms:], np.sqrt(np.diag(inverse)[-n_arms:]), residual
