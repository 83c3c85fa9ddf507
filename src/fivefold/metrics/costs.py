"""The `cost` metric: the mean misclassification cost per row, where an error's cost depends on the
row's true class."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.metrics.metric import BuiltinMetric, Metric, mean


@dataclass(frozen=True)
class CostMetric(BuiltinMetric):
    # By class index; empty if the metric was only looked up by name.
    error_cost_per_class: tuple[float, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return cost_metric, (self.error_cost_per_class,)

    def for_classes(self, classes: Array | None) -> Metric:
        if not self.error_cost_per_class:
            raise InputError("The metric cost needs fit's costs: the price of each class's errors.")
        return self


@cache
def cost_metric(costs: tuple[float, ...]) -> CostMetric:
    def cost(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        return mean((predictions != y) * np.take(costs, y), weights)

    return CostMetric(cost, "classification", error_cost_per_class=costs, higher_is_better=False)
