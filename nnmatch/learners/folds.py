"""Folds for out-of-sample predictions."""

import numpy as np
import pandas as pd

from nnmatch.support.arrays import Bools, Floats, Ints

N_FOLDS = 5


def deal_folds(rows: Ints, arm: Ints, n_folds: int, clusters: Ints | None = None) -> Ints:
    """Each row's fold: `rows` are dealt in turn, arm by arm, and a cluster stays whole."""
    dealt = rows[np.argsort(arm[rows].astype(np.int8), kind="stable")]
    folds = np.empty(len(rows), np.int64)
    if clusters is None:
        folds[dealt] = np.arange(len(rows)) % n_folds
        return folds
    _, first, cluster = np.unique(clusters[dealt], return_index=True, return_inverse=True)
    folds[dealt] = (np.argsort(np.argsort(first)) % n_folds)[cluster]
    return folds


def first_of_each_arm(rows: Ints, arm: Ints | Bools, most: int) -> Ints:
    """The first `most` of these rows from the control arm, then from the treated one."""
    is_treated = arm.astype(bool)[rows]
    return np.concatenate([rows.compress(side)[:most] for side in (~is_treated, is_treated)])


def equal_rows(values: Floats) -> Ints:
    """A number for each row, from 0, that equal rows share."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(values + 0.0), index=False))[0]


def mean_over_equal_rows(scores: Floats, values: Floats) -> Floats:
    """Out-of-fold scores, made equal for equal rows: their order decided which got which fold."""
    cell = equal_rows(values)
    return (np.bincount(cell, scores) / np.bincount(cell))[cell]
