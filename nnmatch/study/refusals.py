"""The combinations of options that are refused, each option being valid by itself."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from nnmatch.designs.schemes import SCHEMES
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.sample import Roles
from nnmatch.study.options import MATCHING, DesignOptions
from nnmatch.support.spelling import some


@dataclass(frozen=True)
class Refusal:
    combination: str
    reason_and_remedy: str
    applies: Callable[[Roles, DesignOptions, EffectOptions], object]


REFUSALS = (
    Refusal(
        "caliper with metric='auto'",
        "a caliper is in the units of a metric; name one, such as metric='propensity'",
        lambda r, d, e: d.caliper is not None and d.metric == "auto",
    ),
    Refusal(
        "propensity_model where no propensity is used",
        "it would have no effect; use metric='propensity', trim, or the ipw or overlap scheme",
        lambda r, d, e: d.propensity_model != "logit" and not d.uses_propensity_model,
    ),
    Refusal(
        "sample_weight with scheme='deep'",
        "the network takes no survey weights; use another scheme",
        lambda r, d, e: (
            r.sample_weight is not None
            and d.scheme in SCHEMES
            and not SCHEMES[d.scheme].takes_survey_weights
        ),
    ),
    Refusal(
        "scheme='none' with a flexible or matched outcome_model",
        "with no weights its bias would go uncorrected; use None, 'linear' or 'quadratic'",
        lambda r, d, e: d.scheme == "none" and e.outcome_model not in (None, "linear", "quadratic"),
    ),
    Refusal(
        "adjust with outcome_model=None",
        "there is no model to use those columns; name an outcome_model",
        lambda r, d, e: e.adjust and e.outcome_model is None,
    ),
    Refusal(
        "variance='abadie-imbens' after weighting",
        "it is a variance for matching; use variance='auto'",
        lambda r, d, e: e.variance == "abadie-imbens" and d.scheme != MATCHING,
    ),
    Refusal(
        "variance='abadie-imbens' with cluster, cross_fit or missing_outcome='weight'",
        "it assumes independent, fully observed matches; use variance='auto'",
        lambda r, d, e: (
            e.variance == "abadie-imbens"
            and (e.cluster is not None or e.cross_fit or e.missing_outcome == "weight")
        ),
    ),
    Refusal(
        "variance_neighbors without variance='abadie-imbens'",
        "it would have no effect; add variance='abadie-imbens'",
        lambda r, d, e: e.variance_neighbors != 2 and e.variance != "abadie-imbens",
    ),
    Refusal(
        "cross_fit with outcome_model None or 'matched-linear'",
        "cross-fitted weights need a model fitted out of fold; use another outcome_model",
        lambda r, d, e: e.cross_fit and e.outcome_model in (None, "matched-linear"),
    ),
    Refusal(
        "cross_fit after weighting, or with caliper, sample_weight or missing_outcome='weight'",
        "it is defined for plain matching; leave cross_fit out "
        "(flexible models are out of sample anyway)",
        lambda r, d, e: (
            e.cross_fit
            and (
                d.scheme != MATCHING
                or d.caliper is not None
                or r.sample_weight is not None
                or e.missing_outcome == "weight"
            )
        ),
    ),
    Refusal(
        "sample_effect with outcome_model=None, except in matching's local variances",
        "nothing tells noise from unequal effects; name an outcome_model",
        lambda r, d, e: (
            e.sample_effect
            and e.outcome_model is None
            and (
                d.scheme != MATCHING
                or e.variance == "influence"
                or e.cluster is not None
                or e.missing_outcome == "weight"
            )
        ),
    ),
    Refusal(
        "sample_effect with sample_weight",
        "survey weights describe a population, not the sample; leave one of them out",
        lambda r, d, e: e.sample_effect and r.sample_weight is not None,
    ),
)
_NO_EFFECT = EffectOptions(outcome_model=None)


def check_combination(
    roles: Roles, design: DesignOptions, effect: EffectOptions | None = None
) -> None:
    for refusal in REFUSALS:
        if refusal.applies(roles, design, effect or _NO_EFFECT):
            raise ValueError(f"Cannot use {refusal.combination}: {refusal.reason_and_remedy}.")
    if effect is not None:
        refuse_unused_categorical(roles, effect.adjust)


def refuse_unused_categorical(roles: Roles, adjust: tuple[Hashable, ...]) -> None:
    used = roles.covariates + roles.exact + adjust
    if unused := [name for name in roles.categorical if name not in used]:
        raise ValueError(
            f"categorical lists {some(unused)}, which nothing uses; "
            "add it to `covariates` or `adjust`."
        )
