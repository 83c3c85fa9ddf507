"""Describes in words which columns drive a model's predictions, and in which direction."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from markupsafe import Markup

from fivefold.diagnosis import Evidence
from fivefold.diagnosis.effects import Effect, Words
from fivefold.report.amounts import quoted
from fivefold.report.page import joined, marked
from fivefold.report.sections import Sections
from fivefold.report.style import short
from fivefold.runtime.terms import MISSING, OTHER

_MOST = 4
_NEGLIGIBLE = 0.05  # as a share of the top column's importance
_STEADY = 0.7  # a curve rises or falls if its ends differ by this share of its range
_CONTRARY = 0.1  # a rank correlation this far against a curve is mentioned
_WORDS = 3
_DAY = 86_400


@dataclass(frozen=True)
class Driver:
    """An important column, and the parts of a sentence about its effect on the prediction.

    The sentence is `subject`, `text_before`, `column`, `text_after`: The chance of “Yes” / rises
    with / age.
    """

    column: str
    subject: str
    before: str
    after: str = ""
    detail: str = ""  # by how much
    contrary: bool = False  # whether the raw correlation has the opposite direction
    weight: float = 1.0  # as a share of the top driver's importance


def drivers_of(evidence: Evidence, sections: Sections) -> list[Driver]:
    losses = {name: loss for name, loss in evidence.importance.items() if 0 < loss < np.inf}
    effects = {one.column: one for one in evidence.effects}
    words = {one.column: one for one in evidence.words}
    drivers = []
    for name in list(losses)[:_MOST]:
        if (weight := losses[name] / max(losses.values())) < _NEGLIGIBLE:
            break
        if name in words:
            told = _of_words(words[name], sections)
        elif name in effects and np.ptp(effects[name].means, axis=0).any():
            told = _of_effect(effects[name], sections)
        else:
            told = Driver(name, "The prediction", "depends on")
        drivers.append(replace(told, weight=weight))
    return drivers


def _of_words(words: Words, sections: Sections) -> Driver:
    first = int(np.abs(words.moves).argmax())
    k, rises = words.classes[first] if words.classes else None, words.moves[first] > 0
    alike = [
        quoted(words.words[j])
        for j in np.argsort(-np.abs(words.moves), kind="stable")
        if (words.moves[j] > 0) == rises and (k is None or words.classes[j] == k)
    ]
    listed = joined(alike[:_WORDS])
    before = f"{'rises' if rises else 'falls'} with words such as {listed} in"
    return Driver(words.column, sections.subject(k), before)


def _of_effect(effect: Effect, sections: Sections) -> Driver:
    line = int(np.ptp(effect.means, axis=0).argmax())
    means, values = effect.means[:, line], effect.values
    k = effect.classes[line] if effect.classes else None
    driver, size = partial(Driver, effect.column, sections.subject(k)), sections.size
    top, bottom = int(means.argmax()), int(means.argmin())
    said = _level if effect.kind == "category" else partial(sections.amount, effect.column)
    if effect.kind == "category" or len(values) == 2:
        high, low = said(values[top]), said(values[bottom])
        if {*values} == {MISSING, OTHER}:
            high, low = ("empty", "filled in")[:: 1 if values[top] == MISSING else -1]
        detail = f"{size(means[top])} against {size(means[bottom])}"
        return driver("is higher where", f" is {high} than {low}", detail)
    if effect.kind == "date" and np.ptp(values) > len(values) * _DAY:
        values = values // _DAY * _DAY
    if abs(change := means[-1] - means[0]) >= _STEADY * np.ptp(means):
        further = "later" if effect.kind == "date" else "higher"
        before = f"{'rises' if change > 0 else 'falls'} with {further}"
        span = f"as that goes from {said(values[0])} to {said(values[-1])}"
        together = 0 if effect.correlations is None else effect.correlations[line]
        contrary = bool(np.sign(change) * together < -_CONTRARY)
        return driver(before, "", f"from {size(means[0])} to {size(means[-1])}, {span}", contrary)
    peaks = means[top] - max(means[0], means[-1]) >= min(means[0], means[-1]) - means[bottom]
    turn, other, word = (top, bottom, "highest") if peaks else (bottom, top, "lowest")
    detail = f"{size(means[turn])}, against {size(means[other])} near {said(values[other])}"
    return driver(f"is {word} where", f" is near {said(values[turn])}", detail)


def _level(name: str) -> str:
    return {MISSING: "empty", OTHER: "something rare"}.get(name) or quoted(name)


def told_together(drivers: list[Driver]) -> Markup:
    """Returns a sentence for each subject. Columns with the same effect share a clause."""
    subjects: dict[str, dict[tuple[str, str], list[Markup]]] = {}
    for one in drivers:
        clauses = subjects.setdefault(one.subject, {})
        column = marked("<b>{}</b>", short(one.column, 60))
        after = " (only with the other columns held fixed)" if one.contrary else one.after
        clauses.setdefault((one.before, after), []).append(column)
    sentences = []
    for subject, clauses in subjects.items():
        parts = [marked("{} {}{}", a, joined(columns), b) for (a, b), columns in clauses.items()]
        sentences.append(marked("{} {}.", subject, joined(parts, ", and ")))
    return Markup(" ").join(sentences)
