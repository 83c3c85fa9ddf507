"""Puts one row's prediction into plain words, for the web form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from fivefold.fitted.target import FittedTarget
from fivefold.report.amounts import amount
from fivefold.report.style import percent
from fivefold.runtime.heads import NumberHead
from fivefold.tables.rows import Rows

LEVEL = 0.8
HOW_LIKELY = "Such a range holds the true value 8 times in 10."
_LIKELIEST = 4
_NEGLIGIBLE = 0.005  # the top two classes are listed even below this


class Line(NamedTuple):
    label: str
    value: str
    share: float | None = None  # how much of the line's bar is filled; None for no bar


@dataclass(frozen=True)
class Said:
    title: str
    value: str
    note: str = ""
    lines: Sequence[Line] = ()
    footnote: str = ""


def said(fitted: FittedTarget, row: Rows) -> Said:
    pipeline, summary = fitted.pipeline, fitted.summary
    level = LEVEL if isinstance(pipeline.head, NumberHead) else None
    columns = pipeline.answering.answers(row, pipeline.predict(row), summary.threshold, level)
    answer = {name: values[0] for name, values in columns.items()}
    title = summary.cut_offs["target"] if summary.cut_offs else summary.target
    size = partial(amount, pipeline.layout.readers[summary.target], summary.target)
    value, numbers = answer.pop("prediction"), list(answer.values())
    if classes := pipeline.head.classes:
        return _of_classes(title, value, classes, numbers)
    if times := pipeline.head.times:
        pairs = zip(times, numbers, strict=True)
        lines = [
            Line(f"Lasts past {size(time)}", percent(chance), chance) for time, chance in pairs
        ]
        note = f"expected, counting up to {size(summary.extras['longest'])}"
        return Said(title, size(value), note, lines)
    low, high, *quantiles = numbers
    pairs = zip(pipeline.head.levels, quantiles, strict=True)
    lines = [
        Line(f"{percent(share)} of such rows are under", size(end)) for share, end in sorted(pairs)
    ]
    return Said(title, size(value), likely(size(low), size(high)), lines, HOW_LIKELY)


def likely(low: str, high: str) -> str:
    return f"likely {low} to {high}"


def _of_classes(title: str, chosen: Any, classes: list[Any], chances: list[float]) -> Said:
    ranked = sorted(zip(chances, classes, strict=True), key=lambda pair: -pair[0])
    shown = [pair for k, pair in enumerate(ranked[:_LIKELIEST]) if k < 2 or pair[0] >= _NEGLIGIBLE]
    lines = [Line(_label(label), percent(chance), chance) for chance, label in shown]
    note = f"{percent(chances[classes.index(chosen)])} likely"
    if chosen != ranked[0][1]:
        note += ", but chosen as the model was told which mistakes cost more"
    return Said(title, _label(chosen), note, lines)


def _label(label: Any) -> str:
    return ("Yes" if label else "No") if isinstance(label, bool) else str(label)
