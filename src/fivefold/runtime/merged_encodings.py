"""Computes the encodings of all of a blend's members as one wide matrix, to predict a few rows
fast.

Each fold has its own blocks, and for one row a block's cost is the overhead of its NumPy calls,
whatever its width. So the blocks of one class are merged into a single, wider block.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.block_merging import EncodeFunction, Mergeable, consecutive_ranges
from fivefold.runtime.encoding import Block, Encoding
from fivefold.runtime.numbers import (
    CALENDAR_PERIODS,
    CentredNumbers,
    NumericFeatures,
    PiecewiseLinearBasis,
    ScaledNumbers,
)
from fivefold.tables.rows import Rows

_NO_POSITIONS = np.empty(0, np.intp)
_NUMERIC_BLOCK_TYPES = CentredNumbers, ScaledNumbers, PiecewiseLinearBasis


def uses_derived_features(block: Block) -> bool:
    """Whether a block uses derived features: calendar parts of dates, or arithmetic on pairs of
    columns."""
    return (
        isinstance(block, _NUMERIC_BLOCK_TYPES)
        and len(block.source.dates) + len(block.source.pairs) > 0
    )


def _merge_group_key(block: Any) -> object:
    """Returns a key that is equal for blocks that can be merged. A block that is not `Mergeable`
    gets a unique key."""
    return (type(block), block.merge_key) if isinstance(block, Mergeable) else id(block)


class _DerivedFeatures:
    """Computes once all the calendar parts and pair features that any block uses, and appends them
    to the rows as extra columns."""

    def __init__(self, sources: Sequence[NumericFeatures], width: int) -> None:
        dates = np.unique(np.concatenate([_NO_POSITIONS, *(source.dates for source in sources)]))
        pairs = sorted({tuple(pair) for source in sources for pair in source.pairs.tolist()})
        cyclic = any(source.cyclic for source in sources)
        self.compute_features = NumericFeatures(
            np.arange(width), dates, cyclic, np.array(pairs, np.intp).reshape(-1, 3)
        )
        self.position_by_feature_key = {
            name: j for j, name in enumerate(self._feature_keys(self.compute_features))
        }
        self.has_derived_columns = len(self.position_by_feature_key) > width

    @staticmethod
    def _feature_keys(source: NumericFeatures) -> list[Hashable]:
        waves = ("", "sin", "cos") if source.cyclic else ("",)
        calendar = [
            (w, j, p) for w in waves for j in source.dates.tolist() for p in CALENDAR_PERIODS
        ]
        return [*source.numbers.tolist(), *calendar, *map(tuple, source.pairs.tolist())]

    def with_precomputed_inputs(self, block: Any) -> Any:
        """Returns a copy of `block` that reads the appended columns and does not compute them
        itself."""
        if type(block) not in _NUMERIC_BLOCK_TYPES:
            return block
        positions = [
            self.position_by_feature_key[name] for name in self._feature_keys(block.source)
        ]
        return replace(block, source=NumericFeatures.from_columns(np.array(positions, np.intp)))

    def __call__(self, rows: Rows) -> Rows:
        return (
            Rows(rows.columns, self.compute_features(rows), rows.texts)
            if self.has_derived_columns
            else rows
        )


class MergedEncodings:
    """Computes several encodings at once: `self(rows)[:, self.positions_by_encoding[encoding]]`
    equals `encoding(rows)`.

    A sparse or empty encoding is left out of `positions_by_encoding`. `example` is any row, and is
    used to detect such encodings.
    """

    def __init__(self, encodings: Iterable[Encoding], example: Rows) -> None:
        dense = [e for e in dict.fromkeys(encodings) if _encoding_has_dense_output(e, example)]
        blocks = {id(block): block for encoding in dense for block in encoding.blocks}
        sources = [
            block.source for block in blocks.values() if isinstance(block, _NUMERIC_BLOCK_TYPES)
        ]
        self._derived_features = _DerivedFeatures(sources, example.values.shape[1])
        kinds: dict[object, list[Block]] = {}
        for block in blocks.values():
            kinds.setdefault(_merge_group_key(block), []).append(block)

        # Each entry is an encoder, whether it is merged, and its columns.
        self.encoders_with_output_slices: list[tuple[EncodeFunction, bool, slice]] = []
        self.width, places = 0, dict[int, Array]()
        for group in kinds.values():
            merge = group[0].merged if isinstance(group[0], Mergeable) else None
            if merge:
                encode, columns = merge(
                    [self._derived_features.with_precomputed_inputs(block) for block in group]
                )
            else:
                encode, columns = group[0], consecutive_ranges([group[0](example).shape[1]])
            places |= {
                id(b): block_columns + self.width
                for b, block_columns in zip(group, columns, strict=True)
            }
            start, self.width = self.width, self.width + sum(map(len, columns))
            self.encoders_with_output_slices.append(
                (encode, merge is not None, slice(start, self.width))
            )
        self.positions_by_encoding = {
            e: np.concatenate([places[id(b)] for b in e.blocks]) for e in dense
        }

    def __call__(self, rows: Rows) -> Array:
        wide, derived = np.empty((len(rows), self.width), np.float32), self._derived_features(rows)
        for block, merged, columns in self.encoders_with_output_slices:
            wide[:, columns] = block(derived if merged else rows)
        return wide


def _encoding_has_dense_output(encoding: Encoding, example: Rows) -> bool:
    """Whether the encoding gives a dense matrix that has at least one column."""
    parts = [block(example) for block in encoding.blocks]
    return all(isinstance(part, np.ndarray) for part in parts) and any(p.size for p in parts)
