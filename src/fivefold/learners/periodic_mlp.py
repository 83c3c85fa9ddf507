"""An MLP with periodic embeddings of numeric columns (Gorishniy and others, 2022; RealMLP).

A plain network is slow to learn a sharp or oscillating effect of one column. Cosines with learned
frequencies represent such effects directly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.autodiff.tracer import Pullback, primitive
from fivefold.hypotheses import MLP
from fivefold.runtime.parameter_layout import ParameterLayout
from fivefold.runtime.predictors import Network, PeriodicNetwork

FREQUENCIES_PER_COLUMN = 8
EMBEDDINGS_PER_COLUMN = 3  # each is a learned linear combination of the column's cosines


@primitive
def periodic_embedding(
    frequencies: Array, phases: Array, mixing: Array, X: Array
) -> tuple[Array, Pullback]:
    """Returns mixing @ cos(frequencies × x + phases) for each column x: [rows, columns ×
    embeddings]."""
    x, shape = np.ascontiguousarray(X.T)[:, None], (len(mixing), -1, 1)
    angles = x * frequencies.reshape(shape) + phases.reshape(shape)  # [columns, waves, rows]
    waves = np.cos(angles)

    def pullback(upstream: Array) -> tuple[Array, Array, Array]:
        upstream = np.ascontiguousarray(upstream.T).reshape(len(mixing), -1, len(X))
        along_angles = -mixing.swapaxes(1, 2) @ upstream * np.sin(angles)
        along_frequencies = along_angles @ x.swapaxes(1, 2)
        along_mixing = upstream @ waves.swapaxes(1, 2)
        return along_frequencies.ravel(), along_angles.sum(axis=2).ravel(), along_mixing

    return (mixing @ waves).reshape(-1, len(X)).T, pullback


@dataclass(frozen=True)
class PeriodicMLP:
    """The MLP `network`, whose inputs are dense X and periodic embeddings of X's first `columns`.

    The initial frequencies are normal, with a standard deviation of `spread` cycles per unit.
    """

    network: MLP
    columns: int
    spread: float = 0.3

    def precision(self, X: Array) -> Any:
        return self.network.precision(X)

    def _embedded_column_count(self, inputs: int) -> int:
        return min(self.columns, inputs - len(self.network.embedded))

    def shapes(self, inputs: int, outputs: int) -> list[tuple[int, ...]]:
        count = self._embedded_column_count(inputs)
        embedding_shapes = [
            (count * FREQUENCIES_PER_COLUMN,),
            (count * FREQUENCIES_PER_COLUMN,),
            (count, EMBEDDINGS_PER_COLUMN, FREQUENCIES_PER_COLUMN),
        ]
        return [
            *embedding_shapes,
            *self.network.shapes(inputs + count * EMBEDDINGS_PER_COLUMN, outputs),
        ]

    def initialize(self, inputs: int, outputs: int, rng: np.random.Generator) -> list[Array]:
        count = self._embedded_column_count(inputs)
        return [
            rng.normal(0, 2 * np.pi * self.spread, count * FREQUENCIES_PER_COLUMN),
            rng.uniform(-np.pi, np.pi, count * FREQUENCIES_PER_COLUMN),
            rng.uniform(-1, 1, (count, EMBEDDINGS_PER_COLUMN, FREQUENCIES_PER_COLUMN))
            / np.sqrt(FREQUENCIES_PER_COLUMN),
            *self.network.initialize(inputs + count * EMBEDDINGS_PER_COLUMN, outputs, rng),
        ]

    def __call__(self, parameters: Sequence[Any], X: Array, rng: Any = None) -> Any:
        frequencies, phases, mixing, *rest = parameters
        embedded = periodic_embedding(frequencies, phases, mixing, X[:, : len(mixing)])
        units = np.concatenate([embedded, self.network._first_layer_input(rest, X)], axis=1)
        return self.network._apply_layers(rest, units, len(self.network.hidden) + 1, rng)

    def predictor(self, parameters: Sequence[Array], log_link: bool) -> PeriodicNetwork:
        frequencies, phases, mixing, *rest = parameters
        shapes, smooth = [array.shape for array in rest], self.network.activation == "smooth_relu"
        flat, embedded = ParameterLayout(shapes).join(rest), len(self.network.embedded)
        network = Network(flat, shapes, embedded, log_link, smooth)
        return PeriodicNetwork(frequencies.copy(), phases.copy(), mixing.copy(), network)
