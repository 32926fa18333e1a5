"""Errors and warnings. Every error about data or options is a ``ValueError``."""

import contextlib
import os
import sys
import warnings

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class OverlapError(ValueError):
    """Much of the target population has no comparable rows to learn from.

    An estimate would be extrapolation. Ask about another `estimand`, `trim` the population, or pass
    ``check_overlap=False`` if you trust the outcome model that far.
    """


class FitError(ValueError):
    """No weights exist: the covariates determine the treatment, or balance cannot be reached."""


class NnmatchWarning(UserWarning):
    """The base of this package's warnings, by which one filter can catch them all."""


class OverlapWarning(NnmatchWarning):
    """Part of the answer rests on extrapolation."""


class CovariateWarning(NnmatchWarning):
    """A covariate is redundant, stays unbalanced, or gives away the outcome or a grouping."""


class SmallSampleWarning(NnmatchWarning):
    """There are too few units or clusters for the interval to be reliable."""


def warn(*concerns: NnmatchWarning) -> None:
    """Issue warnings at the user's line, however deep in the package they arose."""
    ours = _PACKAGE, contextlib.__file__  # which wraps the public calls
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    for concern in concerns:
        warnings.warn(concern, stacklevel=level)
