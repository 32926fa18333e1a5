"""The sizes that the theory of deep regression under covariate shift prescribes."""

from math import ceil, inf, log

from nnmatch.support.choices import number_between, whole_number
from nnmatch.support.spelling import setting

_UNITS = 48  # the constant that the theory leaves open
_WIDEST = 128


def network_size(n: int, d: int, max_ratio: float, smoothness: float) -> tuple[int, ...]:
    """Hidden layers whose width times depth grows as (n / Lambda)^(d / (2d + 4 beta))."""
    units = _UNITS * max(n / max_ratio, 1) ** (d / (2 * d + 4 * smoothness))
    depth = 2 if units <= 2 * _WIDEST else 3
    return (min(round(units / depth), _WIDEST),) * depth


def unlabelled_rows_needed(
    n_labelled: int,
    n_features: int,
    *,
    max_ratio: float = 1.0,
    smoothness: float = 2.0,
    ratio_smoothness: float = 2.0,
) -> int:
    """Unlabelled rows, of each sample, with which an estimated ratio is as good as the true one.

    The number is (n / Lambda)^(2 beta (d + 2 alpha) / ((d + 2 beta) alpha)), up to a constant that
    the theory does not state and that is 1 here. Read it as a rate: it is a sufficient number in
    the worst case, and far fewer rows often do.

    Parameters
    ----------
    n_labelled : int
        n, the number of labelled source rows.
    n_features : int
        d, the number of columns.
    max_ratio : float
        Lambda, the largest density ratio.
    smoothness, ratio_smoothness : float
        beta and alpha: roughly, how many derivatives the regression function and the log ratio
        have (their Hölder exponents).

    Returns
    -------
    int
        The number of rows.

    Raises
    ------
    ValueError
        If an argument is out of range, or the answer would be above 1e300.

    References
    ----------
    On convergence rates of deep nonparametric regression under covariate shift, an anonymous
    manuscript. See Theorem 3.13.

    Examples
    --------
    >>> import nnmatch
    >>> nnmatch.unlabelled_rows_needed(1000, 3, max_ratio=10)
    10000
    """
    n, d = whole_number("n_labelled", n_labelled, 1), whole_number("n_features", n_features, 1)
    beta = number_between("smoothness", smoothness, 0, inf)
    alpha = number_between("ratio_smoothness", ratio_smoothness, 0, inf)
    if number_between("max_ratio", max_ratio, 0, inf) < 1:
        raise ValueError(
            f"{setting('max_ratio', max_ratio)} is not possible for a ratio of mean 1; "
            "use 1 or more."
        )
    base, power = max(n / max_ratio, 1), 2 * beta * (d + 2 * alpha) / ((d + 2 * beta) * alpha)
    if power * log(base) > log(1e300):
        raise ValueError(
            f"{setting('ratio_smoothness', ratio_smoothness)} asks for more than 1e300 rows; "
            "assume a smoother ratio."
        )
    return ceil(float(base**power) * (1 - 1e-14))
