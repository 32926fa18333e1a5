"""The bias that is left when no outcome model corrects for the imbalance."""

from dataclasses import replace

import numpy as np

from nnmatch.designs.base import Weighting
from nnmatch.estimation.analysis import Analysis
from nnmatch.inputs.sample import Sample
from nnmatch.learners.fixed_effects import with_levels_as_column
from nnmatch.learners.least_squares import Projection
from nnmatch.support.arrays import Floats
from nnmatch.support.blocks import add_up, dot, per_row
from nnmatch.support.errors import CovariateWarning
from nnmatch.support.notes import Note, Notes
from nnmatch.support.spelling import setting, some

TOLERATED_BIAS = 0.5  # standard errors
BEYOND_CHANCE = 2.5  # times the bias that an unrelated column would seem to leave
_ROWS_PER_TERM = 10
_CLIP = 4.0  # standard deviations; the square of a farther value would decide its own slope


def uncorrected_bias(sample: Sample, weighting: Weighting, analysis: Analysis) -> Notes:
    """Warn if a simple model, of lines and (given rows enough) squares, would move the estimate."""
    arms, outcome = sample.arms, analysis.outcome
    covariates = with_levels_as_column(sample, replace(outcome, predictors=sample.covariates))
    n_columns, basis = int(covariates.varies.sum()), covariates.regressors
    fewest = min(arms.count(outcome.observed).by_arm)
    if not n_columns or fewest < 2 * (1 + n_columns):
        return ()
    if fewest >= _ROWS_PER_TERM * (1 + 2 * n_columns):
        basis = per_row(_with_squares, basis)

    target = weighting.target / add_up(np.sum, weighting.target)
    by_term = []  # each term's part of the bias of each arm's mean
    for arm in range(len(arms)):
        members = arms.members[arm]
        fit = Projection.onto(basis, sample.survey * outcome.observed * members, sample.runtime)
        by_term.append(fit.slopes(outcome.values) * dot(analysis.weights * members - target, basis))
    by_column = np.array(by_term)[:, 1:].reshape(len(arms), -1, n_columns).sum(axis=1)

    notes = []
    for contrast in analysis.contrasts():
        parts, error = contrast.slopes @ by_column, contrast.estimate.std_error
        if error > 0 and (size := abs(parts.sum()) / error) > TOLERATED_BIAS:
            largest = np.flatnonzero(parts * np.sign(parts.sum()) >= np.abs(parts).max() / 4)
            names = covariates.names_of(largest if len(largest) else np.abs(parts).argmax()[None])
            whose = (
                "the estimate" if len(arms) == 2 else f"the effect of {arms.title(contrast.arm)}"
            )
            text = (
                f"The weighted arms still differ in {some(names)}, and nothing corrects that: a "
                f"simple model puts the bias of {whose} at {size:.1f} standard errors. Pass "
                f"{setting('outcome_model', 'auto')}."
            )
            facts = outcome.name, contrast.arm, round(size, 6)
            notes.append(Note("uncorrected bias", text, CovariateWarning, facts))
    return tuple(notes)


def _with_squares(regressors: Floats) -> Floats:
    n_rows, width = regressors.shape
    basis = np.empty((n_rows, 2 * width - 1), order="F")
    basis[:, :width] = regressors
    squares = np.square(regressors[:, 1:], out=basis[:, width:])
    np.minimum(squares, _CLIP**2, out=squares)
    return basis
