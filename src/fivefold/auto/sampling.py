"""`fit` on a table that is too large to hold: how large a sample, and what its rows stand for."""

import math
from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.auto.affording import is_timed
from fivefold.auto.roles import Labelled
from fivefold.auto.sealing import Sealed
from fivefold.errors import Notice
from fivefold.memory import memory_limit
from fivefold.options import Options
from fivefold.tables import Reading, Table
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Room, Sample, drawn
from fivefold.tables.sources import Source

_LIBRARIES = 6e8  # bytes that are taken before any table is read
_COPIES, _LEAST = 12, 2e7  # of a sample, that a search may hold at its peak; its least bytes
_WHOLE = 2  # times a sample's room: a table so near to fitting is held whole
# Under a budget: the bytes that a second can learn from, and those that are never sampled for time.
_A_SECOND, _ALWAYS_HELD = 3e6, 2**30


def room_for(options: Options) -> Room:
    """A journal outlives its budget, so only memory bounds its sample."""
    in_memory = max(_LEAST, (memory_limit() - _LIBRARIES) / _COPIES)
    in_time = max(_LEAST, _A_SECOND * options.budget) if is_timed(options) else math.inf
    whole = min(_WHOLE * in_memory, max(_WHOLE * in_time, _ALWAYS_HELD))
    return Room(whole, min(in_memory, in_time), options.max_rows)


def read_sample(options: Options) -> tuple[RawTable, Sample | None]:
    """The table's cells; or those of a sample, which knows the way to the rest."""
    given = options.target if isinstance(options.target, list) else [options.target]
    targets = [str(name) for name in given]
    source = Source(options.table, Reading.of(options), targets)
    return drawn(source, targets, room_for(options), options.seed)


def placed_in(table: Table, sample: Sample | None) -> Table:
    if sample is None:
        return table
    return replace(table, rows_read=sample.rows_read, positions=sample.positions)


def of_whole_table(sealed: Sealed, sample: Sample | None) -> Sealed:
    """With the rows' positions in the whole table, and weights that undo a rare class's surplus."""
    if sample is None:
        return sealed

    def placed(rows: Labelled) -> Labelled:
        targets = rows.targets.resampled(_inverse(sample.chances[rows.positions]))
        return replace(rows, positions=sample.positions[rows.positions], targets=targets)

    message = (
        f"Of {sample.rows_read:,} rows, a random {len(sample.positions):,} were held, and the "
        f"search learned from {len(sealed.rows):,} of those. To hold more, give max_rows."
    )
    return replace(
        sealed,
        rows_read=sample.rows_read,
        train=placed(sealed.train),
        test=placed(sealed.test) if sealed.test and len(sealed.test_rows) else sealed.test,
        test_rows=sample.positions[sealed.test_rows],
        whole=sealed.whole and placed(sealed.whole),
        notices=[*sealed.notices, Notice("sampled", message)],
        sample=sample,
    )


def _inverse(chances: Array) -> Array | None:
    """Weights with a mean of 1; None if they are all alike."""
    return 1 / chances / np.mean(1 / chances) if np.ptp(chances) else None
