"""Ridge regression on polynomial or radial basis features.

Classes are fitted as indicators by least squares, so one Gram matrix serves every class and
strength; the link turns the result into probabilities.
"""

import numpy as np

from fivefold.encoding import Encoder, Scaled
from fivefold.features import RBF, Polynomial
from fivefold.learners.learner import Learner
from fivefold.penalties import L2
from fivefold.tuning.family import Between, Family, Recipe, Settings, Shape, Space

_MOST_CENTRES = 3000
_MOST_FOR_PRODUCTS = 40  # columns; their products number about 850


class Basis(Family):
    name, least_effort = "basis", 1 / 64

    def promise(self, shape: Shape) -> float:
        return 4.0 if shape.classes > 5 else 0.6

    def portfolio(self, shape: Shape) -> list[Settings]:
        radial = {"basis": "rbf", "scaling": "robust", "width": 1.0, "log_target": shape.skewed}
        if shape.classes > 5:
            widths = (0.75, 0.6) if shape.width <= 100 else (1.1, 0.9)
            return [radial | {"scaling": "range", "width": width} for width in widths]
        products = [radial | {"basis": "polynomial"}] if shape.width <= _MOST_FOR_PRODUCTS else []
        return [radial | {"scaling": "log"}, radial | {"width": 2.0}, *products]

    def space(self, shape: Shape) -> Space:
        return {
            "basis": ("rbf", "polynomial") if shape.width <= _MOST_FOR_PRODUCTS else ("rbf",),
            "scaling": ("standard", "robust", "log", "range"),
            "width": Between(0.4, 3.0),
            "log_target": shape.log_options(),
        }

    def _size(self, settings: Settings, shape: Shape, effort: float) -> int:
        if settings["basis"] == "polynomial":
            return shape.width * (shape.width + 3) // 2
        most = min(_MOST_CENTRES if shape.classes > 5 else 800, shape.rows * 0.8)
        return max(1, int(most * np.sqrt(effort)))

    def cost(self, settings: Settings, shape: Shape, effort: float) -> float:
        size, rows = self._size(settings, shape, effort), shape.rows
        if rows * size > 6e7:
            return np.inf
        expand = (rows + shape.held) * size * (4e-9 + 3e-11 * shape.width)
        return (
            shape.encoding_cost(shape.width) + expand + 2.2e-11 * rows * size**2 + 1e-10 * size**3
        )

    def recipe(self, settings: Settings, shape: Shape, effort: float, seed: int) -> Recipe:
        blocks = [Scaled(settings["scaling"]), *shape.dense_categories(), *shape.dense_text()]
        size = self._size(settings, shape, effort)
        shown: Settings
        if settings["basis"] == "polynomial":
            basis, strengths, shown = Polynomial(2), np.geomspace(1e4, 0.01, 7), {"width": None}
        else:
            basis = RBF(size, scale=settings["width"], refine=False, random_state=seed)
            strengths, shown = np.geomspace(30, 3e-4, 6), {"centres": size}
            strengths = strengths[3:] if size > 1000 else strengths  # each costs a factorisation
        features, strengths = [Encoder(blocks), basis], (strengths / shape.rows).tolist()
        return Recipe(
            [Learner(features, penalty=L2(strength)) for strength in strengths],
            "strength",
            strengths,
            "indicators" if shape.classes else shape.form(settings),
            answer_cost=lambda _: size * (2e-9 + 3e-11 * shape.width),
            shown=shown,
        )


FAMILY = Basis()
