"""What a model keeps of its search, so that it can be refitted on new rows without searching."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fivefold.fitting.period_scores import PeriodEndAndScores
from fivefold.learners.custom_loss import CustomLoss
from fivefold.tuning.custom_family import Family
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import TrialPlan
from fivefold.tuning.search_result import SearchResult


@dataclass(frozen=True, eq=False)
class RefitRecipe:
    """The trials and weights that make up a model's blend, from which `refit` trains it again."""

    plans: tuple[TrialPlan, ...]  # one for each bag, pinned to the candidate that was chosen
    weights: tuple[float, ...]  # each bag's weight in the blend
    shares: tuple[float, ...]  # the share of a fold's rows that each bag was trained on
    loss: Any  # None for a user-defined loss, which is not saved
    periods: Sequence[PeriodEndAndScores]  # the scores of each held-out period; from file format 3
    row_seconds: float | None  # core seconds for each training row, to train all the members

    @classmethod
    def from_search_result(
        cls, search_result: SearchResult, periods: Sequence[PeriodEndAndScores]
    ) -> "RefitRecipe":
        evaluator, plans, shares = search_result.evaluator, [], []
        for outcome, result, _ in search_result.members:
            plan, rows = outcome.plan, min(outcome.plan.rows, evaluator.stats.max_train_rows)
            if isinstance(evaluator.families[plan.family], Family):
                settings = {name: v for name, v in result.settings.items() if name != "rows"}
                plan = replace(plan, settings=settings)
            plans.append(replace(plan, pinned=plan.pinned or (result.best, rows)))
            shares.append(rows / evaluator.stats.max_train_rows)
        loss = None if isinstance(evaluator.loss, CustomLoss) else evaluator.loss
        seconds = sum(outcome.seconds for outcome, *_ in search_result.members)
        trained = sum(len(fold.train) for fold in evaluator.data.folds)
        weights = search_result.blend_of_fold_models.weights[: len(plans)]
        return cls(tuple(plans), weights, tuple(shares), loss, periods, seconds / trained)

    def trial_plans_for(
        self, evaluator: TrialEvaluator, target: int, targets: int
    ) -> list[TrialPlan]:
        """Returns the trials to run in a refit, for target number `target` out of `targets`."""
        rows = (math.ceil(share * evaluator.stats.max_train_rows) for share in self.shares)
        return [
            replace(plan, number=number * targets + target, rows=own, bar=math.inf)
            for number, (plan, own) in enumerate(zip(self.plans, rows, strict=True))
        ]
