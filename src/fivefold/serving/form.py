"""The page at `/`: a form to try one row, in the look of the reports."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fivefold._version import __version__
from fivefold.errors import printable
from fivefold.model.model import Model
from fivefold.model.signature import Input

_HERE = Path(__file__).parent
_MENU = 50  # more levels than this are easier typed than picked
_SUGGESTED = 1000  # of those, the commonest are offered as one types


def subject(model: Model) -> str:
    target = model.summary["target"]
    return f"Predict {', '.join(target) if isinstance(target, list) else target}"


def form_page(model: Model, inputs: list[Input]) -> str:
    environment = Environment(
        loader=FileSystemLoader([_HERE, _HERE.parent / "report" / "templates"]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (_HERE / "form.js").read_text("utf-8")
    menus = [sorted(one.levels) if len(one.levels) <= _MENU else [] for one in inputs]
    return environment.get_template("form.html").render(
        subject=subject(model),
        inputs=inputs,
        menus=menus,
        suggested=_SUGGESTED,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
