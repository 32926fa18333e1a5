"""The table of a 0/1 outcome's risks, crude and adjusted."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display import risks as words
from nnmatch.display.risks import Risks
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.estimation.estimates import Estimate
from nnmatch.estimation.risks import (
    crude_analysis,
    event_counts,
    has_risks,
    number_needed,
    on_scale,
)
from nnmatch.pipeline import Plan
from nnmatch.results.facts import arm_headings, estimate_facts, outcome_words, population
from nnmatch.support.blas import serial_blas
from nnmatch.support.spelling import option

_COLUMNS = [f"{kind}{end}" for kind in ("crude", "adjusted") for end in ("", "_low", "_high")]


@serial_blas()
def risks(
    copies: Sequence[tuple[Plan, Analysis]],
    contrasts: Sequence[Contrast],
    combine: Callable[[Sequence[Estimate | None]], Estimate | None] = itemgetter(0),
) -> Risks:
    """Of one analysis; or of one in each imputation, whose estimates `combine` pools."""
    plan, analysis = copies[0]
    plan.study.rows.require_memory("risks()")
    if not has_risks(analysis):
        raise ValueError(
            "Risks need a 0/1 outcome, without censoring or person-time; use means(), or name the "
            f"level of a two-valued outcome that counts in {option('event')}."
        )
    arms, counts = analysis.arms, event_counts(plan.sample, analysis)
    crude = [crude_analysis(own.sample, adjusted) for own, adjusted in copies]
    both, headings = (crude, [adjusted for _, adjusted in copies]), arm_headings(arms)
    compared = [arm for arm in arms.listed if any(arm in (c.arm, c.reference) for c in contrasts)]
    places = words.percent_places(*(kind[0].means[arm] for kind in both for arm in compared))
    numbers: dict[str, list[float]] = {}
    rows = [["Risk, %", "", "", ""]]

    def add(
        key: str,
        name: str,
        estimates: Sequence[Estimate | None],
        show: Callable[[Any], str],
        figures: Callable[[Estimate], Sequence[float]] = _with_limits,
        arm: int | None = None,
    ) -> None:
        tally = [np.nan] * 2 if arm is None else [counts[arm]["events"], counts[arm]["n"]]
        numbers[key] = tally + [x for e in estimates for x in (figures(e) if e else [np.nan] * 3)]
        cells = [show(estimate and estimate_facts(estimate)) for estimate in estimates]
        rows.append([name, "" if arm is None else words.events(counts[arm]), *cells])

    in_percent = partial(words.risk, places=places, unit="")
    for arm in compared:
        means = [combine([each.mean(arm) for each in kind]) for kind in both]
        add(f"risk_{arms.key(arm)}", headings[arm], means, in_percent, arm=arm)
    for contrast in contrasts:
        pair = contrast.arm, contrast.reference
        tag = f"_{arms.key(contrast.arm)}" if contrasts[1:] else ""
        rows.append([" against ".join(headings[arm] for arm in pair), "", "", ""])
        for key, scale, name, show, figures in (
            ("difference", "difference", "Risk difference, points", in_percent, _with_limits),
            ("ratio", "ratio", "Risk ratio", words.ratio, _with_limits),
            ("odds_ratio", "odds-ratio", "Odds ratio", words.ratio, _with_limits),
            ("nnt", "difference", "Number needed to treat", words.number_needed, number_needed),
        ):
            estimates = [combine([on_scale(each, *pair, scale) for each in kind]) for kind in both]
            add(key + tag, name, estimates, show, figures)

    survey = ", with the survey weights" if plan.sample.has_survey_weights else ""
    treatment = plan.study.labels[plan.study.roles.treatment]
    return Risks(
        f"Risk of {outcome_words(plan, analysis)}, by {treatment}",
        pd.DataFrame(
            list(numbers.values()), pd.Index(numbers, name="measure"), ["events", "n", *_COLUMNS]
        ),
        (
            f"Crude: as observed in the {sum(counts[arm]['n'] for arm in compared):,} rows that "
            f"enter the design and have an outcome{survey}. Adjusted: for {population(plan)}.",
            *_in_matched_sample(copies, {arm: headings[arm] for arm in compared}),
            "The number needed to treat is for one more event if the risk difference is positive, "
            'and for one fewer if it is negative. With "or more", the data allow either.',
        ),
        _rows=rows,
    )


def _in_matched_sample(copies: Sequence[tuple[Plan, Analysis]], arms: dict[int, str]) -> list[str]:
    """Each imputation matches other rows, so several have no one count."""
    plan, analysis = copies[0]
    if plan.weighting.sets is None or copies[1:]:
        return []
    is_used, outcome = (plan.weighting.weights > 0) & analysis.outcome.observed, analysis.outcome
    sizes, events = map(analysis.arms.count, (is_used, is_used & (outcome.values > 0)))
    counts = [f"{name} {events.by_arm[a]:,} / {sizes.by_arm[a]:,}" for a, name in arms.items()]
    return [f"Events / N among the matched rows: {'; '.join(counts)}."]


def _with_limits(estimate: Estimate) -> Sequence[float]:
    return estimate.value, *estimate.conf_int()
