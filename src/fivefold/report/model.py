"""The HTML report on a fitted model."""

from pathlib import PurePath
from typing import Any

import numpy as np

from fivefold.command_line import undefined_variables
from fivefold.diagnosis import Evidence, phrases
from fivefold.report import model_figures, wording
from fivefold.report.key_findings import KeyFindings
from fivefold.report.page import render_template
from fivefold.report.period_figures import period_figures
from fivefold.report.related_table_figures import related_figures
from fivefold.report.sections import TaskSections
from fivefold.report.style import format_number
from fivefold.report.term_figures import term_figures

_LEADERBOARD_ROWS_SHOWN = 10


def model_page(sections: TaskSections, terms: Any = None, *, frame: str = "base.html") -> str:
    """Renders the summary, the stored evidence and any additive terms as one HTML document."""
    summary, evidence = sections.summary, sections.evidence
    opening, command = KeyFindings(sections), wording.command_to_repeat_fit(summary)
    span = max((float(np.ptp(effect.means)) for effect in evidence.effects), default=0.0) or 1.0
    dates = [name for name, kind in summary.columns.items() if kind == "date"]
    ranked = enumerate(summary.leaderboard, start=1)
    return render_template(
        "model.html",
        frame=frame,
        summary=summary,
        evidence=evidence,
        wording=wording,
        phrases=phrases,
        number=format_number,
        opening=opening,
        sections=sections,
        table=PurePath(summary.table or "").name,
        metric=wording.metric_name(summary.metric),
        score=summary.score,
        curve=model_figures.learning_curve_figures(summary, evidence),
        performance=sections.performance_figures(),
        related=related_figures(summary),
        periods=period_figures(summary),
        importance=model_figures.importance_figure(summary, evidence),
        words=[model_figures.word_effects_figure(sections, words) for words in evidence.words],
        effects=[
            model_figures.partial_dependence_figure(sections, e, span) for e in evidence.effects
        ],
        terms=[] if terms is None else term_figures(terms, dates),
        search=model_figures.search_figures(summary),
        leaders=[
            (rank, row) for rank, row in ranked if rank <= _LEADERBOARD_ROWS_SHOWN or row["weight"]
        ],
        mistakes=_mistake_table_rows(evidence, sections),
        line=command,
        needed=undefined_variables(command),
    )


def _mistake_table_rows(evidence: Evidence, sections: TaskSections) -> list[tuple[Any, ...]] | None:
    if (worst := evidence.mistakes) is None:
        return None
    names = worst.names or [""] * len(worst.positions)
    rows = zip(names, worst.positions, worst.actual, worst.predicted, worst.size, strict=True)
    return [
        (name, int(position), *sections.format_actual_predicted_and_error(*row))
        for name, position, *row in rows
    ]
