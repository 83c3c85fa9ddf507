"""Gathering all that a report draws, the most valuable first, until the deadline."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fivefold.diagnosis.background import typical_rows
from fivefold.diagnosis.effects import GRID, Effect, Words, effect_of, telling_words
from fivefold.diagnosis.importance import permutation_importance
from fivefold.diagnosis.learning import CurvePoint, curve_point, curve_sizes, last_climb
from fivefold.diagnosis.performance import ClassPerformance, NumberPerformance, performance_of
from fivefold.diagnosis.samples import Pace, Sample, draw, rows_at_once
from fivefold.diagnosis.study import Study
from fivefold.diagnosis.verdict import Fit, Verdict, pattern_left, skill
from fivefold.kernels.threads import Deadline, Expired, allowed, parallel_map, until
from fivefold.tables.rows import Rows

_FIRST_ROWS = 100  # of each side of the fold, scored however late it is
_ROWS = 2000
_SHUFFLED_ROWS, _SHUFFLED_ROWS_IF_UNTIMED = 200_000, 30_000
_LEADING = 12  # columns that are searched for patterns, and that the background must match
_EFFECTS, _TEXTS = 4, 2


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of a model beyond its summary. Only `performance` comes from test rows."""

    verdict: Verdict
    fit: Fit
    importance: dict[str, float]  # in the metric's units, largest first
    curve: tuple[CurvePoint, ...]  # fewest rows first
    effects: tuple[Effect, ...]
    words: tuple[Words, ...]
    performance: ClassPerformance | NumberPerformance
    background: Rows
    left_out: tuple[str, ...]  # for lack of time: "importance", "curve", "effects", "words"


def gather_evidence(study: Study, deadline: Deadline) -> Evidence:
    """The verdict, the performance and the background are always there; the rest if time allows."""
    pace, classes = Pace(study.fold_model, deadline), study.answers.classes
    performance = performance_of(study)
    training, held = _both_sides(study, pace)
    names = [column.name for column in study.rows.columns]
    importance = dict.fromkeys(names, 0.0)  # so it is for a constant guess
    with until(deadline):
        if study.leader_on is not None:
            importance = _importance(study, held, pace)
        position = {name: j for j, name in enumerate(names)}
        leading = [position[name] for name in list(importance or names)[:_LEADING]]
        pattern = pattern_left(training, held, classes, leading)
        background = typical_rows(training, leading)
        # A column whose importance is NaN may well matter.
        telling = [position[name] for name, loss in importance.items() if not loss <= 0]
        effects, words, late = _effects(study, training, telling, pace)
        curve, hurried = _curve(study, held, pace)
    fit = Fit(
        len(training),
        len(held),
        training.score(study),
        held.score(study),
        skill(training, classes),
        skill(held, classes),
        pattern,
        last_climb(curve),
    )
    if not importance:
        late = ["importance", "effects", *["words"] * bool(study.rows.positions("text"))]
    left_out = (*late, *["curve"] * hurried)
    return Evidence(
        fit.verdict, fit, importance, curve, effects, words, performance, background, left_out
    )


def _both_sides(study: Study, pace: Pace) -> tuple[Sample, Sample]:
    """The fold's model on training and held-out rows: a few, then as many as there is time for."""

    def sides(count: int) -> tuple[Sample, Sample]:
        training = draw(study, study.fold_train, count, pace.predict)
        return training, draw(study, study.fold_held, count, pace.predict)

    most = min(_ROWS, 2 * rows_at_once(len(study.rows.columns) + 5 * study.answers.classes))
    samples = sides(_FIRST_ROWS)
    count = pace.rows(0.15, most)
    if count > _FIRST_ROWS and len(study.fold_train) > _FIRST_ROWS:
        with suppress(Expired), until(pace.deadline):
            samples = sides(count)
    return samples


def _importance(study: Study, held: Sample, pace: Pace) -> dict[str, float]:
    most = _SHUFFLED_ROWS_IF_UNTIMED if math.isinf(pace.deadline.at) else _SHUFFLED_ROWS
    most = min(most, 500 * most // len(study.rows.columns))  # a wide row costs more to copy
    with suppress(Expired):
        return permutation_importance(study, held, pace.rows(0.3, most, spread=True))
    return {}


def _effects(
    study: Study, training: Sample, telling: list[int], pace: Pace
) -> tuple[tuple[Effect, ...], tuple[Words, ...], list[str]]:
    """Of the most telling columns; and which of the two kinds the deadline left out."""
    written = study.rows.positions("text")
    texts = [j for j in telling if j in written][:_TEXTS]
    others = [j for j in telling if j not in written][:_EFFECTS]
    most = min(100, rows_at_once(len(study.rows.columns)) // GRID)
    count = max(8, pace.rows(0.15, _EFFECTS * GRID * most, spread=True) // (_EFFECTS * GRID))
    read = training.first(max(_FIRST_ROWS, pace.rows(0.1, _ROWS)))
    found: dict[int, Effect | Words | None] = {}

    def measure(column: int) -> None:
        if column in texts:
            found[column] = telling_words(study.fold_model, read, column)
        else:
            found[column] = effect_of(study.fold_model, training, column, count)

    with suppress(Expired):
        parallel_map(measure, texts + others)
    wanted = {"effects": others, "words": texts}
    return (
        tuple(effect for j in others if isinstance(effect := found.get(j), Effect)),
        tuple(words for j in texts if isinstance(words := found.get(j), Words)),
        [name for name, columns in wanted.items() if columns and not found.keys() & columns],
    )


def _curve(study: Study, held: Sample, pace: Pace) -> tuple[tuple[CurvePoint, ...], bool]:
    """Two points or more, or none; and whether it is for lack of time that there are none."""
    if study.leader_on is None or not curve_sizes(study, math.inf):
        return (), False
    sizes = curve_sizes(study, 0.8 * pace.deadline.left() * np.sqrt(min(allowed(), 2)))
    held = held.first(max(_FIRST_ROWS, pace.rows(0.03, _ROWS)))
    points: dict[int, CurvePoint] = {}

    def measure(size: int) -> None:
        if point := curve_point(study, size, held):
            points[size] = point

    with suppress(Expired):
        # The cheapest come first, so that a misjudged fit does not cost the whole curve.
        parallel_map(measure, sizes[:1] + sizes[:0:-1])
    distinct = {points[size].rows: points[size] for size in sorted(points)}
    if len(distinct) < 2:
        return (), not sizes or pace.deadline.left() <= 0
    return tuple(distinct[rows] for rows in sorted(distinct)), False
