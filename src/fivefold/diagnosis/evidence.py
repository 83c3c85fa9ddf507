"""Gathers the diagnostics that a report draws, the most valuable first, until the deadline."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Expired, Stopwatch
from fivefold.diagnosis.background import made_up, typical_rows
from fivefold.diagnosis.effects import GRID, Effect, Words, effect_of, telling_words
from fivefold.diagnosis.importance import permutation_importance
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.diagnosis.learning import (
    CurvePoint,
    curve_point,
    curve_sizes,
    last_climb,
    last_points,
)
from fivefold.diagnosis.mistakes import Mistakes
from fivefold.diagnosis.samples import Sample, draw, rows_at_once
from fivefold.diagnosis.segments import Segment, weak_segments
from fivefold.diagnosis.verdict import Fit, Verdict, pattern_left, skill
from fivefold.kernels.threads import allowed, parallel_map
from fivefold.tables.levels import shown
from fivefold.tables.private import id_positions, numbers_people
from fivefold.tables.rows import EXPOSURE, Rows
from fivefold.tables.schema import Schema
from fivefold.task import Performance

_FIRST_ROWS = 100  # from each side of the fold; scored even after the deadline
_ROWS = 2000
_SHUFFLED_ROWS = 200_000
_SHUFFLED_ROWS_IF_UNTIMED = 30_000
_LEADING = 12  # searched for residual patterns, and matched by the background
_EFFECTS = 4
_TEXTS = 2
_MIN_EFFECT_ROWS, _MAX_EFFECT_ROWS = 8, 100  # that an effect is averaged over
_WIDE = 500  # a wider row costs more to copy than to predict
_CELLS_A_CLASS = 5  # each class probability costs as much as this many input cells

# Each step's share of the time that is left when the step starts.
_SIDES = 0.15
_IMPORTANCE = 0.3
_EFFECT = 0.15
_READ = 0.1
_CURVE = 0.8
_CURVE_ROWS = 0.03


@dataclass(frozen=True, eq=False)
class Evidence:
    """The diagnostics of a model that its report needs beyond the summary.

    Test rows are used only for `performance`, `mistakes` and `segments`.
    """

    verdict: Verdict
    fit: Fit
    importance: dict[str, float]  # permutation importance in the metric's units, largest first
    curve: tuple[CurvePoint, ...]  # the learning curve, fewest rows first
    effects: tuple[Effect, ...]
    words: tuple[Words, ...]
    background: Rows  # the reference rows for Shapley values
    left_out: tuple[str, ...]  # skipped for time: importance, segments, effects, words, curve
    performance: Performance
    mistakes: Mistakes | None
    segments: tuple[Segment, ...] | None  # None if weak segments were not looked for
    made_up: bool = False  # whether the background is synthetic, with no real row

    def anonymous(self, schema: Schema) -> "Evidence":
        """Returns a copy with no real row and no identifying level, word or ID.

        `schema` is the model's schema, with its identifying levels hashed.
        """
        background = schema.renamed(self.background)
        hidden = {
            (old.source, level): shown(now)
            for old, new in zip(self.background.columns, background.columns, strict=True)
            for level, now in zip(old.levels, new.levels, strict=True)
            if now != level
        }

        def shows_ids(one: Effect) -> bool:
            return one.kind == "number" and numbers_people(one.column, one.values)

        def effect(one: Effect) -> Effect:
            values = [hidden.get((one.column, value), value) for value in one.values]
            return replace(one, values=np.array(values, one.values.dtype))

        def segment(one: Segment) -> Segment:
            level = hidden.get((one.condition.column, one.condition.level), one.condition.level)
            return replace(one, condition=replace(one.condition, level=level))

        names = set(re.findall(r"\w+", " ".join(level for _, level in hidden).lower()))

        def unnamed(one: Words) -> Words:
            kept = [k for k, word in enumerate(one.words) if word not in names]
            classes = one.classes and tuple(one.classes[k] for k in kept)
            return Words(one.column, tuple(one.words[k] for k in kept), one.moves[kept], classes)

        return replace(
            self,
            effects=tuple(effect(one) for one in self.effects if not shows_ids(one)),
            words=tuple(one for one in map(unnamed, self.words) if one.words),
            background=background if self.made_up else made_up(background, background),
            mistakes=self.mistakes and replace(self.mistakes, identifier=None, names=()),
            segments=self.segments and tuple(map(segment, self.segments)),
            made_up=True,
        )

    def without_rows(self) -> "Evidence":
        """Returns a copy without any single row's actual and predicted value."""
        return replace(self, performance=self.performance.without_rows(), mistakes=None)


