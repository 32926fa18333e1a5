"""A 0/1 outcome as clinicians read it: events, crude risks, and the number needed to treat."""

from dataclasses import replace

import numpy as np

from nnmatch.designs.base import Weighting
from nnmatch.estimation.analysis import Analysis, analyse
from nnmatch.estimation.estimates import Estimate
from nnmatch.estimation.options import EffectOptions
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.sample import Sample


def has_risks(analysis: Analysis) -> bool:
    """With person-time, even a 0/1 outcome's means are rates."""
    return analysis.outcome.is_binary and analysis.outcome.person_time is None


def event_counts(sample: Sample, analysis: Analysis) -> list[dict[str, float]]:
    """Per arm: its `events`, its `n` rows with an outcome, and its `crude` risk."""
    if "events" not in analysis.summaries:
        arms, outcome = sample.arms, analysis.outcome
        events, sizes = arms.count(outcome.values > 0), arms.count(outcome.observed)
        risks = arms.sums(sample.survey * outcome.values) / arms.sums(
            sample.survey * outcome.observed
        )
        analysis.summaries["events"] = [
            {"events": count, "n": size, "crude": risk}
            for count, size, risk in zip(events.by_arm, sizes.by_arm, risks.tolist(), strict=True)
        ]
    return [dict(counts) for counts in analysis.summaries["events"]]


def crude_analysis(sample: Sample, analysis: Analysis) -> Analysis:
    """The observed outcomes with no adjustment, but with any survey weights and clusters."""
    weighting = Weighting(sample.survey * analysis.outcome.observed, sample.survey)
    outcome = replace(analysis.outcome, response_predictors=None)
    estimand = Estimand.of("ATE", sample.arms)
    return analyse(sample, estimand, weighting, outcome, EffectOptions(outcome_model=None))


def on_scale(analysis: Analysis, arm: int, reference: int, scale: str) -> Estimate | None:
    """None for a ratio that an arm without events leaves undefined."""
    if not analysis.has_contrast(arm, reference, scale):
        return None
    return analysis.contrast(arm, reference, scale).estimate


def number_needed(difference: Estimate) -> tuple[float, float, float]:
    """The units treated for one event more or fewer, and its limits.

    If the difference's interval holds 0, there is no upper limit.
    """
    low, high = difference.conf_int()
    nearest = 0.0 if low <= 0 <= high else min(abs(low), abs(high))
    with np.errstate(divide="ignore"):
        value, least, most = 1 / np.abs([difference.value, max(abs(low), abs(high)), nearest])
    return float(value), float(least), float(most)
