"""The options of an effect, checked one by one."""

from dataclasses import dataclass
from typing import Any

from nnmatch.estimation.estimates import SCALES
from nnmatch.inputs.formulas import Formula, is_formula
from nnmatch.inputs.outcome import OutcomeRoles
from nnmatch.learners.outcome import MODELS
from nnmatch.support.choices import choose, flag, model_or_name, whole_number
from nnmatch.support.spelling import option

DEFAULT_MODEL = "default"  # the scheme's own


@dataclass(frozen=True, kw_only=True)
class EffectOptions(OutcomeRoles):
    outcome_model: Any = DEFAULT_MODEL
    variance: str = "auto"
    variance_neighbors: int = 2
    sample_effect: bool = False
    cross_fit: int | None = None
    scale: str = "difference"

    def __post_init__(self) -> None:
        super().__post_init__()
        model, folds = self.outcome_model, self.cross_fit
        if is_formula(model):
            if self.adjust:
                raise ValueError(f"A formula names its own columns; leave {option('adjust')} out.")
            formula, model = Formula("outcome_model", model), "linear"
            vars(self).update(formula=formula, adjust=formula.columns)
        if model not in (None, DEFAULT_MODEL):
            also = "a formula, a scikit-learn regressor, or None"
            model = model_or_name("outcome_model", model, MODELS, "predict", also)
        vars(self).update(
            outcome_model=model,
            variance=choose("variance", self.variance, ("auto", "influence", "abadie-imbens")),
            variance_neighbors=whole_number("variance_neighbors", self.variance_neighbors, 0),
            sample_effect=flag("sample_effect", self.sample_effect),
            cross_fit=None if folds is None else whole_number("cross_fit", folds, 2, also="None"),
            scale=choose("scale", self.scale, SCALES),
        )