def gather_evidence(inputs: DiagnosisInputs, budget: Budget) -> Evidence:
    """Computes the verdict, performance and background, then other diagnostics as time allows."""
    task = inputs.task
    performance = task.performance(inputs.unseen, inputs.unseen_rows, inputs.head, inputs.targets)
    training, held, a_row = _both_sides(inputs, budget)
    sources = inputs.rows.sources()
    importance = dict.fromkeys(sources, 0.0)  # a constant guess uses no column
    with budget.enforced():
        if inputs.leader_on is not None:
            importance = _importance(inputs, held, budget, a_row)
        position = {name: own[0] for name, own in sources.items()}
        leading = [position[name] for name in list(importance or sources)[:_LEADING]]
        pattern = pattern_left(training, held, task, leading)
        background = typical_rows(training, leading)
        if not inputs.real_background:
            background = made_up(background, training.rows)
        segments = _segments(inputs, [*importance, *sources])
        # A column whose importance is NaN may well matter.
        telling = [position[name] for name, loss in importance.items() if not loss <= 0]
        effects, words, late = _effects(inputs, training, telling, budget, a_row)
        curve, hurried = _curve(inputs, held, budget, a_row)
    fit = Fit(
        len(training),
        len(held),
        training.score(inputs),
        held.score(inputs),
        skill(training, task),
        skill(held, task),
        pattern,
        last_climb(curve),
        inputs.beats_constant,
    )
    if not importance:
        late = ["importance", "effects", *["words"] * bool(inputs.rows.positions("text"))]
    left_out = (*late, *["segments"] * (segments is None), *["curve"] * hurried)
    return Evidence(
        fit.verdict,
        fit,
        importance,
        curve,
        effects,
        words,
        background,
        left_out,
        performance,
        Mistakes.of(inputs),
        segments,
        not inputs.real_background,
    )


def _both_sides(inputs: DiagnosisInputs, budget: Budget) -> tuple[Sample, Sample, float]:
    """Returns samples of the last fold's training and held-out rows, and the seconds to predict a
    row.

    A few rows are predicted first, then as many as there is time for. The time per row is that of
    the fastest call, which is the least affected by the fixed cost of a call.
    """
    seconds: list[float] = []

    def predict(rows: Rows) -> Array:
        watch, predictions = Stopwatch(), inputs.fold_model(rows)
        seconds.append(watch.elapsed() / len(rows))
        return predictions

    def sides(count: int) -> tuple[Sample, Sample]:
        training = draw(inputs, inputs.fold_train, count, predict)
        return training, draw(inputs, inputs.fold_held, count, predict)

    most = min(
        _ROWS, 2 * rows_at_once(len(inputs.rows.columns) + _CELLS_A_CLASS * inputs.task.classes)
    )
    samples = sides(_FIRST_ROWS)
    count = budget.affords(_SIDES, min(seconds), most)
    if count > _FIRST_ROWS and len(inputs.fold_train) > _FIRST_ROWS:
        with suppress(Expired), budget.enforced():
            samples = sides(count)
    return *samples, min(seconds)


