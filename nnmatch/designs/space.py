"""Where matching places the units: coordinates for a metric, and the calipers around each."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from nnmatch.assignment.units import Units
from nnmatch.designs.base import Request
from nnmatch.designs.calipers import LOGIT, gauges
from nnmatch.designs.inverse_propensity import separation_remedy
from nnmatch.designs.options import SCORES
from nnmatch.designs.propensity import propensity_of
from nnmatch.inputs.sample import Sample
from nnmatch.inputs.study import Study
from nnmatch.learners.canonical import canonical_order
from nnmatch.learners.index.propensity import Propensity
from nnmatch.neighbors.metric import Metric
from nnmatch.neighbors.points import TIE_GROWTH, Points
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.notes import Note, Notes

_RARE_SHARE = 0.1  # of the target, up to which a separated logit still ranks the other rows


class Space:
    """The sample's rows as they come. Everything is computed when it is first needed."""

    order: Ints | slice = slice(None)  # of the sample's rows here
    place: Ints | slice = slice(None)  # of each of them in that order

    def __init__(self, request: Request, metric: str) -> None:
        self.request, self.metric, self.sample = request, metric, request.sample
        caliper = request.options.caliper
        self._widths = caliper if isinstance(caliper, dict) else {}
        self._gauges = gauges(request.study, self._widths) if self._widths else {}
        self.notes: Notes = ()

    @property
    def asks(self) -> Bools:
        """The units of the target population."""
        return self.sample.target(self.request.estimand) > 0

    @cached_property
    def propensity(self) -> Propensity:
        """A few rows of certain treatment, as rare levels give, take the most extreme matches."""
        model, in_target = self._fit(), self.asks
        certain, cause = model.separation("treatment")
        must_match = in_target & (self.request.options.caliper is None and model.fit is not None)
        n_affected = np.count_nonzero(certain & must_match)
        if certain.all() or n_affected > _RARE_SHARE * np.count_nonzero(in_target):
            model.refuse_separation(must_match, "treatment", separation_remedy())
        if not n_affected:
            return model
        text = (
            f"The treatment is certain for {self.sample.arms.count(certain)}, as {cause}. "
            "Their matches are the nearest scores in the other arm."
        )
        self.notes += (Note("separation", text),)
        # The coefficients are not finite, so no variance can allow for their fit.
        return replace(model, fit=None)

    @property
    def used_propensity(self) -> Propensity | None:
        """None if nothing has asked for the `propensity`, which is then not fitted."""
        return vars(self).get("propensity")

    @cached_property
    def logit(self) -> Floats:
        model = self.propensity
        return np.log(np.maximum(model.score, 1e-12) / np.maximum(model.complement, 1e-12))

    @cached_property
    def points(self) -> Points:
        sample, strata = self.sample, self.sample.strata.codes
        if self.metric == "logit":
            # The logit's rounding is relative to the terms that it is a sum of.
            return Points(
                self.logit[:, None].copy(), 8 * TIE_GROWTH * (1 + abs(self.logit)), strata
            )
        if self.metric == "propensity":
            chances = self.propensity.chances  # with several arms, each is a coordinate
            chances = chances[1:] if len(chances) == 2 else chances
            return Points(chances.T.copy(), TIE_GROWTH * chances.sum(axis=0), strata)
        metric = Metric.learn(self.metric, sample.covariates, sample.arms)
        return metric.points(sample.covariates.values, strata, sample.runtime)

    def logit_width(self, standard_deviations: float) -> float:
        return standard_deviations * float(self.logit.std(ddof=1))

    @cached_property
    def units(self) -> Units:
        caliper, found = self.request.options.caliper, list(self._gauges.values())
        on_logit = self._widths.get(LOGIT)
        reach = caliper if isinstance(caliper, float) else np.inf
        if self.metric in SCORES and isinstance(caliper, float):
            on_logit, reach = caliper, np.inf
        if isinstance(on_logit, float) and self.metric == "logit":
            reach = self.logit_width(on_logit)
        elif isinstance(on_logit, float):
            found.append((self.logit, self.logit_width(on_logit)))
        if not found:
            return Units.of(self.points, reach)
        columns, widths = zip(*found, strict=True)
        return Units.of(self.points, reach, np.column_stack(columns), np.array(widths))

    def _fit(self) -> Propensity:
        return self.request.propensity()


class SeededSpace(Space):
    """The rows in a random order that depends on the design's own columns and the seed.

    Without replacement one tie, or one rounding error, can change every later pair. So the scales
    and the propensity are computed in this order too, and agree to the last bit however the table
    is sorted.
    """

    order: Ints

    def __init__(self, request: Request, metric: str) -> None:
        super().__init__(request, metric)
        sample, study = request.sample, request.study
        strata = _strata_by_label(study)
        others = [strata.astype(np.float64)] if sample.strata.count > 1 else []
        others += [sample.survey] if sample.has_survey_weights else []
        others += [values for values, _ in self._gauges.values()]
        others += [_as_numbers(study, name) for name in request.options.score_columns]
        order = _seeded_order(study, others)
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        self.order, self.place = order, place
        self.sample = Sample(
            replace(sample.arms, codes=sample.arms.codes[order]),
            sample.covariates[order],
            replace(sample.strata, codes=strata[order], columns=(), values=()),
            sample.survey[order],
            sample.has_survey_weights,
        )
        self._gauges = {
            name: (values[order], width) for name, (values, width) in self._gauges.items()
        }

    def _fit(self) -> Propensity:
        return propensity_of(self.request.study, self.request.options, (self.sample, self.order))


def _seeded_order(study: Study, others: list[Floats]) -> Ints:
    """Rows that are equal in all of the design's columns are told apart by their identifiers."""
    sample, labels = study.sample, study.rows.identifiers()
    values, arm = sample.covariates.values, sample.arms.codes
    if labels.is_monotonic_increasing:
        return canonical_order(values, arm, sample.runtime, *others)[0]
    rows = np.argsort(pd.factorize(labels, sort=True)[0], kind="stable")
    columns = (column[rows] for column in others)
    order, _ = canonical_order(sample.covariates[rows].values, arm[rows], sample.runtime, *columns)
    return rows[order]


def _strata_by_label(study: Study) -> Ints:
    """The sample numbers its strata as they first appear, which depends on the rows' order."""
    strata = np.zeros(len(study.sample), np.int64)
    for name in study.roles.exact:
        codes, labels = study.rows.levels(name)
        strata = pd.factorize(strata * (len(labels) + 1) + codes + 1, sort=True)[0]
    return strata


def _as_numbers(study: Study, name: Hashable) -> Floats:
    field = study.rows.field(name)
    return field.numbers if field.holds_numbers else field.levels[0].astype(np.float64)
