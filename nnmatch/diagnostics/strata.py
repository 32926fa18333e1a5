"""Showing the overlap check the exact strata, within which the arms must overlap too."""

import numpy as np

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.sample import Groups

_MOST_NAMED, _LEAST_NAMED_ROWS = 30, 40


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
    names += [exact if exact[1:] else exact[0]] * len(flagged)
    return covariates.with_columns(names, *offsets, *(strata == stratum for stratum in flagged))
