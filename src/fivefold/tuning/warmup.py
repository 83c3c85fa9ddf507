"""Readies a search: loads its libraries and kernels off the clock, and gauges the machine."""

from functools import cache
from timeit import repeat

import numpy as np

from fivefold.kernels.threads import Deadline, limit, serial_blas
from fivefold.metrics import log_loss, rmse
from fivefold.selection.dataset import Dataset
from fivefold.selection.folds import Design, cross_validation
from fivefold.tables.rows import Column, Rows
from fivefold.tuning.families import all_families
from fivefold.tuning.family import Shape
from fivefold.tuning.outcome import Plan
from fivefold.tuning.sampler import suggest
from fivefold.tuning.trial import Workbench

_ROWS = 60
# On the core that the families' cost models describe: a float32 operation, and a NumPy call.
_FLOP_SECONDS, _CALL_SECONDS = 1e-11, 7.7e-7


def machine_slowness() -> float:
    """How many times longer than the cost models say a trial will take, before any has run."""
    square, few = np.ones((384, 384), np.float32), np.ones(8)
    with serial_blas:
        product = np.median(repeat(lambda: square @ square, number=1, repeat=5))
    calls = np.median(repeat(lambda: np.tanh(few * 1.01 + 0.001), number=200, repeat=5))
    ratios = product / (2 * 384**3 * _FLOP_SECONDS), calls / (600 * _CALL_SECONDS)
    return float(np.clip(np.sqrt(np.prod(ratios)), 1, 4))


def warm_up(shape: Shape) -> None:
    """Run each family briefly on a toy table of the same kind, once in a process."""
    _rehearse(min(shape.classes, 3), shape.texts > 0)


@cache
def _rehearse(classes: int, text: bool) -> None:
    rng = np.random.default_rng(0)
    columns = (
        Column("x", "number"),
        Column("c", "category", tuple(map(str, range(30)))),
        Column("t", "text"),
    )
    labels = np.arange(_ROWS) % (classes or 5)
    values = np.column_stack([labels + rng.random(_ROWS), np.arange(_ROWS) % 4, labels % 2])
    rows = Rows(columns[: 2 + text], values[:, : 2 + text], np.array(["one two", "two 3"], object))
    design = Design(labels, np.arange(_ROWS))
    folds = tuple(cross_validation(design, 2, rng)[:1])
    data = Dataset(rows, labels if classes else labels * 1.0, None, classes, folds)
    bench = Workbench(data, design, log_loss if classes else rmse, seed=0)
    for family in all_families().values():
        portfolio = family.portfolio(bench.shape)
        for settings in (portfolio[0], portfolio[-1]):
            with limit(1):
                bench.run(
                    Plan(0, family.name, settings, family.least_effort, _ROWS, 1.0), Deadline()
                )
    suggest({"x": (0, 1)}, [], seed=0)
