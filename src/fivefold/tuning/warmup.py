"""Loads the libraries and kernels of a search before its clock starts."""

from functools import cache

import numpy as np

from fivefold.kernels.threads import Deadline, limit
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
