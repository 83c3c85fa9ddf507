"""What a search produces: a weighted mean of bags, each the mean of one candidate's folds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array, Matrix, Output
from fivefold.kernels.threads import blocks, parallel_map, serial_blas
from fivefold.runtime.encoding import Encoding
from fivefold.runtime.imputing import Donors
from fivefold.runtime.links import ClassLink, FinalLink, Link
from fivefold.storage import Deferred, stored
from fivefold.tables.rows import Rows

_ROWS_AT_ONCE = 2048  # their encodings then stay in the processor's cache
ABSENT_CLASS = 10  # how far below the lowest score is that of a class that a learner never met


def among_all_classes(values: Array, known: Array, count: int, output: Output) -> Array:
    """The output of a classifier that met only the classes `known`, laid out for all `count`."""
    if len(known) == count:
        return values
    if output == "predictions":
        return known[values]
    if len(known) == 2:
        values = np.stack(
            [-values / 2, values / 2] if output == "scores" else [1 - values, values], -1
        )
    absent = values.min(axis=-1, keepdims=True) - ABSENT_CLASS if output == "scores" else 0
    spread = np.zeros((*values.shape[:-1], count), values.dtype) + absent
    spread[..., known] = values
    return spread[..., 1] if count == 2 else spread


@stored("Member", "encoding basis predictor known estimator")
@dataclass(frozen=True, eq=False)
class Member:
    """One fitted learner. A classifier's outputs are for the classes `known` to it."""

    encoding: Encoding
    basis: tuple[Callable[[Matrix], Matrix], ...]
    predictor: Callable[[Matrix], Array]
    known: Array | None = None
    estimator: Deferred = field(default_factory=Deferred)  # the same, as `Model.learners` gives it

    def outputs(self, Z: Matrix, link: Link) -> Array:
        for step in self.basis:
            Z = step(Z)
        outputs = self.predictor(Z)
        if self.known is not None and isinstance(link, ClassLink):
            outputs = among_all_classes(outputs, self.known, len(link.shares), link.output)
        return outputs.astype(float)


@stored("Bag", "members link")
@dataclass(frozen=True, eq=False)
class Bag:
    """One candidate's learners (one a fold, or one refitted), averaged before the link."""

    members: tuple[Member, ...]
    link: Link

    def predict(self, rows: Rows, encoded: dict[Encoding, Matrix]) -> Array:
        """`encoded` keeps each encoding's output for the other bags that share it."""
        total: Any = 0.0
        for member in self.members:
            if member.encoding not in encoded:
                encoded[member.encoding] = member.encoding(rows)
            total = total + member.outputs(encoded[member.encoding], self.link)
        return self.link(total / len(self.members))


@stored("Blend", "bags weights calibration donors")
@dataclass(frozen=True, eq=False)
class Blend:
    """Predicts numbers, or probabilities: [rows] for the positive class, else [rows, classes]."""

    bags: tuple[Bag, ...]
    weights: tuple[float, ...] = (1.0,)
    calibration: FinalLink | None = None
    donors: Donors | None = None  # for blanks that its members never met

    def predict(self, rows: Rows) -> Array:
        """`rows` must not be empty."""
        return self.donors.averaged(self._as_given, rows) if self.donors else self._as_given(rows)

    def _as_given(self, rows: Rows) -> Array:
        def part(some: slice) -> Array:
            encoded: dict[Encoding, Matrix] = {}
            return self.mix([bag.predict(rows[some], encoded) for bag in self.bags])

        with serial_blas:
            return rows.exposed(
                np.concatenate(parallel_map(part, blocks(len(rows), _ROWS_AT_ONCE)))
            )

    def mix(self, predictions: list[Array]) -> Array:
        """The blend's prediction from those of its bags."""
        pairs = zip(self.weights, predictions, strict=True)
        mixed = np.asarray(sum(weight * values.astype(float) for weight, values in pairs))
        return mixed if self.calibration is None else self.calibration(mixed)

    @property
    def filled(self) -> list[int]:
        """The positions of the columns whose blanks are averaged over."""
        return self.donors.filled_columns.tolist() if self.donors else []

    @property
    def holds_rows(self) -> bool:
        """Whether any member keeps encoded training rows."""
        members = [member for bag in self.bags for member in bag.members]
        parts = (part for member in members for part in (*member.basis, member.predictor))
        return any(getattr(part, "holds_rows", False) for part in parts)

    def of_last_fold(self) -> "Blend":
        """Only the learners that never saw the last fold's held rows."""
        return replace(self, bags=tuple(Bag(bag.members[-1:], bag.link) for bag in self.bags))
