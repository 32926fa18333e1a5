"""The combinations of options that are refused, each option being valid by itself."""

from collections.abc import Hashable, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from nnmatch.designs.calipers import LOGIT
from nnmatch.designs.options import MATCHING, SCORES, DesignOptions
from nnmatch.designs.registry import SCHEMES, scheme_of, uses_propensity_model
from nnmatch.estimation.options import DEFAULT_MODEL, EffectOptions
from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.outcome import Outcome
from nnmatch.inputs.sample import Sample
from nnmatch.inputs.study import Roles
from nnmatch.neighbors.metric import POOLED
from nnmatch.support.spelling import option, setting, some

_NO_EFFECT = EffectOptions(outcome_model=None)


class Refusal(NamedTuple):
    applies: object
    combination: str
    reason_and_remedy: str


def check_combination(
    roles: Roles, design: DesignOptions, effect: EffectOptions | None = None, n_arms: int = 2
) -> None:
    """`effect` names its outcome model: it is not left to the scheme."""
    scheme = scheme_of(design)
    if design.estimand == "ATE" and scheme.forms_sets and "ATE" not in scheme.estimands:
        raise ValueError(
            f"{setting('estimand', 'ATE')} is not available with {scheme.title}, whose pairs "
            f"stand for one arm; use 'ATT' or 'ATC', or {setting('method', 'full')}."
        )
    if design.estimand not in (None, *scheme.estimands):
        raise ValueError(
            f"{setting('estimand', design.estimand)} is not available with {scheme.title}, which "
            f"supports {', '.join(scheme.estimands)}. ATO goes with "
            f"{setting('scheme', 'overlap')} alone."
        )
    for name in foreign_options(design, roles):
        if design.scheme == MATCHING or name == "cap":
            takers = [key for key, other in SCHEMES.items() if name in other.options]
            raise ValueError(
                f"{option(name)} does not apply to {scheme.title}; leave it out. The designs "
                f"that take it are {some(takers, 10)}."
            )
        raise ValueError(
            f"{option(name)} is for matching, and not for {scheme.title}; leave it out, or "
            "leave out "
            f"{option('scheme')}."
        )
    for role, names in design.columns.items():
        if roles.treatment in names:
            raise ValueError(f"The treatment is named in {option(role)}; remove it there.")
    for refusal in refusals(roles, design, effect or _NO_EFFECT, n_arms):
        if refusal.applies:
            raise ValueError(f"Cannot use {refusal.combination}: {refusal.reason_and_remedy}.")
    if effect is not None:
        refuse_unused_categorical(roles, effect.adjust + design.score_columns)


def refuse_on_cluster(design: DesignOptions, effect: EffectOptions) -> None:
    """The designs and models that need every row in one place."""
    named = {
        setting("method", design.method): design.method != "nearest",
        setting("replace", False): design.replace is False,
        setting("metric", design.metric): design.metric in (LOGIT, POOLED),
        f"a {option('caliper')} per variable": isinstance(design.caliper, dict),
        option("propensity"): design.propensity is not None,
        option("cap"): design.cap is not None,
        "a formula": design.formula or effect.formula,
    }
    for name, is_given in named.items():
        if is_given:
            raise ValueError(
                f"Cannot use {name} on a Dask table: it needs every row in memory; "
                "compute the table first, or leave that out."
            )


def refuse_outcome_in_design(design: DesignOptions, outcomes: Sequence[Hashable]) -> None:
    for role, names in design.columns.items():
        if used := [name for name in outcomes if name in names]:
            raise ValueError(
                f"The outcome {some(used)} is also named in {option(role)}; remove it there."
            )


def refuse_wide_design(covariates: Covariates, design: DesignOptions) -> None:
    """Before any work: the options that need more columns of levels than the limits allow."""
    require, scheme = covariates.require_columns, setting("scheme", design.scheme)
    if design.metric not in ("auto", *SCORES):
        require(setting("metric", design.metric))
    if scheme_of(design).forms_sets:
        is_greedy = design.method == "nearest"
        require(setting("replace", False) if is_greedy else setting("method", design.method))
    if design.scheme in ("entropy", "cbps", "deep"):
        require(scheme, written=design.scheme == "deep")
    if uses_propensity_model(design) and design.propensity is None and design.formula is None:
        user = "The propensity model"
        if design.scheme in ("ipw", "overlap"):
            user = scheme
        elif design.metric in SCORES:
            user = setting("metric", design.metric)
        elif design.trim is not None:
            user = setting("trim", design.trim)
        require(user, written=not isinstance(design.propensity_model, str))


