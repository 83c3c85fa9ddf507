"""A sample of a regression model's held-out predictions, and the coverage of its intervals."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics import mae
from fivefold.runtime.heads import Head
from fivefold.scoring.baselines import with_constant_predictions
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions

_MAX_PLOTTED_ROWS = 1000
_MAX_ROWS_FOR_COVERAGE = 20_000
_MAX_QUANTILE_PLOT_ROWS = 60
_COVERAGE_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True, eq=False)
class NumberPerformance:
    actual: Array  # for a sample of the rows
    predicted: Array
    levels: Array
    coverage: Array  # at each level, the share of a larger sample of rows inside their interval
    errors: tuple[float, float] | None  # the model's MAE and the constant's; None in format 1
    quantiles: Array | None = None  # [some of the sample, levels], if the model has any

    def without_per_row_predictions(self) -> Self:
        return replace(self, actual=np.empty(0), predicted=np.empty(0), quantiles=None)


def number_performance(
    held: HeldOutPredictions, rows: Rows, head: Head, training: Targets
) -> NumberPerformance:
    some = np.random.default_rng(0).choice(
        len(rows), min(len(rows), _MAX_ROWS_FOR_COVERAGE), replace=False
    )
    rows, targets, predictions = rows[some], held.targets[some], held.predictions[some]
    ends = (head.interval(rows, predictions, level).T for level in _COVERAGE_LEVELS)
    inside = [targets.weights @ ((low <= targets.y) & (targets.y <= high)) for low, high in ends]
    guesses = with_constant_predictions(held, held.task.best_constant(mae, training))
    return NumberPerformance(
        targets.y[:_MAX_PLOTTED_ROWS],
        predictions[:_MAX_PLOTTED_ROWS],
        np.array(_COVERAGE_LEVELS),
        np.array(inside) / targets.weights.sum(),
        (held.score(mae), guesses.score(mae)),
        head.quantiles(rows[:_MAX_QUANTILE_PLOT_ROWS], predictions[:_MAX_QUANTILE_PLOT_ROWS])
        if head.levels
        else None,
    )
