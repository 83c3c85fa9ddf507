"""The loop of a search: propose, run, record, until the time or the count is used up."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from fivefold.errors import Notice
from fivefold.kernels.pacing import paced
from fivefold.kernels.threads import Deadline
from fivefold.stopping import Stop, current_stop
from fivefold.tuning.finish import without_rows
from fivefold.tuning.journal import Journal
from fivefold.tuning.outcome import Outcome, Plan, results_of
from fivefold.tuning.runners import Runner
from fivefold.tuning.schedule import Schedule, TimeBudget

_FIRST_ROUND = 8  # trials
_POLL = 0.2  # seconds between looks at running trials, so that progress shows and Ctrl-C is heard
_REACH = 0.95  # of the time left: the most that a trial is planned to take
_FIRST_SECONDS, _SECONDS_A_TRIAL = 30, 2  # under a count, the budget that trials are sized for
_LEARNING_SHARE = 0.05  # of the budget: the most for weighing the results after each trial
_SPARE = 0.25  # of the budget; with more left, a family may pass its share before the search ends
_GRACE = 0.25  # seconds to wait, after the deadline, for trials to hand in what they have


def rounds(trials: int, grow: bool = True) -> Iterator[range]:
    """The trials that are proposed together, from earlier rounds alone, and so can run at once.

    A round is as long as all before it, so a trial learns from at least half of those.
    """
    first = 0
    while first < trials:
        end = first + max(_FIRST_ROUND, first * grow)
        yield range(first, min(end, trials))
        first = end


@dataclass
class Clock:
    """Seconds counted against the budget."""

    budget: float
    start: float
    stop: Stop = field(default_factory=current_stop)

    def elapsed(self) -> float:
        return time.perf_counter() - self.start

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = time.perf_counter()
        yield
        self.start += time.perf_counter() - before

    @contextmanager
    def withholding(self, seconds: float) -> Iterator[None]:
        self.budget -= seconds
        yield
        self.budget += seconds


class Search:
    """Its `outcomes` are what it found. A stop or Ctrl-C ends it early; a second is passed on."""

    def __init__(
        self,
        schedule: Schedule,
        runner: Runner,
        clock: Clock,
        journal: Journal | None,
        watch: Callable[[list[Outcome]], None],
    ) -> None:
        self.schedule, self.runner, self.clock = schedule, runner, clock
        self.journal, self.watch = journal, watch
        self.outcomes: list[Outcome] = []
        self.resumed, self.interrupted = 0, False
        self.converged = False  # whether it ended because more time would buy nothing
        self._running: dict[Future[Outcome], tuple[Plan, Deadline]] = {}

    @property
    def notices(self) -> list[Notice]:
        return [*(self.journal.notices if self.journal else ()), *self.runner.notices]

    def for_count(self, trials: int) -> None:
        """Run `trials` trials. Nothing depends on the clock, the workers or the count itself."""
        self._resume(trials)
        self._guarded(lambda: self._count(trials))

    def for_plans(self, plans: list[Plan]) -> None:
        """Run just these, the longest first."""

        def run() -> None:
            for plan in sorted(plans, key=lambda plan: -plan.cost):
                self._start(plan, Deadline())
            while self._running:
                self._collect(math.inf)

        self._guarded(run)

    def for_time(self, reserve: Callable[[Schedule], float], markup: float) -> None:
        """Run until only `reserve` seconds of the budget are left.

        A trial that joins the blend costs `markup` times its own time, once its refit is counted.
        """
        self._resume(math.inf)
        self.clock.start -= max((outcome.finished for outcome in self.outcomes), default=0)
        self._guarded(lambda: self._time(reserve, markup))

    def _resume(self, below: float) -> None:
        recorded = self.journal.outcomes if self.journal else []
        self.outcomes = [outcome for outcome in recorded if outcome.plan.number < below]
        self.resumed = len(self.outcomes)
        self.clock.stop.has_model = bool(results_of(self.outcomes))

    def _guarded(self, loop: Callable[[], None]) -> None:
        try:
            try:
                loop()
            except KeyboardInterrupt:
                self.interrupted = True
            self._end_at(0)
            patience = Deadline(time.perf_counter() + _GRACE)
            while self._running and patience.left() > 0:
                self._collect(patience.left())
            self.schedule.lost += [Outcome(plan, 0.0) for plan, _ in self._running.values()]
        finally:
            self._end_at(0)
        self.outcomes.sort(key=lambda outcome: outcome.plan.number)
        self.clock.stop.has_model = True  # if only a constant guess

    def _end_at(self, moment: float) -> None:
        for _, deadline in self._running.values():
            deadline.at = min(deadline.at, moment)

    def _start(self, plan: Plan, deadline: Deadline) -> None:
        self._running[self.runner.submit(plan, deadline)] = plan, deadline

    def _collect(self, seconds: float) -> bool:
        """Wait up to `seconds` for a trial to end; say whether any did."""
        if self.clock.stop.asked and not self.interrupted:
            raise KeyboardInterrupt
        ended, _ = wait(self._running, max(0, min(seconds, _POLL)), FIRST_COMPLETED)
        for future in ended:
            del self._running[future]
            outcome = replace(future.result(), finished=self.clock.elapsed())
            if outcome.cut_short and outcome.result is None:
                self.schedule.lost.append(outcome)
                continue
            if self.journal and not (outcome.cut_short and self.interrupted):
                self.journal.record(without_rows(outcome))
            self.outcomes.append(outcome)
            self.clock.stop.has_model |= outcome.result is not None
        self.watch(self.outcomes)
        return bool(ended)

    def _propose(self, number: int, plans: list[Plan], budget: TimeBudget) -> Plan | None:
        """A trial that the journal scored on other values is run again, if there is time."""
        earlier = self.journal.superseded.get(number) if self.journal else None
        if earlier and earlier.cost * self.schedule.slowness <= budget.reach:
            return replace(earlier, bar=math.inf)
        return self.schedule.propose(number, plans, budget)

    def _count(self, trials: int) -> None:
        for numbers in rounds(
            trials, grow=self.journal is None or self.journal.settings.rounds_grow
        ):
            known = {outcome.plan.number: outcome for outcome in self.outcomes}
            earlier = [known[number] for number in sorted(known) if number < numbers.start]
            plans = [outcome.plan for outcome in earlier]
            self.schedule.learn(earlier)
            for number in numbers:
                if number in known:
                    plans.append(known[number].plan)
                elif plan := self._propose(
                    number,
                    plans,
                    TimeBudget(_FIRST_SECONDS + _SECONDS_A_TRIAL * number, math.inf, False),
                ):
                    plans.append(plan)
                    self._start(plan, Deadline())
                    self._collect(0)  # a long round takes a while to propose
            while self._running:
                self._collect(math.inf)

    def _time(self, reserve: Callable[[Schedule], float], markup: float) -> None:
        runner, clock, news = self.runner, self.clock, True
        plans = [outcome.plan for outcome in self.outcomes]
        while True:
            if news:
                with paced(Deadline(time.perf_counter() + _LEARNING_SHARE * clock.budget)):
                    self.schedule.learn(list(self.outcomes))
                self.converged = self.schedule.levelled_off(clock.elapsed())
            end = Deadline(clock.start + clock.budget - reserve(self.schedule))
            self._end_at(end.at)
            if end.left() <= 0:
                return
            while news and len(self._running) < runner.lanes and not self.converged:
                total = (end.at - clock.start) * runner.lanes * runner.width
                budget = TimeBudget(total, _REACH * end.left() * runner.width / markup, timed=True)
                number = max((plan.number for plan in plans), default=-1) + 1
                plan = self._propose(number, plans, budget)
                if plan is None and not self._running and end.left() > _SPARE * clock.budget:
                    beyond_shares = TimeBudget(math.inf, budget.reach / 2, timed=True)
                    plan = self.schedule.propose(number, plans, beyond_shares)
                if plan is None:
                    if not self._running:
                        endless = TimeBudget(math.inf, math.inf, timed=True)
                        self.converged = not self.schedule.propose(number, plans, endless)
                    break
                plans.append(plan)
                patience = time.perf_counter() + plan.patience / runner.width
                self._start(plan, Deadline(min(end.at, patience)))
            if not self._running:
                return
            news = self._collect(end.left())
