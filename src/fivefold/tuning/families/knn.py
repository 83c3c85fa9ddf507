"""The nearest-neighbours family, in which one neighbour search scores every k."""

import numpy as np

from fivefold.encoding import Encoder, OneHot, Scaled
from fivefold.learners.neighbours import KNNClassifier, KNNRegressor
from fivefold.tuning.family import BaseFamily, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_K_VALUES = (1, 2, 3, 5, 7, 10, 15, 22, 33, 50, 75)
_LEARNER_BY_TASK_KIND = {"classification": KNNClassifier, "regression": KNNRegressor}
_MAX_STORED_CELLS = 2e7  # the model holds every training row
# The cost model for predicting one row, by the training rows and cells that are searched.
_SECONDS_PER_QUERY = 8e-6
_SECONDS_PER_STORED_ROW = 5e-10
_SECONDS_PER_STORED_CELL = 2.5e-11


class Neighbours(BaseFamily):
    name, holds_rows = "knn", True

    def time_share_priority(self, stats: DatasetStats) -> float:
        return 0.2

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        scalings = ("range", "robust") if stats.task.output_count > 1 else ("robust", "range")
        return [{"scaling": scaling, "weights": "distance"} for scaling in scalings]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        return {
            "scaling": ("standard", "robust", "log", "range"),
            "weights": ("distance", "uniform"),
            "log_target": stats.log_target_options(),
        }

    def _predict_seconds_per_row(self, stats: DatasetStats) -> float:
        return _SECONDS_PER_QUERY + stats.max_train_rows * (
            _SECONDS_PER_STORED_ROW + _SECONDS_PER_STORED_CELL * stats.one_hot_width
        )

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        if stats.max_train_rows * stats.one_hot_width > _MAX_STORED_CELLS:
            return np.inf
        return stats.encoding_seconds(
            stats.one_hot_width
        ) + stats.held_out_row_count * self._predict_seconds_per_row(stats)

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        encoder = Encoder([Scaled(settings["scaling"]), OneHot(), *stats.dense_text_steps()])
        learner = _LEARNER_BY_TASK_KIND[stats.task.kind]
        counts = [
            k
            for k in _K_VALUES
            if k <= max(1, min(stats.max_train_rows // 3, stats.min_train_rows // 2))
        ]
        return Recipe(
            [learner(k, weights=settings["weights"], features=encoder) for k in counts],
            "k",
            counts,
            answer_cost=lambda _: self._predict_seconds_per_row(stats),
            classifier_output_form="votes",
        )
