"""Three studies that ship with the package. `data/README.md` gives sources and columns."""

from pathlib import Path

import pandas as pd

from nnmatch.support.choices import choose

# A wheel holds the data inside the package; a checkout holds it beside the package.
_PACKAGE = Path(__file__).parent
_FOLDER = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"


def load_lalonde(controls: str = "nsw") -> pd.DataFrame:
    """Did job training (`treat`) raise earnings in 1978 (`re78`, in dollars)?

    The treated are the 185 trainees of the National Supported Work experiment.

    Parameters
    ----------
    controls : "nsw" or "cps"
        The experiment's own 260 controls, or 15,992 people from the Current Population Survey,
        who are very unlike the trainees.

    Returns
    -------
    DataFrame
        The covariates are `age`, `educ`, `black`, `hisp`, `married`, `nodegr`, earlier earnings
        (`re74`, `re75`) and flags for having had none (`u74`, `u75`).

    Raises
    ------
    ValueError
        If `controls` is neither of those.

    Examples
    --------
    >>> import nnmatch
    >>> len(nnmatch.datasets.load_lalonde("cps"))
    16177
    """
    experiment = pd.read_csv(_FOLDER / "nsw.csv")
    if choose("controls", controls, ("nsw", "cps")) == "nsw":
        return experiment
    trainees = experiment[experiment["treat"] == 1]
    return pd.concat([trainees, pd.read_csv(_FOLDER / "cps.csv")], ignore_index=True)


def load_nhefs() -> pd.DataFrame:
    """Did quitting smoking (`qsmk`) change weight (`wt82_71`, in kg) or the risk of `death`?

    Returns
    -------
    DataFrame
        1,629 smokers in the NHANES I Epidemiologic Follow-up Study. The covariates are `sex`,
        `race`, `age`, `education`, `smokeintensity`, `smokeyrs`, `exercise`, `active` and `wt71`.
        `education`, `exercise` and `active` are codes, so list them in `categorical`.

    Examples
    --------
    >>> import nnmatch
    >>> int(nnmatch.datasets.load_nhefs()["wt82_71"].isna().sum())
    63
    """
    return pd.read_csv(_FOLDER / "nhefs.csv")


def load_cattaneo() -> pd.DataFrame:
    """Did the mother's smoking (`mbsmoke`) change birthweight (`bweight`, in grams)?

    Returns
    -------
    DataFrame
        4,642 births. `lbweight` flags a low weight. The covariates include the mother's age,
        education and marriage (`mage`, `medu`, `mmarried`) and whether it is her first (`fbaby`).

    Examples
    --------
    >>> import nnmatch
    >>> int(nnmatch.datasets.load_cattaneo()["mbsmoke"].sum())
    864
    """
    return pd.read_csv(_FOLDER / "cattaneo.csv")
