"""Gathers the diagnostics that a report draws, the most valuable first, until the deadline."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Expired, Stopwatch
from fivefold.diagnosis.background import neighbour_averaged_rows, rows_matching_sample_mean
from fivefold.diagnosis.effects import (
    MAX_GRID_POINTS,
    ColumnEffect,
    WordEffects,
    most_important_words,
    partial_dependence,
)
from fivefold.diagnosis.importance import permutation_importance
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.diagnosis.learning_curve import (
    CurvePoint,
    curve_training_sizes,
    fit_curve_point,
    full_table_curve_points,
    last_step_skill_gain,
)
from fivefold.diagnosis.mistakes import WorstPredictions
from fivefold.diagnosis.samples import PredictedSample, draw_predicted_sample, rows_per_batch
from fivefold.diagnosis.segments import WeakSegment, weak_segments
from fivefold.diagnosis.verdict import (
    FitDiagnosis,
    Verdict,
    residual_pattern_share,
    squared_correlation_skill,
)
from fivefold.kernels.threads import allowed_threads, parallel_map
from fivefold.tables.levels import level_for_display
from fivefold.tables.privacy import holds_person_ids, person_id_column_positions
from fivefold.tables.rows import EXPOSURE_KIND, Rows
from fivefold.tables.schema import Schema
from fivefold.task import Performance

_MIN_SAMPLE_ROWS = 100  # from each side of the fold; scored even after the deadline
_MAX_SAMPLE_ROWS = 2000
_MAX_SHUFFLED_ROWS = 200_000
_MAX_SHUFFLED_ROWS_IF_UNTIMED = 30_000
_MAX_TOP_COLUMNS = 12  # searched for residual patterns, and matched by the background
_MAX_PARTIAL_DEPENDENCE_COLUMNS = 4
_MAX_WORD_EFFECT_COLUMNS = 2
# The rows that an effect is averaged over.
_MIN_PARTIAL_DEPENDENCE_ROWS, _MAX_PARTIAL_DEPENDENCE_ROWS = 8, 100
_WIDE_TABLE_COLUMN_COUNT = 500  # a wider row costs more to copy than to predict
_COST_CELLS_PER_CLASS = 5  # each class probability costs as much as this many input cells

# Each step's share of the time that is left when the step starts.
_FOLD_SCORING_TIME_SHARE = 0.15
_IMPORTANCE_TIME_SHARE = 0.3
_EFFECTS_TIME_SHARE = 0.15
_WORD_SEARCH_TIME_SHARE = 0.1
_CURVE_FITTING_TIME_SHARE = 0.8
_CURVE_SCORING_TIME_SHARE = 0.03


@dataclass(frozen=True, eq=False)
class Evidence:
    """The diagnostics of a model that its report needs beyond the summary.

    Test rows are used only for `performance`, `mistakes` and `segments`.
    """

    verdict: Verdict
    fit: FitDiagnosis
    importance: dict[str, float]  # permutation importance in the metric's units, largest first
    curve: tuple[CurvePoint, ...]  # the learning curve, fewest rows first
    effects: tuple[ColumnEffect, ...]
    words: tuple[WordEffects, ...]
    background: Rows  # the reference rows for Shapley values
    left_out: tuple[str, ...]  # skipped for time: importance, segments, effects, words, curve
    performance: Performance
    mistakes: WorstPredictions | None
    segments: tuple[WeakSegment, ...] | None  # None if weak segments were not looked for
    made_up: bool = False  # whether the background is synthetic, with no real row

    def anonymised(self, schema: Schema) -> "Evidence":
        """Returns a copy with no real row and no identifying level, word or ID.

        `schema` is the model's schema, with its identifying levels hashed.
        """
        background = schema.apply_hashed_names_to_rows(self.background)
        hashed_levels = {
            (old.source, level): level_for_display(now)
            for old, new in zip(self.background.columns, background.columns, strict=True)
            for level, now in zip(old.levels, new.levels, strict=True)
            if now != level
        }

        def shows_ids(one: ColumnEffect) -> bool:
            return one.kind == "number" and holds_person_ids(one.column, one.values)

        def effect(one: ColumnEffect) -> ColumnEffect:
            values = [hashed_levels.get((one.column, value), value) for value in one.values]
            return replace(one, values=np.array(values, one.values.dtype))

        def segment(one: WeakSegment) -> WeakSegment:
            level = hashed_levels.get(
                (one.condition.column, one.condition.level), one.condition.level
            )
            return replace(one, condition=replace(one.condition, level=level))

        names = set(re.findall(r"\w+", " ".join(level for _, level in hashed_levels).lower()))

        def without_names(one: WordEffects) -> WordEffects:
            kept = [k for k, word in enumerate(one.words) if word not in names]
            classes = one.classes and tuple(one.classes[k] for k in kept)
            return WordEffects(
                one.column, tuple(one.words[k] for k in kept), one.moves[kept], classes
            )

        return replace(
            self,
            effects=tuple(effect(one) for one in self.effects if not shows_ids(one)),
            words=tuple(one for one in map(without_names, self.words) if one.words),
            background=background
            if self.made_up
            else neighbour_averaged_rows(background, background),
            mistakes=self.mistakes and replace(self.mistakes, identifier=None, names=()),
            segments=self.segments and tuple(map(segment, self.segments)),
            made_up=True,
        )

    def without_per_row_predictions(self) -> "Evidence":
        """Returns a copy without any single row's actual and predicted value."""
        return replace(
            self, performance=self.performance.without_per_row_predictions(), mistakes=None
        )


