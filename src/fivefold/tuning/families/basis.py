"""Ridge regression on polynomial or radial basis features.

Classes are fitted as indicators by least squares, so one Gram matrix serves every class and
strength; the link turns the result into probabilities.
"""

import numpy as np

from fivefold.encoding import Encoder, Scaled
from fivefold.features import RBF, Polynomial
from fivefold.learners.learner import Learner
from fivefold.penalties import L2
from fivefold.tuning.family import BaseFamily, Between, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_MAX_RBF_CENTRES = 800
_MAX_RBF_CENTRES_IF_MANY_CLASSES = 3000  # many classes need more, and share them at no extra cost
_MAX_CENTRES_PER_ROW = 0.8
# Past this many centres each strength costs a factorisation, so only weak penalties are tried.
_MAX_CENTRES_FOR_FULL_PATH = 1000
_WIDE_TABLE_COLUMNS = 100  # past this, distances crowd together and the RBFs must be wider
_MAX_CELLS_PER_FOLD = 6e7
_MAX_POLYNOMIAL_COLUMNS = 40  # their products number about 850
# Each path is the strongest and the weakest strength times the rows, then the count of strengths.
_POLYNOMIAL_L2_PATH_ENDS_AND_COUNT = 1e4, 0.01, 7
_RBF_L2_PATH_ENDS_AND_COUNT = 30, 3e-4, 6
# The cost model. The last three are per multiplication.
_EXPAND_SECONDS_PER_FEATURE = 4e-9
_PREDICT_SECONDS_PER_FEATURE = 2e-9
_DISTANCE_SECONDS_PER_FLOP = 3e-11
_GRAM_SECONDS_PER_FLOP = 2.2e-11
_SOLVE_SECONDS_PER_FLOP = 1e-10


class Basis(BaseFamily):
    name, min_effort = "basis", 1 / 64

    def time_share_priority(self, stats: DatasetStats) -> float:
        return 1.0 if stats.has_many_classes else 0.3

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        radial = {
            "basis": "rbf",
            "scaling": "robust",
            "width": 1.0,
            "log_target": stats.has_skewed_target,
        }
        if stats.has_many_classes:
            widths = (0.75, 0.6) if stats.one_hot_width <= _WIDE_TABLE_COLUMNS else (1.1, 0.9)
            return [radial | {"scaling": "range", "width": width} for width in widths]
        products = (
            [radial | {"basis": "polynomial"}]
            if stats.one_hot_width <= _MAX_POLYNOMIAL_COLUMNS
            else []
        )
        return [radial | {"scaling": "log"}, radial | {"width": 2.0}, *products]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        return {
            "basis": ("rbf", "polynomial")
            if stats.one_hot_width <= _MAX_POLYNOMIAL_COLUMNS
            else ("rbf",),
            "scaling": ("standard", "robust", "log", "range"),
            "width": Between(0.4, 3.0),
            "log_target": stats.log_target_options(),
        }

    def _feature_count(self, settings: Settings, stats: DatasetStats, effort: float) -> int:
        if settings["basis"] == "polynomial":
            return stats.one_hot_width * (stats.one_hot_width + 3) // 2
        max_centres = min(
            _MAX_RBF_CENTRES_IF_MANY_CLASSES if stats.has_many_classes else _MAX_RBF_CENTRES,
            stats.max_train_rows * _MAX_CENTRES_PER_ROW,
        )
        return max(1, int(max_centres * np.sqrt(effort)))

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        size, rows = self._feature_count(settings, stats, effort), stats.max_train_rows
        if rows * size > _MAX_CELLS_PER_FOLD:
            return np.inf
        expand = (
            (rows + stats.held_out_row_count)
            * size
            * (_EXPAND_SECONDS_PER_FEATURE + _DISTANCE_SECONDS_PER_FLOP * stats.one_hot_width)
        )
        return (
            stats.encoding_seconds(stats.one_hot_width)
            + expand
            + _GRAM_SECONDS_PER_FLOP * rows * size**2
            + _SOLVE_SECONDS_PER_FLOP * size**3
        )

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        steps = [
            Scaled(settings["scaling"]),
            *stats.category_encoding_steps(),
            *stats.dense_text_steps(),
        ]
        size = self._feature_count(settings, stats, effort)
        shown: Settings
        if settings["basis"] == "polynomial":
            basis = Polynomial(2)
            strengths = np.geomspace(*_POLYNOMIAL_L2_PATH_ENDS_AND_COUNT)
            shown = {"width": None}
        else:
            basis = RBF(size, scale=settings["width"], refine=False, random_state=seed)
            strengths, shown = np.geomspace(*_RBF_L2_PATH_ENDS_AND_COUNT), {"centres": size}
            strengths = strengths[3:] if size > _MAX_CENTRES_FOR_FULL_PATH else strengths
        features, strengths = [Encoder(steps), basis], (strengths / stats.max_train_rows).tolist()
        return Recipe(
            [Learner(features, penalty=L2(strength)) for strength in strengths],
            "strength",
            strengths,
            answer_cost=lambda _: (
                size
                * (_PREDICT_SECONDS_PER_FEATURE + _DISTANCE_SECONDS_PER_FLOP * stats.one_hot_width)
            ),
            classifier_output_form="indicators",
            reported_settings=shown,
        )
