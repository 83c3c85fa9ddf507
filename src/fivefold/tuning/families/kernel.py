"""Kernel ridge regression with a learned distance. Classes are fitted as indicators."""

import numpy as np

from fivefold.encoding import Encoder, Scaled
from fivefold.learners.kernel import MOST_DIRECTIONS, KernelMachine, batch_size, layout
from fivefold.tuning.family import BaseFamily, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

# At an effort of 1: the rows in each separately solved cell, and the steps to learn the distance.
_SIZE = 1500
_STEPS = 40
_ROUNDS = [1, 2, 4, 8]
_MOST_CELLS = 2e7  # in the rows that the model holds, or in their coefficients
_WIDE = 100  # more columns than this probably share a unit, as pixels do
_WIDEST = 1500
_MIXING = 0.15  # relative learning rate of the matrix that mixes the columns
# The cost model.
_A_PAIR = 3e-9
_A_DIRECTION = 6e-11  # for each pair of rows
_FACTORISE = 8e-12  # per multiplication, as is the next
_PRODUCT = 4e-11
_A_STEP = 3e-4
_PASSES = 6  # over the pairs of rows in the step's batch


class Kernel(BaseFamily):
    name, least_effort, most_effort = "kernel", 1 / 8, 8
    holds_rows = True

    def priority(self, stats: DatasetStats) -> float:
        return 4.0 if stats.many_classes else 1.5

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        scaling = "range" if stats.numbers > _WIDE else "robust"
        first = {"scaling": scaling, "mixing": 0.0, "log_target": stats.skewed}
        changes: list[Settings] = [{}, {"mixing": _MIXING}, {"scaling": "log", "log_target": False}]
        changes += [{"scaling": "standard", "mixing": _MIXING, "log_target": False}]
        return [first | change for change in changes]

    def search_space(self, stats: DatasetStats) -> Space:
        return {
            "scaling": ("standard", "robust", "log", "range"),
            "mixing": (0.0, _MIXING),
            "log_target": stats.log_options(),
        }

    def _sizes(self, effort: float) -> tuple[int, int]:
        return round(_SIZE * effort**0.5), round(_STEPS * min(effort**0.35, effort**0.2))

    def _pair_cost(self, stats: DatasetStats) -> float:
        return _A_PAIR + _A_DIRECTION * (min(stats.width, MOST_DIRECTIONS) + stats.task.outputs)

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        (size, steps), rows, width = self._sizes(effort), stats.rows, stats.width
        if rows * max(width, stats.task.outputs) > _MOST_CELLS or width > _WIDEST:
            return np.inf
        (cells, size), batch = layout(rows, size), min(batch_size(size), rows)
        step = _A_STEP + batch**2 * _PASSES * (_A_PAIR + _A_DIRECTION * width / 2)
        step += _PRODUCT * width * (20 * rows + 3 * batch * width * bool(settings["mixing"]))
        solve = size**2 * self._pair_cost(stats) + _FACTORISE * size**3
        solve += size**2 * _ROUNDS[-1] * _PRODUCT * (10 + stats.task.outputs)
        placing = _PRODUCT * width**2 * (rows + 10 * width)
        answers = len(_ROUNDS) * stats.held * size * self._pair_cost(stats)
        return stats.encoding_cost(width) + steps * step + placing + cells * solve + answers

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        steps = [Scaled(settings["scaling"]), *stats.dense_categories(), *stats.dense_text()]
        machine = KernelMachine(Encoder(steps), 1, *self._sizes(effort), settings["mixing"], seed)
        cells, size = layout(stats.rows, machine.size)
        return Recipe(
            [machine],
            "rounds",
            _ROUNDS,
            answer_cost=lambda _: size * self._pair_cost(stats),
            class_form="indicators",
            patience=1,
            shown={"cells": cells},
        )
