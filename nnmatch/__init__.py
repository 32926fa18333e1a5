"""Causal effects and density ratios by exact nearest-neighbour matching."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nnmatch.support.errors import (
    CovariateWarning,
    FitError,
    NnmatchWarning,
    OverlapError,
    OverlapWarning,
    SmallSampleWarning,
)

if TYPE_CHECKING:
    from nnmatch import datasets
    from nnmatch.api import compare, estimate_effect, match, report, weight
    from nnmatch.files.reading import read
    from nnmatch.ratios.choice import AutoDensityRatio
    from nnmatch.ratios.deep import DeepDensityRatio
    from nnmatch.ratios.matching import MatchingDensityRatio
    from nnmatch.results.design import Design
    from nnmatch.results.effect import Effect
    from nnmatch.results.pooled import pool
    from nnmatch.shift.calibration import calibrate
    from nnmatch.shift.deep_regressor import DeepReLURegressor
    from nnmatch.shift.estimators import CovariateShiftClassifier, CovariateShiftRegressor
    from nnmatch.shift.report import shift_report
    from nnmatch.shift.scorer import ImportanceWeightedScorer
    from nnmatch.shift.sizes import unlabelled_rows_needed
    from nnmatch.shift.target_mean import target_mean
    from nnmatch.shift.target_score import target_score
    from nnmatch.shift.unlabelled import Unsplit

__version__ = "0.2.0"

# Public names load on first use, so that importing the package costs nothing.
_HOMES = {
    "AutoDensityRatio": "ratios.choice",
    "DeepDensityRatio": "ratios.deep",
    "CovariateShiftClassifier": "shift.estimators",
    "CovariateShiftRegressor": "shift.estimators",
    "DeepReLURegressor": "shift.deep_regressor",
    "ImportanceWeightedScorer": "shift.scorer",
    "Unsplit": "shift.unlabelled",
    "shift_report": "shift.report",
    "unlabelled_rows_needed": "shift.sizes",
    "MatchingDensityRatio": "ratios.matching",
    "Design": "results.design",
    "Effect": "results.effect",
    "compare": "api",
    "estimate_effect": "api",
    "match": "api",
    "pool": "results.pooled",
    "read": "files.reading",
    "report": "api",
    "target_mean": "shift.target_mean",
    "target_score": "shift.target_score",
    "calibrate": "shift.calibration",
    "weight": "api",
}

__all__ = [
    "AutoDensityRatio",
    "CovariateShiftClassifier",
    "CovariateShiftRegressor",
    "CovariateWarning",
    "DeepDensityRatio",
    "DeepReLURegressor",
    "Design",
    "Effect",
    "FitError",
    "ImportanceWeightedScorer",
    "MatchingDensityRatio",
    "NnmatchWarning",
    "OverlapError",
    "OverlapWarning",
    "SmallSampleWarning",
    "Unsplit",
    "calibrate",
    "compare",
    "datasets",
    "estimate_effect",
    "match",
    "pool",
    "read",
    "report",
    "shift_report",
    "target_mean",
    "target_score",
    "unlabelled_rows_needed",
    "weight",
]


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("nnmatch.datasets")
    if name in _HOMES:
        return getattr(import_module(f"nnmatch.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'nnmatch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
