"""A shard: the training rows that one process holds. That is all of them, or the rows of one Dask
worker's files."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.fitted.training_hashes import row_hashes
from fivefold.kernels.forest import Forest
from fivefold.kernels.threads import map_ahead, parallel_map
from fivefold.learners.trees import BoostedTrees, Boosting
from fivefold.out_of_core import pieces
from fivefold.out_of_core.features import BatchEncoder, BatchTargets
from fivefold.out_of_core.parsing import Batch, Parser, Spellings
from fivefold.out_of_core.spool import Block, Spool
from fivefold.problem.sides import TEST
from fivefold.tables import Schema, Table
from fivefold.tables.rows import Column


class Shard:
    """One process's spooled training rows. Its methods are called in the order listed."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._binned: Any = None
        self._boosting: Boosting | None = None

    def read(
        self, parser: Parser, rows: Iterable[pieces.Piece], more: Table | None = None
    ) -> tuple[int, dict[str, pl.DataFrame]]:
        """Parses and spools the raw `rows`, and also any `test_rows` that are already parsed.

        Returns how many rows were kept, and the counts of each category column's spellings.
        """
        spellings = {name: Spellings() for name in parser.schema.lookups}
        parts = pieces.chosen(rows, parser.wanted)
        self._keep(map_ahead(lambda part: parser.block(*part, spellings), parts))
        if more is not None:
            units = np.arange(len(more.frame))
            marks = np.full(len(units), TEST), units, np.full(len(units), -1)
            self._keep([parser.labelled(more, *marks, spellings)])
        counted = {name: own.counted() for name, own in spellings.items()}
        self._cells = {name: own["cell"] for name, own in counted.items()}
        return len(self._spool), counted

    def _keep(self, blocks: Iterable[Block | None]) -> None:
        for block in filter(None, blocks):
            self._spool.append(block)

    def adopt(self, schema: Schema, columns: tuple[Column, ...], loss: Any) -> tuple[Array, float]:
        """Maps the spooled spellings to the levels of the final schema.

        Returns the hashes of the rows that are not in the sample, and the sum of all the rows'
        weights.
        """
        self._columns, self._codes = columns, {}
        for j, column in enumerate(schema.columns):
            if column.kind == "category":
                self._codes[j] = schema.lookups[column.name](self._cells.pop(column.name))

        def survey(batch: Batch) -> tuple[Array, float]:
            hashes = row_hashes(batch.rows, batch.targets.y)[batch.in_sample < 0]
            return hashes, batch.targets.rates(loss, 1.0).weights.sum()

        count = self.batches(len(columns))
        found = parallel_map(lambda k: survey(self.batch(k, count)), range(count))
        hashes, sums = zip(*found, strict=True)
        return np.concatenate(hashes), float(sum(sums))

    def batches(self, width: int) -> int:
        """Returns how many batches the rows make, if each row has `width` columns."""
        return min(len(self._spool), -(-len(self._spool) * width // pieces.CELLS_AT_ONCE))

    def batch(self, number: int, count: int) -> Batch:
        return Batch.of(self._spool.read(number, count), self._columns, self._codes)

    def encoded(
        self, encoder: BatchEncoder, targets: BatchTargets, count: int, numbers: Iterable[int]
    ) -> Iterator[tuple[Any, Array, Array | None]]:
        """Yields (Z, y, weights) for the batches with these `numbers`, out of `count` batches.
        Numbers past the last batch wrap round to the first."""

        def encode(number: int) -> tuple[Any, Array, Array | None]:
            batch = self.batch(number % count, count)
            return encoder(batch), *targets.linked(batch)

        return map_ahead(encode, numbers)

    def totals(self, encoder: BatchEncoder, targets: BatchTargets) -> dict[int, Array]:
        totals = encoder.no_totals()
        for number in range(count := self.batches(len(self._columns)) * bool(totals)):
            check_deadline()
            batch = self.batch(number, count)
            encoder.add(totals, batch, targets.task.completed(targets.rates(batch)))
        return totals

    def bin(
        self,
        trees: BoostedTrees,
        example: Array,
        encoder: BatchEncoder,
        targets: BatchTargets,
        share: float,
    ) -> int:
        """Loads this `share` of the rows for LightGBM at one byte a cell, with bins found from the
        `example` rows. Returns how many rows were loaded."""
        count = self.batches(example.shape[1])
        numbers = range(max(1, round(share * count)))

        sizes = [self._spool.size(number, count) for number in numbers]
        batches = self.encoded(encoder, targets, count, numbers)
        self._trees, self._binned = trees, trees.binned_batches(example, sizes, batches)
        return sum(sizes)

    def start(self, start: Array | None, settings: dict[str, Any]) -> None:
        binned, y = self._binned
        self._boosting = Boosting(self._trees, binned, y, start, settings)

    def boost(self, rounds: int, rate: float) -> Forest | None:
        """Runs more rounds of boosting, and returns the trees that they added."""
        assert self._boosting is not None
        return self._boosting.advance(rounds, rate)

    def finish(self) -> None:
        if self._boosting is not None:
            self._boosting.close()
        self._binned = self._boosting = None

    def close(self) -> None:
        self.finish()
        self._spool.close()
