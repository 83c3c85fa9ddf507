"""Puts one row's prediction into plain words, for the web form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from fivefold.fitted.target import FittedTarget
from fivefold.report.style import format_percent
from fivefold.report.value_formats import format_in_unit
from fivefold.runtime.heads import RegressionHead
from fivefold.tables.rows import Rows

LIKELY_RANGE_COVERAGE = 0.8
LIKELY_RANGE_FOOTNOTE = "Such a range holds the true value 8 times in 10."
_MAX_CLASSES_LISTED = 4
_MIN_LISTED_PROBABILITY = 0.005  # the top two classes are listed even below this


class DetailLine(NamedTuple):
    label: str
    value: str
    bar_fraction: float | None = None  # how much of the line's bar is filled; None for no bar


@dataclass(frozen=True)
class WordedAnswer:
    title: str
    value: str
    uncertainty_phrase: str = ""
    detail_lines: Sequence[DetailLine] = ()
    footnote: str = ""


def describe_prediction(fitted: FittedTarget, row: Rows) -> WordedAnswer:
    pipeline, summary = fitted.pipeline, fitted.summary
    level = LIKELY_RANGE_COVERAGE if isinstance(pipeline.head, RegressionHead) else None
    columns = pipeline.widened_head.output_columns(
        row, pipeline.raw_predictions(row), summary.threshold, level
    )
    answer = {name: values[0] for name, values in columns.items()}
    title = summary.cut_offs["target"] if summary.cut_offs else summary.target
    formatted = partial(format_in_unit, pipeline.layout.readers[summary.target], summary.target)
    value, numbers = answer.pop("prediction"), list(answer.values())
    if classes := pipeline.head.classes:
        return _describe_class_prediction(title, value, classes, numbers)
    if times := pipeline.head.times:
        pairs = zip(times, numbers, strict=True)
        lines = [
            DetailLine(f"Lasts past {formatted(time)}", format_percent(probability), probability)
            for time, probability in pairs
        ]
        note = f"expected, counting up to {formatted(summary.extras['longest'])}"
        return WordedAnswer(title, formatted(value), note, lines)
    low, high, *quantiles = numbers
    pairs = zip(pipeline.head.levels, quantiles, strict=True)
    lines = [
        DetailLine(f"{format_percent(share)} of such rows are under", formatted(end))
        for share, end in sorted(pairs)
    ]
    return WordedAnswer(
        title,
        formatted(value),
        likely_range_text(formatted(low), formatted(high)),
        lines,
        LIKELY_RANGE_FOOTNOTE,
    )


def likely_range_text(low: str, high: str) -> str:
    return f"likely {low} to {high}"


def _describe_class_prediction(
    title: str, chosen: Any, classes: list[Any], probabilities: list[float]
) -> WordedAnswer:
    ranked = sorted(zip(probabilities, classes, strict=True), key=lambda pair: -pair[0])
    shown = [
        pair
        for k, pair in enumerate(ranked[:_MAX_CLASSES_LISTED])
        if k < 2 or pair[0] >= _MIN_LISTED_PROBABILITY
    ]
    lines = [
        DetailLine(_format_class_label(label), format_percent(probability), probability)
        for probability, label in shown
    ]
    note = f"{format_percent(probabilities[classes.index(chosen)])} likely"
    if chosen != ranked[0][1]:
        note += ", but chosen by the model's threshold or costs"
    return WordedAnswer(title, _format_class_label(chosen), note, lines)


def _format_class_label(label: Any) -> str:
    return ("Yes" if label else "No") if isinstance(label, bool) else str(label)
