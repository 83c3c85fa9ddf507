"""`fit` on a table that is too large to hold: how large a sample, and what its rows stand for."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget
from fivefold.errors import Notice
from fivefold.memory import memory_limit
from fivefold.options import Options
from fivefold.problem.roles import Labelled
from fivefold.tables import Reading
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Sample, SampleLimits, drawn
from fivefold.tables.sources import Source

_LIBRARIES = 6e8  # bytes that are taken before any table is read
_COPIES, _LEAST = 12, 2e7  # of a sample, that a search may hold at its peak; its least bytes
_WHOLE = 2  # times a sample's room: a table so near to fitting is held whole
# Under a budget: the bytes that a second can learn from, and those that are never sampled for time.
_A_SECOND, _ALWAYS_HELD = 3e6, 2**30


def sample_limits(options: Options, budget: Budget) -> SampleLimits:
    in_memory = max(_LEAST, (memory_limit() - _LIBRARIES) / _COPIES)
    in_time = max(_LEAST, _A_SECOND * budget.sizing)
    whole = min(_WHOLE * in_memory, max(_WHOLE * in_time, _ALWAYS_HELD))
    return SampleLimits(whole, min(in_memory, in_time), options.max_rows)


def read_sample(options: Options, budget: Budget) -> tuple[RawTable, Sample | None]:
    """The table's cells; or those of a sample, which knows the way to the rest."""
    given = options.target if options.several else [options.target]
    targets = [str(name) for name in given if name is not None and options.within is None]
    source = Source(options.table, Reading.of(options), targets)
    return drawn(source, targets, sample_limits(options, budget), options.seed)


def placed(rows: Labelled, sample: Sample | None) -> Labelled:
    """With their positions in the whole table, and weights that undo a rare class's surplus."""
    if sample is None:
        return rows
    targets = rows.targets.resampled(_inverse(sample.chances[rows.positions]))
    return replace(rows, positions=sample.positions[rows.positions], targets=targets)


def sample_notices(sample: Sample | None, trained_on: int) -> list[Notice]:
    if sample is None:
        return []
    message = (
        f"Of {sample.rows_read:,} rows, a random {len(sample.positions):,} were held, and the "
        f"search learned from {trained_on:,} of those. To hold more, give max_rows."
    )
    return [Notice("sampled", message)]


def _inverse(chances: Array) -> Array | None:
    """Weights with a mean of 1; None if they are all alike."""
    return 1 / chances / np.mean(1 / chances) if np.ptp(chances) else None
