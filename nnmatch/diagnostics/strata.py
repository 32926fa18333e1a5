"""Showing the overlap check the exact strata and large categories, where arms must overlap too."""

import numpy as np

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.sample import Groups, Sample
from nnmatch.learners.index.shrunken import shrunken_logit

_MOST_NAMED, _LEAST_NAMED_ROWS = 30, 40
_STEP = 0.5  # in log odds


def with_strata(covariates: Covariates, groups: Groups) -> Covariates:
    """Adds each column's offset from its stratum's mean, and a flag for each large stratum.

    None of them reads the treatment, so none can give it away.
    """
    if groups.count == 1:
        return covariates
    strata, exact = groups.codes, groups.columns
    sizes = np.bincount(strata)
    # Rounded, so that equal offsets stay equal whatever the order of the rows.
    offsets = [
        (column - (np.bincount(strata, column) / np.maximum(sizes, 1))[strata]).round(9)
        for column in covariates.standardized.T
    ]
    too_small = np.sort(np.append(sizes, np.zeros(_MOST_NAMED)))[-1 - _MOST_NAMED]
    flagged = np.flatnonzero((sizes > too_small) & (sizes >= _LEAST_NAMED_ROWS))
    if len(sizes) == len(flagged) == 2:
        flagged = flagged[:1]
    columns = covariates.encoding.columns
    names = [columns[source].name for source in covariates.encoding.source[covariates.varies]]
    names += [exact if len(exact) > 1 else exact[0]] * len(flagged)
    return covariates.with_columns(names, *offsets, *(strata == stratum for stratum in flagged))


def with_categories(covariates: Covariates, sample: Sample, arm: int) -> Covariates:
    """Adds each large category's part of the arm's log odds, as the other rows show it.

    It is coarse, or a tree would read a row's own arm from the gap that leaving it out makes.
    """
    if not (categories := sample.covariates.categories):
        return covariates
    basis = sample.covariates.plain.regressors
    label, scales = 1.0 * sample.arms.members[arm], np.ones(basis.shape[1] - 1)
    _, parts = shrunken_logit(basis, scales, categories, label, np.ones(len(label)), sample.runtime)
    columns = (np.rint(part.left_out() / _STEP) for part in parts)
    return covariates.with_columns([each.column.name for each in categories], *columns)
