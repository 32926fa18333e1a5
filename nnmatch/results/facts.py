"""Designs and effects as plain values, which the summaries, the report and JSON all read."""

from dataclasses import asdict
from typing import Any

import numpy as np

from nnmatch.designs.calipers import LOGIT, in_words
from nnmatch.designs.in_sets import greedy_order
from nnmatch.designs.options import GREEDY, MATCHING, SCORES
from nnmatch.designs.registry import scheme_of
from nnmatch.diagnostics.balance import ArmMoments, arm_moments
from nnmatch.display.summary import Facts, outcome
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.estimation.estimates import Estimate
from nnmatch.estimation.risks import event_counts, has_risks, on_scale
from nnmatch.inputs.arms import Arms, Estimand
from nnmatch.inputs.columns import yes_or_no
from nnmatch.pipeline import Plan
from nnmatch.support.blas import serial_blas
from nnmatch.support.notes import remarks, warnings_in

_POPULATIONS = {
    "ATE": "everyone",
    "ATT": "the treated",
    "ATC": "the controls",
    "ATO": "those who could have had either treatment",
}
_CALIPER_UNITS = {
    "standardized": "standard deviations",
    "mahalanobis": "in Mahalanobis distance",
    "pooled-mahalanobis": "in Mahalanobis distance",
    "rank": "standard deviations of the ranks",
    "euclidean": "in the covariates' own units",
}


@serial_blas()
def design_facts(plan: Plan, moments: ArmMoments | None = None) -> Facts:
    """`moments` can add the stage after a bias correction to the plan's own."""
    roles, arms, weighting = plan.study.roles, plan.sample.arms, plan.weighting
    moments, matches = moments or plan.moments, weighting.matches
    sizes, effective_sizes = arms.sizes.tolist(), moments.effective_sizes[1].tolist()
    facts = {
        "treatment": roles.treatment,
        "treated_level": None if arms.treated is None else _plain(arms.labels[arms.treated]),
        "covariates": list(roles.covariates),
        "exact": list(roles.exact),
        "sample_weight": roles.sample_weight,
        "estimand": plan.population.name,
        "population": population(plan),
        "scheme": plan.options.scheme,
        "method": scheme_of(plan.options).title,
        "n_matches": weighting.n_matches,
        "most_matches": matches and matches.most_matches,
        "metric": weighting.metric,
        "distance": weighting.distance or (weighting.metric and f"{weighting.metric} distance"),
        "n_input": plan.study.rows.n_input,
        "n_used": len(plan.sample),
    }
    if arms.names:
        facts |= {"n_treated": sizes[1], "n_control": sizes[0]}
        facts |= {"ess_treated": effective_sizes[1], "ess_control": effective_sizes[0]}
    else:
        by_arm = zip(map(_plain, arms.labels), sizes, effective_sizes, strict=True)
        facts["arms"] = [{"level": level, "n": n, "ess": ess} for level, n, ess in by_arm]
    if weighting.sets is not None:
        facts |= {"design": plan.options.design, "n_sets": weighting.sets.count}
    if plan.options.design == GREEDY:
        facts["order"] = greedy_order(plan.options, plan.population)
    if plan.options.caliper is not None:
        facts["caliper"] = _caliper(plan)
    if labels := plan.study.labels.of(roles.columns):
        facts["labels"] = dict(labels)
    if (traffic := getattr(matches, "traffic", None)) is not None:
        facts["traffic"] = asdict(traffic)
    return facts | {
        "n_unmatched": _n_unmatched(plan),
        **largest_smds(moments, plan.population),
        "extrapolated_share": plan.extrapolated_share,
        "notes": remarks(plan.notes),
        "warnings": warnings_in(plan.notes),
    }


def analysis_facts(plan: Plan, analysis: Analysis) -> Facts:
    """Those that all of an outcome's contrasts share."""
    design, options = design_facts(plan, corrected_moments(plan, analysis)), analysis.options
    notes = plan.notes + analysis.notes
    used = [analysis.outcome.name, options.person_time, *options.adjust, *options.cluster]
    if labels := plan.study.labels.of(used):
        design["labels"] = design.get("labels", {}) | labels
    if has_risks(analysis):
        by_arm = event_counts(plan.sample, analysis)
        design["events"] = [
            {"arm": _plain(analysis.arms.key(a))} | by_arm[a] for a in analysis.arms.listed
        ]
    return {
        "scale": options.scale,
        "outcome": analysis.outcome.name,
        "event": options.event_of(analysis.outcome.name),
        "outcome_model": analysis.model,
        "cross_fit": options.cross_fit,
        "variance": analysis.covariance.method,
        "sample_effect": options.sample_effect,
        **design,
        "max_smd_corrected": design.get("max_smd_corrected"),
        "notes": remarks(notes),
        "warnings": warnings_in(notes),
    }


