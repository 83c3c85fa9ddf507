"""The page about a fitted model."""

from pathlib import PurePath
from typing import Any

import numpy as np

from fivefold.diagnosis import Evidence, phrases
from fivefold.report import model_figures, wording
from fivefold.report.page import render
from fivefold.report.sections import Sections, sections_for
from fivefold.report.term_figures import term_figures

_LEADERS = 10


def model_page(summary: dict[str, Any], evidence: Evidence, terms: Any = None) -> str:
    """One HTML document, drawn from the summary, the stored evidence and any additive terms."""
    sections, test = sections_for(summary), summary["test"]
    span = max((float(np.ptp(effect.means)) for effect in evidence.effects), default=0.0) or 1.0
    dates = [name for name, kind in summary["columns"].items() if kind == "date"]
    ranked = enumerate(summary["leaderboard"], start=1)
    return render(
        "model.html",
        summary=summary,
        evidence=evidence,
        wording=wording,
        phrases=phrases,
        sections=sections,
        table=PurePath(summary["table"] or "").name,
        metric=wording.metric_name(summary["metric"]),
        score=test["scores"][summary["metric"]] if test else summary["estimate"],
        curve=model_figures.curve_figures(summary, evidence),
        performance=sections.figures(evidence.performance),
        importance=model_figures.importance_figure(summary, evidence),
        telling=[name for name, loss in evidence.importance.items() if loss > 0][:3],
        words=[model_figures.words_figure(sections, words) for words in evidence.words],
        effects=[model_figures.effect_figure(sections, e, span) for e in evidence.effects],
        terms=[] if terms is None else term_figures(terms, dates),
        search=model_figures.search_figures(summary),
        leaders=[(rank, row) for rank, row in ranked if rank <= _LEADERS or row["weight"]],
        mistakes=_mistakes(evidence, sections),
    )


def _mistakes(evidence: Evidence, sections: Sections) -> list[tuple[int, str, str, str]] | None:
    if (worst := evidence.performance.mistakes) is None:
        return None
    rows = zip(worst.positions, worst.actual, worst.predicted, worst.size, strict=True)
    return [(int(position), *sections.mistake(*row)) for position, *row in rows]
