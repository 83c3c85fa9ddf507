"""The single pass over a large table that parses its training rows and writes them to spools."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.out_of_core.chunks import filtered_chunks, with_row_positions
from fivefold.out_of_core.parsing import ChunkParser, SpellingCounter
from fivefold.out_of_core.shard import Shard
from fivefold.out_of_core.shards import Shards
from fivefold.problem.full_table_split import HELD_OUT, TEST, TRAIN, SplitRule
from fivefold.problem.problem import TableProblem
from fivefold.tables import Schema
from fivefold.tables.rows import Column

_MAX_SPOOLING_TIME_SHARE = 0.35  # of the time left, for parsing rows and summing their targets
_SPOOL_TO_PARSE_TIME_RATIO = 2.0  # the time for both of those, divided by the time for parsing
_BYTES_PER_ROW_HASH = 32  # in memory
_TEXT_OVERHEAD_BYTES = 16  # in memory
_DISK_OVERHEAD_BYTES_PER_ROW = 32  # in addition to 8 bytes for each cell


@dataclass(frozen=True, eq=False)
class SpooledData:
    """Describes the training rows that all the shards hold together."""

    shards: Shards
    row_count: int
    kept_share: float  # the share of the table's training rows that was kept
    schema: Schema  # extended with the levels that the sample lacked
    columns: tuple[Column, ...]
    unsampled_row_hashes: Array  # hashes of the rows that are not in the sample
    mean_weight: float
    sample_times: Array | None


def spool_training_rows(
    problem: TableProblem, rule: SplitRule, last_side: int, shards: Shards, budget: Budget
) -> SpooledData:
    """Spools the rows on the sides of the split up to `last_side`, or as large a random share of
    them as memory, disk and time allow.

    Only the first such pass, over the `TRAIN` side, adds levels to the schema.
    """
    [target], schema = problem.targets, problem.schema
    times = _sorted_sample_times(problem, last_side)
    parser = ChunkParser(problem.empty_table.layout, schema, target.task, rule, last_side, times)
    parser = replace(
        parser, kept_row_share=_row_share_within_limits(problem, parser, shards, budget)
    )
    separate_test = problem.test if last_side >= TEST and not len(problem.test_positions) else None
    counts, spellings = zip(
        *shards.parse_and_spool(parser, separate_test.table if separate_test else None), strict=True
    )
    if not sum(counts):
        raise ValueError("no further row could be trained on")
    if last_side == TRAIN:
        stacked = {name: pl.concat(counted[name] for counted in spellings) for name in spellings[0]}
        schema = schema.with_new_levels(
            {name: counted.group_by("cell").sum() for name, counted in stacked.items()}
        )
    columns = schema.apply_hashed_names_to_rows(problem.rows).columns
    hashes, weights = zip(
        *shards.call_on_each(Shard.map_levels_and_hash_rows, schema, columns, target.loss),
        strict=True,
    )
    rest = np.concatenate(hashes), sum(weights) / sum(counts), times
    return SpooledData(shards, sum(counts), parser.kept_row_share, schema, columns, *rest)


def _sorted_sample_times(problem: TableProblem, last_side: int) -> Array | None:
    if (time := problem.train.split_design.time) is None:
        return None
    later = problem.test.split_design.time if problem.test and last_side >= TEST else None
    time = time if last_side >= HELD_OUT else time[problem.folds[-1].train]
    return np.sort(time if later is None else np.append(time, later))


def _row_share_within_limits(
    problem: TableProblem, parser: ChunkParser, shards: Shards, budget: Budget
) -> float:
    rows, texts = problem.rows, len(problem.rows.column_positions("text"))
    in_memory = (
        _BYTES_PER_ROW_HASH + _TEXT_OVERHEAD_BYTES * texts + sum(map(len, rows.texts)) / len(rows)
    )
    max_rows = [
        shards.memory_limit_bytes / 2 / in_memory,
        shards.disk_limit_bytes / (8 * len(rows.columns) + _DISK_OVERHEAD_BYTES_PER_ROW),
    ]
    if budget.is_timed:
        row_seconds = (
            _SPOOL_TO_PARSE_TIME_RATIO
            * _parsing_seconds_per_row(problem, parser)
            / shards.total_threads
        )
        max_rows.append(
            budget.count_that_fits(_MAX_SPOOLING_TIME_SHARE, row_seconds, problem.rows_read)
        )
    return min(1.0, min(max_rows) / problem.rows_read)


def _parsing_seconds_per_row(problem: TableProblem, parser: ChunkParser) -> float:
    """Returns the seconds needed to parse one row, measured on the table's first chunk."""
    assert problem.sample is not None and problem.sample.source is not None
    cells, positions = next(
        filtered_chunks(
            with_row_positions(problem.sample.source.batches_splitting_data_frames()),
            parser.kept_row_mask,
        )
    )
    spellings: dict[str, Any] = {name: SpellingCounter() for name in problem.schema.level_lookups}
    watch = Stopwatch()
    parser.parse_chunk_into_block(cells, positions, spellings)
    return watch.elapsed() / len(positions)
