"""Renders the server's HTML pages from templates, in the same style as the reports."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fivefold._version import __version__
from fivefold.errors import escape_unprintable
from fivefold.scripts import read_script_and_hash

_TEMPLATE_FOLDER = Path(__file__).parent / "templates"


@cache
def _jinja_environment(*folders: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(
            [*folders, _TEMPLATE_FOLDER, _TEMPLATE_FOLDER.parents[1] / "report" / "templates"]
        ),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: escape_unprintable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["commas"] = "{:,}".format
    environment.globals |= {
        "version": __version__,
        "form_script": read_script_and_hash(_TEMPLATE_FOLDER / "form.js"),
    }
    return environment


def render(template: str, *folders: Path, **context: Any) -> str:
    """Renders a template, which is sought in `folders` and then among the server's own."""
    return _jinja_environment(*folders).get_template(template).render(**context)
