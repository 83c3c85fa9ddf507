"""What a block of columns says to be merged with others of its kind, and the helpers for that."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.tables.rows import Rows

Encode: TypeAlias = Callable[[Rows], Any]
Merged: TypeAlias = tuple[Encode, list[Array]]  # and where in it each original's columns are


class Mergeable(ABC):
    """A block that is not is still right, but is called alone for each fold."""

    @property
    def merge_key(self) -> Hashable:
        """Blocks of one class are merged where this is equal."""
        return None

    @classmethod
    @abstractmethod
    def merged(cls, blocks: Sequence[Self]) -> Merged:
        """One block that gives the columns of all of these."""


def runs(sizes: Iterable[int], start: int = 0) -> list[Array]:
    """Positions from `start`, cut into consecutive runs of these sizes."""
    ends = np.cumsum([0, *sizes])
    return np.split(np.arange(start, start + ends[-1]), ends[1:-1])


def joined(parts: Sequence[Any], field: str) -> Array:
    return np.concatenate([getattr(part, field) for part in parts])


def shifted(arrays: Iterable[Array], sizes: Iterable[int]) -> Array:
    """Positions in several tables of these sizes, as positions in the tables end to end."""
    starts = np.cumsum([0, *sizes])
    return np.concatenate([array + start for array, start in zip(arrays, starts, strict=False)])
