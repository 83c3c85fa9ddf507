"""BERT's forward pass (Devlin and others, 2019), for text encoders that have no ONNX file."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from fivefold.arrays import Array

_GELU_SLOPE = (2 / np.pi) ** 0.5
_GELU_BEND = 0.044715


def _gelu(x: Array) -> Array:
    """GELU by the tanh approximation, which is within 0.001 of the erf form and several times as
    fast."""
    return x / 2 * (1 + np.tanh(_GELU_SLOPE * x * (1 + _GELU_BEND * x * x)))


@dataclass(frozen=True, eq=False)
class Bert:
    weights: Mapping[str, Array]  # named as in the Transformers library
    layers: int
    heads: int
    epsilon: float

    def __call__(self, tokens: Array) -> Array:
        """Maps token ids, [texts, length], to the last hidden states, [texts, length, width]."""
        word, place, kind = (
            self.weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        h = (word[tokens] + place[: tokens.shape[1]] + kind[0]).reshape(tokens.size, -1)
        h = self._normalised("embeddings", h)
        for layer in map("encoder.layer.{}".format, range(self.layers)):
            h = self._added(f"{layer}.attention.output", h, self._attended(layer, h, tokens.shape))
            wide = _gelu(self._affine(f"{layer}.intermediate.dense", h))
            h = self._added(f"{layer}.output", h, wide)
        return h.reshape(*tokens.shape, -1)

    def _attended(self, layer: str, h: Array, shape: tuple[int, ...]) -> Array:
        query, key, value = (
            self._affine(f"{layer}.attention.self.{name}", h)
            .reshape(*shape, self.heads, -1)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        attention = scipy.special.softmax(query @ key.swapaxes(2, 3) / key.shape[3] ** 0.5, axis=-1)
        return (attention @ value).swapaxes(1, 2).reshape(h.shape)

    def _added(self, name: str, h: Array, branch: Array) -> Array:
        return self._normalised(name, h + self._affine(f"{name}.dense", branch))

    def _affine(self, name: str, h: Array) -> Array:
        return h @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def _normalised(self, name: str, h: Array) -> Array:
        h = h - h.mean(axis=1, keepdims=True)
        h /= np.sqrt((h * h).mean(axis=1, keepdims=True) + self.epsilon)
        return h * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"]
