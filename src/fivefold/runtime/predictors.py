"""Predictors, which map encoded rows to a fitted model's raw outputs.

The outputs are [rows] if the model has one output, and otherwise [rows, outputs].
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fivefold.arrays import Array, Matrix
from fivefold.errors import InputError
from fivefold.kernels.forest import Forest
from fivefold.runtime.parameter_layout import ParameterLayout
from fivefold.storage import UserEstimator, stored

_TRAINING_ROW_ATTRIBUTES = {
    "n_samples_fit_",
    "support_vectors_",
    "component_indices_",
    "X_",
    "X_fit_",
    "X_train_",
}
_MIN_PROBABILITY = 1e-4  # a forest's share of votes may be 0, which no calibration could soften


def smooth_relu(z: Any) -> Any:
    """Returns z (1 + z / √(1 + z²)) / 2, which is shaped like GELU but needs no exponential."""
    return z * (0.5 + 0.5 * z / np.sqrt(1 + z * z))


def scores_to_class_indices(scores: Array) -> Array:
    return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


def squeeze_and_invert_log_link(scores: Array, log_link: bool) -> Array:
    """Drops the last axis of `scores` if there is one output, and applies exp if `log_link`."""
    scores = scores[:, 0] if scores.shape[1] == 1 else scores
    return np.exp(scores) if log_link else scores


@stored("Constant", "value")
@dataclass(frozen=True, eq=False)
class ConstantPredictor:
    value: Array

    def __call__(self, Z: Matrix) -> Array:
        return np.full((Z.shape[0], *np.shape(self.value)), self.value)


@stored("Network", "parameters shapes embedded log_link smooth")
@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron: h ← max(0, h W + b) for each layer but the last, then h W + b.

    A network of one layer is a linear model. The last `embedded` input columns hold category codes,
    and each is looked up in its own embedding table.
    """

    parameters: Array  # one flat vector, arranged by `ParameterLayout`
    shapes: list[tuple[int, ...]]  # W, b, W, b, ..., then the embedding tables
    embedded: int
    log_link: bool
    smooth: bool = False  # whether the smooth ReLU takes the place of max(0, ·)

    @cached_property
    def parameter_arrays(self) -> list[Array]:
        """The weights, biases and embedding tables. They are float64, because a float32 matrix
        product varies with a row's position in the batch."""
        return ParameterLayout(self.shapes).split(self.parameters.astype(float, copy=False))

    def __call__(self, Z: Matrix) -> Array:
        h, layers = Z.astype(float), len(self.shapes) - self.embedded
        if self.embedded:
            codes, tables = h[:, -self.embedded :].astype(np.intp).T, self.parameter_arrays[layers:]
            vectors = [table[code] for table, code in zip(tables, codes, strict=True)]
            h = np.hstack([h[:, : -self.embedded], *vectors])
        for layer in range(0, layers, 2):
            if layer:
                h = smooth_relu(h) if self.smooth else np.maximum(h, 0)
            h = h @ self.parameter_arrays[layer] + self.parameter_arrays[layer + 1]
        return squeeze_and_invert_log_link(h, self.log_link)


@stored("PeriodicNetwork", "frequencies phases mixing network")
@dataclass(frozen=True, eq=False)
class PeriodicNetwork:
    """A network with periodic embeddings: each of the first columns also gives learned mixtures of
    cos(frequency × x + phase)."""

    frequencies: Array  # [columns × frequencies], column by column
    phases: Array
    mixing: Array  # [columns, mixtures, frequencies]
    network: Network

    def __call__(self, Z: Array) -> Array:
        columns, _, count = self.mixing.shape
        angles = np.repeat(Z[:, :columns], count, axis=1) * self.frequencies + self.phases
        waves = np.cos(angles).T.reshape(columns, count, len(Z)).astype(float)
        return self.network(np.hstack([(self.mixing @ waves).reshape(-1, len(Z)).T, Z]))


@stored("TreeEnsemble", "forest outputs log_link")
@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    forest: Forest
    outputs: int
    log_link: bool

    def __call__(self, Z: Array) -> Array:
        return squeeze_and_invert_log_link(self.forest(Z, self.outputs), self.log_link)


def _stores_training_rows(part: object) -> bool:
    """Whether an estimator, or one nested in it, stores training rows. The test looks for the
    attributes of scikit-learn's neighbour and kernel methods."""
    if isinstance(part, list | tuple):
        return any(map(_stores_training_rows, part))
    state = getattr(part, "__dict__", {}) if hasattr(part, "fit") else {}
    return not _TRAINING_ROW_ATTRIBUTES.isdisjoint(state) or _stores_training_rows(
        list(state.values())
    )


@stored("Estimator", "fitted method")
@dataclass(frozen=True, eq=False)
class UserEstimatorPredictor:
    """Predicts with a user's fitted scikit-learn estimator, by calling the named `method`."""

    fitted: UserEstimator
    method: str

    @property
    def holds_rows(self) -> bool:
        return _stores_training_rows(self.fitted.value)

    def __call__(self, Z: Array) -> Array:
        estimator = self.fitted.value
        outputs = np.asarray(getattr(estimator, self.method)(Z.astype(float)), float)
        classes = len(getattr(estimator, "classes_", ()))
        if self.method == "predict" and classes:
            outputs = 1.0 * (outputs[:, None] == np.arange(classes))
        outputs = outputs[:, -1] if outputs.ndim == 2 and classes <= 2 else outputs
        if outputs.shape != ((len(Z), classes) if classes > 2 else (len(Z),)):
            raise InputError(f"{self.method} gave shape {outputs.shape} for {len(Z)} rows")
        if not classes or self.method == "decision_function":
            return outputs
        if not ((outputs >= 0) & (outputs <= 1 + _MIN_PROBABILITY)).all():
            raise InputError(f"{self.method} gave numbers that are not probabilities")
        return outputs.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
