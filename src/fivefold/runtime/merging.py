"""The encodings of all of a blend's members as one wide matrix, for a few rows.

Each fold has blocks of its own, and for one row a block costs its NumPy calls, whatever its width.
So the blocks of one kind are merged into a single, wider block of that kind.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from math import prod
from typing import Any, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.additive import LevelAxis, NumberAxis, Term
from fivefold.runtime.categories import LevelCodes, OneHotColumns, Slots, TargetMeans
from fivefold.runtime.crosses import CrossMeans
from fivefold.runtime.encoding import Block, Encoding
from fivefold.runtime.numbers import (
    PERIODS,
    CentredNumbers,
    NumericFeatures,
    ScaledNumbers,
    SplineBasis,
)
from fivefold.tables.rows import Rows

Encode: TypeAlias = Callable[[Rows], Any]
Merged: TypeAlias = tuple[Encode, list[Array]]  # and where in it each original's columns are

_NONE = np.empty(0, np.intp)


def runs(sizes: Iterable[int], start: int = 0) -> list[Array]:
    """Positions from `start`, cut into consecutive runs of these sizes."""
    ends = np.cumsum([0, *sizes])
    return np.split(np.arange(start, start + ends[-1]), ends[1:-1])


def _joined(parts: Sequence[Any], field: str) -> Array:
    return np.concatenate([getattr(part, field) for part in parts])


def _shifted(arrays: Iterable[Array], sizes: Iterable[int]) -> Array:
    """Positions in several tables of these sizes, as positions in the tables end to end."""
    starts = np.cumsum([0, *sizes])
    return np.concatenate([array + start for array, start in zip(arrays, starts, strict=False)])


def _plain(positions: Array) -> NumericFeatures:
    return NumericFeatures(positions, _NONE, False, _NONE.reshape(0, 3))


def _source(blocks: Sequence[Any]) -> NumericFeatures:
    return _plain(np.concatenate([block.source.numbers for block in blocks]))


def _slots(parts: Sequence[Slots]) -> Slots:
    sizes = _joined(parts, "sizes")
    return Slots(_joined(parts, "positions"), sizes, np.cumsum(sizes) - sizes)


def _centred(blocks: Sequence[CentredNumbers]) -> Merged:
    merged = CentredNumbers(_source(blocks), _joined(blocks, "median"))
    return merged, runs(len(block.median) for block in blocks)


def _scaled(blocks: Sequence[ScaledNumbers]) -> Merged:
    widths = [len(block.median) for block in blocks]
    median, factor, low, high = (
        np.concatenate([np.broadcast_to(getattr(b, name), b.median.shape) for b in blocks])
        for name in ("median", "factor", "low", "high")
    )
    flagged = _shifted((block.flagged for block in blocks), widths)
    merged = ScaledNumbers(_source(blocks), blocks[0].scaling, median, factor, low, high, flagged)
    flags = runs((len(block.flagged) for block in blocks), sum(widths))
    return merged, list(map(np.concatenate, zip(runs(widths), flags, strict=True)))


def _splines(blocks: Sequence[SplineBasis]) -> Merged:
    column = _shifted((b.column for b in blocks), (len(b.median) for b in blocks))
    median, middle, slope = (_joined(blocks, name) for name in ("median", "middle", "slope"))
    merged = SplineBasis(_source(blocks), median, column, middle, slope)
    return merged, runs(len(block.column) for block in blocks)


def _codes(blocks: Sequence[LevelCodes]) -> Merged:
    merged = LevelCodes(_slots([block.slots for block in blocks]), _joined(blocks, "code"))
    return merged, runs(len(block.slots.positions) for block in blocks)


def _one_hot(blocks: Sequence[OneHotColumns]) -> Merged:
    widths = [block.width for block in blocks]
    column = _shifted((block.column for block in blocks), widths)
    column[np.concatenate([block.column == block.width for block in blocks])] = sum(widths)
    return OneHotColumns(_slots([b.slots for b in blocks]), sum(widths), column), runs(widths)


def _means(blocks: Sequence[TargetMeans]) -> Merged:
    """The single categories of all come first, and then their pairs."""
    single, left, right = map(
        _slots, zip(*((b.single, b.left, b.right) for b in blocks), strict=True)
    )
    tables = zip(*(np.split(b.table, [b.single.sizes.sum()]) for b in blocks), strict=True)
    table = np.concatenate([part for parts in tables for part in parts])
    widths = [len(block.single.positions) * table.shape[1] for block in blocks]
    pairs = runs((len(block.left.positions) * table.shape[1] for block in blocks), sum(widths))
    places = list(map(np.concatenate, zip(runs(widths), pairs, strict=True)))
    return TargetMeans(single, left, right, table), places


class _Axes:
    """[rows, axes]: the bins of many axes, in a few NumPy calls.

    A number's bin is how many of −∞ and its edges it is above, and a missing one is above none.
    """

    def __init__(self, axes: Sequence[NumberAxis | LevelAxis]) -> None:
        levels = {j: axis for j, axis in enumerate(axes) if isinstance(axis, LevelAxis)}
        numbers = {j: axis for j, axis in enumerate(axes) if isinstance(axis, NumberAxis)}
        self.order = np.argsort([*levels, *numbers])
        self.steps: list[Callable[[Rows], Array]] = []
        if levels:
            self.steps.append(self._of_levels(list(levels.values())))
        if numbers:
            self.steps.append(self._of_numbers(list(numbers.values())))

    @staticmethod
    def _of_levels(axes: list[LevelAxis]) -> LevelCodes:
        return LevelCodes(_slots([axis.slots for axis in axes]), _joined(axes, "bins"))

    @staticmethod
    def _of_numbers(axes: list[NumberAxis]) -> Callable[[Rows], Array]:
        dates = sorted({axis.position for axis in axes if axis.part is not None})
        plain = _plain(np.array([axis.position for axis in axes], np.intp))
        source = replace(plain, dates=np.array(dates, np.intp))
        calendar = dict(zip(dates, runs([len(PERIODS)] * len(dates), len(axes)), strict=False))
        own = [j if a.part is None else calendar[a.position][a.part] for j, a in enumerate(axes)]
        edges = np.concatenate([np.append(-np.inf, axis.edges) for axis in axes])
        sizes = np.array([1 + len(axis.edges) for axis in axes])
        starts = np.cumsum(sizes) - sizes

        def bins(rows: Rows) -> Array:
            above = source(rows).take(own, axis=1).repeat(sizes, axis=1) > edges
            return np.add.reduceat(above, starts, axis=1, dtype=np.intp)

        return bins

    def __call__(self, rows: Rows) -> Array:
        return np.hstack([step(rows) for step in self.steps]).take(self.order, axis=1)


def _terms(blocks: Sequence[Term]) -> Merged:
    axes = _Axes([axis for term in blocks for axis in term.axes])
    strides = np.array([prod(t.shape[j + 1 :]) for t in blocks for j in range(len(t.axes))])
    starts = np.array([own[0] for own in runs(len(term.axes) for term in blocks)])

    def cells(rows: Rows) -> Array:
        return np.add.reduceat(axes(rows) * strides, starts, axis=1)

    return cells, runs([1] * len(blocks))


def _crosses(blocks: Sequence[CrossMeans]) -> Merged:
    """Only the axes are merged: the keys of all the blocks' cells would not fit in 64 bits."""
    axes = _Axes([axis for block in blocks for axis in block.axes])
    each = list(zip(blocks, runs(len(block.axes) for block in blocks), strict=True))

    def means(rows: Rows) -> Array:
        bins = axes(rows)
        return np.hstack([block.of_bins(bins.take(own, axis=1)) for block, own in each])

    return means, runs(len(block.starts) * block.table.shape[1] for block in blocks)


