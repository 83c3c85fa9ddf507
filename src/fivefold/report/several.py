"""The HTML report on a multi-target model: the scores side by side, then each target's report."""

from pathlib import PurePath
from typing import Any

from markupsafe import Markup

from fivefold.report import wording
from fivefold.report.model import model_page
from fivefold.report.opening import Opening
from fivefold.report.page import render


def several_page(summary: dict[str, Any], each: list[tuple[Any, ...]]) -> str:
    """Returns the report as one HTML document. `per_target` holds each `model_page`'s arguments."""
    sections = [Markup(model_page(*own, frame="section.html")) for own in each]
    return render(
        "several.html",
        summary=summary,
        each=[Opening(own) for own, _ in each],
        sections=sections,
        wording=wording,
        table=PurePath(summary["table"] or "").name,
    )
