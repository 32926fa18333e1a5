"""The object that `survival` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display.curves import curves_summary
from nnmatch.display.summary import Summarised
from nnmatch.display.survival_plot import survival_plot
from nnmatch.display.table import Text
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.survival.bands import bands, grid
from nnmatch.estimation.survival.curves import Curves
from nnmatch.estimation.survival.endpoints import Endpoint, HazardRatio, RestrictedMean, Risk
from nnmatch.inputs.follow_up import CAUSE, CENSORED, COMPETING, FollowUpRoles
from nnmatch.pipeline import follow
from nnmatch.results.effect import for_sharing
from nnmatch.results.endpoints import announced, effects_in, endpoint_effect, endpoint_effects
from nnmatch.results.facts import design_facts
from nnmatch.results.survival_report import compared, write_report
from nnmatch.support.blas import serial_blas
from nnmatch.support.choices import choose
from nnmatch.support.notes import announce, new_notes, remarks, warnings_in
from nnmatch.support.spelling import option

_DRAWN_STEPS = 1500


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalCurves(Summarised):
    """Each arm's risk over time in the target population, and the effects that follow.

    `Design.survival` returns them. With a `reference` in the design, each effect is a family with a
    row for each other arm.

    Attributes
    ----------
    design : Design
        The design that they were estimated with, without any rows dropped for their follow-up.
    """

    design: Any  # a Design
    _curves: Curves
    _given: EffectOptions  # before the scheme's own outcome model took the default's place

    @property
    def latest(self) -> float:
        """The last time at which every arm is still well observed; in days for durations."""
        return self._curves.latest

    def risk(self, at: Any, *, scale: str = "difference") -> Any:
        """The effect on the chance of having had the event by a time.

        Parameters
        ----------
        at : number or duration, or list of them
            The time, in the unit of the column.
        scale : "difference", "ratio" or "odds-ratio"
            How the arms are compared.

        Returns
        -------
        EndpointEffect
            Its `means()` are the arms' risks. A list of times gives a family.

        Raises
        ------
        ValueError
            If a time is after `latest`.
        """
        title = f"the risk of {self._named.event_name}"
        return announced(self._effects(Risk, at, scale, title), self._curves)

    def restricted_mean(self, at: Any, *, scale: str = "difference") -> Any:
        """The effect on the mean time free of the event, counted up to a time.

        Time after a competing event counts as free of this one.

        Parameters
        ----------
        at : number or duration, or list of them
            The time, in the unit of the column.
        scale : "difference" or "ratio"
            How the arms are compared.

        Returns
        -------
        EndpointEffect
            Its `means()` are the arms' restricted means. A list of times gives a family.

        Raises
        ------
        ValueError
            If a time is after `latest`.
        """
        scale = choose("scale", scale, ("difference", "ratio"))
        title = f"the time free of {self._named.event_name}"
        return announced(self._effects(RestrictedMean, at, scale, title), self._curves)

    def hazard_ratio(self) -> Any:
        """The marginal ratio of the hazards of the cause; it warns if that changes over time.

        Returns
        -------
        EndpointEffect
            Its `std_error` is that of the logarithm.
        """
        found = endpoint_effect(self.design, self._curves, HazardRatio(self._roles), "ratio")
        return announced(found, self._curves)

    def by(self, column: Any, at: Any, *, scale: str = "difference") -> Any:
        """The effect on the risk by one time in each level of a column: ``risk(at).by(column)``."""
        self._curves.checked_time(at)
        return self.risk(at, scale=scale).by(column)

    @serial_blas()
    def compare(self, at: Any, schemes: Any = None, *, scale: str = "difference") -> Any:
        """The effect on the risk by one time, under several schemes.

        Parameters
        ----------
        at, scale
            As in `SurvivalCurves.risk`.
        schemes : list or dict
            As in `compare`. The design's own scheme is always among them.

        Returns
        -------
        Comparison
            A row for each scheme.
        """
        return compared(self.design, self._curves, self._given, at, schemes, scale)

    def to_frame(self, at: Any = None) -> pd.DataFrame:
        """Each arm's curve, as a table.

        Parameters
        ----------
        at : list of numbers or durations
            The times; by default, a grid that follows the events.

        Returns
        -------
        DataFrame
            Indexed by arm and time. `estimate` is the risk; survival is 1 minus it. The 95% limits
            `conf_low` and `conf_high` hold at each time, and `band_low` and `band_high` at all of
            an arm's times together. `n_at_risk` counts rows, without their weights.
        """
        if at is None:
            return self._on_grid.copy()
        return self._frame(np.unique([self._curves.checked_time(time) for time in _listed(at)]))

    def plot(self, ax: Any = None, *, kind: str | None = None, band: bool = False) -> Any:
        """Draw the curves and their 95% intervals, with the numbers at risk beneath.

        Parameters
        ----------
        ax : Matplotlib axes
            Where to draw; a new figure by default.
        kind : "survival" or "risk"
            By default "survival", unless there are competing events.
        band : bool
            Shade the simultaneous band, and not the pointwise intervals.

        Returns
        -------
        Axes
            The Matplotlib axes that were drawn on.
        """
        curves, arms = self._curves, self._curves.sample.arms
        competes = curves.follow_up.n_causes > 1
        kind = choose("kind", kind or ("risk" if competes else "survival"), ("survival", "risk"))
        shown = np.flatnonzero(curves.mass[:, 0].any(axis=0) & (curves.times <= curves.latest))
        shown = shown[:: -(1 + len(shown) // _DRAWN_STEPS)][::-1]
        keys = [arms.key(arm) for arm in range(len(arms))]
        steps = pd.DataFrame(
            curves.mass[:, 0].cumsum(axis=1)[:, shown].T, curves.times[shown], keys
        )
        limits = ["band_low", "band_high"] if band else ["conf_low", "conf_high"]
        roles, labels = self._roles, self.design.study.labels
        event = labels[roles.event] if roles.cause == 1 else roles.event_name
        return survival_plot(
            steps[[keys[arm] for arm in arms.listed]],
            self._on_grid[["estimate", *limits]],
            lambda times: curves.at_risk(times)[arms.listed],
            self._facts() | {"time": labels[roles.time], "event": event},
            kind=kind,
            ax=ax,
        )

    def report(
        self,
        path: Any = None,
        *,
        at: Any = None,
        schemes: Any = None,
        call: str | None = None,
        include: Any = None,
    ) -> str:
        """One self-contained HTML page, with effects at the times `at`; see `nnmatch.report`."""
        return write_report(
            self.design, self._curves, self.to_dict(at), self.plot, path, schemes, call, include
        )

    def to_dict(self, at: Any = None) -> dict[str, Any]:
        """What `summary` says for the times `at`, as plain values."""
        times, curves = self._times(at), self._curves
        asked: dict[str, list[tuple[Endpoint, str]]] = {
            "risks": [(Risk(self._roles, time), "difference") for time in times],
            "risk_ratios": [(Risk(self._roles, time), "ratio") for time in times],
            "restricted_means": [(RestrictedMean(self._roles, times[-1]), "difference")],
            "hazard_ratios": [(HazardRatio(self._roles), "ratio")],
        }
        facts, notes = self._facts(), self.design.notes
        for name, questions in asked.items():
            facts[name] = []
            for endpoint, scale in questions:
                for effect in self._if_defined(endpoint, scale):
                    facts[name].append(effect._facts_alone() | {"at": endpoint.at})
                    facts["variance"] = effect._analysis.covariance.method
                    notes += effect._analysis.notes
        notes = new_notes(notes + curves.follow_up.outcome.notes, ())
        return facts | {"notes": remarks(notes), "warnings": warnings_in(notes)}

    def summary(self, at: Any = None) -> Text:
        """The effects at the times `at`; by default at a round time late in the follow-up."""
        return curves_summary(self.to_dict(at))

    def __getstate__(self) -> dict[str, Any]:
        design = for_sharing(self.design, [self._roles.time, self._roles.event], self._given)
        return vars(self) | {"design": design}

    @property
    def _roles(self) -> FollowUpRoles:
        return self._curves.follow_up.roles

    @property
    def _named(self) -> FollowUpRoles:
        return self._roles.labelled(self.design.study.labels)

    @cached_property
    def _on_grid(self) -> pd.DataFrame:
        return self._frame(grid(self._curves))

    @serial_blas()
    def _frame(self, times: Any) -> pd.DataFrame:
        arms = self._curves.sample.arms
        columns = bands(self._curves, times)._asdict()
        columns["n_at_risk"] = self._curves.at_risk(times).astype(np.int64)
        labels = [[arms.key(arm) for arm in arms.listed], times]
        frame = pd.DataFrame({name: each[arms.listed].ravel() for name, each in columns.items()})
        return frame.set_axis(pd.MultiIndex.from_product(labels, names=["arm", "time"]))

    def _effects(self, kind: type[Endpoint], at: Any, scale: str, title: str) -> Any:
        scale = EffectOptions(scale=scale).scale
        if not np.ndim(at):
            return endpoint_effect(self.design, self._curves, kind(self._roles, at), scale)
        for time in at:
            self._curves.checked_time(time)
        endpoints = [kind(self._roles, time) for time in _listed(at)]
        return endpoint_effects(self.design, self._curves, endpoints, scale, title, "at")

    def _if_defined(self, endpoint: Endpoint, scale: str) -> list[Any]:
        """A summary does without a ratio that is 0 or infinite."""
        try:
            return effects_in(endpoint_effect(self.design, self._curves, endpoint, scale))
        except ValueError:
            if scale == "difference":
                raise
            return []

    def _times(self, at: Any) -> list[float]:
        if at is None:
            return [self._curves.usual_time]
        return sorted({self._curves.checked_time(time) for time in _listed(at)})

    def _facts(self) -> dict[str, Any]:
        curves, roles, arms = self._curves, self._roles, self._curves.sample.arms
        models, counts = curves.models, curves.counts.ended.sum(axis=2).astype(int)
        endings = [
            {
                "arm": arms.key(arm),
                "events": int(counts[arm, CAUSE]),
                "competing": int(counts[arm, COMPETING:].sum()),
                "censored": int(counts[arm, CENSORED]),
            }
            for arm in arms.listed
        ]
        facts = design_facts(self.design)
        if self.design.study.labels.of([roles.time, roles.event]):
            own = {roles.time: self._named.time, roles.event_name: self._named.event_name}
            facts["labels"] = facts.get("labels", {}) | own
        return facts | {
            "time": roles.time,
            "unit": "days" if curves.follow_up.is_duration else None,
            "event": roles.event_name,
            "latest": curves.latest,
            "endings": endings,
            "outcome_model": models.event_model if models else "none",
            "censoring": models.censoring_model if models else "depends on the arm alone",
        }


@serial_blas()
def followed(design: Any, roles: FollowUpRoles, effect: EffectOptions) -> tuple[Any, Curves]:
    """The curves, and their design, which is another if rows had to be dropped."""
    plan, curves = follow(design.whole, design.options, roles, effect, design)
    announce(new_notes(plan.notes + curves.follow_up.outcome.notes, design.notes))
    return design.of(plan), curves


def survival_curves(design: Any, roles: FollowUpRoles, effect: EffectOptions) -> SurvivalCurves:
    return SurvivalCurves(*followed(design, roles, effect), effect)


def _listed(at: Any) -> list[Any]:
    times = list(at) if np.ndim(at) else [at]
    if not times:
        raise ValueError(f"{option('at')} must list at least one time.")
    return [time.item() if isinstance(time, np.floating | np.int64) else time for time in times]
