"""Quantile regression: predicts a number, then its quantiles from the out-of-fold residuals."""

from dataclasses import dataclass
from typing import Any

from fivefold.folds import SplitDesign
from fivefold.options import Options
from fivefold.runtime.heads import Head
from fivefold.tables import Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import ExtraOutputScores, HeldOutPredictions, Task
from fivefold.tasks.numbers.conformal import fit_conformal
from fivefold.tasks.numbers.quantile_scores import (
    constant_guess_scores,
    quantile_scores,
    scores_by_level,
)
from fivefold.tasks.numbers.regression import Regression


@dataclass(frozen=True)
class Quantiles(Regression):
    levels: tuple[float, ...]

    @classmethod
    def from_options(cls, target: Target, options: Options) -> Task:
        return cls(tuple(options.quantiles))

    def fit_head(
        self, target: Target, rows: Rows, held: HeldOutPredictions, design: SplitDesign, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        from fivefold.tuning.quantiles import fit_quantile_head  # which needs LightGBM

        seen = rows, held.targets, held.predictions
        head, out_of_fold = fit_quantile_head(
            self.levels, fit_conformal(*seen, design), *seen, design, seed
        )
        return head, {"quantiles": scores_by_level(held.targets, out_of_fold, self.levels)}

    def estimate_head_seconds(self, rows: int) -> float:
        from fivefold.tuning.quantiles import quantile_head_seconds

        return quantile_head_seconds(self.levels, rows)

    def score_extra_outputs(
        self, head: Head, rows: Rows, held: HeldOutPredictions, training: Targets | None
    ) -> ExtraOutputScores:
        quantiles = head.quantiles(rows, held.predictions)
        return ExtraOutputScores(
            quantile_scores(held, quantiles, self.levels),
            {} if training is None else constant_guess_scores(held.targets, training, self.levels),
            {"quantiles": scores_by_level(held.targets, quantiles, self.levels)},
        )
