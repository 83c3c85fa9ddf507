"""`fit` on a large table: how large a sample to search on, and what its rows stand for."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget
from fivefold.memory import LIBRARIES, memory_limit
from fivefold.options import Options
from fivefold.problem.roles import Labelled
from fivefold.tables import Reading
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Sample, SampleLimits, drawn
from fivefold.tables.sources import Source
from fivefold.tuning.family import BaseFamily

_COPIES, _LEAST = 12, 2e7  # of a sample, that a search may hold at its peak; its least bytes
_WHOLE = 2  # times a sample's room: a table so near to fitting is held whole
# Under a budget: the bytes that a second can learn from, and those that are never sampled for time.
_A_SECOND, _ALWAYS_HELD = 3e6, 2**30
# Where all the rows are trained on afterwards, a sample is only for choosing: so many rows for each
# second, within these bounds. A table is searched whole up to so many such samples.
_ROWS_A_SECOND, _SEARCHED_ROWS, _SAMPLES = 2000, (50_000, 1_000_000), 6
_MOST_READING_SHARE = 0.1  # of the budget


def sample_limits(options: Options, budget: Budget, memory: float = math.inf) -> SampleLimits:
    in_memory = max(_LEAST, (min(memory, memory_limit()) - LIBRARIES) / _COPIES)
    in_time = max(_LEAST, _A_SECOND * budget.sizing)
    whole = min(_WHOLE * in_memory, max(_WHOLE * in_time, _ALWAYS_HELD))
    return SampleLimits(whole, min(in_memory, in_time), options.max_rows)


def read_sample(
    options: Options, budget: Budget, families: Iterable[BaseFamily] = (), memory: float = math.inf
) -> tuple[RawTable, Sample | None]:
    """The table's cells; or those of a sample, which knows the way to the rest.

    `families` are those that will be trained, and `memory` is a worker's, if any will hold it.
    """
    given = options.target if options.several else [options.target]
    targets = [str(name) for name in given if name is not None and options.within is None]
    source, room = (
        Source(options.table, Reading.of(options), targets),
        sample_limits(options, budget, memory),
    )
    extends = any(family.streams for family in families) and _may_extend(options)
    if extends and math.isfinite(budget.sizing):
        rows = int(np.clip(_ROWS_A_SECOND * budget.sizing, *_SEARCHED_ROWS))
        room = replace(room, whole_rows=_SAMPLES * rows, most_rows=rows)
    cells, sample = drawn(source, targets, room, options.seed)
    return cells, sample and replace(sample, extends=extends)


def _may_extend(options: Options) -> bool:
    """Whether the options allow the other rows to be trained on, and weighed by one hold-out."""
    own_folds = not isinstance(options.folds, int) or options.folds != Options.folds
    return not (options.several or own_folds or options.max_rows or options.related is not None)


def charged_reading(sample: Sample, budget: Budget) -> float:
    """The seconds of one more pass over the table that count against the budget."""
    return min(sample.reading_seconds, _MOST_READING_SHARE * budget.seconds)


def placed(rows: Labelled, sample: Sample | None) -> Labelled:
    """With their positions in the whole table, and weights that undo a rare class's surplus."""
    if sample is None:
        return rows
    targets = rows.targets.resampled(_inverse(sample.chances[rows.positions]))
    return replace(rows, positions=sample.positions[rows.positions], targets=targets)


def _inverse(chances: Array) -> Array | None:
    """Weights with a mean of 1; None if they are all alike."""
    return 1 / chances / np.mean(1 / chances) if np.ptp(chances) else None
