"""The search loop: propose, run and record trials until the time or the trial count is used up."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace

from fivefold.budget import Budget, Stopwatch
from fivefold.errors import Notice
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.journal import Journal
from fivefold.tuning.outcome import Outcome, TrialPlan, completed_trials
from fivefold.tuning.runners import Runner
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.search_result import without_row_holding_learners
from fivefold.tuning.target_schedules import TargetSchedules

_TRIALS_IN_FIRST_ROUND = 8
_POLL_SECONDS = 0.2  # short, so that progress is shown and Ctrl-C is noticed
_MAX_TRIAL_TIME_SHARE = 0.95  # a trial is planned to take at most this share of the time left
# With a count of trials, trial n is sized as if the whole search had base + n × per-trial seconds.
_UNTIMED_BASE_SECONDS = 30
_UNTIMED_SECONDS_PER_TRIAL = 2
_BLEND_UPDATE_TIME_SHARE = 0.05  # of the budget, for updating the blend after each trial
# If the search would end with more of the budget unused than this, a family may exceed its share.
_MAX_UNUSED_BUDGET_SHARE = 0.25
_GRACE_SECONDS = 0.25  # the wait, after the deadline, for running trials to return results


def trial_numbers_by_round(trials: int, grow: bool = True) -> Iterator[range]:
    """Yield the trial numbers of each round. A round's trials depend only on earlier rounds, so
    they can run in parallel.

    With `grow`, each round is as long as all earlier rounds together, so a trial is proposed from
    the results of at least half the trials before it. Otherwise all rounds are as long as the
    first.
    """
    first = 0
    while first < trials:
        end = first + max(_TRIALS_IN_FIRST_ROUND, first * grow)
        yield range(first, min(end, trials))
        first = end


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """The trials and the final state of the search for one target."""

    schedule: Schedule
    outcomes: list[Outcome]
    resumed_count: int  # how many of the outcomes were read from a journal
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
        on_progress: Callable[[list[Outcome]], None],
    ) -> None:
        """The search will end when only the budget's reserves are left."""
        self.schedules, self.runner = TargetSchedules(evaluators, budget), runner
        self.budget, self.journal, self.on_progress = budget.child(refits=0.0), journal, on_progress
        self.outcomes: list[Outcome] = []
        self.resumed_outcomes: list[Outcome] = []
        self.converged = self.interrupted = False
        self._running_plans: dict[Future[Outcome], TrialPlan] = {}

    def run(
        self, refits: int, blend: bool, more: Callable[[Schedule], float] | None = None
    ) -> None:
        """Run the search, leaving time to refit the final model `refits` times. The final model is
        the blend's members, or the single best trial if `blend` is false.

        When the time is up, `more` may look at the results and grant extra seconds.
        """

        def timed() -> None:
            self._run_until_deadline(refits, blend)
            if more and not self.converged and (seconds := more(self.schedules.by_target[0])):
                self.budget.reserved_seconds_by_purpose["earned"] = -seconds
                self._run_until_deadline(refits, blend)

        if self.budget.trials is None:
            self._load_journal_outcomes(math.inf)
            self.budget.stopwatch.add_seconds(
                max((outcome.finished for outcome in self.outcomes), default=0)
            )
            self._run_and_wind_down(timed)
        else:
            self._load_journal_outcomes(
                trials := self.budget.trials * len(self.schedules.by_target)
            )
            self._run_and_wind_down(lambda: self._run_fixed_trial_count(trials))

    def run_given_plans(self, plans: list[TrialPlan]) -> None:
        """Run only these plans, the longest first."""

        def run() -> None:
            for plan in sorted(plans, key=lambda plan: -plan.cost):
                self._submit_trial(plan)
            while self._running_plans:
                self._collect_finished(math.inf)

        self._run_and_wind_down(run)

    def records_by_target(self) -> list[SearchRecord]:
        notices = [*(self.journal.notices if self.journal else ()), *self.runner.notices]
        return [
            SearchRecord(
                schedule,
                self.schedules.outcomes_of_target(target, self.outcomes),
                len(self.schedules.outcomes_of_target(target, self.resumed_outcomes)),
                self.converged,
                self.interrupted,
                notices,
            )
            for target, schedule in enumerate(self.schedules.by_target)
        ]

    def _load_journal_outcomes(self, below: float) -> None:
        """Load the journal's trials whose numbers are less than `below`."""
        recorded = self.journal.outcomes if self.journal else []
        self.outcomes = [outcome for outcome in recorded if outcome.plan.number < below]
        self.resumed_outcomes = list(self.outcomes)
        self.budget.stop_request.has_model = bool(completed_trials(self.outcomes))

    def _run_and_wind_down(self, loop: Callable[[], None]) -> None:
        """Run the loop until it ends or is interrupted, then collect or abandon running trials."""
        try:
            try:
                loop()
            except KeyboardInterrupt:
                self.interrupted = True
            self.budget.cancel()
            grace = Stopwatch()
            while self._running_plans and grace.elapsed() < _GRACE_SECONDS:
                self._collect_finished(_GRACE_SECONDS - grace.elapsed())
            for plan in self._running_plans.values():
                self.schedules.record_timeout(Outcome(plan, 0.0))
        finally:
            self.budget.cancel()
        self.outcomes.sort(key=lambda outcome: outcome.plan.number)
        self.budget.stop_request.has_model = True  # even if the model is only a constant guess

    def _submit_trial(self, plan: TrialPlan, seconds: float = math.inf) -> None:
        self._running_plans[self.runner.submit(plan, self.budget.child(seconds))] = plan

    def _collect_finished(self, seconds: float) -> bool:
        """Wait up to `seconds` for trials to end, record them, and return whether any ended."""
        if self.budget.stop_request.is_requested and not self.interrupted:
            raise KeyboardInterrupt
        ended, _ = wait(self._running_plans, max(0, min(seconds, _POLL_SECONDS)), FIRST_COMPLETED)
        for future in ended:
            del self._running_plans[future]
            outcome = replace(future.result(), finished=self.budget.elapsed())
            if outcome.cut_short and outcome.result is None:
                self.schedules.record_timeout(outcome)
                continue
            if self.journal and not (outcome.cut_short and self.interrupted):
                self.journal.record(without_row_holding_learners(outcome))
            self.outcomes.append(outcome)
            self.budget.stop_request.has_model |= outcome.result is not None
        self.on_progress(self.outcomes)
        return bool(ended)

    def _propose(
        self, number: int, plans: list[TrialPlan], total: float, max_seconds: float
    ) -> TrialPlan | None:
        """Return the next plan. A journal's trial with outdated scores is rerun if time allows."""
        earlier = self.journal.superseded_plans.get(number) if self.journal else None
        if earlier and earlier.cost * self.budget.machine_slowness <= max_seconds:
            return replace(earlier, bar=math.inf)
        return self.schedules.propose(number, plans, total, max_seconds)

    def _run_fixed_trial_count(self, trials: int) -> None:
        """Run a fixed count of trials. No plan depends on the clock, the workers or that count."""
        for numbers in trial_numbers_by_round(
            trials, grow=self.journal is None or self.journal.settings.rounds_grow
        ):
            known = {outcome.plan.number: outcome for outcome in self.outcomes}
            earlier = [known[number] for number in sorted(known) if number < numbers.start]
            plans = [outcome.plan for outcome in earlier]
            self.schedules.update_outcomes(earlier)
            for number in numbers:
                if number in known:
                    plans.append(known[number].plan)
                elif plan := self._propose(
                    number,
                    plans,
                    _UNTIMED_BASE_SECONDS + _UNTIMED_SECONDS_PER_TRIAL * number,
                    math.inf,
                ):
                    plans.append(plan)
                    self._submit_trial(plan)
                    self._collect_finished(0)  # a long round takes a while to propose
            while self._running_plans:
                self._collect_finished(math.inf)

    def _run_until_deadline(self, refits: int, blend: bool) -> None:
        """Keep every worker busy with trials until the time is up or the search converges."""
        runner, budget, schedules, has_new_results = self.runner, self.budget, self.schedules, True
        plans = [*(outcome.plan for outcome in self.outcomes), *self._running_plans.values()]
        refit_factor = 1 + refits * max(
            schedule.evaluator.refit_time_ratio for schedule in schedules.by_target
        )
        while True:
            if has_new_results:
                with Budget(
                    deadline=budget.share_in_seconds(_BLEND_UPDATE_TIME_SHARE)
                ).pacing_loops():
                    schedules.update_outcomes(list(self.outcomes))
                self.converged = schedules.have_plateaued(budget.elapsed())
                budget.reserved_seconds_by_purpose["refits"] = refits * sum(
                    s.refit_seconds(blend) for s in schedules.by_target
                )
            if budget.seconds_left() <= 0:
                return
            while (
                has_new_results
                and len(self._running_plans) < runner.parallel_trials
                and not self.converged
            ):
                total = (
                    (budget.elapsed() + budget.seconds_left())
                    * runner.parallel_trials
                    * runner.threads_per_trial
                )
                max_seconds = (
                    _MAX_TRIAL_TIME_SHARE
                    * budget.seconds_left()
                    * runner.threads_per_trial
                    / refit_factor
                )
                number = max((plan.number for plan in plans), default=-1) + 1
                plan = self._propose(number, plans, total, max_seconds)
                if (
                    plan is None
                    and not self._running_plans
                    and budget.seconds_left() > budget.share_in_seconds(_MAX_UNUSED_BUDGET_SHARE)
                ):
                    plan = schedules.propose(number, plans, math.inf, max_seconds / 2)
                if plan is None:
                    if not self._running_plans:
                        self.converged = not schedules.propose(number, plans, math.inf, math.inf)
                    break
                plans.append(plan)
                self._submit_trial(plan, plan.patience / runner.threads_per_trial)
            if not self._running_plans:
                return
            has_new_results = self._collect_finished(budget.seconds_left())
