"""The interface and helpers for merging encoder blocks of one class into a single wider block."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.tables.rows import Rows

EncodeFunction: TypeAlias = Callable[[Rows], Any]
# The merged encoder, and the positions of each original block's columns in the merged output.
MergedEncoderAndPositions: TypeAlias = tuple[EncodeFunction, list[Array]]


class Mergeable(ABC):
    """An encoder block that can be merged with others of its class, to encode a few rows faster.

    A block without this base class still works, but is called separately for each fold.
    """

    @property
    def merge_key(self) -> Hashable:
        """Two blocks of one class are merged only if their keys are equal."""
        return None

    @classmethod
    @abstractmethod
    def merged(cls, blocks: Sequence[Self]) -> MergedEncoderAndPositions:
        """Returns one encoder that gives the columns of all `blocks`, and each block's positions in
        that output."""


def consecutive_ranges(sizes: Iterable[int], start: int = 0) -> list[Array]:
    """Returns the integers from `start`, split into consecutive arrays of the given sizes."""
    ends = np.cumsum([0, *sizes])
    return np.split(np.arange(start, start + ends[-1]), ends[1:-1])


def concatenate_field(parts: Sequence[Any], field: str) -> Array:
    return np.concatenate([getattr(part, field) for part in parts])


def offset_and_concatenate_indices(arrays: Iterable[Array], sizes: Iterable[int]) -> Array:
    """Converts indices into several tables of the given sizes to indices into the concatenated
    table."""
    starts = np.cumsum([0, *sizes])
    return np.concatenate([array + start for array, start in zip(arrays, starts, strict=False)])