def gather_evidence(inputs: DiagnosisInputs, budget: Budget) -> Evidence:
    """Computes the verdict, performance and background, then other diagnostics as time allows."""
    task = inputs.task
    performance = task.summarise_performance(
        inputs.evaluation_predictions,
        inputs.evaluation_rows,
        inputs.prediction_head,
        inputs.training_targets,
    )
    training, held_out, seconds_per_row = _fold_samples_and_seconds_per_row(inputs, budget)
    sources = inputs.training_rows.positions_by_source()
    importance = dict.fromkeys(sources, 0.0)  # a constant guess uses no column
    with budget.enforced():
        if inputs.refit_top_member is not None:
            importance = _measure_importance(inputs, held_out, budget, seconds_per_row)
        position = {name: positions[0] for name, positions in sources.items()}
        leading = [position[name] for name in list(importance or sources)[:_MAX_TOP_COLUMNS]]
        pattern = residual_pattern_share(training, held_out, task, leading)
        background = rows_matching_sample_mean(training, leading)
        if not inputs.allows_real_background:
            background = neighbour_averaged_rows(background, training.rows)
        segments = _find_weak_segments(inputs, [*importance, *sources])
        # A column whose importance is NaN may well matter.
        important = [position[name] for name, loss in importance.items() if not loss <= 0]
        effects, words, skipped = _measure_effects(
            inputs, training, important, budget, seconds_per_row
        )
        curve, curve_skipped = _measure_learning_curve(inputs, held_out, budget, seconds_per_row)
    fit = FitDiagnosis(
        len(training),
        len(held_out),
        training.score(inputs),
        held_out.score(inputs),
        squared_correlation_skill(training, task),
        squared_correlation_skill(held_out, task),
        pattern,
        last_step_skill_gain(curve),
        inputs.beats_constant,
    )
    if not importance:
        skipped = [
            "importance",
            "effects",
            *["words"] * bool(inputs.training_rows.column_positions("text")),
        ]
    left_out = (*skipped, *["segments"] * (segments is None), *["curve"] * curve_skipped)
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
        WorstPredictions.from_inputs(inputs),
        segments,
        not inputs.allows_real_background,
    )


def _fold_samples_and_seconds_per_row(
    inputs: DiagnosisInputs, budget: Budget
) -> tuple[PredictedSample, PredictedSample, float]:
    """Returns samples of the last fold's training and held-out rows, and the seconds to predict a
    row.

    A few rows are predicted first, then as many as there is time for. The time per row is that of
    the fastest call, which is the least affected by the fixed cost of a call.
    """
    seconds: list[float] = []

    def predict(rows: Rows) -> Array:
        watch, predictions = Stopwatch(), inputs.fold_predict(rows)
        seconds.append(watch.elapsed() / len(rows))
        return predictions

    def sides(count: int) -> tuple[PredictedSample, PredictedSample]:
        training = draw_predicted_sample(inputs, inputs.fold_train_indices, count, predict)
        return training, draw_predicted_sample(inputs, inputs.fold_held_out_indices, count, predict)

    max_rows = min(
        _MAX_SAMPLE_ROWS,
        2
        * rows_per_batch(
            len(inputs.training_rows.columns) + _COST_CELLS_PER_CLASS * inputs.task.class_count
        ),
    )
    samples = sides(_MIN_SAMPLE_ROWS)
    count = budget.count_that_fits(_FOLD_SCORING_TIME_SHARE, min(seconds), max_rows)
    if count > _MIN_SAMPLE_ROWS and len(inputs.fold_train_indices) > _MIN_SAMPLE_ROWS:
        with suppress(Expired), budget.enforced():
            samples = sides(count)
    return *samples, min(seconds)


def _seconds_if_parallel(seconds: float) -> float:
    return seconds / math.sqrt(allowed_threads())  # threads share memory and the interpreter


