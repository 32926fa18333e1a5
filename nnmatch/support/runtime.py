"""Threads, the seed and progress bars: the settings that say how a call runs."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache, wraps
from numbers import Integral
from typing import Any

lazy from joblib import cpu_count

from nnmatch.support.arrays import blocks
from nnmatch.support.choices import flag
from nnmatch.support.progress import Step, is_watched, showing
from nnmatch.support.spelling import setting

_SIZE_WORTH_THREADS, _LEAST_BLOCK = 50_000, 300_000


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


@dataclass(frozen=True)
class Runtime:
    n_jobs: int | None = None
    random_state: int = 0
    progress: bool = True

    @classmethod
    def of(cls, n_jobs: int | None, random_state: int | None, progress: bool) -> Runtime:
        """A seed of None stands for 0, so that results repeat."""
        return cls(n_jobs, 0 if random_state is None else random_state, progress)

    def __post_init__(self) -> None:
        if self.n_jobs is not None and (not _is_integer(self.n_jobs) or self.n_jobs == 0):
            raise ValueError(
                f"{setting('n_jobs', self.n_jobs)} is not a number of threads; "
                "use a positive integer, or None or -1 for all cores."
            )
        if not _is_integer(self.random_state) or not 0 <= self.random_state < 2**32:
            raise ValueError(
                f"{setting('random_state', self.random_state)} is not a seed; "
                "use an integer from 0 to 2**32 - 1."
            )
        flag("progress", self.progress)

    @property
    def threads(self) -> int:
        wanted = int(self.n_jobs or -1)
        return wanted if wanted > 0 else max(_usable_cores() + 1 + wanted, 1)

    def threads_for(self, size: float) -> int:
        """Given about how many numbers the work passes over."""
        return 1 if size < _SIZE_WORTH_THREADS else self.threads

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], size: float = float("inf")
    ) -> list[Result]:
        """Apply a function that releases the GIL, on threads if the work's `size` repays them."""
        if self.threads_for(size) == 1:
            return [function(item) for item in items]
        waiting, results = deque(enumerate(items)), {}

        def work() -> None:
            try:
                for position, item in drain(waiting):
                    results[position] = function(item)
            finally:
                waiting.clear()

        # The caller works too, so a map inside a map cannot wait for a thread that never comes.
        pool = _helpers(self.threads - 1, os.getpid())
        n_helpers = min(self.threads, len(waiting)) - 1
        helpers = [pool.submit(copy_context().run, work) for _ in range(n_helpers)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return [results[position] for position in range(len(results))]

    def over_rows[Result](
        self, function: Callable[[slice], Result], n_rows: int, width: int
    ) -> list[Result]:
        """Map over blocks of rows, to keep temporary arrays small. Threads do not move them."""
        # Shorter blocks would have the threads waiting for the GIL.
        least = max(_LEAST_BLOCK // (width + 8), 8 * width, 2048)
        return self.map(function, blocks(n_rows, width, least), size=n_rows * width / 16)

    def totals(
        self, function: Callable[[slice], Sequence[Any]], n_rows: int, width: int
    ) -> list[Any]:
        """The sums, over blocks of rows, of each thing that the function returns."""
        parts = zip(*self.over_rows(function, n_rows, width), strict=True)
        return [sum(rest, first) for first, *rest in parts]

    @contextmanager
    def bar(self, label: str, total: int | None = None) -> Iterator[Callable[[], object]]:
        """Names some work, once a call has run for two seconds.

        With a `total`, it yields a function to call after each of that many steps.
        """
        step = Step(label, total)
        with showing(step) if self.progress and is_watched() else nullcontext():
            yield step.advance


def shows_progress[**Given, Result](
    label: str,
) -> Callable[[Callable[Given, Result]], Callable[Given, Result]]:
    """For a step whose first argument has a `sample`: a study or a plan."""

    def decorate(step: Callable[Given, Result]) -> Callable[Given, Result]:
        @wraps(step)
        def shown(*arguments: Given.args, **options: Given.kwargs) -> Result:
            subject: Any = arguments[0]
            with subject.sample.runtime.bar(label):
                return step(*arguments, **options)

        return shown

    return decorate


SERIAL = Runtime(1, progress=False)


@cache
def _usable_cores() -> int:
    return int(cpu_count())


@cache
def _helpers(count: int, process: int) -> ThreadPoolExecutor:
    """Threads are kept for later calls; a forked process needs its own."""
    return ThreadPoolExecutor(count, "nnmatch")


def drain[Item](queue: deque[Item]) -> Iterator[Item]:
    """Take items until none is left, while other threads do the same."""
    while True:
        try:
            item = queue.popleft()
        except IndexError:
            return
        yield item
