"""One search for several targets, which take turns at its threads, its clock and its journal.

Each target keeps its own evaluator and schedule. Trial number n is for target n mod their count.
"""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, fields

from fivefold.kernels.threads import Deadline
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, Plan
from fivefold.tuning.schedule import Schedule, TimeBudget
from fivefold.tuning.search import Search


@dataclass(frozen=True, eq=False)
class JointEvaluator(TrialEvaluator):
    """Hands a trial to its target's evaluator. To a runner, it looks like the first of them."""

    each: tuple[TrialEvaluator, ...] = ()

    @classmethod
    def of(cls, each: Sequence[TrialEvaluator]) -> "JointEvaluator":
        first = {field.name: getattr(each[0], field.name) for field in fields(TrialEvaluator)}
        return cls(**first, each=tuple(each))

    def run(self, plan: Plan, deadline: Deadline) -> Outcome:
        return self.each[plan.number % len(self.each)].run(plan, deadline)


class Turns(Schedule):
    """Under a budget the target that has had the least time goes next; under a count, each does."""

    def __init__(self, evaluator: JointEvaluator, slowness: float = 1.0) -> None:
        self.evaluator, self.slowness, self.lost = evaluator, slowness, []
        self.each = [Schedule(own, slowness) for own in evaluator.each]

    def learn(self, outcomes: list[Outcome]) -> None:
        for target, schedule in enumerate(self.each):
            if len(own := self._of(target, outcomes)) != len(schedule.outcomes):
                schedule.learn(own)

    def levelled_off(self, seconds: float) -> bool:
        return min(schedule.levelled_off(seconds) for schedule in self.each)  # each must be asked

    def propose(self, number: int, plans: list[Plan], budget: TimeBudget) -> Plan | None:
        count = len(self.each)
        own = [[plan for plan in plans if plan.number % count == k] for k in range(count)]

        def spent(target: int) -> float:
            ended = self.each[target].outcomes + self._of(target, self.lost)
            seconds = {outcome.plan.number: outcome.seconds for outcome in ended}
            return sum(seconds.get(plan.number, plan.cost * self.slowness) for plan in own[target])

        # With no total to share out, only its reach keeps one trial from taking the others' time.
        reach = budget.reach / count if math.isinf(budget.total) else budget.reach
        share = TimeBudget(budget.total / count, reach, budget.timed)
        for target in sorted(range(count), key=spent) if budget.timed else [number % count]:
            schedule, its_number = self.each[target], number + (target - number) % count
            schedule.lost = self._of(target, self.lost)
            if plan := schedule.propose(its_number, own[target], share):
                return plan
        return None

    def part(self, search: Search, target: int) -> Search:
        """The search that these turns were taken in, as if it had been for one target."""
        part = copy(search)
        part.schedule, part.outcomes = self.each[target], self._of(target, search.outcomes)
        part.schedule.lost = self._of(target, self.lost)
        resumed = search.journal.outcomes if search.journal else []
        part.resumed = min(len(self._of(target, resumed)), len(part.outcomes))
        return part

    def _of(self, target: int, outcomes: list[Outcome]) -> list[Outcome]:
        return [outcome for outcome in outcomes if outcome.plan.number % len(self.each) == target]
