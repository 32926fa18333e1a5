"""Designs and effects as plain values, which the summaries, the report and JSON all read."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nnmatch.diagnostics.balance import ArmMoments
from nnmatch.display.summary import Facts
from nnmatch.estimation.conclusion import Conclusion
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.scale import Estimate
from nnmatch.inputs.sample import Roles
from nnmatch.study.options import DesignOptions
from nnmatch.study.plan import Plan
from nnmatch.support.arrays import Floats
from nnmatch.support.blas import serial_blas


@serial_blas()
def design_facts(plan: Plan, corrected: Floats | None = None) -> Facts:
    """`corrected` are the weights that a bias correction implies."""
    sample, weighting, roles = plan.sample, plan.weighting, plan.sample.roles
    treated, matches = sample.treated, weighting.matches
    sizes = [] if matches is None else [side.balls.size.max() for side in matches.sides.values()]
    return {
        **role_facts(
            roles,
            sample.table[roles.treatment].take(sample.rows[[treated.argmax()]]).tolist()[0],
            plan.options,
        ),
        "n_matches": matches and matches.n_matches,
        "most_matches": matches and int(max(sizes)),
        "metric": matches and matches.metric,
        "n_input": len(sample.table),
        "n_treated": int(np.count_nonzero(treated)),
        "n_control": int(np.count_nonzero(~treated)),
        "n_unmatched": int(np.count_nonzero(plan.unmatched)) if matches else 0,
        **balance_facts(plan.moments(corrected), plan.options.estimand),
        "extrapolated_share": plan.extrapolated_share,
        "notes": list(plan.notes),
        "warnings": list(map(str, plan.doubts)),
    }


def role_facts(roles: Roles, treated_level: Any, options: DesignOptions) -> Facts:
    return {
        "treatment": roles.treatment,
        "treated_level": treated_level,
        "covariates": list(roles.covariates),
        "exact": list(roles.exact),
        "sample_weight": roles.sample_weight,
        "estimand": options.estimand,
        "scheme": options.scheme,
        "method": options.title,
    }


def balance_facts(moments: ArmMoments, estimand: str) -> Facts:
    control, treated = moments.effective_sizes[1].tolist()
    largest = np.abs(moments.smd(estimand)).max(axis=1, initial=0).tolist()
    names = "max_smd_before", "max_smd", "max_smd_corrected"
    return {
        "ess_treated": treated,
        "ess_control": control,
        **dict(zip(names, largest, strict=False)),
    }


def estimate_facts(estimate: Estimate) -> Facts:
    return {
        "estimate": estimate.value,
        "std_error": estimate.std_error,
        "conf_int": list(estimate.conf_int()),
    }


def effect_facts(
    design: Facts,
    found: Conclusion,
    options: EffectOptions,
    outcome: Hashable,
    model: str,
    notes: tuple[str, ...],
) -> Facts:
    return {
        **estimate_facts(found.effect),
        "p_value": found.effect.p_value,
        "scale": options.scale,
        "outcome": outcome,
        "mean_treated": estimate_facts(found.arms[1]),
        "mean_control": estimate_facts(found.arms[0]),
        "outcome_model": model,
        "cross_fit": options.cross_fit,
        "variance": found.covariance.method,
        "sample_effect": options.sample_effect,
        **design,
        "max_smd_corrected": design.get("max_smd_corrected"),
        "notes": [*design["notes"], *notes],
        "warnings": [*design["warnings"], *map(str, found.doubts)],
    }