def contrast_facts(analysis: Analysis, contrast: Contrast) -> Facts:
    facts = {
        **estimate_facts(contrast.estimate),
        "p_value": contrast.estimate.p_value,
        "weights_alone": contrast.weights_alone,
        "mean_treated": estimate_facts(analysis.mean(contrast.arm)),
        "mean_control": estimate_facts(analysis.mean(contrast.reference)),
    }
    if has_risks(analysis):
        for scale in ("difference", "ratio"):
            found = on_scale(analysis, contrast.arm, contrast.reference, scale)
            facts[f"risk_{scale}"] = found and estimate_facts(found)
    if analysis.arms.names:
        return facts
    labels = list(map(_plain, analysis.arms.labels))
    return {"arm": labels[contrast.arm], "reference": labels[contrast.reference], **facts}


def estimate_facts(estimate: Estimate) -> Facts:
    return {
        "estimate": estimate.value,
        "std_error": estimate.std_error,
        "conf_int": list(estimate.conf_int()),
    }


def largest_smds(moments: ArmMoments, estimand: Estimand) -> Facts:
    largest = np.abs(moments.smd(estimand)).max(axis=1, initial=0).tolist()
    return dict(zip(("max_smd_before", "max_smd", "max_smd_corrected"), largest, strict=False))


def comparison_row(moments: ArmMoments, estimand: Estimand, arm: int, reference: int) -> Facts:
    """The balance that a table shows beside an estimate."""
    return {
        "max_smd": largest_smds(moments, estimand)["max_smd"],
        "ess_treated": moments.effective_sizes[1, arm],
        "ess_control": moments.effective_sizes[1, reference],
    }


@serial_blas()
def corrected_moments(plan: Plan, analysis: Analysis) -> ArmMoments:
    """The plan's, and those under the weights that the bias correction implies."""
    if analysis.implied is None:
        return plan.moments
    if "moments" not in analysis.summaries:
        sample = plan.sample
        stages = [sample.survey, plan.weighting.weights, analysis.implied]
        analysis.summaries["moments"] = arm_moments(sample.covariates, sample.arms, stages)
    moments: ArmMoments = analysis.summaries["moments"]
    return moments


def _plain(label: Any) -> Any:
    """A level such as a date or an interval, as text."""
    return label if isinstance(label, str | int | float) else str(label)


def arm_headings(arms: Arms) -> list[str]:
    """What a paper calls each arm: by its level, if that says more than a code would."""
    if arms.names and (yes_or_no(list(arms.labels)) or not isinstance(arms.labels[0], str)):
        return [name.capitalize() for name in arms.names]
    return [level if isinstance(level, str) else f"Arm {level}" for level in arms.labels]


def stage_noun(plan: Plan) -> str:
    """What Table 1 is before and after."""
    if plan.options.scheme == "none":
        return "trimming"
    return "matching" if plan.options.scheme == MATCHING else "weighting"


def outcome_words(plan: Plan, analysis: Analysis) -> str:
    name = analysis.outcome.name
    return outcome(
        {"outcome": name, "event": analysis.options.event_of(name), "labels": plan.study.labels}
    )


def _caliper(plan: Plan) -> str:
    """With its unit."""
    caliper, metric, labels = plan.options.caliper, str(plan.weighting.metric), plan.study.labels
    assert caliper is not None
    if isinstance(caliper, dict):
        caliper = {n if n == LOGIT else labels[n]: width for n, width in caliper.items()}
    elif metric in _CALIPER_UNITS:
        return f"{caliper:g} {_CALIPER_UNITS[metric]}"
    return in_words(caliper, metric in SCORES)


def _n_unmatched(plan: Plan) -> int:
    """By a caliper, or for want of a partner in their exact stratum."""
    lacking: Any = [note.facts for note in plan.notes if note.kind == "no partner"]
    return plan.weighting.n_unmatched + int(sum(lacking))


def population(plan: Plan) -> str:
    """Whose effect it is, in words."""
    arms, estimand = plan.sample.arms, plan.population
    words = _POPULATIONS[estimand.name]
    if not arms.names and estimand.population is not None:
        words = f"the {arms.units(estimand.population)}"
    elif len(arms) > 2 and estimand.is_overlap:
        words = "those who could have had any of the treatments"
    those = "those" if words == "everyone" else words
    if _n_unmatched(plan):
        return f"{those} who found a match"
    kinds = {note.kind for note in plan.study.history} - {"weightless"}
    if estimand.is_overlap or not kinds or len(plan.sample) == plan.study.rows.n_input:
        return words
    if "subgroup" in kinds:
        return f"{those} in the subgroup"
    return f"{those} who are left after trimming" if "trimmed" in kinds else f"{those} who are kept"
