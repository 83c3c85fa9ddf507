"""The page about a fitted model."""

from pathlib import PurePath
from typing import Any

import numpy as np
from markupsafe import Markup

from fivefold.diagnosis import Evidence
from fivefold.diagnosis.performance import NumberPerformance
from fivefold.report import model_figures, performance_figures, wording
from fivefold.report.page import render
from fivefold.report.style import number, percent

_LEADERS = 10


def model_page(summary: dict[str, Any], evidence: Evidence) -> str:
    """One HTML document, drawn from the summary and the stored evidence alone."""
    names, test = _class_names(summary), summary["test"]
    span = max((float(np.ptp(effect.means)) for effect in evidence.effects), default=0.0) or 1.0
    ranked = enumerate(summary["leaderboard"], start=1)
    return render(
        "model.html",
        summary=summary,
        evidence=evidence,
        wording=wording,
        table=PurePath(summary["table"] or "").name,
        metric=wording.metric_name(summary["metric"]),
        score=test["scores"][summary["metric"]] if test else summary["estimate"],
        curve=model_figures.curve_figures(summary, evidence),
        performance=_performance(summary, evidence, names),
        importance=model_figures.importance_figure(summary, evidence),
        telling=[name for name, loss in evidence.importance.items() if loss > 0][:3],
        words=[model_figures.words_figure(summary, words, names) for words in evidence.words],
        effects=[model_figures.effect_figure(summary, e, names, span) for e in evidence.effects],
        search=model_figures.search_figures(summary),
        leaders=[(rank, row) for rank, row in ranked if rank <= _LEADERS or row["weight"]],
        mistakes=_mistakes(evidence, names),
    )


def _class_names(summary: dict[str, Any]) -> list[str]:
    """By the index that the evidence uses: of two classes, the positive one is second."""
    classes = summary["classes"] or []
    if summary["task"] == "binary" and classes[0] == summary["positive"]:
        classes = classes[::-1]
    return [str(name) for name in classes]


def _performance(summary: dict[str, Any], evidence: Evidence, names: list[str]) -> list[Markup]:
    seen = evidence.performance
    if isinstance(seen, NumberPerformance):
        rows = summary["test"]["rows"] if summary["test"] else summary["training_rows"]
        return performance_figures.number_figures(seen, rows)
    if summary["task"] == "binary":
        return performance_figures.binary_figures(seen, names, summary["threshold"])
    return performance_figures.multiclass_figures(seen, names)


def _mistakes(evidence: Evidence, names: list[str]) -> list[tuple[int, str, str, str]]:
    worst = evidence.performance.mistakes
    rows = zip(worst.positions, worst.actual, worst.predicted, worst.size, strict=True)
    if names:
        return [(int(at), names[y], names[called], percent(p)) for at, y, called, p in rows]
    return [(int(at), number(y), number(guess), number(error)) for at, y, guess, error in rows]
