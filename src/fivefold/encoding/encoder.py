"""The features of every candidate in a search."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol, Self, TypeAlias

from sklearn.base import BaseEstimator

from fivefold.arrays import Array, Matrix
from fivefold.budget import check_deadline
from fivefold.learners.base import ignore_target
from fivefold.runtime.encoding import Block, Encoding, pieces, side_by_side
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

# Blocks, each with the training rows' columns if those must not see their own target.
Fitted: TypeAlias = Iterator[tuple[Block, Matrix | None]]
Remembered: TypeAlias = Callable[[Any, Callable[[], Any]], Any]  # makes a value once for a key


class Step(Protocol):
    """The settings for encoding some kinds of column.

    One that has `ignores_target(rows)` is, where that is true, fitted once for several targets.
    """

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        """`inner` splits the rows into folds."""


class Encoder(BaseEstimator):
    """Fits its steps, as a scikit-learn transformer. What they learn is `encoding_`."""

    def __init__(self, steps: Sequence[Step] = ()) -> None:
        self.steps = steps

    def fit(
        self,
        rows: Rows,
        y: Array,
        sample_weight: Array | None = None,
        inner: Any = None,
        remembered: Remembered | None = None,
    ) -> Self:
        self.fit_transform(rows, y, sample_weight, inner, remembered)
        return self

    def fit_transform(
        self,
        rows: Rows,
        y: Array,
        sample_weight: Array | None = None,
        inner: Any = None,
        remembered: Remembered | None = None,
    ) -> Matrix:
        """Through `remembered`, all encoders of these rows share the steps that are `costly`."""
        blocks, parts = [], []
        for step in self.steps:
            check_deadline()
            fitted: Iterable[Any] = step.fit(rows, Targets(y, sample_weight), inner or ())
            if remembered and getattr(step, "costly", False):
                fitted = remembered(step, partial(tuple, fitted))
            for block, part in fitted:
                blocks.append(block)
                parts.append(pieces(block, rows) if part is None else iter([part]))
        self.encoding_ = Encoding(tuple(blocks))
        return side_by_side(parts, len(rows))

    def ignores_target(self, rows: Rows) -> bool:
        return ignore_target(self.steps, rows)

    def transform(self, rows: Rows) -> Matrix:
        return self.encoding_(rows)
