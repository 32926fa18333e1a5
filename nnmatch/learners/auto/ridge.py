"""Ridge regression whose groups of features each learn their own penalty from the data."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from nnmatch.learners.gram import gram_matrix
from nnmatch.support.arrays import Floats, Ints
from nnmatch.support.runtime import Runtime

_EXACT = 1e-10  # a residual variance this small, for a target of variance 1, is an exact fit

Source = Callable[[slice], Floats]  # features at some rows


class GroupRidge:
    """Each group's coefficients share a normal prior whose variance maximises the evidence."""

    def __init__(self, target: Floats, weights: Floats, runtime: Runtime) -> None:
        self.root_weights, self.runtime = np.sqrt(weights), runtime
        self.target = target * self.root_weights
        self.gram = np.empty((0, 0))
        self.group: Ints = np.empty(0, np.int64)
        self.prior = np.empty(0)
        self.noise = 0.5
        # Kish's: survey weights are not precisions, so unequal ones overstate the evidence.
        self.design_effect = float(np.mean(weights**2) / np.mean(weights) ** 2)
        self._store = np.empty((0, len(target)))

    @property
    def features(self) -> Floats:
        """By feature, by row; weighted."""
        return self._store[: len(self.gram)]

    def add(self, sizes: list[int], values: Source) -> None:
        """Add groups with these numbers of features."""
        old, new, n = len(self.gram), len(self.gram) + sum(sizes), len(self.target)
        if new > len(self._store):  # pages that are never written cost nothing
            self._store, known = np.empty((2 * new + 200, n)), self.features
            self._store[:old] = known

        def write(rows: slice) -> list[Floats]:
            added = np.multiply(
                values(rows), self.root_weights[rows], out=self._store[old:new, rows]
            )
            return [self._store[:old, rows] @ added.T, added @ added.T]

        cross, own = self.runtime.totals(write, n, new)
        self.gram = np.vstack([np.hstack([self.gram, cross]), np.hstack([cross.T, own])])
        groups = len(self.prior) + np.repeat(np.arange(len(sizes)), sizes)
        self.group = np.append(self.group, groups)
        self.prior = np.append(self.prior, np.full(len(sizes), 0.05 * self.noise))

    def tune(self, iterations: int) -> None:
        """MacKay's updates. The first group, the intercepts, keeps a flat prior."""
        moment, total, n = self.features @ self.target, self.target @ self.target, len(self.target)
        for remaining in range(iterations, -1, -1):
            self.prior[0] = 1e6
            self.penalty = np.maximum(
                self.design_effect * self.noise / self.prior[self.group],
                1e-9 * (self.gram.diagonal() + 1),
            )
            lower = lapack.dpotrf(self.gram + np.diag(self.penalty), lower=1)[0]
            self.root = lapack.dtrtri(lower, lower=1)[0]
            self.coefficients = self.root.T @ (self.root @ moment)
            used = np.maximum(1 - self.penalty * np.einsum("ij,ij->j", self.root, self.root), 0)
            self.free_rows = max(n - float(used.sum()), 1.0)
            if remaining:
                squares = np.bincount(self.group, self.coefficients**2, len(self.prior))
                misfit = total - self.coefficients @ (moment + self.penalty * self.coefficients)
                self.noise = max(misfit / self.free_rows, _EXACT)
                # A weak hyperprior keeps a group's variance from collapsing on thin evidence.
                self.prior = (squares + 0.1 * self.noise / n) / (
                    np.bincount(self.group, used, len(self.prior)) + 0.02
                )
        self.residuals = self.target - self.coefficients @ self.features

    def allow_for_clusters(self, clusters: Ints) -> None:
        """Note by how much residuals that move together overstate the evidence for a term."""
        sums = np.bincount(clusters, self.residuals)
        self.design_effect *= max(
            float(sums @ sums) / (self.residuals @ self.residuals + _EXACT), 1.0
        )

    @property
    def is_exact(self) -> bool:
        return bool(np.mean(self.residuals**2) < 100 * _EXACT)

    def leverage(self) -> Floats:
        """The share of each row's own outcome in its fitted value."""

        def norms(rows: slice) -> Floats:
            # The inverse itself would lose a leverage near 1.
            turned = blas.dtrmm(1.0, self.root, self.features[:, rows].T, 1, 1, 1)
            return np.einsum("ij,ij->i", turned, turned)  # type: ignore[no-any-return]

        parts = self.runtime.over_rows(norms, len(self.target), len(self.gram))
        return np.minimum(np.concatenate(parts), 1 - 1e-9)

    def held_out(self, folds: Ints | None) -> Floats:
        """Each row's residual when it, or its fold, is left out of the fit."""
        residuals: Floats = self.residuals.copy()
        if folds is None:
            return residuals / (1 - self.leverage()) / self.root_weights
        for fold in range(folds.max() + 1):
            out = 1.0 * (folds == fold)
            own = self.root @ gram_matrix(self.features.T, out, self.runtime) @ self.root.T
            moment = self.root @ (self.features @ (out * self.residuals))
            shift = np.linalg.solve((1 + 1e-9) * np.eye(len(own)) - own, moment) @ self.root
            residuals += out * (shift @ self.features)
        return residuals / self.root_weights
