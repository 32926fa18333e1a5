"""Benchmarks with a known effect that were written elsewhere, read from a folder."""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd


class Instance(NamedTuple):
    x: pd.DataFrame
    treated: np.ndarray
    y: np.ndarray
    estimand: str
    truth: float
    in_sample: bool = False  # whether the truth is the effect in these rows
    unit: float = 1.0  # errors and lengths are divided by this


@cache
def _read(path):
    return dict(np.load(path)) if path.suffix == ".npz" else pd.read_csv(path)


def _competition(x, arrays, at):
    treated = np.unpackbits(arrays["z"][at])[: len(x)].astype(bool)
    y = arrays["y"][at] * arrays["step"][at] + arrays["level"][at]
    return Instance(x, treated, y, "ATT", arrays["truth"][at], True, y.std(ddof=1))


def acic2016(folder, run):
    arrays = _read(folder / "acic2016_settings_1_to_77.npz")
    return _competition(_read(folder / "acic2016_covariates.csv"), arrays, divmod(run, 77))


def acic2017(confounding, folder, run):
    settings = np.flatnonzero(_read(folder / "acic2017_settings.csv").confounding == confounding)
    x, arrays = _read(folder / "acic2017_covariates.csv.gz"), _read(folder / "acic2017.npz")
    return _competition(x, arrays, (run // 16, settings[run % 16]))


def acic2019(kind, folder, run):
    population, name = _read(folder / "acic2019_spam.csv.gz"), f"{kind}{run % 4 + 1}"
    rng = np.random.default_rng([zlib.crc32(name.encode()), run])
    rows = population.iloc[rng.integers(len(population), size=500)].reset_index(drop=True)
    treated = rng.random(500) < rows[f"{name}_e"].to_numpy()
    mean = np.where(treated, rows[f"{name}_mu1"], rows[f"{name}_mu0"])
    noise = 1.2 if name == "cont1" else 1.0
    y = rng.binomial(1, mean) if kind == "bin" else rng.normal(mean, noise)
    truth = (population[f"{name}_mu1"] - population[f"{name}_mu0"]).mean()
    return Instance(rows.filter(regex="^V"), treated, 1.0 * y, "ATE", truth)


def realcause(controls, folder, run):
    arrays = _read(folder / f"realcause_{controls}.npz")
    x, treated = pd.DataFrame(arrays["x"].astype(float)).add_prefix("x"), arrays["z"][run] == 1
    truth = float(arrays["tau"][treated].mean())
    return Instance(x, treated, 1.0 * arrays["y"][run], "ATT", truth, True)
