"""Ridge regression on polynomial or radial basis features.

Classes are fitted as indicators by least squares, so one Gram matrix serves every class and
strength; the link turns the result into probabilities.
"""

import numpy as np

from fivefold.encoding import Encoder, Scaled
from fivefold.features import RBF, Polynomial
from fivefold.learners.learner import Learner
from fivefold.penalties import L2
from fivefold.tuning.family import BaseFamily, Between, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_CENTRES = 800
_CENTRES_FOR_MANY = 3000  # many classes need more, and share them at no extra cost
_CENTRE_SHARE = 0.8
# Past this many centres each strength costs a factorisation, so only weak penalties are tried.
_MANY_CENTRES = 1000
_WIDE = 100  # past this, distances crowd together and the RBFs must be wider
_MOST_CELLS = 6e7
_MOST_FOR_PRODUCTS = 40  # their products number about 850
# Each path is the strongest and the weakest strength times the rows, then the count of strengths.
_POLYNOMIAL_PATH = 1e4, 0.01, 7
_RADIAL_PATH = 30, 3e-4, 6
# The cost model. The last three are per multiplication.
_EXPAND = 4e-9
_ANSWER = 2e-9
_A_PRODUCT = 3e-11
_GRAM = 2.2e-11
_SOLVE = 1e-10


class Basis(BaseFamily):
    name, least_effort = "basis", 1 / 64

    def priority(self, stats: DatasetStats) -> float:
        return 1.0 if stats.many_classes else 0.3

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        radial = {"basis": "rbf", "scaling": "robust", "width": 1.0, "log_target": stats.skewed}
        if stats.many_classes:
            widths = (0.75, 0.6) if stats.width <= _WIDE else (1.1, 0.9)
            return [radial | {"scaling": "range", "width": width} for width in widths]
        products = [radial | {"basis": "polynomial"}] if stats.width <= _MOST_FOR_PRODUCTS else []
        return [radial | {"scaling": "log"}, radial | {"width": 2.0}, *products]

    def search_space(self, stats: DatasetStats) -> Space:
        return {
            "basis": ("rbf", "polynomial") if stats.width <= _MOST_FOR_PRODUCTS else ("rbf",),
            "scaling": ("standard", "robust", "log", "range"),
            "width": Between(0.4, 3.0),
            "log_target": stats.log_options(),
        }

    def _size(self, settings: Settings, stats: DatasetStats, effort: float) -> int:
        if settings["basis"] == "polynomial":
            return stats.width * (stats.width + 3) // 2
        most = min(
            _CENTRES_FOR_MANY if stats.many_classes else _CENTRES, stats.rows * _CENTRE_SHARE
        )
        return max(1, int(most * np.sqrt(effort)))

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        size, rows = self._size(settings, stats, effort), stats.rows
        if rows * size > _MOST_CELLS:
            return np.inf
        expand = (rows + stats.held) * size * (_EXPAND + _A_PRODUCT * stats.width)
        return stats.encoding_cost(stats.width) + expand + _GRAM * rows * size**2 + _SOLVE * size**3

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        steps = [Scaled(settings["scaling"]), *stats.dense_categories(), *stats.dense_text()]
        size = self._size(settings, stats, effort)
        shown: Settings
        if settings["basis"] == "polynomial":
            basis, strengths, shown = (
                Polynomial(2),
                np.geomspace(*_POLYNOMIAL_PATH),
                {"width": None},
            )
        else:
            basis = RBF(size, scale=settings["width"], refine=False, random_state=seed)
            strengths, shown = np.geomspace(*_RADIAL_PATH), {"centres": size}
            strengths = strengths[3:] if size > _MANY_CENTRES else strengths
        features, strengths = [Encoder(steps), basis], (strengths / stats.rows).tolist()
        return Recipe(
            [Learner(features, penalty=L2(strength)) for strength in strengths],
            "strength",
            strengths,
            answer_cost=lambda _: size * (_ANSWER + _A_PRODUCT * stats.width),
            class_form="indicators",
            shown=shown,
        )
