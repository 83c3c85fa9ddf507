"""The page about a model of several targets: their scores side by side, then each one's page."""

from pathlib import PurePath
from typing import Any

from markupsafe import Markup

from fivefold.report import wording
from fivefold.report.model import model_page
from fivefold.report.opening import Opening
from fivefold.report.page import render


def several_page(summary: dict[str, Any], each: list[tuple[Any, ...]]) -> str:
    """`each` holds, for each target, the arguments of `model_page`."""
    sections = [Markup(model_page(*own, frame="section.html")) for own in each]
    return render(
        "several.html",
        summary=summary,
        each=[Opening(own) for own, _ in each],
        sections=sections,
        wording=wording,
        table=PurePath(summary["table"] or "").name,
    )
