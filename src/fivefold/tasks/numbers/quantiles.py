"""Quantile regression: predicts a number, then its quantiles from the out-of-fold residuals."""

from dataclasses import dataclass
from typing import Any

from fivefold.folds import Design
from fivefold.options import Options
from fivefold.runtime.heads import Head
from fivefold.tables import Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeadScores, HeldOut, Task
from fivefold.tasks.numbers.conformal import conformal_of
from fivefold.tasks.numbers.quantile_scores import by_level, constant_scores, quantile_scores
from fivefold.tasks.numbers.regression import Regression


@dataclass(frozen=True)
class Quantiles(Regression):
    levels: tuple[float, ...]

    @classmethod
    def of(cls, target: Target, options: Options) -> Task:
        return cls(tuple(options.quantiles))

    def head(
        self, target: Target, rows: Rows, held: HeldOut, design: Design, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        from fivefold.tuning.quantiles import quantile_head  # which needs LightGBM

        seen = rows, held.targets, held.predictions
        head, out_of_fold = quantile_head(
            self.levels, conformal_of(*seen, design), *seen, design, seed
        )
        return head, {"quantiles": by_level(held.targets, out_of_fold, self.levels)}

    def head_seconds(self, rows: int) -> float:
        from fivefold.tuning.quantiles import seconds_for

        return seconds_for(self.levels, rows)

    def head_scores(
        self, head: Head, rows: Rows, held: HeldOut, training: Targets | None
    ) -> HeadScores:
        quantiles = head.quantiles(rows, held.predictions)
        return HeadScores(
            quantile_scores(held, quantiles, self.levels),
            {} if training is None else constant_scores(held.targets, training, self.levels),
            {"quantiles": by_level(held.targets, quantiles, self.levels)},
        )
