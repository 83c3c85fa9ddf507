"""The single pass over a large table that parses its training rows and writes them to spools."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.out_of_core.parsing import Parser, Spellings
from fivefold.out_of_core.pieces import chosen, numbered
from fivefold.out_of_core.shard import Shard
from fivefold.out_of_core.shards import Shards
from fivefold.problem.problem import TableProblem
from fivefold.problem.sides import HELD, TEST, TRAIN, SplitRule
from fivefold.tables import Schema
from fivefold.tables.rows import Column

_PASS_SHARE = 0.35  # of the time left, for parsing rows and summing their targets
_OF_PARSING = 2.0  # the time for both of those, divided by the time for parsing
_A_HASH = 32  # in memory
_A_TEXT = 16  # in memory
_ON_DISK = 32  # in addition to 8 bytes for each cell


@dataclass(frozen=True, eq=False)
class Spooled:
    """Describes the training rows that all the shards hold together."""

    shards: Shards
    rows: int
    share: float  # the share of the table's training rows that was kept
    schema: Schema  # extended with the levels that the sample lacked
    columns: tuple[Column, ...]
    hashes: Array  # hashes of the rows that are not in the sample
    mean_weight: float
    times: Array | None


def spooled(
    problem: TableProblem, rule: SplitRule, last_side: int, shards: Shards, budget: Budget
) -> Spooled:
    """Spools the rows on the sides of the split up to `last_side`, or as large a random share of
    them as memory, disk and time allow.

    Only the first such pass, over the `TRAIN` side, adds levels to the schema.
    """
    [target], schema = problem.targets, problem.schema
    times = _times(problem, last_side)
    parser = Parser(problem.table.layout, schema, target.task, rule, last_side, times)
    parser = replace(parser, share=_affordable_share(problem, parser, shards, budget))
    own_test = problem.test if last_side >= TEST and not len(problem.test_rows) else None
    counts, spellings = zip(*shards.read(parser, own_test.table if own_test else None), strict=True)
    if not sum(counts):
        raise ValueError("no further row could be trained on")
    if last_side == TRAIN:
        stacked = {name: pl.concat(own[name] for own in spellings) for name in spellings[0]}
        schema = schema.with_levels(
            {name: own.group_by("cell").sum() for name, own in stacked.items()}
        )
    columns = schema.renamed(problem.rows).columns
    hashes, weights = zip(*shards.each(Shard.adopt, schema, columns, target.loss), strict=True)
    found = np.concatenate(hashes), sum(weights) / sum(counts), times
    return Spooled(shards, sum(counts), parser.share, schema, columns, *found)


def _times(problem: TableProblem, last_side: int) -> Array | None:
    if (time := problem.train.design.time) is None:
        return None
    later = problem.test.design.time if problem.test and last_side >= TEST else None
    time = time if last_side >= HELD else time[problem.folds[-1].train]
    return np.sort(time if later is None else np.append(time, later))


def _affordable_share(
    problem: TableProblem, parser: Parser, shards: Shards, budget: Budget
) -> float:
    rows, texts = problem.rows, len(problem.rows.positions("text"))
    in_memory = _A_HASH + _A_TEXT * texts + sum(map(len, rows.texts)) / len(rows)
    most = [shards.memory / 2 / in_memory, shards.disk / (8 * len(rows.columns) + _ON_DISK)]
    if budget.timed:
        a_row = _OF_PARSING * _parsing_seconds(problem, parser) / shards.threads
        most.append(budget.affords(_PASS_SHARE, a_row, problem.rows_read))
    return min(1.0, min(most) / problem.rows_read)


def _parsing_seconds(problem: TableProblem, parser: Parser) -> float:
    """Returns the seconds needed to parse one row, measured on the table's first chunk."""
    assert problem.sample is not None and problem.sample.source is not None
    cells, positions = next(chosen(numbered(problem.sample.source.short_batches()), parser.wanted))
    spellings: dict[str, Any] = {name: Spellings() for name in problem.schema.lookups}
    watch = Stopwatch()
    parser.block(cells, positions, spellings)
    return watch.elapsed() / len(positions)
