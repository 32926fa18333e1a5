"""What `pool` and `missing="impute"` return: effects and families over several imputations."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.display import plots
from nnmatch.display.summary import (
    Facts,
    arms_summary,
    effect_summary,
    estimate_lines,
    render,
)
from nnmatch.display.table import Table, Text, number, p_value
from nnmatch.estimation.estimates import Estimate
from nnmatch.estimation.pooling import PooledEstimates, Pooling, rubin
from nnmatch.imputation import Fits
from nnmatch.results.curve import Curve, shared_points
from nnmatch.results.design import Design
from nnmatch.results.diagnostics import Balance
from nnmatch.results.effect import Effect
from nnmatch.results.effects import ArmEffects, OutcomeEffects, adjusted, effects_of
from nnmatch.results.facts import estimate_facts
from nnmatch.results.family import Family, Inference, Quantity
from nnmatch.results.pooled_paper import PooledPaper
from nnmatch.results.subgroups import announced
from nnmatch.support.notes import Notes, across_copies, announce, remarks, warnings_in
from nnmatch.support.spelling import brief

_TOLERATED_NOISE = 0.2  # of the standard error, as the Monte Carlo error of the estimate


def pool(results: Iterable[Any], *, complete_df: float | None = None) -> Any:
    """Combine the same analysis of several imputed tables, by Rubin's rules.

    Ratios are pooled as logarithms. Intervals and p-values use Student's t, with the small-sample
    degrees of freedom of Barnard and Rubin.

    Parameters
    ----------
    results : list of effects, or of families
        One for each imputed table. An effect is anything with `estimate` and `std_error`.
    complete_df : float
        The degrees of freedom if nothing were missing, as `dfcom` in R's mice. For a treatment
        effect it is by default the number of rows less the number of arms, and otherwise infinite.

    Returns
    -------
    Pooled
        It is a `PooledEffect` for treatment effects, and a family if families were given.

    Raises
    ------
    ValueError
        If there are fewer than two results, or they do not estimate the same thing.

    References
    ----------
    Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple imputation.
    Biometrika 86, 948-955.

    Examples
    --------
    >>> import nnmatch
    >>> from types import SimpleNamespace
    >>> fits = [SimpleNamespace(estimate=value, std_error=1.0) for value in (1, 2, 3)]
    >>> pooled = nnmatch.pool(fits)
    >>> pooled.estimate, round(pooled.std_error, 3), round(pooled.degrees_of_freedom, 3)
    (2.0, 1.528, 6.125)
    """
    is_list = isinstance(results, Iterable) and not isinstance(results, Family | pd.DataFrame | str)
    copies = tuple(results.values() if isinstance(results, Mapping) else results) if is_list else ()
    if len(copies) < 2:
        raise ValueError("pool needs a list of at least two results, one for each imputed table.")
    if complete_df is not None and not (isinstance(complete_df, Real) and complete_df > 0):
        raise ValueError(f"complete_df={brief(complete_df)} must be a number above 0, or None.")
    first = _question(copies[0])
    for position, other in enumerate(map(_question, copies), 1):
        for name in (name for name in first if other.get(name) != first[name]):
            raise ValueError(
                f"Results 1 and {position} differ in their {name} ({brief(first[name])} and "
                f"{brief(other.get(name))}); pool the same analysis of each imputed table."
            )
    return _pooled(copies, complete_df)


def pooled_effects(copies: Sequence[Fits], *, is_list: bool) -> Any:
    """What `estimate_effect` returns after imputing. A warning is issued once, not in each copy."""
    if len(copies) == 1:
        return effects_of(Design, copies[0], is_list=is_list)
    notes = [tuple(n for plan, each in fits for n in plan.notes + each.notes) for fits in copies]
    found = [
        effects_of(Design, fits, is_list=is_list, known=own)
        for fits, own in zip(copies, notes, strict=True)
    ]
    announce(across_copies(notes))
    return _pooled(found, None)


class _OfImputations:
    imputations: tuple[Any, ...]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "imputations" or not hasattr(self.imputations[0], name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        raise AttributeError(
            f"Each imputation has its own `{name}`; take it from those in `imputations`, as in "
            f"fit.imputations[0].{name}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Pooled(Inference, _OfImputations):
    """An estimate combined over several imputations.

    Attributes
    ----------
    imputations : tuple
        Each imputed table's own result.
    """

    imputations: tuple[Any, ...]
    _pooling: Pooling
    _complete_df: float | None  # as the user gave it

    @property
    def _estimate(self) -> Estimate:
        return self._pooling.estimate

    @property
    def n_imputations(self) -> int:
        """The number of results that were combined."""
        return len(self.imputations)

    @property
    def missing_information(self) -> float:
        """The fraction of the information about the estimate that the gaps cost."""
        return self._pooling.missing_information

    def to_dict(self) -> Facts:
        """What `summary` says, as plain values."""
        pooling = self._pooling
        imputation = {
            "n_imputations": self.n_imputations,
            "degrees_of_freedom": self.degrees_of_freedom,
            "within_variance": pooling.within,
            "between_variance": pooling.between,
            "missing_information": pooling.missing_information,
            "monte_carlo_error": pooling.monte_carlo_error,
        }
        return estimate_facts(self._estimate) | {"p_value": self.p_value, "imputation": imputation}

    def summary(self) -> Text:
        """The estimate and what the gaps cost, in the words that printing shows."""
        facts = self.to_dict() | {"scale": "ratio" if self._estimate.is_ratio else "difference"}
        lines = estimate_lines(facts) | {"p-value": p_value(self.p_value) or "not available"}
        return render(self._title, lines, [self._remark])

    @property
    def _title(self) -> str:
        return str(getattr(self.imputations[0], "_title", "Pooled estimate"))

    @property
    def _labels(self) -> Mapping[Hashable, str]:
        return getattr(self.imputations[0], "_labels", {})

    @property
    def _remark(self) -> str:
        df, noise = self.degrees_of_freedom, self._pooling.monte_carlo_error
        text = (
            f"Pooled over {self.n_imputations} imputations by Rubin's rules, on "
            f"{f'{df:,.0f}' if df < 1e6 else 'over a million'} degrees of freedom. The gaps cost "
            f"{self.missing_information:.0%} of the information."
        )
        if noise > _TOLERATED_NOISE * self.std_error:
            text += f" Other draws would move the estimate by about {number(noise, 2)}; use more."
        return text


class _OverDesigns(PooledPaper, _OfImputations):
    """What pooled treatment effects share, whether of two arms or of more."""

    imputations: tuple[Any, ...]
    _complete_df: float | None

    @property
    def _degrees_if_complete(self) -> float:
        return self._complete_df or min(map(_default_df, self.imputations))

    def means(self) -> Family:
        """The target population's mean outcome in each arm."""
        df = self._degrees_if_complete
        return _pooled([copy.means() for copy in self.imputations], df)  # type: ignore[no-any-return]

    def balance(
        self, *, squares: bool = False, products: bool = False, extra: Any = None
    ) -> Balance:
        """As in `Design.balance`, averaged; `worst_smd_after` is the largest in any imputation."""
        tables = [
            copy.balance(squares=squares, products=products, extra=extra)
            for copy in self.imputations
        ]
        stacked = pd.concat([table.to_frame() for table in tables])
        frame = stacked.groupby(level=0, sort=False).mean()
        worst = stacked["smd_after"].abs().groupby(level=0, sort=False).max()
        note = (
            f"Means over {len(tables)} imputations. The largest |SMD| after weighting in any one "
            f"is {worst.max():.3f}."
        )
        first = tables[0]
        frame = frame.assign(worst_smd_after=worst)
        return Balance(first.title, frame, (*first.notes, note), _labels=first._labels)

    def by(self, column: Any) -> Any:
        """As in `Effect.by`. If the column was imputed, a row's level can vary between copies."""
        return announced(
            pool([copy._by(column) for copy in self.imputations], complete_df=self._complete_df)
        )

    def _facts(self) -> Facts:
        """Counts, sizes and balance are means over the imputations."""
        notes = across_copies([_notes_of(copy) for copy in self.imputations])
        facts: Facts = _typical([copy.to_dict() for copy in self.imputations])
        return facts | {"notes": remarks(notes), "warnings": warnings_in(notes)}


