"""Effects on a risk, a restricted mean, a hazard or a quantile; alone, and in families."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nnmatch.display.curves import endpoint_summary
from nnmatch.display.summary import analysis_lines, render
from nnmatch.display.table import Table, Text, nested_index, number
from nnmatch.estimation.analysis import Analysis
from nnmatch.estimation.sensitivity import e_values
from nnmatch.estimation.survival.curves import Curves
from nnmatch.estimation.survival.endpoints import Endpoint, HazardRatio, Quantile
from nnmatch.results.effect import Effect
from nnmatch.results.effects import ArmEffects
from nnmatch.results.facts import analysis_facts, contrast_facts
from nnmatch.results.family import Family, jointly
from nnmatch.support.blas import serial_blas
from nnmatch.support.notes import announce, new_notes, warnings_in
from nnmatch.support.spelling import option, some

MAX_ENDPOINTS = 200
_RARE = 0.15  # a risk below which a hazard ratio passes for a risk ratio


@dataclass(frozen=True, repr=False, eq=False)
class EValues(Table):
    """How strong an unmeasured confounder must be, as a risk ratio, to explain an effect away.

    Attributes
    ----------
    e_value, e_value_limit : float
        For the estimate, and for the end of its 95% interval that is nearest no effect.
    """

    e_value: float = field(kw_only=True)
    e_value_limit: float = field(kw_only=True)  # for the 95% interval's end nearest no effect


@dataclass(frozen=True, eq=False, repr=False)
class EndpointEffect(Effect):
    """An `Effect` on a risk by some time, a restricted mean, a hazard or a quantile.

    `by` and `over_matches` estimate the arms' curves anew. It has no `curve`, `risks` or `report`.
    """

    @property
    def _endpoint(self) -> Endpoint:
        endpoint = self._analysis.outcome.name
        assert isinstance(endpoint, Endpoint)
        return endpoint

    @property
    def _outcome_columns(self) -> list[Hashable]:
        return self._endpoint.columns

    def means(self) -> Family:
        """Each arm's risk, restricted mean or quantile in the target population."""
        if isinstance(self._endpoint, HazardRatio):
            raise ValueError("A hazard ratio has no mean for each arm; use risk(at=...).means().")
        return replace(super().means(), title=f"By arm: {self.design.study.labels[self._endpoint]}")

    def sensitivity(self, **options: Any) -> Any:
        """As in `Effect.sensitivity`. A hazard ratio has only `EValues`, and a quantile nothing."""
        if isinstance(self._endpoint, Quantile):
            raise ValueError("There is no sensitivity analysis for a quantile; use the mean's.")
        if not isinstance(self._endpoint, HazardRatio):
            return super().sensitivity(**options)
        if options:
            raise ValueError(
                f"A hazard ratio has only E-values, which take no {some(options)}; for bounds, "
                "use the sensitivity of a risk."
            )
        effect, basis = self._estimate, "as a risk ratio, since the event is rare"
        if self._analysis.summaries["risk"] >= _RARE:
            # VanderWeele and Ding's conversion, applied to the estimate and to its nearer limit.
            size, multiple = abs(effect.center), ndtri(0.975)
            center = _as_log_risk_ratio(size)
            limit = _as_log_risk_ratio(size - multiple * effect.std_error)
            effect = replace(effect, center=center, std_error=(center - limit) / multiple)
            basis = "converted to a risk ratio, since the event is common"
        value, limit = e_values(effect, 1.0)
        return EValues(
            f"Sensitivity of the hazard ratio {number(self.estimate)} to an unmeasured confounder",
            pd.DataFrame({"e_value": [value, limit]}, ["estimate", "95% interval"]),
            (f"The hazard ratio is {basis}.",),
            e_value=value,
            e_value_limit=limit,
        )

    def to_dict(self) -> dict[str, Any]:
        names = {"outcome": str(self._endpoint), "statistic": self._endpoint.statistic}
        return self._facts_alone() | analysis_facts(self.design, self._analysis) | names

    def _facts_alone(self) -> dict[str, Any]:
        facts = contrast_facts(self._analysis, self._contrast)
        if isinstance(self._endpoint, HazardRatio):
            del facts["mean_treated"], facts["mean_control"]
        return facts

    def to_frame(self) -> pd.DataFrame:
        return super().to_frame().rename(index=str)

    def summary(self) -> Text:
        outcome = self.design.study.labels[self._endpoint]
        return endpoint_summary(self.to_dict() | {"outcome": outcome})

    def report(self, *_: Any, **__: Any) -> NoReturn:
        """Refused: the report is that of the whole curves."""
        _refuse_report()


