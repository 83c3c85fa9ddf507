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
from fivefold.kernels.threads import parallel_map, prefetching_map
from fivefold.learners.trees import BoostedTrees, BoostingRun
from fivefold.out_of_core import chunks
from fivefold.out_of_core.batch_encoding import BatchEncoder, BatchTargetTransformer
from fivefold.out_of_core.parsing import Batch, ChunkParser, SpellingCounter
from fivefold.out_of_core.spool import RowBlock, Spool
from fivefold.problem.full_table_split import TEST
from fivefold.tables import Schema, Table
from fivefold.tables.rows import Column


class Shard:
    """One process's spooled training rows. Its methods are called in the order listed."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._binned_dataset_and_y: Any = None
        self._boosting_run: BoostingRun | None = None

    def parse_and_spool(
        self, parser: ChunkParser, rows: Iterable[chunks.RawChunk], test_rows: Table | None = None
    ) -> tuple[int, dict[str, pl.DataFrame]]:
        """Parses and spools the raw `rows`, and also any `test_rows` that are already parsed.

        Returns how many rows were kept, and the counts of each category column's spellings.
        """
        spellings = {name: SpellingCounter() for name in parser.schema.level_lookups}
        parts = chunks.filtered_chunks(rows, parser.kept_row_mask)
        self._spool_blocks(
            prefetching_map(lambda part: parser.parse_chunk_into_block(*part, spellings), parts)
        )
        if test_rows is not None:
            units = np.arange(len(test_rows.frame))
            marks = np.full(len(units), TEST), units, np.full(len(units), -1)
            self._spool_blocks([parser.block_from_table(test_rows, *marks, spellings)])
        counted = {name: entry.spelling_counts() for name, entry in spellings.items()}
        self._spellings = {name: entry["cell"] for name, entry in counted.items()}
        return len(self._spool), counted

    def _spool_blocks(self, blocks: Iterable[RowBlock | None]) -> None:
        for block in filter(None, blocks):
            self._spool.append(block)

    def map_levels_and_hash_rows(
        self, schema: Schema, columns: tuple[Column, ...], loss: Any
    ) -> tuple[Array, float]:
        """Maps the spooled spellings to the levels of the final schema.

        Returns the hashes of the rows that are not in the sample, and the sum of all the rows'
        weights.
        """
        self._columns, self._level_codes_by_spelling = columns, {}
        for j, column in enumerate(schema.columns):
            if column.kind == "category":
                self._level_codes_by_spelling[j] = schema.level_lookups[column.name](
                    self._spellings.pop(column.name)
                )

        def survey(batch: Batch) -> tuple[Array, float]:
            hashes = row_hashes(batch.rows, batch.targets.y)[batch.sample_position < 0]
            return hashes, batch.targets.per_unit_exposure(loss, 1.0).weights.sum()

        count = self.batch_count(len(columns))
        results = parallel_map(lambda k: survey(self.read_batch(k, count)), range(count))
        hashes, sums = zip(*results, strict=True)
        return np.concatenate(hashes), float(sum(sums))

    def batch_count(self, width: int) -> int:
        """Returns how many batches the rows make, if each row has `width` columns."""
        return min(len(self._spool), -(-len(self._spool) * width // chunks.CELLS_PER_CHUNK))

    def read_batch(self, number: int, count: int) -> Batch:
        return Batch.from_block(
            self._spool.read_batch(number, count), self._columns, self._level_codes_by_spelling
        )

    def encoded_batches(
        self,
        encoder: BatchEncoder,
        targets: BatchTargetTransformer,
        count: int,
        numbers: Iterable[int],
    ) -> Iterator[tuple[Any, Array, Array | None]]:
        """Yields (Z, y, weights) for the batches with these `numbers`, out of `count` batches.
        Numbers past the last batch wrap round to the first."""

        def encode(number: int) -> tuple[Any, Array, Array | None]:
            batch = self.read_batch(number % count, count)
            return encoder(batch), *targets.link_scale_y_and_weights(batch)

        return prefetching_map(encode, numbers)

    def target_sums(
        self, encoder: BatchEncoder, targets: BatchTargetTransformer
    ) -> dict[int, Array]:
        totals = encoder.new_zeroed_target_sums()
        for number in range(count := self.batch_count(len(self._columns)) * bool(totals)):
            check_deadline()
            batch = self.read_batch(number, count)
            encoder.add_to_target_sums(
                totals, batch, targets.task.impute_censored(targets.targets_per_exposure(batch))
            )
        return totals

    def build_binned_dataset(
        self,
        trees: BoostedTrees,
        example: Array,
        encoder: BatchEncoder,
        targets: BatchTargetTransformer,
        share: float,
    ) -> int:
        """Loads this `share` of the rows for LightGBM at one byte a cell, with bins found from the
        `example` rows. Returns how many rows were loaded."""
        count = self.batch_count(example.shape[1])
        numbers = range(max(1, round(share * count)))

        sizes = [self._spool.batch_size(number, count) for number in numbers]
        batches = self.encoded_batches(encoder, targets, count, numbers)
        self._boosted_trees_learner = trees
        self._binned_dataset_and_y = trees.binned_dataset_from_batches(example, sizes, batches)
        return sum(sizes)

    def start_boosting(self, start: Array | None, settings: dict[str, Any]) -> None:
        binned, y = self._binned_dataset_and_y
        self._boosting_run = BoostingRun(self._boosted_trees_learner, binned, y, start, settings)

    def boost(self, rounds: int, rate: float) -> Forest | None:
        """Runs more rounds of boosting, and returns the trees that they added."""
        assert self._boosting_run is not None
        return self._boosting_run.boost_more_rounds(rounds, rate)

    def release_booster_and_dataset(self) -> None:
        if self._boosting_run is not None:
            self._boosting_run.close_cluster_connections()
        self._binned_dataset_and_y = self._boosting_run = None

    def close(self) -> None:
        self.release_booster_and_dataset()
        self._spool.close()
