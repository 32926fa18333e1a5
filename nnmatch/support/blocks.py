"""Formulas that run alike in memory and on a cluster.

A formula is arithmetic on rows, and sums over them. In memory its arguments are arrays, and
`per_row` and `add_up` merely call a function. On a cluster each per-row argument is a `Partitioned`
stand-in: the function then runs on every partition, and `add_up` adds their results.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, getitem, matmul
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from nnmatch.support.arrays import Bools, Floats, Ints
from nnmatch.support.runtime import SERIAL, Runtime


def per_row[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """The result of a function that treats each row by itself."""
    if any(isinstance(argument, Partitioned) for argument in arguments):
        return Partitioned(function, arguments)  # type: ignore[return-value]
    return function(*arguments)


def add_up[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """The result of a function that sums over rows: anything with `+`, or a tuple of such."""
    sums = per_row(function, *arguments)
    if not isinstance(sums, Partitioned):
        return sums
    stores = sums.stores()
    parts = [store.parts for store in stores]
    return stores[0].cluster.reduce(sums.recipe(stores), *parts, merge=_add)  # type: ignore[no-any-return]


def stored[Result](values: Result) -> Result:
    """On a cluster, compute the values once and keep them; by default each use recomputes them."""
    if not isinstance(values, Partitioned):
        return values
    stores = values.stores()
    cluster, parts = stores[0].cluster, [store.parts for store in stores]
    return Store(cluster, cluster.map(values.recipe(stores), *parts))  # type: ignore[return-value]


def total(values: Any) -> Any:
    """The sum over the rows, which are the last axis."""
    return add_up(partial(np.sum, axis=-1), values)


def dot(weights: Floats | Bools, values: Floats) -> Any:
    """The weighted sum over rows: of one value per row, or of each column of a matrix."""
    return add_up(matmul, weights, values)


def weighted_mean(weights: Floats, values: Floats) -> Any:
    sums, weight = add_up(lambda w, block: (w @ block, w.sum()), weights, values)
    return sums / weight


def group_sums(groups: Ints, values: Floats | Bools | None, n_groups: int) -> Floats:
    """Each group's total, or with no values its number of rows."""
    return add_up(np.bincount, groups, values, n_groups).astype(np.float64, copy=False)


def look_up(table: Any, groups: Ints) -> Any:
    """Each row's entry of a table whose last axis is by group."""
    return per_row(partial(np.take, axis=-1), table, groups)


def stacked(arrays: Sequence[Any]) -> Any:
    """Along a new first axis."""
    return per_row(lambda *each: np.array(each), *arrays)


def gathered(chosen: Bools, *arrays: Any) -> list[Any]:
    """The chosen rows of each array, in memory. Rows are the last axis."""
    parts = add_up(
        lambda rows, *blocks: tuple([each[..., rows]] for each in blocks), chosen, *arrays
    )
    return [np.concatenate(blocks, axis=-1) for blocks in parts]


@dataclass(frozen=True)
class Range:
    """The least and the greatest value, which adding two ranges merges."""

    low: Any
    high: Any

    @classmethod
    def of(cls, values: Floats) -> Range:
        return cls(values.min(axis=-1, initial=np.inf), values.max(axis=-1, initial=-np.inf))

    def __add__(self, other: Range) -> Range:
        return Range(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


class Partitioned(NDArrayOperatorsMixin):
    """A function of stored partitions, not yet computed. Arithmetic on it gives another."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.function, self.arguments = function, arguments

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        return Partitioned(ufunc, inputs)

    def __getitem__(self, key: Any) -> Partitioned:
        return Partitioned(getitem, (self, key))

    @property
    def T(self) -> Partitioned:
        return Partitioned(attrgetter("T"), (self,))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("These rows are on a cluster; reach them with per_row or add_up.")

    __array__ = __bool__ = __iter__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _LeftOnCluster, (None, ())

    def stores(self) -> list[Store]:
        found = {
            id(store): store
            for argument in self.arguments
            if isinstance(argument, Partitioned)
            for store in argument.stores()
        }
        return list(found.values())

    def recipe(self, stores: list[Store]) -> Callable[..., Any]:
        """A function of one partition of each store, which computes each step once."""
        places = {id(store): _Place(at) for at, store in enumerate(stores)}
        steps: list[tuple[Callable[..., Any], list[Any]]] = []

        def place_of(value: Any) -> Any:
            if isinstance(value, Runtime):
                return SERIAL  # a worker already runs a task on each of its threads
            if not isinstance(value, Partitioned):
                return value
            if id(value) not in places:
                steps.append((value.function, [place_of(each) for each in value.arguments]))
                places[id(value)] = _Place(len(places))
            return places[id(value)]

        place_of(self)
        return partial(_follow, steps)


class Store(Partitioned):
    """Partitions that the workers hold."""

    def __init__(self, cluster: Any, parts: Sequence[Any]) -> None:
        self.cluster, self.parts = cluster, parts

    def stores(self) -> list[Store]:
        return [self]


class _LeftOnCluster(Partitioned):
    """What a pickle has in place of the rows."""

    def stores(self) -> list[Store]:
        raise ValueError(
            "Values for each row stay on the cluster and are not pickled; save them first, as in "
            "weights.to_frame().to_parquet(path)."
        )


@dataclass(frozen=True)
class _Place:
    at: int


def _follow(steps: list[tuple[Callable[..., Any], list[Any]]], *partitions: Any) -> Any:
    known = list(partitions)
    for function, arguments in steps:
        known.append(function(*(known[a.at] if isinstance(a, _Place) else a for a in arguments)))
    return known[-1]


def _add(first: Any, second: Any) -> Any:
    if not isinstance(first, tuple):
        return first + second
    sums = map(_add, first, second, strict=True)
    return type(first)(*sums) if hasattr(first, "_fields") else tuple(sums)
