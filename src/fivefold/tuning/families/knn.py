"""Nearest neighbours: one search gives every k."""

import numpy as np

from fivefold.encoding import Encoder, OneHot, Scaled
from fivefold.learners.neighbours import KNNClassifier, KNNRegressor
from fivefold.tuning.family import Family, Recipe, Settings, Shape, Space

_COUNTS = (1, 2, 3, 5, 7, 10, 15, 22, 33, 50, 75)


class Neighbours(Family):
    name = "knn"

    def promise(self, shape: Shape) -> float:
        return 0.2

    def portfolio(self, shape: Shape) -> list[Settings]:
        scalings = ("range", "robust") if shape.classes > 2 else ("robust", "range")
        return [{"scaling": scaling, "weights": "distance"} for scaling in scalings]

    def space(self, shape: Shape) -> Space:
        return {
            "scaling": ("standard", "robust", "log", "range"),
            "weights": ("distance", "uniform"),
            "log_target": shape.log_options(),
        }

    def _answer_cost(self, shape: Shape) -> float:
        return 8e-6 + shape.rows * (5e-10 + 2.5e-11 * shape.width)

    def cost(self, settings: Settings, shape: Shape, effort: float) -> float:
        if shape.rows * shape.width > 2e7:  # the model would have to hold them all
            return np.inf
        return shape.encoding_cost(shape.width) + shape.held * self._answer_cost(shape)

    def recipe(self, settings: Settings, shape: Shape, effort: float, seed: int) -> Recipe:
        encoder = Encoder([Scaled(settings["scaling"]), OneHot(), *shape.dense_text()])
        learner = KNNClassifier if shape.classes else KNNRegressor
        counts = [k for k in _COUNTS if k <= max(1, shape.rows // 3)]
        return Recipe(
            [learner(k, weights=settings["weights"], features=encoder) for k in counts],
            "k",
            counts,
            "votes" if shape.classes else shape.form(settings),
            answer_cost=lambda _: self._answer_cost(shape),
        )


FAMILY = Neighbours()
