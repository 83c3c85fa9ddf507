"""Families for forecasting: classical methods, and learners adapted to windows of past values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.encoding import Encoder
from fivefold.encoding.encoder import BlocksWithCrossFittedColumns
from fivefold.learners.base import SupervisedLearner
from fivefold.runtime.predictors import Network as Layers
from fivefold.series.framing import CLASSICAL_METHOD_NAMES
from fivefold.series.windows import PassthroughColumnBlock
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tuning.families.linear import Linear
from fivefold.tuning.families.trees import Trees
from fivefold.tuning.family import BaseFamily, Between, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

# The cost model for reading a classical forecast's column in one fold.
_BASE_SECONDS_PER_FOLD = 1e-3
_SECONDS_PER_ROW = 1e-7
_ROWS_TO_LEAF_SIZE_RATIO = 500  # leaves must be large, as neighbouring windows are near copies


@dataclass(frozen=True)
class PickColumnEncodingStep:
    position: int

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        yield PassthroughColumnBlock(self.position), None


class PassthroughLearner(SupervisedLearner):
    """A learner that predicts its single feature unchanged."""

    def __init__(self, features: Any = None) -> None:
        self.features = features

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        return self

    def predictor(self) -> Layers:
        return Layers(np.array([1.0, 0.0]), [(1, 1), (1,)], 0, False)

    def predict_encoded(self, Z: Matrix, output: OutputKind) -> Array:
        return self.predictor()(Z)


class ClassicalMethodFamily(BaseFamily):
    """A classical forecasting method, whose forecast is already a column of the rows.

    The method was fitted to each window's past when the window was made, so all folds and trials
    share that work.
    """

    is_instant = True

    def __init__(self, name: str) -> None:
        self.name = name

    def time_share_priority(self, stats: DatasetStats) -> float:
        return 0.1

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        return [{}]

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        return _BASE_SECONDS_PER_FOLD + _SECONDS_PER_ROW * (
            stats.max_train_rows + stats.held_out_row_count
        )

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        learner = PassthroughLearner(
            Encoder([PickColumnEncodingStep(CLASSICAL_METHOD_NAMES.index(self.name))])
        )
        return Recipe([learner], "method", [None], answer_cost=lambda _: _SECONDS_PER_ROW)


class WindowTrees(Trees):
    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        first: Settings = super().portfolio(stats)[0] | {"kind": "boosted", "categories": "native"}
        first |= {"pairs": 0, "column_share": 0.4, "leaf_rows": self._min_rows_per_leaf(stats)}
        extra = first | {"kind": "extra", "column_share": 0.6}
        return [extra, first, first | {"leaves": max(3, first["leaves"] // 4)}]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        rows = self._min_rows_per_leaf(stats)
        return super().search_space(stats) | {"leaf_rows": Between(rows // 4, rows * 4)}

    def _min_rows_per_leaf(self, stats: DatasetStats) -> int:
        return max(20, stats.max_train_rows // _ROWS_TO_LEAF_SIZE_RATIO)


class WindowLinear(Linear):
    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        first = super().portfolio(stats)[0]
        return [first | {"scaling": "robust"}, first]


CLASSICAL_FAMILIES: dict[str, BaseFamily] = {
    name: ClassicalMethodFamily(name) for name in CLASSICAL_METHOD_NAMES
}
FORECAST_FAMILIES = CLASSICAL_FAMILIES | {"linear": WindowLinear(), "trees": WindowTrees()}
