"""Describes in words which columns drive a model's predictions, and in which direction."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from markupsafe import Markup

from fivefold.diagnosis import Evidence
from fivefold.diagnosis.effects import ColumnEffect, WordEffects
from fivefold.diagnosis.phrases import join_words
from fivefold.report.page import format_html
from fivefold.report.sections import TaskSections
from fivefold.report.style import truncate
from fivefold.report.value_formats import quoted
from fivefold.runtime.terms_table import MISSING_LABEL, OTHER_LEVELS_LABEL
from fivefold.tables.units import SECONDS_PER_DAY

_MAX_DRIVERS = 4
_MIN_RELATIVE_IMPORTANCE = 0.05  # as a share of the top column's importance
# a curve rises or falls if its ends differ by this share of its range
_MIN_NET_CHANGE_SHARE_FOR_TREND = 0.7
_MIN_OPPOSITE_CORRELATION = 0.1  # a rank correlation this far against a curve is mentioned
_MAX_EXAMPLE_WORDS = 3


@dataclass(frozen=True)
class Driver:
    """An important column, and the parts of a sentence about its effect on the prediction.

    The sentence is the subject, the text before the column, the column, and the text after it: The
    chance of “Yes” / rises with / age.
    """

    column: str
    sentence_subject: str
    text_before_column: str
    text_after_column: str = ""
    effect_size_text: str = ""  # by how much
    opposes_correlation: bool = False  # whether the raw correlation has the opposite direction
    relative_importance: float = 1.0  # as a share of the top driver's importance


def top_drivers(evidence: Evidence, sections: TaskSections) -> list[Driver]:
    losses = {name: loss for name, loss in evidence.importance.items() if 0 < loss < np.inf}
    effects = {one.column: one for one in evidence.effects}
    words = {one.column: one for one in evidence.words}
    drivers = []
    for name in list(losses)[:_MAX_DRIVERS]:
        if (weight := losses[name] / max(losses.values())) < _MIN_RELATIVE_IMPORTANCE:
            break
        if name in words:
            driver = _driver_from_words(words[name], sections)
        elif name in effects and np.ptp(effects[name].means, axis=0).any():
            driver = _driver_from_effect(effects[name], sections)
        else:
            driver = Driver(name, "The prediction", "depends on")
        drivers.append(replace(driver, relative_importance=weight))
    return drivers


def _driver_from_words(words: WordEffects, sections: TaskSections) -> Driver:
    first = int(np.abs(words.moves).argmax())
    k, rises = words.classes[first] if words.classes else None, words.moves[first] > 0
    examples = [
        quoted(words.words[j])
        for j in np.argsort(-np.abs(words.moves), kind="stable")
        if (words.moves[j] > 0) == rises and (k is None or words.classes[j] == k)
    ]
    listed = join_words(examples[:_MAX_EXAMPLE_WORDS])
    before = f"{'rises' if rises else 'falls'} with words such as {listed} in"
    return Driver(words.column, sections.sentence_subject(k), before)


def _driver_from_effect(effect: ColumnEffect, sections: TaskSections) -> Driver:
    line = int(np.ptp(effect.means, axis=0).argmax())
    means, values = effect.means[:, line], effect.values
    k = effect.classes[line] if effect.classes else None
    driver = partial(Driver, effect.column, sections.sentence_subject(k))
    size = sections.format_prediction
    top, bottom = int(means.argmax()), int(means.argmin())
    text = (
        _format_level
        if effect.kind == "category"
        else partial(sections.format_column_value, effect.column)
    )
    if effect.kind == "category" or len(values) == 2:
        high, low = text(values[top]), text(values[bottom])
        if {*values} == {MISSING_LABEL, OTHER_LEVELS_LABEL}:
            high, low = ("empty", "filled in")[:: 1 if values[top] == MISSING_LABEL else -1]
        detail = f"{size(means[top])} against {size(means[bottom])}"
        return driver("is higher where", f" is {high} than {low}", detail)
    if effect.kind == "date" and np.ptp(values) > len(values) * SECONDS_PER_DAY:
        values = values // SECONDS_PER_DAY * SECONDS_PER_DAY
    if abs(change := means[-1] - means[0]) >= _MIN_NET_CHANGE_SHARE_FOR_TREND * np.ptp(means):
        further = "later" if effect.kind == "date" else "higher"
        before = f"{'rises' if change > 0 else 'falls'} with {further}"
        span = f"as that goes from {text(values[0])} to {text(values[-1])}"
        correlation = 0 if effect.correlations is None else effect.correlations[line]
        contrary = bool(np.sign(change) * correlation < -_MIN_OPPOSITE_CORRELATION)
        return driver(before, "", f"from {size(means[0])} to {size(means[-1])}, {span}", contrary)
    peaks = means[top] - max(means[0], means[-1]) >= min(means[0], means[-1]) - means[bottom]
    turn, other, word = (top, bottom, "highest") if peaks else (bottom, top, "lowest")
    detail = f"{size(means[turn])}, against {size(means[other])} near {text(values[other])}"
    return driver(f"is {word} where", f" is near {text(values[turn])}", detail)


def _format_level(name: str) -> str:
    return {MISSING_LABEL: "empty", OTHER_LEVELS_LABEL: "something rare"}.get(name) or quoted(name)


def describe_drivers(drivers: list[Driver]) -> Markup:
    """Returns a sentence for each subject. Columns with the same effect share a clause."""
    subjects: dict[str, dict[tuple[str, str], list[Markup]]] = {}
    for one in drivers:
        clauses = subjects.setdefault(one.sentence_subject, {})
        column = format_html("<b>{}</b>", truncate(one.column, 60))
        after = (
            " (only with the other columns held fixed)"
            if one.opposes_correlation
            else one.text_after_column
        )
        clauses.setdefault((one.text_before_column, after), []).append(column)
    sentences = []
    for subject, clauses in subjects.items():
        parts = [
            format_html("{} {}{}", a, join_words(columns), b) for (a, b), columns in clauses.items()
        ]
        sentences.append(format_html("{} {}.", subject, join_words(parts, ", and ")))
    return Markup(" ").join(sentences)
