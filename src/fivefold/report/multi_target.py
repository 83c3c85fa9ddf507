"""The HTML report on a multi-target model: the scores side by side, then each target's report."""

from pathlib import PurePath
from typing import Any

from markupsafe import Markup

from fivefold.report import wording
from fivefold.report.key_findings import KeyFindings
from fivefold.report.model import model_page
from fivefold.report.page import render_template


def multi_target_page(summary: dict[str, Any], per_target: list[tuple[Any, ...]]) -> str:
    """Returns the report as one HTML document. `per_target` holds each `model_page`'s arguments."""
    sections = [Markup(model_page(*target, frame="section.html")) for target in per_target]
    return render_template(
        "several.html",
        summary=summary,
        each=[KeyFindings(target) for target, _ in per_target],
        sections=sections,
        wording=wording,
        table=PurePath(summary["table"] or "").name,
    )
