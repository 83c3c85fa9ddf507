"""The `Encoder`, which is the first transformer of every candidate in a search."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol, Self, TypeAlias

from sklearn.base import BaseEstimator

from fivefold.arrays import Array, Matrix
from fivefold.budget import check_deadline
from fivefold.learners.base import all_ignore_target
from fivefold.runtime.encoding import Block, Encoding, encode_in_batches, stack_encoded_batches
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

# Each fitted block, with the cross-fitted columns of the training rows if it would otherwise leak
# their own targets.
BlocksWithCrossFittedColumns: TypeAlias = Iterator[tuple[Block, Matrix | None]]
CacheLookup: TypeAlias = Callable[[Any, Callable[[], Any]], Any]  # computes a value once per key


class Step(Protocol):
    """The unfitted settings for encoding some kinds of column.

    A step may define `ignores_target(rows)`. Where that is true, several targets share one fit of
    the step. A step marked `costly` is fitted once per fold for all encoders.
    """

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        """Yield the fitted blocks. `inner` holds the folds for cross-fitting the training rows."""


class Encoder(BaseEstimator):
    """A scikit-learn transformer that fits encoding steps and keeps the result in `encoding_`."""

    def __init__(self, steps: Sequence[Step] = ()) -> None:
        self.steps = steps

    def fit(
        self,
        rows: Rows,
        y: Array,
        sample_weight: Array | None = None,
        inner: Any = None,
        remembered: CacheLookup | None = None,
    ) -> Self:
        self.fit_transform(rows, y, sample_weight, inner, remembered)
        return self

    def fit_transform(
        self,
        rows: Rows,
        y: Array,
        sample_weight: Array | None = None,
        inner: Any = None,
        remembered: CacheLookup | None = None,
    ) -> Matrix:
        """Fit the steps and encode the rows. `remembered` is a cache through which all encoders of
        these rows share their `costly` steps."""
        blocks, parts = [], []
        for step in self.steps:
            check_deadline()
            fitted: Iterable[Any] = step.fit(rows, Targets(y, sample_weight), inner or ())
            if remembered and getattr(step, "costly", False):
                fitted = remembered(step, partial(tuple, fitted))
            for block, part in fitted:
                blocks.append(block)
                parts.append(encode_in_batches(block, rows) if part is None else iter([part]))
        self.encoding_ = Encoding(tuple(blocks))
        return stack_encoded_batches(parts, len(rows))

    def ignores_target(self, rows: Rows) -> bool:
        return all_ignore_target(self.steps, rows)

    def transform(self, rows: Rows) -> Matrix:
        return self.encoding_(rows)