def _measure_importance(
    inputs: DiagnosisInputs, held_out: PredictedSample, budget: Budget, seconds_per_row: float
) -> dict[str, float]:
    max_rows = _MAX_SHUFFLED_ROWS if budget.has_deadline else _MAX_SHUFFLED_ROWS_IF_UNTIMED
    max_rows = min(
        max_rows, _WIDE_TABLE_COLUMN_COUNT * max_rows // len(inputs.training_rows.columns)
    )
    with suppress(Expired):
        return permutation_importance(
            inputs,
            held_out,
            budget.count_that_fits(
                _IMPORTANCE_TIME_SHARE, _seconds_if_parallel(seconds_per_row), max_rows
            ),
        )
    return {}


def _find_weak_segments(
    inputs: DiagnosisInputs, names: list[str]
) -> tuple[WeakSegment, ...] | None:
    rows, ids = inputs.training_rows, person_id_column_positions(inputs.training_rows)
    position = {
        c.name: j for j, c in enumerate(rows.columns) if c.kind != EXPOSURE_KIND and j not in ids
    }
    with suppress(Expired):
        return weak_segments(inputs, [position[n] for n in dict.fromkeys(names) if n in position])
    return None


def _measure_effects(
    inputs: DiagnosisInputs,
    training: PredictedSample,
    important: list[int],
    budget: Budget,
    seconds_per_row: float,
) -> tuple[tuple[ColumnEffect, ...], tuple[WordEffects, ...], list[str]]:
    """Returns the effects and word effects of the most important columns.

    The third result lists which of "effects" and "words" were skipped at the deadline.
    """
    text_columns = inputs.training_rows.column_positions("text")
    texts = [j for j in important if j in text_columns][:_MAX_WORD_EFFECT_COLUMNS]
    others = [j for j in important if j not in text_columns][:_MAX_PARTIAL_DEPENDENCE_COLUMNS]
    max_rows = min(
        _MAX_PARTIAL_DEPENDENCE_ROWS,
        rows_per_batch(len(inputs.training_rows.columns)) // MAX_GRID_POINTS,
    )
    count = max(
        _MIN_PARTIAL_DEPENDENCE_ROWS,
        budget.count_that_fits(
            _EFFECTS_TIME_SHARE,
            _MAX_PARTIAL_DEPENDENCE_COLUMNS
            * MAX_GRID_POINTS
            * _seconds_if_parallel(seconds_per_row),
            max_rows,
        ),
    )
    training = replace(
        training, predictions=inputs.prediction_head.values_to_explain(training.predictions)
    )
    word_sample = training.first_rows(
        max(
            _MIN_SAMPLE_ROWS,
            budget.count_that_fits(_WORD_SEARCH_TIME_SHARE, seconds_per_row, _MAX_SAMPLE_ROWS),
        )
    )
    by_column: dict[int, ColumnEffect | WordEffects | None] = {}

    def predict(rows: Rows) -> Array:
        return inputs.prediction_head.values_to_explain(inputs.fold_predict(rows))

    def measure(column: int) -> None:
        if column in texts:
            by_column[column] = most_important_words(predict, word_sample, column)
        else:
            by_column[column] = partial_dependence(predict, training, column, count)

    with suppress(Expired):
        parallel_map(measure, texts + others)
    wanted = {"effects": others, "words": texts}
    return (
        tuple(effect for j in others if isinstance(effect := by_column.get(j), ColumnEffect)),
        tuple(words for j in texts if isinstance(words := by_column.get(j), WordEffects)),
        [name for name, columns in wanted.items() if columns and not by_column.keys() & columns],
    )


def _measure_learning_curve(
    inputs: DiagnosisInputs, held_out: PredictedSample, budget: Budget, seconds_per_row: float
) -> tuple[tuple[CurvePoint, ...], bool]:
    """Returns the learning curve, and whether lack of time left it empty.

    The curve has at least two points, or none.
    """
    if inputs.refit_top_member is None or not curve_training_sizes(inputs, math.inf):
        return (), False
    sizes = curve_training_sizes(
        inputs,
        _CURVE_FITTING_TIME_SHARE * budget.seconds_left() * np.sqrt(min(allowed_threads(), 2)),
    )
    held_out = held_out.first_rows(
        max(
            _MIN_SAMPLE_ROWS,
            budget.count_that_fits(_CURVE_SCORING_TIME_SHARE, seconds_per_row, _MAX_SAMPLE_ROWS),
        )
    )
    points: dict[int, CurvePoint] = {}

    def measure(size: int) -> None:
        if point := fit_curve_point(inputs, size, held_out):
            points[size] = point

    with suppress(Expired):
        points |= {point.rows: point for point in full_table_curve_points(inputs, held_out)}
        # The cheapest come first, so that a misjudged fit does not cost the whole curve.
        parallel_map(measure, sizes[:1] + sizes[:0:-1])
    distinct = {points[size].rows: points[size] for size in sorted(points)}
    if len(distinct) < 2:
        return (), not sizes or budget.seconds_left() <= 0
    return tuple(distinct[rows] for rows in sorted(distinct)), False
