"""An effect along a continuous column."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display.effect_plots import effect_curve
from nnmatch.display.table import number
from nnmatch.estimation.analysis import Analysis, Contrast, analyse
from nnmatch.estimation.curve import (
    MOST_KNOTS,
    MeanCurves,
    default_knots,
    knot_shares,
    natural_spline,
    quantiles,
)
from nnmatch.estimation.estimates import Estimates
from nnmatch.inputs.arms import Arms
from nnmatch.inputs.columns import measurements
from nnmatch.inputs.modifiers import read_modifier
from nnmatch.pipeline import Plan
from nnmatch.results.family import Family, Quantity
from nnmatch.results.subgroups import is_of_column
from nnmatch.support.arrays import Floats
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import whole_number
from nnmatch.support.notes import Note, Notes, across_copies
from nnmatch.support.runtime import shows_progress
from nnmatch.support.spelling import advice, brief, option, setting, some

MAX_POINTS = 500
_POINTS, _OUTER_SHARE = 32, 0.05
_VALUES_PER_KNOT = 2  # distinct ones, in each arm, unless it has every value of the column


@dataclass(frozen=True, repr=False, eq=False)
class Curve(Family):
    """The effect along a numeric column, a row for each value. Index it by one for its effect.

    The intervals hold one at a time, and the band from `band_low` to `band_high` at all the values
    at once.

    Attributes
    ----------
    p_value : float
        Of the test that the effect is the same at all the values.
    """

    p_value: float = field(kw_only=True)
    _findings: Notes = field(kw_only=True)

    @classmethod
    def of(cls, family: Family, findings: Notes) -> Curve:
        """Add the band, and the test of a constant effect."""
        estimates, frame = family._estimates, family._frame
        band = pd.DataFrame(estimates.band(), list(family), ["band_low", "band_high"])
        chance = estimates.constancy_test()
        notes = ["The band covers the effect at all these values at once, with chance 95%."]
        if np.isfinite(chance):
            tested = f"p = {number(chance, 2)}" if chance >= 0.001 else "p < 0.001"
            notes.insert(0, f"Test of a constant effect: {tested}.")
        notes += [*(note.text for note in findings), *family.notes]
        family = replace(family, _frame=frame.join(band), notes=tuple(notes))
        return cls(**vars(family), p_value=chance, _findings=findings)

    def plot(self, ax: Any = None) -> Any:
        """Draw the effect against the column, with its intervals and band; return the axes."""
        name = self._frame.index.name
        title = self._labels.get(name, name)
        return effect_curve(self._frame, title, scale=self._scale, ax=ax)

    def _pooled(self, plain: Family, copies: Sequence[Curve], pool: Any) -> Curve:
        return Curve.of(plain, across_copies([copy._findings for copy in copies]))

    def _printed(self) -> pd.DataFrame:
        index = self._frame.index
        labels = [f"{value:,.12g}" for value in index]
        return self._frame.set_axis(pd.Index(labels, name=index.name))


@serial_blas()
@shows_progress("estimating the curve")
def curve(
    plan: Plan, analysis: Analysis, contrast: Contrast, column: Any, at: Any, knots: int | None
) -> Curve:
    study, arms, pair = plan.study, plan.sample.arms, [contrast.arm, contrast.reference]
    study.rows.require_memory("curve()")
    if not is_of_column(plan, analysis):
        raise ValueError(
            "A curve is for the effect on a column's mean; here use `by`, on groups of the values."
        )
    name, own, notes = read_modifier(study, column, analysis.outcome.name, "curve")
    values = measurements(own, "curve's column")
    is_known = ~np.isnan(values)
    target, weights = plan.weighting.target * is_known, analysis.weights * is_known
    by_arm = {arm: np.unique(values[arms.members[arm] & (weights > 0)]) for arm in pair}
    count = default_knots(analysis, pair) if knots is None else _given_knots(knots)
    places = _places(name, values, target, count, by_arm, arms)
    points = _points(name, at, values, target, by_arm)

    if analysis.fit is None:  # it was too large to keep
        analysis = analyse(
            plan.sample, plan.population, plan.weighting, analysis.outcome, analysis.options
        )
    basis = natural_spline(places, np.where(is_known, values, places[0]))
    curves = MeanCurves.fit(analysis, pair, basis, target, weights, plan.sample.runtime)
    terms = natural_spline(places, np.array(points, np.float64))
    found = {
        x: fit for x, each in zip(points, terms, strict=True) if (fit := curves.contrast(each))
    }
    scale = analysis.options.scale
    if lacking := [x for x in points if x not in found]:
        text = (
            f"There is no {scale} at {some(lacking)}, where an arm's estimated mean is out of "
            f"range; use {setting('scale', 'difference')} or fewer {option('knots')}."
        )
        if not found:
            raise ValueError(text)
        notes += (Note("undefined points", text, facts=tuple(lacking)),)

    named = study.labels
    treatment = named[study.roles.treatment]
    if not arms.names:
        treatment += f" = {arms.labels[pair[0]]} against {arms.labels[pair[1]]}"
    title = f"{plan.population.name} of {treatment} on {named[analysis.outcome.name]} ({scale})"
    slopes = np.array([each for _, each in found.values()])
    rows = [found[x][0].row() if x in found else {} for x in points]
    family = Family(
        f"{title}, along {named[name]}",
        pd.DataFrame(rows, pd.Index(points, name=name)),
        _labels=named.of([name]),
        _members={x: Quantity(f"{title} at {name} = {x}", fit[0]) for x, fit in found.items()},
        _estimates=Estimates.correlated(
            [estimate for estimate, _ in found.values()], slopes @ curves.products() @ slopes.T
        ),
        _scale=scale,
    )
    shape = f"a natural cubic spline with {len(places)} knots" if places[2:].size else "a line"
    return Curve.of(family, (Note("spline", f"The curve is {shape}.", facts=len(places)), *notes))


def _given_knots(knots: int) -> int:
    if whole_number("knots", knots, 2, also="None") > MOST_KNOTS:
        raise ValueError(f"{setting('knots', knots)} is above the limit; use 2 to {MOST_KNOTS}.")
    return int(knots)


def _places(
    name: Hashable,
    values: Floats,
    target: Floats,
    count: int,
    by_arm: dict[int, Floats],
    arms: Arms,
) -> Floats:
    """The knots: at quantiles of the target population, and fewer where those coincide."""
    values, weights = values[target > 0], target[target > 0]
    distinct = np.unique(values)
    if len(distinct) < 3:
        subgroups = advice(in_python="`by`", on_command_line=setting("by", name))
        raise ValueError(
            f"A curve needs at least 3 values of {brief(name)}, and the population has "
            f"{len(distinct)}; use {subgroups}."
        )
    places = np.unique(quantiles(values, weights, knot_shares(count)))
    places = places if len(places) > 1 else distinct[[0, -1]]
    for arm, own in by_arm.items():
        if len(own) < min(_VALUES_PER_KNOT * len(places), len(distinct)):
            raise ValueError(
                f"The {arms.units(arm)} have {len(own)} values of {brief(name)}, too few for "
                f"{len(places)} knots; use fewer {option('knots')}, or subgroups."
            )
    return places


def _points(
    name: Hashable, at: Any, values: Floats, target: Floats, by_arm: dict[int, Floats]
) -> list[float]:
    """Where the effect is wanted. Both arms and the population must reach there."""
    values, weights = values[target > 0], target[target > 0]
    low = max(values.min(), *(own[0] for own in by_arm.values()))
    high = min(values.max(), *(own[-1] for own in by_arm.values()))
    if at is None:
        first, last = quantiles(values, weights, np.array([_OUTER_SHARE, 1 - _OUTER_SHARE]))
        first, last = (max(first, low), min(last, high)) if first < last else (low, high)
        if first >= last:
            raise ValueError(f"The arms share no range of {brief(name)}; use another column.")
        return _round_values(np.unique(values), first, last)
    points = np.array([at] if np.isscalar(at) else list(at))
    if points.ndim != 1 or points.dtype.kind not in "fiu" or not 0 < len(points) <= MAX_POINTS:
        raise ValueError(f"{option('at')} must list 1 to {MAX_POINTS:,} numbers, not {brief(at)}.")
    if len(outside := points[~((points >= low) & (points <= high))]):
        raise ValueError(
            f"{option('at')} has {some(outside)}, but the arms can be compared only where "
            f"{brief(name)} is from {low:,.6g} to {high:,.6g}; use values in that range."
        )
    return list(dict.fromkeys(points.tolist()))


def _round_values(distinct: Floats, first: float, last: float) -> list[float]:
    """The column's own values if they are few, and otherwise round steps."""
    if len(own := distinct[(distinct >= first) & (distinct <= last)]) <= _POINTS:
        return own.tolist() or [first, last]
    power = 10 ** np.floor(np.log10((last - first) / _POINTS))
    step = next(n * power for n in (1, 2, 2.5, 5, 10) if last - first <= n * power * _POINTS)
    multiples = np.arange(np.ceil(first / step), np.floor(last / step) + 1)
    return [float(f"{value:.15g}") for value in step * multiples + 0.0]


def shared_points(curves: Sequence[Curve]) -> list[float]:
    """The first curve's values, as far as the others reach."""
    indexes = [each._frame.index for each in curves]
    low, high = max(index.min() for index in indexes), min(index.max() for index in indexes)
    return [value for value in indexes[0] if low <= value <= high]
