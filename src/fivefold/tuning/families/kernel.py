"""Kernel ridge regression with a learned distance. Classes are fitted as indicators."""

import numpy as np

from fivefold.encoding import Encoder, Scaled
from fivefold.learners.kernel_ridge import (
    MAX_PRINCIPAL_COMPONENTS,
    KernelMachine,
    metric_learning_batch_size,
    region_count_and_size,
)
from fivefold.tuning.family import BaseFamily, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

# At an effort of 1: the rows in each separately solved region, and the steps to learn the distance.
_ROWS_PER_LOCAL_SOLVE = 1500
_DISTANCE_LEARNING_STEPS = 40
_CANDIDATE_ROUND_COUNTS = [1, 2, 4, 8]
_MAX_STORED_VALUES = 2e7  # in the rows that the model holds, or in their coefficients
_WIDE_TABLE_COLUMNS = 100  # more columns than this probably share a unit, as pixels do
_MAX_COLUMNS = 1500
_COLUMN_MIXING_RATE = 0.15  # relative learning rate of the matrix that mixes the columns
# The cost model.
_SECONDS_PER_ROW_PAIR = 3e-9
_ROW_PAIR_SECONDS_PER_DIMENSION = 6e-11  # for each pair of rows
_FACTORISE_SECONDS_PER_FLOP = 8e-12  # per multiplication, as is the next
_MATMUL_SECONDS_PER_FLOP = 4e-11
_SECONDS_PER_DISTANCE_STEP = 3e-4
_PASSES_PER_DISTANCE_STEP = 6  # over the pairs of rows in the step's batch


class Kernel(BaseFamily):
    name, min_effort, max_effort = "kernel", 1 / 8, 8
    holds_rows = True

    def time_share_priority(self, stats: DatasetStats) -> float:
        return 4.0 if stats.has_many_classes else 1.5

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        scaling = "range" if stats.numeric_column_count > _WIDE_TABLE_COLUMNS else "robust"
        first = {"scaling": scaling, "mixing": 0.0, "log_target": stats.has_skewed_target}
        changes: list[Settings] = [
            {},
            {"mixing": _COLUMN_MIXING_RATE},
            {"scaling": "log", "log_target": False},
        ]
        changes += [{"scaling": "standard", "mixing": _COLUMN_MIXING_RATE, "log_target": False}]
        return [first | change for change in changes]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        return {
            "scaling": ("standard", "robust", "log", "range"),
            "mixing": (0.0, _COLUMN_MIXING_RATE),
            "log_target": stats.log_target_options(),
        }

    def _cell_rows_and_distance_steps(self, effort: float) -> tuple[int, int]:
        return round(_ROWS_PER_LOCAL_SOLVE * effort**0.5), round(
            _DISTANCE_LEARNING_STEPS * min(effort**0.35, effort**0.2)
        )

    def _seconds_per_row_pair(self, stats: DatasetStats) -> float:
        return _SECONDS_PER_ROW_PAIR + _ROW_PAIR_SECONDS_PER_DIMENSION * (
            min(stats.one_hot_width, MAX_PRINCIPAL_COMPONENTS) + stats.task.output_count
        )

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        size, steps = self._cell_rows_and_distance_steps(effort)
        rows = stats.max_train_rows
        width = stats.one_hot_width
        if rows * max(width, stats.task.output_count) > _MAX_STORED_VALUES or width > _MAX_COLUMNS:
            return np.inf
        batch = min(metric_learning_batch_size(size), rows)
        cells, size = region_count_and_size(rows, size)
        step = _SECONDS_PER_DISTANCE_STEP + batch**2 * _PASSES_PER_DISTANCE_STEP * (
            _SECONDS_PER_ROW_PAIR + _ROW_PAIR_SECONDS_PER_DIMENSION * width / 2
        )
        step += (
            _MATMUL_SECONDS_PER_FLOP
            * width
            * (20 * rows + 3 * batch * width * bool(settings["mixing"]))
        )
        solve = size**2 * self._seconds_per_row_pair(stats) + _FACTORISE_SECONDS_PER_FLOP * size**3
        solve += (
            size**2
            * _CANDIDATE_ROUND_COUNTS[-1]
            * _MATMUL_SECONDS_PER_FLOP
            * (10 + stats.task.output_count)
        )
        placing = _MATMUL_SECONDS_PER_FLOP * width**2 * (rows + 10 * width)
        answers = (
            len(_CANDIDATE_ROUND_COUNTS)
            * stats.held_out_row_count
            * size
            * self._seconds_per_row_pair(stats)
        )
        return stats.encoding_seconds(width) + steps * step + placing + cells * solve + answers

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        steps = [
            Scaled(settings["scaling"]),
            *stats.category_encoding_steps(),
            *stats.dense_text_steps(),
        ]
        machine = KernelMachine(
            Encoder(steps), 1, *self._cell_rows_and_distance_steps(effort), settings["mixing"], seed
        )
        cells, size = region_count_and_size(stats.max_train_rows, machine.size)
        return Recipe(
            [machine],
            "rounds",
            _CANDIDATE_ROUND_COUNTS,
            answer_cost=lambda _: size * self._seconds_per_row_pair(stats),
            classifier_output_form="indicators",
            patience=1,
            reported_settings={"cells": cells},
        )
