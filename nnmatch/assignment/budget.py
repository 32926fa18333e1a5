"""The limit on optimal matching's work, which grows quickly where partners are scarce."""

from collections.abc import Callable

from nnmatch.support.arrays import even_slices
from nnmatch.support.runtime import Runtime

MOST_STEPS = 2e10  # a step is about one pair examined; counted, so every machine refuses alike
_BATCH = 64


class TooMuchWork(ValueError):
    """An exact solution would pass `MOST_STEPS`."""


def within_budget(serve: Callable[[int, int], int], n_items: int, runtime: Runtime) -> None:
    """Serve ranges of items in order. `serve` returns the steps that it took.

    Later items meet more competition, so the pace so far foretells a refusal long before the limit.
    """
    batches = even_slices(n_items, min(n_items // _BATCH, 1000))
    spent = 0
    with runtime.bar("matching", len(batches)) as advance:
        for batch in batches:
            steps = serve(batch.start, batch.stop)
            spent += steps
            foretold = steps / max(batch.stop - batch.start, 1) * (n_items - batch.stop)
            if spent + foretold > MOST_STEPS:
                raise TooMuchWork
            advance()
