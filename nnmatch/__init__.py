"""Causal effects and density ratios by exact nearest-neighbour matching."""

from nnmatch.support.errors import (
    CovariateWarning,
    FitError,
    NnmatchWarning,
    OverlapError,
    OverlapWarning,
    SmallSampleWarning,
)
lazy from nnmatch import datasets
lazy from nnmatch.api import compare, estimate_effect, match, report, weight
lazy from nnmatch.files.reading import read
lazy from nnmatch.ratios.choice import AutoDensityRatio
lazy from nnmatch.ratios.deep import DeepDensityRatio
lazy from nnmatch.ratios.matching import MatchingDensityRatio
lazy from nnmatch.results.design import Design
lazy from nnmatch.results.effect import Effect
lazy from nnmatch.results.pooled import pool
lazy from nnmatch.shift.calibration import calibrate
lazy from nnmatch.shift.deep_regressor import DeepReLURegressor
lazy from nnmatch.shift.estimators import CovariateShiftClassifier, CovariateShiftRegressor
lazy from nnmatch.shift.report import shift_report
lazy from nnmatch.shift.scorer import ImportanceWeightedScorer
lazy from nnmatch.shift.sizes import unlabelled_rows_needed
lazy from nnmatch.shift.target_mean import target_mean
lazy from nnmatch.shift.target_score import target_score
lazy from nnmatch.shift.unlabelled import Unsplit

__version__ = "0.2.0"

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
