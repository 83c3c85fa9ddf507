"""The search loop: propose, run and record trials until the time or the trial count is used up."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace

from fivefold.budget import Budget, Stopwatch
from fivefold.errors import Notice
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.finish import without_rows
from fivefold.tuning.journal import Journal
from fivefold.tuning.outcome import Outcome, Plan, results_of
from fivefold.tuning.runners import Runner
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.turns import Turns

_FIRST_ROUND = 8
_POLL = 0.2  # short, so that progress is shown and Ctrl-C is noticed
_REACH = 0.95  # a trial is planned to take at most this share of the time left
# With a count of trials, trial n is sized as if the whole search had base + n × per-trial seconds.
_FIRST_SECONDS = 30
_SECONDS_A_TRIAL = 2
_LEARNING_SHARE = 0.05  # of the budget, for updating the blend after each trial
# If the search would end with more of the budget unused than this, a family may exceed its share.
_SPARE = 0.25
_GRACE = 0.25  # the wait, after the deadline, for running trials to return results


def rounds(trials: int, grow: bool = True) -> Iterator[range]:
    """Yield the trial numbers of each round. A round's trials depend only on earlier rounds, so
    they can run in parallel.

    Each round is as long as all earlier rounds together, so a trial is proposed from the results of
    at least half the trials before it.
    """
    first = 0
    while first < trials:
        end = first + max(_FIRST_ROUND, first * grow)
        yield range(first, min(end, trials))
        first = end


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """The trials and the final state of the search for one target."""

    schedule: Schedule
    outcomes: list[Outcome]
    resumed: int  # how many of the outcomes were read from a journal
    converged: bool  # whether the search ended because more time would not help
    interrupted: bool
    notices: list[Notice]


class Search:
    """Runs the search for one or more targets.

    A stop request or Ctrl-C ends the search early with its results so far. A second Ctrl-C is
    raised to the caller.
    """

    def __init__(
        self,
        evaluators: Sequence[TrialEvaluator],
        runner: Runner,
        budget: Budget,
        journal: Journal | None,
        watch: Callable[[list[Outcome]], None],
    ) -> None:
        """The search will end when only the budget's reserves are left."""
        self.turns, self.runner = Turns(evaluators, budget), runner
        self.budget, self.journal, self.watch = budget.child(refits=0.0), journal, watch
        self.outcomes: list[Outcome] = []
        self.resumed: list[Outcome] = []
        self.converged = self.interrupted = False
        self._running: dict[Future[Outcome], Plan] = {}

    def run(
        self, refits: int, blend: bool, more: Callable[[Schedule], float] | None = None
    ) -> None:
        """Run the search, leaving time to refit the final model `refits` times. The final model is
        the blend's members, or the single best trial if `blend` is false.

        When the time is up, `more` may look at the results and grant extra seconds.
        """

        def timed() -> None:
            self._time(refits, blend)
            if more and not self.converged and (seconds := more(self.turns.each[0])):
                self.budget.reserves["earned"] = -seconds
                self._time(refits, blend)

        if self.budget.trials is None:
            self._resume(math.inf)
            self.budget.watch.add(max((outcome.finished for outcome in self.outcomes), default=0))
            self._guarded(timed)
        else:
            self._resume(trials := self.budget.trials * len(self.turns.each))
            self._guarded(lambda: self._count(trials))

    def replay(self, plans: list[Plan]) -> None:
        """Run only these plans, the longest first."""

        def run() -> None:
            for plan in sorted(plans, key=lambda plan: -plan.cost):
                self._start(plan)
            while self._running:
                self._collect(math.inf)

        self._guarded(run)

    def records(self) -> list[SearchRecord]:
        notices = [*(self.journal.notices if self.journal else ()), *self.runner.notices]
        return [
            SearchRecord(
                schedule,
                self.turns.of_target(target, self.outcomes),
                len(self.turns.of_target(target, self.resumed)),
                self.converged,
                self.interrupted,
                notices,
            )
            for target, schedule in enumerate(self.turns.each)
        ]

    def _resume(self, below: float) -> None:
        """Load the journal's trials whose numbers are less than `below`."""
        recorded = self.journal.outcomes if self.journal else []
        self.outcomes = [outcome for outcome in recorded if outcome.plan.number < below]
        self.resumed = list(self.outcomes)
        self.budget.stop.has_model = bool(results_of(self.outcomes))

    def _guarded(self, loop: Callable[[], None]) -> None:
        """Run the loop until it ends or is interrupted, then collect or abandon running trials."""
        try:
            try:
                loop()
            except KeyboardInterrupt:
                self.interrupted = True
            self.budget.cancel()
            grace = Stopwatch()
            while self._running and grace.elapsed() < _GRACE:
                self._collect(_GRACE - grace.elapsed())
            for plan in self._running.values():
                self.turns.lose(Outcome(plan, 0.0))
        finally:
            self.budget.cancel()
        self.outcomes.sort(key=lambda outcome: outcome.plan.number)
        self.budget.stop.has_model = True  # even if the model is only a constant guess

    def _start(self, plan: Plan, seconds: float = math.inf) -> None:
        self._running[self.runner.submit(plan, self.budget.child(seconds))] = plan

    def _collect(self, seconds: float) -> bool:
        """Wait up to `seconds` for trials to end, record them, and return whether any ended."""
        if self.budget.stop.asked and not self.interrupted:
            raise KeyboardInterrupt
        ended, _ = wait(self._running, max(0, min(seconds, _POLL)), FIRST_COMPLETED)
        for future in ended:
            del self._running[future]
            outcome = replace(future.result(), finished=self.budget.elapsed())
            if outcome.cut_short and outcome.result is None:
                self.turns.lose(outcome)
                continue
            if self.journal and not (outcome.cut_short and self.interrupted):
                self.journal.record(without_rows(outcome))
            self.outcomes.append(outcome)
            self.budget.stop.has_model |= outcome.result is not None
        self.watch(self.outcomes)
        return bool(ended)

    def _propose(self, number: int, plans: list[Plan], total: float, reach: float) -> Plan | None:
        """Return the next plan. A journal's trial with outdated scores is rerun if time allows."""
        earlier = self.journal.superseded.get(number) if self.journal else None
        if earlier and earlier.cost * self.budget.slowness <= reach:
            return replace(earlier, bar=math.inf)
        return self.turns.propose(number, plans, total, reach)

    def _count(self, trials: int) -> None:
        """Run a fixed count of trials. No plan depends on the clock, the workers or that count."""
        for numbers in rounds(
            trials, grow=self.journal is None or self.journal.settings.rounds_grow
        ):
            known = {outcome.plan.number: outcome for outcome in self.outcomes}
            earlier = [known[number] for number in sorted(known) if number < numbers.start]
            plans = [outcome.plan for outcome in earlier]
            self.turns.learn(earlier)
            for number in numbers:
                if number in known:
                    plans.append(known[number].plan)
                elif plan := self._propose(
                    number, plans, _FIRST_SECONDS + _SECONDS_A_TRIAL * number, math.inf
                ):
                    plans.append(plan)
                    self._start(plan)
                    self._collect(0)  # a long round takes a while to propose
            while self._running:
                self._collect(math.inf)

    def _time(self, refits: int, blend: bool) -> None:
        """Keep every worker busy with trials until the time is up or the search converges."""
        runner, budget, turns, news = self.runner, self.budget, self.turns, True
        plans = [*(outcome.plan for outcome in self.outcomes), *self._running.values()]
        markup = 1 + refits * max(schedule.evaluator.refit_cost for schedule in turns.each)
        while True:
            if news:
                with Budget(end=budget.share(_LEARNING_SHARE)).pacing():
                    turns.learn(list(self.outcomes))
                self.converged = turns.levelled_off(budget.elapsed())
                budget.reserves["refits"] = refits * sum(s.refit_seconds(blend) for s in turns.each)
            if budget.left() <= 0:
                return
            while news and len(self._running) < runner.lanes and not self.converged:
                total = (budget.elapsed() + budget.left()) * runner.lanes * runner.width
                reach = _REACH * budget.left() * runner.width / markup
                number = max((plan.number for plan in plans), default=-1) + 1
                plan = self._propose(number, plans, total, reach)
                if plan is None and not self._running and budget.left() > budget.share(_SPARE):
                    plan = turns.propose(number, plans, math.inf, reach / 2)
                if plan is None:
                    if not self._running:
                        self.converged = not turns.propose(number, plans, math.inf, math.inf)
                    break
                plans.append(plan)
                self._start(plan, plan.patience / runner.width)
            if not self._running:
                return
            news = self._collect(budget.left())
