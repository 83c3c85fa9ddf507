"""How much faster a search under `trials` would be on many workers, by simulation.

    python benchmarks/workers.py DATA

One real search runs on one thread, and every trial, proposal and weighing of results is timed in
processor seconds. Those times are played back through a queue of workers. A longer search draws its
further trials' times from the last round that was measured.
"""

import heapq
import sys
import time
from concurrent.futures import Future
from itertools import product

import numpy as np
from shared_tables import tables
from timing import record

from fivefold.budget import Budget
from fivefold.fitting.families import chosen_families
from fivefold.fitting.search_driver import evaluator_for_each_target
from fivefold.kernels.threads import limit_threads, serial_blas
from fivefold.options import Options
from fivefold.problem.folding import with_folds
from fivefold.problem.sealing import build_sealed_problem, read_table_for_fit
from fivefold.tuning.journal import JournalHead
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.search import Search, trial_numbers_by_round
from fivefold.tuning.warmup import warm_up

WORKERS, COUNTS = (8, 64, 512), (64, 512, 4096)
STRETCHES = 1, 100  # of each trial's time, as on a larger table
TABLE, ROWS = "telco_churn", 500


class Timed(Schedule):
    """A schedule that is its own runner, and notes what each step takes."""

    def __init__(self, evaluator, budget):
        self.learning, self.proposing, self.running = {}, {}, {}
        super().__init__(evaluator, budget)

    def update_outcomes(self, outcomes):
        start = time.thread_time()
        super().update_outcomes(outcomes)
        self.learning[len(outcomes)] = time.thread_time() - start

    def propose(self, *arguments):
        start = time.thread_time()
        plan = super().propose(*arguments)
        self.proposing[arguments[0]] = time.thread_time() - start
        return plan

    def submit(self, plan, budget):
        start, answer = time.thread_time(), Future()
        answer.set_result(self.evaluator.run(plan, budget))
        self.running[plan.number] = time.thread_time() - start
        return answer

    def times(self, trials):
        """[trials, 2]: the seconds to propose each, and to run it."""
        known = np.array([[t, self.running.get(n, 0)] for n, t in self.proposing.items()])
        later = np.random.default_rng(0).choice(known[len(known) // 2 :], trials - len(known))
        return np.concatenate([known, later])

    def weighing(self, results):
        """The seconds to weigh so many results, which grow no faster than their count."""
        most = max(self.learning)
        return self.learning.get(results, self.learning[most] * results / most)


def played(times, weighing, workers, grow=True):
    """The seconds until the last trial ends."""
    now = 0.0
    for numbers in trial_numbers_by_round(len(times), grow):
        now += weighing(numbers.start)
        free = [now] * workers
        for proposing, running in times[numbers]:
            now += proposing
            heapq.heapreplace(free, max(free[0], now) + running)
        now = max(free)
    return now


def main(data):
    [table] = tables(data, [TABLE])
    options = Options(table.train[:ROWS], table.target, trials=COUNTS[0])
    with limit_threads(1), serial_blas:
        budget = Budget.for_fit(options.budget, options.trials)
        problem = with_folds(
            build_sealed_problem(read_table_for_fit(options), options),
            options,
            budget,
            JournalHead(),
        )
        [evaluator] = evaluator_for_each_target(problem, chosen_families(None), options.seed)
        warm_up(evaluator)
        timed = Timed(evaluator, budget)
        search = Search([evaluator], timed, budget, None, lambda outcomes: None)
        search.schedules.by_target = [timed]
        search.run(refits=0, blend=True)
    for stretch, count in product(STRETCHES, COUNTS):
        times = timed.times(count) * [1, stretch]
        alone, figures = times[:, 1].sum(), {}
        for workers in WORKERS:
            figures[str(workers)] = alone / played(times, timed.weighing, workers)
        figures["eights"] = alone / played(times, lambda _: 0, WORKERS[-1], grow=False)
        figures["longest"] = alone / played(times * [0, 1], lambda _: 0, count)
        figures["proposing"] = alone / played(times * [1, 0], timed.weighing, count)
        record("workers", f"{count} x{stretch}", figures | {"trial": alone / count})


if __name__ == "__main__":
    main(*sys.argv[1:])