@dataclass(frozen=True, repr=False, eq=False)
class EndpointArms(ArmEffects):
    """An `ArmEffects` for a risk by some time, a restricted mean, a hazard or a quantile."""

    def means(self) -> Family:
        """Each arm's risk, restricted mean or quantile in the target population."""
        return replace(super().means(), title=self._first.means().title)

    def to_dict(self) -> dict[str, Any]:
        test = {"statistic": self.statistic, "p_value": self.p_value}
        return {"effects": [self[arm].to_dict() for arm in self], **test}

    def summary(self) -> Text:
        facts = self._first.to_dict()
        lines = {"Population": facts["population"], **analysis_lines(facts)}
        return render(f"{Table.__repr__(self)}\n", lines, facts["notes"], facts["warnings"])

    def report(self, *_: Any, **__: Any) -> NoReturn:
        """Refused: the report is that of the whole curves."""
        _refuse_report()


@dataclass(frozen=True, repr=False, eq=False)
class EndpointEffects(Family):
    """The effects at several times, or at several quantiles. Index it by one of those.

    With several arms the rows are labelled (time, arm), and a time gives its arms' family.
    """

    _by_label: dict[Hashable, Any] = field(kw_only=True)

    def __getitem__(self, label: Hashable) -> Any:
        return self._by_label[label] if label in self._by_label else super().__getitem__(label)

    def to_dict(self) -> dict[str, Any]:
        """Under `effects`, each row's own plain values."""
        return {"effects": [effect.to_dict() for effect in self._members.values()]}


@serial_blas()
def endpoint_effect(design: Any, curves: Curves, endpoint: Endpoint, scale: str) -> Any:
    """An effect, or a family of them if the design has a `reference`."""
    analysis = endpoint.analyse(curves)
    return as_effect(design, replace(analysis, options=replace(analysis.options, scale=scale)))


def as_effect(design: Any, analysis: Analysis) -> Any:
    if analysis.arms.names:
        return EndpointEffect(design, analysis, analysis.contrast(1))
    return EndpointArms.of(design, analysis, EndpointEffect)


@serial_blas()
def endpoint_effects(
    design: Any, curves: Curves, endpoints: Sequence[Endpoint], scale: str, title: str, axis: str
) -> EndpointEffects:
    """`axis` is the option that lists the endpoints."""
    labels = [endpoint.at for endpoint in endpoints]
    if not 0 < len(set(labels)) == len(labels) <= MAX_ENDPOINTS:
        raise ValueError(
            f"{option(axis)} must list from 1 to {MAX_ENDPOINTS} values, each once, and it has "
            f"{some(labels) or 'none'}."
        )
    by_label = {each.at: endpoint_effect(design, curves, each, scale) for each in endpoints}
    members, treatment = dict(by_label), design.study.roles.treatment
    index = pd.Index(labels, name=axis)
    if not curves.sample.arms.names:
        members = {(at, arm): found[arm] for at, found in by_label.items() for arm in found}
        index = nested_index(members, [axis, treatment])
    notes = new_notes((note for each in members.values() for note in each._analysis.notes), ())
    return EndpointEffects(
        f"{design.estimand} of {design.study.labels[treatment]} on {title} ({scale})",
        pd.DataFrame([effect._estimate.row() for effect in members.values()], index),
        tuple(f"Warning: {text}" for text in warnings_in(notes)),
        _labels=design.study.labels.of([treatment]),
        _members=members,
        _estimates=jointly([(design, e._analysis, e._contrast) for e in members.values()]),
        _scale=scale,
        _by_label=by_label,
    )


def effects_in(result: Any) -> list[EndpointEffect]:
    """The effects of a family, or the one effect."""
    return list(result._members.values()) if isinstance(result, Family) else [result]


def announced(result: Any, curves: Curves) -> Any:
    """The result, after issuing the warnings that its curves did not have."""
    analyses: list[Analysis] = [effect._analysis for effect in effects_in(result)]
    notes = (note for analysis in analyses for note in analysis.notes)
    announce(new_notes(notes, curves.follow_up.outcome.notes))
    return result


def _as_log_risk_ratio(log_hazard_ratio: float) -> float:
    root = np.exp(log_hazard_ratio / 2)
    return float(np.log((1 - 0.5**root) / (1 - 0.5 ** (1 / root))))


def _refuse_report() -> NoReturn:
    raise ValueError(
        "A report is about a mean or about whole survival curves; call report() on the result of "
        "estimate_effect or of design.survival."
    )
