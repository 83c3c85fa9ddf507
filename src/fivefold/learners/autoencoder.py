"""An autoencoder: a network that compresses each row to a few codes and reconstructs the row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from fivefold.arrays import Array, Matrix
from fivefold.errors import InputError, check_count
from fivefold.features.base import (
    FLOAT_DTYPES,
    Transformer,
    reraise_as_input_error,
    to_dense,
    validate_fit_input,
    validate_predict_input,
)
from fivefold.hypotheses import MLP
from fivefold.learners.learner import Learner
from fivefold.optimizers import LBFGS, Adam


@dataclass(frozen=True)
class Hourglass:
    """The hypothesis decoder(encoder(X)): two MLPs joined by a bottleneck of `codes` numbers.

    In a single MLP the codes would pass through the activation, and a ReLU can leave a code stuck
    at zero.
    """

    encoder: MLP
    codes: int
    decoder: MLP

    def precision(self, X: Matrix) -> Any:
        return X.dtype

    def shapes(self, inputs: int, outputs: int) -> list[tuple[int, ...]]:
        return self.encoder.shapes(inputs, self.codes) + self.decoder.shapes(self.codes, outputs)

    def initialize(self, inputs: int, outputs: int, rng: np.random.Generator) -> list[Array]:
        first = self.encoder.initialize(inputs, self.codes, rng)
        return first + self.decoder.initialize(self.codes, outputs, rng)

    def encode(self, parameters: Sequence[Any], X: Matrix) -> Any:
        return self.encoder(parameters[: len(parameters) // 2], X)

    def decode(self, parameters: Sequence[Any], Z: Any) -> Any:
        return self.decoder(parameters[len(parameters) // 2 :], Z)

    def __call__(self, parameters: Sequence[Any], X: Matrix, rng: Any = None) -> Any:
        return self.decode(parameters, self.encode(parameters, X))


class Autoencoder(Transformer):
    """Compresses each row to `n_components` codes, minimising the mean |x − decoder(encoder(x))|².

    The encoder has the `hidden` layers, and the decoder has the same layers in reverse. With
    `activation="linear"` hidden layers would add nothing and are left out, and the codes span PCA's
    subspace. The default optimiser is `Adam()`, or `LBFGS` for linear layers. `learner_` is the
    trained `Learner`, whose input is (x − mean_) / scale_.
    """

    def __init__(
        self,
        n_components: int = 2,
        hidden: tuple[int, ...] = (64, 32),
        activation: str = "relu",
        optimizer: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.hidden = hidden
        self.activation = activation
        self.optimizer = optimizer
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        X, network = to_dense(validate_fit_input(self, X)), self._build_network()
        optimizer = self.optimizer or (Adam() if network.encoder.hidden else LBFGS())
        self.mean_ = X.mean(axis=0, dtype=float).astype(X.dtype)
        # All columns share one scale, so that the reconstruction error weighs them as PCA does.
        self.scale_ = float(np.sqrt(X.var(axis=0, dtype=float).mean())) or 1.0
        Z = (X - self.mean_) / self.scale_
        learner = Learner(hypothesis=network, optimizer=optimizer, random_state=self.random_state)
        self.learner_ = learner.fit(Z, Z)
        return self

    def transform(self, X: Any) -> Array:
        """Returns each row's codes: [rows, n_components]."""
        X, learner = to_dense(validate_predict_input(self, X)), self.learner_
        codes = learner.hypothesis.encode(learner.parameters_, (X - self.mean_) / self.scale_)
        return codes.astype(X.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return int(self.learner_.hypothesis.codes)

    def inverse_transform(self, Z: Any) -> Array:
        """Reconstructs rows from their codes."""
        check_is_fitted(self)
        with reraise_as_input_error():
            Z = check_array(Z, dtype=FLOAT_DTYPES, ensure_min_samples=0)
        network = self.learner_.hypothesis
        if Z.shape[1] != network.codes:
            raise InputError(f"Give {network.codes} codes per row, not {Z.shape[1]}.")
        return network.decode(self.learner_.parameters_, Z) * self.scale_ + self.mean_

    def _build_network(self) -> Hourglass:
        check_count("n_components", self.n_components, 1)
        given = MLP(self.hidden, self.activation)
        hidden = () if self.activation in ("linear", "identity") else given.hidden
        return Hourglass(
            MLP(hidden, self.activation), self.n_components, MLP(hidden[::-1], self.activation)
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "learner_" in vars(self)
