"""The page at `/`: a form to try one row, in the look of the reports."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fivefold._version import __version__
from fivefold.errors import printable
from fivefold.scripts import inline_script
from fivefold.tables.inputs import Input

_HERE = Path(__file__).parent
_MENU = 50  # more levels than this are easier typed than picked
_SUGGESTED = 1000  # of those, the commonest are offered as one types


def form_page(subject: str, inputs: list[Input]) -> str:
    environment = Environment(
        loader=FileSystemLoader([_HERE, _HERE.parent / "report" / "templates"]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    menus = [sorted(one.levels) if len(one.levels) <= _MENU else [] for one in inputs]
    return environment.get_template("form.html").render(
        subject=subject,
        inputs=inputs,
        menus=menus,
        suggested=_SUGGESTED,
        **inline_script(_HERE / "form.js"),
        version=__version__,
    )
