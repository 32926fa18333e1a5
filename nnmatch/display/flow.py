"""The flow of rows, as a table and as the diagram that reporting guidelines ask for."""

import os
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

lazy from matplotlib.axes import Axes
lazy from matplotlib.patches import Rectangle

from nnmatch.display.axes import GREY, IMAGE_ENDINGS, LITERAL, axes, label, save_plot
from nnmatch.display.export import Grid, one_line
from nnmatch.display.table import ENDINGS, Table, check_ending

FLOW_ENDINGS = (*ENDINGS, *IMAGE_ENDINGS)

# The diagram's width is 1, and its height is counted in lines of text.
_INCHES_A_LINE, _CHARACTERS_ACROSS = 0.19, 80
_PADDING, _GAP = 0.9, 1.3
_TRUNK, _TRUNK_WIDTH, _SIDE, _SIDE_WIDTH = 0.25, 0.46, 0.75, 0.48
_MOST_ARMS = 4  # that get a box each


class Step(NamedTuple):
    name: str
    excluded: int | None  # None for the first step and the last
    excluded_by_arm: tuple[int, ...]  # empty if the rows have no arm
    remaining: int
    remaining_by_arm: tuple[int, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Flow(Table):
    """A row for each reason that rows were left out, in the order in which it was applied.

    `to_frame()` has the columns `excluded` and `remaining`, in all and by arm.
    """

    steps: tuple[Step, ...] = field(kw_only=True)
    _arms: tuple[str, ...] = field(kw_only=True)

    def grid(self, for_paper: bool = True) -> Grid:
        names, rows = ["All", *map(one_line, self._arms)], []
        numbers: dict[tuple[int, int], float] = {}
        for at, step in enumerate(self.steps):
            lost = step.excluded_by_arm or [None] * len(self._arms)
            counts = [step.excluded, *lost, step.remaining, *step.remaining_by_arm]
            rows.append([one_line(step.name), *("" if n is None else f"{n:,}" for n in counts)])
            numbers |= {(at, c): float(n) for c, n in enumerate(counts, 1) if n is not None}
        groups = ["", *(group for group in ("Excluded", "Remaining") for _ in names)]
        header, reasons = ["Step", *names, *names], range(1, len(rows) - 1)
        return Grid(self.title, header, rows, self.notes, groups, reasons, numbers)

    def plot(self, ax: Any = None) -> Any:
        """Draw the flow diagram, on `ax` or a new figure, and return the axes."""
        first, *losses, last = self.steps
        chart = _Chart()
        chart.trunk(f"{first.name}: {first.remaining:,}")
        for step in losses:
            by_arm = self._by_arm(step.excluded_by_arm)
            chart.branch(f"{one_line(step.name)}: {step.excluded:,}", by_arm)
            if step is not losses[-1]:
                chart.trunk(f"Remaining: {step.remaining:,}")
        if len(self._arms) > _MOST_ARMS:
            chart.trunk(f"{last.name}: {last.remaining:,}", self._by_arm(last.remaining_by_arm))
        else:
            chart.trunk(f"{last.name}: {last.remaining:,}")
            sizes = zip(self._arms, last.remaining_by_arm, strict=True)
            chart.leaves([f"{label(arm)}: {size:,}" for arm, size in sizes])
        return chart.draw(ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As for any table; or the diagram, if the path ends in .png, .pdf or .svg."""
        if check_ending(path, FLOW_ENDINGS) in IMAGE_ENDINGS:
            save_plot(self.plot, Path(path))
        else:
            super().save(path)

    def _by_arm(self, counts: tuple[int, ...]) -> str:
        pairs = zip(self._arms, counts, strict=False)
        return "; ".join(f"{label(arm)}:\N{NO-BREAK SPACE}{count:,}" for arm, count in pairs)


class _Chart:
    """Boxes and arrows, laid out from the top down."""

    def __init__(self) -> None:
        self.boxes: list[tuple[float, float, float, list[str], str]] = []
        self.arrows: list[tuple[float, float, float, float]] = []
        self.lines: list[tuple[list[float], list[float]]] = []
        self.depth = self.trunk_end = 0.0

    def box(self, center: float, top: float, width: float, colour: str, *texts: str) -> float:
        """Returns its bottom."""
        lines = [n for text in texts for n in textwrap.wrap(text, int(width * _CHARACTERS_ACROSS))]
        self.boxes.append((center, top, width, lines, colour))
        return top + len(lines) + _PADDING

    def trunk(self, *texts: str) -> None:
        top = 0.0
        if self.boxes:
            top = max(self.depth, self.trunk_end + _GAP)
            self.arrows.append((_TRUNK, self.trunk_end, _TRUNK, top))
        self.depth = self.trunk_end = self.box(_TRUNK, top, _TRUNK_WIDTH, "white", *texts)

    def branch(self, *texts: str) -> None:
        top = self.depth
        self.depth = self.box(_SIDE, top, _SIDE_WIDTH, "0.94", *texts)
        middle = (top + self.depth) / 2
        self.arrows.append((_TRUNK, middle, _SIDE - _SIDE_WIDTH / 2, middle))

    def leaves(self, texts: list[str]) -> None:
        left, fork = _TRUNK - _TRUNK_WIDTH / 2, self.trunk_end + 0.6 * _GAP
        reach = _TRUNK_WIDTH if len(texts) == 2 else _SIDE + _SIDE_WIDTH / 2 - left
        width = (reach - 0.02 * (len(texts) - 1)) / len(texts)
        centers = [left + width / 2 + at * (width + 0.02) for at in range(len(texts))]
        self.lines.append(([_TRUNK, _TRUNK], [self.trunk_end, fork]))
        self.lines.append(([centers[0], centers[-1]], [fork, fork]))
        for center, text in zip(centers, texts, strict=True):
            self.arrows.append((center, fork, center, fork + _GAP))
            self.depth = max(self.depth, self.box(center, fork + _GAP, width, "white", text))

    def draw(self, ax: Axes | None) -> Axes:
        ax = axes(ax, 0.2 + _INCHES_A_LINE * self.depth)
        for center, top, width, lines, colour in self.boxes:
            height = len(lines) + _PADDING
            corner = center - width / 2, top
            ax.add_patch(Rectangle(corner, width, height, fc=colour, ec=GREY, linewidth=0.8))
            place: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9}
            ax.text(center, top + height / 2, "\n".join(lines), **place, **LITERAL)
        arrow = {"arrowstyle": "-|>", "color": GREY, "lw": 0.8, "shrinkA": 0, "shrinkB": 0}
        for x, y, to_x, to_y in self.arrows:
            ax.annotate("", (to_x, to_y), (x, y), arrowprops=arrow)
        for xs, ys in self.lines:
            ax.plot(xs, ys, color=GREY, linewidth=0.8)
        ax.set(xlim=(0, 1), ylim=(self.depth + 0.2, -0.2))
        ax.set_axis_off()
        return ax
