"""Samples a large table for the search, and maps the sample's rows back to the whole table."""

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

_COPIES = 12  # copies of the sample that a search may hold in memory at its peak
_LEAST = 2e7
_WHOLE = 2  # a table up to this many times the sample's limit is not sampled
_A_SECOND = 3e6  # what one second of budget can learn from
_ALWAYS_HELD = 2**30  # a smaller table is never sampled just to save time
# When all rows are trained on after the search, the sample only serves to choose settings, and is
# sized in rows. A table up to the given multiple of that size is searched whole.
_ROWS_A_SECOND = 2000
_SEARCHED_ROWS = 50_000, 1_000_000
_SAMPLES = 6
_MOST_READING_SHARE = 0.1  # of the budget


def sample_limits(options: Options, budget: Budget, memory: float = math.inf) -> SampleLimits:
    in_memory = max(_LEAST, (min(memory, memory_limit()) - LIBRARIES) / _COPIES)
    in_time = max(_LEAST, _A_SECOND * budget.sizing)
    whole = min(_WHOLE * in_memory, max(_WHOLE * in_time, _ALWAYS_HELD))
    return SampleLimits(whole, min(in_memory, in_time), options.max_rows)


def read_sample(
    options: Options, budget: Budget, families: Iterable[BaseFamily] = (), memory: float = math.inf
) -> tuple[RawTable, Sample | None]:
    """Returns the table's raw cells, or for a large table those of a sample and its `Sample`.

    `families` are the families that will be trained. `memory` is a worker's memory in bytes, if
    workers will hold the sample.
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
    """Whether the options allow training on the unsampled rows, with one hold-out for scoring."""
    own_folds = not isinstance(options.folds, int) or options.folds != Options.folds
    return not (options.several or own_folds or options.max_rows or options.related is not None)


def charged_reading(sample: Sample, budget: Budget) -> float:
    """Returns the seconds that one more pass over the table is charged to the budget."""
    return min(sample.reading_seconds, _MOST_READING_SHARE * budget.seconds)


def placed(rows: Labelled, sample: Sample | None) -> Labelled:
    """Gives sampled rows their positions in the whole table, and inverse-probability weights.

    The weights undo the oversampling of rare classes.
    """
    if sample is None:
        return rows
    targets = rows.targets.resampled(_inverse(sample.chances[rows.positions]))
    return replace(rows, positions=sample.positions[rows.positions], targets=targets)


def _inverse(chances: Array) -> Array | None:
    """Returns 1 / probability, scaled to a mean of 1; or None if all probabilities are equal."""
    return 1 / chances / np.mean(1 / chances) if np.ptp(chances) else None
