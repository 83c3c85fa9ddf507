"""Families for forecasting: classical methods, and learners adapted to windows of past values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fivefold.arrays import Array, Matrix, Output
from fivefold.encoding import Encoder
from fivefold.encoding.encoder import Fitted
from fivefold.learners.base import Supervised
from fivefold.runtime.predictors import Network as Layers
from fivefold.series.framing import METHODS
from fivefold.series.windows import OneColumn
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tuning.families.linear import Linear
from fivefold.tuning.families.trees import Trees
from fivefold.tuning.family import BaseFamily, Between, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

# The cost model for reading a classical forecast's column in one fold.
_A_TRIAL = 1e-3
_A_ROW = 1e-7
_ROWS_A_LEAF = 500  # leaves must be large, as neighbouring windows are near copies


@dataclass(frozen=True)
class PickColumn:
    position: int

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        yield OneColumn(self.position), None


class AsGiven(Supervised):
    """A learner that predicts its single feature unchanged."""

    def __init__(self, features: Any = None) -> None:
        self.features = features

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        return self

    def predictor(self) -> Layers:
        return Layers(np.array([1.0, 0.0]), [(1, 1), (1,)], 0, False)

    def predict_encoded(self, Z: Matrix, output: Output) -> Array:
        return self.predictor()(Z)


class Classical(BaseFamily):
    """A classical forecasting method, whose forecast is already a column of the rows.

    The method was fitted to each window's past when the window was made, so all folds and trials
    share that work.
    """

    instant = True

    def __init__(self, name: str) -> None:
        self.name = name

    def priority(self, stats: DatasetStats) -> float:
        return 0.1

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        return [{}]

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        return _A_TRIAL + _A_ROW * (stats.rows + stats.held)

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        learner = AsGiven(Encoder([PickColumn(METHODS.index(self.name))]))
        return Recipe([learner], "method", [None], answer_cost=lambda _: _A_ROW)


class WindowTrees(Trees):
    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        first: Settings = super().portfolio(stats)[0] | {"kind": "boosted", "categories": "native"}
        first |= {"pairs": 0, "column_share": 0.4, "leaf_rows": self._leaf_rows(stats)}
        extra = first | {"kind": "extra", "column_share": 0.6}
        return [extra, first, first | {"leaves": max(3, first["leaves"] // 4)}]

    def search_space(self, stats: DatasetStats) -> Space:
        rows = self._leaf_rows(stats)
        return super().search_space(stats) | {"leaf_rows": Between(rows // 4, rows * 4)}

    def _leaf_rows(self, stats: DatasetStats) -> int:
        return max(20, stats.rows // _ROWS_A_LEAF)


class WindowLinear(Linear):
    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        first = super().portfolio(stats)[0]
        return [first | {"scaling": "robust"}, first]


CLASSICAL: dict[str, BaseFamily] = {name: Classical(name) for name in METHODS}
FORECAST_FAMILIES = CLASSICAL | {"linear": WindowLinear(), "trees": WindowTrees()}
