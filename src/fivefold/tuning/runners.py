"""Runners execute trials: on local threads, or (in `dask_runner.py`) on a Dask cluster."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Protocol

from fivefold.budget import Budget
from fivefold.errors import Notice
from fivefold.kernels.threads import allowed_threads, limit_threads
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, TrialPlan

_LARGE_FOLD_CELLS = 100_000  # a trial on a larger fold spends its time outside the interpreter
_MAX_PARALLEL_TRIALS = 8
_MAX_PARALLEL_SMALL_TRIALS = 4  # small trials queue for the GIL


class Runner(Protocol):
    parallel_trials: int
    threads_per_trial: int
    notices: Sequence[Notice]

    def submit(self, plan: TrialPlan, budget: Budget) -> Future[Outcome]: ...

    def close(self) -> None: ...


def run_trial(evaluators: Sequence[TrialEvaluator], plan: TrialPlan, budget: Budget) -> Outcome:
    return evaluators[plan.target_index(len(evaluators))].run(plan, budget)


class ThreadRunner:
    """Runs trials on local threads, usually one thread each, so that no core waits for a last fold.

    On a large table with spare cores, each trial's folds share several threads, so that the trial
    can be more thorough.
    """

    notices: Sequence[Notice] = ()

    def __init__(self, evaluators: Sequence[TrialEvaluator]) -> None:
        evaluator = evaluators[0]
        threads, stats = allowed_threads(), evaluator.stats
        large = stats.max_train_rows * stats.one_hot_width > _LARGE_FOLD_CELLS
        self.threads_per_trial = (
            min(len(evaluator.data.folds), threads // 2) if large and threads >= 4 else 1
        )
        self.parallel_trials = min(
            threads // self.threads_per_trial,
            _MAX_PARALLEL_TRIALS if large else _MAX_PARALLEL_SMALL_TRIALS,
        )
        if len(evaluator.data.folds) == 1:  # a very large table, which each trial copies
            self.parallel_trials = min(threads, 2)
            self.threads_per_trial = threads // self.parallel_trials
        self._evaluators = evaluators
        self._pool = ThreadPoolExecutor(self.parallel_trials, "fivefold-trial")

    def submit(self, plan: TrialPlan, budget: Budget) -> Future[Outcome]:
        def run() -> Outcome:
            with limit_threads(self.threads_per_trial):
                return run_trial(self._evaluators, plan, budget)

        return self._pool.submit(copy_context().run, run)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
