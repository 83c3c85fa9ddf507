"""Reservoir sampling of a table in one pass: each row draws a random key, and the lowest keys are
kept.

Each class also keeps its own lowest keys, so that a rare class is not lost. The first and last rows
are always kept, since rows of units and totals are found there.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.budget import Stopwatch
from fivefold.tables import limits
from fivefold.tables.column_names import find_column
from fivefold.tables.frames import to_simple_dtype, to_strings
from fivefold.tables.non_data_rows import MAX_EXTRA_HEADER_ROWS, MAX_FOOTER_ROWS
from fivefold.tables.raw import RawTable, concat_frames, join_batches
from fivefold.tables.sources import Source

# The memory that a search needs in addition to the table itself.
SEARCH_BYTES_PER_ROW = 64
BYTES_PER_CELL = 8
# Each class keeps at least this fraction of an equal share of the sample, and this many rows.
_MIN_CLASS_QUOTA_FRACTION = 0.05
_MIN_ROWS_PER_CLASS = 20
_MAX_OVERFILL_RATIO = 1.25  # the reservoir is thinned when it is this many times the sample's size


@dataclass(frozen=True)
class SampleLimits:
    """How large a table may be before it is sampled, and how large the sample may be."""

    max_unsampled_bytes: float
    max_sample_bytes: float
    user_max_rows: int | None = None  # the user's limit, which overrides the other four
    max_unsampled_rows: float = math.inf
    max_sample_rows: float = math.inf

    def fits_without_sampling(self, rows: int, columns: int, size: int) -> bool:
        """Whether a table can be kept whole. `size` is in bytes, at least `BYTES_PER_CELL` for each
        cell."""
        maximum = limits.SIZE_LIMITS
        allowed = rows <= maximum["rows"] and rows * columns <= maximum["cells"]
        allowed &= size <= maximum["bytes when unpacked"]
        if self.user_max_rows:
            return allowed and rows <= self.user_max_rows
        return (
            allowed
            and rows <= self.max_unsampled_rows
            and size + SEARCH_BYTES_PER_ROW * rows <= self.max_unsampled_bytes
        )

    def sample_size(self, rows: int, columns: int, size: int) -> int:
        wanted = self.user_max_rows or int(
            min(self.max_sample_bytes / (size / rows + SEARCH_BYTES_PER_ROW), self.max_sample_rows)
        )
        return max(
            1, min(wanted, limits.SIZE_LIMITS["rows"], limits.SIZE_LIMITS["cells"] // columns)
        )


@dataclass(frozen=True, eq=False)
class Sample:
    """Records which rows of a large table were sampled, and how to read the other rows."""

    positions: Array  # in the whole table, ascending
    inclusion_probabilities: Array  # each sampled row's probability of being drawn
    whole_table_row_count: int
    source: Source | None  # None if the other rows cannot be read again
    reading_seconds: float  # the time of one pass over the source, without processing the rows
    trains_on_all_rows: bool = False  # whether all rows are trained on after a search on the sample


def read_or_sample(
    source: Source, targets: list[str], sample_limits: SampleLimits, seed: int
) -> tuple[RawTable, Sample | None]:
    """Returns the whole table and None if it is within the limits, or else a sample and its
    `Sample`.

    A data frame is already in memory, so it is sampled only if it has too many rows.
    """
    if source.in_memory and len(source.read_all().frame) <= (
        sample_limits.user_max_rows or sample_limits.max_unsampled_rows
    ):
        return source.read_all(), None
    watch = Stopwatch()
    reservoir = _Reservoir(targets, sample_limits, np.random.default_rng([seed, 3]))
    for batch in source.batches_splitting_data_frames():
        with watch.paused():
            reservoir.add(batch)
    seconds = watch.elapsed()
    if not reservoir.capacity:
        return join_batches(batch, reservoir.pending_frames), None
    reservoir.thin_but_keep_class_quotas(batch.name)
    positions, _, classes = np.concatenate(reservoir.row_positions_keys_classes).T
    probabilities = reservoir.key_thresholds_for(classes)
    sample = Sample(positions.astype(np.intp), probabilities, reservoir.rows_seen, source, seconds)
    return join_batches(batch, reservoir.kept_frames), sample if len(
        positions
    ) < reservoir.rows_seen else None


class _Reservoir:
    def __init__(
        self, targets: list[str], sample_limits: SampleLimits, rng: np.random.Generator
    ) -> None:
        self.target_names = targets
        self.sample_limits = sample_limits
        self.rng = rng
        self.rows_seen = 0
        self.bytes_seen = 0
        self.capacity: int | None = None  # set once the table is known to be too large
        self.pending_frames: list[pl.DataFrame] = []  # every batch so far, until then
        self.kept_frames: list[pl.DataFrame] = []
        # For each frame, [rows, 3]: position, key and class.
        self.row_positions_keys_classes: list[Array] = []
        # By the label's hash; None if too many.
        self.class_number_by_label_hash: dict[int, int] | None = {}
        # A row is kept if its key is below the overall threshold, or below that of its class.
        self.key_threshold, self.class_key_thresholds = 1.0, np.ones(0)

    def add(self, batch: RawTable) -> None:
        self.pending_frames.append(frame := batch.frame)
        self.rows_seen += len(frame)
        self.bytes_seen += BYTES_PER_CELL * len(frame) * frame.width + _non_numeric_bytes(frame)
        if not self.capacity and self.sample_limits.fits_without_sampling(
            self.rows_seen, frame.width, self.bytes_seen
        ):
            return
        wanted = self.sample_limits.sample_size(self.rows_seen, frame.width, self.bytes_seen)
        self.capacity, start = (
            min(self.capacity or wanted, wanted),
            self.rows_seen - sum(map(len, self.pending_frames)),
        )
        while self.pending_frames:
            count = len(frame := self.pending_frames.pop(0))
            positions, keys = np.arange(start, start := start + count), self.rng.random(count)
            self._keep_rows_below_key_thresholds(
                frame, np.column_stack([positions, keys, self._assign_class_numbers(frame)])
            )
        if sum(map(len, self.row_positions_keys_classes)) > _MAX_OVERFILL_RATIO * self.capacity:
            self.thin_but_keep_class_quotas(batch.name)

    def _assign_class_numbers(self, frame: pl.DataFrame) -> Array:
        if self.class_number_by_label_hash is None or not len(frame) or not self.target_names:
            return np.zeros(len(frame))
        targets = (find_column(name, frame.columns) for name in self.target_names)
        cells = {name: to_strings(to_simple_dtype(frame[name].alias(""))) for name in targets}
        hashes, which = np.unique(pl.DataFrame(cells).hash_rows().to_numpy(), return_inverse=True)
        known = self.class_number_by_label_hash
        numbers = np.array([known.setdefault(one, len(known)) for one in hashes.tolist()])
        self.class_key_thresholds = np.append(
            self.class_key_thresholds, np.ones(len(known) - len(self.class_key_thresholds))
        )
        if len(known) > limits.SIZE_LIMITS["classes"]:  # the target is numeric, not classes
            self.class_number_by_label_hash = None
        return numbers[which]

    def key_thresholds_for(self, classes: Array) -> Array:
        if not self.class_number_by_label_hash:
            return np.full(len(classes), self.key_threshold)
        return np.maximum(self.key_threshold, self.class_key_thresholds[classes.astype(np.intp)])

    def thin_but_keep_class_quotas(self, table_name: str | None) -> None:
        """Lowers the key thresholds, and drops rows, until the sample has its intended size."""
        assert self.capacity
        frame = concat_frames(self.kept_frames, table_name)
        metadata = np.concatenate(self.row_positions_keys_classes)
        _, keys, classes = metadata.T
        self.key_threshold = min(
            self.key_threshold, _key_threshold_for_row_count(keys, self.capacity)
        )
        if self.class_number_by_label_hash:
            floor = max(
                _MIN_ROWS_PER_CLASS,
                int(
                    _MIN_CLASS_QUOTA_FRACTION * self.capacity / len(self.class_number_by_label_hash)
                ),
            )
            counts = np.bincount(classes.astype(np.intp), minlength=len(self.class_key_thresholds))
            each = np.split(keys[np.argsort(classes)], np.cumsum(counts)[:-1])
            self.class_key_thresholds = np.minimum(
                self.class_key_thresholds,
                [_key_threshold_for_row_count(class_keys, floor) for class_keys in each],
            )
        self.kept_frames, self.row_positions_keys_classes = [], []
        self._keep_rows_below_key_thresholds(frame, metadata)

    def _keep_rows_below_key_thresholds(self, frame: pl.DataFrame, metadata: Array) -> None:
        positions, keys, classes = metadata.T
        ends = (positions < MAX_EXTRA_HEADER_ROWS) | (positions >= self.rows_seen - MAX_FOOTER_ROWS)
        kept = ends | (keys < self.key_thresholds_for(classes))
        self.kept_frames.append(frame if kept.all() else copy_string_buffers(frame.filter(kept)))
        self.row_positions_keys_classes.append(metadata[kept])


def _key_threshold_for_row_count(keys: Array, count: int) -> float:
    return float(np.partition(keys, count)[count]) if len(keys) > count else 1.0


def _non_numeric_bytes(frame: pl.DataFrame) -> int:
    return sum(int(one.estimated_size()) for one in frame if not one.dtype.is_numeric())


def copy_string_buffers(frame: pl.DataFrame) -> pl.DataFrame:
    """Copies a frame's strings, so that a few rows do not keep their whole batch in memory."""
    return frame.rechunk().with_columns(pl.col(pl.String) + "")
