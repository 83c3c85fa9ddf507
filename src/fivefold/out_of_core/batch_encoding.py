"""Prepares a batch for one learner: encodes its rows, and applies the link to its target.

The encoder's steps are fitted on the sample. Steps that look up a level or a cross in a table of
target means then have that table recomputed from all the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array, Matrix
from fivefold.encoding import Crosses, Step, TargetEncoder
from fivefold.encoding.relevance import z_scored_targets
from fivefold.folds import INNER_FOLD_COUNT, Fold
from fivefold.out_of_core.parsing import Batch
from fivefold.runtime.categories import TargetEncoding
from fivefold.runtime.crosses import CrossTargetEncoding
from fivefold.runtime.encoding import Block, Encoding, encode_in_batches, stack_encoded_batches
from fivefold.runtime.links import Link
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import Task

_TARGET_ENCODER_BY_BLOCK_TYPE: dict[type, Any] = {
    TargetEncoding: TargetEncoder(),
    CrossTargetEncoding: Crosses(),
}


@dataclass(frozen=True, eq=False)
class BatchTargetTransformer:
    task: Task
    loss: Any
    link: Link
    mean_weight: float  # over all the rows
    recency_weights: Array | None  # a weight for each rank in time

    def targets_per_exposure(self, batch: Batch) -> Targets:
        return batch.targets.per_unit_exposure(self.loss, self.mean_weight)

    def link_scale_y_and_weights(self, batch: Batch) -> tuple[Array, Array | None]:
        """Returns y on the link's scale, and the weights. A row outside the link's domain, such as
        0 under a log link, gets zero weight."""
        targets = self.task.learner_targets_and_class_count(
            self.link, self.targets_per_exposure(batch)
        )[0]
        targets = targets.with_resample_counts(
            None if self.recency_weights is None else self.recency_weights[batch.time_rank]
        )
        if not (usable := np.isfinite(targets.y).reshape(len(targets), -1).all(axis=1)).all():
            return np.nan_to_num(targets.y, posinf=0, neginf=0), targets.weights * usable
        return targets.y, targets.weight


@dataclass(frozen=True, eq=False)
class BatchEncoder:
    blocks: tuple[Any, ...]
    # The out-of-fold columns of the sample's training rows, for blocks that are not target means.
    sample_out_of_fold_columns: dict[int, Array]
    train_position_by_sample_row: Array  # each sample row's position in those columns, or −1
    sample_y: Array
    is_time_ordered: bool  # whether a row's target means use only earlier rows, or all other folds
    out_of_fold_target_mean_tables: dict[int, Array]  # by block: [inner folds, cells, statistics]

    @classmethod
    def fit_on_sample(
        cls,
        steps: Sequence[Step],
        rows: Rows,
        targets: Targets,
        fold: Fold,
        row_of: Array,
        forward: bool,
    ) -> "BatchEncoder":
        seen = rows[fold.train], targets[fold.train], fold.inner or ()
        fitted = [pair for step in steps for pair in step.fit(*seen)]
        of_sample = {
            k: columns
            for k, (block, columns) in enumerate(fitted)
            if isinstance(columns, np.ndarray) and type(block) not in _TARGET_ENCODER_BY_BLOCK_TYPE
        }
        return cls(tuple(block for block, _ in fitted), of_sample, row_of, seen[1].y, forward, {})

    @property
    def encoding(self) -> Encoding:
        """The encoding to use for rows that were not trained on."""
        return Encoding(self.blocks)

    def new_zeroed_target_sums(self) -> dict[int, Array]:
        """Returns zeroed sums for each block of target means, with shape [inner folds, target
        columns and then the weight, cells]."""
        parts = INNER_FOLD_COUNT + self.is_time_ordered
        width = z_scored_targets(self.sample_y).shape[1] + 1
        return {
            k: np.zeros((parts, width, len(block.table)))
            for k, block in enumerate(self.blocks)
            if type(block) in _TARGET_ENCODER_BY_BLOCK_TYPE and block.feature_origins()
        }

    def add_to_target_sums(self, totals: dict[int, Array], batch: Batch, targets: Targets) -> None:
        columns = [*z_scored_targets(targets.y, self.sample_y).T, np.ones(len(targets))]
        for k, sums in totals.items():
            cells, (_, width, size) = self.blocks[k].table_indices(batch.rows), sums.shape
            cells = (cells + batch.inner_fold.astype(np.intp)[:, None] * width * size).ravel()
            for j, column in enumerate(columns):
                amounts = np.repeat(column * targets.weights, len(cells) // len(column))
                np.add.at(sums.reshape(-1), cells + j * size, amounts)

    def with_recomputed_target_means(self, totals: dict[int, Array], rows: Rows) -> "BatchEncoder":
        """Returns the encoder with its target means recomputed from sums over all the rows."""
        blocks, tables = list(self.blocks), {}
        for k, sums in totals.items():
            step = _TARGET_ENCODER_BY_BLOCK_TYPE[type(blocks[k])]
            lookups = blocks[k].table_indices(rows[:1]).shape[1]
            whole = sums.sum(axis=0)
            others = np.cumsum(sums, axis=0) - sums if self.is_time_ordered else whole - sums
            total_weight = whole[-1].sum() / lookups
            figures = [
                step.table_from_totals(fold_sums.T, lookups, total_weight)
                for fold_sums in (*others, whole)
            ]
            tables[k], blocks[k] = np.stack(figures[:-1]), replace(blocks[k], table=figures[-1])
            if isinstance(step, TargetEncoder):  # counts cannot leak a row's target, so use all
                tables[k][..., -1] = figures[-1][:, -1]
        return replace(self, blocks=tuple(blocks), out_of_fold_target_mean_tables=tables)

    def __call__(self, batch: Batch) -> Matrix:
        parts = [self._encode_with_block(k, block, batch) for k, block in enumerate(self.blocks)]
        return stack_encoded_batches(parts, len(batch.rows))

    def _encode_with_block(self, k: int, block: Block, batch: Batch) -> Any:
        if k in self.out_of_fold_target_mean_tables:
            cells = self.blocks[k].table_indices(batch.rows)
            return iter(
                [
                    self.out_of_fold_target_mean_tables[k][
                        batch.inner_fold[:, None], cells
                    ].reshape(len(cells), -1)
                ]
            )
        if k not in self.sample_out_of_fold_columns:
            return encode_in_batches(block, batch.rows)
        Z = np.vstack(list(encode_in_batches(block, batch.rows)))
        at = self.train_position_by_sample_row[batch.sample_position]
        from_sample = (batch.sample_position >= 0) & (at >= 0)
        Z[from_sample] = self.sample_out_of_fold_columns[k][at[from_sample]]
        return iter([Z])
