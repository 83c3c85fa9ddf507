"""Shares one search's threads, budget and journal among several targets."""

import math
from collections.abc import Sequence

from fivefold.budget import Budget
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, TrialPlan
from fivefold.tuning.schedule import Schedule


class TargetSchedules:
    """Holds a schedule for each target. In a timed search, the target that has had the least time
    goes next. With a count of trials, the targets take turns."""

    def __init__(self, evaluators: Sequence[TrialEvaluator], budget: Budget) -> None:
        self.by_target = [Schedule(evaluator, budget) for evaluator in evaluators]
        self.budget = budget

    def outcomes_of_target(self, target: int, outcomes: Sequence[Outcome]) -> list[Outcome]:
        return [
            outcome
            for outcome in outcomes
            if outcome.plan.target_index(len(self.by_target)) == target
        ]

    def update_outcomes(self, outcomes: list[Outcome]) -> None:
        for target, schedule in enumerate(self.by_target):
            if len(known := self.outcomes_of_target(target, outcomes)) != len(schedule.outcomes):
                schedule.update_outcomes(known)

    def record_timeout(self, outcome: Outcome) -> None:
        """Record a trial that ran out of time with no result."""
        self.by_target[outcome.plan.target_index(len(self.by_target))].timed_out_outcomes.append(
            outcome
        )

    def have_plateaued(self, seconds: float) -> bool:
        # Unlike `all`, `min` does not stop early, so every schedule is updated.
        return min(schedule.has_plateaued(seconds) for schedule in self.by_target)

    def propose(
        self, number: int, plans: list[TrialPlan], total: float, max_seconds: float
    ) -> TrialPlan | None:
        """Return the next trial of any target, as `Schedule.propose` does. The trial gets the first
        number, from `number` on, that belongs to its target."""
        count, slowness = len(self.by_target), self.budget.machine_slowness
        target_plans = [
            [plan for plan in plans if plan.target_index(count) == k] for k in range(count)
        ]

        def spent(target: int) -> float:
            ended = self.by_target[target].outcomes + self.by_target[target].timed_out_outcomes
            seconds = {outcome.plan.number: outcome.seconds for outcome in ended}
            return sum(
                seconds.get(plan.number, plan.cost * slowness) for plan in target_plans[target]
            )

        # With no total to divide, only this limit stops a trial from taking other targets' time.
        max_seconds = max_seconds / count if math.isinf(total) else max_seconds
        for target in sorted(range(count), key=spent) if self.budget.is_timed else [number % count]:
            trial_number = number + (target - number) % count
            if plan := self.by_target[target].propose(
                trial_number, target_plans[target], total / count, max_seconds
            ):
                return plan
        return None
