"""Which units have no comparable units in the other group."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.sample import Groups
from nnmatch.learners.canonical import Arrangement, canonical_order
from nnmatch.learners.classifier import Classifier, fit_classifier
from nnmatch.learners.folds import equal_rows, first_of_each_arm
from nnmatch.support.arrays import Bools, Floats, Ints, take_rows
from nnmatch.support.ordering import ascending
from nnmatch.support.runtime import Runtime

_ROWS_PER_GROUP = 2000
REFUSED_SHARE, WARNED_SHARE = 0.4, 0.1
_FEWEST_COMPARABLE = 4


@dataclass(frozen=True)
class Support:
    """P(group 1 | x), estimated on a bounded sample and calibrated to the groups' real sizes.

    A unit is unsupported when P(the other group | x) < min(0.02, that group's share / 10). It
    is beyond the other group when that chance is below a quarter of the share, and hardly any of
    that group's units are as extreme. Either way its result is extrapolated.
    """

    covariates: Covariates
    group: Ints
    sizes: Floats
    arrange: Arrangement
    classifier: Classifier | None  # None when there is nothing to learn from
    examined: Ints
    chance: Floats  # at the examined rows, out of fold

    @classmethod
    def assess(
        cls,
        covariates: Covariates,
        in_group_one: Bools,
        runtime: Runtime,
        sizes: Floats | None = None,
    ) -> Support:
        """`sizes` are the groups' real sizes, if these rows are a sample of them."""
        group, values = in_group_one.astype(np.int64), covariates.standardized
        counts = np.bincount(group, minlength=2)
        sizes = counts.astype(np.float64) if sizes is None else sizes
        thinned = _thinned(values, in_group_one)
        rows, arrange = canonical_order(take_rows(values, thinned), group[thinned], runtime)
        examined = first_of_each_arm(thinned[rows], in_group_one, _ROWS_PER_GROUP)
        if counts.min() < 3 or not values.shape[1]:
            chance = np.full(len(examined), sizes[1] / sizes.sum())
            return cls(covariates, group, sizes, arrange, None, examined, chance)
        label = group[examined]
        classifier = fit_classifier(arrange(take_rows(values, examined)), label, runtime)
        stands_for = (sizes / np.bincount(label))[label]
        level = np.unique(classifier.held_out.round(7), return_inverse=True)[1]
        mass = np.bincount(level, stands_for)
        chance = isotonic_regression(np.bincount(level, stands_for * label) / mass, weights=mass).x
        return cls(covariates, group, sizes, arrange, classifier, examined, chance[level])

    def rows(self, runtime: Runtime) -> tuple[Floats, Bools]:
        """The calibrated P(group 1 | x) of every row, and whether the row is extrapolated."""
        if (classifier := self.classifier) is None:
            return np.full(len(self.group), self.chance[0]), np.zeros(len(self.group), bool)
        rising, values = np.argsort(classifier.held_out), self.covariates.standardized
        # Only the corners of the calibration's steps matter, and they are few.
        is_step = np.diff(self.chance[rising]) != 0
        corners = rising[np.append(True, is_step) | np.append(is_step, True)]

        def predict(rows: slice) -> Floats:
            smooth = classifier.smooth(arranged := self.arrange(values[rows]))
            return np.array([smooth, smooth + classifier.trees.predict(arranged)])

        smooth, logits = np.hstack(runtime.over_rows(predict, *values.shape))
        chance = np.interp(logits, classifier.held_out[corners], self.chance[corners])
        chance[self.examined] = self.chance
        is_beyond = self._is_beyond(smooth, chance, self.group)
        return chance, self._is_unsupported(chance, self.group) | is_beyond

    def share(
        self, target: Floats, groups: tuple[int, ...] = (0, 1), *, with_beyond: bool = False
    ) -> float:
        """The share of a population, given as a weight per row, that is unsupported in `groups`."""
        group = self.group[self.examined]
        weights = target[self.examined] * (self.sizes / np.bincount(group))[group]
        total = weights.sum()
        weights *= np.isin(group, groups)
        lacking = self._is_unsupported(self.chance, group)
        if with_beyond and self.classifier is not None:
            lacking |= self._is_beyond(self._smooth_logits, self.chance, group)
        return float(weights @ lacking / total) if total else 0.0

    def _is_unsupported(self, chance: Floats, group: Ints) -> Bools:
        floor = np.minimum(0.02, self.sizes[::-1] / self.sizes.sum() / 10)
        unsupported: Bools = np.where(group == 1, 1 - chance, chance) < floor[group]
        return unsupported

    @cached_property
    def _smooth_logits(self) -> Floats:
        """At the examined rows. The trees would make the last few places a matter of the seed."""
        assert self.classifier is not None
        values = take_rows(self.covariates.standardized, self.examined)
        return self.classifier.smooth(self.arrange(values))

    def _is_beyond(self, logits: Floats, chance: Floats, group: Ints) -> Bools:
        beyond = np.zeros(len(group), bool)
        for own, side, others_chance in ((0, -1, chance), (1, 1, 1 - chance)):
            others = side * self._smooth_logits[self.group[self.examined] != own]
            # In a long table an examined row stands for many, and the rule above is enough.
            if rank := round(_FEWEST_COMPARABLE * len(others) / self.sizes[1 - own]):
                last = np.sort(others)[-rank:][0]
                is_rare = others_chance < self.sizes[1 - own] / self.sizes.sum() / 4
                beyond |= (group == own) & is_rare & (side * logits > last + 1e-7)
        return beyond

    def verdict(self, share: float) -> str:
        """One of "refuse", "warn" and "fine". A small group can miss a region by chance."""
        independent = float(self.sizes.min())
        if self.classifier is not None and (units := self.classifier.units) is not None:
            group = self.group[self.examined]
            independent = min(len(np.unique(units.of_row[group == g])) for g in (0, 1))
        by_chance = (1 - share) ** independent
        if share > REFUSED_SHARE and by_chance < 1e-4:
            return "refuse"
        return "warn" if share > WARNED_SHARE and by_chance < 1e-3 else "fine"

    def grouping(self) -> list[Hashable]:
        """Covariates that show that whole clusters of rows got their group together."""
        if self.classifier is None or (units := self.classifier.units) is None:
            return []
        return self.covariates.names_of(self.arrange.columns[units.columns])

    def clusters(self) -> Groups | None:
        """Those clusters, over all the rows."""
        if self.classifier is None or (units := self.classifier.units) is None:
            return None
        codes = equal_rows(self.covariates.standardized[:, self.arrange.columns[units.columns]])
        return Groups(codes, int(codes.max()) + 1, tuple(self.grouping()))

    def culprits(self) -> list[Hashable]:
        """The covariates without which the classifier cannot tell the groups apart."""
        assert self.classifier is not None
        values = self.arrange(take_rows(self.covariates.standardized, self.examined))
        side = 2.0 * self.group[self.examined] - 1
        mixed = np.random.default_rng(0).permutation(len(values))
        base, harm = np.tanh(self.classifier.predict(values) / 2), np.zeros(values.shape[1])
        for j in np.argsort(-self._importance(), kind="stable")[:20]:
            changed = values.copy(order="F")
            changed[:, j] = values[mixed, j]
            harm[j] = (base - np.tanh(self.classifier.predict(changed) / 2)) @ side
        worst = np.argsort(-harm)[:5]
        return self.covariates.names_of(
            self.arrange.columns[worst[harm[worst] >= 0.2 * harm.max()]]
        )

    def _importance(self) -> Floats:
        """Per column: its slope, plus its share of the trees' first splits."""
        assert self.classifier is not None
        top_splits = self.classifier.trees.splits[:, :, 1:8, 0].ravel()
        slopes = np.abs(self.classifier.coefficients[1 : 1 + len(self.arrange.columns)])
        return slopes + np.bincount(top_splits, minlength=len(slopes)) / max(len(top_splits), 1)


def _thinned(values: Floats, in_group_one: Bools) -> Ints:
    """Enough rows of each group, evenly spaced along a line that the data alone decide.

    This spares ranking every column of a long table. All rows are kept if no line will do.
    """
    if len(values) <= 2 * _ROWS_PER_GROUP:
        return np.arange(len(values))
    leanings = in_group_one @ values / len(values)
    if np.diff(np.sort(np.abs(leanings)), prepend=0).min(initial=1) < 1e-12:
        return np.arange(len(values))  # different rows could fall on one point
    position, kept = values @ np.cbrt(leanings), []
    for members in map(np.flatnonzero, (~in_group_one, in_group_one)):
        count = min(len(members), _ROWS_PER_GROUP)
        places = (2 * np.arange(count) + 1) * len(members) // (2 * count)
        kept.append(members[ascending(position[members][None])[0][0, places]])
    return np.concatenate(kept)