@dataclass(frozen=True, eq=False, repr=False)
class PooledEffect(Pooled, _OverDesigns):
    """A treatment effect over several imputations, each with a design of its own.

    What belongs to one design, such as `weights` or `sensitivity()`, is on each of `imputations`.
    """

    def curve(self, column: Any, at: Any = None, *, knots: int | None = None) -> Curve:
        """As in `Effect.curve`, pooled at the values that every imputation reaches."""
        curves = [copy.curve(column, at, knots=knots) for copy in self.imputations]
        if any(not own._frame.index.equals(curves[0]._frame.index) for own in curves):
            return self.curve(column, shared_points(curves), knots=knots)
        return _pooled(curves, self._complete_df or _default_df(self.imputations[0]))  # type: ignore[no-any-return]

    def to_dict(self) -> Facts:
        """What `summary` says, as plain values. Counts and balance are means over imputations."""
        means = self.means()
        treated, control = (estimate_facts(means[arm]._estimate) for arm in means)
        facts = self._facts() | super().to_dict() | self._risk_facts()
        return facts | {"mean_treated": treated, "mean_control": control}

    def to_frame(self) -> pd.DataFrame:
        """One row, so that several effects stack with ``pandas.concat``."""
        return self.imputations[0].to_frame().assign(**self._estimate.row())  # type: ignore[no-any-return]

    def summary(self) -> Text:
        """The estimate, how it was made and what the gaps cost, as printing shows them."""
        facts = self.to_dict()
        return effect_summary(facts | {"notes": [self._remark, *facts["notes"]]})

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimate and its interval, on `ax` or a new figure, and return the axes."""
        frame = self.to_frame().rename(self.imputations[0].design.study.labels)
        return plots.forest(frame, scale=frame["scale"].iloc[0], ax=ax)


@dataclass(frozen=True, eq=False, repr=False)
class PooledArmEffects(Family, _OverDesigns):
    """Each arm's effect against the reference, over several imputations. Index it by a level.

    It also has the `means`, `risks`, `balance`, `by`, `table_one`, `flow` and `report` of a
    `PooledEffect`.

    Attributes
    ----------
    imputations : tuple
        Each imputed table's own `ArmEffects`.
    statistic, p_value : float
        The pooled test that all arms have the same mean outcome.
    """

    imputations: tuple[Any, ...] = field(kw_only=True)
    statistic: float = field(kw_only=True)  # of the test that all arms are equal
    p_value: float = field(kw_only=True)
    _complete_df: float | None = field(kw_only=True)

    def contrast(self, level: Hashable, against: Hashable) -> PooledEffect:
        """The pooled effect of any level against any other; see `ArmEffects.contrast`."""
        copies = [copy.contrast(level, against) for copy in self.imputations]
        return _pooled(copies, self._complete_df)  # type: ignore[no-any-return]

    def to_dict(self) -> Facts:
        """What `summary` says, as plain values."""
        facts = self._facts()
        keys = [*facts["effects"][0], "imputation"]
        members = (member.to_dict() for member in self._members.values())
        effects = [{key: member[key] for key in keys} for member in members]
        return facts | {"effects": effects, "statistic": self.statistic, "p_value": self.p_value}

    def summary(self) -> Text:
        """The effects, the arms' means and how they were made, as printing shows them."""
        return arms_summary(Table.__repr__(self), repr(self.means()), self.to_dict())

    def __repr__(self) -> str:
        return str(self.summary())


