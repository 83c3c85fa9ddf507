"""What a search produces: a weighted mean of bags of learners."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import blocks, parallel_map, serial_blas
from fivefold.learners.base import among_all_classes, apply_features
from fivefold.learners.learner import Learner
from fivefold.tables.rows import Rows
from fivefold.tuning.links import ClassLink, Link

_ROWS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Bag:
    """One candidate's learners (one a fold, or one refitted), averaged before the link."""

    learners: tuple[Any, ...]
    link: Link

    def predict(self, rows: Rows, encoded: dict[int, Any] | None = None) -> Array:
        """`encoded` keeps each encoder's output for the other bags that share it."""
        encoded = {} if encoded is None else encoded
        total: Any = 0.0
        for learner in self.learners:
            if id(learner.features_) not in encoded:
                encoded[id(learner.features_)] = apply_features(learner.features_, rows)
            Z = encoded[id(learner.features_)]
            if isinstance(learner, Learner):  # float32 products vary with a row's place in a batch
                Z = Z.astype(float)
            outputs = learner.predict_encoded(Z, self.link.output)
            if hasattr(learner, "classes_") and isinstance(self.link, ClassLink):
                count = len(self.link.shares)
                outputs = among_all_classes(outputs, learner.classes_, count, self.link.output)
            total = total + outputs.astype(float)
        return self.link(total / len(self.learners))


@dataclass(frozen=True, eq=False)
class Blend:
    """Predicts numbers, or probabilities: [rows] for the positive class, else [rows, classes]."""

    bags: tuple[Bag, ...]
    weights: tuple[float, ...]
    calibration: ClassLink | None = None

    def predict(self, rows: Rows) -> Array:
        """`rows` must not be empty."""

        def part(some: slice) -> Array:
            encoded: dict[int, Any] = {}
            return self.mix([bag.predict(rows[some], encoded) for bag in self.bags])

        with serial_blas:
            return np.concatenate(parallel_map(part, blocks(len(rows), _ROWS_AT_ONCE)))

    def mix(self, predictions: list[Array]) -> Array:
        """The blend's prediction from those of its bags."""
        mixed = sum(w * p.astype(float) for w, p in zip(self.weights, predictions, strict=True))
        return (
            np.asarray(mixed) if self.calibration is None else self.calibration(np.asarray(mixed))
        )

    def of_last_fold(self) -> "Blend":
        """Only the learners that never saw the last fold's held rows."""
        return replace(self, bags=tuple(Bag(bag.learners[-1:], bag.link) for bag in self.bags))