_MERGERS: dict[type, Callable[[Sequence[Any]], Merged]] = {
    CentredNumbers: _centred,
    ScaledNumbers: _scaled,
    SplineBasis: _splines,
    LevelCodes: _codes,
    OneHotColumns: _one_hot,
    TargetMeans: _means,
    Term: _terms,
    CrossMeans: _crosses,
}
_NUMERIC = CentredNumbers, ScaledNumbers, SplineBasis


def is_merged(block: Block) -> bool:
    return type(block) in _MERGERS


def needs_derived(block: Block) -> bool:
    """Whether it uses calendar parts or pairs."""
    return isinstance(block, _NUMERIC) and len(block.source.dates) + len(block.source.pairs) > 0


def _kind(block: Any) -> object:
    """Equal for blocks that can be merged. One of a kind that has no merger stays alone."""
    if not is_merged(block):
        return id(block)
    statistics = block.table.shape[1] if isinstance(block, TargetMeans) else None
    return type(block), getattr(block, "scaling", None), statistics


class _Derived:
    """The calendar parts and pairs that any block uses, worked out once and put after the rows."""

    def __init__(self, sources: Sequence[NumericFeatures], width: int) -> None:
        dates = np.unique(np.concatenate([_NONE, *(source.dates for source in sources)]))
        pairs = sorted({tuple(pair) for source in sources for pair in source.pairs.tolist()})
        cyclic = any(source.cyclic for source in sources)
        self.features = NumericFeatures(
            np.arange(width), dates, cyclic, np.array(pairs, np.intp).reshape(-1, 3)
        )
        self.places = {name: j for j, name in enumerate(self._names(self.features))}
        self.needed = len(self.places) > width

    @staticmethod
    def _names(source: NumericFeatures) -> list[Hashable]:
        waves = ("", "sin", "cos") if source.cyclic else ("",)
        calendar = [(w, j, p) for w in waves for j in source.dates.tolist() for p in PERIODS]
        return [*source.numbers.tolist(), *calendar, *map(tuple, source.pairs.tolist())]

    def rebased(self, block: Any) -> Any:
        """The same block, for rows that have the derived columns."""
        if type(block) not in _NUMERIC:
            return block
        positions = [self.places[name] for name in self._names(block.source)]
        return replace(block, source=_plain(np.array(positions, np.intp)))

    def __call__(self, rows: Rows) -> Rows:
        return Rows(rows.columns, self.features(rows), rows.texts) if self.needed else rows