def _pooled(copies: Sequence[Any], complete_df: float | None) -> Any:
    first = copies[0]
    if isinstance(first, Family):
        return _pooled_family(copies, complete_df)
    kind = PooledEffect if type(first) is Effect else Pooled  # not, say, an effect on a quantile
    df = complete_df or min(map(_default_df, copies))
    return kind(tuple(copies), rubin([_estimate_of(copy) for copy in copies], df), complete_df)


def _pooled_family(copies: Sequence[Family], complete_df: float | None) -> Family:
    """A member that some imputation lacks has no estimate."""
    first = copies[0]
    labels = [label for label in first if all(label in copy._members for copy in copies)]
    if not labels:
        raise ValueError("No row has an estimate in every imputation, so none can be pooled.")
    members = {label: _pooled([copy[label] for copy in copies], complete_df) for label in labels}
    estimates = PooledEstimates.of(
        [copy._estimates.only([list(copy).index(label) for label in labels]) for copy in copies],
        [member._estimate for member in members.values()],
        complete_df or _default_df(first),
    )
    index = first._frame.index
    rows: list[Facts] = [
        members[label]._estimate.row() if label in members else {} for label in index
    ]
    frame = pd.DataFrame(rows, index)
    notes: tuple[str, ...] = (f"Pooled over {len(copies)} imputations by Rubin's rules.",)
    parts: dict[str, Any] = {"_members": members, "_estimates": estimates, "_scale": first._scale}
    parts["_labels"] = first._labels
    if type(first) is ArmEffects:
        statistic, chance = estimates.wald_test(np.eye(len(members)))
        if np.isfinite(statistic):
            notes += (f"Test that all arms are equal: p = {number(chance, 2)}.",)
        return PooledArmEffects(
            first.title, frame, notes, imputations=tuple(copies), statistic=statistic,
            p_value=chance, _complete_df=complete_df, **parts,
        )  # fmt: skip
    if isinstance(first, OutcomeEffects):
        by_outcome = {
            name: _pooled([copy[name] for copy in copies], complete_df)
            for name in first._by_outcome
        }
        frame["p_adjusted"] = adjusted(frame["p_value"], "holm")
        return PooledOutcomeEffects(
            first.title, frame, notes + first.notes, imputations=tuple(copies),
            _by_outcome=by_outcome, **parts,
        )  # fmt: skip

    def pool_parts(own: Sequence[Any]) -> Any:
        if isinstance(own[0], Estimate):
            return rubin(own, estimates.complete_df).estimate
        return _pooled(own, complete_df)

    return first._pooled(Family(first.title, frame, notes, **parts), copies, pool_parts)


