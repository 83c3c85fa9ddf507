from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from frames import mixed
from internals import problem_of

from fivefold.budget import Budget
from fivefold.fitting.search_driver import evaluator_for_each_target
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.journal import SearchSettings
from fivefold.tuning.outcome import Outcome
from fivefold.tuning.search import Search

TRIALS = 30


@pytest.fixture(scope="module")
def evaluator():
    problem = problem_of(mixed("regression").head(80), folds=2)
    return evaluator_for_each_target(problem, {"basis": FAMILIES["basis"]}, 0)[0]


class Workers:
    """Ends trials last first, and only when `size` of them wait or no more are coming."""

    def __init__(self, run, size):
        self.run, self.size, self.waiting, self.most, self.idle = run, size, [], 0, 0

    def submit(self, plan, deadline):
        self.waiting.append((plan, future := Future()))
        self.most, self.idle = max(self.most, len(self.waiting)), 0
        return future

    def work(self, outcomes):
        self.idle += 1
        if len(self.waiting) >= self.size or self.idle > 1:
            while self.waiting:
                plan, future = self.waiting.pop()
                future.set_result(self.run(plan, Budget()))


def searched(evaluator, workers, journal=None):
    search = Search([evaluator], workers, Budget.for_fit(30, TRIALS), journal, workers.work)
    search.run(refits=0, blend=True)
    return [(o.plan, o.result and o.result.loss) for o in search.outcomes]


def test_many_workers_are_kept_busy_and_find_what_one_does(evaluator, monkeypatch):
    monkeypatch.setattr("fivefold.tuning.search._POLL_SECONDS", 0)
    many = Workers(evaluator.run, 100)
    assert searched(evaluator, many) == searched(evaluator, Workers(evaluator.run, 1))
    assert many.most == TRIALS - 16


def test_a_journal_of_format_1_goes_on_in_rounds_of_eight(evaluator, monkeypatch):
    monkeypatch.setattr("fivefold.tuning.search._POLL_SECONDS", 0)
    workers = Workers(lambda plan, _: Outcome(plan, 0.0), 100)
    journal = SimpleNamespace(
        settings=SearchSettings(rounds_grow=False),
        superseded_plans={},
        outcomes=[],
        record=lambda outcome: None,
    )
    assert len(searched(evaluator, workers, journal)) > 24 and workers.most == 8