class WideEncoding:
    """`self(rows)[:, self.places[encoding]]` is `encoding(rows)`.

    An encoding that is sparse or empty has no places. `example` is any row, to find those by.
    """

    def __init__(self, encodings: Iterable[Encoding], example: Rows) -> None:
        dense = [e for e in dict.fromkeys(encodings) if _is_dense(e, example)]
        blocks = {id(block): block for encoding in dense for block in encoding.blocks}
        sources = [block.source for block in blocks.values() if isinstance(block, _NUMERIC)]
        self._derived = _Derived(sources, example.values.shape[1])
        kinds: dict[object, list[Block]] = {}
        for block in blocks.values():
            kinds.setdefault(_kind(block), []).append(block)

        self.blocks: list[tuple[Encode, bool, slice]] = []  # with whether it is a merged one
        self.width, places = 0, dict[int, Array]()
        for alike in kinds.values():
            if merge := _MERGERS.get(type(alike[0])):
                encode, columns = merge([self._derived.rebased(block) for block in alike])
            else:
                encode, columns = alike[0], runs([alike[0](example).shape[1]])
            places |= {id(b): own + self.width for b, own in zip(alike, columns, strict=True)}
            start, self.width = self.width, self.width + sum(map(len, columns))
            self.blocks.append((encode, merge is not None, slice(start, self.width)))
        self.places = {e: np.concatenate([places[id(b)] for b in e.blocks]) for e in dense}

    def __call__(self, rows: Rows) -> Array:
        wide, derived = np.empty((len(rows), self.width), np.float32), self._derived(rows)
        for block, merged, columns in self.blocks:
            wide[:, columns] = block(derived if merged else rows)
        return wide


def _is_dense(encoding: Encoding, example: Rows) -> bool:
    parts = [block(example) for block in encoding.blocks]
    return all(isinstance(part, np.ndarray) for part in parts) and any(p.size for p in parts)
