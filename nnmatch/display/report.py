"""The HTML report, from an effect's plain values and tables."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from io import BytesIO
from math import isfinite
from threading import Lock
from typing import Any

from nnmatch.display import plots
from nnmatch.display.axes import HEIGHT, WIDTH, rows_height
from nnmatch.display.summary import Facts, analysis_lines, contrast_lines, figures
from nnmatch.display.table import Table, number

_HEADINGS = {
    "std_error": "std. error",
    "conf_low": "lower limit",
    "conf_high": "upper limit",
    "low": "lower bound",
    "high": "upper bound",
    "cf_y": "cf_y",
    "cf_d": "cf_d",
}
_WORDS = {"smd": "SMD", "ess": "ESS", "ecdf": "eCDF gap", "var": "variance", "max": "largest"}
_NO_GLYPH = "Glyph .* missing from|Matplotlib currently does not"
_drawing = Lock()


def page(
    facts: Facts,
    effects: list[Facts],
    options: dict[str, Any],
    *,
    balance: Any,
    overlap: Any,
    schemes: Table | None,
    call: str,
    versions: dict[str, str],
) -> str:
    """`effects` has the facts of each contrast, with its `sensitivity`.

    That, `balance` and `overlap` are tables that plot themselves.
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined

    covariates = min(len(balance.to_frame()), plots.MOST_COVARIATES)
    pictures = {
        "overlap": _picture(overlap.plot),
        "weights": _picture(partial(overlap.plot, kind="weights"), 3.0),
    }
    if covariates:
        pictures["balance"] = _picture(balance.plot, rows_height(covariates, 3))
    if schemes is not None and len(frame := schemes.to_frame()):
        forest = partial(plots.forest, frame, scale=facts["scale"])
        pictures["schemes"] = _picture(forest, rows_height(len(frame)))
    for at, effect in enumerate(effects):
        if effect["sensitivity"] is not None:
            pictures[f"sensitivity {at}"] = _picture(effect["sensitivity"].plot, 4.8)

    environment = Environment(
        loader=PackageLoader("nnmatch.display"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "heading": _heading}
    return environment.get_template("report.html").render(
        facts,
        options=options,
        effects=[
            effect | {"shown": figures(effect), "lines": contrast_lines(facts | effect)}
            for effect in effects
        ],
        has_interval=all(isfinite(effect["std_error"]) for effect in effects),
        lines=analysis_lines(facts),
        balance=balance,
        overlap=overlap,
        schemes=schemes,
        pictures=pictures,
        call=call,
        versions=versions,
    )


def _heading(name: str) -> str:
    return _HEADINGS.get(name) or " ".join(_WORDS.get(word, word) for word in name.split("_"))


def _picture(draw: Callable[..., Any], height: float = HEIGHT) -> str:
    """A plot as the address of an image. Pyplot, with its windows and figures, plays no part."""
    from matplotlib import style
    from matplotlib.figure import Figure

    # Letters are drawn as text, by the browser; the salt makes equal reports equal files.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "nnmatch"}
    # Both Matplotlib's settings and the warning filters are process-wide, so threads take turns.
    with _drawing, style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _NO_GLYPH)  # the browser has fonts for any script
        figure, image = Figure((WIDTH, height), layout="constrained"), BytesIO()
        draw(ax=figure.subplots())
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode()
