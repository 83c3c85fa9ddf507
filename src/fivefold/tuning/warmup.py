"""Readies a search: loads its libraries and kernels off the clock, and gauges the machine."""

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

_ROWS, _LEVELS = 60, 30  # of the toy table; so many levels call on every kind of block
# On the core that the families' cost models describe: a float32 operation, and a NumPy call.
_FLOP_SECONDS, _CALL_SECONDS = 1e-11, 7.7e-7
_SIDE, _ROUNDS, _CALLS_A_ROUND, _REPEATS = 384, 200, 3, 5  # each gauge takes about a millisecond
_SLOWEST = 4  # a reading beyond this is a passing load


def gauge(budget: Budget) -> None:
    """Tell a timed budget how slow the machine is."""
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
    """How many times longer than the cost models say a trial will take, before any has run."""
    square, few = np.ones((_SIDE, _SIDE), np.float32), np.ones(8)
    with serial_blas:
        product = _median_seconds(lambda: square @ square, 1)
    calls = _median_seconds(lambda: np.tanh(few * 2 + 1), _ROUNDS)
    expected = 2 * _SIDE**3 * _FLOP_SECONDS * _ROUNDS * _CALLS_A_ROUND * _CALL_SECONDS
    return float(np.clip(np.sqrt(product * calls / expected), 1, _SLOWEST))


def warm_up(evaluator: TrialEvaluator) -> None:
    """Run each family briefly on a toy table of the same kind, once in a process."""
    stats, (task, y) = evaluator.stats, evaluator.task.example(_ROWS)
    for name in evaluator.families:
        if name in FAMILIES:
            _rehearse(name, task, tuple(y.tolist()), stats.texts > 0)
    if "linear" in evaluator.families:
        _rehearse_paths(lasso=task.kind == "regression")
    suggest({"x": (0, 1)}, [], seed=0)


@cache
def _rehearse_paths(lasso: bool) -> None:
    """The kernels for one-hot columns and the lasso, which the toy table does not call on."""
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
