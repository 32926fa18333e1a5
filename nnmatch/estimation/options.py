"""The options of an effect, checked one by one."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from nnmatch.estimation.scale import SCALES
from nnmatch.inputs.tables import column_names
from nnmatch.learners.outcome import MODELS
from nnmatch.support.choices import choose, flag, model_or_name, whole_number


@dataclass(frozen=True, kw_only=True)
class EffectOptions:
    outcome_model: Any = "auto"
    adjust: tuple[Hashable, ...] = ()
    variance: str = "auto"
    variance_neighbors: int = 2
    sample_effect: bool = False
    cross_fit: int | None = None
    scale: str = "difference"
    cluster: Hashable = None
    missing_outcome: str = "raise"

    def __post_init__(self) -> None:
        model, folds = self.outcome_model, self.cross_fit
        if model is not None:
            also = "a scikit-learn regressor, or None"
            model = model_or_name("outcome_model", model, MODELS, "predict", also)
        vars(self).update(
            outcome_model=model,
            adjust=column_names("adjust", self.adjust),
            variance=choose("variance", self.variance, ("auto", "influence", "abadie-imbens")),
            variance_neighbors=whole_number("variance_neighbors", self.variance_neighbors, 0),
            sample_effect=flag("sample_effect", self.sample_effect),
            cross_fit=None if folds is None else whole_number("cross_fit", folds, 2, also="None"),
            scale=choose("scale", self.scale, SCALES),
            missing_outcome=choose(
                "missing_outcome", self.missing_outcome, ("raise", "drop", "weight")
            ),
        )
