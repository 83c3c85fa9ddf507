"""Runners execute trials: on local threads, or (in `cluster.py`) on a Dask cluster's workers."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Protocol

from fivefold.budget import Budget
from fivefold.errors import Notice
from fivefold.kernels.threads import allowed, limit
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, Plan

_LARGE = 100_000  # a trial on a larger fold spends its time outside the interpreter
_MOST_LANES = 8
_MOST_SMALL_LANES = 4  # small trials queue for the GIL


class Runner(Protocol):
    lanes: int
    width: int
    notices: Sequence[Notice]

    def submit(self, plan: Plan, budget: Budget) -> Future[Outcome]: ...

    def close(self) -> None: ...


def run_trial(evaluators: Sequence[TrialEvaluator], plan: Plan, budget: Budget) -> Outcome:
    return evaluators[plan.target(len(evaluators))].run(plan, budget)


class Threads:
    """Runs trials on local threads, usually one thread each, so that no core waits for a last fold.

    On a large table with spare cores, each trial's folds share several threads, so that the trial
    can be more thorough.
    """

    notices: Sequence[Notice] = ()

    def __init__(self, evaluators: Sequence[TrialEvaluator]) -> None:
        evaluator = evaluators[0]
        threads, stats = allowed(), evaluator.stats
        large = stats.rows * stats.width > _LARGE
        self.width = min(len(evaluator.data.folds), threads // 2) if large and threads >= 4 else 1
        self.lanes = min(threads // self.width, _MOST_LANES if large else _MOST_SMALL_LANES)
        if len(evaluator.data.folds) == 1:  # a very large table, which each trial copies
            self.lanes = min(threads, 2)
            self.width = threads // self.lanes
        self._evaluators, self._pool = evaluators, ThreadPoolExecutor(self.lanes, "fivefold-trial")

    def submit(self, plan: Plan, budget: Budget) -> Future[Outcome]:
        def run() -> Outcome:
            with limit(self.width):
                return run_trial(self._evaluators, plan, budget)

        return self._pool.submit(copy_context().run, run)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