def refuse_wide_model(outcome: Outcome, effect: EffectOptions) -> None:
    model = effect.outcome_model
    if model not in (DEFAULT_MODEL, "auto", None):
        name = setting("outcome_model", model) if isinstance(model, str) else "Your outcome model"
        outcome.predictors.require_columns(name, written=model not in ("linear", "matched-linear"))
    if outcome.response_predictors is not None:
        name = setting("missing_outcome", "weight")
        outcome.response_predictors.require_columns(name, written=False)


def refuse_small_sample(sample: Sample, outcome: Outcome, effect: EffectOptions) -> None:
    """More folds or neighbours than there are units for."""
    units, kind = len(sample), "rows"
    if outcome.clusters is not None:
        units, kind = outcome.clusters.count, "clusters"
    if effect.cross_fit and effect.cross_fit > units:
        raise ValueError(
            f"{setting('cross_fit', effect.cross_fit)} exceeds the {units:,} {kind}; "
            f"use {units:,} or fewer."
        )
    smallest = sample.arms.sizes.min()
    # The default passes, so that a tiny arm still gets its estimate, with a warning.
    if effect.variance_neighbors > max(smallest - 1, EffectOptions.variance_neighbors):
        raise ValueError(
            f"{setting('variance_neighbors', effect.variance_neighbors)} is too many for an arm of "
            f"{smallest:,} units; use {smallest - 1:,} or fewer."
        )


def foreign_options(design: DesignOptions, roles: Roles | None = None) -> dict[str, Any]:
    """The options given that only other schemes take, with their defaults."""
    others = {name for scheme in SCHEMES.values() for name in scheme.options}
    others -= set(scheme_of(design).options)
    return {
        field.name: field.default
        for record in ((design,) if roles is None else (design, roles))
        for field in fields(record)
        if field.name in others and getattr(record, field.name) != field.default
    }


def refuse_unused_categorical(roles: Roles, adjust: tuple[Hashable, ...]) -> None:
    used = roles.covariates + roles.exact + adjust
    if unused := [name for name in roles.categorical if name not in used]:
        raise ValueError(
            f"{option('categorical')} lists {some(unused)}, which nothing uses; "
            f"add it to {option('covariates')} or {option('adjust')}."
        )


