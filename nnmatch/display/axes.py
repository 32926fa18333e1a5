"""What the plots share: axes, literal labels, and styles that survive greyscale."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

lazy from matplotlib import pyplot, ticker
lazy from matplotlib.axes import Axes
lazy from matplotlib.axis import Axis
lazy from matplotlib.figure import Figure

from nnmatch.display.export import one_line
from nnmatch.support.atomic import replacing

# Okabe and Ito's colours. A marker or a line style always says the same thing as the colour.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "0.35"
_COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "black", "#E69F00", "#56B4E9")
_MARKERS = "osD^vPX<>"
_LONGEST_LABEL = 40

IMAGE_ENDINGS = (".png", ".pdf", ".svg")
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
WIDTH, HEIGHT = 6.4, 3.8

_figure: ContextVar[Figure | None] = ContextVar("figure", default=None)


@contextmanager
def drawing_on(figure: Figure) -> Iterator[None]:
    """Plots that are given no axes size this figure and draw on it, and leave pyplot alone."""
    token = _figure.set(figure)
    try:
        yield
    finally:
        _figure.reset(token)


def save_plot(draw: Callable[[], Axes], path: Path) -> None:
    """Write a plot to a file, in the format of its ending, without opening a window."""
    figure = Figure(layout="constrained")
    with drawing_on(figure):
        draw()
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=200)


def axes(ax: Axes | None, height: float = HEIGHT) -> Axes:
    """The user's axes, or new ones."""
    if ax is None:
        if (figure := _figure.get()) is None:
            figure = pyplot.figure(layout="constrained")
        figure.set_size_inches(WIDTH, height)
        ax = figure.subplots()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def rows_height(rows: int, series: int = 1) -> float:
    """Inches for a plot with a line per row, and `series` markers on each."""
    line = max(0.3, 0.06 * series)
    return 1.0 + 0.4 * (series > 1) + line * (min(rows, 15) + 0.55 * max(rows - 15, 0))


def series_style(position: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[position % len(_COLOURS)],
        "marker": _MARKERS[position % len(_MARKERS)],
        "linestyle": "none",
    }


def label(name: object) -> str:
    """A name on one short line. The end is kept, because a category's level comes last."""
    text, half = one_line(name), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def name_rows(ax: Axes, names: Iterable[object]) -> None:
    """Names down the side, the first at the top."""
    labels = [label(name) for name in names]
    size = "medium" if len(labels) <= 25 else "small"
    ax.set_yticks(range(len(labels)), labels, fontsize=size, **LITERAL)
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def legend_above(ax: Axes, handles: Sequence[Any], names: Iterable[object]) -> None:
    """A legend that hides no data."""
    if not (labels := [label(name) for name in names]):
        return
    widths = [len(name) + 6 for name in labels]  # in characters, with the marker
    # Matplotlib would drop a label that starts with an underscore, so the text is set afterwards.
    legend = ax.legend(
        handles,
        ["-"] * len(labels),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=len(labels) if sum(widths) <= 72 else max(1, 64 // max(widths)),
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
        handletextpad=0.4,
        columnspacing=1.2,
    )
    for text, name in zip(legend.get_texts(), labels, strict=True):
        text.set(text=name, **LITERAL)


def plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis 0.5, 1, 2 and not in powers of ten."""
    low, high = axis.get_view_interval()
    locator: ticker.Locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    if high > 4 * low:
        locator = ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=6)
    axis.set_major_locator(locator)
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())
