"""A study's rows as arrays, which is all that the models, designs and formulas see of it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nnmatch.inputs.arms import Arms, Estimand
from nnmatch.inputs.covariates import Covariates
from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.blocks import gathered, group_sums, look_up
from nnmatch.support.runtime import Runtime
from nnmatch.support.spelling import brief


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' values, such as exact strata or clusters."""

    codes: Ints  # per row
    count: int = 1
    columns: tuple[Hashable, ...] = ()
    values: tuple[Any, ...] = ()  # for each column, an array with its value in each group

    def describe(self, group: int) -> str:
        pairs = zip(self.columns, self.values, strict=True)
        return ", ".join(f"{name}={brief(values[group])}" for name, values in pairs)


@dataclass(frozen=True, eq=False)
class Sample:
    arms: Arms
    covariates: Covariates
    strata: Groups
    survey: Floats  # the survey weights, with mean 1
    has_survey_weights: bool = False
    is_on_cluster: bool = False
    lottery: Floats | None = None  # on a cluster, a uniform random number for each row

    def __len__(self) -> int:
        return int(self.arms.sizes.sum())

    @property
    def runtime(self) -> Runtime:
        return self.covariates.runtime

    @property
    def given_survey(self) -> Floats | None:
        return self.survey if self.has_survey_weights else None

    def target(self, estimand: Estimand) -> Floats:
        """Each row's weight in the population that the estimand is about."""
        if estimand.population is None:
            return self.survey
        return self.survey * self.arms.members[estimand.population]  # type: ignore[no-any-return]

    @cached_property
    def stratum_counts(self) -> Ints:
        """Shape (strata, arms)."""
        if self.strata.count == 1:
            return self.arms.sizes[None]
        cells = self.strata.codes * len(self.arms) + self.arms.codes
        counts = group_sums(cells, None, self.strata.count * len(self.arms))
        return counts.astype(np.int64).reshape(-1, len(self.arms))

    def drawn(self, per_arm: int) -> Bools | None:
        """On a cluster, about this many rows of each arm; in memory None, which stands for all."""
        if self.lottery is None:
            return None
        return self.lottery <= look_up(per_arm / self.arms.sizes, self.arms.codes)  # type: ignore[no-any-return]

    def in_memory(self, drawn: Bools | None) -> Sample:
        """The `drawn` rows, for steps that are not sums."""
        if drawn is None:
            return self
        values, arm, strata, survey = gathered(
            drawn, self.covariates.values.T, self.arms.codes, self.strata.codes, self.survey
        )
        return Sample(
            replace(self.arms, codes=arm),
            Covariates(np.asfortranarray(values.T), self.covariates.encoding, self.runtime),
            replace(self.strata, codes=strata),
            survey,
            self.has_survey_weights,
        )
