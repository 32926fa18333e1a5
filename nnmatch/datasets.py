"""Three studies that ship with the package. `data/README.md` gives sources and columns."""

from pathlib import Path

import pandas as pd

from nnmatch.support.choices import choose

# A wheel holds the data inside the package; a checkout holds it beside the package.
_PACKAGE = Path(__file__).parent
_FOLDER = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"


def load_lalonde(controls: str = "nsw") -> pd.DataFrame:
    """The 185 trainees of the NSW experiment, with its own controls or the CPS survey's."""
    experiment = pd.read_csv(_FOLDER / "nsw.csv")
    if choose("controls", controls, ("nsw", "cps")) == "nsw":
        return experiment
    trainees = experiment[experiment["treat"] == 1]
    return pd.concat([trainees, pd.read_csv(_FOLDER / "cps.csv")], ignore_index=True)


def load_nhefs() -> pd.DataFrame:
    """1,629 smokers: did quitting (``qsmk``) change weight (``wt82_71``) or ``death``?"""
    return pd.read_csv(_FOLDER / "nhefs.csv")


def load_cattaneo() -> pd.DataFrame:
    """4,642 births: did the mother's smoking (``mbsmoke``) change birthweight (``bweight``)?"""
    return pd.read_csv(_FOLDER / "cattaneo.csv")
