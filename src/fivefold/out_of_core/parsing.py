"""Parses a large table's raw cells into arrays for the spool, and reads those back as batches."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.folds import INNER_FOLD_COUNT
from fivefold.out_of_core.spool import RowBlock
from fivefold.problem.full_table_split import HELD_OUT, UNUSED, SplitRule, uniform_by_key
from fivefold.runtime.pipeline import table_to_rows
from fivefold.tables import Layout, Schema, Table
from fivefold.tables.raw import RawTable
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.task import Task


class SpellingCounter:
    """Gives each distinct spelling in a category column a number, and counts its cells. The
    column's levels cannot be used for this, because they are not all known until the table has been
    read."""

    def __init__(self) -> None:
        self._counts, self._lock = np.zeros(0, np.int64), threading.Lock()
        # This empty series keeps Polars's mapping from spellings to numbers alive.
        self._empty_categorical_series = pl.Series(dtype=pl.Categorical(pl.Categories.random()))

    def __call__(self, cells: pl.Series) -> Array:
        coded = cells.alias("cell").cast(self._empty_categorical_series.dtype)
        with self._lock:
            numbers = coded.to_physical().drop_nulls().to_numpy()
            counts = np.bincount(numbers, minlength=len(self._counts))
            counts[: len(self._counts)] += self._counts
            self._counts = counts
        return coded.to_physical().to_numpy().astype(float)

    def spelling_counts(self) -> pl.DataFrame:
        """Returns a frame of each spelling (`cell`) and its `count`, in numbering order."""
        numbers = pl.Series(np.arange(len(self._counts), dtype=np.uint32))
        cells = numbers.cat.to(self._empty_categorical_series.dtype).cast(pl.String)
        return pl.DataFrame({"cell": cells, "count": self._counts})


@dataclass(frozen=True, eq=False)
class Batch:
    """A batch of training rows, as read back from a spool."""

    rows: Rows
    targets: Targets  # with the table's weights, not yet normalised
    inner_fold: Array  # each row's inner fold, which keeps its own target out of target encodings
    sample_position: Array  # each row's position in the sample, or −1
    time_rank: Array  # for rows with times: how many of the parser's `sample_times` are earlier

    @classmethod
    def from_block(
        cls, block: RowBlock, columns: tuple[Column, ...], codes: Mapping[int, Array]
    ) -> "Batch":
        """Builds a batch from a spooled block. For each category column, by position, `codes` maps
        spelling numbers to level codes."""
        fields = block.feature_target_and_fold_arrays
        values = block.feature_target_and_fold_arrays["values"].astype(float, copy=False)
        for j, column in codes.items():
            values[:, j] = np.append(column, np.nan)[
                np.nan_to_num(values[:, j], nan=-1).astype(int)
            ]
        for k, name in enumerate(block.texts.columns):
            values[:, int(name)] = values[:, int(name)] * 0 + k * len(block) + np.arange(len(block))
        texts = np.concatenate(
            [np.empty(0, object), *(column.to_numpy() for column in block.texts)]
        )
        targets = Targets(fields["y"], fields.get("weight"), fields.get("offset"))
        parts = fields["part"], fields["in_sample"], fields.get("rank", np.empty(0))
        return cls(Rows(columns, values, texts), targets, *parts)


@dataclass(frozen=True, eq=False)
class ChunkParser:
    """Parses raw chunks into blocks for the spool, keeping a random `kept_row_share` of the
    training rows."""

    raw_table_layout: Layout
    schema: Schema
    task: Task
    split_rule: SplitRule
    last_split_part_to_train_on: int  # a side of the split, in the order train, held out, test
    sample_times: Array | None  # the sorted times of the sample's rows on those sides
    kept_row_share: float = 1.0

    def kept_row_mask(self, positions: Array) -> Array:
        if self.kept_row_share >= 1:
            return np.ones(len(positions), bool)
        return uniform_by_key(positions, self.split_rule.seed, 6) < self.kept_row_share

    def parse_chunk_into_block(
        self, cells: RawTable, positions: Array, spellings: Mapping[str, Callable[..., Array]]
    ) -> RowBlock | None:
        rule, roles = self.split_rule, self.split_rule.roles
        names = list(
            dict.fromkeys(
                [
                    *self.schema.source_columns,
                    *roles.column_names,
                    *rule.columns_for_duplicate_check,
                ]
            )
        )
        table = replace(self.raw_table_layout.parse(cells, names), positions=positions)
        sides, units = rule(table)
        in_sample = rule.positions_in_sample(positions)
        # Skip sample rows on no side of the split: they may not be data, as a totals row is not.
        wanted = (sides <= max(HELD_OUT, self.last_split_part_to_train_on)) & (
            (sides < UNUSED) | (in_sample < 0)
        )
        at = np.flatnonzero(wanted)
        return self.block_from_table(table.take(at), sides[at], units[at], in_sample[at], spellings)

    def block_from_table(
        self,
        table: Table,
        sides: Array,
        units: Array,
        in_sample: Array,
        spellings: Mapping[str, Callable[..., Array]],
    ) -> RowBlock | None:
        """Returns the training rows of a parsed table as a shuffled block, or None if there are
        none.

        Held-out rows are not trained on, but their levels are counted, as they are in the sample.
        """
        roles, seed = self.split_rule.roles, self.split_rule.seed
        kept, targets, _ = roles.read_usable_positions_and_targets(table)
        if not len(trained := np.flatnonzero(sides[kept] <= self.last_split_part_to_train_on)):
            return None
        table = table.take(kept)
        rows = table_to_rows(table, self.schema, roles.exposure, spellings)[0]
        order = np.random.default_rng([seed, int(table.original_positions()[0])]).permutation(
            trained
        )
        targets, at = targets[order], kept[order]
        single = rows.values.astype(np.float32)
        exact = all(
            _all_equal_or_nan(single[some], rows.values[some]) for some in (slice(9), slice(None))
        )
        fields = {
            "values": (single if exact else rows.values).take(order, axis=0),
            "y": self.task.target_values_to_y(targets.y[:, 0], roles.sole_target_spec),
            "weight": targets.weight,
            "offset": targets.offset,
            "part": (uniform_by_key(units[at], seed, 7) * INNER_FOLD_COUNT).astype(np.int8),
            "in_sample": in_sample[at].astype(np.int32),
        }
        if self.sample_times is not None:
            time = self.split_rule.row_times(table)[order]
            rank = np.searchsorted(self.sample_times, time).clip(max=len(self.sample_times) - 1)
            fields["rank"] = rank.astype(np.int32)
            fields["part"] = (rank * (INNER_FOLD_COUNT + 1) // len(self.sample_times)).astype(
                np.int8
            )
        texts = {
            str(j): pl.Series(rows.text_column(j)[order].tolist())
            for j in rows.column_positions("text")
        }
        return RowBlock(
            {n: array for n, array in fields.items() if array is not None}, pl.DataFrame(texts)
        )


def _all_equal_or_nan(one: Array, other: Array) -> bool:
    return bool(((one == other) | (one != one)).all())
