"""BERT's forward pass (Devlin and others, 2019), for text encoders that have no ONNX file."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from fivefold.arrays import Array

_GELU_TANH_SCALE = (2 / np.pi) ** 0.5
_GELU_CUBIC_COEFFICIENT = 0.044715


def _gelu(x: Array) -> Array:
    """GELU by the tanh approximation, which is within 0.001 of the erf form and several times as
    fast."""
    return x / 2 * (1 + np.tanh(_GELU_TANH_SCALE * x * (1 + _GELU_CUBIC_COEFFICIENT * x * x)))


@dataclass(frozen=True, eq=False)
class Bert:
    weights: Mapping[str, Array]  # named as in the Transformers library
    layer_count: int
    attention_head_count: int
    layer_norm_epsilon: float

    def __call__(self, tokens: Array) -> Array:
        """Maps token ids, [texts, length], to the last hidden states, [texts, length, width]."""
        word, place, kind = (
            self.weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        h = (word[tokens] + place[: tokens.shape[1]] + kind[0]).reshape(tokens.size, -1)
        h = self._layer_norm("embeddings", h)
        for layer in map("encoder.layer.{}".format, range(self.layer_count)):
            h = self._add_residual_and_norm(
                f"{layer}.attention.output", h, self._self_attention(layer, h, tokens.shape)
            )
            wide = _gelu(self._dense_layer(f"{layer}.intermediate.dense", h))
            h = self._add_residual_and_norm(f"{layer}.output", h, wide)
        return h.reshape(*tokens.shape, -1)

    def _self_attention(self, layer: str, h: Array, shape: tuple[int, ...]) -> Array:
        query, key, value = (
            self._dense_layer(f"{layer}.attention.self.{name}", h)
            .reshape(*shape, self.attention_head_count, -1)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        attention = scipy.special.softmax(query @ key.swapaxes(2, 3) / key.shape[3] ** 0.5, axis=-1)
        return (attention @ value).swapaxes(1, 2).reshape(h.shape)

    def _add_residual_and_norm(self, name: str, h: Array, branch: Array) -> Array:
        return self._layer_norm(name, h + self._dense_layer(f"{name}.dense", branch))

    def _dense_layer(self, name: str, h: Array) -> Array:
        return h @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def _layer_norm(self, name: str, h: Array) -> Array:
        h = h - h.mean(axis=1, keepdims=True)
        h /= np.sqrt((h * h).mean(axis=1, keepdims=True) + self.layer_norm_epsilon)
        return h * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"]
