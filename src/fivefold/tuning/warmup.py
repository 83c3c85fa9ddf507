"""Prepares for a search: loads libraries and kernels off the clock, and measures CPU speed."""

from collections.abc import Callable
from functools import cache

import numpy as np

from fivefold.budget import Budget, Stopwatch
from fivefold.folds import SplitDesign, cross_validation_folds
from fivefold.kernels.threads import limit_threads, serial_blas
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.design_matrix import DesignMatrix
from fivefold.optimizers.linear.least_squares import problem_moments
from fivefold.optimizers.linear.normal_equations import lasso_from_moments
from fivefold.selection.dataset import Dataset
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.task import Task
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.outcome import TrialPlan
from fivefold.tuning.sampler import suggest_settings

_TOY_TABLE_ROWS = 60
_TOY_TABLE_LEVELS = 30  # enough to exercise every kind of encoding block
# Times on the reference core, which the families' cost models describe.
_REFERENCE_FLOP_SECONDS = 1e-11  # one float32 operation
_REFERENCE_CALL_SECONDS = 7.7e-7  # one NumPy call
# These sizes make each of the two benchmarks take about a millisecond.
_BENCHMARK_MATRIX_SIZE = 384
_BENCHMARK_LOOPS = 200
_NUMPY_CALLS_PER_LOOP = 3
_BENCHMARK_REPEATS = 5
_MAX_MACHINE_SLOWNESS = 4  # a higher reading is taken to be a temporary load


def record_machine_slowness(budget: Budget) -> None:
    """Measure how slow this machine is, and record that in the budget if it is timed."""
    if budget.is_timed:
        budget.machine_slowness = machine_slowness()


def _median_seconds(call: Callable[[], object], rounds: int) -> float:
    seconds = []
    for _ in range(_BENCHMARK_REPEATS):
        watch = Stopwatch()
        for _ in range(rounds):
            call()
        seconds.append(watch.elapsed())
    return float(np.median(seconds))


def machine_slowness() -> float:
    """Estimate by a quick benchmark how many times longer trials take than the cost models say."""
    square, few = np.ones((_BENCHMARK_MATRIX_SIZE, _BENCHMARK_MATRIX_SIZE), np.float32), np.ones(8)
    with serial_blas:
        product = _median_seconds(lambda: square @ square, 1)
    calls = _median_seconds(lambda: np.tanh(few * 2 + 1), _BENCHMARK_LOOPS)
    expected = (
        2
        * _BENCHMARK_MATRIX_SIZE**3
        * _REFERENCE_FLOP_SECONDS
        * _BENCHMARK_LOOPS
        * _NUMPY_CALLS_PER_LOOP
        * _REFERENCE_CALL_SECONDS
    )
    return float(np.clip(np.sqrt(product * calls / expected), 1, _MAX_MACHINE_SLOWNESS))


def warm_up(evaluator: TrialEvaluator) -> None:
    """Run each family briefly on a toy table for the same task, once per process."""
    stats, (task, y) = evaluator.stats, evaluator.task.warmup_task_and_y(_TOY_TABLE_ROWS)
    for name in evaluator.families:
        if name in FAMILIES:
            _warm_up_family(name, task, tuple(y.tolist()), stats.text_column_count > 0)
    if "linear" in evaluator.families:
        _warm_up_linear_kernels(lasso=task.kind == "regression")
    suggest_settings({"x": (0, 1)}, [], seed=0)


@cache
def _warm_up_linear_kernels(lasso: bool) -> None:
    """Load the kernels for one-hot columns and the lasso, which the toy table does not exercise."""
    X = np.eye(_TOY_TABLE_LEVELS, dtype=np.float32)
    weights = np.full(_TOY_TABLE_LEVELS, 1 / _TOY_TABLE_LEVELS)
    problem = LinearProblem(X, weights.cumsum(), weights, None, 1, True, 0.0, 0.0)
    if Z := DesignMatrix.try_sparse(problem):
        Z.weighted_gram(weights)
        Z.times(np.zeros((_TOY_TABLE_LEVELS + 1, 1)))
    if lasso:
        lasso_from_moments(problem_moments(problem), np.ones(1), np.zeros(1), X, 1e-6)


@cache
def _warm_up_family(name: str, task: Task, y: tuple[float, ...], text: bool) -> None:
    rng = np.random.default_rng(0)
    columns = (
        Column("x", "number"),
        Column("c", "category", tuple(map(str, range(_TOY_TABLE_LEVELS)))),
        Column("t", "text"),
    )
    labels = np.array(y)
    values = np.column_stack(
        [labels + rng.random(_TOY_TABLE_ROWS), np.arange(_TOY_TABLE_ROWS) % 4, labels % 2]
    )
    rows = Rows(columns[: 2 + text], values[:, : 2 + text], np.array(["one two", "two 3"], object))
    design = SplitDesign(task.strata(labels), np.arange(_TOY_TABLE_ROWS))
    data = Dataset(
        rows, Targets(labels), task.class_count, tuple(cross_validation_folds(design, 2, rng)[:1])
    )
    metric = task.default_metric
    evaluator = TrialEvaluator(
        data, task, design, metric, task.default_loss(metric), FAMILIES, seed=0
    )
    portfolio = FAMILIES[name].portfolio(evaluator.stats)
    for settings in (portfolio[0], portfolio[-1]):
        with limit_threads(1):
            plan = TrialPlan(0, name, settings, FAMILIES[name].min_effort, _TOY_TABLE_ROWS, 1.0)
            evaluator.run(plan, Budget())
