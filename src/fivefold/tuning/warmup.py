"""Prepares for a search: loads libraries and kernels off the clock, and measures CPU speed."""

from collections.abc import Callable
from functools import cache

import numpy as np

from fivefold.budget import Budget, Stopwatch
from fivefold.folds import Design, cross_validation
from fivefold.kernels.threads import limit, serial_blas
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.columns import Columns
from fivefold.optimizers.linear.least_squares import problem_moments
from fivefold.optimizers.linear.normal import lasso_from
from fivefold.selection.dataset import Dataset
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.task import Task
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.outcome import Plan
from fivefold.tuning.sampler import suggest

_ROWS = 60
_LEVELS = 30  # enough to exercise every kind of encoding block
# Times on the reference core, which the families' cost models describe.
_FLOP_SECONDS = 1e-11  # one float32 operation
_CALL_SECONDS = 7.7e-7  # one NumPy call
# These sizes make each of the two benchmarks take about a millisecond.
_SIDE = 384
_ROUNDS = 200
_CALLS_A_ROUND = 3
_REPEATS = 5
_SLOWEST = 4  # a higher reading is taken to be a temporary load


def gauge(budget: Budget) -> None:
    """Measure how slow this machine is, and record that in the budget if it is timed."""
    if budget.timed:
        budget.slowness = machine_slowness()


def _median_seconds(call: Callable[[], object], rounds: int) -> float:
    seconds = []
    for _ in range(_REPEATS):
        watch = Stopwatch()
        for _ in range(rounds):
            call()
        seconds.append(watch.elapsed())
    return float(np.median(seconds))


def machine_slowness() -> float:
    """Estimate by a quick benchmark how many times longer trials take than the cost models say."""
    square, few = np.ones((_SIDE, _SIDE), np.float32), np.ones(8)
    with serial_blas:
        product = _median_seconds(lambda: square @ square, 1)
    calls = _median_seconds(lambda: np.tanh(few * 2 + 1), _ROUNDS)
    expected = 2 * _SIDE**3 * _FLOP_SECONDS * _ROUNDS * _CALLS_A_ROUND * _CALL_SECONDS
    return float(np.clip(np.sqrt(product * calls / expected), 1, _SLOWEST))


def warm_up(evaluator: TrialEvaluator) -> None:
    """Run each family briefly on a toy table for the same task, once per process."""
    stats, (task, y) = evaluator.stats, evaluator.task.example(_ROWS)
    for name in evaluator.families:
        if name in FAMILIES:
            _rehearse(name, task, tuple(y.tolist()), stats.texts > 0)
    if "linear" in evaluator.families:
        _rehearse_paths(lasso=task.kind == "regression")
    suggest({"x": (0, 1)}, [], seed=0)


@cache
def _rehearse_paths(lasso: bool) -> None:
    """Load the kernels for one-hot columns and the lasso, which the toy table does not exercise."""
    X, weights = np.eye(_LEVELS, dtype=np.float32), np.full(_LEVELS, 1 / _LEVELS)
    problem = LinearProblem(X, weights.cumsum(), weights, None, 1, True, 0.0, 0.0)
    if Z := Columns.compact(problem):
        Z.gram(weights)
        Z.times(np.zeros((_LEVELS + 1, 1)))
    if lasso:
        lasso_from(problem_moments(problem), np.ones(1), np.zeros(1), X, 1e-6)


@cache
def _rehearse(name: str, task: Task, y: tuple[float, ...], text: bool) -> None:
    rng = np.random.default_rng(0)
    columns = (
        Column("x", "number"),
        Column("c", "category", tuple(map(str, range(_LEVELS)))),
        Column("t", "text"),
    )
    labels = np.array(y)
    values = np.column_stack([labels + rng.random(_ROWS), np.arange(_ROWS) % 4, labels % 2])
    rows = Rows(columns[: 2 + text], values[:, : 2 + text], np.array(["one two", "two 3"], object))
    design = Design(task.strata(labels), np.arange(_ROWS))
    data = Dataset(rows, Targets(labels), task.classes, tuple(cross_validation(design, 2, rng)[:1]))
    metric = task.default_metric
    evaluator = TrialEvaluator(
        data, task, design, metric, task.default_loss(metric), FAMILIES, seed=0
    )
    portfolio = FAMILIES[name].portfolio(evaluator.stats)
    for settings in (portfolio[0], portfolio[-1]):
        with limit(1):
            plan = Plan(0, name, settings, FAMILIES[name].least_effort, _ROWS, 1.0)
            evaluator.run(plan, Budget())
