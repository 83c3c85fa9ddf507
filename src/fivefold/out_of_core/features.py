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
from fivefold.encoding.relevance import targets_of
from fivefold.folds import INNER_PARTS, Fold
from fivefold.out_of_core.parsing import Batch
from fivefold.runtime.categories import TargetMeans
from fivefold.runtime.crosses import CrossMeans
from fivefold.runtime.encoding import Block, Encoding, pieces, side_by_side
from fivefold.runtime.links import Link
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import Task

_STEPS: dict[type, Any] = {TargetMeans: TargetEncoder(), CrossMeans: Crosses()}


@dataclass(frozen=True, eq=False)
class BatchTargets:
    task: Task
    loss: Any
    link: Link
    mean_weight: float  # over all the rows
    recency: Array | None  # a weight for each rank in time

    def rates(self, batch: Batch) -> Targets:
        return batch.targets.rates(self.loss, self.mean_weight)

    def linked(self, batch: Batch) -> tuple[Array, Array | None]:
        """Returns y on the link's scale, and the weights. A row outside the link's domain, such as
        0 under a log link, gets zero weight."""
        targets = self.task.linked(self.link, self.rates(batch))[0]
        targets = targets.resampled(None if self.recency is None else self.recency[batch.rank])
        if not (usable := np.isfinite(targets.y).reshape(len(targets), -1).all(axis=1)).all():
            return np.nan_to_num(targets.y, posinf=0, neginf=0), targets.weights * usable
        return targets.y, targets.weight


@dataclass(frozen=True, eq=False)
class BatchEncoder:
    blocks: tuple[Any, ...]
    # For each block fitted on the target: the out-of-fold columns of the sample's training rows.
    of_sample: dict[int, Array]
    row_of: Array  # each sample row's position in those columns, or −1
    sample_y: Array
    forward: bool  # whether a row's target means use only earlier rows, or all other folds
    tables: dict[int, Array]  # by block: [inner folds, cells, statistics]

    @classmethod
    def fitted(
        cls,
        steps: Sequence[Step],
        rows: Rows,
        targets: Targets,
        fold: Fold,
        row_of: Array,
        forward: bool,
    ) -> "BatchEncoder":
        seen = rows[fold.train], targets[fold.train], fold.inner or ()
        found = [pair for step in steps for pair in step.fit(*seen)]
        of_sample = {
            k: own
            for k, (block, own) in enumerate(found)
            if isinstance(own, np.ndarray) and type(block) not in _STEPS
        }
        return cls(tuple(block for block, _ in found), of_sample, row_of, seen[1].y, forward, {})

    @property
    def encoding(self) -> Encoding:
        """The encoding to use for rows that were not trained on."""
        return Encoding(self.blocks)

    def no_totals(self) -> dict[int, Array]:
        """Returns zeroed sums for each block of target means, with shape [inner folds, target
        columns and then the weight, cells]."""
        parts, width = INNER_PARTS + self.forward, targets_of(self.sample_y).shape[1] + 1
        return {
            k: np.zeros((parts, width, len(block.table)))
            for k, block in enumerate(self.blocks)
            if type(block) in _STEPS and block.origins()
        }

    def add(self, totals: dict[int, Array], batch: Batch, targets: Targets) -> None:
        columns = [*targets_of(targets.y, self.sample_y).T, np.ones(len(targets))]
        for k, sums in totals.items():
            cells, (_, width, size) = self.blocks[k].cells(batch.rows), sums.shape
            cells = (cells + batch.part.astype(np.intp)[:, None] * width * size).ravel()
            for j, column in enumerate(columns):
                amounts = np.repeat(column * targets.weights, len(cells) // len(column))
                np.add.at(sums.reshape(-1), cells + j * size, amounts)

    def with_totals(self, totals: dict[int, Array], rows: Rows) -> "BatchEncoder":
        """Returns the encoder with its target means recomputed from sums over all the rows."""
        blocks, tables = list(self.blocks), {}
        for k, sums in totals.items():
            step, lookups = _STEPS[type(blocks[k])], blocks[k].cells(rows[:1]).shape[1]
            whole = sums.sum(axis=0)
            others = np.cumsum(sums, axis=0) - sums if self.forward else whole - sums
            every = whole[-1].sum() / lookups
            figures = [step.of_totals(own.T, lookups, every) for own in (*others, whole)]
            tables[k], blocks[k] = np.stack(figures[:-1]), replace(blocks[k], table=figures[-1])
            if isinstance(step, TargetEncoder):  # counts cannot leak a row's target, so use all
                tables[k][..., -1] = figures[-1][:, -1]
        return replace(self, blocks=tuple(blocks), tables=tables)

    def __call__(self, batch: Batch) -> Matrix:
        parts = [self._columns(k, block, batch) for k, block in enumerate(self.blocks)]
        return side_by_side(parts, len(batch.rows))

    def _columns(self, k: int, block: Block, batch: Batch) -> Any:
        if k in self.tables:
            cells = self.blocks[k].cells(batch.rows)
            return iter([self.tables[k][batch.part[:, None], cells].reshape(len(cells), -1)])
        if k not in self.of_sample:
            return pieces(block, batch.rows)
        Z, at = np.vstack(list(pieces(block, batch.rows))), self.row_of[batch.in_sample]
        own = (batch.in_sample >= 0) & (at >= 0)
        Z[own] = self.of_sample[k][at[own]]
        return iter([Z])