@dataclass(frozen=True, eq=False, repr=False)
class PooledOutcomeEffects(OutcomeEffects):
    """The effect on each of several outcomes, over several imputations. Index it by an outcome.

    Attributes
    ----------
    imputations : tuple
        Each imputed table's own `OutcomeEffects`.
    """

    imputations: tuple[Any, ...] = field(kw_only=True)


def _question(result: Any) -> dict[str, Any]:
    """What must agree among the results that are pooled."""
    if isinstance(result, Pooled | PooledArmEffects | PooledOutcomeEffects):
        raise ValueError("These results are pooled already; pool their `imputations` instead.")
    if isinstance(result, Family):
        own = {"title": result.title, "rows": list(result._frame.index)}
        return {"kind": type(result).__name__} | _question(result[next(iter(result))]) | own
    if not all(isinstance(getattr(result, name, None), Real) for name in ("estimate", "std_error")):
        raise ValueError(
            f"Cannot pool a {type(result).__name__}; pass effects, which have an `estimate` and a "
            "`std_error`, or families of them."
        )
    question = {"kind": type(result).__name__}
    if isinstance(result, Effect):
        analysis, contrast = result._analysis, result._contrast
        return question | {
            "outcome": analysis.outcome.name,
            "event": analysis.options.event_of(analysis.outcome.name),
            "person-time": analysis.options.person_time,
            "treatment": result.design.study.roles.treatment,
            "arms": [analysis.arms.labels[arm] for arm in (contrast.arm, contrast.reference)],
            "estimand": result.design.estimand,
            "scheme": result.design.options.scheme,
            "scale": analysis.options.scale,
        }
    title = result.title if isinstance(result, Quantity) else None
    scale = "ratio" if _estimate_of(result).is_ratio else "difference"
    return question | {"title": title, "scale": scale}


def _estimate_of(result: Any) -> Estimate:
    if isinstance(result, Inference):
        return result._estimate
    return Estimate(float(result.estimate), float(result.std_error))


def _default_df(result: Any) -> float:
    """Rows, even if they are clustered: a standard error already allows for few clusters."""
    if isinstance(result, Family):
        return min(map(_default_df, result._members.values()))
    if not isinstance(result, Effect):
        return np.inf
    return max(len(result.design.sample) - len(result.design.sample.arms), 1)


def _notes_of(result: Effect | ArmEffects) -> Notes:
    effect = result if isinstance(result, Effect) else result[next(iter(result))]
    return effect.design.notes + effect._analysis.notes


def _typical(values: Sequence[Any]) -> Any:
    """Of plain values with one shape: the numbers' means, and the commonest of the others."""
    first = values[0]
    if all(value is first or value == first for value in values):
        return first
    if all(isinstance(value, dict) for value in values):
        return {key: _typical([value.get(key) for value in values]) for key in first}
    if all(isinstance(value, list) and len(value) == len(first) for value in values):
        return [_typical(each) for each in zip(*values, strict=True)]
    if all(isinstance(value, Real) for value in values):
        mean = float(np.mean(values))
        return round(mean) if isinstance(first, int) else mean
    return mode(values) if all(isinstance(value, Hashable) for value in values) else first
