"""The ensemble that a search produces: a weighted mean of bags.

Each bag averages the models that one candidate fitted on the cross-validation folds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.kernels.threads import block_slices, parallel_map, serial_blas
from fivefold.runtime.encoding import Encoding
from fivefold.runtime.imputation import DonorImputer
from fivefold.runtime.links import ClassLink, FinalLink, Link
from fivefold.storage import Deferred, stored
from fivefold.tables.rows import Rows

_ROWS_PER_BATCH = 2048  # so that the encoded rows stay in the processor's cache
# A class that was not in a learner's training rows scores this far below the row's lowest score.
ABSENT_CLASS_SCORE_MARGIN = 10


def expand_to_all_classes(values: Array, known: Array, count: int, output: OutputKind) -> Array:
    """Expands the output of a classifier that was trained on only the `known` classes to all
    `count` classes."""
    if len(known) == count:
        return values
    if output == "predictions":
        return known[values]
    if len(known) == 2:
        values = np.stack(
            [-values / 2, values / 2] if output == "scores" else [1 - values, values], -1
        )
    absent = (
        values.min(axis=-1, keepdims=True) - ABSENT_CLASS_SCORE_MARGIN if output == "scores" else 0
    )
    expanded = np.zeros((*values.shape[:-1], count), values.dtype) + absent
    expanded[..., known] = values
    return expanded[..., 1] if count == 2 else expanded


@stored("Member", "encoding basis predictor known estimator")
@dataclass(frozen=True, eq=False)
class BagMember:
    """One fitted learner in a bag: an encoding, any basis expansions, and a predictor."""

    encoding: Encoding
    basis: tuple[Callable[[Matrix], Matrix], ...]
    predictor: Callable[[Matrix], Array]
    known: Array | None = None  # the classes that a classifier was trained on and gives outputs for
    estimator: Deferred = field(default_factory=Deferred)  # the object that `Model.learners` gives

    def raw_outputs(self, Z: Matrix, link: Link) -> Array:
        for step in self.basis:
            Z = step(Z)
        outputs = self.predictor(Z)
        if self.known is not None and isinstance(link, ClassLink):
            outputs = expand_to_all_classes(
                outputs, self.known, len(link.shares), link.learner_output_kind
            )
        return outputs.astype(float)


@stored("Bag", "members link")
@dataclass(frozen=True, eq=False)
class Bag:
    """One candidate's fitted learners, whose outputs are averaged before the link is applied.

    A bag has one learner for each fold, or a single refitted learner.
    """

    members: tuple[BagMember, ...]
    link: Link

    def predict(self, rows: Rows, encoded: dict[Encoding, Matrix]) -> Array:
        """Returns the bag's predictions. `encoded` caches each encoding's output, for other bags
        that share the encoding."""
        total: Any = 0.0
        for member in self.members:
            if member.encoding not in encoded:
                encoded[member.encoding] = member.encoding(rows)
            total = total + member.raw_outputs(encoded[member.encoding], self.link)
        return self.link(total / len(self.members))


@stored("Blend", "bags weights calibration donors")
@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted ensemble of bags, with an optional final calibration.

    A blend predicts numbers or probabilities. Probabilities are [rows] for the positive one of two
    classes, and otherwise [rows, classes].
    """

    bags: tuple[Bag, ...]
    weights: tuple[float, ...] = (1.0,)
    calibration: FinalLink | None = None
    # Imputes missing values in columns that had almost none in training.
    donors: DonorImputer | None = None

    def predict(self, rows: Rows) -> Array:
        """Returns the predictions for `rows`, which must not be empty."""
        return (
            self.donors.predict_mean_over_donors(self._predict_without_imputing, rows)
            if self.donors
            else self._predict_without_imputing(rows)
        )

    def _predict_without_imputing(self, rows: Rows) -> Array:
        def part(batch: slice) -> Array:
            encoded: dict[Encoding, Matrix] = {}
            return self.combine_bag_predictions(
                [bag.predict(rows[batch], encoded) for bag in self.bags]
            )

        with serial_blas:
            return rows.scale_by_exposure(
                np.concatenate(parallel_map(part, block_slices(len(rows), _ROWS_PER_BATCH)))
            )

    def combine_bag_predictions(self, predictions: list[Array]) -> Array:
        """Combines the bags' predictions into the blend's: a weighted sum, then the calibration."""
        pairs = zip(self.weights, predictions, strict=True)
        mixed = np.asarray(sum(weight * values.astype(float) for weight, values in pairs))
        return mixed if self.calibration is None else self.calibration(mixed)

    @property
    def imputed_column_positions(self) -> list[int]:
        """The positions of the columns in which a missing value is imputed from donor rows."""
        return self.donors.imputed_column_positions.tolist() if self.donors else []

    @property
    def holds_rows(self) -> bool:
        """Whether any member keeps encoded training rows."""
        members = [member for bag in self.bags for member in bag.members]
        parts = (part for member in members for part in (*member.basis, member.predictor))
        return any(getattr(part, "holds_rows", False) for part in parts)

    def with_last_fold_only(self) -> "Blend":
        """Returns the blend with only the last fold's learners, which never saw that fold's
        held-out rows."""
        return replace(self, bags=tuple(Bag(bag.members[-1:], bag.link) for bag in self.bags))
