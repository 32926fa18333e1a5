"""One line that says what a long call is doing, in a terminal or a notebook."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from threading import Event, Thread
from time import monotonic

lazy from tqdm import tqdm

QUIET_SECONDS, _SECONDS_A_TICK = 2.0, 0.25


@dataclass(eq=False)
class Step:
    label: str
    total: int | None = None
    done: int = 0

    def advance(self) -> None:
        self.done += 1

    def __str__(self) -> str:
        return f"{self.label} {self.done / self.total:.0%}" if self.total else self.label


# The steps under way, the outermost first. They share its line, as a notebook cannot stack bars.
_steps: ContextVar[list[Step] | None] = ContextVar("steps", default=None)


def is_watched() -> bool:
    return "ipykernel" in sys.modules or sys.stderr.isatty()


@contextmanager
def showing(step: Step) -> Iterator[None]:
    if (steps := _steps.get()) is not None:
        steps.append(step)
        try:
            yield
        finally:
            steps.remove(step)
        return
    steps, finished = [step], Event()
    token, clock = _steps.set(steps), Thread(target=_tick, args=(steps, finished), daemon=True)
    clock.start()
    try:
        yield
    finally:
        finished.set()
        clock.join()
        _steps.reset(token)


def _tick(steps: list[Step], finished: Event) -> None:
    """A thread keeps the clock running through steps that cannot count their work."""
    started = monotonic()
    if finished.wait(QUIET_SECONDS):
        return

    def status() -> str:
        doing = {step.label: str(step) for step in steps.copy()}
        return f"[{tqdm.format_interval(monotonic() - started)}] {', '.join(doing.values())}"

    with tqdm(desc=status(), bar_format="{desc}", leave=False) as line:
        while not finished.wait(_SECONDS_A_TICK):
            if (text := status()) != line.desc:
                line.set_description_str(text)
