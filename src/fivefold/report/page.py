"""The building blocks of the HTML reports: auto-escaped templates, and figures as inline SVG."""

import re
import threading
import warnings
from collections.abc import Callable
from functools import cache
from html import escape
from io import StringIO
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import rcsetup, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fivefold._version import __version__
from fivefold.diagnosis.phrases import slice_name
from fivefold.errors import escape_unprintable
from fivefold.report.style import (
    COLOURS,
    GREY,
    LIGHT_GREY,
    MUTED_TEXT_COLOUR,
    TEXT_COLOUR,
    format_number,
    format_percent,
)

FIGURE_WIDTH_INCHES = 4.0  # at this size 9-point text is still legible on a phone

_MATPLOTLIB_STYLE = {
    "svg.fonttype": "none",  # real text, so the browser finds a font for any script
    "text.parse_math": False,
    "font.size": 9,
    "text.color": TEXT_COLOUR,
    "axes.labelcolor": MUTED_TEXT_COLOUR,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
    "grid.color": LIGHT_GREY,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.2,
    "lines.linewidth": 1.7,
    "lines.markersize": 4,
    "xtick.color": MUTED_TEXT_COLOUR,
    "ytick.color": MUTED_TEXT_COLOUR,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.minor.size": 0,
    "ytick.minor.size": 0,
}
_matplotlib_lock = threading.Lock()  # Matplotlib's settings belong to the whole process


def render_svg(
    draw: Callable[[Axes], object], name: str, height: float, width: float = FIGURE_WIDTH_INCHES
) -> Markup:
    """Returns what `draw` puts on a new axis, as an inline SVG element. Sizes are in inches."""
    file = StringIO()
    look = _MATPLOTLIB_STYLE | {"svg.hashsalt": ascii(name)}
    with _matplotlib_lock, style.context(look, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = Figure((width, height), layout="constrained")
        draw(ax := canvas.add_subplot())
        if legend := ax.get_legend():  # these figures have no title, so the legend fits above
            legend.set(loc="lower left", bbox_to_anchor=(0, 1))
        canvas.savefig(file, format="svg", transparent=True)
    # Keep the drawing alone: no prologue, and none of the ids and styles that figures would share.
    body = file.getvalue().partition("</metadata>")[2]
    body = re.sub(r'(?<=<g) id="[^"]*"|<style.*?</style>', "", body)
    body = re.sub(r"(<text [^>]*?)font-family: [^;\"]*;? ?", r"\1", body)
    head = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">')
    return head.format(72 * width, 72 * height, escape_unprintable(name)) + Markup(body)


def captioned_figure_html(
    title: str, caption: str, draw: Callable[[Axes], object], height: float = 2.8
) -> Markup:
    """Returns a `<figure>` element, with a title and a caption that says how to read it."""
    element = "<figure><figcaption><b>{}.</b> {}</figcaption>{}</figure>"
    return format_html(element, title, caption, render_svg(draw, title, height))


def format_html(html: str, *parts: Any) -> Markup:
    """Fills the braces of a trusted HTML string with `parts`, which are escaped."""
    return Markup(html).format(*map(_escape_unprintable, parts))


def _escape_unprintable(value: Any) -> Any:
    return escape_unprintable(value) if type(value) is str else value


@cache
def _jinja_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fivefold.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_unprintable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": format_number,
        "percent": format_percent,
        "commas": "{:,}".format,
    }
    environment.filters["slice_name"] = slice_name
    return environment


def render_template(template: str, **context: Any) -> str:
    """Renders a template from `templates/`."""
    return _jinja_environment().get_template(template).render(version=__version__, **context)


def notebook_html(page: str) -> str:
    """Wraps a page in an iframe, so that its styles and the notebook's do not affect each other."""
    return (
        f'<iframe srcdoc="{escape(page)}" sandbox title="fivefold report" '
        'style="width:100%;height:720px;border:0"></iframe>'
    )
