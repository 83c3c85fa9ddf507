"""Hypotheses: how parameters turn a row into scores.

A hypothesis holds settings only. It is called with its parameters, [W1, b1, W2, b2, ...], and X,
[rows, inputs], and gives [rows, outputs]. Parameters with a further leading axis are a population:
the scores are then [members, rows, outputs], and X may have that axis too.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix
from fivefold.autodiff.layers import dense_layer
from fivefold.autodiff.stable import sigmoid, softplus
from fivefold.autodiff.tracer import Traced
from fivefold.errors import InputError, check_count, check_share, unknown_name_error
from fivefold.objective.setting_checks import check_from_zero_to_below_one
from fivefold.runtime.predictors import smooth_relu

__all__ = ["MLP", "Linear"]

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": lambda z: np.maximum(z, 0),
    "smooth_relu": smooth_relu,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "softplus": softplus,
    "linear": lambda z: z,
    "identity": lambda z: z,
}


@dataclass(frozen=True)
class _SparseDenseMatrix:
    """Sparse columns beside dense columns, which act as one matrix with neither converted."""

    sparse_submatrix: Matrix
    dense_submatrix: Any

    def matmul(self, W: Any) -> Any:
        split = self.sparse_submatrix.shape[1]
        return (
            _matmul(self.sparse_submatrix, W[..., :split, :])
            + self.dense_submatrix @ W[..., split:, :]
        )


def _matmul(X: Any, W: Any) -> Any:
    if isinstance(X, _SparseDenseMatrix):
        return X.matmul(W)
    if W.ndim == 2 or X.ndim != 2:
        return X @ W
    members, inputs, outputs = W.shape  # a population is one wide product, which sparse X allows
    wide = X @ W.swapaxes(0, 1).reshape(inputs, members * outputs)
    return wide.reshape(-1, members, outputs).swapaxes(0, 1)


def _affine(X: Any, W: Any, b: Any) -> Any:
    return _matmul(X, W) + (b if b.ndim == 1 else b[:, None])


@dataclass(frozen=True)
class Linear:
    """X W + b. The bias is one more weight, on a column that is always 1."""

    bias: bool = True
    affine: ClassVar[bool] = True

    def shapes(self, inputs: int, outputs: int) -> list[tuple[int, ...]]:
        return [(inputs, outputs), (outputs,)] if self.bias else [(inputs, outputs)]

    def initialize(self, inputs: int, outputs: int, rng: Any = None) -> list[Array]:
        return [np.zeros(shape) for shape in self.shapes(inputs, outputs)]

    def __call__(self, parameters: Sequence[Any], X: Matrix, rng: Any = None) -> Any:
        return _affine(X, *parameters) if self.bias else _matmul(X, parameters[0])


@dataclass(frozen=True)
class MLP:
    """A multilayer perceptron: h ← activation(h W + b) for each hidden layer, then h W + b.

    Attributes:
        hidden: The units in each hidden layer.
        activation: relu, tanh, sigmoid, softplus, linear, or smooth_relu, which is
            z (1 + z / √(1 + z²)) / 2.
        dropout: The share of hidden units set to zero at random in each step of `SGD` or `Adam`.
        dtype: "float32" or "float64"; by default that of X.
        embedded: The number of categories in each of the last columns of X, which hold category
            codes counted from 0.
        embedding_size: The length of the learned vector that replaces each code. The vectors come
            after the other columns, and the embedding tables after the layers' parameters.
        patience: Stop after this many epochs without a new lowest loss on validation rows, and go
            back to the best weights.
        validation_share: The share of rows held out for early stopping, unless `fit` is given
            `validation=(X, y)`.
    """

    hidden: tuple[int, ...] = (256, 256)
    activation: str = "relu"
    dropout: float = 0.0
    dtype: Any = None
    embedded: tuple[int, ...] = ()
    embedding_size: int = 8
    patience: int | None = None
    validation_share: float = 0.1

    def __post_init__(self) -> None:
        for name in ("hidden", "embedded"):
            given = getattr(self, name)
            sizes = tuple(given) if np.iterable(given) else (given,)
            for size in sizes:
                check_count(f"Each size in {name}", size, 1)
            object.__setattr__(self, name, tuple(map(int, sizes)))
        if self.activation not in _ACTIVATIONS:
            raise unknown_name_error("activation", self.activation, list(_ACTIVATIONS))
        if self.dtype not in (None, "float32", "float64", np.float32, np.float64):
            raise InputError(f'dtype must be "float32", "float64" or None, not {self.dtype!r}.')
        check_from_zero_to_below_one("dropout", self.dropout)
        check_count("embedding_size", self.embedding_size, 1)
        check_share("validation_share", self.validation_share)
        if self.patience is not None:
            check_count("patience", self.patience, 1)

    def precision(self, X: Matrix) -> Any:
        """The dtype to compute in: `dtype` if it is set, or else that of X."""
        return X.dtype if self.dtype is None else np.dtype(self.dtype)

    def shapes(self, inputs: int, outputs: int) -> list[tuple[int, ...]]:
        if inputs < len(self.embedded):
            raise InputError(f"embedded lists {len(self.embedded)} columns, but X has {inputs}.")
        first = inputs + len(self.embedded) * (self.embedding_size - 1)
        layers = pairwise([first, *self.hidden, outputs])
        shapes = [shape for a, b in layers for shape in ((a, b), (b,))]
        return [*shapes, *((size, self.embedding_size) for size in self.embedded)]

    def initialize(self, inputs: int, outputs: int, rng: np.random.Generator) -> list[Array]:
        """Initial parameters: weights are uniform with variance gain / inputs, and biases are zero.

        A gain of 1, or of 2 after a ReLU (He and others, 2015), preserves the signal's variance.
        Shallow networks do better with the smaller gain of 1/3. So the layers between hidden layers
        divide one such reduction among them, and the signal does not vanish however deep the
        network is.
        """
        shapes, depth = self.shapes(inputs, outputs), len(self.hidden)
        preserving_gain = 2 if self.activation.endswith("relu") else 1
        bounds = []
        for layer in range(depth + 1):
            gain = (
                preserving_gain / (3 * preserving_gain) ** (1 / (depth - 1))
                if 0 < layer < depth
                else 1 / 3
            )
            bounds += [math.sqrt(3 * gain / shapes[2 * layer][0]), 0]
        bounds += [0.1] * len(self.embedded)
        return [rng.uniform(-r, r, shape) for r, shape in zip(bounds, shapes, strict=True)]

    def __call__(
        self, parameters: Sequence[Any], X: Matrix, rng: np.random.Generator | None = None
    ) -> Any:
        return self.representation(parameters, X, len(self.hidden) + 1, rng)

    def representation(
        self, parameters: Sequence[Any], X: Matrix, depth: int, rng: Any = None
    ) -> Any:
        """The output of the first `depth` layers. Dropout applies only if `rng` is given."""
        return self._apply_layers(parameters, self._first_layer_input(parameters, X), depth, rng)

    def _first_layer_input(self, parameters: Sequence[Any], X: Matrix) -> Any:
        """The first layer's input: X, with embedding vectors in place of category codes."""
        return (
            self._embed_category_codes(X, parameters[-len(self.embedded) :]) if self.embedded else X
        )

    def _apply_layers(self, parameters: Sequence[Any], units: Any, depth: int, rng: Any) -> Any:
        for layer in range(depth):
            W, b = parameters[2 * layer : 2 * layer + 2]
            hidden = layer < len(self.hidden)
            dropout = float(self.dropout) if hidden and rng is not None else 0.0
            units = _apply_layer(units, W, b, self.activation if hidden else "linear", dropout, rng)
        return units

    def _embed_category_codes(self, X: Matrix, tables: Sequence[Any]) -> Any:
        numbers, codes = X[..., : -len(tables)], X[..., -len(tables) :]
        codes = (codes.toarray() if sparse.issparse(X) else codes).astype(np.intp)
        if ((codes < 0) | (codes >= self.embedded)).any():
            raise InputError(
                f"The last columns of X must hold codes from 0 to below {self.embedded}, "
                "the sizes in embedded."
            )
        members = [np.arange(len(tables[0]))[:, None]] if tables[0].ndim == 3 else []
        vectors = [table[*members, codes[..., j]] for j, table in enumerate(tables)]
        if sparse.issparse(X):
            return _SparseDenseMatrix(numbers, np.concatenate(vectors, axis=-1))
        numbers = np.broadcast_to(numbers, vectors[0].shape[:-1] + numbers.shape[-1:])
        return np.concatenate([numbers, *vectors], axis=-1)


def _apply_layer(inputs: Any, W: Any, b: Any, activation: str, dropout: float, rng: Any) -> Any:
    """Applies one layer. In training, the product, activation and dropout are fused into one step
    where possible."""
    fused = type(W) is Traced and getattr(inputs, "ndim", 0) == W.value.ndim == 2
    if fused and activation.endswith("relu"):
        seed = int(rng.random() * 2**32) if dropout else 0
        return dense_layer(inputs, W, b, activation, dropout, seed)
    units = _ACTIVATIONS[activation](
        dense_layer(inputs, W, b, "linear") if fused else _affine(inputs, W, b)
    )
    if dropout:
        return units * ((rng.random(units.shape) >= dropout) / (1 - dropout)).astype(units.dtype)
    return units
