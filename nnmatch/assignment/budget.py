"""The limit on optimal matching's work, which grows quickly where partners are scarce."""

from collections.abc import Callable
from dataclasses import dataclass

from nnmatch.support.arrays import even_slices
from nnmatch.support.runtime import SERIAL, Runtime

MOST_STEPS = 1e10  # a step is about one pair examined; counted, so every machine refuses alike
_BATCH = 64
_SMALLEST_TRIAL = 250  # rows
_TELLING_SHARE = 1e-3  # of the limit: a trial with fewer steps is too rough a guide to refuse on


class TooMuchWork(ValueError):
    """An exact solution would pass `MOST_STEPS`."""


@dataclass
class Budget:
    runtime: Runtime
    spent: int = 0

    def serve(self, serve_range: Callable[[int, int], int], n_items: int) -> None:
        """Serve the items in order. `serve_range` returns the steps that it took.

        Later items meet more competition, so the pace so far is the least to expect of them.
        """
        batches = even_slices(n_items, min(n_items // _BATCH, 1000))
        with self.runtime.bar("matching", len(batches)) as advance:
            for done, batch in enumerate(batches, 1):
                self.spent += serve_range(batch.start, batch.stop)
                if self.spent * len(batches) / done > MOST_STEPS:
                    raise TooMuchWork
                advance()


def rehearse(solve: Callable[[int, Budget], object], n_rows: int) -> None:
    """Refuse early if ever larger trials, on the first rows, foretell too much work."""
    earlier, foretold = 0, 0.0
    for quarterings in range(6, 0, -1):
        size = n_rows // 4**quarterings
        if size < _SMALLEST_TRIAL or (quarterings == 1 and foretold < MOST_STEPS / 4):
            continue
        budget = Budget(SERIAL)
        solve(size, budget)
        growth = min(budget.spent / earlier, 64) if earlier else 1
        earlier, foretold = budget.spent, budget.spent * growth**quarterings
        if foretold > MOST_STEPS and budget.spent > _TELLING_SHARE * MOST_STEPS:
            raise TooMuchWork
