"""Shares one search's threads, budget and journal among several targets."""

import math
from collections.abc import Sequence

from fivefold.budget import Budget
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, Plan
from fivefold.tuning.schedule import Schedule


class Turns:
    """Holds a schedule for each target. In a timed search, the target that has had the least time
    goes next. With a count of trials, the targets take turns."""

    def __init__(self, evaluators: Sequence[TrialEvaluator], budget: Budget) -> None:
        self.each, self.budget = [Schedule(own, budget) for own in evaluators], budget

    def of_target(self, target: int, outcomes: Sequence[Outcome]) -> list[Outcome]:
        return [outcome for outcome in outcomes if outcome.plan.target(len(self.each)) == target]

    def learn(self, outcomes: list[Outcome]) -> None:
        for target, schedule in enumerate(self.each):
            if len(own := self.of_target(target, outcomes)) != len(schedule.outcomes):
                schedule.learn(own)

    def lose(self, outcome: Outcome) -> None:
        """Record a trial that ran out of time with no result."""
        self.each[outcome.plan.target(len(self.each))].lost.append(outcome)

    def levelled_off(self, seconds: float) -> bool:
        # Unlike `all`, `min` does not stop early, so every schedule is updated.
        return min(schedule.levelled_off(seconds) for schedule in self.each)

    def propose(self, number: int, plans: list[Plan], total: float, reach: float) -> Plan | None:
        """Return the next trial of any target, as `Schedule.propose` does. The trial gets the first
        number, from `number` on, that belongs to its target."""
        count, slowness = len(self.each), self.budget.slowness
        own = [[plan for plan in plans if plan.target(count) == k] for k in range(count)]

        def spent(target: int) -> float:
            ended = self.each[target].outcomes + self.each[target].lost
            seconds = {outcome.plan.number: outcome.seconds for outcome in ended}
            return sum(seconds.get(plan.number, plan.cost * slowness) for plan in own[target])

        # With no total to divide, only this limit stops a trial from taking other targets' time.
        reach = reach / count if math.isinf(total) else reach
        for target in sorted(range(count), key=spent) if self.budget.timed else [number % count]:
            its_number = number + (target - number) % count
            if plan := self.each[target].propose(its_number, own[target], total / count, reach):
                return plan
        return None
