import numpy as np
import pytest
from sales import sales

from fivefold.budget import Budget
from fivefold.fitting.learning_curve import extra_search_seconds, extrapolated_loss_reduction
from fivefold.fitting.search_driver import evaluator_for_each_target
from fivefold.fitting.steps import read_and_seal_problem
from fivefold.options import Options
from fivefold.problem import sampling
from fivefold.problem.folding import with_folds
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.journal import JournalHead
from fivefold.tuning.schedule import Schedule


def test_the_gain_is_exact_for_a_curve_of_that_form():
    rows = np.array([100, 900, 40_000])
    loss = 2 + 30 / np.sqrt(rows)
    assert extrapolated_loss_reduction(rows, loss[0], loss[1]) == pytest.approx(
        1 - loss[2] / loss[1]
    )


@pytest.mark.parametrize("level", [False, True])
def test_the_search_goes_on_only_if_more_rows_would_buy_little(level, monkeypatch):
    monkeypatch.setattr(sampling, "memory_limit", lambda: 1e10)
    monkeypatch.setattr(sampling, "_SEARCH_ROWS_RANGE", (8000, 8000))
    table = sales(50_000).drop("kind") if level else sales(50_000)
    options, budget, head = Options(table, "y"), Budget.for_fit(1000, None), JournalHead()
    read = sampling.read_table_or_sample(options, budget, FAMILIES.values())
    problem = with_folds(
        read_and_seal_problem(options, budget, head, lambda: read)[0], options, budget, head
    )
    [evaluator] = evaluator_for_each_target(problem, {"linear": FAMILIES["linear"]}, 0)
    schedule = Schedule(evaluator, budget)
    schedule.update_outcomes([evaluator.run(schedule.propose(0, [], 100, 100), budget)])
    seconds = extra_search_seconds(problem, budget, schedule)
    assert 200 < seconds <= 250 if level else seconds == 0