def _on_all_threads(seconds: float) -> float:
    return seconds / math.sqrt(allowed())  # threads share memory and the interpreter


def _importance(
    inputs: DiagnosisInputs, held: Sample, budget: Budget, a_row: float
) -> dict[str, float]:
    most = _SHUFFLED_ROWS if budget.limited else _SHUFFLED_ROWS_IF_UNTIMED
    most = min(most, _WIDE * most // len(inputs.rows.columns))
    with suppress(Expired):
        return permutation_importance(
            inputs, held, budget.affords(_IMPORTANCE, _on_all_threads(a_row), most)
        )
    return {}


def _segments(inputs: DiagnosisInputs, names: list[str]) -> tuple[Segment, ...] | None:
    rows, ids = inputs.rows, id_positions(inputs.rows)
    position = {
        c.name: j for j, c in enumerate(rows.columns) if c.kind != EXPOSURE and j not in ids
    }
    with suppress(Expired):
        return weak_segments(inputs, [position[n] for n in dict.fromkeys(names) if n in position])
    return None


def _effects(
    inputs: DiagnosisInputs, training: Sample, telling: list[int], budget: Budget, a_row: float
) -> tuple[tuple[Effect, ...], tuple[Words, ...], list[str]]:
    """Returns the effects and word effects of the most important columns.

    The third result lists which of "effects" and "words" were skipped at the deadline.
    """
    written = inputs.rows.positions("text")
    texts = [j for j in telling if j in written][:_TEXTS]
    others = [j for j in telling if j not in written][:_EFFECTS]
    most = min(_MAX_EFFECT_ROWS, rows_at_once(len(inputs.rows.columns)) // GRID)
    count = max(
        _MIN_EFFECT_ROWS,
        budget.affords(_EFFECT, _EFFECTS * GRID * _on_all_threads(a_row), most),
    )
    training = replace(training, predictions=inputs.head.explained(training.predictions))
    read = training.first(max(_FIRST_ROWS, budget.affords(_READ, a_row, _ROWS)))
    found: dict[int, Effect | Words | None] = {}

    def predict(rows: Rows) -> Array:
        return inputs.head.explained(inputs.fold_model(rows))

    def measure(column: int) -> None:
        if column in texts:
            found[column] = telling_words(predict, read, column)
        else:
            found[column] = effect_of(predict, training, column, count)

    with suppress(Expired):
        parallel_map(measure, texts + others)
    wanted = {"effects": others, "words": texts}
    return (
        tuple(effect for j in others if isinstance(effect := found.get(j), Effect)),
        tuple(words for j in texts if isinstance(words := found.get(j), Words)),
        [name for name, columns in wanted.items() if columns and not found.keys() & columns],
    )


def _curve(
    inputs: DiagnosisInputs, held: Sample, budget: Budget, a_row: float
) -> tuple[tuple[CurvePoint, ...], bool]:
    """Returns the learning curve, and whether lack of time left it empty.

    The curve has at least two points, or none.
    """
    if inputs.leader_on is None or not curve_sizes(inputs, math.inf):
        return (), False
    sizes = curve_sizes(inputs, _CURVE * budget.left() * np.sqrt(min(allowed(), 2)))
    held = held.first(max(_FIRST_ROWS, budget.affords(_CURVE_ROWS, a_row, _ROWS)))
    points: dict[int, CurvePoint] = {}

    def measure(size: int) -> None:
        if point := curve_point(inputs, size, held):
            points[size] = point

    with suppress(Expired):
        points |= {point.rows: point for point in last_points(inputs, held)}
        # The cheapest come first, so that a misjudged fit does not cost the whole curve.
        parallel_map(measure, sizes[:1] + sizes[:0:-1])
    distinct = {points[size].rows: points[size] for size in sorted(points)}
    if len(distinct) < 2:
        return (), not sizes or budget.left() <= 0
    return tuple(distinct[rows] for rows in sorted(distinct)), False