def refusals(
    roles: Roles, design: DesignOptions, effect: EffectOptions, n_arms: int
) -> list[Refusal]:
    scheme, model = scheme_of(design), effect.outcome_model
    has_survey = roles.sample_weight is not None
    weights_outcomes = effect.missing_outcome == "weight"
    is_abadie_imbens = effect.variance == "abadie-imbens"
    abadie_imbens, auto_variance = setting("variance", "abadie-imbens"), setting("variance", "auto")
    no_model, name_a_model = setting("outcome_model", None), f"name an {option('outcome_model')}"
    survey, cross_fit = option("sample_weight"), option("cross_fit")
    return [
        Refusal(
            isinstance(design.caliper, float) and design.metric == "auto" and scheme.reuses_rows,
            f"{option('caliper')} with {setting('metric', 'auto')}",
            f"it is in a metric's units; name one, such as {setting('metric', 'propensity')}",
        ),
        Refusal(
            design.propensity_model != "logit" and not uses_propensity_model(design),
            f"{option('propensity_model')} where no propensity is used",
            f"it would have no effect; use {setting('metric', 'propensity')}, {option('trim')}, or "
            "the ipw or overlap scheme",
        ),
        Refusal(
            design.propensity is not None and not uses_propensity_model(design),
            f"{option('propensity')} where no propensity is used",
            f"it would have no effect; use {setting('metric', 'logit')}, or the ipw scheme",
        ),
        Refusal(
            design.propensity is not None and design.propensity_model != "logit",
            f"{option('propensity')} with {option('propensity_model')}",
            "given scores need no model; leave one of them out",
        ),
        Refusal(
            design.replace and scheme.forms_sets,
            f"{setting('replace', True)} with another method than nearest",
            f"it uses each unit once; leave {option('replace')} out",
        ),
        Refusal(
            scheme.forms_sets and (effect.variance != "auto" or effect.cross_fit),
            f"{option('variance')} or {cross_fit} after matching without replacement",
            "its standard error comes from the matched sets; leave that option out",
        ),
        Refusal(
            n_arms > 2 and scheme.forms_sets,
            "matching without replacement with more than two arms",
            f"the sets of {setting('replace', False)} and of {option('method')} optimal, full, "
            "subclass or coarsened hold two; match with replacement, or keep the rows of two arms",
        ),
        Refusal(
            n_arms > 2
            and (
                design.propensity is not None
                or design.metric == LOGIT
                or (isinstance(design.caliper, dict) and LOGIT in design.caliper)
            ),
            f"the logit, or a {option('propensity')} column, with more than two arms",
            f"one score tells two arms apart; use {setting('metric', 'propensity')}",
        ),
        Refusal(
            design.unmatched == "drop" and not roles.exact,
            f"{setting('unmatched', 'drop')} without {option('exact')}",
            "it is for exact strata that lack an arm; a caliper leaves units out by itself",
        ),
        Refusal(
            has_survey and not scheme.takes_survey_weights,
            f"{survey} with {setting('scheme', 'deep')}",
            "the network takes no survey weights; use another scheme",
        ),
        Refusal(
            n_arms > 2 and not scheme.takes_several_arms,
            f"{setting('scheme', design.scheme)} with more than two arms",
            "it compares two; use matching, or the ipw, overlap or entropy scheme",
        ),
        Refusal(
            n_arms > 2
            and (
                design.propensity_model == "probit"
                or (design.metric == "propensity" and isinstance(design.caliper, float))
                or effect.variance_neighbors == 0
            ),
            f"a probit, a caliper on the propensity or {setting('variance_neighbors', 0)} with "
            "more than two arms",
            "they are defined for two; leave that option out, or keep the rows of two arms",
        ),
        Refusal(
            design.scheme == "none" and model not in (None, "linear", "quadratic"),
            f"{setting('scheme', 'none')} with a flexible or matched {option('outcome_model')}",
            f"no weights would correct its bias; use {setting('outcome_model', 'linear')}",
        ),
        Refusal(
            effect.adjust and model is None,
            f"{option('adjust')} with {no_model}",
            f"there is no model to use those columns; {name_a_model}",
        ),
        Refusal(
            is_abadie_imbens and not scheme.reuses_rows,
            f"{abadie_imbens} after weighting",
            f"it is a variance for matching; use {auto_variance}",
        ),
        Refusal(
            is_abadie_imbens and (effect.cluster or effect.cross_fit or weights_outcomes),
            f"{abadie_imbens} with {option('cluster')}, {cross_fit} or "
            f"{setting('missing_outcome', 'weight')}",
            f"it assumes independent, fully observed matches; use {auto_variance}",
        ),
        Refusal(
            effect.variance_neighbors != 2 and not is_abadie_imbens,
            f"{option('variance_neighbors')} without {abadie_imbens}",
            f"it would have no effect; add {abadie_imbens}",
        ),
        Refusal(
            effect.cross_fit and model in (None, "matched-linear"),
            f"{cross_fit} with {no_model} or {setting('outcome_model', 'matched-linear')}",
            "cross-fitted weights need a model fitted out of fold; use another outcome model",
        ),
        Refusal(
            effect.cross_fit
            and (
                not scheme.reuses_rows
                or design.caliper is not None
                or has_survey
                or weights_outcomes
            ),
            f"{cross_fit} after weighting, or with {option('caliper')}, {survey} or "
            f"{setting('missing_outcome', 'weight')}",
            f"it is defined for plain matching; leave {cross_fit} out (flexible models are out of "
            "sample anyway)",
        ),
        Refusal(
            effect.sample_effect
            and model is None
            and (
                not scheme.reuses_rows
                or effect.variance == "influence"
                or effect.cluster
                or weights_outcomes
            ),
            f"{option('sample_effect')} with {no_model}, except in matching's local variances",
            f"nothing tells noise from unequal effects; {name_a_model}",
        ),
        Refusal(
            effect.sample_effect and has_survey,
            f"{option('sample_effect')} with {survey}",
            "survey weights describe a population, not the sample; leave one of them out",
        ),
    ]
