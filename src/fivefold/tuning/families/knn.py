"""The nearest-neighbours family, in which one neighbour search scores every k."""

import numpy as np

from fivefold.encoding import Encoder, OneHot, Scaled
from fivefold.learners.neighbours import KNNClassifier, KNNRegressor
from fivefold.tuning.family import BaseFamily, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_COUNTS = (1, 2, 3, 5, 7, 10, 15, 22, 33, 50, 75)
_LEARNERS = {"classification": KNNClassifier, "regression": KNNRegressor}
_MOST_CELLS = 2e7  # the model holds every training row
# The cost model for predicting one row, by the training rows and cells that are searched.
_A_QUERY = 8e-6
_A_ROW = 5e-10
_A_CELL = 2.5e-11


class Neighbours(BaseFamily):
    name, holds_rows = "knn", True

    def priority(self, stats: DatasetStats) -> float:
        return 0.2

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        scalings = ("range", "robust") if stats.task.outputs > 1 else ("robust", "range")
        return [{"scaling": scaling, "weights": "distance"} for scaling in scalings]

    def search_space(self, stats: DatasetStats) -> Space:
        return {
            "scaling": ("standard", "robust", "log", "range"),
            "weights": ("distance", "uniform"),
            "log_target": stats.log_options(),
        }

    def _answer_cost(self, stats: DatasetStats) -> float:
        return _A_QUERY + stats.rows * (_A_ROW + _A_CELL * stats.width)

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        if stats.rows * stats.width > _MOST_CELLS:
            return np.inf
        return stats.encoding_cost(stats.width) + stats.held * self._answer_cost(stats)

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        encoder = Encoder([Scaled(settings["scaling"]), OneHot(), *stats.dense_text()])
        learner = _LEARNERS[stats.task.kind]
        counts = [k for k in _COUNTS if k <= max(1, min(stats.rows // 3, stats.fewest // 2))]
        return Recipe(
            [learner(k, weights=settings["weights"], features=encoder) for k in counts],
            "k",
            counts,
            answer_cost=lambda _: self._answer_cost(stats),
            class_form="votes",
        )
