"""What every result offers: one estimate with its uncertainty, or a family of them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display import plots
from nnmatch.display.export import Grid
from nnmatch.display.summary import Summarised, estimate_lines, render
from nnmatch.display.table import Exportable, Table, Text
from nnmatch.estimation.analysis import Analysis, Contrast
from nnmatch.estimation.covariance import outer_products
from nnmatch.estimation.estimates import Estimate, Estimates
from nnmatch.inputs.rows import Rows
from nnmatch.inputs.sample import Groups
from nnmatch.pipeline import Plan
from nnmatch.results.facts import estimate_facts
from nnmatch.support.blocks import add_up, group_sums
from nnmatch.support.spelling import brief, some


class Inference(Summarised, Exportable):
    """An estimate with its uncertainty. Every result that holds one estimate has these."""

    @property
    def _estimate(self) -> Estimate:
        raise NotImplementedError

    @property
    def estimate(self) -> float:
        """The estimate itself; on the ratio scales it is the ratio, not its logarithm."""
        return self._estimate.value

    @property
    def std_error(self) -> float:
        """The standard error; on the ratio scales, that of the estimate's logarithm."""
        return self._estimate.std_error

    @property
    def p_value(self) -> float:
        """The two-sided p-value against 0, or against 1 on the ratio scales."""
        return self._estimate.p_value

    @property
    def degrees_of_freedom(self) -> float:
        """Those of the t behind the interval and the p-value: infinite, except after pooling."""
        return self._estimate.degrees_of_freedom

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The confidence interval.

        Parameters
        ----------
        alpha : float
            The chance that it misses; 0.05 gives a 95% interval.

        Returns
        -------
        tuple of float
            The lower and the upper limit.
        """
        return self._estimate.conf_int(alpha)

    def to_frame(self) -> pd.DataFrame:
        """One row, with the estimate, its standard error, its 95% limits and its p-value."""
        return pd.DataFrame([self._estimate.row()], [self._title])

    def grid(self, for_paper: bool = True) -> Grid:
        """What every format is written from."""
        scale = "ratio" if self._estimate.is_ratio else "difference"
        table = Table(self._title, self.to_frame(), _labels=self._labels, _scale=scale)
        return table.grid(for_paper)

    @property
    def _title(self) -> str:
        raise NotImplementedError

    @property
    def _labels(self) -> Mapping[Hashable, str]:
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class Quantity(Inference):
    """A titled estimate, such as one arm's mean."""

    title: str
    _value: Estimate

    @property
    def _estimate(self) -> Estimate:
        return self._value

    @property
    def _title(self) -> str:
        return self.title

    def summary(self) -> Text:
        """The estimate and its interval, in the words that printing shows."""
        return render(self.title, estimate_lines(estimate_facts(self._value)))


@dataclass(frozen=True, repr=False, eq=False)
class Family(Table):
    """Several effects with their joint covariance. Index it by a row's label for that effect.

    Iterating gives the labels. `to_frame()` has the columns `estimate`, `std_error`, `conf_low`,
    `conf_high` and `p_value`.
    """

    _members: dict[Hashable, Any] = field(kw_only=True)
    _estimates: Estimates = field(kw_only=True)  # in the order of the members
    _scale: str = field(kw_only=True)

    def __getitem__(self, label: Hashable) -> Any:
        if label in self._members:
            return self._members[label]
        raise KeyError(f"There is no effect for {brief(label)}; use one of {some(self)}.")

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the estimates, or of their logarithms on the ratio scales."""
        labels = self._frame.index
        estimated = labels[self._frame["estimate"].notna()]
        matrix = pd.DataFrame(self._estimates.covariance, estimated, estimated, copy=True)
        return matrix.reindex(index=labels, columns=labels)

    def plot(self, ax: Any = None) -> Any:
        """Draw a forest plot, on `ax` or a new figure, and return the axes."""
        return plots.forest(self._labelled(self._frame), scale=self._scale, ax=ax)

    def _pooled(self, plain: Family, copies: Sequence[Any], pool: Any) -> Family:
        """Add what this kind has beyond the `plain` estimates. `pool` combines other parts."""
        return plain

    def _printed(self) -> pd.DataFrame:
        frame = self._frame.drop(columns="error", errors="ignore")
        return frame.drop(columns="p_value") if self._scale == "mean" else frame


def arm_means(plan: Plan, analysis: Analysis, arms: Sequence[int]) -> Family:
    """The target population's mean outcome in each of these arms."""
    title = f"Mean of {plan.study.labels[analysis.outcome.name]}"
    means = [analysis.mean(arm) for arm in arms]
    labels = [analysis.arms.key(arm) for arm in arms]
    return Family(
        title,
        pd.DataFrame([mean.row() for mean in means], pd.Index(labels, name="arm")),
        _members={
            label: Quantity(f"{title} in {analysis.arms.title(arm)}", mean)
            for label, arm, mean in zip(labels, arms, means, strict=True)
        },
        _estimates=analysis.jointly(means, np.eye(len(analysis.arms))[list(arms)]),
        _scale="mean",
    )


def jointly(fits: Sequence[tuple[Plan, Analysis, Contrast]]) -> Estimates:
    """Contrasts from several analyses of one table, correlated as their influence is."""
    influence = [analysis.influence_on(contrast) for _, analysis, contrast in fits]
    rows, clusters = fits[0][0].study.rows, fits[0][1].outcome.clusters
    if any(plan.study.rows is not rows for plan, _, _ in fits):
        influence = [
            plan.study.rows.on_input_rows(values)
            for (plan, _, _), values in zip(fits, influence, strict=True)
        ]
        names = fits[0][1].options.cluster
        clusters = Rows(rows.table, rows.runtime).groups(names) if names else None
        if not names and (units := rows.units.get(fits[0][1].outcome.name)) is not None:
            clusters = Groups(units + 1, int(units.max()) + 2)
    if clusters is not None:
        influence = [group_sums(clusters.codes, values, clusters.count) for values in influence]
    products = add_up(lambda *columns: outer_products(np.array(columns)), *influence)
    return Estimates.correlated([contrast.estimate for _, _, contrast in fits], products)
