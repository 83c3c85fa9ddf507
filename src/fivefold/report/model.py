"""The HTML report on a fitted model."""

from pathlib import PurePath
from typing import Any

import numpy as np

from fivefold.command_line import free_names
from fivefold.diagnosis import Evidence, phrases
from fivefold.report import model_figures, wording
from fivefold.report.opening import Opening
from fivefold.report.page import render
from fivefold.report.periods import period_figures
from fivefold.report.related import related_figures
from fivefold.report.sections import Sections
from fivefold.report.style import number
from fivefold.report.term_figures import term_figures

_LEADERS = 10


def model_page(sections: Sections, terms: Any = None, *, frame: str = "base.html") -> str:
    """Renders the summary, the stored evidence and any additive terms as one HTML document."""
    summary, evidence = sections.summary, sections.evidence
    opening, line = Opening(sections), wording.how_to_repeat(summary)
    span = max((float(np.ptp(effect.means)) for effect in evidence.effects), default=0.0) or 1.0
    dates = [name for name, kind in summary.columns.items() if kind == "date"]
    ranked = enumerate(summary.leaderboard, start=1)
    return render(
        "model.html",
        frame=frame,
        summary=summary,
        evidence=evidence,
        wording=wording,
        phrases=phrases,
        number=number,
        opening=opening,
        sections=sections,
        table=PurePath(summary.table or "").name,
        metric=wording.metric_name(summary.metric),
        score=summary.score,
        curve=model_figures.curve_figures(summary, evidence),
        performance=sections.figures(),
        related=related_figures(summary),
        periods=period_figures(summary),
        importance=model_figures.importance_figure(summary, evidence),
        words=[model_figures.words_figure(sections, words) for words in evidence.words],
        effects=[model_figures.effect_figure(sections, e, span) for e in evidence.effects],
        terms=[] if terms is None else term_figures(terms, dates),
        search=model_figures.search_figures(summary),
        leaders=[(rank, row) for rank, row in ranked if rank <= _LEADERS or row["weight"]],
        mistakes=_mistakes(evidence, sections),
        line=line,
        needed=free_names(line),
    )


def _mistakes(evidence: Evidence, sections: Sections) -> list[tuple[Any, ...]] | None:
    if (worst := evidence.mistakes) is None:
        return None
    names = worst.names or [""] * len(worst.positions)
    rows = zip(names, worst.positions, worst.actual, worst.predicted, worst.size, strict=True)
    return [(name, int(position), *sections.mistake(*row)) for name, position, *row in rows]
