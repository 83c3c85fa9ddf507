"""The option `quantiles`: the second stage of a fit, and its part of the summary."""

import time
from dataclasses import dataclass, replace
from typing import Any

from fivefold.arrays import Array
from fivefold.auto.sealing import Sealed
from fivefold.kernels.threads import Deadline, until
from fivefold.losses import Quantile
from fivefold.metrics.names import resolve
from fivefold.options import Options
from fivefold.runtime.quantiles import QuantileHead
from fivefold.scoring.held_out import HeldOut
from fivefold.scoring.quantiles import by_level, constant_scores, quantile_scores
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.quantiles import quantile_head, seconds_for

_MOST_SHARE = 0.12  # of the budget, that is kept back from the search
_CLOSING_SHARE = 0.6  # of the time that the closing steps then have left


def with_median_as_mae(options: Options) -> Options:
    """`pinball` is to name the quantiles' score. At the median it is half the MAE, so the search
    loses nothing by going under that name."""
    named = options.metric is not None and resolve(options.metric).name == "pinball"
    implied = options.metric is None and options.loss == Quantile()
    return replace(options, metric="mae") if options.quantiles and (named or implied) else options


def quantile_reserve(evaluator: TrialEvaluator, options: Options, slowness: float) -> float:
    seconds = seconds_for(options.quantiles or (), len(evaluator.once))
    return min(seconds * slowness, _MOST_SHARE * options.budget)


@dataclass(frozen=True, eq=False)
class Quantiles:
    head: QuantileHead
    targets: Targets  # of the rows that it learned from
    out_of_fold: Array

    @classmethod
    def learned(
        cls, options: Options, head: Any, sealed: Sealed, at: Array, held: HeldOut, end: Deadline
    ) -> "Quantiles":
        """From a number's head, and the out-of-fold predictions for the training rows `at`."""
        levels, design = tuple(options.quantiles or ()), sealed.train.design[at]
        rows = sealed.rows[at], held.targets, held.predictions
        with until(Deadline(time.perf_counter() + _CLOSING_SHARE * end.left(), end.stop)):
            head, quantiles = quantile_head(levels, head.conformal, *rows, design, options.seed)
        return cls(head, held.targets, quantiles)

    def added_to(
        self, summary: dict[str, Any], sealed: Sealed, test: HeldOut, rows: Rows | None
    ) -> dict[str, Any]:
        """Scores are of the test `rows`; without any, they are out of fold."""
        levels, section = self.head.levels, summary["test"]
        if rows is None:
            return summary | {"quantiles": by_level(self.targets, self.out_of_fold, levels)}
        quantiles = self.head.quantiles(rows, test.predictions)
        scores = section["scores"] | quantile_scores(test, quantiles, levels)
        constant = section["constant"] | constant_scores(test.targets, sealed.train.targets, levels)
        return summary | {
            "test": section | {"scores": scores, "constant": constant},
            "quantiles": by_level(test.targets, quantiles, levels),
        }
