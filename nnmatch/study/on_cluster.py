"""`estimate_effect` for a Dask DataFrame."""

from collections.abc import Hashable
from dataclasses import asdict
from typing import Any

import numpy as np

from nnmatch.designs.base import reweighted_arms
from nnmatch.distributed.census import Wanted
from nnmatch.distributed.effect import match_and_add_up, survey
from nnmatch.estimation.conclusion import conclude
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.scale import check_scale
from nnmatch.estimation.small_samples import few_weights
from nnmatch.inputs.sample import Roles
from nnmatch.study.cluster_results import ClusterDesign, ClusterEffect
from nnmatch.study.doubts import judge_overlap
from nnmatch.study.facts import balance_facts, effect_facts, role_facts
from nnmatch.study.options import DesignOptions
from nnmatch.support.errors import warn
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief

# The options that a cluster restricts, and the values that it takes; the default is first.
SUPPORTED: dict[str, tuple[Any, ...]] = {
    "metric": ("auto", "standardized", "mahalanobis", "euclidean"),
    "outcome_model": ("auto", "linear", "quadratic", None),
    "variance": ("auto", "influence"),
    "missing": ("raise", "drop"),
    "missing_outcome": ("raise", "drop"),
    "sample_effect": (False,),
    "adjust": ((),),
    **dict.fromkeys(("caliper", "trim", "sample_weight", "cross_fit", "cluster"), (None,)),
}


def estimate_on_cluster(
    data: Any,
    outcome: Hashable,
    roles: Roles,
    design: DesignOptions,
    options: EffectOptions,
    runtime: Runtime,
) -> ClusterEffect:
    _refuse_unsupported(vars(roles) | vars(design) | vars(options))
    if options.outcome_model == "auto" and not set(roles.exact) <= set(roles.covariates):
        raise ValueError(
            "On a cluster, outcome_model='auto' must see the `exact` columns; list them in "
            "`covariates` too, or name another outcome_model."
        )
    wanted = Wanted(roles, outcome, options.missing_outcome == "drop")
    estimand, model = design.estimand, options.outcome_model
    table = survey(data, wanted, estimand, design.n_matches, model, runtime.random_state)
    support = table.support(runtime)
    check_scale(options.scale, outcome, table.profile.low[-1], table.profile.high[-1])
    doubts = table.doubts
    target = np.isin(1 - support.group, reweighted_arms(estimand)).astype(np.float64)
    if design.check_overlap:
        doubts += judge_overlap(support, target, estimand)
    warn(*doubts)

    metric = design.chosen_metric
    matched = match_and_add_up(table, estimand, metric, options, runtime)
    if design.check_overlap:
        warn(*(heavy := few_weights(matched.totals.effective_sizes, matched.totals.units)))
        doubts += heavy
    found = conclude(matched.means, matched.covariance, matched.totals, options)
    warn(*found.doubts)
    facts = {
        **role_facts(roles, table.loader.reader.treated, design),
        "n_matches": table.n_matches,
        "most_matches": matched.most_matches,
        "metric": metric,
        "n_input": table.n_input,
        "n_treated": table.sizes[1],
        "n_control": table.sizes[0],
        "n_unmatched": 0,
        **balance_facts(matched.moments, estimand),
        "extrapolated_share": support.share(target),
        "traffic": asdict(matched.traffic),
        "notes": list(table.notes),
        "warnings": list(map(str, doubts)),
    }
    of_effect = effect_facts(facts, found, options, outcome, matched.outcome_model, matched.notes)
    facts.pop("max_smd_corrected", None)
    balance = matched.moments.to_frame(estimand)
    return ClusterEffect(ClusterDesign(facts, balance, matched.weights), found.effect, of_effect)


def _refuse_unsupported(options: dict[str, Any]) -> None:
    for name, allowed in SUPPORTED.items():
        if options[name] not in allowed:
            remedy = "use " + " or ".join(map(repr, allowed)) if allowed[1:] else "leave it out"
            raise ValueError(
                f"{name}={brief(options[name])} is not available on a cluster; {remedy}, or load "
                "the data with .compute()."
            )
