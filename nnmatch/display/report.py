"""HTML pages, from a study's plain values and tables. Each template extends `base.html`."""

import tomllib
import warnings
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from html import escape
from importlib.resources import files
from io import BytesIO
from threading import Lock
from typing import Any

lazy from jinja2 import Environment, PackageLoader, StrictUndefined
lazy from matplotlib import style
lazy from matplotlib.figure import Figure

from nnmatch.display import plots
from nnmatch.display.axes import drawing_on
from nnmatch.display.prose import counted, listed
from nnmatch.display.summary import named
from nnmatch.display.table import number

_NO_GLYPH = "Glyph .* missing from|Matplotlib currently does not"
_drawing = Lock()


class Page(str):
    """A page's HTML. A notebook shows it in a frame, which keeps its style to itself."""

    def _repr_html_(self) -> str:
        style = "width:100%;height:80vh;min-height:30rem;border:1px solid #cfd6dc"
        # Left as they are, the page's links to its own sections would load the notebook.
        source = self.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return f'<iframe title="Report" sandbox srcdoc="{escape(source)}" style="{style}"></iframe>'

    def __repr__(self) -> str:
        return f"<An HTML report of {len(self):,} characters>"


def page(template: str, values: dict[str, Any]) -> Page:
    """Beside `values`, a template has the filters and functions that are named here."""
    environment = Environment(
        loader=PackageLoader("nnmatch.display"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,  # or an included sentence would run into the next
    )
    environment.filters |= {"number": number, "listed": listed, "counted": counted}
    environment.filters["named"] = partial(named, values)
    works = _Bibliography()
    environment.globals |= {"picture": picture, "forest": plots.forest}
    environment.globals |= {"cite": works.cite, "references": works.cited}
    return Page(environment.get_template(template).render(values))


class _Bibliography:
    def __init__(self) -> None:
        source = files("nnmatch.display") / "templates" / "references.toml"
        self._works: dict[str, str] = tomllib.loads(source.read_text(encoding="utf-8"))
        self._cited: set[str] = set()

    def cite(self, name: str) -> str:
        self._cited.add(self._works[name])
        return f"({name})"

    def cited(self) -> list[str]:
        return sorted(self._cited)


def picture(draw: Callable[..., Any], *args: Any, **options: Any) -> str:
    """A plot as the address of an image. Pyplot, with its windows and figures, plays no part."""
    # Letters are drawn as text, by the browser; the salt makes equal reports equal files.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "nnmatch"}
    # Both Matplotlib's settings and the warning filters are process-wide, so threads take turns.
    with _drawing, style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _NO_GLYPH)  # the browser has fonts for any script
        figure, image = Figure(layout="constrained"), BytesIO()
        with drawing_on(figure):
            draw(*args, **options)
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode()
